"""The `links` of a site with `fabric: graph`: a list, or the path of a CSV file of cables.

`scenario.sites` gives the key this type. A file is read at once, so a saved scenario lists them.
"""

from pathlib import Path
from typing import Annotated, Any

from pydantic import AfterValidator, BeforeValidator, Field, PlainSerializer, model_validator

from testbed.scenario.fields import Model, Rate, Width
from testbed.support import textfile, units
from testbed.support.errors import InputError
from topologies import cables
from topologies.cables import CableList, Link

_MOST_BYTES = 20_000_000
_KEYS = "between", "rate", "count"


class LinkKeys(Model):
    """A link between two switches, or from NICs to a switch. `[A, B, RATE, COUNT]` is short."""

    between: Annotated[list[str], Field(min_length=2, max_length=2)] = Field(
        examples=["[leaf0, spine0]"]
    )
    rate: Rate | None = None
    count: Width = 1

    @model_validator(mode="before")
    @classmethod
    def _from_a_list(cls, data: Any) -> Any:
        if isinstance(data, dict):
            return data
        if not (isinstance(data, list) and 2 <= len(data) <= 1 + len(_KEYS)):
            raise ValueError(
                "this is not a link. Write [leaf0, spine0] or [leaf0, spine0, 400Gbps]."
            )
        return dict(zip(_KEYS, [data[:2], *data[2:]], strict=False))


def _from_a_file(given: Any) -> Any:
    if not isinstance(given, str):
        return given
    try:
        rows = cables.rows(textfile.read(Path(given), _MOST_BYTES))
    except InputError as error:
        raise ValueError(str(error)) from None
    except ValueError as error:
        raise ValueError(f"{given}:{error}. Write rows such as leaf0,spine0,400Gbps.") from None
    for row in rows:
        try:
            if row.rate and not units.rate_bps(row.rate):
                raise ValueError("the rate is zero. Give a larger one.")
            if row.parallel and not (row.parallel.isdecimal() and int(row.parallel)):
                raise ValueError(f"'{row.parallel}' is not a count of links. Write 1 or more.")
        except ValueError as error:
            raise ValueError(f"{given}:{row.line}: {error}") from None
    if not rows:
        raise ValueError(f"{given}: it lists no cables. Write rows such as leaf0,spine0,400Gbps.")
    return [[row.one, row.other, row.rate or None, row.parallel or 1] for row in rows]


def _as_links(listed: list[LinkKeys]) -> CableList:
    return CableList(
        Link(k.between[0].strip(), k.between[1].strip(), k.rate, k.count) for k in listed
    )


def _as_keys(links: CableList) -> list[dict[str, object]]:
    return [
        {"between": [one, other]}
        | ({"rate": units.exactly(rate_bps, "bps")} if rate_bps else {})
        | ({"count": count} if count > 1 else {})
        for one, other, rate_bps, count in links
    ]


Cabling = Annotated[
    list[LinkKeys],
    BeforeValidator(_from_a_file),
    AfterValidator(_as_links),
    PlainSerializer(_as_keys),
]
