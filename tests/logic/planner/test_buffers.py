"""Planning pools, PFC and credits."""

import pytest

import testbed
from testbed.planner.build import build
from testbed.runner import check
from testbed.scenario.load import Draft, dump
from tests.scenarios import dumbbell, flow

SITE = {"fabric": "rail", "servers": 2, "gpus": 2, "nic": "400G"}
BASE = dumbbell({"w": flow(size="1MB")}, classes={"default": {"dscp": 0}})
BASE["sites"]["east"] = SITE
CLASS = "policy.classes.default"


def ports(changes):
    return {port.name: port for port in build(check(Draft(BASE, changes))).ports}


def test_each_role_has_its_own_pool_and_the_policy_has_the_last_word():
    changes = {
        "sites.east.shared_buffer": {"leaf": "10MB", "border": "1MB"},
        "sites.east.border.shared_buffer": "30MB",
        "sites.west.shared_buffer": "40MB",
        "policy.shared_buffer.switch": "50MB",
    }
    sizes = {port.label: port.pool and port.pool.size for port in ports(changes).values()}
    roles = ("east/leaf1", "east/spine0", "east/border0", "west/switch0", "east/0/0")
    assert [sizes[label] for label in roles] == [10e6, None, 30e6, 50e6, None]


def test_a_dcis_own_buffer_stays_out_of_the_pool():
    found = ports({"sites.west.shared_buffer": "40MB", "dci.link.buffer": "2bdp"})
    assert [bool(port.pool) for port in found.values() if port.label == "west/switch0"] == [
        True,
        False,
    ]


def test_reservations_and_headroom_come_out_of_the_pool():
    found = ports(
        {"sites.west.shared_buffer": "40MB", f"{CLASS}.pfc": True, f"{CLASS}.reserve": "1MB"}
    )
    own = [port for port in found.values() if port.label == "west/switch0"]
    headroom = [port.queues[0].lossless.headroom for port in own]
    assert headroom == pytest.approx([100e3 + 4 * 4238, 5e6 + 4 * 4238], abs=300)
    assert own[0].pool.size == 40e6 - 2e6 - sum(headroom)


@pytest.mark.parametrize("buffer", ["sites.west.shared_buffer", "dci.link.buffer"])
def test_headroom_that_does_not_fit_is_reported_and_cut(buffer):
    changes = {buffer: "2MB", f"{CLASS}.pfc": "on"}
    (warning, *_) = testbed.check(BASE, set=changes)
    assert "MB of PFC headroom" in warning
    assert buffer in warning
    west = [port for port in ports(changes).values() if port.dci][1]
    assert west.queues[0].lossless.headroom == pytest.approx(1.8e6, rel=0.03)


def test_a_dci_block_can_turn_pfc_off_and_everything_survives_being_resolved(tmp_path):
    keys = {
        "dscp": 0,
        "pfc": {"xoff": "1MB", "xon": "900kB"},
        "alpha": "1/8",
        "dci": {"pfc": False},
    }
    changes = {CLASS: keys, "policy.shared_buffer": "64MB"}
    assert {bool(p.dci): bool(p.queues[0].lossless) for p in ports(changes).values()} == {
        False: True,
        True: False,
    }
    scenario = Draft(BASE, changes).validate()
    (tmp_path / "again.yaml").write_text(dump(scenario))
    assert Draft(tmp_path / "again.yaml").validate() == scenario


def test_headroom_that_is_too_small_for_the_distance_draws_a_warning():
    (warning,) = testbed.check(BASE, set={f"{CLASS}.pfc": True, f"{CLASS}.dci.headroom": "200kB"})
    assert "200 kB of headroom on the DCI link, where up to 5.017 MB" in warning


@pytest.mark.parametrize(
    ("changes", "warning"),
    [
        ({"dci.link.flow_control": "credits"}, "the site east has none"),
        ({"sites.west.shared_buffer.leaf": "8MB"}, "from sites.west.shared_buffer (leaf)"),
        ({"policy.shared_buffer": "2MB", f"{CLASS}.ecn": {"min": "1.2MB", "max": "2MB"}}, "never"),
        ({f"{CLASS}.pfc": {"xoff": "1MB"}, f"{CLASS}.ecn": {"min": "2MB", "max": "2MB"}}, "XOFF"),
    ],
)
def test_a_setting_that_cannot_do_what_it_seems_to_draws_a_warning(changes, warning):
    assert any(warning in text for text in testbed.check(BASE, set=changes))


STOCK, PFC = {"queues": "stock"}, {f"{CLASS}.pfc": True}


@pytest.mark.parametrize(
    ("changes", "cause"),
    [
        (STOCK | PFC, "stock Linux queues cannot do policy.classes.default.pfc"),
        (STOCK | {"sites.east.shared_buffer": "8MB"}, "cannot do sites.east.shared_buffer"),
        (STOCK | {"dci.link.flow_control": "credits"}, "cannot do dci.link.flow_control"),
        (STOCK | {f"{CLASS}.ecn": {"min": 0, "max": 0, "at": "dequeue"}}, "cannot do .*ecn.at"),
        ({"sites.east.shared_buffer": "8MB", "sites.east.buffer": "1MB"}, "replaces it"),
        ({"sites.east.shared_buffer": "1kB"}, "less than one frame"),
        ({"sites.east.shared_buffer": "2MB", f"{CLASS}.reserve": "1MB"}, "reserve 3 MB of it"),
        ({"sites.east.shared_buffer": "8MB", "sites.east.flow_control": "credits"}, "of their own"),
        ({f"{CLASS}.alpha": 0}, "out of range"),
        ({f"{CLASS}.pfc": "maybe"}, "neither true nor false"),
        ({f"{CLASS}.pfc": {"xoff": "17MB"}}, "more than the 16 MB"),
        ({f"{CLASS}.pfc": {"xoff": "1MB", "xon": "2MB"}}, "not below xoff"),
        ({f"{CLASS}.pfc": {"xon": "2MB"}}, "needs a fixed xoff"),
        ({f"{CLASS}.pfc": {"xoff": "1kB"}}, "less than one frame"),
        (
            {"policy.shared_buffer": "9MB", CLASS: {"dscp": 0, "reserve": "1MB", "buffer": "1%"}},
            "may hold",
        ),
        (PFC | {"sites.east.host_bus": "500G"}, "do not cross a host bus"),
    ],
)
def test_a_bad_setting_is_refused_by_name(changes, cause):
    with pytest.raises(testbed.InputError, match=cause):
        testbed.check(BASE, set=changes)


@pytest.mark.parametrize("key", [f"{CLASS}.alpha=2", f"{CLASS}.headroom=1MB", "pause_watchdog=1ms"])
def test_a_setting_without_its_mechanism_draws_a_warning(key):
    (warning,) = testbed.check(BASE, set=dict([key.split("=")]))
    assert "has no effect" in warning
