"""Choosing a scenario's NIC, and finding its keys that only our kernel module can honour.

`planner.outline` and `interop.tc` call this.
"""

from collections.abc import Iterable, Iterator

from testbed.contract.connections import NicBackend
from testbed.contract.pace import Abilities
from testbed.planner import buffers
from testbed.planner.port_kinds import port_kinds
from testbed.scenario.model import Scenario
from testbed.scenario.policy import SETTINGS
from testbed.scenario.problems import KeyPath, Problem

_OF_SWITCHES = ("shared_buffer", "flow_control")
_DEEPEST_STOCK_BYTES = 2**31 - 1  # stock qdiscs count a queue's bytes in 32 bits


def beyond_stock(scenario: Scenario) -> list[str]:
    """List the keys in use that stock qdiscs cannot honour.

    Raises a Problem if there are any and the scenario asks for `queues: stock`.
    """
    keys, deep = list(_keys(scenario)), list(_too_deep(scenario))
    if deep and scenario.queues == "stock":
        cause = "a stock Linux queue holds at most 2 GB"
        raise Problem(deep[0], cause, "Use queues: switch, or raise scale.shrink.")
    if keys and scenario.queues == "stock":
        cause = f"stock Linux queues cannot do {'.'.join(map(str, keys[0]))}"
        raise Problem(("queues",), cause, "Use queues: switch, or remove that key.")
    named = [".".join(map(str, key)) for key in keys]
    return named + [f"{'.'.join(map(str, key))} above 2 GB" for key in deep]


def _too_deep(scenario: Scenario) -> Iterable[KeyPath]:
    found = (buffers.of_port(scenario, kind) for kind in port_kinds(scenario))
    deepest = _DEEPEST_STOCK_BYTES * scenario.scale.shrink
    return {each.key: None for each in found if each.size_bytes > deepest and not each.shared}


def nic_backend(scenario: Scenario, kernel: Abilities, warnings: list[str]) -> NicBackend:
    """Choose the kernel's NIC, unless something needs the Python one. Refuse a forced misfit."""
    needs_python = ["queues: stock"] * (scenario.queues == "stock")
    needs_python += (f"cc: {control.kind.name}" for control in scenario.controls.values())
    if uet := _speakers_of_uet(scenario):
        others = needs_python + ["nic_backend: python"] * (scenario.nic_backend == "python")
        others += ["scale.batch"] * bool(scenario.scale.batch and not scenario.nic_backend)
        if others:
            cause = f"only the kernel's NIC speaks uet, and {others[0]} needs the Python NIC"
            raise Problem(uet[0], cause, "Remove one of the two.")
    if scenario.nic_backend == "kernel" and needs_python:
        cause = f"{needs_python[0]} needs the Python NIC"
        raise Problem(("nic_backend",), cause, "Use nic_backend: python, or leave it out.")
    if scenario.nic_backend == "kernel" and scenario.scale.batch:
        warnings.append("scale.batch has no effect on the kernel's NIC, which has no batches.")
    suits_python = needs_python or scenario.scale.batch or not kernel.module
    return scenario.nic_backend or ("python" if suits_python and not uet else "kernel")


def _speakers_of_uet(scenario: Scenario) -> list[KeyPath]:
    senders = scenario.senders.items()
    return [("workloads", *name.split("."), "transport") for name, own in senders if own.uet]


def _keys(scenario: Scenario) -> Iterator[KeyPath]:
    yield from list(scenario.policies)[1:]
    yield from _speakers_of_uet(scenario)[:1]
    blocks: list[tuple[KeyPath, object]] = [(("policy",), scenario.policy)]
    blocks += ((("dci", name), dci) for name, dci in scenario.dci.items())
    for name, site in scenario.sites.items():
        blocks += [(("sites", name), site), (("sites", name, "border"), site.border)]
        yield from [("sites", name, "routing")] * site.adapts
    for at, block in blocks:
        yield from ((*at, key) for key in _OF_SWITCHES if getattr(block, key, None))
    for name, entry in scenario.policy.classes.items():
        path = ("policy", "classes", name)
        for at, treatment in ((path, entry), *(((*path, k), b) for k, b in entry.blocks.items())):
            for key, setting in SETTINGS.items():
                value = getattr(treatment, key, None)
                if value and value != "off" and (inner := setting.beyond_stock(value)) is not None:
                    yield *at, key, *inner
