"""The diagnosis, against faults that were planted and delays that are known."""

import pytest

from tests.faults import ECN, HEALTHY, PLANTED, RING, SHRUNK
from tests.scenarios import NIC_BPS, ROCE_EFFICIENCY, dumbbell, flow, one_site, workload

DCI = "east/switch0>west/switch0 (link/0)"
NAMED = {
    "oversubscription": {"port": ">east/spine0"},  # all four leaves are alike
    "ecmp_collision": {"port": "east/spine"},
    "slow_rank": {"rank": "2"},
    "competing_workload": {"port": DCI, "class": "default", "workload": "checkpoint"},
    "shallow_buffer": {"port": DCI, "class": "default"},
    "failure": {"text": "fail east/plane1"},
}


def diagnosis(result, name="w"):
    entry = result.summary["diagnosis"][name]
    times = result.iterations.query("workload == @name")["time_s"]
    slowest_s = times.max() if len(times) else entry["time_s"]
    assert sum(entry["parts_s"].values()) == pytest.approx(slowest_s, rel=0.05)
    assert min(entry["parts_s"].values()) >= 0
    return entry


def causes(entry):
    return [finding["cause"] for finding in entry["findings"]]


def helps(run, scenario, entry):
    """The advice must win back a third of what the finding cost."""
    first = entry["findings"][0]
    after = diagnosis(run(scenario, set=first["set"]))
    return entry["time_s"] - after["time_s"] > first["time_s"] / 3


@pytest.mark.parametrize("cause", PLANTED)
def test_a_planted_fault_is_named_first_and_the_advice_helps(run, cause):
    entry = diagnosis(run(PLANTED[cause]))
    assert causes(entry)[0] == cause
    for key, name in NAMED[cause].items():
        assert name in str(entry["findings"][0][key])
    assert helps(run, PLANTED[cause], entry)


@pytest.mark.parametrize("name", HEALTHY)
def test_a_healthy_run_raises_no_alarm(run, name):
    entry = diagnosis(run(HEALTHY[name]))
    assert entry["findings"] == []
    assert entry["sentence"].startswith("Nothing stands out")


def test_each_part_is_what_it_must_be(run):
    """Separate pairs of sites, in each of which one part has a value that can be worked out."""
    pfc = {"dscp": 3, "pfc": {"xoff": "500kB"}}
    sites = {f"s{n}": {"fabric": "single", "servers": 3, "nic": "400Gbps"} for n in range(5)}
    workloads = {
        "far": flow("s0/0", "s1/0", size="32MB"),
        "cut": flow("s0/1", "s1/1", size="7MB", start="2ms", roce={"window": "4MB"}),
        "paused": flow("s2/0-1/0", "s2/2", size="64MB", cc="none", **{"class": "lossless"}),
        "bulk": flow("s3/0-1/0", "s3/2", duration="1ms", cc="none", roce={"window": "2MB"}),
        "queued": flow("s3/0", "s3/2", size="32768B", start="500us", cc="none"),
        "lost": flow("s4/0", "s4/1", size="32768B", start="100us", roce={"timeout": "700us"}),
    }
    events = [{"at": "50us", "fail": "s4/1/0"}, {"at": "200us", "restore": "s4/1/0"}]
    scenario = dumbbell(workloads, classes={"lossless": pfc, "default": {"dscp": 0}}, events=events)
    link = {"between": ["s0", "s1"], "rate": "400Gbps", "distance": "100km"}
    result = run(scenario | {"sites": sites, "dci": {"link": link}, "scale": {"shrink": 8}})

    def parts(name):
        return diagnosis(result, name)["parts_s"]

    def sending_s(size):
        return size * 8 / NIC_BPS / ROCE_EFFICIENCY

    assert parts("far")["serialisation"] == pytest.approx(sending_s(32e6), rel=0.01)
    assert parts("far")["propagation"] == pytest.approx(502e-6, rel=0.001)
    assert parts("cut")["rate_cuts"] == pytest.approx(1004e-6 - sending_s(4e6), rel=0.03)
    assert parts("paused")["pauses"] == pytest.approx(sending_s(64e6), rel=0.03)
    assert parts("queued")["queueing"] == pytest.approx(sending_s(4e6), rel=0.15)
    assert parts("lost")["loss_recovery"] == pytest.approx(700e-6, rel=0.02)
    first = {name: causes(diagnosis(result, name))[:1] for name in workloads if name != "bulk"}
    assert first == {
        "far": [],
        "cut": ["window"],
        "paused": ["incast"],
        "queued": ["competing_workload"],
        "lost": ["failure"],
    }


