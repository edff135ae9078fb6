"""Files as people type and save them give the clean file's result, or a refusal with its cause."""

import json

import pytest

import testbed
from testbed import runner
from testbed.batch.compare import Arm
from testbed.batch.gates import Gate
from testbed.interop.sonic import importing
from testbed.scenario.load import Draft
from testbed.support import textfile
from tests.logic.interop.test_sonic import BASE, PORTS, RDMA, changed
from tests.logic.scenario.test_scenario import TEXT
from tests.scenarios import EXPERIMENTS

SONIC = json.dumps(BASE, indent=1)
SUMMARY = {"format": 1, "status": "error", "trusted": False, "error": "Le disque était plein."}


@pytest.mark.parametrize(
    ("old", "new", "cause"),
    [
        ("weight: 3", "weight: 1,5", "13: the comma in '1,5' could mark decimals or thousands"),
        ("servers: 2", "servers: 1,000", "3: the comma in '1,000'"),
        ("dscp: 26", "dscp: 26,3", r"the comma in '26,3'.* a list as \[one, two\]"),
        ("min: 1MB", "min: 0,5 MB", "the comma in '0,5 MB'"),
        ("80km", "[0,5km]", "the comma in '0,5km'"),
        ("version: 1", "version: 1\nmtu: 4,200", "mtu: the comma in '4,200'"),
        ("weight: 3", "alpha: '0,5'", "alpha: the comma in '0,5'"),
        ("dscp: 26", "dscp: 26, 3", "'3' is not a key with a value"),
        ("weight: 3", "weight:3", "'weight:3' is not a key with a value.* space after the colon"),
        ("weight: 3", "strict", "'strict' is not a key with a value"),
        ("weight: 3", "alpha: 1 1/2", "'1 1/2' is not a number"),
        ("64MB", "10³MB", "'3MB' is not a unit of size"),
        ("class: gold", "SIZE: 1MB", "'size' is given twice"),
        ("west: *site", "west: {<<: *site, <<: {gpus: 1}}", "'<<' is given twice"),
        ("default:", "Default:", "would not get the unlisted DSCPs"),
    ],
)
def test_what_could_be_misread_is_refused(save, old, new, cause):
    with pytest.raises(testbed.InputError, match=cause):
        testbed.check(save(TEXT.replace(old, new, 1)))


@pytest.mark.parametrize(
    ("old", "clean", "typed"),
    [
        ("weight: 3", "pfc: true, headroom: 2km", "PFC: True, Headroom: 2 KM"),
        ("weight: 3", "weight: 3", "weight: 3, cap: ~, buffer: null"),
        ("dscp: 26", "dscp: [26, 3]", "dscp: [26,3]"),
        ("80km", "[10km, 80km]", "[10km,80km]"),
        ("    rate: 400Gbps", "    rate: 400Gbps", "    rate: 400 Gbits/sec\n    network: GPU"),
        ("class: gold", "start: 5us", "start: 5 usec"),
        (
            "weight: 3",
            "pin: {circuits: metro/0, fallback: any}",
            "pin: {circuits: DCI/metro/0, fallback: ANY}",
        ),
    ],
)
def test_another_spelling_gives_the_same_scenario(save, old, clean, typed):
    one, other = (Draft(save(TEXT.replace(old, new, 1))).validate() for new in (clean, typed))
    assert one == other


@pytest.mark.parametrize("part", ["DCI/metro/0", "east/Rail1", "east/LEAF0 -> east/Spine0"])
def test_the_keywords_in_an_events_part_take_any_case(save, part):
    one, other = (
        runner.check(Draft(save(TEXT), {"events": [{"at": "1ms", "fail": each}]})).changes
        for each in (part, part.lower())
    )
    assert one == other
    assert one[0].conditions


def test_paths_may_have_spaces_accents_and_backslashes(save):
    save("classes: {or: {dscp: 7}}".encode("utf-16"), "mes règles/été 🌞.yaml")
    scenario = {"policy": "mes règles\\été 🌞.yaml"}
    text = json.dumps(
        Draft(save(TEXT)).validate().model_dump(mode="json", by_alias=True) | scenario
    )
    assert list(Draft(save(text, "un scénario.json")).validate().policy.classes) == ["or"]


