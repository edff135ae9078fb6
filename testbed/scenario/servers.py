"""The presets of a site's `server` key, and the `timing` block that replaces their figures.

`scenario.sites` fills a site's keys from a preset, and `scenario.workloads.nccl` takes NCCL's
figures from it. docs/nccl.md gives the source of each one.
"""

import dataclasses
from typing import NamedTuple, Self

from pydantic import model_validator

from testbed.collectives.nccl.hardware import Generation, Timing
from testbed.scenario.fields import Model, Rate, Time
from testbed.scenario.problems import Problem

_GB_PER_S = 8e9
_SLOWEST_BPS, _LONGEST_S = 1e8, 1

_AMPERE = Generation(
    ll_total=(87.7, 22.5, 19),
    ring_ll128=20,
    tree_ll128=(20, 20, 20),
    tree=(24, 23.6, 17.8),
    nvlink_efficiency=20 / 25,
    host_overhead_us=2,
    splits_many_rings=True,
)
_HOPPER = Generation(
    ll_total=(141, 39, 20.4),
    ring_ll128=36.7,
    tree_ll128=(36.7, 36.7, 29),
    tree=(38.7, 41.4, 36),
    nvls_tree=(0, 57.7, 45.5),
    nvls_efficiency=0.85,
    nvlink_efficiency=20.6 / 25,
)
_BLACKWELL = Generation(
    ll_total=(282, 39, 20.4),
    ring_ll128=40,
    tree_ll128=(55.6, 31.67, 20),
    tree=(70, 42.8, 24),
    nvls_tree=(0, 96, 80),
    nvls_efficiency=0.74,
    nvls_channels=(16, 32, 32),
    nvlink_efficiency=40.1 / 50,
    nvlink_rings=16,
    marks_down_nvls=True,
)
UNNAMED_GPU = dataclasses.replace(_HOPPER, nvls_efficiency=0, nvlink_efficiency=1)
"""The tuner's constants without a preset: Hopper's, with no reduction in the switch."""


def _timing(generation: Generation, channel_GBps: float) -> Timing:
    # NCCL's figure for an NVLS tree is the bus bandwidth of one of eight rails, on two servers.
    nvls_GBps = 8 * generation.nvls_tree[1] / (2 * 15 / 16)
    return Timing(
        message_gap_s=7e-6,
        channel_bps=channel_GBps * _GB_PER_S,
        ll128_channel_bps=generation.ring_ll128 * _GB_PER_S,
        nvls_bps=nvls_GBps * _GB_PER_S or Timing().nvls_bps,
        p2p_bps=24.9 * _GB_PER_S,
        relayed_p2p_bps=15 * _GB_PER_S,
    )


class ServerPreset(NamedTuple):
    """One model of server: the keys of a site that it sets, and NCCL's figures for it."""

    gpus: int
    nic: str
    scale_up: str
    generation: Generation
    timing: Timing


_H100 = ServerPreset(8, "400Gbps", "450GB/s", _HOPPER, _timing(_HOPPER, 23.5))
_B200 = ServerPreset(8, "400Gbps", "900GB/s", _BLACKWELL, _timing(_BLACKWELL, 23.5))
SERVERS = {
    "dgx_a100": ServerPreset(8, "200Gbps", "300GB/s", _AMPERE, _timing(_AMPERE, 13.2)),
    "dgx_h100": _H100,
    "dgx_h200": _H100,
    "dgx_b200": _B200,
    "gb200_nvl72": _B200._replace(
        gpus=72, generation=dataclasses.replace(_BLACKWELL, marks_down_nvls=False)
    ),
}


class TimingKeys(Model):
    """The times and rates of a site's servers under NCCL, where they are not the preset's."""

    launch: Time | None = None
    nvlink_hop: Time | None = None
    network_hop: Time | None = None
    message_gap: Time | None = None
    channel_rate: Rate | None = None
    ll128_channel_rate: Rate | None = None
    nvls_rate: Rate | None = None
    p2p_rate: Rate | None = None
    relayed_p2p_rate: Rate | None = None

    @model_validator(mode="after")
    def _a_gpu_could_have_them(self) -> Self:
        for key, value in self:
            if value and (value < _SLOWEST_BPS if key.endswith("rate") else value > _LONGEST_S):
                advice = "Give a rate of 100Mbps or more, or a time of up to 1s."
                raise Problem((key,), "no server is that slow", advice)
        return self

    def over(self, usual: Timing) -> Timing:
        """Give the figures that result from these keys. They are in the order of `Timing`'s."""
        both = zip((value for _, value in self), usual, strict=True)
        return Timing._make(default if value is None else value for value, default in both)
