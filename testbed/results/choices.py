"""What NCCL chose for a job's steps, as the summary and the capacity document list it."""

from collections import Counter
from collections.abc import Iterable, Iterator, Sequence

from testbed.collectives.split import Operation
from testbed.contract.jobs import Step, alike_groups, distinct
from testbed.results.summary import NcclChoice
from testbed.support.units import roughly

_MOST_SAID = 3
_NAMES = {"ll": "LL", "ll128": "LL128", "simple": "Simple", "p2p": "send/receive"}


def of(steps: Iterable[Step]) -> list[NcclChoice]:
    """List the different calls of one iteration. Under the ideal library there are none."""
    found: dict[object, NcclChoice] = {}
    for step, _, times in distinct(steps):
        for operation, group, _ in alike_groups(step) if step.by_group else _first(step):
            if not operation.nccl:
                continue
            call, ranks = operation.stands_for or (operation.nccl, len(group))
            if (key := (operation.algorithm, call, ranks)) not in found:
                sends = call.point_to_point and operation.algorithm.rooted
                found[key] = NcclChoice(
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
            found[key].calls += times * operation.calls
    return list(found.values())


def _first(step: Step) -> list[tuple[Operation, Sequence[int], int]]:
    return [(step.operation, step.groups[0], 1)] if step.operation else []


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
