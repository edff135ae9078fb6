"""The collective libraries, which turn a rank's part in an operation into messages.

`lab.jobs.graph` gives each operation to the one that its job names.
"""
