"""Ultra Ethernet with trimming, and Swift."""

import pytest
from scapy.layers.inet import IP, UDP
from scapy.utils import rdpcap

from testbed.evidence.claims import htsim
from testbed.lab.nic import uet
from tests.scenarios import dumbbell, flow, workload

TRIMMING = {"default": {"dscp": 0, "trim": True, "ecn": {"min": "25kB", "max": "100kB"}}}


@pytest.mark.kernel_debug
def test_an_incast_loses_nothing_without_a_nack_and_needs_no_timeout(run):
    result = run(htsim.scenario(htsim.fat_tree(4), [(n, 0) for n in range(1, 16)]))
    flows, packets = result.flows, result.summary["packets"]
    assert packets["trimmed"] > 300
    assert packets["queue_drops"] == flows["timeouts"].sum() == 0
    for column in (flows["trims"], flows["naks"], flows["retransmits"], result.queues["trims"]):
        assert column.sum() == packets["trimmed"]
    assert flows["time_s"].max() == pytest.approx(2478.5e-6, rel=0.1)  # htsim's


def test_without_trimming_the_same_incast_drops_and_waits(run):
    scenario = htsim.scenario(htsim.fat_tree(4), [(n, 0) for n in range(1, 16)])
    result = run(scenario, set={"policy.classes.default.trim": False})
    assert result.summary["packets"]["trimmed"] == result.flows["naks"].sum() == 0
    assert result.flows["timeouts"].sum() > 0
    assert list(result.flows["bytes"]) == [2_000_000] * 15


def test_the_capture_has_requests_trimmed_ones_acks_and_nacks(run):
    workloads = {"w": flow("east/*", size="300001B", transport="uet")}
    dci = {"distance": "100m", "buffer": "60kB"}
    result = run(dumbbell(workloads, senders=3, dci=dci, classes=TRIMMING), pcap="link")
    packets = rdpcap(str(result.directory / "link.pcap"))
    assert len(packets) == result.links.query("role == 'dci'")["sent"].sum()
    trimmed = [p[uet.PDSRequest].psn for p in packets if p[IP].len < 20 + p[UDP].len]
    assert trimmed
    assert sorted(trimmed) == sorted(p[uet.PDSNack].psn for p in packets if uet.PDSNack in p)
    assert {p[uet.SESRequest].length for p in packets if uet.SESRequest in p} == {300001}
    assert any(uet.PDSAck in p for p in packets)


@pytest.mark.kernel_debug
def test_a_collective_ends_through_random_loss_and_a_lost_circuit(run):
    job = {"w": {"kind": "all_reduce", "size": "16MB", "transport": "uet"}}
    dci = {"loss": "0.5%", "circuits": 2, "distance": "2km"}
    events = [{"at": "100us", "fail": "dci/link/0"}]
    result = run(dumbbell(job, senders=2, receivers=2, dci=dci, events=events, version=2))
    assert workload(result)["completed"]
    assert result.flows["timeouts"].sum() > 0


@pytest.mark.parametrize("backend", ["kernel", "python"])
def test_swift_holds_the_queue_near_its_target_without_ecn(run, backend):
    timed = flow("east/*", duration="3ms", cc="swift", swift={"target": "20us", "range": "0us"})
    link = {"rate": "100Gbps", "distance": "100m"}
    scenario = dumbbell({"w": timed}, senders=4, nic="100Gbps", dci=link, warmup="1ms")
    result = run(scenario | {"nic_backend": backend})
    (queue,) = result.queues.query("direction == 'east>west' and utilization > 0").itertuples()
    assert queue.utilization > 0.99
    assert queue.depth_p99_bytes == pytest.approx(20e-6 * 100e9 / 8, rel=0.25)
    assert result.flows["bytes"].max() < 1.3 * result.flows["bytes"].min()


def test_under_swift_near_and_far_flows_share_a_link_with_a_shallow_buffer(run):
    keys = {"duration": "60ms", "cc": "swift"}
    workloads = {"far": flow("east/*", **keys), "near": flow("west/1", **keys)}
    scenario = dumbbell(workloads, senders=2, receivers=2, nic="100Gbps", dci={"distance": "100km"})
    result = run(
        scenario | {"version": 2, "scale": {"shrink": 2}}, set={"sites.west.buffer": "2MB"}
    )
    rates = result.flows["goodput_bps"]
    assert rates.sum() > 85e9
    assert rates.max() < 2 * rates.min()
