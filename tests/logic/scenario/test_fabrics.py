"""Graphs, pods, roles and the new transports, as far as `check` and `plan` see them."""

import pytest

import testbed
from testbed.scenario.load import Draft
from tests.scenarios import dumbbell, flow, one_site

LINKS = [["0/*", "tor-a"], ["1/*", "tor-b"], ["tor-a", "agg", "800G", 2], ["tor-b", "agg"]]
SITE = {"fabric": "graph", "servers": 2, "gpus": 2}
ACROSS = {"w": flow("east/0/*", "east/1/*", size="1GB")}
MARKING = {"dscp": 0, "ecn": {"min": "25kB", "max": "100kB"}}


def graph(links, **keys):
    return one_site(ACROSS, **SITE | {"links": links} | keys)


def links_of(scenario):
    return Draft(scenario).validate().sites["east"].links


@pytest.mark.parametrize(
    "text",
    [
        "0/*,tor-a\n1/*,tor-b\ntor-a,agg,800G,2\ntor-b,agg",
        "\ufeffFrom;To;Rate;Count\r\n0/*;tor-a;;\r\n1/*;tor-b;;\r\n\r\n"
        "tor-a;agg;800 Gb/s;2\r\ntor-b;agg;;\r\n",
        "Hall 2,,,\n\na,b,Bandwidth (Gbps),Qty\n0/*,tor-a\n1/*,tor-b\ntor-a,agg,800,2.0\ntor-b,agg",
        '# hall 2\nserial\tcount\tSide A\tSide B\tspeed\n7\t\t0/*\ttor-a\n8\t1\t1/*\t"tor-b"\n'
        "9\t2\ttor-a\tagg\t800Gbps\n10\t\ttor-b\tagg\n",
    ],
)
def test_a_file_of_cables_gives_the_same_links_however_it_was_saved(tmp_path, text):
    (file := tmp_path / "cables.csv").write_bytes(text.encode())
    assert links_of(graph(str(file))) == links_of(graph(LINKS))


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("0/*,a\n1/*,a\na,b,fast", "cables.csv:3"),
        ("0/*,a\nlonely", "cables.csv:2"),
        ("", "no cables"),
        ("from,to,optics\n0/*,x\nx,y,100G", "3: '100G' is a rate"),
    ],
)
def test_a_bad_row_is_named_by_its_line(tmp_path, text, cause):
    (file := tmp_path / "cables.csv").write_text(text)
    with pytest.raises(testbed.InputError, match=cause):
        testbed.check(graph(str(file)))


@pytest.mark.parametrize(
    ("links", "keys", "cause"),
    [
        ([["0/*", "tor-a"], ["1/0", "tor-a"]], {}, "no link leads to .*1/1"),
        (LINKS[:3], {}, "nothing joins tor-b to agg"),
        ([*LINKS, ["tor-b", "ag"]], {}, "no path leads through ag,"),
        (LINKS, {"switches": ["tor-a", "tor-b", "agg0"]}, "'agg' is not among.*Did you mean agg0"),
        ([*LINKS, ["0/1", "tor-b"]], {}, "0/1 has more than one link"),
        ([*LINKS, ["2/0", "tor-b"]], {}, "names a server that the site lacks"),
    ],
)
def test_what_is_unconnected_or_misspelt_is_named(links, keys, cause):
    with pytest.raises(testbed.InputError, match=cause):
        testbed.check(graph(links, **keys))


def test_switches_called_a_and_b_are_not_taken_for_a_heading(tmp_path):
    (file := tmp_path / "cables.csv").write_text("a,b\n0/*,a\n1/*,b")
    assert links_of(graph(str(file))) == links_of(graph([["a", "b"], ["0/*", "a"], ["1/*", "b"]]))


def test_a_graphs_thinnest_link_sets_the_least_time():
    plan = testbed.plan_capacity(graph(LINKS))
    assert plan["least_time_s"] == pytest.approx(2e9 * 8 / 400e9 * 4178 / 4096, rel=1e-3)
    assert plan["bottleneck"] == {"tier": "east/spine links", "direction": "down"}


def test_links_between_leaves_carry_traffic_away_from_both():
    tiers = testbed.plan_capacity(graph([*LINKS[:2], ["tor-a", "tor-b"]]))["tiers"]
    assert tiers["east/leaf links"]["oversubscription"] == 2


@pytest.mark.parametrize(("version", "rate_bps"), [(1, 200e9), (2, 500e9)])
def test_the_plan_shares_unequal_circuits_as_the_controller_does(version, rate_bps):
    pairs = {"w": flow("east/*", "west/*", size="1GB")}
    scenario = dumbbell(pairs, senders=2, receivers=2, version=version)
    scenario["dci"]["thin"] = scenario["dci"]["link"] | {"rate": "100Gbps"}
    least_s = testbed.plan_capacity(scenario)["least_time_s"]
    assert least_s == pytest.approx(2e9 * 8 / rate_bps * 4178 / 4096, rel=1e-3)
    assert any("equal shares" in text for text in testbed.check(scenario)) == (version == 1)


@pytest.mark.parametrize(
    ("workload", "default", "site", "warning"),
    [
        ({"transport": "uet"}, {"dscp": 0}, {}, "No switch marks"),
        ({}, MARKING | {"trim": True}, {}, "trims only packets of uet"),
        ({"transport": "uet"}, MARKING | {"trim": True, "pfc": True}, {}, "nothing is trimmed"),
        ({}, MARKING | {"core": {"weight": 2}}, {}, "No switch is a core"),
        ({}, MARKING | {"leaf": {"pfc": True}}, {}, "PFC at only one end"),
        ({}, MARKING, {"routing": "adaptive", "spines": 1}, "routing has no effect"),
        ({"roce": {"recovery": "go_back_n"}}, MARKING, {"routing": "adaptive"}, "takes for loss"),
    ],
)
def test_a_setting_that_will_not_do_what_it_says_draws_a_warning(workload, default, site, warning):
    flows = {"w": flow("east/0", "east/1", size="1MB", **workload)}
    scenario = one_site(flows, **{"fabric": "flat", "servers": 2, "spines": 2} | site)
    (told,) = testbed.check(scenario | {"policy": {"classes": {"default": default}}})
    assert warning in told


@pytest.mark.parametrize("top", [{"nic_backend": "python"}, {"queues": "stock"}])
def test_ultra_ethernet_needs_our_module(top):
    with pytest.raises(testbed.InputError, match="transport"):
        testbed.check(dumbbell({"w": flow(size="1MB", transport="uet")}, **top))
