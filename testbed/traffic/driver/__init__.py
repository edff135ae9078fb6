"""Moves the jobs' messages over real sockets, for every host, in one process."""
