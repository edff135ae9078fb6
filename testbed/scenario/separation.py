"""The parts of a policy that the controller enforces: edge rules, pinned paths and domains.

`scenario.policy` holds them, and `planner.edge` and `planner.pins` put them in the controller's
terms.
"""

import re
from typing import Annotated, Any, Literal, Self

from pydantic import BeforeValidator, Field, model_validator

from controllers.policy import MOST_DOMAINS, MOST_RULES
from testbed.contract.frames import UDP_PORTS
from testbed.scenario.fields import ANY_CASE, ONE_OR_MANY, Dscp, Model, Name, PortNumber
from testbed.scenario.problems import Problem

_SOME = Field(min_length=1, max_length=4096)

Hosts = Annotated[list[str], ONE_OR_MANY, _SOME]


def _circuit(text: Any) -> str:
    if not (found := re.fullmatch(r"\d{1,4}|(?i:dci/)?([A-Za-z][\w-]*(?:/\d{1,4})?)", str(text))):
        raise ValueError(f"'{text}' is not a circuit. Write metro/0, metro, or 0 for every DCI's.")
    return found[1] or found[0]


def _class_or_dscp(text: Any) -> Any:
    if not re.fullmatch(r"[+-]?\d{1,9}", str(text), re.ASCII):
        return text
    if not 0 <= int(text) <= 63:
        raise ValueError(f"'{text}' is out of range. A DSCP is 0 to 63.")
    return int(text)


class Pin(Model):
    """The planes and DCI circuits that a class keeps to, and what it does when they all fail."""

    planes: Annotated[list[Annotated[int, Field(ge=0)]], ONE_OR_MANY, _SOME] | None = None
    circuits: (
        Annotated[list[Annotated[str, BeforeValidator(_circuit)]], ONE_OR_MANY, _SOME] | None
    ) = None
    fallback: Annotated[Literal["any", "none"], ANY_CASE] = Field(examples=["any"])

    @model_validator(mode="after")
    def _names_a_path(self) -> Self:
        if self.planes is None and self.circuits is None:
            raise Problem((), "it names no path", "Add planes or circuits.")
        return self


class EdgeRule(Model):
    """A rule that re-marks the DSCP of matching packets at the first switch that they enter."""

    source: Hosts | None = Field(None, alias="from")
    destination: Hosts | None = Field(None, alias="to")
    protocol: Annotated[Literal["tcp", "udp", "roce", "uet"], ANY_CASE] | None = None
    port: Annotated[list[PortNumber], ONE_OR_MANY, Field(min_length=1, max_length=64)] | None = None
    dscp: Annotated[list[Dscp], ONE_OR_MANY, _SOME] | None = None
    remark: Annotated[int | str, BeforeValidator(_class_or_dscp)] = Field(examples=["storage"])

    @model_validator(mode="after")
    def _a_transport_has_its_port(self) -> Self:
        if self.port and (own := UDP_PORTS.get(str(self.protocol))):
            raise Problem(("port",), f"{self.protocol} is always UDP port {own}", "Remove the key.")
        return self


EdgeRules = Annotated[list[EdgeRule], Field(max_length=MOST_RULES)]
Domains = Annotated[dict[Name, Hosts], Field(max_length=MOST_DOMAINS - 1)]
