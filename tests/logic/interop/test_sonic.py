"""SONiC's tables, to a policy and back."""

import copy
import json
from pathlib import Path

import pytest
from ruamel.yaml import YAML

import testbed
from testbed.contract.frames import largest_frame
from testbed.interop.sonic import exporting, importing
from testbed.scenario.load import read_policy
from tests.scenarios import EXPERIMENTS, dumbbell, flow

BASE = json.loads(Path(__file__).with_name("config_db.json").read_text())
"""The bundled file, but with keys that list several ports, as older releases wrote them."""
RDMA = BASE["WRED_PROFILE"]["rdma"]
PORTS = "Ethernet0,Ethernet8,Ethernet16"


@pytest.fixture
def save(tmp_path):
    def save(*documents):
        files = [
            tmp_path / f"{len(list(tmp_path.iterdir()))}-{n}.json" for n in range(len(documents))
        ]
        for file, document in zip(files, documents, strict=True):
            file.write_text(document if isinstance(document, str) else json.dumps(document))
        return files

    return save


def imported(files, port=None, names=None, dci_port=None):
    text, notes = importing.convert(files, port, names or {}, dci_port, ())
    return json.loads(json.dumps(YAML().load(text))), notes


def changed(**tables):
    config = copy.deepcopy(BASE)
    for name, entries in tables.items():
        config.setdefault(name, {}).update(entries)
    return config


def applied(config, patch):
    config = copy.deepcopy(config)
    for operation in patch:
        *parents, last = operation["path"].split("/")[1:]
        target = config
        for parent in parents:
            target = target[parent]
        assert (last in target) == (operation["op"] != "add")
        target.pop(last) if operation["op"] == "remove" else target.update(
            {last: operation["value"]}
        )
    return config


def test_every_table_is_carried_over(save):
    policy, _ = imported(save(BASE), names={"collective": 3})
    ecn = {"min": "6000000B", "max": "9000000B", "probability": "10%"}
    buffers = {"pfc": True, "headroom": "600000B", "alpha": "1/8", "reserve": "2000B"}
    assert policy["shared_buffer"] == "16MB"
    assert policy["classes"] == {
        "queue6": {"queue": 6, "dscp": 48, "strict": True},
        "collective": {"queue": 3, "dscp": 3, "weight": 80, "ecn": ecn, **buffers},
        "default": {"queue": 0, "dscp": 0, "weight": 20},
    }


def test_old_references_chassis_keys_and_separate_files_give_the_same_policy(save):
    text = json.dumps(BASE)
    old = text.replace('"scheduler": "rdma"', '"scheduler": "[SCHEDULER|rdma]"')
    chassis = text.replace(f'"{PORTS}', f'"card1|asic0|{PORTS}').replace('16|0"', '16|0-2"')
    qos = {name: table for name, table in BASE.items() if "BUFFER" not in name}
    forms = [[old], [chassis], [qos, {name: BASE[name] for name in BASE.keys() - qos}]]
    assert [imported(save(*form))[0] for form in forms] == [imported(save(BASE))[0]] * 3


RICH = changed(
    SCHEDULER={"bulk": {"type": "WRR", "weight": "20", "pir": "1250000000", "cir": "5"}},
    WRED_PROFILE={
        "early": {
            "wred_green_enable": "true",
            "green_min_threshold": "1",
            "green_max_threshold": "9000",
        }
    },
    BUFFER_PROFILE={"fixed": {"pool": "memory", "size": "1000", "static_th": "500000"}},
    BUFFER_QUEUE={f"{PORTS}|0": {"profile": "fixed"}},
    QUEUE={f"{PORTS}|0": {"scheduler": "bulk", "wred_profile": "early"}},
)


def test_caps_wred_and_static_limits_are_carried_over_and_the_rest_is_listed(save):
    policy, notes = imported(save(RICH))
    default = policy["classes"]["default"]
    assert (default["cap"], default["buffer"]) == ("10Gbps", "501000B")
    assert default["wred"] == {"min": "1B", "max": "9000B", "probability": "100%"}
    assert "Left out: the guaranteed rate (cir) of queue 0." in notes


@pytest.mark.parametrize(
    "config", [BASE, RICH, {k: v for k, v in BASE.items() if "BUFFER" not in k}]
)
def test_import_export_import_changes_nothing(save, config):
    policy, _ = imported(files := save(config))
    tables, notes = exporting.tables(read_policy(policy), ["Ethernet0"], [])
    assert (imported(save(tables))[0], notes) == (policy, [])
    assert exporting.patch(read_policy(policy), files, [], []) == ([], [], {}, [])


