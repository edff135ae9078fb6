"""What a NIC needs to know about a host's ports on one network.

`lab.network` fills these in, and the rest of `lab.nic` opens its sockets by them.
"""

from dataclasses import dataclass

from testbed.linux.namespace import Namespace

SO_SNDBUFFORCE, SO_RCVBUFFORCE = 32, 33


@dataclass(frozen=True)
class NicPort:
    """One port of a host's NIC."""

    interface: str
    ip: str
    exit: tuple[Namespace, str]
    """The namespace and interface where its frames are seen once they have left the host."""
    mark: int
    """The socket mark (SO_MARK) that sends through this port, whatever the source address."""
    index: int
    """Its place among the plan's ports."""


@dataclass(frozen=True)
class NicHost:
    """A host's bond of ports on one network, with the host's namespace and MAC address."""

    namespace: Namespace
    mac: str
    ports: tuple[NicPort, ...]
    rate: int
    """The line rate of each port, in emulated bytes per second."""
