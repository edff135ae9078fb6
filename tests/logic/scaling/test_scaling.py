"""What is emulated of a large scenario, judged by the capacity plan of both."""

import pytest

import testbed
from testbed import runner
from testbed.capacity import demand, load, tiers
from testbed.capacity.placing import Placed
from testbed.planner import classes
from testbed.planner.outline import RAISE_SHRINK
from testbed.results.summary import Confirmation
from testbed.scaling import notes
from testbed.scaling.choice import gpus_of
from testbed.scenario.load import Draft

JOBS = {
    "ring": {"kind": "all_reduce", "size": "1GB", "algorithm": "ring"},
    "nvls": {"kind": "all_reduce", "size": "1GB", "nccl": {"algorithm": "nvls_tree"}},
    "mesh": {"kind": "all_to_all", "size": "100MB"},
    "ideal": {"kind": "all_gather", "size": "1GB", "library": "ideal", "channels": 8},
    "pipeline": {
        "kind": "training",
        "model": "llama3_8b",
        "layers": 2,
        "parallel": {"tp": 8, "pp": 2},
    },
}


def cluster(job="ring", gpus=32, site=None, **top):
    site = {"server": "dgx_h100", "servers": 8} | (site or {})
    link = {"between": ["east", "west"], "rate": "800Gbps", "distance": "50km", "circuits": 4}
    return {
        "version": 2,
        "scale": {"gpus": gpus, "shrink": 16},
        "sites": {"east": site, "west": site},
        "dci": {"wan": link | {"buffer": "2bdp"}},
        "workloads": {"job": JOBS[job]},
        **top,
    }


def busiest_s(scenario):
    known = classes.assign(scenario, classes.dscps(scenario), [])
    placed = Placed(scenario, known, tiers.of(scenario), "job", demand.of(scenario, "job"))
    return {key: each.least_time_s for key, each in load.of([placed]).items()}


@pytest.mark.thorough
@pytest.mark.parametrize("job", JOBS)
def test_each_tier_keeps_its_load(job):
    site = {"fabric": "flat", "spines": 4, "oversubscription": 4, "border": {"uplink": "1Tbps"}}
    smaller = runner.check(Draft(cluster(job, site=site))).scenario
    part, whole = busiest_s(smaller), busiest_s(smaller.as_written)
    assert gpus_of(smaller) == 32
    for (tier, way), time_s in whole.items():
        factor = smaller.stand_in.circuit_factors["wan"] if tier == "dci/wan" else 1
        if tier != "east/scale_up" != tier.replace("west", "east") or job in ("ring", "nvls"):
            assert part[tier, way] * factor == pytest.approx(time_s, rel=0.02), tier


def test_the_busiest_expert_keeps_its_load():
    experts = {"model": "qwen3_235b", "layers": 1, "parallel": {"ep": 64}, "expert_load": 3}
    scenario = cluster(workloads={"job": {"kind": "training", **experts}})
    planned = runner.check(Draft(scenario))
    step = next(s for s in planned.steps["job"] if s.operation and s.operation.algorithm.has_a_hub)
    call, whole, ranks = step.operation.nccl, step.operation.stands_for.call, len(step.groups[0])
    on_other_servers = ranks - planned.scenario.sites["east"].gpus
    into_its_nic = call.size_bytes / ranks * on_other_servers * call.network.inflation
    assert ranks < 64
    assert into_its_nic == pytest.approx(whole.size_bytes / 64 * 56 * whole.network.inflation)


def test_a_chosen_shrink_has_one_warning_of_a_kind_and_no_opposite_advice():
    small = "Each message is {} packets. Lower scale.shrink to {} or less."
    given = [small.format(3.9, 245), small.format(0.5, 31), f"It is long. {RAISE_SHRINK}"]
    strictest, long = notes.of_a_chosen_shrink(given)
    assert strictest == given[1]
    assert "smaller batch" in long