def test_a_patch_changes_only_what_differs(save):
    policy, _ = imported(files := save(BASE))
    policy["classes"]["queue3"]["ecn"]["min"] = "1MB"
    patch, _, affected, _ = exporting.patch(read_policy(policy), files, [], [])
    path = "/WRED_PROFILE/rdma/green_min_threshold"
    assert (patch, affected) == (
        [{"op": "replace", "path": path, "value": "1000000"}],
        {
            "queue 3 ecn: from 6000000B-9000000B at 10% to 1000000B-9000000B at 10%": PORTS.split(
                ","
            )
        },
    )


def test_a_patch_for_one_port_leaves_the_others_alone_and_rolls_back(save):
    before, _ = imported(files := save(BASE))
    policy = copy.deepcopy(before)
    policy["classes"]["queue3"] |= {"dscp": [3, 26], "weight": 60, "headroom": "900000B"}
    del policy["classes"]["queue3"]["ecn"]
    patch, rollback, affected, notes = exporting.patch(
        read_policy(policy), files, ["Ethernet8"], []
    )
    patched = save(after := applied(BASE, patch))
    assert affected == {
        "DSCP 26: from queue 0 to queue 3": ["Ethernet8"],
        "queue 3 weight: from 80 to 60": ["Ethernet8"],
        "queue 3 ecn: from 6000000B-9000000B at 10% to none": ["Ethernet8"],
        "queue 3 headroom: from 600000B to 900000B": ["Ethernet8"],
    }
    assert "leaves out Ethernet0, Ethernet16" in notes[0]
    assert "must change DSCP" in notes[1]
    assert (imported(patched, "Ethernet8")[0], imported(patched)[0]) == (policy, before)
    assert applied(after, rollback) == BASE

    block = imported(patched, dci_port="Ethernet8")[0]["classes"]["queue3"]["dci"]
    assert block == {"weight": 60, "headroom": "900000B", "ecn": "off"}


def test_what_sonic_cannot_express_is_named():
    classes = {
        "default": {
            "dscp": 0,
            "alpha": 3,
            "ecn": {"min": "1kB", "max": "2kB", "probability": "0.5%"},
        }
    }
    _, notes = exporting.tables(
        read_policy({"shared_buffer": "9MB", "classes": classes}), ["E0"], []
    )
    assert notes == [
        f"Not carried over exactly: the {key} of 'default', which becomes {value}."
        for key, value in (("ecn", "1000B-2000B at 1%"), ("alpha", "4"))
    ]
    with pytest.raises(testbed.InputError, match="is 95%, which depends on the link"):
        exporting.tables(read_policy(EXPERIMENTS / "policies/strict.yaml"), ["E0"], [])


@pytest.mark.parametrize(
    ("config", "options", "cause"),
    [
        (BASE | {"DSCP_TO_TC_MAP": {}}, {}, "no DSCP_TO_TC_MAP"),
        (BASE | {"SCHEDULER": {}}, {}, "SCHEDULER has no such entry"),
        (changed(SCHEDULER={"bulk": {"weight": "heavy"}}), {}, "'heavy', not a whole number"),
        (changed(QUEUE={"Ethernet0": {}}), {}, "is not PORT"),
        (changed(SCHEDULER={"bulk": {"type": "DWR"}}), {}, "Did you mean 'dwrr'"),
        (changed(WRED_PROFILE={"rdma": RDMA | {"ecn": "ecn_al"}}), {}, "Did you mean 'ecn_all'"),
        (changed(WRED_PROFILE={"rdma": RDMA | {"green_max_threshold": "1"}}), {}, "above its"),
        ("{% set x = 1 %}", {}, ":1: this is not JSON"),
        (BASE, {"port": "Ethernet9"}, "Did you mean"),
        (BASE, {"names": {"gold": 5}}, "The queues are 0, 3, 6"),
        (BASE, {"names": {"a b": 3}}, "not a valid name"),
    ],
)
def test_a_file_that_makes_no_policy_is_refused_with_the_cause(save, config, options, cause):
    with pytest.raises(testbed.InputError, match=cause):
        imported(save(config), **options)


@pytest.mark.parametrize("file", sorted(EXPERIMENTS.glob("policies/*")), ids=lambda file: file.stem)
def test_every_shipped_policy_fits_the_demo(file):
    warnings = testbed.check(EXPERIMENTS / "checkpoint-storm.yaml", policy=file)
    assert not any("No class of the policy" in warning for warning in warnings)


