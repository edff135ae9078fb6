"""Converting policies to and from switches that are configured by `set` commands.

Each vendor has a file that reads its configuration, one that says what that does to a port, and
one that changes it. `interop.verbs` calls `importing` and `exporting`.
"""
