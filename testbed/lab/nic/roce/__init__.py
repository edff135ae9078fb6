"""RoCEv2 reliable connections, without I/O.

`lab.nic.queue_pair` puts these parts together, and `lab.nic.roce_nic` does the I/O for them.
"""