def test_a_slight_degradation_is_not_blamed_for_the_congestion_on_its_port(run):
    incast = one_site(
        {"w": flow("east/1-3/0", "east/0", size="64MB", roce={"window": "2MB"})}, servers=4
    )
    events = [{"at": "0s", "degrade": "east/0/0", "rate": "90%"}]
    findings = diagnosis(run(incast | SHRUNK | {"events": events}))["findings"]
    assert [finding["cause"] for finding in findings] == ["incast", "failure"]
    assert findings[1]["share"] == pytest.approx(0.1, abs=0.02)


def test_a_stall_after_a_failure_that_is_a_timeout_gets_advice_that_helps(run):
    events = [{"at": "300us", "fail": "east/plane0"}]
    scenario = (
        one_site({"w": RING}, fabric="flat", servers=3, planes=2) | SHRUNK | {"events": events}
    )
    entry = diagnosis(run(scenario))
    assert causes(entry)[0] == "failure"
    assert helps(run, scenario, entry)


OTHERS = {
    "lossy_link": dumbbell({"w": flow(size="256MB")}, dci={"distance": "80km", "loss": "0.005%"}),
    "slow_dci": dumbbell({"w": flow(size="64MB", roce={"window": "4MB"})}, dci={"rate": "100Gbps"}),
    "overflow": dumbbell({"w": flow("east/*", size="64MB")}, senders=3, dci={"buffer": "2bdp"}),
    "early_marking": dumbbell(
        {"w": flow("east/*", "west/*", size="128MB")},
        senders=2,
        receivers=2,
        dci={"distance": "40km", "buffer": "4bdp"},
        classes=ECN,
    ),
}


@pytest.mark.parametrize("cause", OTHERS)
def test_other_causes_are_named_too_and_the_advice_helps(run, cause):
    entry = diagnosis(run(OTHERS[cause] | SHRUNK))
    assert causes(entry)[0] == cause
    assert helps(run, OTHERS[cause] | SHRUNK, entry)


@pytest.mark.parametrize("events", [[], [{"at": "10us", "fail": "east/plane0/spine1"}]])
def test_the_paths_table_says_where_the_bytes_really_went(run, events):
    ways = {"hashed": {"roce": {"queue_pairs": 4}}, "sprayed": {"roce": {"spray": True}}}
    ways |= {"tcp": {"transport": "tcp", "tcp": {"sockets": 2}}}
    workloads = {
        name: flow("east/0/*", "east/1/*", size="3MB", start="200us", **keys)
        for name, keys in ways.items()
    }
    scenario = one_site(workloads, fabric="flat", servers=2, gpus=2, planes=2, spines=3)
    result = run(scenario | {"events": events} | ({"detection": "50us"} if events else {}))
    paths = result.paths[result.paths["start_s"] == result.paths["start_s"].max()]
    sizes = result.flows.set_index("flow").eval("bytes / streams") * 4154 / 4096
    expected = (paths["share"] * paths["flow"].map(sizes)).groupby(paths["port"]).sum()
    sent = result.queues.set_index("port")["bytes"]
    uplinks = [port for port in sent.index if "leaf0>east/plane" in port]
    assert len(uplinks) == 6
    assert list(expected.reindex(uplinks, fill_value=0)) == pytest.approx(
        list(sent[uplinks]), rel=0.02
    )
    assert all(workload(result, name)["retransmits"] == 0 for name in ways)


RAILS = {
    "version": 2,
    "sites": {
        "east": {"fabric": "rail", "servers": 2, "gpus": 2, "nic": "400Gbps", "scale_up": "450GB/s"}
    },
}


@pytest.mark.parametrize("nic", ["kernel", "python"])
def test_waiting_for_a_route_is_no_rate_cut(run, nic):
    """The link is known to be down before the flow begins, so nothing is lost."""
    events = [{"at": "10us", "fail": "east/0/0"}, {"at": "250us", "restore": "east/0/0"}]
    job = flow("east/0/0", "east/1/0", size="1MB", start="100us")
    keys = {"workloads": {"w": job}, "events": events, "detection": "20us", "nic_backend": nic}
    entry = diagnosis(run(RAILS | keys))
    assert entry["parts_s"]["rate_cuts"] < 1e-6
    assert entry["parts_s"]["loss_recovery"] == pytest.approx((250 + 20 - 100) * 1e-6, rel=0.01)
    assert causes(entry) == ["failure"]


def test_a_relayed_timed_flow_is_held_up_at_the_nic_that_it_shares(run):
    ends = {"w": "east/0/0", "other": "east/0/1"}
    jobs = {
        name: {"kind": "flow", "from": source, "to": "east/1/1", "duration": "150us"}
        for name, source in ends.items()
    }
    first = diagnosis(run(RAILS | {"workloads": jobs}))["findings"][0]
    assert (first["workload"], first["port"]) == ("other", "east/0/1>east/leaf1")
    assert first["share"] == pytest.approx(0.5, abs=0.05)
