"""The policy to export, and the links of a scenario that give its relative sizes a meaning.

A threshold in `bdp`, a size in `pkt` and a cap in percent all depend on a link. `interop.verbs` and
`interop.tc` ask here.
"""

from typing import Any, NamedTuple, TypeVar

from pydantic import BaseModel

from testbed.contract.scale import Scale
from testbed.planner import buffers
from testbed.planner.lossless import LosslessPlanner
from testbed.planner.port_kinds import PortKind, dci_ports, in_bytes
from testbed.scenario.load import Draft, Source, is_a_scenario
from testbed.scenario.model import Scenario
from testbed.scenario.policy import DciTreatment, Policy, TrafficClass, Treatment
from testbed.scenario.problems import suggest
from testbed.support.errors import InputError
from testbed.support.units import Amount, roughly

_Block = TypeVar("_Block", bound=BaseModel)
_FIBRE_M_PER_S = 2e8


def draft_of(policy: Source, scenario: Source | None, dci: str | None) -> Draft | None:
    """Give the scenario under this policy, or None if there is only a policy.

    `policy` may itself be a scenario, which then stands for its own policy.
    """
    if not is_a_scenario(policy):
        if dci and scenario is None:
            raise InputError("--dci: it names a DCI of a scenario. Add --scenario.")
        return None if scenario is None else Draft(scenario, policy=policy)
    if scenario is not None:
        raise InputError("--scenario: POLICY is a scenario already. Name a policy, or remove it.")
    return Draft(policy)


class ScenarioLinks(NamedTuple):
    """A scenario's port inside a site, and its port on a DCI if it has one."""

    scenario: Scenario
    inside: PortKind
    dci: PortKind | None

    @classmethod
    def of(cls, scenario: Scenario, dci: str | None) -> "ScenarioLinks":
        """Take the DCI of this name, or the only kind that there is, and the site at its start."""
        if dci is not None and dci not in scenario.dci:
            raise InputError(f"--dci: there is no DCI '{dci}'. {suggest(dci, scenario.dci)}")
        names = [dci] if dci else list(scenario.dci)
        ports = [dci_ports(scenario, name, max(scenario.dci[name].delays_s))[0] for name in names]
        if len({(port.rate_bps, port.delay_s) for port in ports}) > 1:
            raise InputError(
                f"The scenario's DCIs differ. Add --dci, with one of {', '.join(names)}."
            )
        site = ports[0].site if ports else next(iter(scenario.sites))
        return cls(
            scenario, PortKind(site, "switch", scenario.sites[site].nic), next(iter(ports), None)
        )

    def __str__(self) -> str:
        rate = roughly(self.inside.rate_bps, "bps")
        said = f"frames of {self.scenario.frame_bytes} B and ports of {rate}"
        if not self.dci:
            return said
        bdp = roughly(in_bytes(Amount(1, "bdp"), self.scenario, self.dci), "B")
        return f"{said}, and {self.dci} of {roughly(self.dci.rate_bps, 'bps')}, whose BDP is {bdp}"

    def outright(self, *, cables: bool = False, shares: bool = False) -> Policy:
        """Give the scenario's policy with its sizes in bytes and its caps as rates.

        With `cables`, the headroom that a DCI needs is given as a length of standard fibre. With
        `shares`, a cap in percent stays so.
        """
        policy = self.scenario.policy
        kept = {"cap"} if shares else set()
        classes = {name: self._class(entry, cables, kept) for name, entry in policy.classes.items()}
        pools = policy.shared_buffer and self._resolved(policy.shared_buffer, self.inside, kept)
        return policy.model_copy(update={"classes": classes, "shared_buffer": pools})

    def _class(self, entry: TrafficClass, cables: bool, kept: set[str]) -> TrafficClass:
        inside = self._resolved(entry.model_copy(update={"dci": None}), self.inside, kept)
        if not self.dci:
            return inside
        there = self._resolved(entry.on_dci().model_copy(update={"dci": None}), self.dci, kept)
        if there.pfc and not there.headroom:  # a switch would size it for a short cable
            length = Amount(round(self.dci.delay_s * _FIBRE_M_PER_S), "m")
            headroom = length if cables else self._headroom(None, self.dci)
            there = there.model_copy(update={"headroom": headroom})
        own = {key: getattr(there, key) for key in Treatment.model_fields}
        differing = {key: value for key, value in own.items() if value != getattr(inside, key)}
        block = {key: "off" if value is None else value for key, value in differing.items()}
        dci = DciTreatment.model_construct().model_copy(update=block) if block else None
        return inside.model_copy(update={"dci": dci})

    def _resolved(self, block: _Block, port: PortKind, kept: set[str]) -> _Block:
        def resolved(key: str, value: Any) -> Any:
            if isinstance(value, BaseModel):
                return self._resolved(value, port, kept)
            if key in kept or not isinstance(value, Amount) or value.unit in ("B", "bps", "m"):
                return value
            if value.unit != "%":
                return Amount(in_bytes(value, self.scenario, port), "B")
            if key == "cap":
                return Amount(port.rate_bps * value.value / 100, "bps")
            return self._headroom(value, port) if key == "headroom" else value

        return block.model_copy(update={key: resolved(key, value) for key, value in block})

    def _headroom(self, given: Amount | None, port: PortKind) -> Amount:
        planner = LosslessPlanner(
            self.scenario, Scale(1, 1), port, buffers.of_port(self.scenario, port)
        )
        return Amount(planner.headroom(given), "B")
