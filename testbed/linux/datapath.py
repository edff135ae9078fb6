"""Reads the counters of Open vSwitch's kernel datapath, for `lab.services` and `lab.audit`.

It asks the kernel, because asking the daemon would hold up the senders.
"""

import struct
from typing import NamedTuple

from testbed.linux.netlink import DUMP, Netlink, attributes, text

_NETLINK_GENERIC, _FAMILIES = 16, 0x10
_GET, _VERSION = 3, 2  # of a family, and of a datapath
_FAMILY_ID, _FAMILY_NAME, _STATISTICS = 1, 2, 3
_HEADER = struct.pack("BBxx", _GET, _VERSION)


class Lookups(NamedTuple):
    """Packets that missed the kernel's flow cache, and those of them that were then lost."""

    missed: int
    lost: int
    flows: int
    """The number of flows that are in the cache now."""


class Datapath:
    """Open vSwitch's kernel datapath in the current network namespace."""

    def __init__(self) -> None:
        self._netlink = Netlink(_NETLINK_GENERIC)
        (family,) = self._netlink.request(
            _FAMILIES, 0, _HEADER + text(_FAMILY_NAME, "ovs_datapath")
        )
        (self._family,) = struct.unpack("H", attributes(family, len(_HEADER))[_FAMILY_ID])

    def lookups(self) -> Lookups:
        """Read the flow cache's counters. Raise FileNotFoundError if there is no datapath."""
        for reply in self._netlink.request(self._family, DUMP, request := _HEADER + bytes(4)):
            return Lookups._make(
                struct.unpack("8x3Q", attributes(reply, len(request))[_STATISTICS])
            )
        raise FileNotFoundError("there is no datapath")
