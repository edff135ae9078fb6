"""Endpoints such as `east/0/1` and `east/*`. A selection never lists its GPUs until iterated."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from typing import NamedTuple

from testbed.scenario.network import Site
from testbed.scenario.problems import KeyPath, Problem, suggest

_FORM = "Write SITE/SERVER/GPU, counted from 0, with * for all: east/0/1, east/0 or east/*."


class Gpu(NamedTuple):
    site: str
    server: int
    gpu: int

    def __str__(self) -> str:
        return f"{self.site}/{self.server}/{self.gpu}"


@dataclass(frozen=True)
class Selection:
    site: str
    servers: range
    gpus: range

    def __len__(self) -> int:
        return len(self.servers) * len(self.gpus)

    def __iter__(self) -> Iterator[Gpu]:
        return (Gpu(self.site, server, gpu) for server in self.servers for gpu in self.gpus)

    def overlaps(self, other: "Selection") -> bool:
        pairs = ((self.servers, other.servers), (self.gpus, other.gpus))
        return self.site == other.site and all(
            max(a.start, b.start) < min(a.stop, b.stop) for a, b in pairs
        )


def select(
    text: str, sites: Mapping[str, Site], path: KeyPath, *, whole_server: bool = False
) -> Selection:
    """The GPUs that `text` names. `east/0` is one GPU, or with `whole_server` all of its GPUs."""
    name, *indices = (part.strip() for part in text.split("/"))
    if name not in sites:
        raise Problem(path, f"there is no site '{name}'", suggest(name, sites))
    if len(indices) > 2 or not (indices or whole_server):
        raise Problem(path, f"'{text}' is not an endpoint", _FORM)
    server, gpu = [*indices, None, None][:2]
    server = "*" if server is None else server
    if gpu is None:
        gpu = "*" if whole_server or server == "*" else "0"

    def span(index: str, count: int, what: str) -> range:
        if index == "*":
            return range(count)
        if not (index.isascii() and index.isdigit()):
            raise Problem(path, f"'{text}' is not an endpoint", _FORM)
        if int(index) >= count:
            raise Problem(
                path,
                f"'{text}' names {what} {index}, but {name} has only {count}",
                f"Count from 0: the last {what} is {count - 1}.",
            )
        return range(int(index), int(index) + 1)

    site = sites[name]
    return Selection(name, span(server, site.servers, "server"), span(gpu, site.gpus, "GPU"))
