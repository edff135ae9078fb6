"""A scenario's `sites` section, in which each fabric has keys of its own.

`scenario.catalogue` calls `site_model` with the fabrics that a scenario may use.
"""

import dataclasses
import functools
import re
import typing
from collections.abc import Mapping
from typing import Annotated, Any, ClassVar, Literal, Self

from pydantic import Field, create_model, model_validator

import topologies
from testbed.collectives.nccl.hardware import Generation, Timing
from testbed.scenario.cabling import Cabling
from testbed.scenario.fields import (
    ANY_CASE,
    ONE_OR_MANY,
    Count,
    FlowControl,
    Keyword,
    Model,
    Name,
    NetworkName,
    Period,
    Proportion,
    Rate,
    Size,
    Width,
    keyword,
)
from testbed.scenario.problems import Problem, suggest
from testbed.scenario.servers import SERVERS, UNNAMED_GPU, TimingKeys
from testbed.support.units import Amount
from topologies import tiers
from topologies.cables import CableList
from topologies.site import GPU_NETWORK, SCALE_UP
from topologies.tiers import FabricError

LINK_DELAY_S = 1e-6
"""The one-way delay of every link inside a site."""

ROLE_BLOCKS = "leaf", "spine", "core", "border"
"""The roles of switches for which a class may have a block of its own."""

DEFAULT_BUFFER = Amount(16e6, "B")

_KEY_TYPES: dict[Any, object] = {int: Count, float: Proportion, bool: bool, str: Keyword}
_KEY_TYPES |= {tuple[str, ...]: Annotated[list[str], ONE_OR_MANY], CableList: Cabling}
_TAKEN = rf"(leaf|spine|border|switch|plane|rail)\d+|(?i:{GPU_NETWORK})|{SCALE_UP}|bus"


class Pools(Model):
    """The buffer that all ports of a switch share, by its role. A single size sets every role."""

    leaf: Size | None = None
    spine: Size | None = None
    border: Size | None = None
    switch: Size | None = None

    @model_validator(mode="before")
    @classmethod
    def _one_size_for_all(cls, data: Any) -> Any:
        return dict.fromkeys(cls.model_fields, data) if isinstance(data, str) else data


class Border(Model):
    """A site's border switches, where its DCIs end."""

    count: Width = 1
    uplink: Rate | None = None
    buffer: Size | None = None
    shared_buffer: Size | None = None

    @model_validator(mode="after")
    def _one_kind_of_buffer(self) -> Self:
        if self.buffer and self.shared_buffer:
            raise Problem(("buffer",), "shared_buffer replaces it", "Keep one of the two.")
        return self


class NodesSettings(Model):
    """A group of machines without GPUs, such as storage."""

    count: Count = 1
    nic: Rate | None = None
    network: NetworkName = GPU_NETWORK


class SideNetworkSettings(Model):
    """A network of one switch beside the GPU fabric. Every server has one NIC on it."""

    nic: Rate = Field(examples=["400Gbps"])


