"""Makers of small traces, in the formats of the PyTorch profiler and of Chakra."""

import itertools
import json


class Profile:
    """One rank's profile, written event by event. Times are in µs."""

    def __init__(self, rank=0, world_size=2, groups=None):
        self.about = {"backend": "nccl", "rank": rank, "world_size": world_size}
        if groups:
            self.about["pg_config"] = [{"pg_name": n, "ranks": own} for n, own in groups.items()]
        self.events, self._correlations = [], itertools.count(1)

    def span(self, cat, name, start, length, tid=1, **args):
        event = {"ph": "X", "cat": cat, "name": name, "pid": 1, "tid": tid}
        self.events.append(event | {"ts": start, "dur": length, "args": args})
        return self

    def step(self, number, start, length):
        return self.span("user_annotation", f"ProfilerStep#{number}", start, length)

    def kernel(self, launch, start, length, name="gemm", stream=7, **args):
        number = next(self._correlations)
        self.span("cuda_runtime", "cudaLaunchKernel", launch, 0, correlation=number)
        return self.span("kernel", name, start, length, stream, correlation=number, **args)

    def call(self, name, floats, launch, start, length, group=None):
        """Old files have the shape on the CPU's span. With a group, it is as new files have it."""
        shapes = {"Input Dims": [[floats]], "Input type": ["float"]} if floats is not None else {}
        new = {"Collective name": name, "In msg nelems": floats, "dtype": "Float"}
        new = new | {"Process Group Name": group} if group else {}
        self.span("user_annotation", f"nccl:{name}", launch, 1, **({} if group else shapes))
        return self.kernel(launch, start, length, "ncclDevKernel_Generic", 20, **new)

    def synchronise(self, start, end):
        return self.span("cuda_runtime", "cudaDeviceSynchronize", start, end - start)

    def text(self):
        return json.dumps({"traceEvents": self.events, "distributedInfo": self.about})

    def save(self, folder):
        (file := folder / f"rank{self.about['rank']}.json").write_text(self.text())
        return str(file)


def two_blocking_calls(rank, world_size=2, floats=4, waited=0):
    """1 ms of compute, a call, 2 ms of which half is idle, a call, and 0.5 ms."""
    own = Profile(rank, world_size).step(1, 0, 3500 + 2 * waited).kernel(0, 0, 1000)
    own.call("all_reduce", floats, 10, 1000, waited).synchronise(20, 1000 + waited)
    own.kernel(2000 + waited, 2000 + waited, 1000)
    own.call("all_to_all", floats, 2010 + waited, 3000 + waited, waited)
    return own.synchronise(2020 + waited, 3000 + 2 * waited)


def _varint(number):
    return bytes([number]) if number < 128 else bytes([number & 127 | 128]) + _varint(number >> 7)


def _field(number, value):
    if isinstance(value, int):
        return _varint(number << 3) + _varint(value) if value else b""
    data = value.encode() if isinstance(value, str) else value
    return _varint(number << 3 | 2) + _varint(len(data)) + data


def node(number, kind, after=(), duration_us=0, name="", values="", **attributes):
    """Encode a Chakra node by hand, so that the reader's own schema is no part of the test."""
    kinds = {"metadata": 1, "compute": 4, "send": 5, "receive": 6, "collective": 7}
    data = _field(1, number) + _field(2, name) + _field(3, kinds[kind])
    data += _field(5, b"".join(map(_varint, after))) + _field(7, duration_us)
    data += _field(8, _field(1, values))
    for key, value in attributes.items():
        own = _field(29, value) if isinstance(value, str) else _varint(9 << 3) + _varint(value)
        data += _field(10, _field(1, key) + own)
    return data


def chakra(file, *nodes):
    file.write_bytes(b"".join(_varint(len(each)) + each for each in (_field(1, "0.0.4"), *nodes)))
    return str(file)
