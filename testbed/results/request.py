"""The model of `request.json`, which docs/changes.md describes.

`interop.request` fills it in, and `report.request` lays it out.
"""

from testbed.results.comparison import Candidate
from testbed.support.documents import Document, Number

REQUEST = "request.json"


class ChangedKey(Document):
    """A key's value today and under the change, or null where it is not set."""

    key: str
    today: str | None
    proposed: str | None

    @property
    def in_policy(self) -> bool:
        return self.key.partition(".")[0] == "policy"


class TestedCondition(Document):
    """The comparison under one condition. If it has no `result`, `how` says why."""

    name: str
    how: str
    command: str | None
    result: Candidate | None
    warnings: list[str]


class RequestCase(Document):
    """The change on one scenario: as it is, and then under each harder condition."""

    name: str
    about: str
    """Its sites, DCIs and workloads in a sentence."""
    changes: list[ChangedKey]
    conditions: list[TestedCondition]
    scale: list[str]


class Script(Document):
    """A file of commands for a switch, and how to use it."""

    file: str
    how: str
    lines: list[str]


class SwitchChange(Document):
    """The change in one switch's own terms."""

    vendor: str
    files: list[str]
    effects: dict[str, list[str]]
    """Each setting that changes, in words, with its ports."""
    apply: Script
    rollback: Script
    warnings: list[str]
    notes: list[str]
    not_modelled: list[str]


class RequestDocument(Document):
    """A change, with the evidence for it and the commands that make it."""

    format: int
    date: str
    version: str
    today: str
    proposed: str
    seeds: int
    margin: Number
    cases: list[RequestCase]
    switch: SwitchChange | None
    warnings: list[str]
