"""What a reader finds in one rank's trace: its calls, and the work that lies between them.

`traces.kineto` and `traces.chakra` make a `Recording`, and `traces.matching` joins several.
"""

from dataclasses import dataclass, field
from pathlib import Path
from typing import NamedTuple

SEND, RECEIVE = "send_recv", "receive"
"""The kinds of a call that sends to one peer, and of one that receives from one."""
START = -1
"""The value in `Waits` that stands for the start of the step."""

Waits = dict[int, float]
"""The least time from the end of each earlier call, by its index, until something can happen."""


class RecordedCall(NamedTuple):
    """One rank's part in a collective, or in a send."""

    kind: str
    input_bytes: int | None
    """The size of the rank's own input, or None if it was not recorded."""
    group: str = ""
    """The name of its process group. It is empty if the trace names none."""
    peer: int | None = None
    tag: int = 0


class RecordedStep(NamedTuple):
    """The calls of one training step, and what each of them and the step's end wait for."""

    number: int | None
    time_s: float | None
    calls: list[RecordedCall]
    waits: list[Waits]
    end: Waits


@dataclass
class Recording:
    """One rank's file."""

    file: Path
    format: str
    rank: int | None = None
    world_size: int | None = None
    groups: dict[str, list[int]] = field(default_factory=dict)
    """The ranks of each process group that does not have them all."""
    calls: list[RecordedCall] = field(default_factory=list)
    """Every call in the file, whether or not it is in a step."""
    steps: list[RecordedStep] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)
