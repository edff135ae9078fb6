"""Quantities with units: reading them as people write them, and writing them back.

`scenario.fields` and the command's options parse with it. A parser raises ValueError with a hint
for the user. Warnings, reports and tables are written with `roughly` and `exactly`.
"""

import math
import re
import unicodedata
from dataclasses import dataclass
from decimal import Decimal
from typing import Literal

_NUMBER = r"[+-]?(?:[0-9]+(?:\.[0-9]*)?|\.[0-9]+)(?:[eE][+-]?[0-9]{1,3})?"
_QUANTITY = re.compile(rf"((?>{_NUMBER}))\s*(\S*)")
_PREFIXES = {"": 1, "k": 10**3, "m": 10**6, "g": 10**9, "t": 10**12}
_PREFIXES |= {"ki": 2**10, "mi": 2**20, "gi": 2**30, "ti": 2**40}
_PREFIXED = re.compile(r"([kmgt]i?|)(.*)", re.IGNORECASE | re.ASCII)
_SECONDS = {"ns": "1e-9", "us": "1e-6", "μs": "1e-6", "ms": "1e-3", "s": "1", "sec": "1"}
_SECONDS |= {f"{unit}ec": _SECONDS[unit] for unit in ("ns", "us", "μs", "ms")} | {"min": "60"}
_METRES = {"m": "1", "km": "1000"}

_RATE_HINT = "Write a rate such as 400Gbps or 50GB/s."
_SIZE_HINT = "Write a size such as 64MB or 1MiB."


@dataclass(frozen=True)
class Amount:
    """A size or rate that may be relative to something that only the planner knows."""

    value: float
    unit: Literal["B", "bps", "pkt", "bdp", "%", "m"]

    @property
    def doubled(self) -> "Amount":
        return Amount(2 * self.value, self.unit)

    def __str__(self) -> str:
        if self.unit in ("B", "bps"):
            return exactly(self.value, self.unit)
        return f"{self.value:.15g}{self.unit}"


def rate_bps(text: object) -> float:
    """Read a rate such as 400Gbps or 50GB/s, and give it in bits per second."""
    number, unit = _split(text, _RATE_HINT)
    prefix, rest = _prefixed(re.sub(r"(?i)/sec$", "/s", unit))
    if rest == "BPS":
        raise ValueError(f"'{text}' could be bits or bytes. {_RATE_HINT}")
    if rest in ("Bps", "B/s", "B/S") or rest.lower() in ("byte/s", "bytes/s"):
        return float(number * prefix * 8)
    if rest.lower() in ("", "bps", "b/s", "bit", "bit/s", "bits/s", "be"):
        return float(number * prefix)
    raise ValueError(f"'{unit}' is not a unit of rate. {_RATE_HINT}")


def size(text: object, *relative: str) -> Amount:
    """Read a size in bytes, or in one of the `relative` units (pkt, bdp, %, m) that are allowed."""
    hint = _SIZE_HINT + (f" It may also be in {' or '.join(relative)}." if relative else "")
    number, unit = _split(text, hint)
    if "m" in relative and (unit == "m" or unit.lower() == "km"):
        return Amount(distance_m(text), "m")
    for name in ("pkt", "bdp", "%"):
        if unit.lower() in (name, f"{name}s"):
            if name in relative:
                return Amount(float(number), name)
            why = "only has a meaning on a DCI" if name == "bdp" else "has no meaning here"
            raise ValueError(f"'{name}' {why}. {hint}")
    prefix, rest = _prefixed(unit)
    if unit and not rest:
        raise ValueError(f"'{text}' could be decimal or binary. {hint}")
    if rest == "b" and not (prefix > 1 and unit.islower()):
        raise ValueError(f"'{text}' could be bits or bytes. {hint}")
    if rest.lower() in ("", "b", "byte", "bytes"):
        return Amount(float(number * prefix), "B")
    raise ValueError(f"'{unit}' is not a unit of size. {hint}")


def rate_or_share(text: object) -> Amount:
    """Read a rate such as 100Gbps, or a percentage such as 25%."""
    if str(text).strip().endswith("%"):
        return Amount(fraction(text) * 100, "%")
    return Amount(rate_bps(text), "bps")


def time_s(text: object) -> float:
    """Read a time such as 50us or 2s, and give it in seconds."""
    return _plain(text, _SECONDS, "time", "Write a time such as 50us, 20ms or 2s.")


