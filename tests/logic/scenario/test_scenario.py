"""Reading scenarios: what is accepted, and what each mistake is told."""

import json

import pytest

import testbed
from testbed.scenario.load import Draft, dump
from tests.scenarios import EXPERIMENTS, dumbbell, flow

TEXT = """\
version: 1  # délai en µs
sites:
  east: &site {fabric: rail, servers: 2, gpus: 2, nic: 400Gbps}
  west: *site
dci:
  metro:
    between: [east, west]
    rate: 400Gbps
    distance: 80km
    buffer: 1bdp
policy:
  classes:
    gold: {dscp: 26, weight: 3, ecn: {min: 1MB, max: 2MB}}
    default: {dscp: 0}
workloads:
  copy:
    kind: flow
    from: east/0
    to: west/1/1
    size: 64MB
    class: gold
"""


@pytest.mark.parametrize(
    "content",
    [
        TEXT.encode("utf-8-sig"),
        TEXT.encode("utf-16"),
        TEXT.encode("utf-16-be"),
        TEXT.encode("cp1252"),
        TEXT.replace("\n", "\r\n"),
        TEXT.replace("\n", "\r"),
        TEXT.replace(" ", "\u00a0"),
        "---\n" + TEXT + "...\n",
        TEXT.replace("fabric: rail", "Fabric: RAIL").replace("workloads", "WORKLOADS"),
        TEXT.replace("west: *site", "west: {nic: 400G, <<: *site}"),
    ],
)
def test_the_way_a_file_was_saved_does_not_matter(save, content):
    assert Draft(save(content, "other.yaml")).validate() == Draft(save(TEXT)).validate()


def test_json_is_accepted(save):
    scenario = dumbbell({"w": flow(size="1MB")})
    file = save(json.dumps(scenario, indent="\t"), "lab.json")
    assert Draft(file).validate() == Draft(scenario).validate()


@pytest.mark.parametrize(
    ("old", "new", "line", "cause", "suggestion"),
    [
        (
            "distance:",
            "distanse:",
            9,
            "dci.metro.distanse: unknown key",
            "Did you mean 'distance'?",
        ),
        ("[east, west]", "[null, west]", 7, "this is empty", "Write a value"),
        ("80km", "80", 9, "'80' has no unit", "such as 80km"),
        ("80km", "80ms", 9, "'ms' is not a unit of distance", "such as 80km"),
        ("    rate: 400Gbps\n", "", 6, "'rate' is missing", "rate: 400Gbps"),
        ("west/1/1", "wset/1/1", 19, "there is no site 'wset'", "Did you mean 'west'?"),
        ("west/1/1", "west/2", 19, "names server 2, but west has only 2", "the last server is 1"),
        ("west/1/1", "west/one", 19, "is not an endpoint", "SITE/SERVER/GPU"),
        ("west/1/1", "east/0/0", 19, "would send to itself", "another endpoint"),
        ("1bdp", "4kB", 10, "less than one frame", "at least 4214B"),
        ("1bdp", "6kB", 10, "class 'gold' on the DCI metro is 3 kB", "at least 4214B"),
        ("min: 1MB", "min: 3MB", 13, "is above max", "Swap"),
        ("min: 1MB", "min: 1bdp", 13, "only has a meaning on a DCI", "64MB"),
        ("weight: 3", "weight: 3, strict: true", 13, "a strict class has no weight", "only one"),
        ("weight: 3", "buffer: 17MB", 13, "claim 106%", "Lower their shares"),
        ("weight: 3", "wred: {min: 2MB, max: 1MB}", 13, "is above max", "Swap"),
        ("dscp: 0", "dscp: 26", 14, "already in class 'gold'", "one class"),
        ("dscp: 0", "dscp: 64", 14, "out of range", "less than or equal to 63"),
        ("servers: 2", "servers: two", 3, "not a whole number", "digits"),
        ("fabric: rail", "fabric: rial", 3, "no fabric 'rial'", "Did you mean 'rail'?"),
        ("fabric: rail", "fabric: single, spines: 2", 3, "no effect on a single", "Remove"),
        ("kind: flow", "kind: flwo", 17, "no kind 'flwo'", "Did you mean 'flow'?"),
        ("size: 64MB", "until: copy", 20, "would never end", "a size or a duration"),
        ("class: gold", "duration: 1s", 21, "it has size and duration", "one of"),
        ("class: gold", "cc: reno", 21, "roce has no congestion control", "transport: tcp"),
        ("class: gold", "size: 1MB", 21, "given twice, first at", "Remove one"),
        ("buffer: 1bdp", "fiber: hfc", 10, "not one of the choices", "Did you mean 'hcf'?"),
        ("    size", "\tsize", 20, "tab", "spaces"),
        ("version: 1", "version: 3", 1, "versions 1 and 2, not 3", "version: 2"),
        ("  metro:", "  metro east:", 6, "not a valid name", "Start with a letter"),
        ("[east, west]", "[east, east]", 7, "the same site", "two different sites"),
        (
            "dci:",
            "scale: {dilation: 1}\nqueues: stock\ndci:",
            5,
            "faster than stock queues",
            "at least",
        ),
    ],
)
def test_a_mistake_is_told_with_file_line_cause_and_suggestion(
    save, old, new, line, cause, suggestion
):
    file = save(TEXT.replace(old, new, 1))
    with pytest.raises(testbed.InputError) as refusal:
        testbed.check(file)
    first = str(refusal.value).splitlines()[0]
    assert first.startswith(f"{file}:{line}: ")
    assert cause in first
    assert suggestion in first


