"""Proposes what to vary from a run's diagnosis, for a search that was given no ranges.

It proposes settings of the policy, or if none bears on the findings, of the senders. It never
proposes other hardware.
"""

import re
from collections.abc import Iterator, Mapping

from testbed.batch.compare import UNCHANGED
from testbed.planner.port_kinds import PortKind, blocks_of
from testbed.results.directory import Result
from testbed.results.summary import DiagnosedCause, summary_of
from testbed.scenario.model import Scenario
from testbed.scenario.policy import Treatment
from testbed.support.units import exactly

_MOST_RANGES = 6
_SPAN = 4  # a range reaches this factor to either side of an advised value
_NOT_A_SETTING = ("slow_rank", "failure", "competing_workload", "early_marking")
_NOT_ABOUT_A_QUEUE = ("slow_rank", "failure", "lossy_link", "rate_limit", "window", "credits")

Ranges = Iterator[tuple[str, str]]


def propose(scenario: Scenario, run: Result, workload: str | None) -> dict[str, str]:
    """Give keys with their ranges, for this workload's findings or else for everyone's."""
    summary = summary_of(run)
    own = [entry for name, entry in summary.diagnosis.items() if workload in (None, name)]
    findings = sorted((f for entry in own for f in entry.findings), key=lambda f: -f.share)
    classes = {name: entry.traffic_class for name, entry in summary.workloads.items()}
    remedies = [each for f in findings for each in _Finding(scenario, run, f).remedies(classes)]
    in_policy = [each for each in remedies if any(key.startswith("policy.") for key in each)]
    ranges: dict[str, str] = {}
    for each in in_policy or remedies:
        if len(ranges) < _MOST_RANGES:
            ranges |= {key: text for key, text in each.items() if key not in ranges}
    return ranges


class _Finding:
    """One finding, with the port and the class that it names."""

    def __init__(self, scenario: Scenario, run: Result, finding: DiagnosedCause) -> None:
        self._finding, self._classes = finding, scenario.policy.classes
        queues = run.queues[run.queues["port"] == finding.port]
        own = queues[queues["class"] == finding.traffic_class].fillna({"dci": ""})
        self._blocks: tuple[str, ...] = ()
        self._room_bytes = 0.0
        for _, row in own.head(1).iterrows():
            port = PortKind(row["port"].partition("/")[0], row["role"], 0, row["dci"] or None)
            self._blocks = blocks_of(scenario, port)
            self._room_bytes = row[["buffer_bytes", "pool_bytes"]].dropna().min()

    def remedies(self, classes: Mapping[str, str]) -> Iterator[dict[str, str]]:
        """Yield its ranges, in groups that go together. `classes` gives each workload's class."""
        finding = self._finding
        own = finding.traffic_class or ""
        if finding.cause == "competing_workload" and own in self._classes:
            rival = classes.get(finding.workload or "", own)
            yield dict(self._own_queue(own) if rival == own else self._share(own, rival))
        if finding.cause not in _NOT_A_SETTING:
            yield dict(self._around_the_advice())
        if finding.cause not in _NOT_ABOUT_A_QUEUE and own in self._classes:
            yield dict(self._marking(own))

    def _key(self, name: str, setting: str) -> str:
        """Give the dotted key that decides one of a class's settings on the port."""
        blocks = self._classes[name].blocks
        own = [each for each in self._blocks if getattr(blocks.get(each), setting, None)]
        return ".".join(["policy.classes", name, *own[-1:], setting])

    def _share(self, own: str, rival: str) -> Ranges:
        ours = self._classes[own].on(*self._blocks)
        theirs = self._classes[rival].on(*self._blocks) if rival in self._classes else Treatment()
        if theirs.strict:
            yield self._key(rival, "cap"), "5%..95%"
        elif not ours.strict:
            yield self._key(own, "weight"), _weights(theirs.weight or 1)

    def _own_queue(self, shared: str) -> Ranges:
        """Follow the advice to make a new class, but search for a weight instead of priority."""
        advised = self._finding.set
        for key in (key for key in advised if re.fullmatch(r"policy\.classes\.[^.]+", key)):
            yield from advised.items()
            yield f"{key}.strict", "false"
            yield f"{key}.weight", _weights(self._classes[shared].weight or 1)

    def _marking(self, name: str) -> Ranges:
        if self._classes[name].on(*self._blocks).ecn and self._room_bytes > 0:
            key, room = self._key(name, "ecn"), self._room_bytes
            yield f"{key}.min", f"{_bytes(room / 1000)}..{_bytes(room / 2)}"
            yield f"{key}.max", f"{_bytes(room / 300)}..{_bytes(room * 0.9)}"

    def _around_the_advice(self) -> Ranges:
        advised = self._finding.set
        if not all(re.match(r"(policy|workloads)\.(?!.*\.transport$)", key) for key in advised):
            return
        for key, value in advised.items():
            if key.endswith(".cap"):
                yield key, "5%..100%"
            elif value.isdigit() and int(value):
                yield key, f"1..{2 * int(value)}"
            elif found := re.fullmatch(r"([\d.]+)([A-Za-z]+)", value):
                ends = (float(found[1]) * factor for factor in (1 / _SPAN, _SPAN))
                yield key, "..".join(f"{end:.4g}{found[2]}" for end in ends)
            else:
                yield key, f"{UNCHANGED},{value}"


def _weights(rival: float) -> str:
    """Give the weights that span from a sixth of a shared link to nearly all of it."""
    return f"{rival / 5:.3g}..{rival * 20:.4g}"


def _bytes(size: float) -> str:
    return exactly(float(f"{size:.2g}"), "B")
