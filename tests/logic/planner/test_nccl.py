"""What NCCL is taken to choose, its keys, the presets, and the ideal library's warnings."""

import pytest

import testbed
from testbed import runner
from testbed.results import choices
from testbed.scenario.load import Draft, dump
from testbed.scenario.servers import SERVERS
from testbed.support.errors import InputError
from tests.scenarios import dumbbell, one_site

MIB = 2**20


def cluster(job, server="dgx_h100", servers=2, **site):
    own = {"server": server, "servers": servers} | site
    return {"version": 2, "sites": {"dc": own}, "workloads": {"w": {"kind": "all_reduce"} | job}}


def outline(scenario):
    return runner.check(Draft(scenario))


def chosen(scenario):
    (choice,) = choices.of(outline(scenario).steps["w"])
    return choice


def brief(scenario):
    choice = chosen(scenario)
    return choice.algorithm, choice.protocol, choice.channels


@pytest.mark.parametrize(
    ("job", "site", "expected"),
    [
        ({"size": "8B"}, {"server": "dgx_a100"}, ("tree", "ll", 1)),
        ({"size": "32KiB"}, {"server": "dgx_a100"}, ("tree", "ll", 8)),
        ({"size": "8MiB"}, {"server": "dgx_a100"}, ("tree", "ll128", 16)),
        ({"size": "8GiB"}, {"server": "dgx_a100"}, ("ring", "simple", 16)),
        ({"size": "1GiB"}, {"servers": 1}, ("nvls", "simple", 16)),
        ({"size": "1GiB"}, {"servers": 10}, ("nvls_tree", "simple", 16)),
        ({"size": "4GiB"}, {"servers": 10}, ("ring", "simple", 16)),
        ({"size": "1GiB"}, {"server": "dgx_b200"}, ("nvls_tree", "simple", 32)),
        ({"size": "1GiB"}, {"servers": 10, "gpus": 1}, ("ring", "simple", 4)),
        ({"kind": "all_gather", "size": "1MiB"}, {"servers": 64, "gpus": 1}, ("pat", "simple", 4)),
        ({"kind": "send_recv", "size": "1GiB"}, {"gpus": 1}, ("p2p", "simple", 4)),
        ({"kind": "send_recv", "size": "16KiB"}, {"gpus": 1}, ("p2p", "ll", 1)),
        ({"kind": "all_to_all", "size": "1GiB"}, {"servers": 10}, ("p2p", "simple", 1)),
        ({"size": "1GiB", "algorithm": "hierarchical"}, {}, ("hierarchical", "simple", 16)),
    ],
)
def test_the_tuner_chooses_as_nccls_tables_do(job, site, expected):
    assert brief(cluster(job, **site)) == expected


@pytest.mark.parametrize(
    ("keys", "expected"),
    [
        ({"nccl": {"algorithm": "Ring", "protocol": "LL128"}}, ("ring", "ll128", 16)),
        ({"nccl": {"algorithm": "Tree,NVLSTree", "max_channels": 4}}, ("nvls_tree", "simple", 4)),
        ({"nccl": {"algorithm": ["ring"], "min_channels": 32}}, ("ring", "simple", 32)),
        ({"algorithm": "tree", "channels": 3, "nccl": {"protocol": "ll"}}, ("tree", "ll", 3)),
    ],
)
def test_knobs_narrow_the_choice(keys, expected):
    assert brief(cluster({"size": "1GiB"} | keys)) == expected


@pytest.mark.parametrize(
    ("kind", "nccl", "slice_bytes", "slots"),
    [
        ("all_gather", {"protocol": "simple"}, MIB, 4),
        ("all_gather", {"protocol": "simple", "buffer": "32MiB"}, 8 * MIB, 4),
        ("all_gather", {"protocol": "ll"}, 32 * 1024, 8),
        ("broadcast", {"protocol": "simple"}, MIB / 2, 8),
        ("send_recv", {}, 128 * 1024, 8),
        ("send_recv", {"p2p_chunk": "2MiB"}, MIB / 2, 8),
        ("send_recv", {"p2p_chunk": "2MiB", "buffer": "16MiB"}, 2 * MIB, 8),
    ],
)
def test_slots_and_slices(kind, nccl, slice_bytes, slots):
    choice = chosen(cluster({"kind": kind, "size": "1GiB", "nccl": nccl}, gpus=1))
    assert (choice.slice_bytes, choice.slots) == (slice_bytes, slots)


def test_the_choice_does_not_depend_on_the_shrink():
    scenario = cluster({"size": "1GiB"})
    assert chosen(scenario) == chosen(scenario | {"scale": {"shrink": 512}})


def test_each_group_of_a_step_gets_its_own_choice():
    steps = {"sum": {"kind": "all_reduce", "size": "1GiB", "groups": ["0-3", [4, 12]]}}
    found = choices.of(outline(cluster({"kind": "graph", "steps": steps})).steps["w"])
    assert [(each.ranks, each.algorithm) for each in found] == [(4, "nvls"), (2, "ring")]


def test_the_ib_variables_reach_the_nic():
    job = {"size": "1MB", "nccl": {"queue_pairs": 4, "timeout": 14, "retries": 3}}
    (transport,) = outline(cluster(job, gpus=1)).transports.values()
    assert (transport.streams, transport.roce.longest_timeout) == (4, 4096 << 14)
    assert transport.roce.give_up_after == 3 * 4096 << 14


