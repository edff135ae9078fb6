"""Placement, training programs, events, and the requests that cannot be met."""

import pytest

import testbed
from testbed.contract import graphs
from testbed.planner.build import build
from testbed.runner import check
from testbed.scenario.load import Draft, dump
from tests.scenarios import flow

SITE = {"fabric": "rail", "servers": 2, "gpus": 2, "nic": "400G", "planes": 2, "spines": 2}
RING = {"kind": "all_reduce", "size": "8MB"}
TRAINING = {"kind": "training", "model": "GPT-3 13B", "gpu": "H100"}
CLUSTER = {
    "version": 1,
    "sites": {
        "east": SITE | {"nodes": {"store": {"count": 2}}, "networks": {"front": {"nic": "100G"}}},
        "west": SITE,
    },
    "dci": {"metro": {"between": ["east", "west"], "rate": "400G", "distance": ["1km", "3km"]}},
    "workloads": {"w": RING},
}


def plan_of(**changes):
    return build(check(Draft(CLUSTER, {k.replace("__", "."): v for k, v in changes.items()})))


def placed(**workloads):
    ranks = Draft(CLUSTER, {"workloads": workloads}).validate().ranks
    return {name: " ".join(map(str, gpus)) for name, gpus in ranks.items()}


@pytest.mark.parametrize(
    ("keys", "gpus"),
    [
        ({"ranks": 3}, "east/0/0 east/0/1 east/1/0"),
        ({"ranks": 4, "placement": "scattered"}, "east/0/0 west/0/0 east/1/0 west/1/0"),
        ({"ranks": 2, "within": "west", "placement": "scattered"}, "west/0/0 west/1/0"),
        ({"ranks": ["west/1/1", "east/0/0"]}, "west/1/1 east/0/0"),
        ({"ranks": ["west/1/1", "east/0/0"], "placement": "packed"}, "east/0/0 west/1/1"),
    ],
)
def test_placement(keys, gpus):
    assert placed(w=RING | keys) == {"w": gpus}


def test_random_placement_follows_the_seed():
    def under(seed):
        changes = {"workloads.w.ranks": 4, "workloads.w.placement": "random"}
        return Draft(CLUSTER, changes, seed=seed).validate().ranks["w"]

    assert under(1) == under(1) != under(2)


def test_a_job_that_gives_a_number_takes_gpus_that_others_leave():
    jobs = placed(a=RING | {"ranks": 2}, b=RING | {"ranks": "east/0"}, c=RING | {"ranks": 2})
    assert (jobs["a"], jobs["c"]) == ("east/1/0 east/1/1", "west/0/0 west/0/1")


def compute_s(plan):
    return plan.scale.to_seconds(next(graphs.compute_times(plan.jobs[0], 1)))


def test_gpt3_13b_on_8192_h100s_computes_for_19_ms_and_sums_26_gb():
    plan = plan_of(
        workloads__w=TRAINING, sites__east__gpus_per_rank=512, sites__west__gpus_per_rank=1536
    )
    assert compute_s(plan) == pytest.approx(6 * 13e9 * 2e6 / 8192 / 989e12)
    sizes = [step.operation.size for step in plan.jobs[0].steps if step.operation]
    assert (len(sizes), sum(sizes)) == (40, 26e9)


@pytest.mark.parametrize(("stages", "microbatches"), [(2, 1), (4, 2), (4, 8), (8, 5)])
def test_a_pipelines_bubble_is_that_of_one_forward_one_backward(stages, microbatches):
    whole = compute_s(plan_of(workloads__w=TRAINING))
    pipeline = {"stages": stages, "microbatches": microbatches}
    piped = compute_s(plan_of(workloads__w=TRAINING | {"pipeline": pipeline}))
    assert piped / whole == pytest.approx((microbatches + stages - 1) / microbatches)


