"""Which DSCP each workload sends with, and which class that puts it in."""

from dataclasses import dataclass

from testbed.scenario.model import Scenario
from testbed.scenario.policy import DEFAULT_CLASS, MOST_CLASSES, TrafficClass
from testbed.scenario.problems import Problem

CNP_DSCP = 48


@dataclass(frozen=True)
class Classes:
    by_name: dict[str, TrafficClass]
    """The policy's classes, and `default` if traffic needs it and the policy left it out."""
    dscp_of: dict[str, int]
    """By sender, like `class_of`."""
    class_of: dict[str, str]
    cnp_class: str | None
    """None if no workload sends congestion notices."""
    ecn_cc_of: dict[str, str]
    """The congestion control of each ECN-capable sender."""

    def ecn_users(self, name: str) -> set[str]:
        """The congestion controls that see this class's marks."""
        return {cc for workload, cc in self.ecn_cc_of.items() if self.class_of[workload] == name}


def assign(scenario: Scenario, warnings: list[str]) -> Classes:
    policy = scenario.policy
    classes = dict(policy.classes)
    unlisted = [dscp for dscp in range(64) if policy.class_of(dscp) == DEFAULT_CLASS]
    default = classes.get(DEFAULT_CLASS) or TrafficClass(dscp=unlisted[:1] or [0])

    dscp_of = {}
    for name, workload in scenario.senders.items():
        named = workload.traffic_class or DEFAULT_CLASS
        unmarked = not workload.traffic_class and DEFAULT_CLASS not in classes
        dscp_of[name] = 0 if unmarked else classes.get(named, default).dscp[0]
        if workload.dscp is not None:
            dscp_of[name] = workload.dscp
        fell = named != DEFAULT_CLASS and policy.class_of(dscp_of[name]) == DEFAULT_CLASS
        if fell and len({*classes, DEFAULT_CLASS}) > 1:
            warnings.append(
                f"{name} names the class '{named}', but its traffic falls to 'default'."
            )

    class_of = {name: policy.class_of(dscp) for name, dscp in dscp_of.items()}
    notified = any(
        sender.dcqcn and sender.ecn and classes.get(class_of[name], default).marks
        for name, sender in scenario.senders.items()
    )
    cnp_class = policy.class_of(CNP_DSCP) if notified else None
    if DEFAULT_CLASS not in classes and DEFAULT_CLASS in (*class_of.values(), cnp_class):
        if len(classes) == MOST_CLASSES:
            raise Problem(
                ("policy", "classes"),
                "some traffic is in none of the 8 classes",
                "Name one of them default.",
            )
        classes[DEFAULT_CLASS] = default
        strays = [f"{n} (DSCP {dscp_of[n]})" for n, c in class_of.items() if c == DEFAULT_CLASS]
        strays += [f"CNPs (DSCP {CNP_DSCP})"] if cnp_class == DEFAULT_CLASS else []
        warnings.append(
            f"No class of the policy takes {' or '.join(strays)}, so a class 'default' was added, "
            "with weight 1 and an even share of the unclaimed buffer."
        )
    ecn_cc_of = {name: entry.cc for name, entry in scenario.senders.items() if entry.ecn}
    return Classes(classes, dscp_of, class_of, cnp_class, ecn_cc_of)