@pytest.mark.parametrize(
    ("keys", "cause"),
    [
        ({"library": "ideal", "nccl": {"buffer": "8MiB"}}, "nccl: the ideal library ignores it"),
        ({"nccl": {"buffer": "4GiB"}}, "buffer: it is out of range"),
        ({"nccl": {"algorithm": "nvls"}}, "algorithm: nvls needs one server"),
        ({"nccl": {"algorithm": "pat"}}, "allows none that all_reduce has"),
        ({"nccl": {"algorithm": "nvls_tree", "protocol": "ll"}}, "only under the protocol simple"),
        ({"nccl": {"algorithm": "^ring"}}, "must list the choices that are allowed"),
        ({"nccl": {"protocol": []}}, "must list the choices that are allowed"),
        ({"nccl": {"min_channels": 8, "max_channels": 4}}, "above max_channels"),
        ({"nccl": {"timeout": 10}, "roce": {"timeout": "1ms"}}, "roce.timeout overrides it"),
        ({"nccl": {"queue_pairs": 2}, "transport": "tcp"}, "no effect without RoCE"),
    ],
)
def test_a_knob_that_cannot_take_effect_is_refused(keys, cause):
    with pytest.raises(InputError, match=cause):
        outline(cluster({"size": "1MB"} | keys))


@pytest.mark.parametrize(
    ("keys", "warning"),
    [
        ({"nccl": {"buffer": "64MiB"}}, "nccl.buffer of w has no effect"),
        ({"nccl": {"buffer": "64MiB", "algorithm": "ring", "protocol": "simple"}}, None),
        ({"nccl": {"p2p_chunk": "256KiB"}}, "nccl.p2p_chunk of w has no effect"),
        ({"nccl": {"algorithm": "tree"}, "algorithm": "ring"}, "the job names an algorithm"),
        ({"nccl": {"min_channels": 8}, "channels": 2}, "channels gives their number"),
        ({"kind": "send_recv", "nccl": {"protocol": "ll"}}, "send/receive does not use it"),
        ({"kind": "send_recv", "nccl": {"p2p_chunk": "4MiB"}}, "is cut to 524.3 kB"),
        ({"kind": "send_recv", "nccl": {"p2p_chunk": "4MiB", "buffer": "32MiB"}}, None),
        ({"kind": "send_recv", "library": "ideal"}, "dc's timing has no effect"),
        ({"roce": {"timeout": "1us"}}, "is shorter than its round trip"),
    ],
)
def test_a_knob_that_changes_nothing_draws_a_warning(keys, warning):
    found = outline(cluster({"size": "64MiB"} | keys, timing={"launch": "9us"})).warnings
    assert [warning in text for text in found] == [True] * bool(warning)


@pytest.mark.parametrize("server", SERVERS)
def test_a_preset_describes_a_site_and_is_saved_whole(server, save):
    scenario = Draft(cluster({"size": "1MB"}, server, timing={"launch": "9us"})).validate()
    site, preset = scenario.sites["dc"], SERVERS[server]
    assert (site.fabric, site.gpus) == ("rail", preset.gpus)
    assert site.nccl_timing == preset.timing._replace(launch_s=pytest.approx(9e-6))
    assert Draft(save(dump(scenario))).validate().sites == scenario.sites


def test_a_key_beside_a_preset_wins():
    site = Draft(cluster({"size": "1MB"}, "DGX-H100", gpus=1, nic="100Gbps")).validate().sites["dc"]
    assert (site.gpus, site.nic, site.scale_up) == (1, 100e9, None)
    with pytest.raises(InputError, match=r"no preset 'dgx_h10'\. Use one of dgx_a100, dgx_h100"):
        Draft(cluster({"size": "1MB"}, "dgx_h10")).validate()


EIGHT_NICS = one_site(
    {"w": {"kind": "all_reduce", "size": "100MB"}},
    fabric="rail",
    servers=4,
    gpus=8,
    scale_up="450GB/s",
)
FAR_APART = dumbbell({"w": {"kind": "all_reduce", "size": "256MB"}}, dci={"distance": "80km"})


@pytest.mark.parametrize(
    ("scenario", "words", "cures"),
    [
        (EIGHT_NICS, "uses 1 of the 8 NICs", [{"workloads.w.channels": 8}]),
        (
            FAR_APART,
            "credits would hold w to 166.9 Gbps",
            [{"dci.link.distance": "10km"}, {"workloads.w.size": "4MB"}],
        ),
    ],
)
def test_the_ideal_library_warns_of_what_it_leaves_out(scenario, words, cures):
    assert [words in text for text in outline(scenario).warnings] == [True]
    for cure in [*cures, {"version": 2}, {"workloads.w.library": "nccl"}]:
        assert runner.check(Draft(scenario, cure)).warnings == []


def test_the_plan_of_a_real_cluster_uses_all_its_nics_and_counts_the_credits():
    site = {"server": "dgx_h100", "servers": 128, "spines": 16, "border": {"count": 4}}
    job = {"kind": "all_reduce", "size": "16GiB", "ranks": "east", "algorithm": "ring"}
    link = {"between": ["east", "west"], "circuits": 16, "rate": "800Gbps", "distance": "120km"}
    scenario = {"version": 2, "sites": {"east": site, "west": site}, "dci": {"wan": link}}
    plan = testbed.plan_capacity(scenario | {"workloads": {"w": job}})
    nics_s = plan["tiers"]["east/NICs"]["traffic"]["up"]["least_time_s"]
    assert nics_s == pytest.approx(2 * 2**34 / (8 * 50e9), rel=0.03)
    assert plan["workloads"]["w"]["nccl"][0]["channels"] == 16

    job |= {"ranks": "all", "size": "64GiB"}
    plan = testbed.plan_capacity(scenario | {"workloads": {"w": job}})
    assert plan["least_time_s"] == pytest.approx(2 * 2**36 / (16 * 4 * MIB) * 1.2e-3, rel=0.1)