def test_a_dci_block_changes_only_what_crosses_sites_and_survives_being_resolved(tmp_path):
    job = RING | {"dscp": 26, "roce": {"retries": 3}, "dci": {"cc": "none"}}
    scenario = Draft(CLUSTER, {"workloads.w": job}).validate()
    inside, between = scenario.senders.values()
    assert (inside.cc, inside.ecn, between.cc, between.ecn) == ("dcqcn", True, "none", False)
    assert (between.dscp, between.roce.retries) == (26, 3)
    (tmp_path / "again.yaml").write_text(dump(scenario))
    assert Draft(tmp_path / "again.yaml").validate() == scenario


def test_each_circuit_has_its_own_length_and_so_its_own_bdp():
    plan = plan_of(dci__metro__buffer="1bdp")
    ports = [port for port in plan.ports if port.dci][::2]
    assert [plan.scale.to_seconds(port.wire.delay) for port in ports] == [5e-6, 15e-6]
    assert [port.queues[0].limit for port in ports] == [500e3, 1500e3]


@pytest.mark.parametrize(
    ("part", "links", "left"),
    [
        ("east/0/1/plane0", 1, 11 / 12),
        ("east/0/1", 2, 10 / 12),
        ("east/0", 5, 0.5),
        ("east/store", 4, 8 / 12),
        ("east/front", 2, 0),
        ("west/rail1", 8, 0.5),
        ("west/plane1/rail1", 4, 0.75),
        ("west/plane0", 10, 0.5),
        ("west/plane0/spine1", 3, 0.75),
        ("west/plane0/leaf0 <-> west/plane0/spine1", 1, 7 / 8),
        ("west/border0", 6, 0),
        ("dci/metro/1", 1, 0.5),
    ],
)
def test_what_a_failure_takes_down(part, links, left):
    (change,) = plan_of(events=[{"at": "1ms", "fail": part}]).changes
    assert (len(change.conditions), min(change.capacity_left.values())) == (2 * links, left)


def test_repairing_one_fault_leaves_another_that_overlaps_it():
    what = [("fail", "west/plane0"), ("fail", "west/0/0"), ("restore", "west/plane0")]
    what += [("fail", "dci/metro"), ("restore", "dci/metro/0")]
    events = [{"at": f"{at}ms", verb: part} for at, (verb, part) in enumerate(what)]
    assert plan_of(events=events).changes[-1].capacity_left == {"west/NICs": 0.75, "dci/metro": 0.5}


def test_a_later_degrade_of_the_same_part_replaces_the_earlier():
    events = [
        {"at": f"{share}ms", "degrade": "dci/metro", "rate": f"{share}%"} for share in (50, 80)
    ]
    assert plan_of(events=events).changes[1].capacity_left == {"dci/metro": 0.8}


def test_a_degrade_stretches_the_timeout_only_while_it_lasts():
    events = [
        {"at": "1s", "degrade": "dci/metro", "rate": "1G"},
        {"at": "2s", "restore": "dci/metro"},
    ]
    plain, slowed = (
        plan_of(events=each, scale__dilation=500, workloads__w=flow(size="1MB"))
        .streams[0]
        .transport
        for each in ([], events)
    )
    assert slowed.settings == plain.settings
    assert slowed.later_timeouts[0] > 50 * slowed.later_timeouts[1] == 50 * plain.settings.timeout


def graph(**step):
    return {"kind": "graph", "steps": {"a": {"compute": "1ms"}, "b": RING | step}}


def event(**keys):
    return [{"at": "1ms", **keys}]