def test_a_mistake_in_a_policy_file_is_blamed_on_that_file(save):
    policy = save("version: 1\nclasses:\n  default: {dscp: 0, wieght: 2}\n", "qos/gold.yaml")
    file = save(
        TEXT[: TEXT.index("policy:")] + "policy: qos/gold.yaml\n" + TEXT[TEXT.index("work") :]
    )
    with pytest.raises(testbed.InputError, match=f"^{policy}:3: .*Did you mean 'weight'"):
        testbed.check(file)
    with pytest.raises(testbed.InputError, match=r"no file .*Did you mean 'gold\.yaml'"):
        testbed.check(file, policy=policy.with_name("glod.yaml"))


def test_overrides_apply_after_aliases_and_the_policy(save):
    overrides = {
        "sites.east.servers": "8",
        "policy.classes.storage.weight": 40,
        "Scale.Shrink": "4",
        "workloads.copy.size": "null",
        "workloads.copy.duration": "1ms",
    }
    scenario = Draft(save(TEXT), overrides, EXPERIMENTS / "policies/separated.yaml", 9).validate()
    assert (scenario.sites["east"].servers, scenario.sites["west"].servers) == (8, 2)
    assert scenario.policy.classes["storage"].weight == 40
    assert (scenario.scale.shrink, scenario.seed) == (4, 9)
    assert scenario.workloads["copy"].size is None


@pytest.mark.parametrize(
    ("key", "value", "message"),
    [
        ("dci.metor.rate", "1G", "Did you mean 'metro'"),
        ("dci.metro.rat", "1G", "Did you mean 'rate'"),
        ("dci.metro.rate", "100", "no unit"),
        ("dci.metro.rate.fast", "1", "no keys inside it"),
        ("dci.metro.bufer", "null", "Did you mean 'buffer'"),
    ],
)
def test_a_bad_override_is_blamed_on_the_option(save, key, value, message):
    with pytest.raises(testbed.InputError, match=f"^--set {key}={value}: .*{message}"):
        testbed.check(save(TEXT), set={key: value})


def test_wildcards_pair_by_index_and_skip_a_gpu_that_would_send_to_itself(save):
    def pairs(source, to):
        scenario = Draft(save(TEXT), {"workloads.copy": flow(source, to, size="1MB")}).validate()
        return [
            f"{a}>{b}"
            for a, b in scenario.workloads["copy"].pairing(scenario.context("copy")).pairs()
        ]

    assert pairs("east/*/1", "west/0/*") == ["east/0/1>west/0/0", "east/1/1>west/0/1"]
    assert pairs("east/0-1", "west/1/0-1") == ["east/0/0>west/1/0", "east/1/0>west/1/1"]
    assert pairs("east/*", "east/0") == [f"east/{gpu}>east/0/0" for gpu in ("0/1", "1/0", "1/1")]
    with pytest.raises(testbed.InputError, match="4 senders and 2 receivers"):
        pairs("east/*", "west/0/*")


def test_in_ranks_a_server_means_all_its_gpus(save):
    def ranks(*names):
        ring = {"kind": "all_reduce", "size": "1MB", "ranks": names}
        scenario = Draft(save(TEXT), {"workloads.copy": ring}).validate()
        return list(map(str, scenario.ranks["copy"]))

    assert ranks("west/1", "east/0/1") == ["west/1/0", "west/1/1", "east/0/1"]
    with pytest.raises(testbed.InputError, match="share a GPU"):
        ranks("east", "east/1")


@pytest.mark.parametrize("file", sorted(EXPERIMENTS.glob("*.yaml")), ids=lambda file: file.stem)
def test_every_experiment_is_valid_and_survives_being_resolved(save, file):
    testbed.check(file)
    scenario = Draft(file).validate()
    assert Draft(save(dump(scenario))).validate() == scenario


def test_an_alias_bomb_is_refused(save):
    levels = [f"a{n + 1}: &a{n + 1} [{', '.join([f'*a{n}'] * 10)}]" for n in range(9)]
    with pytest.raises(testbed.InputError, match="alias"):
        Draft(save("a0: &a0 x\n" + "\n".join(levels)))
