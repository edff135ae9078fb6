"""The collective algorithms by name: those in `algorithms/`, and any from plug-ins.

Scenarios look up `kind` and `algorithm` here, and so does the reader of nccl-tests' logs.
"""

import functools
import re
from collections.abc import Iterable

from testbed.collectives import algorithms
from testbed.collectives.algorithm import Algorithm
from testbed.support import discovery


class Collectives:
    """A set of algorithms, in which no two of one collective have the same name."""

    def __init__(self, members: Iterable[type[Algorithm]]) -> None:
        self.members = list(members)
        self.by_kind: dict[str, dict[str, type[Algorithm]]] = {}
        self._spellings: dict[str, str] = {}
        for each in sorted(self.members, key=lambda each: each.collective):
            self.by_kind.setdefault(each.collective, {})[each.name] = each
            for name in (each.collective, *each.aliases):
                self._spellings.setdefault(_bare(name), each.collective)

    def kind_named(self, text: str) -> str | None:
        """Find the collective that `text` spells, as we, NCCL or nccl-tests would write it."""
        return self._spellings.get(_bare(text))

    def algorithm(self, kind: str, name: str | None = None) -> type[Algorithm]:
        """Find a collective's algorithm by its name, or without a name its default."""
        own = self.by_kind[kind]
        first = next(iter(own.values()))
        return own[name] if name else own.get(str(first.default_algorithm), first)


@functools.cache
def built_in() -> Collectives:
    """Find the algorithms that ship with fabriclab."""
    return Collectives(discovery.subclasses_in(discovery.modules_in(algorithms), Algorithm))


def _bare(name: str) -> str:
    return re.sub("[-_/ ]", "", name.lower())
