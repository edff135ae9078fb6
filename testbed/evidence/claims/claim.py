"""The types of a claim, which is a law or a published result, and of the readings that test it.

`links`, `tcp` and `hardware` write their claims with these, and `suite` runs them. The helpers that
build small scenarios also serve `benchmarks`.
"""

from collections.abc import Callable, Iterator
from typing import NamedTuple

from testbed.results.directory import Result
from testbed.scenario.load import Draft
from testbed.support.documents import Json

Keys = Json
"""A scenario, or a part of one, as a user would write it."""
RunScenario = Callable[[Keys | Draft], Result]
"""A function that runs a scenario and gives its result, or raises if that cannot be trusted."""


class Reading(NamedTuple):
    """One measurement, beside the value that a claim expects."""

    case: str
    expected: float
    measured: float
    unit: str
    """The unit as `support.units` names it, or empty for a plain number."""
    tolerance: float
    """The error allowed, as a share of `expected`.

    It follows from what the source leaves out, never from our result.
    """
    if_missed: str = ""
    """The explanation to show if the reading misses, or empty if no cause is known."""
    at_least: bool = False
    """True if `expected` is a floor, and any more meets the claim."""

    @property
    def error(self) -> float | None:
        """The signed error as a share of `expected`, or None if that is zero."""
        return self.measured / self.expected - 1 if self.expected else None

    @property
    def met(self) -> bool:
        """True if the measurement is within the tolerance."""
        if self.at_least:
            return self.measured >= self.expected
        return abs(self.measured - self.expected) <= self.tolerance * self.expected


class Claim(NamedTuple):
    """A statement from theory or hardware, its source, and the function that measures it here."""

    statement: str
    source: str
    measure: Callable[[RunScenario], Iterator[Reading]]


def flow(source: str = "east/*", to: str = "west/*", **keys: object) -> Keys:
    """Give the keys of a `flow` workload, by default from the site `east` to the site `west`."""
    return {"kind": "flow", "from": source, "to": to, **keys}


def dumbbell(workload: Keys, link: Keys, *, nic: str, senders: int = 1, **top: object) -> Keys:
    """Give a scenario of two one-switch sites, `east` and `west`, joined by the DCI `link`.

    Its one workload is called `w`.
    """
    site = {"fabric": "single", "servers": senders, "nic": nic}
    dci = {"link": {"between": ["east", "west"], **link}}
    return {"version": 1, "sites": {"east": site, "west": site}, "dci": dci} | {
        "workloads": {"w": workload},
        **top,
    }


def one_site(workloads: Keys, site: Keys, **top: object) -> Keys:
    """Give a scenario of the one site `east`, by default a single switch with 400 Gb/s NICs."""
    east = {"fabric": "single", "nic": "400Gbps"} | site
    return {"version": 1, "sites": {"east": east}, "workloads": workloads, **top}


def one_class(**keys: object) -> Keys:
    """Give a policy whose only class, `default`, has these keys."""
    return {"classes": {"default": {"dscp": 0, **keys}}}


def outbound(result: Result) -> Keys:
    """Give the summary of a dumbbell's DCI, in the direction from `east` to `west`."""
    return dict(result.summary["dci"]["link"]["east>west"])


def workload(result: Result, name: str = "w") -> Keys:
    """Give the summary of one workload of a run."""
    return dict(result.summary["workloads"][name])
