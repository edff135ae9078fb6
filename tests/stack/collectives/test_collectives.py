"""Collectives and training jobs on real packets."""

import pytest

from tests.scenarios import NIC_BPS, ROCE_EFFICIENCY, dumbbell, one_site, outbound, workload

PAYLOAD_BPS = NIC_BPS * ROCE_EFFICIENCY / 8
"""In bytes, like bus bandwidth."""


@pytest.mark.parametrize(
    ("ranks", "options"),
    [(8, {}), (5, {"channels": 2, "chunk": "200kB"}), (4, {"algorithm": "halving_doubling"})],
)
def test_an_uncontended_all_reduce_takes_the_rings_closed_form(run, ranks, options):
    ring = {"kind": "all_reduce", "size": "16MB", **options}
    result = run(one_site({"w": ring}, servers=ranks))
    expected_s = 2 * (ranks - 1) * (16e6 / ranks / PAYLOAD_BPS + 2e-6)
    assert workload(result)["time_s"] == pytest.approx(expected_s, rel=0.05)


def test_hierarchical_crosses_once_where_a_ring_crosses_one_and_three_quarter_times(run):
    def crossing(algorithm):
        job = {"kind": "all_reduce", "size": "16MB", "algorithm": algorithm}
        result = run(dumbbell({"w": job}, senders=4, receivers=4, scale={"shrink": 2}))
        links = result.summary["dci"]["link"].values()
        return [link["bytes"] * 4096 / 4154 / 16e6 for link in links], workload(result)

    for algorithm, times in (("hierarchical", 1), ("ring", 1.75)):
        measured, summary = crossing(algorithm)
        assert measured == pytest.approx([times, times], rel=0.005)
        assert summary["dci_bytes_per_step"] == 2 * times * 16e6


def test_bus_bandwidth_comes_near_the_links_and_never_passes_them(run):
    """One after another, with the least that each should reach."""
    cases = {
        ("all_reduce", "ring"): 0.9,
        ("all_reduce", "tree"): 0.5,
        ("all_reduce", "halving_doubling"): 0.25,  # the fifth rank's whole buffer goes in and out
        ("all_reduce", "hierarchical"): 0.9,
        ("all_gather", "ring"): 0.9,
        ("reduce_scatter", "ring"): 0.9,
        ("all_to_all", "direct"): 0.9,
        ("broadcast", "ring"): 0.7,
        ("broadcast", "tree"): 0.4,
        ("send_recv", "ring"): 0.9,
    }
    workloads = {
        f"{kind}-{name}": {"kind": kind, "algorithm": name, "size": "8MB", "start": f"{3 * turn}ms"}
        for turn, (kind, name) in enumerate(cases)
    }
    result = run(one_site(workloads, servers=5), set={"scale.shrink": 2})
    for name, least in zip(workloads, cases.values(), strict=True):
        assert least < workload(result, name)["busbw_Bps"] / PAYLOAD_BPS <= 1, name


def test_channels_use_every_nic_of_a_server_with_a_scale_up_domain(run):
    site = {"fabric": "rail", "servers": 2, "gpus": 4, "scale_up": "450GB/s"}
    scenario = one_site({"w": {"kind": "all_reduce", "size": "64MB", "chunk": "1MB"}}, **site)
    one, four = (run(scenario, set={"workloads.w.channels": n, "scale.shrink": 8}) for n in (1, 4))
    assert 0.9 < workload(one)["busbw_Bps"] / PAYLOAD_BPS <= 1
    assert 3.4 < workload(four)["busbw_Bps"] / PAYLOAD_BPS <= 4
    assert four.queues.query("role == 'spine'")["packets"].sum() == 0


def test_a_ring_follows_the_rails_of_a_site_without_a_scale_up_domain(run):
    """Server by server, each leaf would hash four of the ring's flows over its four uplinks."""
    ring = {"kind": "all_reduce", "size": "16MB"}
    result = run(one_site({"w": ring}, fabric="rail", servers=4, gpus=2, spines=4))
    assert 0.9 < workload(result)["busbw_Bps"] / PAYLOAD_BPS <= 1
    through_spines = result.queues.query("role == 'spine'")["bytes"].sum()
    assert through_spines == pytest.approx(2 * 1.75 * 16e6, rel=0.03)


def test_roce_inside_the_sites_and_tcp_between_them(run):
    ring = {"kind": "all_reduce", "size": "2MB", "dci": {"transport": "tcp", "cc": "reno"}}
    result = run(dumbbell({"w": ring}, senders=2, receivers=2), pcap="link")
    crosses = result.flows["source"].str[:4] != result.flows["destination"].str[:4]
    assert list(result.flows["transport"] == "tcp") == list(crosses)
    assert (result.directory / "link.pcap").read_bytes()[24 + 16 + 23] == 6  # the IP protocol
    assert workload(result)["bytes"] == 6 * 2e6


