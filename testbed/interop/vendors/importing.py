"""Turning a switch's ports into a policy file. `interop.verbs` calls this."""

from collections.abc import Mapping
from typing import Any

from testbed.interop import policy_text
from testbed.interop.vendors.statements import shown
from testbed.interop.vendors.switch import ANY_PORT, PortQueue, VendorSwitch
from testbed.support.units import exactly

_MOST_NAMED = 12


def convert(
    switch: VendorSwitch, port: str | None, names: Mapping[str, int], dci_port: str | None
) -> tuple[str, list[str]]:
    """Give a port's settings as a policy in YAML, and notes on what was assumed or left out."""
    for name in filter(None, (port, dci_port)):
        switch.check_port(name)
    kinds = switch.kinds()
    alike = next((own for own in kinds if port in own), kinds[0])
    queues = switch.queues(chosen := port or alike[0])
    how = "" if port or chosen == ANY_PORT else ", the commonest"
    notes = [f"The settings are those of {shown([chosen])}{how}."]
    if others := [n for own in kinds if own is not alike and dci_port not in own for n in own]:
        notes.append(f"Left out: the other settings of {some(others)}. Choose one with --port.")
    classes = {number: _keys(queues[number]) for number in sorted(queues, reverse=True)}
    if dci_port:
        outside = switch.queues(dci_port)
        notes.append(f"The DCI settings are those of {dci_port}.")
        if [queue.dscp for queue in outside.values()] != [queue.dscp for queue in queues.values()]:
            notes.append(f"Left out: the DSCP map of {dci_port}. A policy has one for all ports.")
        there = {number: _keys(outside.get(number, queues[number])) for number in queues}
        notes += policy_text.add_dci_blocks(classes, there, dci_port)
    notes += [*switch.notes, *(f"Left out: {what}." for what in switch.left_out())]
    ramps = any(
        queue.ecn or queue.wred for own in kinds for queue in switch.queues(own[0]).values()
    )
    if switch.buffer_bytes and not (switch.pool_bytes or ramps):
        notes.append("--buffer has no effect, since no threshold is a share of it.")
    top = {"shared_buffer": exactly(switch.pool_bytes, "B")} if switch.pool_bytes else {}
    dscps = {number: queue.dscp for number, queue in queues.items()}
    text = policy_text.write(top, classes, dscps, names, switch.statements.origin)
    return text, list(dict.fromkeys(notes))


def some(ports: list[str]) -> str:
    """Name the first few ports of a list, and count the rest."""
    more = len(ports) - _MOST_NAMED
    return shown([", ".join(ports[:_MOST_NAMED])]) + f" and {more} more" * (more > 0)


def _keys(queue: PortQueue) -> dict[str, Any]:
    weight = queue.weight and (int(queue.weight) if queue.weight % 1 == 0 else queue.weight)
    keys: dict[str, Any] = {"strict": queue.weight is None, "weight": weight}
    keys["cap"] = queue.cap and str(queue.cap)
    keys |= {"ecn": policy_text.ramp(queue.ecn), "wred": policy_text.ramp(queue.wred)}
    keys |= {"pfc": queue.pfc, "headroom": queue.headroom and str(queue.headroom)}
    keys |= {"buffer": queue.buffer and str(queue.buffer), "trim": queue.trim}
    return {key: value for key, value in keys.items() if value}