@pytest.mark.parametrize(
    ("key", "value", "cause"),
    [
        ("workloads.w.ranks", 9, "9 ranks for 8 GPUs"),
        ("workloads.other", RING | {"ranks": 2}, "other jobs leave 0 GPUs free"),
        ("workloads.w.ranks", ["east/store"], "has no GPUs"),
        ("workloads.w.algorithm", "direct", "all_reduce has no algorithm 'direct'"),
        ("workloads.w.chunk", "10B", "more than 4096 chunks"),
        ("workloads.w.roce", {"spray": True, "recovery": "go-back-n"}, "takes for loss"),
        ("workloads.w.roce", {"window": "5kB"}, "less than one packet for each queue pair"),
        ("workloads.w", flow(size="1MB", iterations=2), "a key of all_gather"),
        ("workloads.w", flow(size="1MB", network="front"), "west has no network 'front'"),
        ("workloads.w", flow(to="east/0/1", size="1MB", network="front"), "server would send"),
        ("workloads.w", flow(to="east/stor", size="1MB"), "Did you mean 'store'"),
        ("workloads.w", TRAINING | {"model": "gpt4"}, "no preset 'gpt4'"),
        ("workloads.w", TRAINING | {"gpu": None}, "how long compute takes"),
        ("workloads.w", TRAINING | {"compute_per_layer": "1ms"}, "overrides it"),
        ("workloads.w", TRAINING | {"pipeline": {"stages": 3}}, "8 ranks do not divide into 3"),
        ("workloads.w", TRAINING | {"slow": {"rank": 8, "factor": 2}}, "no rank 8"),
        ("workloads.w", TRAINING | {"bucket": "1kB"}, "more than 100000 steps"),
        ("workloads.w", graph(after="b"), "does not come before"),
        ("workloads.w", graph(after="c"), "no step 'c'"),
        ("workloads.w", graph(groups=["0-3", "3-7"]), "listed twice"),
        ("workloads.w", graph(ranks=[0, 2], per="server"), "would have one rank"),
        ("dci", "null", "no DCI leads from east to west"),
        ("dci.metro.network", "front", "west has no network 'front'"),
        ("dci.metro.circuits", 3, "2 distances for 3 circuits"),
        ("dci.metro.mtu", 9000, "hosts have an MTU of 4200"),
        ("dci.metro.limit", {"rate": "400G", "burst": "1MB"}, "no effect"),
        ("dci.metro.limit", {"rate": "100G", "burst": "1kB"}, "less than two frames"),
        ("sites.west.rail_hop", True, "needs a rail fabric and a scale-up domain"),
        ("sites.west.nodes", {"plane0": {"count": 1}}, "already names another part"),
        ("events", event(fail="dci/metro/2"), "there is no 'dci/metro/2'.* dci/metro/1"),
        ("events", event(fail="east/plane2"), "there is no 'east/plane2'"),
        ("events", event(fail="east/plane0/leaf0>east/plane1/spine0"), "there is no"),
        ("events", event(restore="east/0"), "nothing is wrong with 'east/0' at 1 ms"),
        ("events", event(degrade="east/0/0", rate="500G"), "above the link's own 400 Gbps"),
        ("events", event(degrade="east/0"), "nothing says how"),
        ("events", event(fail=["east/0", "east/1"]), "an event for each"),
        ("dci.metro.encryption", "ipsec", "macsec"),
        ("events.0.at", "1ms", "events"),
    ],
)
def test_an_impossible_request_is_refused(key, value, cause):
    with pytest.raises(testbed.InputError, match=cause):
        testbed.check(CLUSTER, set={key: value})


@pytest.mark.parametrize(
    ("key", "value", "warning"),
    [
        ("workloads.w", RING | {"ranks": "east", "dci": {"cc": "none"}}, "dci block has no effect"),
        ("workloads.w.dcqcn.min_rate", "800G", "DCQCN has no effect"),
        ("policy.classes.default.cap", "8Tbps", "above every link's rate"),
        ("policy.classes", {"gold": {"dscp": 26}}, r"takes w (DSCP 0), so"),
        ("events", event(degrade="east/0", rate="100%"), "changes nothing"),
        ("workloads.w", TRAINING, "sends 87 million packets or more"),
        ("detection", "5ms", "No event fails anything"),
        ("sites.west.host_bus", "1600G", "host_bus"),
        ("sites.east.gpus_per_rank", 8, "changes no time"),
    ],
)
def test_a_setting_that_does_nothing_here_draws_a_warning(key, value, warning):
    assert any(warning in text for text in testbed.check(CLUSTER, set={key: value}))
