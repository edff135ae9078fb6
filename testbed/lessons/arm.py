"""One arm of a lesson's experiment: a DCI from `east`, its far site and a workload, of one name.

The modules of `lessons.topics` go through the `arms` of a run. `LessonLink` knows only the
scenario, and is all that theory may use. `Readings` knows only the run.
"""

from collections.abc import Iterator
from typing import TypeVar

import pandas as pd

from testbed.contract import frames
from testbed.contract.frames import FRAMING_BYTES
from testbed.results.directory import Result
from testbed.scenario.model import Scenario
from testbed.scenario.sites import LINK_DELAY_S
from testbed.support.documents import Json
from testbed.support.units import Amount, roughly

_Kind = TypeVar("_Kind")

NEAR = "east"

_ROCE = frames.roce(max(frames.PATH_MTUS))  # at the default MTU, which the lessons on RoCE keep
ROCE_PAYLOAD_BYTES, ROCE_FRAME_BYTES, ROCE_WIRE_BYTES = (
    _ROCE.payload_bytes,
    _ROCE.frame_bytes,
    _ROCE.line_bytes,
)

CLOSE = 0.05
"""The share by which a measurement may miss its theory, unless a lesson has a reason to differ."""
EXACT = 0.01
"""The tolerance, as a share, where nothing is random and theory leaves out only single frames."""


def given(value: object, kind: type[_Kind]) -> _Kind:
    """Give a value that scenarios may leave out but this lesson's must have, asserting its type."""
    assert isinstance(value, kind), f"The lesson's scenario lacks a {kind.__name__}."
    return value


class LessonLink:
    """An arm's DCI and workload as the scenario describes them, for working out the theory."""

    def __init__(self, scenario: Scenario, name: str) -> None:
        dci = scenario.dci[name]
        self.name, self.scenario, self.dci = name, scenario, dci
        self.workload = scenario.workloads[name]
        self.rate_Bps = dci.rate / 8
        self.distance_m = dci.distance[0]
        self.fibre_s = dci.delays_s[0]
        self.bdp_bytes = self.rate_Bps * 2 * self.fibre_s

    @property
    def at(self) -> str:
        """The DCI's length as text for labels, such as "80 km"."""
        return roughly(self.distance_m, "m")

    @property
    def senders(self) -> int:
        """The number of hosts that may send at once in this arm's workload."""
        return self.workload.width(self.scenario.context(self.name))

    @property
    def buffer_bytes(self) -> float:
        return self.in_bytes(self.dci.buffer)

    @property
    def sites_s(self) -> float:
        """The time that the rest of an idle path adds to the fibre's round trip.

        That is a link in each site, both ways, and sending the data frame on each of three hops.
        """
        nics = [self.scenario.sites[site].nic for site in self.dci.between]
        bits = 8 * (self.scenario.frame_bytes + FRAMING_BYTES) * self.scenario.scale.shrink
        return 4 * LINK_DELAY_S + sum(bits / rate for rate in (*nics, self.dci.rate))

    @property
    def round_trip_s(self) -> float:
        """The round-trip time between the hosts when all queues are empty."""
        return 2 * self.fibre_s + self.sites_s

    def in_bytes(self, size: Amount | None) -> float:
        """Convert a size in bytes, packets or this DCI's BDPs to bytes."""
        amount = given(size, Amount)
        unit = {"B": 1, "pkt": self.scenario.frame_bytes, "bdp": self.bdp_bytes}[amount.unit]
        return amount.value * unit

    def sending_s(self, payload_bytes: float) -> float:
        """Give the time that RoCE takes to send this payload at the DCI's line rate."""
        return payload_bytes * ROCE_WIRE_BYTES / ROCE_PAYLOAD_BYTES / self.rate_Bps

    def all_reduce_s(self, size_bytes: float, fibre_s: float) -> float:
        """Give a two-rank ring all-reduce's time: two steps, each sending half the data across."""
        return 2 * (self.sending_s(size_bytes / 2) + fibre_s + 2 * LINK_DELAY_S)


class Readings:
    """What a run measured on one arm's DCI and workload."""

    def __init__(self, result: Result, name: str, warmup_s: float) -> None:
        self._result, self._name, self._warmup_s = result, name, warmup_s
        self.workload: Json = result.summary["workloads"][name]
        self.dci: Json = result.summary["dci"][name][f"{NEAR}>{name}"]

    @property
    def queues(self) -> pd.DataFrame:
        """The DCI's queues in the direction away from `east`, with a row for each class."""
        queues = self._result.queues
        return queues[queues["direction"] == f"{NEAR}>{self._name}"]

    @property
    def queue_samples(self) -> pd.DataFrame:
        """The DCI's queue samples after the warm-up, indexed by time and summed over classes."""
        samples = self._result.queue_samples
        own = samples["port"].isin(self.queues["port"]) & (samples["time_s"] >= self._warmup_s)
        return samples[own].groupby("time_s").sum(numeric_only=True)

    def of_first_flow(self, table: pd.DataFrame, column: str) -> "pd.Series[float]":
        """Give a column's samples for the arm's first flow after the warm-up, indexed by time."""
        own = table[(table["workload"] == self._name) & (table["time_s"] >= self._warmup_s)]
        first: pd.DataFrame = own[own["flow"] == own["flow"].min()]
        return first.set_index("time_s")[column]


def arms(scenario: Scenario, result: Result) -> Iterator[tuple[LessonLink, Readings]]:
    """Yield the scenario's view and the run's readings of each arm, one arm for each DCI."""
    for name in scenario.dci:
        yield LessonLink(scenario, name), Readings(result, name, scenario.warmup)
