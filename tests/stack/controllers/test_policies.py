"""What the controller enforces: edge rules, pins, domains, and a change of policy."""

import pytest

from tests.scenarios import EXPERIMENTS, dumbbell, flow, one_site, workload

TCP = {"transport": "tcp", "cc": "reno"}


def sent(result, name):
    """The packets of one class, by each port that carried any."""
    queues = result.queues
    return queues[(queues["class"] == name) & (queues["packets"] > 0)].set_index("port")["packets"]


def counted(result, kind):
    return {
        (r["policy"], r["name"]): r["packets"] for r in result.summary["rules"] if r["kind"] == kind
    }


def test_a_strict_class_keeps_its_latency_under_a_flood(run):
    classes = {"urgent": {"dscp": 46, "strict": True}, "default": {"dscp": 0}}
    probe = flow("east/2", "west/1", until="flood", period="10us") | {"kind": "probe"}
    workloads = {
        "flood": flow("east/0-1/0", duration="1ms", cc="none"),
        "w": probe | {"class": "urgent"},
        "behind": probe,
    }
    result = run(dumbbell(workloads, senders=3, receivers=2, classes=classes))
    idle, loaded = (workload(result)[state]["round_trip_s"]["max"] for state in ("idle", "loaded"))
    frame_s = 4238 * 8 / 400e9
    assert loaded <= idle + frame_s
    assert workload(result, "behind")["loaded"]["round_trip_s"]["p50"] > 2 * idle


@pytest.mark.parametrize("controller", ["os-ken", "ryu"])
def test_edge_rules_re_mark_by_address_port_and_dscp_and_count_what_they_took(run, controller):
    classes = {"gold": {"dscp": 26}, "storage": {"dscp": 10}, "default": {"dscp": 0}}
    edge = [
        {"from": "east/0", "to": "west", "protocol": "roce", "remark": "gold"},
        {"port": 2049, "remark": "storage"},
        {"dscp": 26, "remark": 0},  # nobody else may claim gold
    ]
    workloads = {
        "trusted": flow("east/0", size="40960B", cc="none"),
        "cheat": flow("east/1", size="20480B", cc="none", dscp=26, roce={"ack_every": 10**9}),
        "files": flow("east/*", size="1MB", tcp={"port": 2049, "sockets": 2}, **TCP),
    }
    policy = {"classes": classes, "edge": edge}
    result = run(dumbbell(workloads, senders=2, policy=policy), controller=controller)

    link = {name: sent(result, name)["east/switch0>west/switch0 (link/0)"] for name in classes}
    files = result.flows.query("workload == 'files'")["data_packets"].sum()
    assert link == {"gold": 10, "default": 5, "storage": files}
    assert list(result.flows["class"]) == ["gold", "default", "storage", "storage"]
    assert counted(result, "edge")[0, "0"] == 10
    assert counted(result, "edge")[0, "2"] == 5 + 1  # and its ACK
    by_class = result.rules.query("kind == 'class' and switch == 'east/switch0'")
    assert (
        by_class["packets"].sum() == result.links.query("to == 'east/switch0'")["delivered"].sum()
    )


def planes_and_circuits(workloads, fallback, **top):
    site = {"fabric": "flat", "servers": 2, "nic": "400Gbps", "planes": 2, "spines": 2}
    pin = {"planes": 1, "circuits": ["link/0", "link/2"], "fallback": fallback}
    classes = {"held": {"dscp": 26, "pin": pin}, "default": {"dscp": 0}}
    scenario = dumbbell(workloads, classes=classes, dci={"circuits": 3}, **top)
    return scenario | {"sites": {"east": site, "west": site}}


def test_a_pinned_class_puts_no_byte_on_other_paths(run):
    ways = {"spray": {"roce": {"spray": True}}, "many": {"roce": {"queue_pairs": 8}}, "tcp": TCP}
    workloads = {
        f"{name}_{way}": flow("east/*", "west/*", size="1MB", **keys, **{"class": name})
        for way, keys in ways.items()
        for name in ("held", "default")
    }
    workloads["remarked"] = flow(size="1MB", tcp={"port": 80, "sockets": 3}, **TCP)
    edge = [{"port": 80, "remark": "held"}]
    result = run(planes_and_circuits(workloads, "any"), set={"policy.edge": edge})
    held, free = (" ".join(sent(result, name).index) for name in ("held", "default"))
    for path in ("plane0", "link/1"):
        assert path in free
        assert path not in held
    assert all(path in held for path in ("link/0", "link/2", "plane1/spine0", "plane1/spine1"))


