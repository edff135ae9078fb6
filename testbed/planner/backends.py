"""What only our own qdisc can do."""

from collections.abc import Iterator

from testbed.scenario.model import Scenario
from testbed.scenario.policy import Ecn
from testbed.scenario.problems import KeyPath, Problem


def beyond_stock(scenario: Scenario) -> list[str]:
    """The keys in use that stock qdiscs cannot honour. Raises a Problem if those were asked for."""
    keys = list(_keys(scenario))
    if keys and scenario.queues == "stock":
        cause = f"stock Linux queues cannot do {'.'.join(map(str, keys[0]))}"
        raise Problem(("queues",), cause, "Use queues: switch, or remove that key.")
    return [".".join(map(str, key)) for key in keys]


def _keys(scenario: Scenario) -> Iterator[KeyPath]:
    yield from list(scenario.policies)[1:]
    blocks: list[tuple[KeyPath, object]] = [(("policy",), scenario.policy)]
    blocks += ((("dci", name), dci) for name, dci in scenario.dci.items())
    for name, site in scenario.sites.items():
        blocks += [(("sites", name), site), (("sites", name, "border"), site.border)]
    for name, entry in scenario.policy.classes.items():
        path = ("policy", "classes", name)
        blocks += [(path, entry), ((*path, "dci"), entry.dci)]
    for at, block in blocks:
        for key in ("shared_buffer", "flow_control", "pfc", "wred"):
            if getattr(block, key, None) not in (None, "off") and getattr(block, key):
                yield *at, key
        if isinstance(ecn := getattr(block, "ecn", None), Ecn) and ecn.at == "dequeue":
            yield *at, "ecn", "at"
