"""The settings of a workload's NIC: RoCE's reliability, and DCQCN."""

from fractions import Fraction as Ratio
from typing import Annotated, Any

from pydantic import BeforeValidator, Field

from testbed.scenario.fields import POSITIVE, Count, Fraction, Model, Period, Rate, Size, Time
from testbed.scenario.units import Amount


def _ratio(value: Any) -> float:
    try:
        return float(Ratio(str(value).replace(" ", "")))
    except (ValueError, ZeroDivisionError, OverflowError):
        raise ValueError(f"'{value}' is not a number. Write it as 0.004 or 1/256.") from None


class Roce(Model):
    timeout: Period | None = None
    retries: Annotated[int, Field(ge=0, le=16)] = 7
    ack_every: Count = 16


class Dcqcn(Model):
    """The defaults are those of the DCQCN paper, where it gives one."""

    g: Annotated[float, BeforeValidator(_ratio), Field(gt=0, le=1)] = 1 / 256
    cnp_interval: Time = 50e-6
    alpha_timer: Period = 55e-6
    increase_timer: Period = 55e-6
    byte_counter: Annotated[Size, POSITIVE] = Amount(10e6, "B")
    fast_recovery_steps: Annotated[int, Field(ge=0)] = 5
    additive_increase: Rate = 40e6
    hyper_increase: Rate = 200e6
    min_rate: Rate = 100e6
    max_cut: Annotated[Fraction, POSITIVE] = 0.5
    clamp_target: bool = True
