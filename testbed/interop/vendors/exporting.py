"""Turning a policy into a switch's commands, and reading those back. `interop.verbs` calls this."""

from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence

from testbed.interop import policy_text
from testbed.interop.sonic.port_settings import Ramp
from testbed.interop.vendors.importing import some
from testbed.interop.vendors.switch import LEAST_WEIGHT, PortQueue, Queues, VendorSwitch
from testbed.scenario.policy import DEFAULT_CLASS, Ecn, Policy, Treatment
from testbed.support.errors import InputError
from testbed.support.units import Amount

_OWN = "fabriclab"
_NEARLY_ALL = 80


def apply(
    switch: VendorSwitch, policy: Policy, ports: Sequence[str], dci_ports: Sequence[str]
) -> tuple[dict[str, list[str]], list[str]]:
    """Put the policy on a switch. Give each change in words with its ports, and notes."""
    for name in (*ports, *dci_ports):
        switch.check_port(name)
    if both := {*ports} & {*dci_ports}:
        raise InputError(f"{min(both)} is in both --port and --dci-port. Keep it in one.")
    kinds = switch.kinds()
    inside = list(ports) or [port for port in kinds[0] if port not in dci_ports]
    every = list(dict.fromkeys([*(port for own in kinds for port in own), *inside, *dci_ports]))
    before = {port: switch.queues(port) for port in every}
    now = {d: number for number, q in before[(*inside, *dci_ports)[0]].items() for d in q.dscp}
    numbers = policy_text.queue_numbers(policy, now)
    notes, asked = list(_left_out(switch, policy, bool(dci_ports))), dict[str, Queues]()
    switch.notes.clear()
    for own, on_dci in ((inside, False), (dci_ports, True)):
        wanted = _wanted(policy, numbers, on_dci=on_dci) if own else {}
        alike = defaultdict(list)
        for port in own:
            alike[tuple(before[port].items())].append(port)
        switch.speaks_for_all = not (ports or on_dci)
        for group in alike.values():
            switch.apply(group, wanted, _OWN + "-dci" * on_dci)
        asked |= dict.fromkeys(own, wanted)
        notes += _on_weights(policy, numbers, wanted, on_dci=on_dci)
    notes += switch.notes
    effects = defaultdict(list)
    for port in every:
        after = switch.queues(switch.stand_in(port))
        for effect in _effects(before[port], after):
            effects[effect].append(port)
        notes += _inexact(switch, asked.get(port, {}), after, numbers)
    if left := [port for port in every if port not in asked and port in switch.ports()]:
        notes.append(f"The lab applies a policy to every port, but this leaves out {some(left)}.")
    return dict(effects), list(dict.fromkeys(notes))


def _wanted(policy: Policy, numbers: Mapping[str, int], *, on_dci: bool) -> Queues:
    if DEFAULT_CLASS not in numbers and any(policy.class_of(d) == DEFAULT_CLASS for d in range(64)):
        raise InputError("The policy leaves some DSCPs without a class. Add a class named default.")
    treatments = {n: entry.on_dci() if on_dci else entry for n, entry in policy.classes.items()}
    shares = _percentages(
        {n: each.weight or 1 for n, each in treatments.items() if not each.strict}
    )
    wanted = {}
    for name, each in treatments.items():
        wanted[numbers[name]] = PortQueue(
            dscp=tuple(dscp for dscp in range(64) if policy.class_of(dscp) == name),
            weight=shares.get(name),
            cap=each.cap,
            ecn=_ramp(name, each.ecn),
            wred=_ramp(name, each.wred),
            pfc=bool(each.pfc),
            headroom=each.headroom if each.pfc else None,
            buffer=each.buffer,
            trim=bool(each.trim),
        )
    return wanted


def _percentages(weights: Mapping[str, float]) -> Mapping[str, float]:
    """Turn weights into the nearest whole percentages, unless they are that already."""
    total = sum(weights.values())
    if total < 101 and all(each % 1 == 0 or each == LEAST_WEIGHT for each in weights.values()):
        return weights
    shares = {name: float(max(round(100 * weights[name] / total), 1)) for name in weights}
    shares[max(shares, key=lambda name: shares[name])] -= max(sum(shares.values()) - 100, 0)
    return shares