def test_flags_take_any_case_but_no_key_twice(save):
    assert Arm.parse("AS-IS").policy is None
    assert Gate.parse("w.TIME_S <= 5 µs", ["w.time_s"]).bound == 5e-6
    assert Gate.parse("w.time_s>=-0.5 %", ["w.time_s"]).bound == -0.005
    with pytest.raises(testbed.InputError, match="mtu is given twice"):
        Arm.parse("mtu=1500+MTU=9000")
    with pytest.raises(testbed.InputError, match=r"dci\.metro\.rate is given twice"):
        testbed.sweep(save(TEXT), {"dci.metro.rate": ["1G"], "DCI.metro.Rate": ["2G"]})
    with pytest.raises(testbed.InputError, match="--policy would override"):
        testbed.sweep(save(TEXT), {"Policy": ["a.yaml"]}, policy="b.yaml")


@pytest.mark.parametrize(
    ("gate", "cause"),
    [("<=+1,5%", "the comma"), ("<=inf", "not a number"), ("<=+nan%", "not a number")],
)
def test_a_gate_needs_a_plain_number(gate, cause):
    with pytest.raises(testbed.InputError, match=cause):
        Gate.parse(f"w.retransmits{gate}", ["w.retransmits"])


def imported(*files):
    return importing.convert(files, None, {}, None, ())


@pytest.mark.parametrize(
    "content",
    [
        SONIC.encode("utf-8-sig"),
        SONIC.replace("\n", "\r\n").encode("utf-16"),
        json.dumps(BASE, indent="\t"),
        SONIC.replace('"weight"', '"Weight"').replace('"pfc_enable"', '"PFC_ENABLE"'),
        SONIC.replace('"QUEUE"', '"Queue"').replace('"BUFFER_PG"', '"buffer_pg"'),
        SONIC.replace("DWRR", "dwrr").replace("ecn_all", "ECN_ALL").replace('"true"', "true"),
        SONIC.replace('"80"', "80.0").replace('"600000"', "600000"),
        SONIC.replace('"weight": "80"', '"weight": "80", "weight": "80"'),
    ],
    ids=range(8),
)
def test_the_way_a_sonic_file_was_saved_does_not_matter(save, content):
    assert imported(save(content)) == imported(save(SONIC))


@pytest.mark.parametrize(
    "extra",
    [
        '"VLAN": {"Vlan1": {"mtu": "1", "mtu": "2"}, "Vlan1": {}, "a|b|c|d": 3}',
        '"NTP": {"a": {}}, "NTP": {"b": {}}, "ntp": [1], "": null, "_comment": "text"',
    ],
)
def test_nothing_in_a_table_that_is_ignored_is_an_error(save, extra):
    assert imported(save(SONIC.replace("{", "{" + extra + ",", 1))) == imported(save(SONIC))


@pytest.mark.parametrize("stray", [b"\xe9", b"\x81", b"\xff\xfe", b"\xe2\x82"])
@pytest.mark.parametrize("mark", [b"", b"\xef\xbb\xbf"])
def test_a_stray_byte_spoils_no_other_character(save, stray, mark):
    text = "delay: 5µs # été 🌞\n"
    file = save(mark + text.encode() + b"# " + stray + b"\n" + text.encode())
    assert textfile.read(file, 10**6).split("\n")[::2] == [text.strip()] * 2


def test_a_later_sonic_file_adds_fields_and_keeps_the_others(save):
    later = {"WRED_PROFILE": {"rdma": {"green_min_threshold": "7000000"}}}
    both = imported(save(SONIC), save(json.dumps(later), "later"))
    assert both == imported(save(SONIC.replace('"6000000"', '"7000000"')))


def test_the_ingress_pool_and_a_cable_are_known_in_any_case(save):
    pools = {"memory": {"type": "INGRESS", "size": "16000000"}, "out": {"size": "32000000"}}
    config = changed(
        BUFFER_POOL=pools,
        BUFFER_PROFILE={"paused": {"size": "0"}},
        CABLE_LENGTH={"all": dict.fromkeys(PORTS.split(","), "2 KM")},
    )
    text, _ = imported(save(json.dumps(config)))
    assert "shared_buffer: 16MB" in text
    assert "headroom: 2000m" in text


