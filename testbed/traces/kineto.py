"""Reading one rank's file of the PyTorch profiler (Kineto). `traces.files` calls `read`.

The file says when things happened, and not what waited for what. That is worked out from the order
of each stream, the launches, the CPU's synchronisations, and work that began just as other ended.
"""

import bisect
import codecs
import functools
import json
from collections.abc import Callable
from pathlib import Path
from typing import IO, Any

import ijson

from testbed.traces.kineto_events import FoundCall, Interval, ProfileEvents
from testbed.traces.paths import BEGINNING, Moment, Paths
from testbed.traces.recording import RecordedStep, Recording

_PROMPT_US = 30
"""The most time that passes before work starts, once all that it waited for has ended."""
_US = 1e-6


class _AsUtf8:
    """A stream that ijson can read, in whichever of JSON's encodings it was saved."""

    def __init__(self, stream: IO[bytes], encoding: str) -> None:
        self._text = codecs.getreader(encoding)(stream, "replace")

    def read(self, size: int) -> bytes:
        return self._text.read(size).encode()


def read(file: Path, opened: Callable[[], IO[bytes]], head: bytes) -> Recording:
    """Read a file that begins with `head`. Raises ValueError or ijson's error if it is damaged."""
    encoding = json.detect_encoding(head)
    is_a_list = head.decode(encoding, "ignore").lstrip().startswith("[")
    with opened() as stream:
        about: Any = next(ijson.items(_AsUtf8(stream, encoding), "distributedInfo"), None) or {}
    with opened() as stream:
        prefix = "item" if is_a_list else "traceEvents.item"
        events = ProfileEvents(ijson.items(_AsUtf8(stream, encoding), prefix, use_float=True))
    if not (events.steps or events.runtime or events.gpu or events.calls()[0]):
        raise ValueError("it has no traceEvents of the PyTorch profiler")

    calls, waits, strays = events.calls()
    rank, world_size = (int(about[key]) if key in about else None for key in ("rank", "world_size"))
    found = Recording(file, "pytorch", rank, world_size)
    listed = {str(each["pg_name"]): each.get("ranks") for each in about.get("pg_config") or ()}
    groups = events.groups | {name: list(map(int, own)) for name, own in listed.items() if own}
    found.groups = {name: own for name, own in groups.items() if own != [*range(world_size or 0)]}
    for each in calls:  # a peer is given by its place in its group
        if each.call.peer is not None and each.call.group in found.groups:
            each.call = each.call._replace(peer=found.groups[each.call.group][each.call.peer])
    found.calls = [each.call for each in calls]
    if strays:
        found.notes.append(
            f"{strays} of NCCL's kernels belong to no recorded call, and are left out."
        )
    for step in events.steps:
        number, time_s = int(step.name.partition("#")[2]), (step.end - step.start) * _US
        found.steps.append(_Replay(events, step, calls, waits).step(number, time_s))
    if not events.steps:
        times = [t for own in (events.runtime, events.gpu) for each in own for t in each[:2]]
        times += (each.time for each in calls)
        whole = Interval(min(times), max(times) + 1, None, "")
        found.steps.append(_Replay(events, whole, calls, waits).step(None, None))
    return found


