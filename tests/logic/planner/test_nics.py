"""Which NIC a scenario gets, what version 2 tells it, and that names decide nothing."""

import dataclasses

import pytest

import testbed
from testbed.contract.pace import Abilities
from testbed.planner.build import build
from testbed.planner.outline import outline
from testbed.scenario.load import Draft
from tests.scenarios import EXPERIMENTS, dumbbell, flow

PLUGGED = {"plugins": str(EXPERIMENTS / "plugins/delay_window.py")}
NCCL_TIMEOUT_NS = 4096 * 2**20


def planned(job=None, kernel=None, **keys):
    scenario = dumbbell({"w": flow(size="1MB", **job or {})}, **keys)
    return outline(Draft(scenario).validate(), kernel or Abilities())


def roce(job=None, **keys):
    (transport,) = planned(job, **keys).transports.values()
    return transport.roce


def test_the_kernels_nic_runs_unless_something_needs_the_python_one():
    assert planned().nic_backend == "kernel"
    for python in (
        planned(nic_backend="Python"),
        planned(queues="stock"),
        planned(scale={"batch": 4}),
        planned(kernel=Abilities(module=False)),
        planned({"cc": "delay_window"}, **PLUGGED),
    ):
        assert python.nic_backend == "python"
    assert "no effect" in planned(nic_backend="kernel", scale={"batch": 4}).warnings[0]


def test_version_2_changes_only_defaults():
    old, new = roce(), roce(version=2)
    assert (old.dcqcn.cnps_per_port, old.dcqcn.cut_interval, old.give_up_after) == (False, 0, 0)
    assert (new.dcqcn.cnps_per_port, new.dcqcn.cut_interval) == (True, 4000)
    assert (new.timeout, new.longest_timeout) == (old.timeout, NCCL_TIMEOUT_NS)
    assert new.give_up_after == 7 * NCCL_TIMEOUT_NS

    def keys(retransmission, cnp_scope, cut_interval):
        dcqcn = {"cnp_scope": cnp_scope, "cut_interval": cut_interval}
        return {"roce": {"retransmission": retransmission}, "dcqcn": dcqcn}

    assert roce(keys("adaptive", "port", "4us")) == new
    assert roce(keys("backoff", "queue pair", "0s"), version=2) == old
    paper = {"dcqcn": {"preset": "paper"}}
    assert roce(paper, version=2).dcqcn == roce(paper).dcqcn


def test_a_timeout_is_the_limit_of_an_adaptive_wait_and_all_of_a_fixed_one():
    short = roce({"roce": {"timeout": "100us", "retries": 3}}, version=2)
    assert (short.timeout, short.longest_timeout, short.give_up_after) == (10**5, 10**5, 3 * 10**5)
    fixed = roce({"roce": {"retransmission": "fixed"}})
    assert (fixed.timeout, fixed.longest_timeout) == (NCCL_TIMEOUT_NS, NCCL_TIMEOUT_NS)


def test_a_plugins_settings_are_read_with_their_units():
    given = {"target": "5us", "first_window": "1MiB", "largest_cut": 0.25}
    control = roce({"cc": "delay_window", "cc_settings": given}, **PLUGGED).control
    assert control.settings == {"target_s": 5e-6, "first_window_bytes": 2**20, "largest_cut": 0.25}


@pytest.mark.parametrize(
    ("job", "keys", "message"),
    [
        ({"cc": "delay_windw"}, {}, "no congestion control 'delay_windw'.*delay_window"),
        ({"dci": {"cc": "nothing"}}, {}, r"w\.dci\.cc: roce has no congestion control"),
        ({"cc": "delay_window", "transport": "tcp"}, {}, "Set transport: roce"),
        ({"cc_settings": {"target": "5us"}}, {}, "no effect with dcqcn"),
        ({"cc": "delay_window", "cc_settings": {"traget": "5us"}}, {}, "no such setting.*target"),
        ({"cc": "delay_window", "cc_settings": {"target": 5}}, {}, r"cc_settings\.target: "),
        ({"cc": "delay_window"}, {"nic_backend": "kernel"}, "delay_window needs the Python NIC"),
        ({}, {"nic_backend": "kernel", "queues": "stock"}, "stock needs the Python NIC"),
    ],
)
def test_a_misfit_is_refused_by_name(job, keys, message):
    with pytest.raises(testbed.InputError, match=message):
        testbed.check(dumbbell({"w": flow(size="1MB", **job)}, **PLUGGED, **keys))


def test_renaming_workloads_changes_nothing_that_is_drawn_at_random():
    def drawn(names):
        jobs = (
            {"kind": "all_reduce", "size": "1MB", "ranks": 4, "placement": "random"},
            {"kind": "probe", "from": "east/0", "to": "west/0", "count": 3},
            flow(size="1MB"),
            flow(size="1MB", transport="tcp"),
        )
        scenario = dumbbell(dict(zip(names, jobs, strict=True)), senders=8, stagger="1ms")
        plan = build(outline(Draft(scenario).validate()))
        return plan.streams, [dataclasses.replace(job, name="") for job in plan.jobs]

    streams, jobs = drawn("abcd")
    assert (streams, jobs) == drawn(["z", "y", "longer", "a"])
    assert len({job.start for job in jobs}) == len(jobs)


@pytest.mark.parametrize(
    ("hook", "message"),
    [
        ("on_marks(self, now_s)", "Mine.on_marks is not a hook.*on_mark"),
        ("on_mark(self)", r"on_mark must take \(self, now_s\)"),
        ("start(self)", r"start must take \(self, facts\)"),
    ],
)
def test_a_hook_that_could_never_run_is_refused(tmp_path, hook, message):
    (plugin := tmp_path / "mine.py").write_text(
        "import testbed.plugins\n"
        f"class Mine(testbed.plugins.CongestionControl):\n  name = 'mine'\n  def {hook}: pass\n"
    )
    with pytest.raises(testbed.InputError, match=message):
        testbed.check(dumbbell({"w": flow(size="1MB", cc="mine")}, plugins=str(plugin)))
