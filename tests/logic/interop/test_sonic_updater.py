"""Patches keep to the rules of SONiC's YANG models and of its updater."""

import json

import pytest

from testbed.interop.sonic import exporting
from testbed.scenario.load import read_policy
from tests.logic.interop.test_sonic import applied, imported
from tests.scenarios import EXPERIMENTS

BUNDLED = json.loads((EXPERIMENTS / "sonic/config_db.json").read_text())
MEMORY, PAUSED = BUNDLED["BUFFER_POOL"]["memory"], BUNDLED["BUFFER_PROFILE"]["paused"]
CONFIGS = {
    "bundled": BUNDLED,
    "shared headroom": BUNDLED
    | {"BUFFER_POOL": {"memory": MEMORY | {"xoff": "4000000"}}}
    | {"BUFFER_PROFILE": {"paused": PAUSED | {"size": "1248"}}},
    "dynamic model": BUNDLED
    | {"BUFFER_PG": {key: {"profile": "NULL"} for key in BUNDLED["BUFFER_PG"]}}
    | {"BUFFER_POOL": {"out": MEMORY | {"type": "egress"}, "memory": {"type": "ingress"}}},
}


@pytest.fixture
def patched(tmp_path):
    def patched(name, top=None, **keys):
        (file := tmp_path / "config_db.json").write_text(json.dumps(config := CONFIGS[name]))
        policy, _ = imported([file])
        policy["classes"]["queue3"] |= keys
        patch, rollback, _, notes = exporting.patch(
            read_policy(policy | (top or {})), [file], [], []
        )
        new = applied(config, patch)
        assert applied(new, rollback) == config
        assert list(refusals(patch, new)) == []
        return patch, new, " ".join(notes)

    return patched


def refusals(patch, new):
    for operation in patch:
        table, *rest = operation["path"].split("/")[1:]
        in_place = operation["op"] == "replace" and rest[-1] in ("dynamic_th", "xoff")
        if table == "BUFFER_POOL" or (table == "BUFFER_PROFILE" and rest[1:] and not in_place):
            yield operation
    for entry in new["SCHEDULER"].values():
        if "pir" in entry and not 0 < int(entry.get("cir", 0)) <= int(entry["pir"]):
            yield entry
    yield from (e for e in new["BUFFER_PROFILE"].values() if not -8 <= int(e["dynamic_th"]) <= 7)
    for table in ("PORT_QOS_MAP", "QUEUE", "BUFFER_PG"):
        yield from (key for key in new[table] if key.partition("|")[0] not in new["PORT"])
    for entry in new["BUFFER_PG"].values():
        profile = new["BUFFER_PROFILE"].get(entry["profile"])
        if profile and new["BUFFER_POOL"][profile["pool"]]["type"] != "ingress":
            yield profile


@pytest.mark.parametrize("name", CONFIGS)
@pytest.mark.parametrize(
    "keys",
    [{"cap": "80Gbps"}, {"headroom": "900000B"}, {"reserve": "9000B"}, {"alpha": 512}],
    ids=str,
)
def test_a_patch_is_not_refused_and_its_rollback_restores_the_file(patched, name, keys):
    patch, _, notes = patched(name, **keys)
    has_no_pool = name == "dynamic model" and keys.keys() & {"reserve", "alpha"}
    assert bool(patch) != bool(has_no_pool)
    assert ("Not carried over" in notes) == ("alpha" in keys and not has_no_pool)
    assert ("has no shared_buffer" in notes) == bool(has_no_pool)


def test_only_the_field_that_the_policy_changed_is_changed(patched):
    for keys, field, value in (
        ({"alpha": 2}, "dynamic_th", "1"),
        ({"headroom": "7kB"}, "xoff", "7000"),
    ):
        patch, _, notes = patched("shared headroom", **keys)
        assert patch == [
            {"op": "replace", "path": f"/BUFFER_PROFILE/paused/{field}", "value": value}
        ]
        assert "202411" not in notes


def test_what_a_release_cannot_take_is_said_with_the_other_way(patched):
    patch, _, notes = patched("bundled", {"shared_buffer": "20MB"})
    assert (patch, "size of memory 20000000" in notes, "config reload" in notes) == ([], True, True)
    assert "202305 to 202411 refuse" in patched("bundled", reserve="9000B")[2]
