"""Jobs under NCCL, against what its buffers, its latencies and the links allow."""

import pytest

import testbed
from tests.scenarios import NIC_BPS, ROCE_EFFICIENCY, dumbbell, one_site, outbound, workload

MIB = 2**20
LINE_BYTES_PER_S = NIC_BPS / 8 * ROCE_EFFICIENCY


def scaled(scenario, shrink):
    return scenario | {"version": 2, "scale": {"shrink": shrink}}


def all_reduce(size, **keys):
    return {"w": {"kind": "all_reduce", "size": size} | keys}


def apart(workloads, km, shrink, **top):
    return scaled(dumbbell(workloads, dci={"distance": f"{km}km"}, **top), shrink)


def presets(workloads, shrink, **site):
    sites = {"dc": {"server": "dgx_h100"} | site}
    return scaled({"sites": sites, "workloads": workloads}, shrink)


@pytest.mark.parametrize(
    ("km", "shrink", "buffer"), [(100, 16, 4), (1000, 16, 4), (300, 1024, 4), (1000, 64, 16)]
)
def test_one_channel_moves_its_buffer_each_round_trip(run, km, shrink, buffer):
    job = all_reduce("256MiB", channels=1, nccl={"buffer": f"{buffer}MiB"})
    result = run(apart(job, km, shrink))
    assert 0.9 < workload(result)["busbw_Bps"] / (buffer * MIB / (km * 1e-5)) <= 1
    assert result.summary["diagnosis"]["w"]["findings"][0]["share"] > 0.9


def test_send_and_receive_has_a_quarter_of_that(run):
    job = {"w": {"kind": "send_recv", "size": "64MiB", "channels": 1}}
    assert workload(run(apart(job, 100, 8)))["algbw_Bps"] == pytest.approx(MIB / 1e-3, rel=0.05)


@pytest.mark.parametrize(
    ("job", "km", "variable"),
    [
        (all_reduce("4GiB", channels=1), 100, "NCCL_BUFFSIZE="),
        (all_reduce("32GiB"), 1000, "NCCL_BUFFSIZE="),
        ({"w": {"kind": "send_recv", "size": "4GiB"}}, 200, "NCCL_P2P_NET_CHUNKSIZE="),
    ],
)
def test_the_advised_buffer_fills_the_link(run, job, km, variable):
    scenario = apart(job, km, 1024)
    (finding,) = run(scenario).summary["diagnosis"]["w"]["findings"]
    assert (finding["cause"], finding["text"][:19]) == ("credits", "waiting for credits")
    assert variable in finding["advice"]
    assert workload(run(scenario, set=finding["set"]))["busbw_Bps"] > 0.9 * LINE_BYTES_PER_S


@pytest.mark.parametrize("shrink", [32, 256])
def test_a_standing_queue_lengthens_the_round_trip_of_the_credits(run, shrink):
    """A window of two BDP keeps one BDP queued, which doubles the round trip."""
    rival = {"kind": "flow", "from": "east/1-2", "to": "west/1-2", "until": "w", "cc": "none"}
    jobs = all_reduce("128MiB", channels=1, ranks=["east/0", "west/0"], start="20ms")
    jobs["rival"] = rival | {"roce": {"window": "150MB"}}
    scenario = apart(jobs, 300, shrink, senders=3, receivers=3)
    result = run(scenario, set={"dci.link.buffer": "2bdp"})
    assert workload(result)["busbw_Bps"] == pytest.approx(4 * MIB / 6e-3, rel=0.15)


def test_a_job_that_its_gpus_hold_back_is_not_said_to_wait_for_credits(run):
    """Over 30 km, the slots of NVLS come round sooner than the switch can reduce."""
    site = {"server": "dgx_h100", "servers": 1, "fabric": "single", "buffer": "512MB"}
    scenario = apart(all_reduce("4GiB"), 30, 512) | {"sites": {"east": site, "west": site}}
    result = run(scenario, set={"dci.link.rate": "3200Gbps"})
    assert result.summary["diagnosis"]["w"]["findings"] == []


def test_channels_use_every_nic_of_a_server(run):
    site = {"fabric": "rail", "servers": 2, "gpus": 8, "scale_up": "450GB/s"}
    result = run(scaled(one_site(all_reduce("512MB"), **site), 64))
    assert workload(result)["busbw_Bps"] == pytest.approx(8 * LINE_BYTES_PER_S, rel=0.04)
    assert workload(result)["nccl"][0]["channels"] == 16


def test_a_tree_waits_for_its_receivers_and_so_drops_nothing(run):
    job = all_reduce("100MB", algorithm="tree", nccl={"protocol": "simple"})
    result = run(scaled(one_site(job, servers=8), 16))
    assert result.summary["packets"]["queue_drops"] == 0
    assert 1 < workload(result)["time_s"] / (2 * 100e6 / LINE_BYTES_PER_S) < 1.1


