"""The settings of a workload's NIC: RoCE and its congestion controls, UET, and TCP.

`scenario.workloads.sending` holds them, and `planner.transports` converts them to emulated units.
"""

from typing import Annotated, Any, Literal, Self

from pydantic import BeforeValidator, Field, model_validator

from testbed.scenario.fields import (
    ANY_CASE,
    POSITIVE,
    Count,
    Fraction,
    Message,
    Model,
    Period,
    PortNumber,
    Rate,
    Ratio,
    Time,
    keyword,
)
from testbed.scenario.problems import Problem

Parallel = Annotated[Count, Field(le=128)]


class RoceKeys(Model):
    """The settings of a workload's RoCE queue pairs: their number, window and loss recovery."""

    retransmission: Annotated[Literal["backoff", "adaptive", "fixed"], ANY_CASE] | None = None
    timeout: Period | None = None
    retries: Annotated[int, Field(ge=0, le=16)] = 7
    ack_every: Count = 16
    recovery: (
        Annotated[Literal["go_back_n", "selective_repeat"], BeforeValidator(keyword)] | None
    ) = None
    window: Message | None = None
    queue_pairs: Parallel | None = None
    spray: bool = False

    @model_validator(mode="before")
    @classmethod
    def _recovery_that_suits(cls, data: Any) -> Any:
        if not isinstance(data, dict):
            return data
        sprays = str(data.get("spray")).lower() in ("true", "yes", "on", "1", "t", "y")
        return {"recovery": "selective_repeat", **data} if sprays else data

    @model_validator(mode="after")
    def _spraying_tolerates_reordering(self) -> Self:
        if self.spray and self.recovery == "go_back_n":
            cause = "spraying reorders packets, which go-back-N takes for loss"
            raise Problem(("recovery",), cause, "Use selective_repeat.")
        return self


class UetKeys(Model):
    """The settings of a workload's Ultra Ethernet connections, and of their NSCC."""

    balance: Annotated[Literal["reps", "oblivious", "none"], ANY_CASE] = "reps"
    connections: Parallel | None = None
    ack_every: Count | None = None
    timeout: Period | None = None
    target: Period | None = None
    network_rtt: Period | None = None


class SwiftKeys(Model):
    """Swift's parameters."""

    target: Period = 10e-6
    range: Time = 100e-6
    beta: Annotated[Ratio, Field(gt=0, le=1)] = 0.8
    max_cut: Annotated[Fraction, POSITIVE] = 0.5


class TcpKeys(Model):
    """The settings of a workload's TCP: the sockets in each connection, and the receiver's port."""

    sockets: Parallel | None = None
    port: PortNumber | None = None


_COLUMNS = "nvidia", "paper"
_PRESETS = {
    "g": ("5/1024", "1/256"),
    "cnp_interval": ("4us", "50us"),
    "alpha_timer": ("1us", "55us"),
    "increase_timer": ("300us", "55us"),
    "byte_counter": ("2097088B", "10MB"),
    "fast_recovery_steps": (1, 5),
    "additive_increase": ("5Mbps", "40Mbps"),
    "hyper_increase": ("50Mbps", "200Mbps"),
    "min_rate": ("1Mbps", "100Mbps"),
    "max_cut": ("50%", "50%"),
    "clamp_target": (False, True),
}


class DcqcnKeys(Model):
    """DCQCN's parameters: a preset, with any of them replaced.

    The default preset is what deployed NICs run. Keys that are None here follow the version.
    """

    preset: Annotated[Literal["nvidia", "paper"], ANY_CASE] = "nvidia"
    g: Annotated[Ratio, Field(gt=0, le=1)]
    cnp_interval: Time
    alpha_timer: Period
    increase_timer: Period
    byte_counter: Message
    fast_recovery_steps: Annotated[int, Field(ge=0)]
    additive_increase: Rate
    hyper_increase: Rate
    min_rate: Rate
    max_cut: Annotated[Fraction, POSITIVE]
    clamp_target: bool
    cut_interval: Time | None = None
    cnp_scope: Annotated[Literal["port", "queue_pair"], BeforeValidator(keyword)] | None = None

    @model_validator(mode="before")
    @classmethod
    def _fill_from_the_preset(cls, data: Any) -> Any:
        if not isinstance(data, dict):
            return data
        preset = str(data.get("preset")).lower()
        column = _COLUMNS.index(preset) if preset in _COLUMNS else 0
        return {key: values[column] for key, values in _PRESETS.items()} | data