class SiteSettings(Model):
    """One site: its servers, its fabric and its buffers."""

    fabrics: ClassVar[Mapping[str, type[topologies.Site]]] = {}
    """The fabrics that it may name. `site_model` sets them, and adds their keys."""

    fabric: Annotated[str, ANY_CASE] = Field(examples=["rail"])
    server: Keyword | None = None
    servers: Count = Field(examples=["2"])
    gpus: Count = 1
    nic: Rate = Field(examples=["400Gbps"])
    nics: Count | None = None
    planes: Annotated[Count, Field(le=16)] = 1
    routing: Annotated[Literal["ecmp", "flowlet", "adaptive"], ANY_CASE] | None = None
    flowlet_gap: Annotated[Period, Field(le=1)] | None = None
    buffer: Size | None = None
    shared_buffer: Pools | None = None
    flow_control: FlowControl | None = None
    border: Border | None = None
    scale_up: Rate | None = None
    rail_hop: bool | None = None
    host_bus: Rate | None = None
    gpus_per_rank: Count = 1
    timing: TimingKeys | None = None
    nodes: dict[Name, NodesSettings] | None = None
    networks: dict[Name, SideNetworkSettings] | None = None

    @property
    def rail_aligned(self) -> bool:
        """True if each leaf of its fabric serves one rail."""
        fabric = self.fabrics[self.fabric]
        return fabric.rail_aligned if fabric.is_layered else self.topology("").follows_rails

    @property
    def adapts(self) -> bool:
        """True if its switches choose among equal paths by load."""
        return self.routing not in (None, "ecmp")

    @property
    def gpus_a_nic(self) -> int:
        """The number of GPUs that share each NIC."""
        return self.gpus // (self.nics or self.gpus)

    def rail_of(self, gpu: int) -> int:
        """Give the number, in its server, of the NIC that a GPU uses."""
        return gpu // self.gpus_a_nic

    @property
    def hops_rails(self) -> bool:
        """True if traffic for another rail crosses the scale-up domain first."""
        return self.rail_aligned and bool(self.scale_up) and self.rail_hop is not False

    @property
    def generation(self) -> Generation:
        """The constants that NCCL's tuner has for its GPUs."""
        return SERVERS[self.server].generation if self.server else UNNAMED_GPU

    @property
    def nccl_timing(self) -> Timing:
        """The times and rates of its servers under NCCL."""
        usual = SERVERS[self.server].timing if self.server else Timing()
        return self.timing.over(usual) if self.timing else usual

    @model_validator(mode="before")
    @classmethod
    def _fill_from_the_preset(cls, data: Any) -> Any:
        if not isinstance(data, dict) or not isinstance(name := keyword(data.get("server")), str):
            return data
        if name not in SERVERS:
            raise Problem(
                ("server",), f"there is no preset '{name}'", f"Use one of {', '.join(SERVERS)}."
            )
        preset = SERVERS[name]
        keys = {"fabric": "rail", "gpus": preset.gpus, "nic": preset.nic}
        alone = str(data.get("gpus")).strip() == "1"
        return keys | ({} if alone else {"scale_up": preset.scale_up}) | data

    @model_validator(mode="after")
    def _keys_fit_the_fabric(self) -> Self:
        if self.fabric not in self.fabrics:
            hint = suggest(self.fabric, self.fabrics)
            raise Problem(("fabric",), f"there is no fabric '{self.fabric}'", hint)
        own = _keys_of(self.fabrics[self.fabric])
        for key, field in own.items():
            if getattr(self, key) is None and field.is_required:
                raise Problem((), f"'{key}' is missing", f"A {self.fabric} fabric needs it.")
        if self.nics and self.gpus % self.nics:
            cause = f"{self.gpus} GPUs do not divide evenly over {self.nics} NICs"
            raise Problem(("nics",), cause, "Change it. For more ports a GPU, set planes.")
        site = self.topology("")
        try:
            site.check()
            tiers.check(site.tiers())
        except FabricError as error:
            raise Problem((error.key,), error.cause, error.advice) from None
        others = [key for each in self.fabrics.values() for key in _keys_of(each) if key not in own]
        for key in others + ["border"] * (len(site.tiers()) == 1):
            if getattr(self, key) is not None:
                cause = f"it would have no effect on a {self.fabric} fabric"
                raise Problem((key,), cause, "Remove the key, or choose another fabric.")
        return self

    @model_validator(mode="after")
    def _keys_agree(self) -> Self:
        if self.scale_up and self.gpus == 1:
            cause = "it would have no effect, because a server has one GPU"
            raise Problem(("scale_up",), cause, "Remove the key, or raise gpus.")
        if self.buffer and self.shared_buffer and all(size for _, size in self.shared_buffer):
            raise Problem(("buffer",), "shared_buffer replaces it", "Keep one of the two.")
        if self.flowlet_gap and self.routing != "flowlet":
            cause = "it has no effect without flowlets"
            raise Problem(("flowlet_gap",), cause, "Remove it, or add routing: flowlet.")
        own_borders = getattr(self, "border_switches", None)
        if own_borders and self.border and (self.border.uplink or self.border.count > 1):
            cause = "border_switches already gives the borders and their links"
            raise Problem(("border",), cause, "Remove its count and uplink.")
        if self.rail_hop and not self.hops_rails:
            cause = "hopping needs a rail fabric and a scale-up domain"
            raise Problem(("rail_hop",), cause, "Give the site both, or remove the key.")
        return self

    @model_validator(mode="after")
    def _nodes_have_a_network(self) -> Self:
        nodes, networks = self.nodes or {}, self.networks or {}
        switches = "|".join(rf"{tier.role}\d+" for tier in self.topology("").tiers())
        for key, names in (("nodes", nodes), ("networks", networks)):
            for name in names:
                if re.fullmatch(f"{_TAKEN}|{switches}", name) or (
                    key == "networks" and name in nodes
                ):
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
        """Give the port rate of a node in `group`, or without a group, of a GPU or server."""
        nodes, side = (self.nodes or {}).get(group), (self.networks or {}).get(network)
        return (nodes and nodes.nic) or (side.nic if side else self.nic)

    def pool_role(self, role: str) -> str:
        """Give the key of `shared_buffer` that covers a switch of this role.

        A fabric may have roles of its own. They count as leaves on the first tier, else as spines.
        """
        roles = [tier.role for tier in self.topology("").tiers()]
        if role in Pools.model_fields or role not in roles:
            return role
        return "spine" if roles.index(role) else "leaf"

    def block_of(self, role: str) -> str:
        """Give the block of a class that covers a switch of this role. A lone one is a leaf."""
        roles = [tier.role for tier in self.topology("").tiers()]
        if role in ROLE_BLOCKS:
            return role
        return ROLE_BLOCKS[min(roles.index(role), 2) if role in roles else 0]

    def topology(self, name: str) -> topologies.Site:
        """Make the site that these settings describe, which knows its tiers and their links."""
        fabric = self.fabrics[self.fabric]
        options = {field.name: getattr(self, key) for key, field in _keys_of(fabric).items()}
        return fabric(
            name=name,
            servers=self.servers,
            gpus=self.gpus,
            nic_bps=self.nic,
            nics=self.nics,
            planes=self.planes,
            adapts=self.adapts,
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
            borders=self.border.count if self.border else 1,
            border_uplink_bps=self.border.uplink if self.border else None,
            **{
                k: tuple(v) if isinstance(v, list) else v
                for k, v in options.items()
                if v is not None
            },
        )


