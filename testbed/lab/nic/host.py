"""What the driver needs to know about a host's ports on one network."""

from dataclasses import dataclass

from testbed.linux.namespace import Namespace

SO_SNDBUFFORCE, SO_RCVBUFFORCE = 32, 33


@dataclass(frozen=True)
class NicPort:
    interface: str
    ip: str
    exit: tuple[Namespace, str]
    """Where its frames are seen once nothing in the host holds them any more."""
    mark: int
    """A socket with this mark sends through it, whatever its address."""


@dataclass(frozen=True)
class NicHost:
    namespace: Namespace
    mac: str
    ports: tuple[NicPort, ...]
    rate: int
    """The line rate of each port, in emulated bytes per second."""
