"""What a message costs on the line."""

import math
from typing import NamedTuple

from testbed.contract.scale import FRAMING_BYTES
from testbed.lab.nic.roce.frames import HEADER_BYTES, RETH_BYTES
from testbed.planner.transports import largest_path_mtu
from testbed.scenario.model import ETHERNET_HEADER_BYTES

_TCP_IP_HEADER_BYTES = 52  # with time stamps


class Cost(NamedTuple):
    payload_bytes: float
    line_bytes: float
    packets: float

    def encrypted(self, extra_bytes: float) -> "Cost":
        return self._replace(line_bytes=self.line_bytes + self.packets * extra_bytes)


def cost(size_bytes: float, transport: str, mtu: int) -> Cost:
    """A fractional size is a mix of the two whole ones around it."""
    if transport == "tcp":
        most, first = mtu - _TCP_IP_HEADER_BYTES, 0
        each = ETHERNET_HEADER_BYTES + _TCP_IP_HEADER_BYTES
    else:
        most, first, each = largest_path_mtu(mtu), RETH_BYTES, HEADER_BYTES
    whole, part = divmod(size_bytes, 1)
    packets = (1 - part) * math.ceil(whole / most) + part * math.ceil((whole + 1) / most)
    overhead = packets * (each + FRAMING_BYTES) + first * min(packets, 1)
    return Cost(size_bytes, size_bytes + overhead, packets)