def test_the_python_verbs_go_from_tables_to_a_patch_and_overwrite_nothing(save, tmp_path):
    (file,) = save(BASE)
    policy, patch = tmp_path / "today.yaml", tmp_path / "patch.json"
    testbed.import_sonic(file, out=policy, classes={"collective": 3})
    policy.write_text(policy.read_text().replace("10%", "20%"))
    answer = testbed.export_sonic(policy, file, out=patch)
    forward, back = (json.loads(each.read_text()) for each in answer["files"])
    assert answer["changes"] == len(forward) > 0
    assert applied(BASE, forward) != BASE == applied(applied(BASE, forward), back)
    with pytest.raises(testbed.InputError, match="never overwritten"):
        testbed.export_tc(EXPERIMENTS / "policies/weighted.yaml", out=patch, rate="1Gbps")
    assert json.loads(patch.read_text()) == forward


def test_an_order_of_strict_classes_that_the_switch_would_reverse_is_refused():
    first, second = ({"dscp": n, "queue": n, "strict": True} for n in (3, 5))
    classes = {"first": first, "second": second, "default": {"dscp": 0}}
    with pytest.raises(testbed.InputError, match="from the highest queue down"):
        exporting.tables(read_policy({"classes": classes}), ["E0"], [])


def test_export_tc_names_its_own_flags_and_warns_of_a_threshold_out_of_reach(tmp_path):
    policy = {"classes": {"default": {"dscp": 0, "ecn": {"min": "20MB", "max": "30MB"}}}}
    with pytest.raises(testbed.InputError, match=r"^--rate: '10' has no unit"):
        testbed.export_tc(policy, out=tmp_path / "a", rate="10")
    assert "never reach" in testbed.export_tc(policy, out=tmp_path / "a", rate="10Gbps")[0]


@pytest.mark.parametrize(
    ("keys", "policy", "warning"),
    [
        ({"wred": {"min": "1GB", "max": "1GB"}}, {}, "never reach the WRED threshold"),
        ({"wred": {"min": "1MB", "max": "2MB"}, "pfc": True}, {}, "WRED spares lossless packets"),
        ({}, {"shared_buffer": "64MB"}, "set dci.metro.buffer=null"),
    ],
)
def test_a_setting_that_would_surprise_draws_a_warning(keys, policy, warning):
    policy = policy | {"classes": {"default": {"dscp": 0, **keys}}}
    assert warning in " ".join(testbed.check(EXPERIMENTS / "checkpoint-storm.yaml", policy=policy))


def chassis(*chips):
    """BASE on the first of these chips, and the same port names with other settings on the rest."""
    queues = {f"{chip}|Ethernet0|3": {"scheduler": "bulk"} for chip in chips[1:]}
    queues |= {f"{chips[0]}|{key}": entry for key, entry in BASE["QUEUE"].items()}
    return BASE | {"QUEUE": queues}


def test_a_chassis_file_gives_the_settings_of_its_own_line_card(save):
    policy, notes = imported(save(chassis("lc2|asic1", "lc1|asic0", "lc2|asic0")))
    assert policy == imported(save(BASE))[0]
    assert "Left out: the ports of the chassis's other ASICs, lc1|asic0, lc2|asic0." in notes
    host = {"DEVICE_METADATA": {"localhost": {"hostname": "LC1", "asic_name": "Asic0"}}}
    other, _ = imported(save(chassis("lc2|asic1", "lc1|asic0") | host), "Ethernet0")
    assert other["classes"]["queue3"]["weight"] == 20


def test_a_patch_of_a_chassis_writes_keys_of_its_own_line_card(save):
    config = chassis("lc2|asic1", "lc1|asic0")
    policy, _ = imported(files := save(config))
    policy["classes"]["queue1"] = {"dscp": 9, "queue": 1, "weight": 5}
    policy["classes"]["queue3"]["weight"] = 60
    patch, *_ = exporting.patch(read_policy(policy), files, ["Ethernet0"], [])
    keys = [op["path"].split("/")[2] for op in patch if op["path"].startswith("/QUEUE/")]
    assert "lc2|asic1|Ethernet0|1" in keys
    assert all(key.startswith("lc2|asic1|") for key in keys)
    assert imported(save(applied(config, patch)), "Ethernet0")[0]["classes"] == policy["classes"]


