"""A QoS policy: which DSCPs share a queue, and how each queue is served, limited and marked.

`scenario.model` holds it, `planner.ports` applies it, and `interop` imports and exports it.
"""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Annotated, Any, Literal, Self

from pydantic import BeforeValidator, Field, create_model, model_validator

from testbed.scenario.fields import (
    ANY_CASE,
    ONE_OR_MANY,
    POSITIVE,
    DciHeadroom,
    DciShare,
    DciSize,
    Dscp,
    Fraction,
    Headroom,
    Model,
    Name,
    Proportion,
    RateOrShare,
    Ratio,
    Share,
    Size,
    Version,
)
from testbed.scenario.problems import Problem, suggest
from testbed.scenario.separation import Domains, EdgeRules, Pin
from testbed.scenario.sites import ROLE_BLOCKS, Pools

DEFAULT_CLASS = "default"
MOST_CLASSES = 8


class Ecn(Model):
    """An ECN or WRED ramp, which rises from zero at queue depth `min` to `probability` at `max`."""

    min: Size = Field(examples=["400kB"])
    max: Size = Field(examples=["4MB"])
    probability: Fraction = 1.0
    at: Annotated[Literal["enqueue", "dequeue"], ANY_CASE] = "enqueue"


class DciEcn(Ecn):
    """An ECN or WRED ramp on DCI ports, whose thresholds may also be given in `bdp`."""

    min: DciSize = Field(examples=["0.5bdp"])
    max: DciSize = Field(examples=["1bdp"])


def _switched_off(value: Any) -> Any:
    return None if str(value).lower() in ("off", "false", "no", "none") else value


class Pfc(Model):
    """A class's priority flow control (PFC). `pfc: true` or `pfc: false` sets only `enabled`."""

    enabled: bool = True
    xoff: Annotated[Size, POSITIVE] | None = None
    xon: Size | None = None

    def __bool__(self) -> bool:
        return self.enabled

    @model_validator(mode="before")
    @classmethod
    def _true_or_false(cls, data: Any) -> Any:
        return {"enabled": data} if isinstance(data, str) else data

    @model_validator(mode="after")
    def _xon_goes_with_xoff(self) -> Self:
        if self.xon and not self.xoff:
            raise Problem(("xon",), "it needs a fixed xoff to be below", "Add xoff, or remove it.")
        return self


class DciPfc(Pfc):
    """A class's priority flow control on DCI ports, whose thresholds may also be given in `bdp`."""

    xoff: Annotated[DciSize, POSITIVE] | None = None
    xon: DciSize | None = None


@dataclass(frozen=True)
class Setting:
    """The facts that the rest of fabriclab needs about one key of a class, given beside the key."""

    on_dci: Any = None
    """The key's type in a `dci` block, if it accepts more there, such as sizes in `bdp`."""
    beyond_stock: Callable[[Any], tuple[str, ...] | None] = lambda value: None
    """A function from the key's value to the path within it that needs our own qdisc.

    It gives () if the whole value does, and None if stock qdiscs will do.
    """
    shown_by: tuple[str, ...] = ()
    """The columns of the `queues` table that are all zero if the key never acted on traffic."""
    if_unmet: str = ""
    """The words with which `compare` warns that the `shown_by` columns are all zero."""
    needs: Literal["pool", "pauses"] | None = None
    """The feature that a class must have on some port for this key to have any effect."""
    if_idle: str = ""
    """The words with which the planner warns that the class lacks what the key `needs`."""
    copied: bool = True
    """True if it carries over when the diagnosis advises moving a workload to a new class."""


_OptionalRamp = Annotated[Ecn | None, BeforeValidator(_switched_off)]
_DciRamp = DciEcn | Literal["off"] | None
_FILLED = Setting(shown_by=("drops", "pauses"), if_unmet="that class never filled its buffer")
_IN_A_POOL = replace(_FILLED, needs="pool", if_idle="no pool on its ports")
_PAUSED = replace(_FILLED, if_unmet="that class never dropped or paused", needs="pauses")


def _always(value: object) -> tuple[str, ...]:
    return ()


class Treatment(Model):
    """The way a port treats one class. Each key is declared here alone, with its `Setting`."""

    strict: Annotated[bool | None, Setting(copied=False)] = None
    weight: Annotated[Proportion | None, Setting(copied=False)] = None
    cap: Annotated[RateOrShare | None, Setting(copied=False)] = None
    buffer: Annotated[
        Annotated[Share, POSITIVE] | None,
        replace(_FILLED, on_dci=Annotated[DciShare, POSITIVE] | None, copied=False),
    ] = None
    ecn: Annotated[
        _OptionalRamp,
        Setting(
            on_dci=_DciRamp,
            beyond_stock=lambda ecn: ("at",) if ecn.at == "dequeue" else None,
            shown_by=("marks",),
            if_unmet="nothing in that class was marked",
        ),
    ] = None
    alpha: Annotated[Annotated[Ratio, Field(ge=1 / 1024, le=1024)] | None, _IN_A_POOL] = None
    reserve: Annotated[Size | None, replace(_IN_A_POOL, on_dci=DciSize | None)] = None
    pfc: Annotated[
        Pfc | None,
        replace(
            _PAUSED, on_dci=DciPfc | None, beyond_stock=_always, if_idle="credits in its place"
        ),
    ] = None
    headroom: Annotated[
        Headroom | None, replace(_PAUSED, on_dci=DciHeadroom | None, if_idle="no pfc")
    ] = None
    wred: Annotated[
        _OptionalRamp,
        Setting(
            on_dci=_DciRamp,
            beyond_stock=_always,
            shown_by=("wred_drops",),
            if_unmet="nothing in that class was dropped early",
        ),
    ] = None
    trim: Annotated[
        bool | None,
        Setting(beyond_stock=_always, shown_by=("trims",), if_unmet="that class never trimmed"),
    ] = None

    @model_validator(mode="after")
    def _strict_or_weighted(self) -> Self:
        if self.strict and self.weight is not None:
            raise Problem(("weight",), "a strict class has no weight", "Keep only one of the two.")
        if isinstance(self.wred, Ecn) and self.wred.at == "dequeue":
            raise Problem(("wred", "at"), "WRED drops at enqueue", "Remove the key.")
        return self


