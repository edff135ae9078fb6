"""Reading one rank's Chakra execution trace. `traces.files` calls `read`.

A file is a header and then nodes, each a protobuf message after its length. Only the fields that
are needed are declared here, with the numbers that MLCommons' `et_def.proto` gives them.
"""

import functools
import heapq
import json
import re
from collections import defaultdict
from collections.abc import Iterator
from pathlib import Path
from typing import IO, Any, NamedTuple

from google.protobuf import descriptor_pb2, message_factory, proto

from testbed.traces.paths import BEGINNING, Moment, Paths
from testbed.traces.recording import RECEIVE, SEND, RecordedCall, RecordedStep, Recording

_METADATA, _SEND, _RECEIVE, _COLLECTIVE = 1, 5, 6, 7
_KINDS = ("all_reduce", "reduce", "all_gather", "gather", "scatter", "broadcast", "all_to_all")
_KINDS_BY_NUMBER = dict(enumerate((*_KINDS, "reduce_scatter", "reduce_scatter", "barrier")))
_VALUES = "double float int32 int64 uint32 uint64 sint32 sint64 fixed32 fixed64 sfixed32 sfixed64"
_MESSAGES = {
    "Attribute": [("name", 1, "string")]
    + [(kind, 3 + 2 * n, kind) for n, kind in enumerate([*_VALUES.split(), "bool", "string"])],
    "Tensors": [("values", 1, "string")],
    "Header": [("version", 1, "string"), ("attributes", 2, "[Attribute]")],
    "Node": [
        ("id", 1, "uint64"),
        ("name", 2, "string"),
        ("type", 3, "int32"),
        ("after", 5, "[uint64]"),
        ("duration_us", 7, "uint64"),
        ("inputs", 8, "Tensors"),
        ("attributes", 10, "[Attribute]"),
    ],
}


class _Node(NamedTuple):
    after: list[int]
    time_s: float
    resource: object
    """The thread or stream on which it takes its turn, or None if it needs none."""
    call: RecordedCall | None
    is_a_kernel: bool = False
    """True if it was recorded on a GPU's stream, and not made up by a generator."""


@functools.cache
def _classes() -> dict[str, Any]:
    """Make the messages. As proto2, they tell a value of zero from none."""
    file = descriptor_pb2.FileDescriptorProto(name="chakra.proto", package="chakra")
    known = descriptor_pb2.FieldDescriptorProto
    for name, fields in _MESSAGES.items():
        message = file.message_type.add(name=name)
        for key, number, written in fields:
            kind = written.strip("[]")
            label = known.LABEL_OPTIONAL if kind == written else known.LABEL_REPEATED
            field = message.field.add(name=key, number=number, label=label)
            if kind in _MESSAGES:
                field.type, field.type_name = known.TYPE_MESSAGE, f".chakra.{kind}"
            else:
                field.type = getattr(known, f"TYPE_{kind.upper()}")
    made = message_factory.GetMessages([file])
    return {name: made[f"chakra.{name}"] for name in _MESSAGES}


def read(file: Path, stream: IO[bytes]) -> Recording:
    """Read a file, whose name gives its rank. Raises ValueError or protobuf's error if damaged."""
    classes, rank = _classes(), re.search(r"(\d{1,9})\.et(\.gz)?$", file.name, re.IGNORECASE)
    found = Recording(file, "chakra", int(rank[1]) if rank else None)
    if proto.parse_length_prefixed(classes["Header"], stream) is None:
        raise ValueError("it is empty")
    nodes: dict[int, _Node] = {}
    untimed = 0
    while (message := proto.parse_length_prefixed(classes["Node"], stream)) is not None:
        about = {each.name: _value(each) for each in message.attributes}
        if "process_group:init" in str(message.name):
            _read_groups(str(message.inputs.values), found)
        untimed += bool(about.get("num_ops") and not message.duration_us)
        nodes[message.id] = _node(message, about)
    if not nodes:
        raise ValueError("it has no nodes")
    if untimed:
        found.notes.append(f"{untimed} nodes have operations but no duration, and take no time.")
    found.steps = [_step(nodes)]
    found.calls = found.steps[0].calls
    return found


def _value(attribute: Any) -> Any:
    return next((value for field, value in attribute.ListFields() if field.name != "name"), 0)


def _read_groups(text: str, found: Recording) -> None:
    listed = re.search(r"\[\s*\{.*\}\s*\]", text, re.DOTALL)
    for group in json.loads(listed[0]) if listed else ():
        if ranks := group.get("ranks"):
            found.groups[str(group["pg_name"])] = list(map(int, ranks))
        elif size := group.get("group_size") or group.get("pg_size"):
            found.world_size = int(size)


def _node(message: Any, about: dict[str, Any]) -> _Node:
    """The CPU's side of a call has no size, and would count its traffic a second time."""
    after, on_cpu = list(message.after), bool(about.get("is_cpu_op"))
    track = about.get("tid") if on_cpu else about.get("stream", about.get("tid"))
    is_a_kernel = track is not None and not on_cpu
    if message.type not in (_SEND, _RECEIVE, _COLLECTIVE) or (on_cpu and "comm_size" not in about):
        time_s = message.duration_us * 1e-6 * (message.type != _METADATA)
        return _Node(after, time_s, (on_cpu, track) if time_s else None, None, is_a_kernel)
    size, group = int(about.get("comm_size", 0)), str(about.get("pg_name", ""))
    if message.type == _COLLECTIVE:
        if (number := int(about.get("comm_type", 0))) not in _KINDS_BY_NUMBER:
            raise ValueError(f"its node {message.id} has the unknown comm_type {number}")
        call = RecordedCall(_KINDS_BY_NUMBER[number], size, group)
        return _Node(after, 0, None, call, is_a_kernel)
    kind, key = (SEND, "comm_dst") if message.type == _SEND else (RECEIVE, "comm_src")
    peer, tag = int(about[key]) if key in about else None, int(about.get("comm_tag", 0))
    return _Node(after, 0, None, RecordedCall(kind, size, group, peer, tag))


def _step(nodes: dict[int, _Node]) -> RecordedStep:
    paths, ends, turns = Paths(), dict[int, Moment](), dict[object, Moment]()
    awaited = {other for node in nodes.values() for other in node.after}
    last = computed = BEGINNING
    for number in _in_order(nodes):
        node = nodes[number]
        before = [ends[other] for other in node.after if other in ends]
        before += [turns[node.resource]] if node.resource in turns else []
        # NCCL waits for the compute that was launched before it, which converted files omit.
        before += [computed] if node.call and node.is_a_kernel else []
        start = paths.latest(before or [BEGINNING])
        ends[number] = paths.call(node.call, start) if node.call else start.after(node.time_s)
        if node.resource:
            turns[node.resource] = ends[number]
            computed = ends[number] if node.is_a_kernel else computed
        if number not in awaited and not node.call:
            last = paths.latest([last, ends[number]])
    return paths.step(None, None, last)


def _in_order(nodes: dict[int, _Node]) -> Iterator[int]:
    """Yield each node after those that it needs, and otherwise by its number."""
    followers, left = defaultdict(list), {}
    for number, node in nodes.items():
        needed = {other for other in node.after if other in nodes and other != number}
        left[number] = len(needed)
        for other in needed:
            followers[other].append(number)
    ready = sorted(number for number, count in left.items() if not count)
    while ready:
        yield (number := heapq.heappop(ready))
        del left[number]
        for follower in followers[number]:
            left[follower] -= 1
            if not left[follower]:
                heapq.heappush(ready, follower)
    if left:
        raise ValueError(f"its node {min(left)} waits for nodes that wait for each other")