def test_every_field_that_a_policy_cannot_hold_is_named(save):
    (name, pool), (ports, maps) = (
        next(iter(BASE[t].items())) for t in ("BUFFER_POOL", "PORT_QOS_MAP")
    )
    config = changed(
        BUFFER_POOL={name: pool | {"xoff": "700"}},
        PORT_QOS_MAP={ports: maps | {"scheduler": "[SCHEDULER|bulk]"}},
        SCHEDULER={"bulk": BASE["SCHEDULER"]["bulk"] | {"pbs": "9000"}},
    )
    assert {
        f"Left out: the xoff of {name}, which is 700.",
        "Left out: the scheduler of the port, which is bulk.",
        "Left out: the pbs of bulk, which is 9000.",
    } <= set(imported(save(config))[1])


def test_a_file_without_a_dscp_map_is_read_for_what_it_has_but_not_patched(save):
    buffers = {name: table for name, table in BASE.items() if "BUFFER" in name}
    policy, notes = imported(files := save(buffers))
    assert (policy["shared_buffer"], list(policy["classes"])) == ("16MB", ["default"])
    assert "all traffic is in traffic class 0" in " ".join(notes)
    with pytest.raises(testbed.InputError, match="a patch needs the ports' DSCP_TO_TC_MAP"):
        exporting.patch(read_policy(policy), files, [], [])
    policy, _ = imported(save({"DOT1P_TO_TC_MAP": {"A": {"0": "0", "3": "5"}}}))
    assert policy["classes"]["queue5"]["dscp"] == list(range(24, 32))
    with pytest.raises(testbed.InputError, match="no DSCP_TO_TC_MAP"):
        imported(save({"VLAN": {}}))


def test_a_pool_of_many_gigabytes_is_imported_and_planned(save):
    ((name, pool),) = BASE["BUFFER_POOL"].items()
    deep = changed(BUFFER_POOL={name: pool | {"size": "6441610000", "type": "both"}})
    policy, _ = imported(save(deep))
    assert policy["shared_buffer"] == "6.44161GB"
    testbed.check(EXPERIMENTS / "pfc-victim.yaml", policy=policy, set={"scale.shrink": 1})


RELATIVE = {
    "classes": {
        "default": {
            "dscp": 0,
            "cap": "50%",
            "ecn": {"min": "10pkt", "max": "20pkt"},
            "dci": {"ecn": {"min": "0.5bdp", "max": "1bdp"}},
        }
    }
}
FAR = {"rate": "800Gbps", "distance": "20km", "buffer": "2bdp"}
"""A link whose BDP is 20 MB."""


def test_a_scenario_gives_relative_sizes_their_meaning(save, tmp_path):
    scenario, out = dumbbell({"w": flow(size="1MB")}, dci=FAR), tmp_path / "qos.json"
    with pytest.raises(testbed.InputError, match="Add --scenario"):
        testbed.export_sonic(RELATIVE, out=out)
    testbed.export_sonic(RELATIVE, out=out, dci_port="Ethernet8", scenario=scenario)
    inside, far = (imported([out], p)[0]["classes"]["default"] for p in ("Ethernet0", "Ethernet8"))
    frame = largest_frame(4200)
    assert (inside["cap"], inside["ecn"]["max"]) == ("200Gbps", f"{20 * frame}B")
    assert (far["cap"], far["ecn"]["min"], far["ecn"]["max"]) == (
        "400Gbps",
        "10000000B",
        "20000000B",
    )

    testbed.export_tc(scenario | {"policy": RELATIVE}, out=tmp_path / "a")
    assert "red limit 40000000 min 10000000 max 20000000" in (tmp_path / "a").read_text()
    testbed.export_tc(RELATIVE, out=tmp_path / "b", scenario=scenario, rate="400Gbps")
    assert "red limit 20000000 min 5000000 max 10000000" in (tmp_path / "b").read_text()
    assert (
        "Left out: the dci blocks" in testbed.export_tc(RELATIVE, out=tmp_path / "c", rate="1G")[0]
    )


def test_an_export_asks_which_dci_if_they_differ(tmp_path):
    scenario = dumbbell({"w": flow(size="1MB")}, dci=FAR)
    scenario["dci"]["other"] = scenario["dci"]["link"] | {"distance": "40km"}
    with pytest.raises(testbed.InputError, match="Add --dci, with one of link, other"):
        testbed.export_tc(RELATIVE, out=tmp_path / "a", scenario=scenario)
    testbed.export_tc(RELATIVE, out=tmp_path / "a", scenario=scenario, dci="other")
    assert "min 20000000 max 40000000" in (tmp_path / "a").read_text()
