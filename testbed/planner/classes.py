"""Which DSCP each workload sends with, and which classes that puts it in.

`planner.phases` calls this for each policy, and so does capacity. A sender is a key of
`Scenario.senders`: a workload, or its `dci` block.
"""

import functools
from collections import defaultdict
from dataclasses import dataclass

from controllers import policy as enforced
from testbed.planner import edge
from testbed.planner.edge import CNP_DSCP
from testbed.scenario.model import Scenario
from testbed.scenario.policy import DEFAULT_CLASS, MOST_CLASSES, Policy, TrafficClass
from testbed.scenario.problems import Problem


@dataclass(frozen=True)
class Classes:
    """The traffic classes under one policy, and which of them each sender's packets are in."""

    by_name: dict[str, TrafficClass]
    """The policy's classes, and `default` if traffic needs it and the policy left it out."""
    dscp_of: dict[str, int]
    """The DSCP that each sender's hosts put on its packets."""
    class_of: dict[str, str]
    """The class of each sender's packets in its own NIC, before any edge rule."""
    data_classes: dict[str, list[str]]
    """The classes of each sender's data in the switches. Edge rules may split it over several."""
    reply_classes: dict[str, list[str]]
    """The classes of each sender's replies, such as ACKs, in the switches."""
    cnp_class: str | None
    """The class that CNPs are sent in, or None if no workload draws any."""
    ecn_cc_of: dict[str, str]
    """The congestion control of each ECN-capable sender."""
    at_the_edge: enforced.ForwardingPolicy
    """The edge rules and domains alone, with hosts known by their labels."""

    def ecn_users(self, name: str) -> set[str]:
        """Give the congestion controls that see the ECN marks of the class `name`."""
        return self._ecn_users[name]

    @functools.cached_property
    def _ecn_users(self) -> dict[str, set[str]]:
        found = defaultdict(set)
        for sender, cc in self.ecn_cc_of.items():
            for name in self.data_classes[sender]:
                found[name].add(cc)
        return found

    @property
    def in_use(self) -> set[str]:
        """The classes that any sender's packets, or CNPs, are in."""
        own = {name for sender in self.class_of for name in self.all_of(sender)}
        return own | {self.cnp_class} if self.cnp_class else own

    def all_of(self, sender: str) -> set[str]:
        """Give every class that a sender's data or replies are in, in its NIC or in a switch."""
        return {self.class_of[sender], *self.data_classes[sender], *self.reply_classes[sender]}


def dscps(scenario: Scenario) -> dict[str, int]:
    """Give the DSCP of each sender.

    Hosts keep one DSCP for the whole run: that of the first policy that has the sender's class.
    """
    found = {}
    for name, workload in scenario.senders.items():
        named = workload.traffic_class or DEFAULT_CLASS
        known = [p.classes[named] for p in scenario.policies.values() if named in p.classes]
        if workload.dscp is not None:
            found[name] = workload.dscp
        elif known or workload.traffic_class:
            found[name] = (known or [_default(scenario.policy)])[0].dscp[0]
        else:
            found[name] = 0
    return found


def _default(policy: Policy) -> TrafficClass:
    if DEFAULT_CLASS in policy.classes:
        return policy.classes[DEFAULT_CLASS]
    unlisted = [dscp for dscp in range(64) if policy.class_of(dscp) == DEFAULT_CLASS]
    return TrafficClass(dscp=unlisted[:1] or [0])


