"""What NCCL chose for a job's steps, as the summary and the capacity document list it."""

from collections import Counter
from collections.abc import Iterable, Iterator, Sequence

from testbed.collectives.split import Operation
from testbed.contract.jobs import Step
from testbed.results.summary import NcclChoice
from testbed.support.units import roughly

_MOST_SAID = 3
_NAMES = {"ll": "LL", "ll128": "LL128", "simple": "Simple", "p2p": "send/receive"}


def of(steps: Iterable[Step]) -> list[NcclChoice]:
    """List the different calls of one iteration. Under the ideal library there are none."""
    found: dict[tuple[Operation, int], NcclChoice] = {}
    for step in steps:
        own = zip(step.by_group or [step.operation], map(len, step.groups), strict=False)
        for operation, ranks in dict.fromkeys(own):
            if not (operation and (call := operation.nccl)):
                continue
            if (operation, ranks) not in found:
                sends = call.point_to_point and operation.algorithm.rooted
                found[operation, ranks] = NcclChoice(
                    step=step.name,
                    kind="send" if sends else operation.algorithm.collective,
                    size_bytes=call.size_bytes,
                    ranks=ranks,
                    calls=0,
                    algorithm=call.algorithm,
                    protocol=call.protocol,
                    channels=call.channels,
                    slice_bytes=call.slice_bytes,
                    slots=call.slots,
                )
            found[operation, ranks].calls += 1
    return list(found.values())


def sentences(chosen: Sequence[NcclChoice]) -> Iterator[str]:
    """Say what was chosen for the calls that move the most."""
    moved = Counter({index: c.size_bytes * c.calls for index, c in enumerate(chosen)})
    for each in (chosen[index] for index, _ in moved.most_common(_MOST_SAID)):
        algorithm = _NAMES.get(each.algorithm, each.algorithm)
        yield (
            f"NCCL runs {each.kind} of {roughly(each.size_bytes, 'B')} as {algorithm}, "
            f"{_NAMES[each.protocol]}, {each.channels} channel{'s' * (each.channels > 1)}"
        )
    if more := len(chosen[_MOST_SAID:]):
        yield f"{more} more of NCCL's choices are in the JSON"
