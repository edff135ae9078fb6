import pytest

import testbed
from testbed.contract.pace import Abilities
from testbed.contract.ports import Marking
from testbed.lab.queues import marking
from testbed.planner.build import build
from testbed.planner.outline import outline
from testbed.runner import check
from testbed.scenario.load import Draft
from tests.scenarios import EXPERIMENTS, dumbbell, flow

STORM = EXPERIMENTS / "checkpoint-storm.yaml"
SHRUNK = {"scale.shrink": 8}


def plan_of(source, **options):
    return build(check(Draft(source, options.pop("set", None), **options)))


def dci_port(plan):
    return next(port for port in plan.ports if port.dci)


def test_shrink_and_dilation_divide_and_multiply_what_they_should():
    def measures(shrink, dilation):
        scale = {"shrink": shrink, "dilation": dilation}
        plan = plan_of(STORM, set={"scale": scale, "dci.metro.loss": "1e-6"})
        port, dcqcn = dci_port(plan), plan.streams[0].transport.settings.dcqcn
        queue = port.queues[1]
        return {
            "rates": [port.rate, dcqcn.additive_increase],
            "sizes": [
                queue.limit,
                queue.marking.min,
                plan.jobs[0].steps[0].operation.size,
                dcqcn.byte_counter,
            ],
            "times": [port.wire.delay, plan.jobs[0].start, dcqcn.increase_timer],
            "loss": [port.wire.roce_data_loss],
        }

    base = measures(2, 100)
    assert base["sizes"][:2] == [0.6 * 2 * 40e6 / 2, 0.5 * 40e6 / 2]  # the BDP is 40 MB
    assert (base["rates"][0], base["times"][0]) == (400e9 / 8 / 200, 400e-6 * 100 * 1e9)
    for changed, factors in (
        (measures(8, 100), {"rates": 1 / 4, "sizes": 1 / 4, "times": 1, "loss": 4}),
        (measures(2, 400), {"rates": 1 / 4, "sizes": 1, "times": 4, "loss": 1}),
    ):
        for kind, factor in factors.items():
            assert changed[kind] == pytest.approx(
                [value * factor for value in base[kind]], rel=1e-4
            )


def test_only_a_coarse_clock_or_stock_queues_are_dilated_and_then_tcp_least():
    def planned(transport, kernel, **keys):
        scenario = dumbbell(
            {
                "w": flow(
                    size="1MB", transport=transport, cc="reno" if transport == "tcp" else "none"
                )
            },
            **keys,
        )
        return outline(Draft(scenario).validate(), kernel)

    ours, coarse = Abilities(), Abilities(exact_clock=False)
    assert [planned(each, ours).scale.dilation for each in ("roce", "tcp")] == [1, 1]
    assert planned("roce", ours, scale={"dilation": 7}).scale.dilation == 7
    roce, tcp = planned("roce", coarse), planned("tcp", coarse)
    assert 1 < tcp.scale.dilation < roce.scale.dilation / 3
    assert f"dilated {roce.scale.dilation} times" in roce.warnings[0]
    assert planned("roce", ours, queues="stock").scale.dilation == roce.scale.dilation
    assert planned("tcp", coarse, nic="1G", dci={"rate": "1G"}).scale.dilation == 1


def test_unclaimed_buffer_is_split_evenly():
    classes = {"a": {"dscp": 1, "buffer": "50%"}, "b": {"dscp": 2}, "default": {"dscp": 0}}
    plan = plan_of(dumbbell({"w": flow(size="1MB")}, classes=classes, dci={"buffer": "100pkt"}))
    assert [queue.limit for queue in dci_port(plan).queues] == [50 * 4214, 25 * 4214, 25 * 4214]


def test_a_dci_without_a_buffer_takes_the_borders():
    changes = {"dci.metro.buffer": "null", "sites.east.border.buffer": "80MB", "policy": "null"}
    ports = [port for port in plan_of(STORM, set=SHRUNK | changes).ports if port.dci]
    assert [port.queues[0].limit for port in ports] == [80e6 / 8, 16e6 / 8]


