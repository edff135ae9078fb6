"""Streaming the events that matter out of a PyTorch profiler's JSON, and finding its calls.

`traces.kineto` turns them into steps. Times here are in µs, as in the file.
"""

import bisect
import contextlib
import math
import re
from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any, NamedTuple

from testbed.support.documents import Json
from testbed.traces.recording import RECEIVE, SEND, RecordedCall

_KINDS = {
    "allreduce": "all_reduce",
    "barrier": "barrier",
    "allgather": "all_gather",
    "reducescatter": "reduce_scatter",
    "alltoall": "all_to_all",
    "broadcast": "broadcast",
    "reduce": "reduce",
    "gather": "gather",
    "scatter": "scatter",
    "send": SEND,
    "recv": RECEIVE,
}
"""The kind of each name, without its underscores and whatever follows it."""
_TYPE_BYTES = {
    1: "bool byte char unsignedchar signedchar int8 uint8 float8e4m3fn float8e5m2 float8e4m3fnuz",
    2: "half bfloat16 float16 short shortint int16 uint16",
    4: "float float32 int int32 uint32 unsignedint",
    8: "double float64 long longint longlong int64 uint64 complexfloat",
    16: "complexdouble",
}
_BYTES_OF = {name: size for size, names in _TYPE_BYTES.items() for name in names.split()}
_ON_THE_GPU = ("kernel", "gpu_memcpy", "gpu_memset", "memcpy", "memset")
_RUNTIME = ("cuda_runtime", "cuda_driver", "runtime")


class Interval(NamedTuple):
    """An event on a thread of the CPU, or on a stream of the GPU."""

    start: float
    end: float
    track: object
    name: str
    correlation: object = None
    args: Json | None = None

    @property
    def is_nccl(self) -> bool:
        """True for a kernel of NCCL, or of AMD's RCCL."""
        return bool(re.match(r"(void )?[nr]ccl", self.name))


@dataclass
class FoundCall:
    """A call, with the time at which the CPU made it, and its kernel if it has one."""

    call: RecordedCall
    time: float
    kernel: Interval | None


class ProfileEvents:
    """The events of one file. Most of the CPU's operators are dropped as they are read."""

    def __init__(self, events: Iterable[Any]) -> None:
        self.steps: list[Interval] = []
        self.gpu: list[Interval] = []
        self.runtime: list[Interval] = []
        self.groups: dict[str, list[int]] = {}
        self._spans: list[Interval] = []
        self._records: list[Interval] = []
        for event in events:
            if isinstance(event, dict) and event.get("ph") == "X":
                self._add(event)
        for own in (self.steps, self.gpu, self.runtime, self._spans, self._records):
            own.sort(key=lambda each: each.start)
        self.launches = {each.correlation: each for each in self.runtime}

    def _add(self, event: Json) -> None:
        name, kind, args = str(event.get("name")), str(event.get("cat")).lower(), event.get("args")
        args = args if isinstance(args, dict) else {}
        track, kept = event.get("tid"), None
        if kind in _ON_THE_GPU:
            own, track = self.gpu, (event.get("pid"), args.get("stream", track))
            kept = args if "Collective name" in args else None
        elif kind in _RUNTIME:
            own = self.runtime
        elif kind.startswith("gpu_"):
            return
        elif re.fullmatch(r"ProfilerStep#\d+", name, re.ASCII):
            own = self.steps
        elif name.startswith(("nccl:", "gloo:")) or name == "record_param_comms":
            own, kept = self._records if name == "record_param_comms" else self._spans, args
        else:
            return
        start = float(event["ts"])
        end = start + float(event.get("dur", 0))
        own.append(Interval(start, end, track, name[:80], args.get("correlation"), kept))

    def calls(self) -> tuple[list[FoundCall], list[float], int]:
        """Give the calls, the times at which the CPU asked to wait for one, and the stray kernels.

        A kernel's name says nothing reliable, so it is found by way of its launch.
        """
        spans, records = _Enclosing(self._spans), _Enclosing(self._records)
        kernels: dict[int, Interval] = {}
        found, strays = [], 0
        for kernel in (each for each in self.gpu if each.is_nccl):
            launch = self.launches.get(kernel.correlation)
            if launch and (span := spans.around(launch)):
                kernels.setdefault(id(span), kernel)
            elif kernel.args and (call := self._call("", kernel.args)):
                found.append(FoundCall(call, (launch or kernel).start, kernel))
            else:
                strays += 1
        described = set()
        for span in self._spans:
            own, record = kernels.get(id(span)), records.around(span)
            described.add(id(record))
            args = ((record and record.args) or {}) | ((own and own.args) or {}) | (span.args or {})
            if call := self._call(span.name.partition(":")[2], args):
                found.append(FoundCall(call, span.start, own))
        waits = [
            record.start
            for record in self._records
            if id(record) not in described
            and (record.args or {}).get("Collective name", "wait") == "wait"
        ]
        return sorted(found, key=lambda each: each.time), waits, strays

    def _call(self, name: str, args: Json) -> RecordedCall | None:
        words = (re.sub("[^a-z]", "", str(n).lower()) for n in (name, args.get("Collective name")))
        bare = [word.replace("allreducebarrier", "barrier") for word in words]
        kind = next((_KINDS[key] for word in bare for key in _KINDS if word.startswith(key)), None)
        if not kind:
            return None
        group = str(args.get("Process Group Name", ""))
        if group and group not in self.groups and (ranks := _members(args)):
            self.groups[group] = ranks
        peer = None
        if kind in (SEND, RECEIVE):
            arrow = re.search(r"\d+ ?(?:->|<-) ?(\d+)", name)
            peer = int(arrow[1]) if arrow else args.get("Dst Rank" if kind == SEND else "Src Rank")
        return RecordedCall(kind, 0 if kind == "barrier" else _input_bytes(args), group, peer)


class _Enclosing:
    """Finds the event of a list that holds the start of another on the same thread."""

    def __init__(self, events: Iterable[Interval]) -> None:
        self._by_thread: dict[object, list[Interval]] = defaultdict(list)
        for event in events:
            self._by_thread[event.track].append(event)

    def around(self, inner: Interval) -> Interval | None:
        own = self._by_thread[inner.track]
        index = bisect.bisect_right(own, inner.start, key=lambda each: each.start)
        return own[index - 1] if index and inner.start <= own[index - 1].end else None


def _members(args: Json) -> list[int] | None:
    """Read a group's ranks. A long list is cut short, and then its stride tells."""
    text, size = str(args.get("Process Group Ranks", "")), args.get("Group size")
    ranks = [int(number) for number in re.findall(r"\d+", text)]
    if "..." in text and ranks[1:] and size:
        return list(range(ranks[0], ranks[0] + size * (ranks[1] - ranks[0]), ranks[1] - ranks[0]))
    return ranks or None


def _type_bytes(name: object) -> int | None:
    return _BYTES_OF.get(re.sub(r"^c10::|[ _]", "", str(name).lower()))


def _input_bytes(args: Json) -> int | None:
    if "In msg nelems" in args and (each := _type_bytes(args.get("dtype"))):
        return int(args["In msg nelems"]) * each
    with contextlib.suppress(LookupError, TypeError, ValueError):
        shapes = zip(args["Input Dims"], args["Input type"], strict=False)
        sizes = [
            math.prod(map(int, dims)) * each for dims, name in shapes if (each := _type_bytes(name))
        ]
        return sum(sizes) if sizes else None
    return None
