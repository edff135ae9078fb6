"""What `importing` and `exporting` need to know of any vendor's switch."""

import abc
import itertools
import re
from collections import defaultdict
from collections.abc import Iterator, Sequence
from typing import ClassVar, NamedTuple

from testbed.interop.sonic.port_settings import Ramp
from testbed.interop.vendors.statements import Statements, Words, shown
from testbed.scenario.problems import suggest
from testbed.support.errors import InputError
from testbed.support.units import Amount

ANY_PORT = "every port"
"""Stands for the ports of a file that names none."""
LEAST_WEIGHT = 0.01
"""That of a queue that is given no share, and so gets only what the others leave."""


class PortQueue(NamedTuple):
    """One queue of a port. But for `dscp` and `weight`, the fields are a class's keys."""

    dscp: tuple[int, ...] = ()
    weight: float | None = 1
    """None if the queue is strict."""
    cap: Amount | None = None
    ecn: Ramp | None = None
    wred: Ramp | None = None
    pfc: bool = False
    headroom: Amount | None = None
    buffer: Amount | None = None
    trim: bool = False


Queues = dict[int, PortQueue]
"""The queues of a port that some DSCP leads to, by their numbers."""


class VendorSwitch(abc.ABC):
    """A configuration, and what it does to each port."""

    fields: ClassVar[frozenset[str]]
    """The fields of `PortQueue` that an export can set."""
    adding: ClassVar[str]
    removing: ClassVar[str]
    """The words with which its commands begin."""

    def __init__(self, statements: Statements, buffer_bytes: int | None) -> None:
        self.statements, self.buffer_bytes = statements, buffer_bytes
        self.notes: list[str] = []
        """What was assumed or approximated for the ports that were asked about."""
        self.speaks_for_all = False
        """True while the ports that `apply` is given also stand for those that no file names."""
        self.commands: list[str] = []
        self.rollback: list[str] = []

    @abc.abstractmethod
    def ports(self) -> list[str]:
        """List the ports that the configuration names."""

    @abc.abstractmethod
    def queues(self, port: str) -> Queues:
        """Work out a port's queues."""

    @abc.abstractmethod
    def left_out(self) -> Iterator[str]:
        """Name what bears on QoS and has not been read, once every port has been."""

    @abc.abstractmethod
    def apply(self, ports: Sequence[str], wanted: Queues, profile: str) -> None:
        """Change what differs from `wanted` on like ports. New objects are named `profile`."""

    @abc.abstractmethod
    def quoted(self, word: str) -> str:
        """Write a word so that its command line takes it as text."""

    @property
    def pool_bytes(self) -> int | None:
        """The buffer that its ports share, if that is known."""
        return None

    def stand_in(self, port: str) -> str:
        """Give the name by which a port is known once `apply` has set it."""
        return port

    def kinds(self) -> list[list[str]]:
        """Group the ports by their settings, with the commonest first."""
        groups = defaultdict(list)
        for port in self.ports() or [ANY_PORT]:
            groups[tuple(self.queues(port).items())].append(port)
        self.notes.clear()
        return sorted(groups.values(), key=len, reverse=True)

    def check_port(self, port: str) -> None:
        """Raise InputError for a port that a configuration with named ports does not have."""
        if not re.fullmatch(r"[A-Za-z][\w./:*-]*", port, re.ASCII):
            raise InputError(f"'{shown([port])}' is not the name of a port.")
        if (known := self.ports()) and port not in known:
            raise InputError(f"{self.statements.origin} has no port {port}. {suggest(port, known)}")

    def put(self, *path: str, value: object) -> None:
        """Give a setting a value, unless it has that."""
        if (old := self.statements.value(*path)) == str(value):
            return
        self.statements.remove(path)
        self.add(*path, str(value))
        if old is None:
            self._undo_by(self.removing, path)
        else:
            self._undo_by(self.adding, (*path, old))

    def add(self, *line: str) -> None:
        """Add a statement. The caller says how it is undone."""
        self.statements.add(line)
        self.commands.append(self._command(self.adding, line))

    def create(self, path: Words, lines: Sequence[Words]) -> None:
        """Add an object that was not there, with these statements in it."""
        for line in lines or [()]:
            self.add(*path, *line)
        self._undo_by(self.removing, path)

    def drop(self, *path: str) -> None:
        """Remove whatever begins with these words."""
        if old := self.statements.under(*path):
            self.statements.remove(path)
            self.commands.append(self._command(self.removing, path))
            for rest in reversed(old):
                self._undo_by(self.adding, (*path, *rest))

    def unused(self, name: str, *kinds: Words) -> str:
        """Give this name, or it with a number, so that no object of these kinds has it."""
        names = itertools.chain([name], (f"{name}-{number}" for number in itertools.count(2)))
        return next(n for n in names if not any(self.statements.under(*kind, n) for kind in kinds))

    def _undo_by(self, verb: str, words: Words) -> None:
        self.rollback.insert(0, self._command(verb, words))

    def _command(self, verb: str, words: Words) -> str:
        if not all(word.isprintable() for word in words):
            raise self.statements.error(words[:3], "a name there has a control character")
        return " ".join([verb, *map(self.quoted, words)])