def test_a_dci_block_replaces_whole_keys_on_dci_ports_only():
    gold = {"dscp": 0, "strict": True, "ecn": {"min": "1MB", "max": "2MB", "probability": "5%"}}
    classes = {
        "default": gold | {"dci": {"weight": 2, "ecn": {"min": "3MB", "max": "4MB"}}},
        "quiet": gold | {"dscp": 1, "dci": {"ecn": "off"}},
    }
    plan = plan_of(dumbbell({"w": flow(size="1MB")}, classes=classes))
    inside = next(port for port in plan.ports if port.role == "switch").queues[0]
    changed, quiet = dci_port(plan).queues
    assert (inside.strict, inside.marking) == (True, Marking(1e6, 2e6, 0.05))
    assert (changed.strict, changed.weight, changed.marking) == (False, 2, Marking(3e6, 4e6, 1))
    assert quiet.marking is None


def test_one_scenario_runs_under_any_policy():
    fifo = check(Draft(STORM, policy=EXPERIMENTS / "policies/fifo.yaml"))
    assert fifo.classes.dscp_of == {"gradients": 0, "checkpoint": 0}
    assert not any("falls to" in warning for warning in fifo.warnings)

    partial = check(Draft(STORM, policy={"classes": {"collective": {"dscp": [26, 3]}}}))
    assert partial.classes.dscp_of == {"gradients": 26, "checkpoint": 0}
    assert partial.classes.class_of["checkpoint"] == "default"
    assert any("'storage', but its traffic falls to 'default'" in w for w in partial.warnings)


@pytest.mark.parametrize(
    ("mtu", "path_mtu"), [(9000, 4096), (4156, 4096), (4155, 2048), (1500, 1024)]
)
def test_roce_takes_the_largest_path_mtu_that_fits(mtu, path_mtu):
    plan = plan_of(dumbbell({"w": flow(size="1MB")}, mtu=mtu))
    assert plan.streams[0].transport.settings.path_mtu == path_mtu


def test_the_roce_timeout_is_above_the_round_trip_with_full_queues():
    plan = plan_of(dumbbell({"w": flow(size="1MB")}, dci={"distance": "100km", "buffer": "2bdp"}))
    worst_s = 1e-3 + 2 * 2e-3 + 2 * 16e6 * 8 / 400e9
    timeout_s = plan.scale.to_seconds(plan.streams[0].transport.settings.timeout)
    assert worst_s < timeout_s < 1.5 * worst_s


def test_the_batch_shrinks_with_the_pipe():
    assert [plan_of(STORM, set={"scale.shrink": s}).batch for s in (1, 8, 64)] == [16, 9, 1]


@pytest.mark.parametrize(
    ("changes", "warning"),
    [
        ({"scale.shrink": 512}, "too coarse"),
        ({"workloads.gradients.size": "4MB"}, "each message of gradients is 3.7 packets"),
        ({"dci.metro.loss": "1%"}, "raises the loss that gradients meets to 8%"),
        ({"dci.metro.buffer": "0.5bdp"}, "can never reach the ECN threshold"),
        ({"scale.shrink": 32}, "DCQCN reacts late"),
        ({"workloads.checkpoint.dscp": 26, "workloads.checkpoint.cc": "dctcp"}, "fewer CNPs"),
        ({"scale.dilation": 12}, "cubic, which keeps its own time"),
    ],
)
def test_a_run_warns_where_it_matters(changes, warning):
    assert any(warning in text for text in testbed.check(STORM, set=SHRUNK | changes))


@pytest.mark.thorough
def test_a_huge_scenario_is_checked_without_being_listed_but_not_emulated(monkeypatch):
    monkeypatch.setattr("topologies.Fabric.build", None)
    huge = {"sites.east.servers": 6250, "sites.east.gpus": 16, "sites.east.spines": 1024}
    changes = huge | {"workloads.checkpoint": "null", "workloads.gradients.size": "1TB"}
    changes["scale.auto"] = False
    assert testbed.check(STORM, set=changes) == []
    with pytest.raises(testbed.InputError, match="100004 GPUs"):
        testbed.run(STORM, set=changes)


@pytest.mark.parametrize("probability", [0.01, 0.2, 1])
def test_red_is_set_to_mark_the_share_asked_for_at_the_upper_threshold(probability):
    red = marking.red_for(Marking(50_000, 200_000, probability), 10**6)
    assert marking.marked_share(red, 199_999) == pytest.approx(probability, rel=0.01)
    assert marking.marked_share(red, 50_000) == 0


def test_a_ramp_that_red_cannot_follow_draws_a_warning():
    assert marking.caveat(Marking(50_000, 200_000, 0.2), 4214) is None
    assert "67% of packets instead of 50%" in marking.caveat(Marking(50_000, 200_000, 1), 4214)
