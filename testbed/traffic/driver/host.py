"""What the driver needs to know about a host."""

from dataclasses import dataclass

from testbed.linux.namespace import Namespace

SO_SNDBUFFORCE, SO_RCVBUFFORCE = 32, 33


@dataclass(frozen=True)
class Host:
    namespace: Namespace
    interface: str
    ip: str
    mac: str
    rate: int
    """Its NIC's line rate, in emulated bytes per second."""
