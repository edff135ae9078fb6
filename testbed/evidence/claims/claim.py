"""A result from outside, and the readings that hold the testbed against it."""

from collections.abc import Callable, Iterator
from typing import NamedTuple

from testbed.results.directory import Result
from testbed.scenario.load import Draft
from testbed.support.documents import Json

Keys = Json
"""A scenario, or a part of one, as a user would write it."""
RunScenario = Callable[[Keys | Draft], Result]


class Reading(NamedTuple):
    case: str
    expected: float
    measured: float
    unit: str
    """As `scenario.units` names it, or empty for a plain number."""
    tolerance: float
    """A share of `expected`. It follows from what the source leaves out, never from our result."""
    if_missed: str = ""
    """Why, where a miss is understood."""

    @property
    def error(self) -> float | None:
        return self.measured / self.expected - 1 if self.expected else None

    @property
    def met(self) -> bool:
        return abs(self.measured - self.expected) <= self.tolerance * self.expected


class Claim(NamedTuple):
    statement: str
    source: str
    measure: Callable[[RunScenario], Iterator[Reading]]


def flow(source: str = "east/*", to: str = "west/*", **keys: object) -> Keys:
    return {"kind": "flow", "from": source, "to": to, **keys}


def dumbbell(workload: Keys, link: Keys, *, nic: str, senders: int = 1, **top: object) -> Keys:
    """The workload is called `w`."""
    site = {"fabric": "single", "servers": senders, "nic": nic}
    dci = {"link": {"between": ["east", "west"], **link}}
    return {"version": 1, "sites": {"east": site, "west": site}, "dci": dci} | {
        "workloads": {"w": workload},
        **top,
    }


def one_site(workloads: Keys, site: Keys, **top: object) -> Keys:
    east = {"fabric": "single", "nic": "400Gbps"} | site
    return {"version": 1, "sites": {"east": east}, "workloads": workloads, **top}


def one_class(**keys: object) -> Keys:
    return {"classes": {"default": {"dscp": 0, **keys}}}


def outbound(result: Result) -> Keys:
    return dict(result.summary["dci"]["link"]["east>west"])


def workload(result: Result, name: str = "w") -> Keys:
    return dict(result.summary["workloads"][name])
