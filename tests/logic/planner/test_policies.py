"""Planning edge rules, pins, domains and changes of policy."""

import pandas as pd
import pytest

import testbed
from testbed.batch import untouched
from testbed.planner.build import build
from testbed.runner import check
from testbed.scenario.load import Draft, dump
from tests.scenarios import dumbbell, flow

SITE = {"fabric": "flat", "servers": 2, "gpus": 2, "nic": "400G", "planes": 2}
CLASSES = {"gold": {"dscp": 26}, "default": {"dscp": 0}}
BASE = dumbbell({"w": flow(size="1MB", **{"class": "gold"})}, classes=CLASSES, dci={"circuits": 2})
BASE["sites"] = {"east": SITE, "west": SITE}
PIN = "policy.classes.gold.pin"


def later(**policy):
    return {"events": [{"at": "1ms", "policy": {"classes": CLASSES} | policy}]}


@pytest.mark.parametrize(
    ("changes", "cause"),
    [
        ({PIN: {"planes": 0}}, "'fallback' is missing"),
        ({PIN: {"fallback": "any"}}, "names no path"),
        ({PIN: {"planes": 2, "fallback": "any"}}, "no site has a plane 2"),
        ({PIN: {"circuits": "link/2", "fallback": "any"}}, "no circuit link/2"),
        ({PIN: {"circuits": "metro", "fallback": "any"}}, "no DCI 'metro'"),
        ({"policy.edge": [{"remark": "gol"}]}, "no class 'gol'"),
        ({"policy.edge": [{"remark": 64}]}, "0 to 63"),
        ({"policy.edge": [{"from": "east/2", "remark": 0}]}, "edge.0.from.*only 2"),
        ({"policy.edge": [{"protocol": "roce", "port": 1, "remark": 0}]}, "always UDP port 4791"),
        ({"policy.edge": [{"remark": 0}], "sites.east.flow_control": "credits"}, "never come back"),
        ({"policy.domains": {"a": "east/0/0"}, "sites.east.scale_up": "1T"}, "split east/0"),
        (later(classes={"gold": {"dscp": 26, "pfc": True}}), "PFC cannot be turned on"),
        (later(shared_buffer="30MB"), "join or leave a pool"),
        (later(classes={f"c{n}": {"dscp": n} for n in range(7)}), "9 classes between them"),
        (later(edge=[{"to": "north", "remark": 0}]), "events.0.policy.edge.0.to.*no site"),
        (later() | {"queues": "stock"}, "stock"),
    ],
)
def test_what_cannot_be_enforced_is_refused(changes, cause):
    with pytest.raises(testbed.InputError, match=cause):
        testbed.check(BASE, set=changes)


@pytest.mark.parametrize(
    ("changes", "warning"),
    [
        ({PIN: {"planes": [0, 1], "fallback": "any"}}, "rules out no path"),
        ({"policy.edge": [{"port": 80, "remark": 0}]}, "No workload matches edge rule 0"),
        ({"policy.domains": {"a": "east"}}, "spans the domains (none) and a"),
        (later(domains={"a": "east"}), "Under the policy of events.0: w spans"),
        ({"policy.edge": [{"remark": 0}], "policy.classes.default.pfc": True}, "pauses do not"),
    ],
)
def test_what_will_not_do_as_it_seems_draws_a_warning(changes, warning):
    assert warning in " ".join(testbed.check(BASE, set=changes))


def test_the_resolved_scenario_holds_every_policy_and_plans_the_same(tmp_path):
    (tmp_path / "next.yaml").write_text(
        "classes: {gold: {dscp: 26, weight: 3}}\ndomains: {A: east}"
    )
    changes = {
        PIN: {"planes": 1, "circuits": [0, "dci/link/1"], "fallback": "NONE"},
        "policy.edge": [{"from": "east", "dscp": [1, 2], "protocol": "TCP", "remark": "gold"}],
        "events": [{"at": "1ms", "policy": str(tmp_path / "next.yaml")}],
    }
    first = check(Draft(BASE, changes))
    (tmp_path / "next.yaml").unlink()
    (tmp_path / "resolved.yaml").write_text(dump(first.scenario))
    again = check(Draft(tmp_path / "resolved.yaml"))
    assert build(again).configs == build(first).configs
    assert list(build(again).configs[1].policy.domains) == ["A", "(none)"]


def test_a_comparison_notices_rules_that_no_packet_met():
    changed = [("policy", "edge"), ("policy", "domains", "a")]
    (found,) = untouched.find(changed, pd.DataFrame(), pd.DataFrame({"kind": ["class", "edge"]}))
    assert found == "No traffic met policy.domains.a: no packet was blocked."
