"""How the diagnosis shares out the time, and whose interests its advice weighs."""

import pytest

from tests.scenarios import EXPERIMENTS, ROCE_EFFICIENCY, dumbbell, flow, one_site
from tests.stack.invariants import violations

LATE_MARKS = {
    "cnp": {"dscp": 48, "strict": True, "buffer": "2%"},
    "default": {"dscp": 0, "dci": {"ecn": {"min": "90MB", "max": "180MB", "probability": "20%"}}},
}
CROWD = dumbbell(
    {"w": flow("east/*", "west/*", size="1GB")},
    senders=8,
    receivers=8,
    dci={"rate": "800Gbps", "distance": "120km", "buffer": "300MB"},
    classes=LATE_MARKS,
    scale={"shrink": 64},
)
NEEDED_S = 8 * 8e9 / 800e9 / ROCE_EFFICIENCY


def test_no_fault_is_blamed_for_the_time_that_the_bytes_need(run):
    entry = run(CROWD).summary["diagnosis"]["w"]
    (finding,) = entry["findings"]
    assert finding["cause"] == "overflow"
    assert finding["time_s"] <= entry["time_s"] - NEEDED_S
    assert entry["parts_s"]["serialisation"] == pytest.approx(NEEDED_S, rel=0.01)


@pytest.mark.parametrize(("window", "cause"), [("33.4MB", "early_marking"), ("10MB", "window")])
def test_a_link_with_room_to_spare_is_not_blamed_but_what_holds_senders_back(run, window, cause):
    scenario = CROWD | {"workloads": {"w": CROWD["workloads"]["w"] | {"roce": {"window": window}}}}
    entry = run(scenario).summary["diagnosis"]["w"]
    (finding,) = entry["findings"]
    assert finding["cause"] == cause
    after = run(scenario, set=finding["set"]).summary["workloads"]["w"]["time_s"]
    assert after < entry["time_s"] - finding["time_s"] / 3


def test_requests_that_overtake_each_other_add_up(run):
    keys = {"requests_per_second": 100_000, "response": "80kB", "count": 30, "service": "5us"}
    serving = {"w": flow("east/0/0", "east/1/0", kind="serving", **keys)}
    scenario = one_site(serving, fabric="flat", servers=2, nic="100Gbps", planes=2)
    entry = run(scenario).summary["diagnosis"]["w"]
    assert sum(entry["parts_s"].values()) == pytest.approx(entry["time_s"], rel=1e-6)


def test_timeouts_are_named_and_a_rival_that_had_ended_is_not_blamed_for_them(run):
    """The early flow empties the provider's bucket, so the tail of w is lost again and again."""
    early = flow("east/1", size="4MB", cc="none", roce={"window": "1MB", "timeout": "300us"})
    late = flow(size="4MB", start="70us", roce={"timeout": "5ms", "retransmission": "fixed"})
    limit = {"rate": "2Gbps", "burst": "6MB"}
    scenario = dumbbell(
        {"early": early, "w": late}, senders=2, dci={"distance": "1km", "limit": limit}
    )
    result = run(scenario)
    timeouts = result.summary["workloads"]["w"]["timeouts"]
    first, *others = result.summary["diagnosis"]["w"]["findings"]
    assert timeouts >= 2
    assert (first["cause"], first["share"] > 0.9, others) == ("timeout", True, [])
    assert f"{timeouts} timeouts of " in first["text"]
    assert violations(scenario, result) == []


def test_a_checkpoint_is_not_put_ahead_of_the_gradients(run):
    diagnosis = run(EXPERIMENTS / "checkpoint-storm.yaml").summary["diagnosis"]
    of_checkpoint, of_gradients = (
        next(f for f in diagnosis[name]["findings"] if f["cause"] == "competing_workload")
        for name in ("checkpoint", "gradients")
    )
    assert "could cost gradients" in of_checkpoint["advice"]
    assert not any("policy" in key for key in of_checkpoint["set"])
    assert "priority, which may hold up checkpoint by" in of_gradients["advice"]


def test_a_probes_goodput_leaves_out_what_it_sent_before_time_zero(run):
    probe = one_site({"w": flow("east/0", "east/1", kind="probe", count=20)}, servers=2)
    events = [{"at": "100us", "degrade": "east/0", "rate": "50%"}]
    (event,) = run(probe | {"events": events}).summary["events"]
    echoed_bps = 2 * 64 * 8 / 20e-6
    assert list(event["workloads"]["w"].values()) == pytest.approx([echoed_bps] * 2, rel=0.07)


def test_a_pipeline_waits_for_its_peers_and_its_queue_pairs_share_one_nic(run):
    pipeline = {"stages": 2, "microbatches": 2, "activations": "1MB"}
    keys = {"layers": 2, "compute_per_layer": "1200us", "gradients_per_layer": "1MB"}
    job = {"kind": "training", "pipeline": pipeline, "roce": {"queue_pairs": 16}, **keys}
    result = run(one_site({"w": job}, servers=4))
    assert result.sender_samples["rate_bps"].max() == 400e9
    messages = result.steps.query("not compute")
    assert messages["wait_s"].max() > 1e-3
    assert (messages["time_s"] - messages["wait_s"]).max() < 100e-6
    assert "waiting for a peer" in (result.directory / "report.html").read_text()


def test_of_two_equal_jobs_neither_is_told_to_go_first(run):
    jobs = {
        name: {"kind": "all_reduce", "size": "32MB", "ranks": [f"east/{n}", f"west/{n}"]}
        for n, name in enumerate("ab")
    }
    shared = dumbbell(jobs, senders=2, receivers=2, dci={"buffer": "64MB"}, scale={"shrink": 16})
    ahead = {"policy.classes.urgent": "{dscp: 26, strict: true}", "workloads.b.class": "urgent"}
    for changes, names in (({}, "ab"), (ahead, "a")):
        diagnosis = run(shared, set=changes).summary["diagnosis"]
        for name in names:
            assert diagnosis[name]["findings"][0]["set"] == {"dci.link.rate": "800Gbps"}


def test_a_strict_class_is_not_slowed_by_a_link_that_lower_classes_fill(run):
    tcp = {"transport": "tcp"}
    jobs = {"big": flow(size="100MB", **tcp)}
    jobs["w"] = flow("east/1", "west/1", size="10MB", start="2ms", dscp=26, **tcp)
    classes = {"urgent": {"dscp": 26, "strict": True}, "default": {"dscp": 0}}
    dci = {"rate": "100Gbps", "distance": "20km", "buffer": "32MB"}
    scenario = dumbbell(jobs, senders=2, receivers=2, nic="100Gbps", dci=dci, classes=classes)
    findings = run(scenario | {"scale": {"shrink": 16}}).summary["diagnosis"]["w"]["findings"]
    assert "slow_dci" not in [finding["cause"] for finding in findings]
