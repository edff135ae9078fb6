"""A scenario's `events` section: failures, repairs and changes of policy during a run.

`scenario.model` holds them, and `planner.events` works out what they do to the links.
"""

from typing import Self

from pydantic import Field, field_validator, model_validator

from testbed.scenario.fields import Fraction, Model, RateOrShare, Time
from testbed.scenario.policy import Policy
from testbed.scenario.problems import Problem

_ON_PARTS = ("fail", "degrade", "restore")
_VERBS = (*_ON_PARTS, "policy")


class Event(Model):
    """A failure, degradation, repair or change of policy at a given time."""

    at: Time = Field(examples=["2ms"])
    fail: str | None = None
    degrade: str | None = None
    restore: str | None = None
    policy: Policy | None = None
    rate: RateOrShare | None = None
    loss: Fraction | None = None

    @field_validator(*_ON_PARTS, mode="before")
    @classmethod
    def _one_part(cls, part: object) -> object:
        if isinstance(part, list):
            raise ValueError("an event acts on one part. Write an event for each, with one time.")
        return part

    @model_validator(mode="after")
    def _one_thing_happens(self) -> Self:
        given = [verb for verb in _VERBS if getattr(self, verb) is not None]
        if len(given) != 1:
            cause = f"it has {' and '.join(given)}" if given else "nothing says what happens"
            raise Problem(
                tuple(given[1:2]), cause, "Give one of fail, degrade, restore and policy."
            )
        settings = [key for key in ("rate", "loss") if getattr(self, key)]
        if settings and self.degrade is None:
            raise Problem((settings[0],), "only degrade takes it", "Use degrade, or remove it.")
        if self.degrade is not None and not settings:
            raise Problem(("degrade",), "nothing says how", "Add rate: 50% or loss: 1%.")
        return self

    @property
    def verb(self) -> str:
        """The key that says what happens: `fail`, `degrade`, `restore` or `policy`."""
        return next(verb for verb in _VERBS if getattr(self, verb) is not None)

    @property
    def target(self) -> str:
        """The name of the part that fails, degrades or is restored."""
        return str(getattr(self, self.verb))
