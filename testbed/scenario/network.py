"""The `sites` and `dci` sections."""

from typing import Annotated, Literal, Self

from pydantic import Field, model_validator

import topologies
from testbed.scenario.fields import (
    ANY_CASE,
    Count,
    DciSize,
    Distance,
    Fraction,
    Model,
    Name,
    Rate,
    Size,
    Time,
)
from testbed.scenario.problems import Problem, suggest
from testbed.scenario.units import Amount

LINK_DELAY_S = 1e-6
"""The one-way delay of every link inside a site."""

_SPEED_M_PER_S = {"smf": 2e8, "hcf": 3e8}

# Keys that only some fabrics have, and the field of the topology that each one needs.
_FABRIC_KEYS = {
    "leaves": "leaves",
    "spines": "spines",
    "oversubscription": "oversubscription",
    "border": "borders",
}


class Border(Model):
    reserved = ("shared_buffer",)

    count: Count = 1
    uplink: Rate | None = None
    buffer: Size | None = None


class Site(Model):
    reserved = ("planes", "shared_buffer")

    fabric: Annotated[str, ANY_CASE] = Field(examples=["rail"])
    servers: Count = Field(examples=["2"])
    gpus: Count = 1
    nic: Rate = Field(examples=["400Gbps"])
    leaves: Count | None = None
    spines: Count | None = None
    oversubscription: Annotated[float, Field(gt=0)] | None = None
    buffer: Size = Amount(16e6, "B")
    border: Border | None = None

    @model_validator(mode="after")
    def _keys_fit_the_fabric(self) -> Self:
        if self.fabric not in topologies.FABRICS:
            hint = suggest(self.fabric, topologies.FABRICS)
            raise Problem(("fabric",), f"there is no fabric '{self.fabric}'", hint)
        fields = topologies.FABRICS[self.fabric].__dataclass_fields__
        for key, field in _FABRIC_KEYS.items():
            if getattr(self, key) is not None and field not in fields:
                cause = f"it would have no effect on a {self.fabric} fabric"
                raise Problem((key,), cause, "Remove the key, or choose another fabric.")
        if self.leaves and self.leaves > self.servers:
            raise Problem(("leaves",), "there are more leaves than servers", "Use fewer leaves.")
        return self

    def topology(self, name: str) -> topologies.Site:
        options = {
            "leaves": self.leaves,
            "spines": self.spines,
            "oversubscription": self.oversubscription,
            "borders": self.border and self.border.count,
            "border_uplink_bps": self.border and self.border.uplink,
        }
        return topologies.FABRICS[self.fabric](
            name=name,
            servers=self.servers,
            gpus=self.gpus,
            nic_bps=self.nic,
            **{key: value for key, value in options.items() if value is not None},
        )


class Dci(Model):
    between: Annotated[list[Name], Field(min_length=2, max_length=2)] = Field(
        examples=["[east, west]"]
    )
    circuits: Count = 1
    rate: Rate = Field(examples=["400Gbps"])
    distance: Distance = Field(examples=["80km"])
    fiber: Annotated[Literal["smf", "hcf"], ANY_CASE] = "smf"
    buffer: DciSize | None = None
    loss: Fraction = 0.0
    jitter: Time = 0.0

    @property
    def delay_s(self) -> float:
        return self.distance / _SPEED_M_PER_S[self.fiber]

    @property
    def bdp_bytes(self) -> float:
        return self.rate / 8 * 2 * self.delay_s

    def topology(self, name: str) -> topologies.Dci:
        between = (self.between[0], self.between[1])
        return topologies.Dci(
            name=name, between=between, rate_bps=self.rate, circuits=self.circuits
        )