SETTINGS = {
    key: next((note for note in field.metadata if isinstance(note, Setting)), Setting())
    for key, field in Treatment.model_fields.items()
}
"""The `Setting` of each key of a class."""
_RAMPS = [key for key, setting in SETTINGS.items() if setting.on_dci == _DciRamp]


class RoleTreatment(Treatment):
    """The keys of a class that have other values on the switches of one role."""

    if not TYPE_CHECKING:
        ecn: Ecn | Literal["off"] | None = None
        wred: Ecn | Literal["off"] | None = None

    @model_validator(mode="before")
    @classmethod
    def _ecn_off(cls, data: Any) -> Any:
        if not isinstance(data, dict):
            return data
        return data | {k: "off" for k in _RAMPS if k in data and _switched_off(data[k]) is None}


if TYPE_CHECKING:
    _WithDciUnits = RoleTreatment
else:
    _WithDciUnits = create_model(
        "_WithDciUnits",
        __base__=RoleTreatment,
        **{key: (each.on_dci, None) for key, each in SETTINGS.items() if each.on_dci},
    )


class DciTreatment(_WithDciUnits):
    """The keys of a class that have other values on DCI ports."""


class TrafficClass(Treatment):
    """A traffic class: the DSCPs that share a queue, and how ports treat that queue."""

    dscp: Annotated[list[Dscp], ONE_OR_MANY, Field(min_length=1)] = Field(examples=["26"])
    queue: Annotated[int, Field(ge=0, le=15)] | None = None
    """The number of the class's queue on a real switch. Only exporting uses it."""
    leaf: RoleTreatment | None = None
    spine: RoleTreatment | None = None
    core: RoleTreatment | None = None
    border: RoleTreatment | None = None
    dci: DciTreatment | None = None
    pin: Pin | None = None

    @property
    def blocks(self) -> dict[str, RoleTreatment]:
        """The blocks that it has for roles and for DCIs, by their keys."""
        return {key: block for key in (*ROLE_BLOCKS, "dci") if (block := getattr(self, key))}

    @property
    def treatments(self) -> list[Treatment]:
        """Every treatment that the class may get on some port."""
        return [self, *(self.on_dci() if key == "dci" else self.on(key) for key in self.blocks)]

    @property
    def marks(self) -> bool:
        """True if the class has ECN marking on any port."""
        return any(treatment.ecn for treatment in self.treatments)

    def on(self, *blocks: str) -> Treatment:
        """Give the class's treatment with the keys of these blocks applied, one after another."""
        changes: dict[str, Any] = {}
        for block in filter(None, map(self.blocks.get, blocks)):
            changes |= {"strict": False} if block.weight else {}
            changes |= {key: value for key, value in block if value is not None}
        changes |= {key: None for key in _RAMPS if changes.get(key) == "off"}
        return self.model_copy(update=changes) if changes else self

    def on_dci(self) -> Treatment:
        """Give the class's treatment on DCI ports, which are a border's."""
        return self.on("border", "dci")


class Policy(Model):
    """A QoS policy: traffic classes, shared buffers, edge rules and isolation domains."""

    version: Version = 1
    shared_buffer: Pools | None = None
    classes: dict[Name, TrafficClass] = Field(
        min_length=1, max_length=MOST_CLASSES, examples=["{default: {dscp: 0}}"]
    )
    edge: EdgeRules | None = None
    domains: Domains | None = None

    @model_validator(mode="after")
    def _each_dscp_once(self) -> Self:
        owners: dict[int, str] = {}
        for name, traffic_class in self.classes.items():
            for dscp in traffic_class.dscp:
                if owners.setdefault(dscp, name) != name:
                    raise Problem(
                        ("classes", name, "dscp"),
                        f"DSCP {dscp} is already in class '{owners[dscp]}'",
                        "Give each DSCP to one class.",
                    )
        numbers = [entry.queue for entry in self.classes.values() if entry.queue is not None]
        if len(set(numbers)) < len(numbers):
            raise Problem(("classes",), "two classes have the same queue", "Give each its own.")
        return self

    @model_validator(mode="after")
    def _default_is_spelled_so(self) -> Self:
        for name in self.classes:
            if name.lower() == DEFAULT_CLASS != name:
                cause = "names are case-sensitive, so it would not get the unlisted DSCPs"
                raise Problem(("classes", name), cause, "Write default, or choose another name.")
        return self

    @model_validator(mode="after")
    def _rules_name_classes(self) -> Self:
        for index, rule in enumerate(self.edge or ()):
            if isinstance(rule.remark, str) and rule.remark not in self.classes:
                cause = f"there is no class '{rule.remark}'"
                raise Problem(("edge", index, "remark"), cause, suggest(rule.remark, self.classes))
        return self

    @property
    def controller_keys(self) -> list[str]:
        """The keys in use that only an OpenFlow controller enforces."""
        pins = [f"classes.{name}.pin" for name, entry in self.classes.items() if entry.pin]
        return pins + [key for key in ("edge", "domains") if getattr(self, key)]

    def class_of(self, dscp: int) -> str:
        """Name the class that takes a DSCP, which is `default` if no class lists it."""
        owners = (name for name, entry in self.classes.items() if dscp in entry.dscp)
        return next(owners, DEFAULT_CLASS)