def _on_weights(
    policy: Policy, numbers: Mapping[str, int], wanted: Queues, *, on_dci: bool
) -> Iterator[str]:
    own = {n: (e.on_dci() if on_dci else e).weight or 1 for n, e in policy.classes.items()}
    got = {n: share for n in own if wanted and (share := wanted[numbers[n]].weight)}
    if any(got[name] != own[name] for name in got):
        said = ", ".join(f"{own[name]:g} of '{name}' is {got[name]:g}%" for name in got)
        yield f"The switch takes weights as percentages: {said}."
    elif len(got) > 1 and (total := sum(got.values())) < _NEARLY_ALL:
        yield (
            f"The weights add up to {total:g}%, and are written so. The switch shares the rest of "
            "a link in the same proportion."
        )


def _ramp(name: str, block: Ecn | None) -> Ramp | None:
    if not block:
        return None
    if relative := next((size for size in (block.min, block.max) if size.unit != "B"), None):
        raise InputError(
            f"A threshold of class '{name}' is {relative}, which depends on the link. "
            "Add --scenario to say which link, or give it outright."
        )
    return Ramp(round(block.min.value), round(block.max.value), round(block.probability * 100, 9))


def _left_out(switch: VendorSwitch, policy: Policy, has_dci_ports: bool) -> Iterator[str]:
    yield from (f"Left out: {key}, which is no QoS setting." for key in policy.controller_keys)
    if any(size and size.value != switch.pool_bytes for _, size in policy.shared_buffer or ()):
        yield "Left out: shared_buffer, which is the chip's."
    for name, entry in policy.classes.items():
        for role in entry.blocks.keys() - ({"dci", "border"} if has_dci_ports else set()):
            how = " Name the ports that it is for with --dci-port." * (role == "dci")
            yield f"Left out: the {role} block of '{name}'.{how}"
        for each in entry.treatments:
            own = (
                key for key in Treatment.model_fields if key not in (*PortQueue._fields, "strict")
            )
            yield from (f"Left out: the {key} of '{name}'." for key in own if getattr(each, key))
            if each.pfc and each.pfc.xoff:
                yield f"Left out: the xoff of '{name}'. The switch pauses at its dynamic threshold."
            if each.ecn and each.ecn.at == "dequeue":
                yield f"Left out: where '{name}' marks, which is up to the chip."


def _inexact(
    switch: VendorSwitch, wanted: Queues, got: Queues, numbers: Mapping[str, int]
) -> Iterator[str]:
    for name, number in numbers.items() if wanted else ():
        taken = got.get(number, PortQueue())._asdict()
        for field, value in wanted[number]._asdict().items():
            has_a_say = value or (field in switch.fields and field != "headroom")
            if has_a_say and value != taken[field]:
                becomes = _in_words(field, taken[field])
                yield f"Not carried over exactly: the {field} of '{name}', which becomes {becomes}."


def _effects(old: Queues, new: Queues) -> Iterator[str]:
    before, after = ({d: n for n, queue in own.items() for d in queue.dscp} for own in (old, new))
    moves = defaultdict(list)
    for dscp in sorted(dscp for dscp in before if before[dscp] != after[dscp]):
        moves[before[dscp], after[dscp]].append(str(dscp))
    for (one, other), dscps in moves.items():
        lost = ", which has no PFC" * (old[one].pfc > new[other].pfc)
        yield f"DSCP {', '.join(dscps)}: from queue {one} to queue {other}{lost}"
    for number, queue in new.items():
        was = old.get(number, PortQueue())._asdict()
        for field, value in queue._asdict().items():
            if field != "dscp" and value != was[field]:
                words = (_in_words(field, each) for each in (was[field], value))
                yield "queue {} {}: from {} to {}".format(number, field, *words)


def _in_words(field: str, value: Amount | Ramp | float | None) -> str:
    if value is None:
        return "strict" if field == "weight" else "none"
    if isinstance(value, Ramp):
        return "{}B-{}B at {:g}%".format(*value)
    return f"{value:g}" if isinstance(value, float) else str(value)