@pytest.mark.parametrize(("confirmed", "is_doubted"), [(0.98, False), (0.5, True)])
def test_a_large_move_is_not_confirmed(confirmed, is_doubted):
    move = {"first": 1, "confirmed": confirmed, "change": confirmed - 1}
    found = Confirmation(
        emulated_gpus=32, shrink=2, data_packets=1, trusted=True, metrics={"w.time_s": move}
    )
    text = " ".join(found.sentences)
    assert f"from 1 to {confirmed}" in text
    assert ("is not confirmed" in text) == is_doubted


def test_a_circuit_keeps_its_buffer_over_its_bdp():
    planned = runner.check(Draft(cluster("pipeline")))
    kind = next(kind for kind in planned.queues if kind.dci)
    rate = planned.scale.on("wan").rate(kind.rate_bps)
    assert rate == 100e9 / 16 / 4
    assert planned.queues[kind][0].limit == pytest.approx(2 * rate * 0.5e-3, abs=1)
    assert planned.scenario.stand_in.streams == 4


def test_what_is_singled_out_is_emulated():
    events = [{"at": "1ms", "degrade": "west/6/5", "rate": "50%"}]
    scenario = cluster(events=events)
    scenario["workloads"] = {"job": JOBS["pipeline"] | {"slow": {"rank": 27, "factor": 2}}}
    smaller = runner.check(Draft(scenario)).scenario
    summary = smaller.stand_in.summary
    assert 27 in smaller.stand_in.kept["job"]
    site, server, rail = smaller.events[0].degrade.split("/")
    assert (site, summary.servers[site][int(server)], summary.rails[site][int(rail)]) == (
        "west",
        6,
        5,
    )


def test_a_checkpoint_keeps_its_share_of_the_dci():
    scenario = cluster("pipeline", site={"nodes": {"store": {"count": 2}}})
    save = {"kind": "checkpoint", "from": "east/*/0", "to": "west/store", "size": "8MB"}
    scenario["workloads"] = scenario["workloads"] | {"save": save | {"period": "1s", "count": 1}}
    smaller = runner.check(Draft(scenario)).scenario
    own, nodes = smaller.workloads["save"], smaller.sites["west"].nodes["store"]
    assert own.width(smaller.context("save")) * own.size.value == 8 * 8e6 / 4
    assert nodes.count * nodes.nic == 2 * 400e9 / 4


@pytest.mark.parametrize(
    ("scenario", "cause"),
    [
        (
            cluster(events=[{"at": "1ms", "fail": "east/leaf1"}]),
            "'fail east/leaf1' breaks the symmetry",
        ),
        (cluster(workloads={"w": JOBS["ring"] | {"algorithm": "hierarchical"}}), "no fewer GPUs"),
        (cluster("pipeline", gpus=4), "it takes 8 GPUs .* Make it 8 or more"),
        (
            cluster(
                workloads={"w": {"kind": "flow", "from": "east/*", "to": "west/*", "size": "1MB"}}
            ),
            "no job with ranks",
        ),
    ],
)
def test_what_cannot_be_scaled_down_is_refused(scenario, cause):
    with pytest.raises(testbed.InputError, match=cause):
        testbed.check(scenario)


@pytest.mark.parametrize(
    ("version", "scale", "size", "gpus", "is_shrunk"),
    [
        (2, None, "1MB", 128, False),
        (2, None, "4GB", 32, True),
        (1, None, "4GB", 128, False),
        (1, "auto", "4GB", 32, True),
        (2, {"auto": False}, "4GB", 128, False),
        (2, {"shrink": 2}, "4GB", 128, True),
    ],
)
def test_only_what_is_too_costly_is_scaled_down(version, scale, size, gpus, is_shrunk):
    scenario = cluster(version=version, scale=scale)
    planned = runner.check(Draft(scenario, {"workloads.job.size": size}))
    assert (gpus_of(planned.scenario), planned.scale.shrink > 1) == (gpus, is_shrunk)


@pytest.mark.thorough
def test_the_opening_question_is_short_and_affordable():
    planned = runner.check(Draft(file := testbed.scenario.bundled.scenario("llama-two-sites")))
    assert len(file.read_text().splitlines()) < 25
    assert (gpus_of(planned.scenario.as_written), gpus_of(planned.scenario)) == (2048, 32)
    assert planned.packets < 2e6
