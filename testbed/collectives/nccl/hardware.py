"""What NCCL knows of the servers under one group of ranks, and what their GPUs cost it.

`scenario.servers` holds the presets, and `scenario.workloads.nccl` makes a `Communicator` for each
group. Everything here is in production units.
"""

import math
from dataclasses import dataclass
from typing import NamedTuple


class Timing(NamedTuple):
    """The times and rates of a server under NCCL. The defaults are GPUs as fast as their links.

    The three latencies are those of the protocol LL. A change to one moves every protocol alike.
    """

    launch_s: float = 6.6e-6
    nvlink_hop_s: float = 0.6e-6
    network_hop_s: float = 5e-6
    message_gap_s: float = 0
    """The time for which each network message occupies its channel, whatever its size."""
    channel_bps: float = math.inf
    """The rate at which one channel's threads copy and reduce, under Simple and LL."""
    ll128_channel_bps: float = math.inf
    nvls_bps: float = math.inf
    """The rate at which a GPU can have its buffer reduced by the NVLink switch."""
    p2p_bps: float = math.inf
    """The rate of send/receive to one peer over the network, on all its default channels."""
    relayed_p2p_bps: float = math.inf
    """The same, if the data must first cross to the GPU on the peer's rail."""


@dataclass(frozen=True)
class Generation:
    """The tuner's constants for one generation of GPU, in GB/s.

    Each triple is for one server, two, and more. All but `ll_total` are for one channel.
    """

    ll_total: tuple[float, float, float]
    ring_ll128: float
    tree_ll128: tuple[float, float, float]
    tree: tuple[float, float, float]
    nvls_tree: tuple[float, float, float] = (0, 0, 0)
    nvls_efficiency: float = 0
    """The share of NVLink's rate that a reduction in the switch gets, or 0 if there is none."""
    nvls_channels: tuple[int, int, int] = (16, 16, 16)
    nvlink_efficiency: float = 1
    """The share of NVLink's published rate that NCCL counts on for data."""
    nvlink_rings: int = 12
    """The number of rings that NCCL's search finds inside one server."""
    host_overhead_us: float = 1
    splits_many_rings: bool = False
    """True if fast rings are split in two even when there are more than four of them."""
    marks_down_nvls: bool = False
    """True if the tuner marks NVLS trees down at middle sizes, as it does other trees."""


class Communicator(NamedTuple):
    """The shape of a group of ranks, which is all that NCCL's choices depend on."""

    ranks: int
    servers: int
    """The number of NVLink domains. A GPU without `scale_up` is a domain by itself."""
    fewest_per_server: int
    nic_bps: float
    """The rate of a GPU's NIC, over all its planes."""
    scale_up_bps: float
    generation: Generation
    timing: Timing
    lump: int = 1
    """The number of GPUs that each rank stands for. Each has channels and buffers of its own."""

    @property
    def column(self) -> int:
        """The index into a `Generation`'s triples."""
        return min(self.servers, 3) - 1

    @property
    def per_server(self) -> float:
        """The mean number of ranks in a server."""
        return self.ranks / self.servers
