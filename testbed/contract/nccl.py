"""How a job under NCCL paces each of its connections, in emulated units.

`scenario.workloads.wiring` makes these, and `lab.libraries.nccl` follows them.
"""

from dataclasses import dataclass
from typing import NamedTuple

from testbed.collectives.split import Operation
from testbed.contract.scale import Bytes, Nanos


class Lumping(NamedTuple):
    """What keeps NCCL's limit of a window each round trip, where a message stands for many slices.

    A message then holds its connection for one period for each slice. The period is a slot's turn
    over `slots`. Between sites, the turn follows the round trip that the packets measure.
    """

    slots: int
    """The number of slots in production."""
    overhead: int | None
    """What a turn takes beyond the measured round trip, less what shrinking adds to that.

    It is None inside a site, where a shrunk round trip is mostly the lumps' own doing.
    """
    least_period: float
    """The period on an idle network."""
    burst: int
    """The number of slices that may go before any period has passed."""


class SlicePace(NamedTuple):
    """What one operation's messages cost on one connection, beside their time on the links."""

    latency: Nanos
    gap: float
    """The time for which each slice occupies the channel's threads, whatever its size."""
    time_per_byte: float
    inflation: float
    """The bytes sent for each byte of payload."""
    slice_size: float
    """The payload of one of production's slices, which shrinking may make less than a byte."""
    message: Bytes
    """The payload of the largest message."""
    slots: int
    lumping: Lumping | None
    nvlink_time_per_byte: float = 0
    """The time of a byte of payload on its channel's share of NVLink, or 0 on the network."""
    copy_out_share: float = 1
    """See `Call.copy_out_share`."""


@dataclass(frozen=True)
class NcclWiring:
    """All that NCCL adds to a job's connections."""

    launches: dict[Operation, tuple[Nanos, ...]]
    """The time from the call of each operation to the start of each of its channels."""
    paces: dict[Operation, dict[int, SlicePace]]
    """The pace of each operation on each of its connections."""
    credits: dict[int, int]
    """The connection that carries the credits of each one between servers."""
    credit_size: Bytes
