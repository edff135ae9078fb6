"""The `sites` and `dci` sections."""

import re
from typing import Annotated, Any, Literal, Self

from pydantic import BeforeValidator, Field, model_validator

import topologies
from testbed.scenario.fields import (
    ANY_CASE,
    ONE_OR_MANY,
    POSITIVE,
    Count,
    DciSize,
    Distance,
    Fraction,
    Model,
    Mtu,
    Name,
    NetworkName,
    Proportion,
    Rate,
    Size,
    Time,
    Width,
)
from testbed.scenario.problems import Problem, suggest
from testbed.support.units import Amount, roughly
from topologies.site import GPU_NETWORK, SCALE_UP

LINK_DELAY_S = 1e-6
"""The one-way delay of every link inside a site."""

DEFAULT_BUFFER = Amount(16e6, "B")

SPEED_M_PER_S = {"smf": 2e8, "hcf": 3e8}
_MACSEC = "32B"  # a SecTAG with its channel identifier, and the integrity check value
_TAKEN = re.compile(rf"(leaf|spine|border|switch|plane|rail)\d+|(?i:{GPU_NETWORK})|{SCALE_UP}|bus")

# Keys that only some fabrics have, and the field of the topology that each one needs.
_FABRIC_KEYS = {
    "leaves": "leaves",
    "spines": "spines",
    "oversubscription": "oversubscription",
    "border": "borders",
}


FlowControl = Annotated[Literal["credits"], ANY_CASE]


class Pools(Model):
    """The buffer that all ports of a switch share, by the switch's role. One size is for all."""

    leaf: Size | None = None
    spine: Size | None = None
    border: Size | None = None
    switch: Size | None = None

    @model_validator(mode="before")
    @classmethod
    def _one_size_for_all(cls, data: Any) -> Any:
        return dict.fromkeys(cls.model_fields, data) if isinstance(data, str) else data


class Border(Model):
    count: Width = 1
    uplink: Rate | None = None
    buffer: Size | None = None
    shared_buffer: Size | None = None

    @model_validator(mode="after")
    def _one_kind_of_buffer(self) -> Self:
        if self.buffer and self.shared_buffer:
            raise Problem(("buffer",), "shared_buffer replaces it", "Keep one of the two.")
        return self


class Nodes(Model):
    count: Count = 1
    nic: Rate | None = None
    network: NetworkName = GPU_NETWORK


class SideNetwork(Model):
    nic: Rate = Field(examples=["400Gbps"])


class Site(Model):
    fabric: Annotated[str, ANY_CASE] = Field(examples=["rail"])
    servers: Count = Field(examples=["2"])
    gpus: Count = 1
    nic: Rate = Field(examples=["400Gbps"])
    planes: Annotated[Count, Field(le=16)] = 1
    leaves: Count | None = None
    spines: Width | None = None
    oversubscription: Proportion | None = None
    buffer: Size | None = None
    shared_buffer: Pools | None = None
    flow_control: FlowControl | None = None
    border: Border | None = None
    scale_up: Rate | None = None
    rail_hop: bool | None = None
    host_bus: Rate | None = None
    gpus_per_rank: Count = 1
    nodes: dict[Name, Nodes] | None = None
    networks: dict[Name, SideNetwork] | None = None

    @property
    def hops_rails(self) -> bool:
        """Whether traffic for another rail crosses the scale-up domain first."""
        return self.fabric == "rail" and bool(self.scale_up) and self.rail_hop is not False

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
        if self.scale_up and self.gpus == 1:
            cause = "it would have no effect, because a server has one GPU"
            raise Problem(("scale_up",), cause, "Remove the key, or raise gpus.")
        if self.buffer and self.shared_buffer and all(size for _, size in self.shared_buffer):
            raise Problem(("buffer",), "shared_buffer replaces it", "Keep one of the two.")
        if self.rail_hop and not self.hops_rails:
            cause = "hopping needs a rail fabric and a scale-up domain"
            raise Problem(("rail_hop",), cause, "Give the site both, or remove the key.")
        return self

    @model_validator(mode="after")
    def _nodes_have_a_network(self) -> Self:
        nodes, networks = self.nodes or {}, self.networks or {}
        for key, names in (("nodes", nodes), ("networks", networks)):
            for name in names:
                if _TAKEN.fullmatch(name) or (key == "networks" and name in nodes):
                    cause = f"'{name}' already names another part of the site"
                    raise Problem((key, name), cause, "Choose another name.")
        for name, group in nodes.items():
            if group.network not in (GPU_NETWORK, *networks):
                hint = suggest(group.network, (GPU_NETWORK, *networks))
                raise Problem(
                    ("nodes", name, "network"),
                    f"this site has no network '{group.network}'",
                    f"{hint} Or add it under networks.",
                )
        return self

    def nic_bps(self, group: str, network: str) -> float:
        """The rate of one port of a node, or without a group, of a GPU or server."""
        nodes, side = (self.nodes or {}).get(group), (self.networks or {}).get(network)
        return (nodes and nodes.nic) or (side.nic if side else self.nic)

    def topology(self, name: str) -> topologies.Site:
        options: dict[str, Any] = {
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
            planes=self.planes,
            scale_up_bps=self.scale_up,
            nodes=tuple(
                topologies.Nodes(
                    name=key,
                    count=group.count,
                    nic_bps=self.nic_bps(key, group.network),
                    network=group.network,
                )
                for key, group in (self.nodes or {}).items()
            ),
            networks=tuple(
                topologies.SideNetwork(name=key, nic_bps=network.nic)
                for key, network in (self.networks or {}).items()
            ),
            **{key: value for key, value in options.items() if value is not None},
        )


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


class Dci(Model):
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
        """One for all circuits, or one for each."""
        return [metres / SPEED_M_PER_S[self.fiber] for metres in self.distance]

    def topology(self, name: str) -> topologies.Dci:
        return topologies.Dci(
            name=name,
            between=(self.between[0], self.between[1]),
            rate_bps=self.rate,
            circuits=self.circuits,
            network=self.network,
        )