@pytest.mark.parametrize(
    ("config", "cause"),
    [
        (SONIC.replace('"weight": "80"', '"weight": "80", "weight": "8"'), "'weight' is given tw"),
        (changed(SCHEDULER={"bulk": {"weight": "1", "WEIGHT": "2"}}), "'WEIGHT' is given twice"),
        (changed(QUEUE={"Ethernet0|3-4": {"scheduler": "bulk"}}), r"both set Ethernet0\|3"),
        (changed(QUEUE={"Ethernet0|5-4": {}}), "is not PORT"),
        (changed(QUEUE={"ethernet0|4": {}}), "differ only in letter case"),
        (changed(QUEUE={"Ethernet0|4": "bulk"}), r"QUEUE\|Ethernet0\|4 should be a block"),
        (changed(DSCP_TO_TC_MAP={"SITE": {"104": "3"}}), "has 104. A DSCP is 0 to 63"),
        (changed(WRED_PROFILE={"rdma": RDMA | {"wred_green_enable": "ture"}}), "mean 'true'"),
        (SONIC.replace('"600000"', '"-600000"'), "xoff is '-600000', below zero"),
        (SONIC.replace('"scheduler": "bulk"', '"scheduler": "Bulk"'), "Did you mean 'bulk'"),
    ],
    ids=range(10),
)
def test_an_ambiguous_sonic_file_is_refused(save, config, cause):
    with pytest.raises(testbed.InputError, match=cause):
        imported(save(config if isinstance(config, str) else json.dumps(config)))


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16", "cp1252"])
def test_a_summary_may_have_been_saved_again(save, encoding):
    file = save(json.dumps(SUMMARY, ensure_ascii=False).encode(encoding), "summary.json")
    assert testbed.Result(file.parent).summary == SUMMARY


CANDIDATE = {"name": "b", "metrics": {}, "findings": [], "requirements": {}}
COMPARISON = {"format": 1, "a": "a", "b": "b", "seeds": [1], "margin": 0.02, "metrics": {}}
COMPARISON |= {
    "candidates": [CANDIDATE],
    "ranking": ["b"],
    "passed": True,
    "errors": {},
    "warnings": [],
}


@pytest.mark.parametrize(
    ("name", "content", "cause"),
    [
        ("summary.json", SUMMARY | {"trusted": "false"}, "neither true nor false"),
        ("summary.json", SUMMARY | {"workloads": {"w": {"completed": "no"}}}, "neither true nor"),
        ("summary.json", SUMMARY | {"status": "fine"}, "status is 'fine', not ok or failed"),
        ("summary.json", SUMMARY | {"format": "1"}, "it has no format number"),
        ("compare.json", COMPARISON | {"ranking": ["c"]}, "ranking and its candidates differ"),
        ("compare.json", COMPARISON | {"margin": None}, "'margin' cannot be None"),
        ("compare.json", COMPARISON | {"margin": float("nan")}, "JSON, which has no NaN"),
        ("compare.json", COMPARISON | {"candidates": 3}, "damaged or incomplete"),
        ("compare.json", {"format": 1}, "incomplete: 'a' is missing"),
        ("sweep.json", '{"format": 1,\n}', r"sweep\.json:\d: this is not JSON"),
    ],
)
def test_a_report_is_not_drawn_from_edited_results(save, name, content, cause):
    file = save(content if isinstance(content, str) else json.dumps(content), name)
    with pytest.raises(testbed.InputError, match=cause):
        testbed.draw_report(file.parent)


def test_an_empty_document_is_passed_over_and_a_second_one_is_named(tmp_path):
    text, file = (EXPERIMENTS / "long-transfer.yaml").read_text(), tmp_path / "a.yaml"
    file.write_text(f"---\n{text}---\n")
    assert testbed.check(file) == []
    file.write_text(f"{text}---\n{text}")
    with pytest.raises(testbed.InputError, match="a second document begins here"):
        testbed.check(file)
