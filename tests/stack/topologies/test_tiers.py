"""Pods, graphs, shared NICs and each role's own settings."""

import pytest

import testbed
from testbed.evidence.claims import htsim
from tests.scenarios import ROCE_EFFICIENCY, flow, one_site, workload

PODS = {"fabric": "flat", "servers": 16, "leaves": 4, "pods": 2, "spines": 2, "nic": "100Gbps"}
UET_EFFICIENCY = 4096 / (4096 + 98 + 24)


@pytest.mark.parametrize(
    ("keys", "share", "bottleneck"),
    [
        ({"pod_oversubscription": 4}, 1 / 4, "core"),
        ({"oversubscription": 2, "cores": 4, "pod_oversubscription": 0.5}, 1 / 2, "spine"),
        ({"oversubscription": 2, "pod_oversubscription": 1.5}, 1 / 3, "core"),
    ],
)
@pytest.mark.parametrize("transport", ["uet", "roce"])
def test_a_sprayed_permutation_gets_what_the_tiers_allow(run, keys, share, bottleneck, transport):
    pairs = [(n, (n + 8) % 16) for n in range(16)]
    scenario = htsim.scenario(PODS | keys, pairs)
    for entry in scenario["workloads"].values():
        del entry["size"]
        entry["duration"] = "4ms"
        if transport == "roce":
            del entry["uet"]
            entry |= {"transport": "roce", "cc": "none", "roce": {"spray": True, "window": "300kB"}}
    if transport == "roce":
        del scenario["policy"], scenario["sites"]["dc"]["buffer"]
    result = run(scenario)
    payload_bps = 100e9 * (UET_EFFICIENCY if transport == "uet" else ROCE_EFFICIENCY)
    assert result.flows["bytes"].mean() * 8 / 4e-3 == pytest.approx(share * payload_bps, rel=0.05)
    planned = testbed.plan_capacity(htsim.scenario(PODS | keys, pairs))["bottleneck"]["tier"]
    assert planned == f"dc/{bottleneck} links"
    uplinks = result.queues[result.queues["port"].str.contains(f">dc/{bottleneck}")]
    assert uplinks["utilization"].max() > 0.98


def test_a_graph_that_copies_a_fabric_gives_its_result(run, tmp_path):
    rows = [f"{2 * n}-{2 * n + 1}/*,leaf{n}" for n in range(4)]
    rows += [f"spine{2 * (n // 2) + up},leaf{n},100G" for n in range(4) for up in range(2)]
    rows += [f"spine{n},core{n % 2},100G" for n in range(4)]
    (file := tmp_path / "cables.csv").write_text("\n".join(reversed(rows)))
    built_in = PODS | {"servers": 8, "pod_oversubscription": 2}
    graph = {"fabric": "graph", "servers": 8, "nic": "100Gbps", "links": str(file)}
    job = {"w": {"kind": "all_to_all", "size": "4MB"}}
    one, other = (run(one_site(job, **site) | {"version": 2}) for site in (built_in, graph))
    assert workload(one)["time_s"] == workload(other)["time_s"]
    assert one.links[["port", "sent"]].equals(other.links[["port", "sent"]])
    assert "east/core1" in testbed.draw_report(other.directory)[0].read_text()


@pytest.mark.parametrize("lossless", [False, True])
def test_four_gpus_behind_one_nic_get_that_nics_rate(run, lossless):
    site = {"fabric": "flat", "servers": 3, "gpus": 4, "nic": "200Gbps", "scale_up": "200GB/s"}
    scenario = one_site({"w": {"kind": "all_reduce", "size": "96MB"}}, nics=1, **site)
    classes = {"default": {"dscp": 0, "pfc": lossless}}
    result = run(scenario | {"scale": {"shrink": 8}, "policy": {"classes": classes}})
    assert workload(result)["time_s"] == pytest.approx(7.2e-3, rel=0.01)


@pytest.mark.parametrize("backend", ["kernel", "python"])
@pytest.mark.parametrize("planes", [1, 2])
def test_without_scale_up_gpus_of_one_nic_reach_each_other_over_its_link(run, backend, planes):
    site = {"fabric": "flat", "servers": 2, "gpus": 2, "nics": 1, "planes": planes}
    scenario = one_site({"w": flow("east/0/0", "east/0/1", size="8MB")}, **site)
    time_s = workload(run(scenario | {"nic_backend": backend}))["time_s"]
    assert time_s == pytest.approx(8e6 * 8 / 400e9 / planes / ROCE_EFFICIENCY + 2e-6, rel=0.01)


def test_a_shared_nic_is_paused_for_all_its_gpus_and_loses_nothing(run):
    site = {"fabric": "single", "servers": 3, "gpus": 2, "nics": 1, "nic": "100Gbps"}
    pairs = {f"w{n}": flow(f"east/{n}/*", "east/0/*", size="2MB", cc="none") for n in (1, 2)}
    policy = {"classes": {"default": {"dscp": 0, "pfc": True}}}
    result = run(one_site(pairs, buffer="400kB", **site) | {"policy": policy})
    assert result.queues["pauses"].sum() > 0 == result.queues["drops"].sum()
    assert result.flows["time_s"].max() == pytest.approx(
        8e6 * 8 / 100e9 / ROCE_EFFICIENCY, rel=0.02
    )


def test_only_the_role_whose_block_has_ecn_marks(run):
    ramp = {"min": "20kB", "max": "20kB"}
    pairs = {
        f"w{n}": flow(f"east/{n}", f"east/{n + 8}", size="1MB", cc="none", ecn=True)
        for n in range(8)
    }
    site = PODS | {"oversubscription": 2, "pod_oversubscription": 2}

    def marking(**keys):
        policy = {"classes": {"default": {"dscp": 0} | keys}}
        queues = run(one_site(pairs, **site) | {"policy": policy}).queues
        return set(queues.query("marks > 0")["port"].str.extract("east/([a-z]+)")[0])

    assert marking(ecn=ramp) >= {"leaf", "spine"}
    assert marking(spine={"ecn": ramp}) == {"spine"}
    assert "spine" not in marking(ecn=ramp, spine={"ecn": "off"})
