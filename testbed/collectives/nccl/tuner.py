"""Choosing an operation's algorithm, protocol and channels, as NCCL's tuner does.

`nccl.call` asks it. Like NCCL, it chooses without knowing the distance between the ranks.
"""

import math
from typing import NamedTuple

from testbed.collectives.algorithm import Algorithm
from testbed.collectives.nccl.hardware import Communicator
from testbed.collectives.nccl.protocols import (
    DEFAULT_BUFFER_BYTES,
    DEFAULT_P2P_CHUNK_BYTES,
    LL,
    SIMPLE,
    WireProtocol,
)
from testbed.collectives.nccl.schemes import SCHEMES, RingScheme, Scheme, search

MOST_CHANNELS = 64
_P2P_CHANNEL_BPS = 14 * 8e9
_P2P_LL_BYTES = 16 * 2**10
_TRANSFERS_A_CHANNEL = 8


class Knobs(NamedTuple):
    """The settings that bear on one operation. An empty list, or None, leaves NCCL the choice."""

    schemes: tuple[str, ...] = ()
    protocols: tuple[str, ...] = ()
    min_channels: int = 1
    max_channels: int = MOST_CHANNELS
    channels: int | None = None
    """The exact number of channels, however small the operation."""
    buffer_bytes: float = DEFAULT_BUFFER_BYTES
    p2p_chunk_bytes: float = DEFAULT_P2P_CHUNK_BYTES
    slice_bytes: float | None = None
    """The largest message, if that is to be smaller than NCCL's."""


class Choice(NamedTuple):
    """What the tuner chose for one operation."""

    scheme: Scheme
    algorithm: type[Algorithm]
    protocol: WireProtocol
    channels: int


class NoChoiceError(ValueError):
    """The knobs rule out every algorithm or protocol. `key` names the one at fault."""

    def __init__(self, key: str, cause: str) -> None:
        super().__init__(cause)
        self.key = key


def channels_of(comm: Communicator, knobs: Knobs) -> int:
    """Give a communicator's channels: two for each ring, or four if they are few and fast."""
    count, rate = search(comm)
    again = comm.servers > 1 and comm.generation.nvls_efficiency and rate > 45 and count < 8
    return min(max(count * (4 if again else 2), knobs.min_channels), knobs.max_channels)


def choose(
    comm: Communicator, knobs: Knobs, algorithm: type[Algorithm], size: float, *, named: bool
) -> Choice:
    """Choose for one GPU's `size` bytes. With `named`, the job has asked for this very algorithm.

    An algorithm that NCCL lacks gets the protocol and the channels that a ring would.
    """
    kind = algorithm.collective
    own = [scheme(comm) for scheme in SCHEMES.values() if kind in scheme.algorithms]
    if named:
        own = [scheme for scheme in own if scheme.name == algorithm.name]
    elif own and knobs.schemes:
        own = _allowed(own, knobs.schemes, kind)
    ways = [(scheme, scheme.algorithms[kind]) for scheme in own if scheme.is_possible]
    options = [
        (scheme, each, protocol)
        for scheme, each in ways or [(RingScheme(comm), algorithm)]
        for protocol in scheme.protocols
        if protocol.name in knobs.protocols or not knobs.protocols
    ]
    if not options:
        raise NoChoiceError("protocol", f"{ways[0][0].name} runs only under the protocol simple")
    scheme, algorithm, protocol = min(options, key=lambda o: o[0].estimate_us(o[1], o[2], size))
    channels = channels_of(comm, knobs)
    if scheme.in_the_switch:
        channels = max(comm.generation.nvls_channels[comm.column], knobs.min_channels)
    elif least := scheme.channel_bytes(protocol):
        channels = max(min(channels, int(size // least)), 1)
    return Choice(scheme, algorithm, protocol, knobs.channels or min(channels, knobs.max_channels))


def _allowed(own: list[Scheme], names: tuple[str, ...], kind: str) -> list[Scheme]:
    if not (listed := [scheme for scheme in own if scheme.name in names]):
        has = ", ".join(scheme.name for scheme in own)
        raise NoChoiceError("algorithm", f"it allows none that {kind} has, which are {has}")
    if not any(scheme.is_possible for scheme in listed):
        raise NoChoiceError("algorithm", f"{listed[0].name} needs {listed[0].needs}")
    return listed


def p2p_channels(comm: Communicator, knobs: Knobs) -> tuple[int, int]:
    """Give the channels that send/receive has in all, and those that it takes for one peer."""
    in_all = _power_of_two(channels_of(comm, knobs))
    if comm.servers == 1:
        return in_all, in_all
    each = _power_of_two(comm.nic_bps / comm.lump / _P2P_CHANNEL_BPS)
    while each > 1 and each * math.ceil(comm.ranks / _TRANSFERS_A_CHANNEL) > in_all:
        each //= 2
    return in_all, each


def choose_p2p(comm: Communicator, knobs: Knobs, algorithm: type[Algorithm], size: float) -> Choice:
    """Choose for transfers of `size` bytes to each peer. NCCL_ALGO and NCCL_PROTO play no part."""
    wanted = math.ceil(size / (DEFAULT_P2P_CHUNK_BYTES / 2))
    channels = knobs.channels or max(min(p2p_channels(comm, knobs)[1], wanted), 1)
    protocol = LL if size <= channels * _P2P_LL_BYTES else SIMPLE
    return Choice(RingScheme(comm), algorithm, protocol, channels)


def _power_of_two(least: float) -> int:
    return 1 << max(math.ceil(least) - 1, 0).bit_length()