def distance_m(text: object) -> float:
    """Read a distance such as 80km or 300m, and give it in metres."""
    return _plain(text, _METRES, "distance", "Write a distance such as 80km or 300m.")


def fraction(text: object) -> float:
    """Read a percentage, and give it as a fraction from 0 to 1.

    A bare number is ambiguous and is refused, except zero and the exponent form: 1e-3 is 0.1%.
    """
    hint = "Write a percentage such as 0.1% or 20%, or a power of ten such as 1e-3."
    written = str(text).strip()
    if re.fullmatch(r"[0-9.]+[eE]-[0-9]+", written):
        value = float(_number_and_unit(written, hint)[0])
    else:
        value = _plain(text, {"%": "0.01"}, "probability", hint)
    if value > 1:
        raise ValueError(f"'{text}' is more than 100%. {hint}")
    return value


def bare(text: object, hint: str) -> float:
    """Read a number that takes no unit. `hint` ends the error message."""
    number, unit = _number_and_unit(text, hint)
    if unit:
        raise ValueError(f"'{text}' is not a number. {hint}")
    return float(number)


def comma_in(text: object) -> str | None:
    """Give an error message if the text has an ambiguous comma between digits, or else None."""
    if not re.search(r"\d,\d", str(text)):
        return None
    return (
        f"the comma in '{text}' could mark decimals or thousands. "
        "Use a point for decimals and nothing for thousands, or write a list as [one, two]."
    )


def _plain(text: object, units: dict[str, str], what: str, hint: str) -> float:
    number, unit = _split(text, hint)
    if unit and unit.lower() not in units:
        raise ValueError(f"'{unit}' is not a unit of {what}. {hint}")
    return float(number * Decimal(units.get(unit.lower(), 0)))


def _split(text: object, hint: str) -> tuple[Decimal, str]:
    """Split a quantity into its number and its unit. Only zero may go without a unit."""
    number, unit = _number_and_unit(text, hint)
    if number and not unit:
        raise ValueError(f"'{text}' has no unit. {hint}")
    return number, unit


def _number_and_unit(text: object, hint: str) -> tuple[Decimal, str]:
    if not isinstance(text, str | int | float):
        raise ValueError(f"this needs a single value. {hint}")
    if complaint := comma_in(text):
        raise ValueError(complaint)
    if not (match := _QUANTITY.fullmatch(str(text).strip())):
        raise ValueError(f"'{text}' is not a number with a unit. {hint}")
    # The unit alone is normalised, or 10³ would become 103.
    number, unit = Decimal(match[1]), unicodedata.normalize("NFKC", match[2])
    if number < 0:
        raise ValueError(f"'{text}' is negative. {hint}")
    if number > 10**18:
        raise ValueError(f"'{text}' is too large. {hint}")
    if 0 < number < Decimal("1e-18"):
        raise ValueError(f"'{text}' is too small. {hint}")
    return abs(number), unit


def _prefixed(unit: str) -> tuple[int, str]:
    match = _PREFIXED.fullmatch(unit)
    assert match
    return _PREFIXES[match[1].lower()], match[2]


_STEPS = {
    "B": {"B": 0, "kB": 3, "MB": 6, "GB": 9, "TB": 12},
    "bps": {"bps": 0, "kbps": 3, "Mbps": 6, "Gbps": 9, "Tbps": 12},
    "s": {"ns": -9, "us": -6, "ms": -3, "s": 0},
    "m": {"m": 0, "km": 3},
    "%": {"%": -2},
}


def _scaled(value: float, unit: str) -> tuple[Decimal, str]:
    steps = _STEPS[unit]
    fitting = [name for name, power in steps.items() if abs(value) >= 10.0**power]
    name = fitting[-1] if fitting else next(iter(steps)) if value else unit
    return Decimal(repr(float(value))).scaleb(-steps[name]).normalize(), name


def exactly(value: float, unit: str) -> str:
    """Write `value` in the handiest multiple of `unit`, so that reading it back changes nothing."""
    number, name = _scaled(value, unit)
    return f"{number:f}{name}"


def roughly(value: float | None, unit: str) -> str:
    """Write `value` to four significant digits for people to read, or "-" if it is missing."""
    if value is None or math.isnan(value):
        return "-"
    number, name = _scaled(float(f"{value:.4g}"), unit)
    return f"{number:f}{'' if unit == '%' else ' '}{name}"