def assign(scenario: Scenario, dscp_of: dict[str, int], warnings: list[str]) -> Classes:
    """Put each sender into the policy's classes, and add a `default` class if traffic needs one."""
    policy, at_the_edge = scenario.policy, edge.rules(scenario)
    classes, default = dict(policy.classes), _default(policy)
    data, replies, cnps = _after_the_edge(scenario, at_the_edge, dscp_of, warnings)
    class_with = functools.cache(policy.class_of)
    class_of = {name: class_with(dscp) for name, dscp in dscp_of.items()}
    data_classes, reply_classes = (
        {name: list(dict.fromkeys(map(class_with, own))) for name, own in each.items()}
        for each in (data, replies)
    )
    for name, workload in scenario.senders.items():
        named = workload.traffic_class or DEFAULT_CLASS
        fell = named != DEFAULT_CLASS and {class_of[name], *data_classes[name]} == {DEFAULT_CLASS}
        if fell and len({*classes, DEFAULT_CLASS}) > 1:
            warnings.append(
                f"{name} names the class '{named}', but its traffic falls to 'default'."
            )

    draw_cnps = [
        name
        for name, sender in scenario.senders.items()
        if sender.draws_cnps and sender.ecn
        if any(classes.get(own, default).marks for own in data_classes[name])
    ]
    sent = {name: [dscp_of[name], *data[name], *replies[name]] for name in dscp_of}
    sent["CNPs"] = [dscp for name in draw_cnps for dscp in (CNP_DSCP, *cnps[name])]
    strays = [
        f"{name} (DSCP {dscp})"
        for name, own in sent.items()
        for dscp in dict.fromkeys(own)
        if class_with(dscp) == DEFAULT_CLASS
    ]
    if DEFAULT_CLASS not in classes and strays:
        if len(classes) == MOST_CLASSES:
            raise Problem(
                ("policy", "classes"),
                "some traffic is in none of the 8 classes",
                "Name one of them default.",
            )
        classes[DEFAULT_CLASS] = default
        warnings.append(
            f"No class of the policy takes {' or '.join(strays)}, so a class 'default' was added, "
            "with weight 1 and an even share of the unclaimed buffer."
        )
    found = Classes(
        by_name=classes,
        dscp_of=dscp_of,
        class_of=class_of,
        data_classes=data_classes,
        reply_classes=reply_classes,
        cnp_class=policy.class_of(CNP_DSCP) if draw_cnps else None,
        ecn_cc_of={name: entry.cc for name, entry in scenario.senders.items() if entry.ecn},
        at_the_edge=at_the_edge,
    )
    _check_flow_control(scenario, found, warnings)
    return found


def _after_the_edge(
    scenario: Scenario,
    policy: enforced.ForwardingPolicy,
    dscp_of: dict[str, int],
    warnings: list[str],
) -> list[dict[str, list[int]]]:
    """By sender, the DSCPs of its data, of its replies and of its CNPs."""
    seen: list[dict[str, dict[int, None]]] = [defaultdict(dict) for _ in range(3)]
    used: set[int | None] = set()
    matters = policy.edge or policy.domains
    for sender, exchange in edge.exchanges(scenario, policy, dscp_of) if matters else ():
        packets = (*exchange, exchange.cnps)[: 3 if scenario.senders[sender].draws_cnps else 2]
        for own, packet in zip(seen, packets, strict=False):
            own[sender][policy.dscp_of(packet)] = None
            used.add(policy.rule_for(packet))
        if not policy.joins(*exchange.data[:2]):
            one, other = sorted("/".join(policy.domains_of(end)) for end in exchange.data[:2])
            warnings.append(f"{sender} spans the domains {one} and {other}, which cannot talk.")
    warnings += (
        f"No workload matches edge rule {number}."
        for number in range(len(policy.edge))
        if number not in used and not scenario.programs
    )
    unchanged = dscp_of, dscp_of, dict.fromkeys(dscp_of, CNP_DSCP)
    return [
        {name: list(own[name] or [dscp]) for name, dscp in sent.items()}
        for own, sent in zip(seen, unchanged, strict=True)
    ]


def _check_flow_control(scenario: Scenario, classes: Classes, warnings: list[str]) -> None:
    """Refuse or warn of re-marking that defeats credits or PFC.

    A switch holds back a class by its own number, which the NIC must be sending in.
    """
    for sender, own in classes.class_of.items():
        zones = {zone for pair in scenario.zones(sender.partition(".")[0]) for zone in pair}
        for name in sorted(classes.all_of(sender) - {own}):
            moved = f"{sender} leaves its NIC in class '{own}' and is re-marked into '{name}'"
            if any(scenario.sites[zone.site].flow_control for zone in zones):
                cause = f"{moved}, so its credits would never come back"
                raise Problem(("policy", "edge"), cause, f"Give it class: {name}.")
            if classes.by_name[name].on("leaf").pfc:
                warnings.append(f"{moved}, so pauses do not stop it and packets may be lost.")