class _Replay:
    """The work that the CPU started in one step, put together again in the order of its ends."""

    def __init__(
        self, events: ProfileEvents, step: Interval, calls: list[FoundCall], waits: list[float]
    ) -> None:
        self._step, self._paths = step, Paths()
        work = {each.correlation: each for each in events.gpu}
        self._calls = {id(each.kernel): each.call for each in calls if each.kernel}
        cpu = [each for each in events.runtime if step.start <= each.start < step.end]
        threads = {each.track for each in cpu if each.correlation in work}
        self._agenda: list[tuple[float, Callable[[], None]]] = []
        for each in (each for each in cpu if each.track in threads):
            self._plan(each, work.get(each.correlation))
        for found in (each for each in calls if step.start <= each.time < step.end):
            if not (found.kernel and found.kernel.correlation in events.launches):
                self._agenda.append((found.time, functools.partial(self._on_the_cpu, found)))
        self._agenda += ((time, self._on_wait) for time in waits if step.start <= time < step.end)

        self._cpu, self._cpu_time = BEGINNING, step.start
        self._ended: list[tuple[Interval, Moment]] = []  # in the order of their recorded ends
        self._streams: dict[object, tuple[Interval, Moment]] = {}
        self._last_compute: tuple[Interval, Moment] | None = None
        self._unawaited: list[tuple[Interval, Moment]] = []
        self._awaited: list[tuple[Interval, Moment]] = []

    def _plan(self, call: Interval, work: Interval | None) -> None:
        if work:
            self._agenda.append((call.start, lambda: self._launch(call, work)))
        if "Synchronize" in call.name or (work and "Memcpy" in call.name and work.end <= call.end):
            self._agenda.append((call.start, lambda: self._synchronise(call)))

    def step(self, number: int | None, time_s: float | None) -> RecordedStep:
        for _, act in sorted(self._agenda, key=lambda each: each[0]):
            act()
        ends = [self._cpu_at(self._step.end), *(end for _, end in self._streams.values())]
        return self._paths.step(number, time_s, self._paths.latest(ends))

    def _cpu_at(self, time: float) -> Moment:
        """Give the moment of a time on the CPU. All since it last waited is work, or idle."""
        return self._cpu.after(max(time - self._cpu_time, 0) * _US)

    def _on_the_cpu(self, found: FoundCall) -> None:
        self._paths.call(found.call, self._cpu_at(found.time))

    def _on_wait(self) -> None:
        """The next compute waits for the latest call, which old files do not name."""
        self._awaited += self._unawaited[-1:]
        del self._unawaited[-1:]

    def _launch(self, launch: Interval, work: Interval) -> None:
        causes = [(launch.start, self._cpu_at(launch.start))]
        before = [self._streams.get(work.track), self._last_compute if work.is_nccl else None]
        if not work.is_nccl:
            before += self._awaited
            self._awaited = [each for each in self._awaited if each[0].end > work.start]
        causes += ((own.end, end) for own, end in filter(None, before) if own.end <= work.start + 1)
        ready = max(time for time, _ in causes)
        if work.start - ready > _PROMPT_US and (last := self._last_to_end(ready, work.start + 1)):
            causes.append((last[0].end, last[1]))
            ready = last[0].end
        start = self._paths.latest(moment for _, moment in causes)
        # A longer gap on the GPU is a wait for work of the step before.
        gap = min(max(work.start - ready, 0), _PROMPT_US)
        if call := self._calls.get(id(work)):
            end = self._paths.call(call, start.after(gap * _US))
            self._unawaited.append((work, end))
        else:
            end = start.after((gap + (work.end - work.start) * (not work.is_nccl)) * _US)
        self._streams[work.track] = work, end
        self._last_compute = self._last_compute if work.is_nccl else (work, end)
        bisect.insort(self._ended, (work, end), key=lambda each: each[0].end)

    def _last_to_end(self, since: float, until: float) -> tuple[Interval, Moment] | None:
        index = bisect.bisect_right(self._ended, until, key=lambda each: each[0].end)
        return self._ended[index - 1] if index and self._ended[index - 1][0].end > since else None

    def _synchronise(self, call: Interval) -> None:
        """The CPU waits for the GPU, and the time for which it did so is taken out."""
        everything = "Device" in call.name
        before = [self._last_to_end(call.start, call.end), self._last_compute]
        before += self._streams.values() if everything else self._awaited
        done = [each for each in before if each and each[0].end <= call.end]
        moments = [self._cpu_at(call.start), *(end for _, end in done)]
        ready = max([call.start, *(own.end for own, _ in done)])
        self._cpu = self._paths.latest(moments).after(min(call.end - ready, _PROMPT_US) * _US)
        self._cpu_time = max(self._cpu_time, call.end)