def training(**keys):
    """Forward takes 400 us, each layer's backward 200 us, and each layer's all-reduce 145 us."""
    job = {"layers": 4, "compute_per_layer": "300us", "gradients_per_layer": "2MB", "tokens": 1000}
    return dumbbell({"w": {"kind": "training", **job, **keys}})


def all_reduce_s(size):
    return 2 * (size / 2 / PAYLOAD_BPS + 52e-6)


@pytest.mark.parametrize(
    ("keys", "compute_s", "exposed_s"),
    [
        ({"iterations": 2}, 1.2e-3, all_reduce_s(2e6)),
        ({"sync": "blocking"}, 1.2e-3, 4 * all_reduce_s(2e6)),
        ({"bucket": "8MB"}, 1.2e-3, all_reduce_s(8e6)),
        ({"bucket": "1MB"}, 1.2e-3, 8 * all_reduce_s(1e6) - 3 * 200e-6),
        ({"slow": {"rank": 1, "factor": 100}}, 0.12, all_reduce_s(2e6)),
    ],
)
def test_a_training_step_hides_what_the_backward_pass_can_cover(run, keys, compute_s, exposed_s):
    summary = workload(run(training(**keys)))
    assert summary["compute_s"] == pytest.approx(compute_s)
    assert summary["exposed_communication_s"] == pytest.approx(exposed_s, rel=0.02)
    assert summary["overlap"] == pytest.approx(compute_s / (compute_s + exposed_s), rel=0.01)
    assert summary["tokens_per_s"] == 1000 / summary["time_s"]
    assert summary["dci_bytes_per_step"] == 2 * 8e6


def test_a_pipeline_across_sites_sends_activations_and_keeps_gradients_at_home(run):
    pipeline = {"stages": 2, "microbatches": 4, "activations": "500kB"}
    sites = {"sites.east.servers": 2, "sites.west.servers": 2, "workloads.w.jitter": "10%"}
    result = run(training(pipeline=pipeline), set=sites)
    assert outbound(result)["bytes"] == pytest.approx(2 * 4 * 500e3 * 4154 / 4096, rel=0.01)
    # Five slots of a quarter of a stage's 600 us, the bubble included.
    assert workload(result)["compute_s"] == pytest.approx(5 * 150e-6, rel=0.1)
    assert workload(result)["exposed_communication_s"] > 2 * 50e-6
    forward = result.steps.query("step == 'forward 0'").set_index("rank")
    assert forward["time_s"].nunique() == 4
    assert forward["start_s"][2] > forward["time_s"][0] + 50e-6


def test_a_graph_follows_its_dependencies(run):
    steps = {
        "attention": {"compute": "100us"},
        "tensor": {"kind": "all_reduce", "size": "4MB", "per": "server"},
        "experts": {"kind": "all_to_all", "size": "4MB", "after": "attention", "per": "rail"},
        "mlp": {"compute": "50us", "after": ["tensor", "experts"]},
    }
    site = {"fabric": "rail", "servers": 2, "gpus": 2, "scale_up": "450GB/s"}
    result = run(one_site({"w": {"kind": "graph", "steps": steps}}, **site))
    times = result.steps.groupby("step", observed=True)[["start_s", "time_s"]].max()
    assert times["start_s"]["tensor"] == times["start_s"]["experts"] == pytest.approx(100e-6)
    assert times["time_s"]["tensor"] == pytest.approx(4e6 / (9 * PAYLOAD_BPS) + 4e-6, rel=0.03)
    expected_s = 150e-6 + 2e6 / PAYLOAD_BPS + 2e-6
    assert workload(result)["time_s"] == pytest.approx(expected_s, rel=0.005)


def test_a_step_after_a_send_waits_until_it_has_arrived(run):
    steps = {"send": {"kind": "broadcast", "size": "4MB"}, "work": {"compute": "1ms", "ranks": 0}}
    result = run(dumbbell({"w": {"kind": "graph", "steps": steps}}))
    assert workload(result)["time_s"] == pytest.approx(4e6 / PAYLOAD_BPS + 1.052e-3, rel=0.001)


def test_two_jobs_at_once_share_the_link_between_their_sites(run):
    job = {"kind": "send_recv", "size": "8MB", "ranks": 2, "placement": "scattered"}
    result = run(dumbbell({"w": job, "other": job}, senders=2, receivers=2))
    assert result.flows["source"].nunique() == 4
    expected_s = 16e6 / PAYLOAD_BPS + 52e-6
    assert workload(result)["time_s"] == pytest.approx(expected_s, rel=0.01)