class _FabricField(typing.NamedTuple):
    name: str
    kind: object
    is_required: bool


@functools.cache
def _keys_of(fabric: type[topologies.Site]) -> dict[str, _FabricField]:
    """The fields that a fabric adds, by their keys. `uplink_bps` is the rate `uplink`."""
    common, hints = topologies.Site.__dataclass_fields__, typing.get_type_hints(fabric)
    found = {}
    for field in (field for field in dataclasses.fields(fabric) if field.name not in common):
        plain = next(
            (each for each in _KEY_TYPES if hints[field.name] in (each, each | None)), None
        )
        key = field.name.removesuffix("_bps")
        if (
            plain not in _KEY_TYPES
            or key in SiteSettings.model_fields
            or hasattr(SiteSettings, key)
        ):
            raise TypeError(
                f"the field {field.name} of {fabric.__name__} must be an int, float, bool, str "
                "or tuple of str, "
                "and its name must not be one that every site has"
            )
        kind = _KEY_TYPES[plain] if key == field.name else Rate
        found[key] = _FabricField(field.name, kind, field.default is dataclasses.MISSING)
    return found


@functools.cache
def site_model(*fabrics: type[topologies.Site]) -> type[SiteSettings]:
    """Make the model of a site that may name any of these fabrics, and has all their keys."""
    kinds: dict[str, Any] = {}
    for fabric in fabrics:
        for key, field in _keys_of(fabric).items():
            if kinds.setdefault(key, field.kind) != field.kind:
                raise TypeError(f"the key {key} of {fabric.__name__} has another type elsewhere")
    fields: dict[str, Any] = {key: (kind | None, None) for key, kind in kinds.items()}
    model = create_model("Site", __base__=SiteSettings, __doc__=SiteSettings.__doc__, **fields)
    model.fabrics = {fabric.fabric: fabric for fabric in fabrics}
    return model