def test_a_slow_nic_is_not_overrun(run):
    scenario = scaled(one_site(all_reduce("32MB"), servers=4, nic="100Gbps"), 4)
    result = run(scenario | {"events": [{"at": 0, "degrade": "east/2/0", "rate": "25Gbps"}]})
    assert workload(result)["time_s"] == pytest.approx(48e6 / (LINE_BYTES_PER_S / 16), rel=0.01)


@pytest.mark.parametrize("version", [1, 2])
def test_a_spine_that_is_dead_at_time_zero_costs_nothing(run, version):
    site = {"fabric": "flat", "servers": 4, "nic": "100Gbps", "spines": 2}
    scenario = scaled(one_site(all_reduce("16MB"), **site), 8) | {"version": version}
    result = run(scenario | {"events": [{"at": 0, "fail": "east/spine0"}]})
    assert workload(result)["time_s"] == pytest.approx(24e6 / (LINE_BYTES_PER_S / 4), rel=0.03)
    assert (workload(result)["retransmits"], result.summary["events"][0]["rerouted_s"]) == (0, 0)
    assert not result.paths["port"].str.contains("spine0").any()


def test_a_probe_that_starts_without_a_route_measures_no_idle_network(run):
    probe = {"kind": "probe", "from": "east/0", "to": "west/0", "duration": "3ms"}
    events = [{"at": 0, "fail": "dci/link"}, {"at": "1ms", "restore": "dci/link"}]
    result = run(apart({"w": probe}, 10, 1, events=events))
    assert (workload(result)["completed"], result.requests["start_s"].min() >= 0) == (True, True)


@pytest.mark.parametrize(("protocol", "sent"), [("ll", 2), ("ll128", 128 / 120), ("simple", 1)])
def test_a_protocols_flags_cross_the_wire(run, protocol, sent):
    job = {"w": {"kind": "broadcast", "size": "4MB", "nccl": {"protocol": protocol}}}
    result = run(apart(job, 1, 1))
    assert workload(result)["bytes"] == 4e6
    assert outbound(result)["bytes"] == pytest.approx(4e6 * sent * 4154 / 4096, rel=0.005)


def test_the_smallest_call_takes_a_launch_an_offer_and_a_hop(run):
    job = {"w": {"kind": "all_gather", "size": "32B"}}
    usual = workload(run(presets(job, 1, servers=2, gpus=1)))["time_s"]
    assert usual == pytest.approx(6.6e-6 + 2e-6 + 5e-6, rel=0.02)
    slower = presets(job, 1, servers=2, gpus=1, timing={"launch": "10.6us", "network_hop": "7us"})
    assert workload(run(slower))["time_s"] == pytest.approx(usual + 6e-6, abs=5e-9)


@pytest.mark.parametrize(
    "keys", [{}, {"transport": "tcp"}, {"roce": {"recovery": "selective_repeat", "queue_pairs": 2}}]
)
@pytest.mark.parametrize("algorithm", ["ring", "tree"])
def test_lost_data_and_lost_credits_are_sent_again(run, algorithm, keys):
    job = all_reduce("2MB", algorithm=algorithm, nccl={"protocol": "simple", "buffer": "64KiB"})
    scenario = apart({"w": job["w"] | keys}, 1, 1, senders=2, receivers=1)
    result = run(scenario, set={"dci.link.loss": "3%"})
    assert workload(result)["bytes"] == 4 * 2e6
    assert result.flows.query("credits")["retransmits"].sum() > 0


@pytest.mark.parametrize(
    "scenario",
    [
        presets(all_reduce("64MiB"), 32, servers=3),
        presets(all_reduce("256MiB"), 64, servers=1),
        presets(all_reduce("64MiB", algorithm="tree"), 16, servers=3, gpus=2),
        presets(all_reduce("64MiB", algorithm="halving_doubling"), 32, servers=4, gpus=4),
        presets({"w": {"kind": "all_gather", "size": "64MiB"}}, 8, servers=2, gpus=1),
        presets({"w": {"kind": "all_to_all", "size": "64MiB"}}, 16, servers=2, gpus=4),
        presets({"w": {"kind": "send_recv", "size": "1GiB"}}, 512, servers=2, gpus=2),
        apart(all_reduce("256MiB", algorithm="hierarchical"), 100, 32, senders=2, receivers=2),
        apart(all_reduce("1GiB"), 30, 256, senders=2, receivers=2),
    ],
)
def test_the_plans_least_time_is_just_below_the_runs(run, scenario):
    least_s = testbed.plan_capacity(scenario)["workloads"]["w"]["least_time_s"]
    assert 0.8 < least_s / workload(run(scenario))["time_s"] <= 1


def test_both_nics_give_nccl_the_same_time(run):
    scenario = apart(all_reduce("256MiB"), 100, 256)
    kernel, python = (run(scenario | {"nic_backend": nic}) for nic in ("kernel", "python"))
    assert workload(python)["time_s"] == pytest.approx(workload(kernel)["time_s"], rel=0.005)
