"""Reads `--vary KEY=LOW..HIGH` and `KEY=V1,V2`, and writes their values as `--set` takes them."""

import contextlib
import math
import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass

from testbed.batch.sweep import split_values
from testbed.scenario.load import in_one_line
from testbed.support import units
from testbed.support.errors import InputError

_END = r"([+-]?(?:\d+(?:\.\d+)?|\.\d+)(?:e[+-]?\d+)?)\s*([^\s\d.]*)"
_RANGE = re.compile(rf"{_END}\s*\.\.\s*{_END}", re.IGNORECASE)
_READERS: dict[str, Callable[[str], float]] = {
    "B": lambda text: units.size(text).value,
    "m": units.distance_m,
    "bps": units.rate_bps,
    "s": units.time_s,
    "%": units.fraction,
}
_DIGITS, _WIDE = 3, 10


@dataclass(frozen=True)
class Range:
    """The numbers from `low` to `high`, all in one unit."""

    text: str
    low: float
    high: float
    suffix: str = ""
    """The unit as the user wrote it at both ends."""
    base: str | None = None
    """The unit of `low` and `high` as `support.units` names it, if the ends had different ones."""
    whole: bool = False

    @property
    def is_wide(self) -> bool:
        """True if it is searched on a logarithmic scale."""
        return 0 < _WIDE * self.low <= self.high

    def rounded(self, value: float) -> float:
        """Round to the few digits that one would configure, while leaving a hundred steps."""
        digits = _DIGITS + math.floor(math.log10(self.high / (self.high - self.low)))
        near = round(value) if self.whole else float(f"{value:.{digits}g}")
        return min(max(near, self.low), self.high)

    def halfway(self, one: float, other: float) -> float:
        return math.sqrt(one * other) if self.is_wide else (one + other) / 2

    def written(self, value: float) -> str:
        if self.base:
            return units.exactly(value, self.base)
        if not self.suffix and "e-" in self.text.lower() and 0 < value < 1:
            return re.sub(r"\.?0*e", "e", f"{value:.14e}")  # a bare probability needs this form
        return f"{value:.15g}{self.suffix}"


@dataclass(frozen=True)
class Choices:
    """A list of values."""

    values: tuple[str, ...]

    @property
    def text(self) -> str:
        return ",".join(self.values)


Dimension = Range | Choices


def parse(key: str, given: str | Sequence[object]) -> Dimension:
    """Read what follows `KEY=`, or a list of values from Python."""
    if isinstance(given, str):
        values = split_values(given)
    else:
        values = [each if isinstance(each, str) else in_one_line(each) for each in given]
    try:
        if any(re.fullmatch(rf"{_END}(\.{{3,}}|\s*(?<!e)-\s*){_END}", value) for value in values):
            raise ValueError("a range has two dots, as in 50..100.")
        if len(values) == 1 and (found := _RANGE.fullmatch(values[0])):
            return _range(found)
        if any(re.search(r"^\.\.\s*\d|^[\d.][^/]*\.\.(?!/)", value) for value in values):
            raise ValueError("write one range, such as 100kB..4MB, or a list of single values.")
        if not (values and all(values)):
            raise ValueError("a value is missing. Write LOW..HIGH, or V1,V2.")
    except ValueError as error:
        raise InputError(f"--vary {key}={','.join(values)}: {error}") from None
    return Choices(tuple(dict.fromkeys(values)))


def _range(found: re.Match[str]) -> Range:
    text, low, high = found[0], float(found[1]), float(found[3])
    if found[2] == found[4] or not (low or found[2]):
        whole = not found[4] and found[1].isdigit() and found[3].isdigit()
        own = Range(text, low, high, found[4], whole=whole)
    else:
        own = _converted(text, found[1] + found[2], found[3] + found[4])
    if not 0 <= own.low < own.high < math.inf:
        raise ValueError("write the lower end first. The two must differ, and not be negative.")
    return own


def _converted(text: str, low: str, high: str) -> Range:
    for base, read in _READERS.items():
        with contextlib.suppress(ValueError):
            return Range(text, read(low), read(high), base=base)
    raise ValueError("give both ends a unit, of the same kind, as in 100kB..4MB or 0.1bdp..2bdp.")


def varies(axis: Dimension) -> bool:
    """Say whether an axis has more than one value. If not, it is a setting of every trial."""
    return isinstance(axis, Range) or len(axis.values) > 1
