"""The keys that say how a workload sends: its class, transport and congestion control.

`base.Traffic` gives them to a workload, and to its `dci` block.
"""

import functools
from typing import Annotated, Any, Literal, Self

from pydantic import Field, ValidationInfo, field_validator, model_validator

from testbed.contract import frames
from testbed.scenario.fields import ANY_CASE, Dscp, Model, Name
from testbed.scenario.problems import Problem
from testbed.scenario.transports import DcqcnKeys, RoceKeys, SwiftKeys, TcpKeys, UetKeys
from testbed.support.documents import Json

CONGESTION_CONTROLS = {
    "roce": ("dcqcn", "swift", "none"),
    "tcp": ("cubic", "reno", "dctcp", "bbr"),
    "uet": ("nscc", "none"),
}
"""The congestion controls of each transport. The first of each is its default."""

BLOCKS = ("roce", "tcp", "uet", "dcqcn", "swift")
"""The keys that hold the settings of the transport or the congestion control of that name."""

_STREAMS = {"roce": "queue_pairs", "tcp": "sockets", "uet": "connections"}

# When a `dci` block changes one of these keys, it does not inherit the keys that go with it.
_GO_WITH = {
    "class": ("dscp",),
    "transport": ("cc", "ecn", "cc_settings", *BLOCKS),
    "cc": ("ecn", "dcqcn", "swift", "cc_settings"),
}


def is_built_in(cc: str) -> bool:
    """Tell one of our own congestion controls from a name that only a plug-in could have."""
    return any(cc in known for known in CONGESTION_CONTROLS.values())


def _with_defaults(data: dict[str, Any]) -> dict[str, Any]:
    transport = str(data.get("transport", "roce")).lower()
    cc = str(data.get("cc", CONGESTION_CONTROLS.get(transport, [""])[0])).lower()
    blocks: dict[str, Any] = {name: {} for name in (transport, cc) if name in BLOCKS}
    ecn = cc in ("dcqcn", "dctcp", "nscc") or not is_built_in(cc)
    return {"transport": transport, "cc": cc, "ecn": ecn, **blocks, **data}


@functools.cache
def _default_block(name: str) -> Model:
    return (RoceKeys if name == "roce" else DcqcnKeys).model_validate({})


class Sending(Model):
    """The way in which a workload sends: its class, transport and congestion control."""

    traffic_class: Name | None = Field(None, alias="class")
    dscp: Dscp | None = None
    transport: Annotated[Literal["roce", "tcp", "uet"], ANY_CASE] = "roce"
    cc: Annotated[str, ANY_CASE] = ""
    ecn: bool = False
    roce: RoceKeys | None = None
    dcqcn: DcqcnKeys | None = None
    swift: SwiftKeys | None = None
    tcp: TcpKeys | None = None
    uet: UetKeys | None = None
    cc_settings: dict[str, str | float] | None = None

    @field_validator("roce", "dcqcn", mode="before")
    @classmethod
    def _shared_if_default(cls, keys: Any, info: ValidationInfo) -> Any:
        """Thousands of workloads may have the default block, which is slow to work out."""
        return _default_block(info.field_name) if keys == {} else keys

    @model_validator(mode="after")
    def _settings_fit_the_transport(self) -> Self:
        owners = [name for name, known in CONGESTION_CONTROLS.items() if self.cc in known]
        if self.transport not in (owners := owners or ["roce"]):  # plug-ins' are RoCE's
            cause = f"{self.transport} has no congestion control '{self.cc}'"
            raise Problem(("cc",), cause, f"Set transport: {owners[0]}.")
        if self.cc_settings and is_built_in(self.cc):
            cause = f"it has no effect with {self.cc}, which is no plug-in"
            raise Problem(("cc_settings",), cause, "Remove the block.")
        for block in BLOCKS:
            in_use = self.transport if block in CONGESTION_CONTROLS else self.cc
            if getattr(self, block) and in_use != block:
                raise Problem((block,), f"it has no effect with {in_use}", "Remove the block.")
        for key in ("target", "network_rtt") if self.uet and self.cc == "none" else ():
            if getattr(self.uet, key):
                raise Problem(("uet", key), "it has no effect with cc: none", "Remove the key.")
        if self.cc == "dctcp" and not self.ecn:
            raise Problem(("ecn",), "without ECN, DCTCP falls back to Reno", "Use cc: reno.")
        return self

    @property
    def parallel_streams(self) -> int | None:
        """The number of queue pairs or sockets asked for in each connection, or None if unset."""
        return getattr(getattr(self, self.transport), _STREAMS[self.transport], None)

    @property
    def twice_the_streams(self) -> dict[str, int]:
        """The dotted key and value that double the queue pairs or sockets in each connection."""
        return {f"{self.transport}.{_STREAMS[self.transport]}": 2 * (self.parallel_streams or 1)}

    @property
    def draws_cnps(self) -> bool:
        """True if its receivers answer ECN marks with CNPs."""
        return bool(self.roce) and self.cc not in ("none", "swift")

    @property
    def sprays(self) -> bool:
        """True if it spreads its packets over all equal paths."""
        return bool(self.roce.spray if self.roce else self.uet and self.uet.balance != "none")

    @property
    def ports(self) -> tuple[int, ...]:
        """The receiver's TCP or UDP port, unless that is given out at random."""
        if self.tcp:
            return (self.tcp.port,) if self.tcp.port else ()
        return (frames.UET_PORT if self.uet else frames.ROCE_PORT,)

    def framing(self, mtu: int) -> frames.Framing:
        """Say how it cuts a message into frames on a path with this MTU."""
        return frames.FRAMINGS[self.transport](mtu)


def with_inheritance(data: Json) -> Json:
    """Fill in a workload's parsed keys with defaults, and its `dci` block with what it inherits."""
    data = _with_defaults(data)
    if not isinstance(block := data.get("dci"), dict):
        return data
    keys = {field.alias or name for name, field in Sending.model_fields.items()}
    for key, companions in _GO_WITH.items():
        if key in block and str(block[key]).lower() != str(data.get(key)).lower():
            keys -= set(companions)
    inherited = {key: value for key, value in data.items() if key in keys}
    return data | {"dci": _with_defaults(inherited | block)}
