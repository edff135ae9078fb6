"""The links of `fabric: graph` as a user lists them, and reading them from a CSV file's text.

`scenario.cabling` and `topologies.custom` read files with this, and each parses rates its own way.
"""

import csv
import functools
import io
import re
from typing import NamedTuple, Self

_COLUMNS = (
    r"from|a|source|src|(side|device) a|a (side|end)",
    r"to|b|z|destination|dst|(side|device) [bz]|[bz] (side|end)",
    r"(link |port )?(rate|speed|bandwidth|bw|capacity|gbps|gb/s)\b.*",
    r"(link )?count|qty|quantity|links|cables",
)
"""The headings of the two ends, the rate and the count."""
_RATE = re.compile(r"(?i)[\d.]+ ?[gt](b(ps|e|/s|it/s)?)?")


class Link(NamedTuple):
    """Some parallel links between two switches, or one link from each of some NICs to a switch."""

    one: str
    other: str
    rate_bps: float | None = None
    """The rate of each. By default it is that of a server's NIC."""
    parallel: int = 1


class CableList(tuple[Link, ...]):
    """A list of links that is quick to hash, since a site is a key of several caches."""

    @functools.cached_property
    def _hash(self) -> int:
        return tuple.__hash__(self)

    def __hash__(self) -> int:
        return self._hash

    def __deepcopy__(self, memo: object) -> Self:
        return self


class CableRow(NamedTuple):
    """One row of a CSV file, as text."""

    line: int
    one: str
    other: str
    rate: str
    parallel: str


def rows(text: str) -> list[CableRow]:
    """Read the rows of a list of cables. Raises ValueError, whose text starts with the line.

    Without a heading, the columns are the two ends, the rate and the count. With one, a title above
    it and other columns, such as ports and serial numbers, are left alone.
    """
    text = re.sub(r"(?m)^(#|sep=).*", "", text)
    lines = text.splitlines()
    delimiter = max(",;\t", key=lambda each: sum(each in line for line in lines))
    reader = csv.reader(io.StringIO(text), delimiter=delimiter, skipinitialspace=True, strict=True)
    try:
        found = [(reader.line_num, [cell.strip() for cell in row]) for row in reader]
    except csv.Error as error:
        raise ValueError(f"{reader.line_num}: this is not CSV: {error}") from None
    found = [(line, cells) for line, cells in found if any(cells)]
    heading, places = [""] * len(_COLUMNS), list(range(len(_COLUMNS)))
    if (top := _heading_of([cells for _, cells in found])) is not None:
        heading, places, found = found[top][1], _places(found[top][1]), found[top + 1 :]
    unit = re.search(r"(?i)[kmgt](bps|b/s|bit/s)", heading[places[2]]) if places[2] >= 0 else None
    listed = []
    for line, cells in found:
        one, other, rate, count = (cells[n] if 0 <= n < len(cells) else "" for n in places)
        if not (one and other) or any(cells[len(heading) :]):
            raise ValueError(f"{line}: a row needs two ends, and may have a rate and a count")
        if places[2] < 0 and (stray := next(filter(_RATE.fullmatch, cells), None)):
            raise ValueError(f"{line}: '{stray}' is a rate, but no column is headed rate")
        rate += unit[0] if unit and rate[-1:].isdigit() else ""
        listed.append(CableRow(line, one, other, rate, re.sub(r"\.0*$", "", count)))
    return listed


def _places(heading: list[str]) -> list[int]:
    names = [re.sub(r"[_-]", " ", cell.lower()) for cell in heading]
    return [
        next((n for n, name in enumerate(names) if re.fullmatch(own, name)), -1) for own in _COLUMNS
    ]


def _heading_of(table: list[list[str]]) -> int | None:
    """Find the heading. A row whose ends other rows name too is a link, as between `a` and `b`."""
    number, cells = next(((n, c) for n, c in enumerate(table) if sum(map(bool, c)) > 1), (0, []))
    one, other, *_ = _places(cells)
    named = {cell for row in table[number + 1 :] for cell in row}
    return None if min(one, other) < 0 or {cells[one], cells[other]} <= named else number
