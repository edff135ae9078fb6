"""What a run of nccl-tests measured, as `log` and `json_log` in this package both read it."""

from collections import defaultdict
from dataclasses import dataclass, field
from typing import NamedTuple

from testbed.collectives.registry import Collectives

ROUNDING_Bps = 0.01e9
"""The step in which nccl-tests prints a bandwidth."""
SplitGroups = tuple[tuple[int, ...], ...]


class RankPlace(NamedTuple):
    """The place of one rank. NCCL_TESTS_SPLIT puts ranks in groups, which run at the same time."""

    group: int
    host: str | None


class Row(NamedTuple):
    """One size's out-of-place measurement, which is the first of the two in a row of the log."""

    size: int
    time_s: float
    algbw_Bps: float
    busbw_Bps: float


@dataclass
class Test:
    """One run of an nccl-tests program, as its log shows it."""

    name: str | None = None
    """The program's name without `_perf`, as in `all_reduce`. Older versions do not print it."""
    devices: dict[int, RankPlace] = field(default_factory=dict)
    """The ranks that the log lists, by their numbers."""
    reduces: bool | None = None
    """True if its rows name an operator, false if they say `none`, and None if they do neither."""
    rows: list[Row] = field(default_factory=list)
    failure: str | None = None
    unread_lines: list[int] = field(default_factory=list)
    """The numbers of the lines that look like rows of results but could not be read."""

    @property
    def groups(self) -> SplitGroups:
        """The ranks of each group, with rank 0's first. It is empty if the run was not split."""
        members = defaultdict(list)
        for rank, device in sorted(self.devices.items()):
            members[device.group].append(rank)
        return tuple(map(tuple, members.values())) if len(members) > 1 else ()

    @property
    def all_ranks(self) -> int:
        """The ranks of all groups together, or 0 if the log lists none."""
        return max(self.devices, default=-1) + 1

    @property
    def ranks(self) -> int:
        """The ranks in one collective, which its bus bandwidth is reckoned for."""
        return len(self.groups[0]) if self.groups else self.all_ranks

    def hosts(self, *, of_one_group: bool = False) -> set[str]:
        """Give the hosts of all ranks, or of the first group's."""
        ranks = self.groups[0] if of_one_group and self.groups else self.devices
        return {host for rank in ranks if (host := self.devices[rank].host)}

    def kind(self, collectives: Collectives) -> str | None:
        """Say which of these collectives the test ran, or give None if the log does not show it."""
        if self.name:
            return collectives.kind_named(self.name)
        fitting = self.fitting_kinds(collectives, self.ranks) if self.rows and self.ranks else []
        return fitting[0] if len(fitting) == 1 else None

    def fitting_kinds(self, collectives: Collectives, ranks: int) -> list[str]:
        """List the collectives that have its rows' operator, and their ratio of bandwidths."""
        best = max(self.rows, key=lambda row: row.algbw_Bps)
        return [
            each.collective
            for each in map(collectives.algorithm, collectives.by_kind)
            if self.reduces in (None, each.reduces)
            and abs(best.busbw_Bps - each.bus_factor(ranks) * best.algbw_Bps)
            < 0.02 * best.busbw_Bps + 2 * ROUNDING_Bps
        ]
