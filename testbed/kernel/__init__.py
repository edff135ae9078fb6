"""The C of our kernel module, sch_fabric, and our patch to User Mode Linux.

`engines.module` builds the module, and `engines.kernel` applies the patch. Nothing here is Python.
"""