@pytest.mark.parametrize("part", ["east/plane1", "dci/link/0"])
def test_a_pin_falls_back_only_if_it_says_so(run, part):
    workloads = {"w": flow(size="20MB", roce={"retries": 3}, **{"class": "held"})}
    events = [{"at": "100us", "fail": part}, {"at": "100us", "fail": "dci/link/2"}]
    top = {"events": events, "detection": "100us", "scale": {"shrink": 4}}
    moved = run(planes_and_circuits(workloads, "any", **top))
    assert ("plane0" if "plane" in part else "link/1") in " ".join(sent(moved, "held").index)

    stuck = run(planes_and_circuits(workloads, "none", **top), status="failed")
    assert not any("plane0" in port or "link/1" in port for port in sent(stuck, "held").index)
    assert workload(stuck)["unreachable"][0]["to"] == "west/0/0"


def test_an_isolated_domain_receives_nothing(run):
    domains = {"a": ["east/0", "east/1"], "b": ["east/2", "east/1"]}
    workloads = {
        "inside": flow("east/0", "east/1", size="40960B"),
        "across": flow("east/0", "east/2", size="40960B", roce={"retries": 1}),
        "tcp": flow("east/0", "east/2", size="1MB", **TCP),
        "unlisted": flow("east/3", "east/2", size="4096B", roce={"retries": 1}),
    }
    policy = {"classes": {"default": {"dscp": 0}}, "domains": domains}
    scenario = one_site(workloads, fabric="flat", servers=4) | {"policy": policy}
    result = run(scenario, status="failed")

    assert result.links.query("to == 'east/2/0'")["sent"].sum() == 0
    assert workload(result, "inside")["completed"]
    for name in ("across", "tcp", "unlisted"):
        assert "domains keep them apart" in workload(result, name)["failure"]
    tried = result.flows.set_index("workload")["data_packets"]
    assert counted(result, "blocked") == {
        (0, "a"): tried["across"],
        (0, "(none)"): tried["unlisted"],
    }
    assert result.summary["packets"]["blocked"] == tried["across"] + tried["unlisted"] > 10


def test_a_new_policy_takes_effect_at_its_time(run):
    def policy(weight, **more):
        return {"classes": {"gold": {"dscp": 26, "weight": weight}, "default": {"dscp": 0}}, **more}

    keys = {
        "duration": "4ms",
        "cc": "none",
        "roce": {"recovery": "selective_repeat", "window": "6MB"},
    }
    workloads = {"w": flow(**keys, **{"class": "gold"}), "other": flow("east/1", "west/1", **keys)}
    events = [
        {"at": "1ms", "policy": policy(3)},
        {"at": "2ms", "policy": policy(1 / 3)},
        {"at": "3ms", "policy": policy(1, domains={"alone": "east/1"})},
    ]
    top = {"events": events, "warmup": "300us", "scale": {"shrink": 4}}
    result = run(dumbbell(workloads, senders=2, receivers=2, dci={"distance": "1km"}, **top))

    samples = result.queue_samples.query("port.str.startswith('east/switch0>west')")
    totals = samples.pivot(index="time_s", columns="class", values="bytes").ffill().fillna(0)

    def golds_share(start_s):
        gained = totals.asof(start_s + 0.95e-3) - totals.asof(start_s + 0.45e-3)
        return gained["gold"] / gained.sum()

    shares = [golds_share(ms / 1000) for ms in range(4)]
    assert shares == pytest.approx([0, 0.75, 0.25, 1], abs=0.01)
    assert all(event["rerouted_s"] < 20e-6 for event in result.summary["events"])
    assert result.summary["packets"]["blocked"] > 0


def test_separate_paths_spare_the_job_the_checkpoint(run):
    changes = {"dci.metro.circuits": 2, "scale.shrink": 32, "workloads.gradients.start": "2ms"}
    policy = EXPERIMENTS / "policies/separate-paths.yaml"
    queues = run(EXPERIMENTS / "checkpoint-storm.yaml", policy=policy, set=changes).queues
    used = queues[queues["dci"].notna() & (queues["packets"] > 0) & (queues["class"] != "cnp")]
    assert set(zip(used["class"], used["circuit"], strict=True)) == {
        ("collective", 0),
        ("default", 1),
    }


def test_blocked_frames_are_counted_on_a_switch_with_a_smaller_mtu_on_its_dci(run):
    workloads = {"w": flow(to="east/1", size="40960B", roce={"retries": 1})}
    policy = {"classes": {"default": {"dscp": 0}}, "domains": {"alone": "east/1"}}
    result = run(dumbbell(workloads, senders=2, dci={"mtu": 1500}, policy=policy), status="failed")
    assert result.summary["packets"]["blocked"] == result.summary["data_packets"] > 0
