"""The hosts' NICs: RoCE queue pairs and TCP sockets, which carry the messages of `lab.jobs`.

`lab.experiment` opens them all through `lab.nic.connections`.
"""
