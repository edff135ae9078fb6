"""What trace files hold, for the verb `trace`. `cli.traces` and `api` call `summarise`."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from pathlib import Path

from testbed.support.documents import Document, Number
from testbed.support.errors import InputError
from testbed.traces import files, matching
from testbed.traces.matching import RankTrace
from testbed.traces.recording import RECEIVE, RecordedStep, Recording


class CallTotals(Document):
    """A rank's calls of one kind. The bytes are its input, or null if any were not recorded."""

    count: int
    bytes: int | None


class TraceSummary(Document):
    """One rank's file."""

    file: str
    format: str
    rank: int | None
    world_size: int | None
    steps_s: list[Number]
    collectives: dict[str, CallTotals]
    warnings: list[str]


class TraceSet(Document):
    """Several files, with the first difference between the ranks of each job among them."""

    files: list[TraceSummary]
    warnings: list[str]


def summarise(names: Sequence[str | Path]) -> TraceSummary | TraceSet:
    """Summarise the files that some paths, directories or patterns name."""
    if not names:
        raise InputError("Name a trace file to summarise.")
    recordings = list(map(files.read, files.find(names)))
    first, *others = summaries = list(map(_of_file, recordings))
    return TraceSet(files=summaries, warnings=[*_differences(recordings)]) if others else first


def _of_file(own: Recording) -> TraceSummary:
    sizes = defaultdict(list)
    for call in (call for call in own.calls if call.kind != RECEIVE):
        sizes[call.kind].append(call.input_bytes)
    totals = {
        kind: CallTotals(count=len(each), bytes=None if None in each else sum(filter(None, each)))
        for kind, each in sizes.items()
    }
    unsized = [kind for kind, each in totals.items() if each.bytes is None]
    advice = (
        f"The sizes of {', '.join(unsized)} were not recorded. Profile with record_shapes=True."
    )
    return TraceSummary(
        file=str(own.file),
        format=own.format,
        rank=own.rank,
        world_size=own.world_size,
        steps_s=[round(step.time_s, 9) for step in own.steps if step.time_s is not None],
        collectives=totals,
        warnings=own.notes + [advice] * bool(unsized),
    )


def _differences(recordings: Sequence[Recording]) -> Iterator[str]:
    """A second file of the same rank, as in a folder of several jobs, begins another job."""
    jobs: list[dict[int, RankTrace]] = [{}]
    for own in (own for own in recordings if own.rank is not None):
        assert own.rank is not None
        jobs += [{}] * (own.rank in jobs[-1])
        jobs[-1][own.rank] = RankTrace(own, RecordedStep(None, None, own.calls, [], {}))
    for traces in (traces for traces in jobs if len(traces) > 1):
        world = max(own.recording.world_size or rank + 1 for rank, own in traces.items())
        try:
            if difference := matching.first_difference(traces, world):
                yield f"The ranks disagree: {difference}."
        except InputError as error:
            yield str(error)
