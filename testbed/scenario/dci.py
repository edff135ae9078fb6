"""A scenario's `dci` section: the datacenter interconnects. `scenario.model` holds them by name."""

import re
from typing import Annotated, Any, Literal, Self

from pydantic import BeforeValidator, Field, model_validator

import topologies
from testbed.scenario.fields import (
    ANY_CASE,
    ONE_OR_MANY,
    POSITIVE,
    DciSize,
    Distance,
    FlowControl,
    Fraction,
    Model,
    Mtu,
    Name,
    NetworkName,
    Rate,
    Size,
    Time,
    Width,
)
from testbed.scenario.problems import Problem
from testbed.support.units import roughly
from topologies.site import GPU_NETWORK

SPEED_M_PER_S = {"smf": 2e8, "hcf": 3e8}
_MACSEC = "32B"  # a SecTAG with its channel identifier, and the integrity check value


class Limit(Model):
    """A provider's token bucket on each circuit."""

    rate: Rate
    burst: Annotated[DciSize, POSITIVE] = Field(examples=["10MB"])
    excess: Annotated[Literal["drop", "queue"], ANY_CASE] = "drop"


def _macsec(value: Any) -> Any:
    if str(value).lower() == "macsec":
        return _MACSEC
    if not re.fullmatch(r"0|\d.*[A-Za-z]", str(value)):
        raise ValueError(f"'{value}' is not an overhead. Write macsec, or a size such as 60B.")
    return value


class DciSettings(Model):
    """A datacenter interconnect (DCI): parallel circuits between two sites."""

    between: Annotated[list[Name], Field(min_length=2, max_length=2)] = Field(
        examples=["[east, west]"]
    )
    network: NetworkName = GPU_NETWORK
    circuits: Width = 1
    rate: Rate = Field(examples=["400Gbps"])
    distance: Annotated[list[Distance], ONE_OR_MANY, Field(min_length=1)] = Field(examples=["80km"])
    fiber: Annotated[Literal["smf", "hcf"], ANY_CASE] = "smf"
    buffer: DciSize | None = None
    loss: Fraction = 0.0
    jitter: Time = 0.0
    mtu: Mtu | None = None
    encryption: Annotated[Size, BeforeValidator(_macsec)] | None = None
    limit: Limit | None = None
    flow_control: FlowControl | None = None

    @model_validator(mode="before")
    @classmethod
    def _a_circuit_for_each_distance(cls, data: Any) -> Any:
        if isinstance(data, dict) and isinstance(data.get("distance"), list):
            return {"circuits": len(data["distance"]) or 1, **data}
        return data

    @model_validator(mode="after")
    def _keys_agree(self) -> Self:
        if len(self.distance) not in (1, self.circuits):
            cause = f"there are {len(self.distance)} distances for {self.circuits} circuits"
            raise Problem(("distance",), cause, "Give one distance, or one for each circuit.")
        if self.limit and self.limit.rate >= self.rate:
            cause = f"it would have no effect on a circuit of {roughly(self.rate, 'bps')}"
            raise Problem(("limit", "rate"), cause, "Lower it, or remove the limit.")
        if self.encryption and (self.encryption.unit != "B" or self.encryption.value > 1000):
            cause = "this is too much to add to every packet"
            raise Problem(("encryption",), cause, "Write macsec, or a size of up to 1000B.")
        return self

    @property
    def delays_s(self) -> list[float]:
        """The one-way propagation delays: a single one for all circuits, or one for each."""
        return [metres / SPEED_M_PER_S[self.fiber] for metres in self.distance]

    def topology(self, name: str) -> topologies.Dci:
        """Make the DCI that these settings describe, for `topologies` to wire."""
        return topologies.Dci(
            name=name,
            between=(self.between[0], self.between[1]),
            rate_bps=self.rate,
            circuits=self.circuits,
            network=self.network,
            limit_bps=self.limit.rate if self.limit else None,
        )
