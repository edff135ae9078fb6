"""A configuration as the words of its `set` commands, which is what each vendor's reader gives."""

from collections import defaultdict
from collections.abc import Iterable, Iterator

from testbed.support.errors import InputError

Words = tuple[str, ...]


class Statements:
    """Some statements, in order. It remembers which were read, so that the rest can be listed."""

    def __init__(self, origin: str, lines: Iterable[Words] = ()) -> None:
        self.origin = origin
        self._lines: dict[Words, None] = {}
        self._below: dict[Words, dict[Words, None]] = defaultdict(dict)
        self._read: set[Words] = set()
        for line in lines:
            self.add(line)

    def __iter__(self) -> Iterator[Words]:
        return iter(list(self._lines))

    def add(self, line: Words) -> None:
        """Add a statement, or if it is there already make it the latest."""
        for own in (self._lines, *(self._below[line[:n]] for n in range(1, len(line) + 1))):
            own.pop(line, None)
            own[line] = None

    def remove(self, prefix: Words) -> None:
        """Remove every statement that begins with these words."""
        for line in list(self._below.get(prefix, ())):
            del self._lines[line]
            for length in range(1, len(line) + 1):
                del self._below[line[:length]][line]

    def under(self, *prefix: str) -> list[Words]:
        """List what follows these words in each statement, without counting those as read."""
        return [line[len(prefix) :] for line in self._below.get(prefix, ())]

    def take(self, *prefix: str) -> list[Words]:
        """List the same, and count them as read."""
        self._read.update(self._below.get(prefix, ()))
        return self.under(*prefix)

    def names(self, *prefix: str) -> list[str]:
        """List the words that come next after these."""
        return list(dict.fromkeys(rest[0] for rest in self.under(*prefix) if rest))

    def value(self, *prefix: str) -> str | None:
        """Read the word that the latest statement gives after these."""
        return next((rest[0] for rest in reversed(self.take(*prefix)) if rest), None)

    def number(self, *prefix: str, most: int = 2**40) -> int | None:
        """Read a value that must be a whole number."""
        return None if (word := self.value(*prefix)) is None else self.whole(word, prefix, most)

    def whole(self, word: str, where: Words, most: int) -> int:
        """Convert a word, or raise InputError, which names where it is and never the word."""
        if not (word.isascii() and word.isdecimal() and len(word) < 20 and int(word) <= most):
            raise self.error(where, f"it must be a whole number up to {most:,}")
        return int(word)

    def error(self, where: Words, cause: str) -> InputError:
        return InputError(f"{self.origin}: {shown(where)}: {cause}. Correct the file.")

    def unread(self, *prefix: str) -> list[Words]:
        """List the statements under these words that nothing has read."""
        return [line for line in self._below.get(prefix, ()) if line not in self._read]


def shown(words: Iterable[str]) -> str:
    """Join words from a file for a message, without anything that a terminal would obey."""
    return "".join(each if each.isprintable() else "?" for each in " ".join(words))
