"""Thin bindings to Linux: netlink, qdiscs, namespaces and packet sockets.

`lab` is their main user. `engines` and `interop.tc` use a few.
"""
