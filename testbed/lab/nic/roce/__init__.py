"""RoCEv2 reliable connections, without I/O."""
