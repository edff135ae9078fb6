"""The base model and the field types that scenarios and policies are built from.

Every model in `scenario` uses them, and `plugins` offers them to users' workload kinds.
"""

import functools
import re
from decimal import Decimal
from typing import Annotated, Any, Literal, TypeVar

from pydantic import (
    AfterValidator,
    BaseModel,
    BeforeValidator,
    ConfigDict,
    Field,
    PlainSerializer,
    PlainValidator,
    model_validator,
)

from testbed.scenario.problems import Problem, suggest
from testbed.support import units
from testbed.support.units import Amount
from topologies.site import GPU_NETWORK

_Quantity = TypeVar("_Quantity", float, Amount)
_LONGEST_NAME = 100  # some become the names of files


@functools.cache
def keys_of(model: type[BaseModel]) -> dict[str, str]:
    """Give the name of a model's field for each key, as a file writes it."""
    return {field.alias or name: name for name, field in model.model_fields.items()}


class Model(BaseModel):
    """The base of every block of keys. It is frozen, and refuses a key that it does not know."""

    model_config = ConfigDict(extra="forbid", frozen=True, allow_inf_nan=False)

    @model_validator(mode="before")
    @classmethod
    def _known_keys(cls, data: Any) -> Any:
        keys = keys_of(cls)
        for key in data if isinstance(data, dict) else ():
            if key not in keys:
                raise Problem((key,), "unknown key", suggest(key, keys))
        return data


def _name(text: str) -> str:
    if not re.fullmatch(r"[A-Za-z][A-Za-z0-9_-]*", text):
        raise ValueError(
            f"'{text}' is not a valid name. Start with a letter, then use letters, digits, _ and -."
        )
    if len(text) > _LONGEST_NAME:
        raise ValueError(f"a name has at most {_LONGEST_NAME} characters. Shorten it.")
    return text


def _network(name: str) -> str:
    return GPU_NETWORK if name.lower() == GPU_NETWORK else name


def keyword(text: Any) -> Any:
    """Put a word in lower case, with underscores for its hyphens and spaces."""
    return re.sub("[- ]", "_", text.lower()) if isinstance(text, str) else text


def whole_number(text: Any) -> Any:
    """Convert a large count written as 2M or 3.2e6 to a number, and leave other text alone."""
    found = re.fullmatch(r"(\d+\.?\d*(?:[eE]\d)?) *([kKM]?)", str(text), re.ASCII)
    return float(Decimal(found[1]) * {"": 1, "M": 10**6}.get(found[2], 1000)) if found else text


def _ratio(value: Any) -> float:
    if complaint := units.comma_in(value):
        raise ValueError(complaint)
    above, slash, below = str(value).partition("/")
    try:
        return units.bare(above, "") / (units.bare(below, "") if slash else 1)
    except (ValueError, ZeroDivisionError):
        raise ValueError(f"'{value}' is not a number. Write it as 0.25 or 1/4.") from None


def _positive(quantity: _Quantity) -> _Quantity:
    if not (quantity.value if isinstance(quantity, Amount) else quantity) > 0:
        raise ValueError("this cannot be zero. Give a larger value.")
    return quantity


def _version(version: int) -> int:
    if version not in (1, 2):
        raise ValueError(
            f"this fabriclab reads format versions 1 and 2, not {version}. Write version: 2."
        )
    return version


def _written_in(unit: str) -> PlainSerializer:
    return PlainSerializer(lambda value: units.exactly(value, unit))


def _size_in(*relative: str) -> PlainValidator:
    return PlainValidator(lambda text: units.size(text, *relative))


ANY_CASE = BeforeValidator(lambda word: word.lower() if isinstance(word, str) else word)
ONE_OR_MANY = BeforeValidator(lambda value: value if isinstance(value, list) else [value])
POSITIVE = AfterValidator(_positive)
_AS_TEXT = PlainSerializer(lambda amount: str(amount))

Name = Annotated[str, AfterValidator(_name)]
Version = Annotated[int, AfterValidator(_version)]
NetworkName = Annotated[Name, AfterValidator(_network)]
Count = Annotated[int, Field(ge=1, le=10**9)]
Width = Annotated[int, Field(ge=1, le=100_000)]
"""A number of switches or circuits that stand side by side."""
Proportion = Annotated[float, Field(ge=1e-6, le=1e9)]
Keyword = Annotated[str, BeforeValidator(keyword)]
Mtu = Annotated[int, Field(ge=576, le=9216)]
Dscp = Annotated[int, Field(ge=0, le=63)]
PortNumber = Annotated[int, Field(ge=1, le=49151)]
"""A service's TCP or UDP port. The ports above this range are given out at random."""
Rate = Annotated[float, PlainValidator(units.rate_bps), POSITIVE, _written_in("bps")]
RateOrShare = Annotated[Amount, PlainValidator(units.rate_or_share), POSITIVE, _AS_TEXT]
Time = Annotated[float, PlainValidator(units.time_s), _written_in("s")]
Period = Annotated[Time, POSITIVE]
Distance = Annotated[float, PlainValidator(units.distance_m), _written_in("m")]
Fraction = Annotated[float, PlainValidator(units.fraction), _written_in("%")]
Size = Annotated[Amount, _size_in("pkt"), _AS_TEXT]
Ratio = Annotated[float, BeforeValidator(_ratio)]
Message = Annotated[Size, POSITIVE]
DciSize = Annotated[Amount, _size_in("pkt", "bdp"), _AS_TEXT]
Share = Annotated[Amount, _size_in("%", "pkt"), _AS_TEXT]
DciShare = Annotated[Amount, _size_in("%", "pkt", "bdp"), _AS_TEXT]
Headroom = Annotated[Amount, _size_in("%", "pkt", "m"), _AS_TEXT]
DciHeadroom = Annotated[Amount, _size_in("%", "pkt", "bdp", "m"), _AS_TEXT]


FlowControl = Annotated[Literal["credits"], ANY_CASE]
