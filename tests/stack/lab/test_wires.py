"""Delay, loss and jitter, and what becomes of a workload when the link is hopeless."""

import subprocess

import pytest

from testbed.scenario.load import Draft, dump
from tests.scenarios import FABRICLAB, dumbbell, flow, outbound, workload


def test_a_long_link_holds_any_number_of_packets(run):
    result = run(dumbbell({"w": flow(size="40MB")}, dci={"distance": "1000km"}, mtu=1500))
    assert result.summary["data_packets"] == 39_063  # all in flight at once: more than 2^15
    assert workload(result)["retransmits"] == 0


@pytest.mark.parametrize("transport", ["roce", "tcp"])
def test_an_all_reduce_finishes_over_a_link_that_loses_one_packet_in_a_hundred(run, transport):
    ring = {"kind": "all_reduce", "size": "4MB", "iterations": 2, "transport": transport}
    result = run(dumbbell({"w": ring}, senders=2, receivers=2, dci={"loss": "1%"}))
    assert workload(result)["bytes"] == 2 * 6 * 4e6
    assert workload(result)["retransmits"] > 0
    links = result.links.query("role == 'dci'")
    assert links["wire_losses"].sum() / links["sent"].sum() == pytest.approx(0.01, rel=0.3)


def test_shrinking_multiplies_the_loss_of_roce_data_alone(run):
    workloads = {"w": flow(duration="20ms", cc="none", roce={"ack_every": 1})}
    dci = {"loss": "0.1%", "distance": "1km"}
    links = run(dumbbell(workloads, dci=dci, scale={"shrink": 10})).links.set_index("direction")
    loss = links["wire_losses"] / links["sent"]
    assert loss["east>west"] == pytest.approx(0.01, rel=0.25)
    assert loss["west>east"] < 0.003


def test_loss_is_seeded(run):
    scenario = dumbbell(
        {"w": flow(size="16MB", cc="none")}, dci={"loss": "0.5%", "distance": "1km"}
    )
    first, again, other = (workload(run(scenario, seed=seed)) for seed in (1, 1, 2))
    assert first["time_s"] == pytest.approx(again["time_s"], rel=1e-4)
    assert first["retransmits"] == again["retransmits"] != other["retransmits"]


def test_jitter_delays_without_reordering(run):
    slow = flow(duration="2ms", cc="none", roce={"ack_every": 1})
    result = run(dumbbell({"w": slow}, nic="10Gbps", dci={"jitter": "10us"}))
    extra_s = result.rtts["rtt_s"] - 100e-6
    assert 10e-6 < extra_s.max() - extra_s.min() < 30e-6
    assert workload(result)["retransmits"] == 0


@pytest.mark.parametrize(
    ("keys", "reason"),
    [
        (flow(size="1MB"), "the NIC ran out of retries"),
        (flow(size="1MB", transport="tcp"), "nothing more arrived"),
        (flow(duration="1ms", transport="tcp"), "nothing arrived"),
        ({"kind": "all_reduce", "size": "1MB"}, "the NIC ran out of retries"),
    ],
)
def test_a_link_that_loses_everything_fails_the_workload(run, keys, reason):
    result = run(dumbbell({"w": keys}, dci={"loss": "100%"}), status="failed")
    assert workload(result)["completed"] is False
    assert workload(result)["time_s"] is None
    assert "could not reach" in workload(result)["failure"]
    assert reason in workload(result)["failure"]
    assert outbound(result)["wire_losses"] > 0 == result.summary["packets"]["delivered"]


def test_a_failed_workload_ends_those_that_wait_for_it_and_exits_with_1(tmp_path):
    workloads = {
        "w": flow(size="1MB", roce={"timeout": "100us", "retries": 2}),
        "local": flow("east/1", "east/2", until="w"),
    }
    file = tmp_path / "dead.yaml"
    file.write_text(dump(Draft(dumbbell(workloads, senders=3, dci={"loss": "100%"})).validate()))
    done = subprocess.run([FABRICLAB, "run", file], cwd=tmp_path, capture_output=True, text=True)
    assert done.returncode == 1
    assert "error: w: east/0/0 could not reach west/0/0" in done.stderr
    assert "local" in done.stdout.split("FAILED")[1]


def test_tcp_starts_cleanly_when_its_handshake_outlasts_the_kernels_timer(run):
    """At a 4 s emulated round trip the SYN is sent again, but all before the clock starts."""
    scenario = dumbbell(
        {"w": flow(size="1MB", transport="tcp", cc="reno")},
        nic="1Gbps",
        dci={"rate": "1Gbps", "distance": "4000km", "buffer": "1bdp"},
    )
    scenario["sites"]["east"]["buffer"] = scenario["sites"]["west"]["buffer"] = "1MB"
    plain, dilated = (workload(run(scenario, set={"scale.dilation": d})) for d in (1, 100))
    assert dilated["retransmits"] == 0
    assert dilated["time_s"] == pytest.approx(plain["time_s"], rel=0.01)


def test_an_idle_fabric_is_silent_and_its_paths_stay_warm(run):
    site = {"fabric": "rail", "servers": 2, "gpus": 2, "nic": "400Gbps", "spines": 2}
    late = flow(size="1kB", start="10s")  # more than an hour of emulated time
    result = run(dumbbell({"w": late}), set={"sites.east": site, "sites.west": site})
    assert result.summary["packets"]["sent"] == 2  # the write and its ACK
