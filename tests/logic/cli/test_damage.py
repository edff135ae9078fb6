"""Whatever a reader is given, it answers with a result or with an InputError that says where.

FABRICLAB_EXAMPLES=100 tries a hundred times as many.
"""

import json
import math
import os

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import testbed
from testbed.batch.compare import Comparison
from testbed.batch.gates import Gate
from testbed.batch.sweep import Sweep, parse_axis
from testbed.cli.options import parse_overrides
from testbed.collectives.registry import built_in
from testbed.interop import tc
from testbed.interop.nccl_tests import log
from testbed.interop.sonic import exporting, importing
from testbed.scenario import document
from testbed.scenario.load import Draft, dump, read_policy
from testbed.support import units
from tests.logic.damage import QUANTITIES, SCALARS, entries, garbled, restructured
from tests.logic.interop.test_nccl_log import FAILURE, INFO, LOG
from tests.logic.interop.test_sonic import BASE, RICH, applied
from tests.logic.scenario.test_scenario import TEXT
from tests.scenarios import EXPERIMENTS


def examples(count):
    return settings(max_examples=count * int(os.environ.get("FABRICLAB_EXAMPLES", 1)))


def resolved(file):
    scenario = Draft(file).validate()
    return scenario.model_dump(mode="json", by_alias=True, exclude_none=True)


def plain(text):
    return json.loads(json.dumps(document.parse(text, "text", ())))


RARE_KEYS = """\
version: 1
seed: 3
warmup: 1us
stagger: 1us
detection: 1ms
pause_watchdog: 10ms
scale: {shrink: 2, batch: 2}
sites:
  east: &site
    {fabric: flat, servers: 2, gpus: 2, nic: 400G, planes: 2, leaves: 2, spines: 2,
     scale_up: 450GB/s, oversubscription: 2, gpus_per_rank: 2, shared_buffer: 64MB,
     border: {count: 2, uplink: 400G}, nodes: {storage: {count: 2}}, networks: {front: {nic: 100G}}}
  west: *site
dci:
  metro:
    {between: [east, west], rate: 400G, distance: [1km, 2km], loss: 1e-4, jitter: 1us, mtu: 1500,
     encryption: macsec, limit: {rate: 200G, burst: 1MB, excess: queue}}
policy:
  classes:
    gold:
      {dscp: [26, 3], queue: 3, weight: 3, alpha: 1/2, reserve: 50kB, headroom: 2km,
       pfc: {xoff: 1MB, xon: 500kB}, pin: {planes: 0, circuits: metro/0, fallback: any}}
    default: {dscp: 0, cap: 100G, wred: {min: 1MB, max: 2MB, probability: 5%}}
  edge: [{from: east/0, to: west, protocol: tcp, port: 2049, remark: gold}]
  domains: {everyone: [east, west]}
workloads:
  steps:
    kind: graph
    ranks: 4
    within: east
    placement: scattered
    jitter: 1%
    slow: {rank: 1, factor: 2}
    roce: {timeout: 1ms, window: 1MB, queue_pairs: 2, ack_every: 4}
    steps:
      think: {compute: 1ms, ranks: 0-3}
      sum: {kind: all_reduce, size: 8MB, algorithm: tree, chunk: 1MB, groups: [[0, 1], [2, 3]]}
  train:
    {kind: training, ranks: west, layers: 2, compute_per_layer: 1ms, gradients_per_layer: 8MB,
     bucket: 4MB, iterations: 2, pipeline: {stages: 2, microbatches: 2, activations: 1MB}}
  ask: {kind: serving, from: east/0, to: west/0, requests_per_second: 100, response: 1kB, count: 9}
  read: {kind: dataset, from: east/storage, to: east/*, size: 1MB, period: 1ms, duration: 5ms}
  ping: {kind: probe, from: east/0, to: west/1, until: train, dci: {cc: none}}
events:
  - {at: 1ms, degrade: east/plane0, rate: 50%, loss: 1%}
  - {at: 2ms, restore: east/plane0}
"""
FILES = sorted(file for file in EXPERIMENTS.glob("*.yaml") if file.stem != "production")
SCENARIOS = [*map(resolved, FILES), *[plain(RARE_KEYS)] * 10]
POLICY_TEXTS = [file.read_text() for file in sorted(EXPERIMENTS.glob("policies/*"))]
POLICIES = [*map(plain, POLICY_TEXTS), plain(RARE_KEYS)["policy"]]
IMPORTED = plain(importing.convert([EXPERIMENTS / "sonic/config_db.json"], None, {}, None, ())[0])
SMALL = plain(TEXT)
LETTERS = st.text("019.,+-eE kMGibBps/%µ³½\u0130\u212a\u0663\u202f\n", max_size=6)


@pytest.fixture(scope="module")
def save(tmp_path_factory):
    folder = tmp_path_factory.mktemp("damaged")

    def save(content, name="file"):
        data = content if isinstance(content, bytes) else json.dumps(content).encode()
        (folder / name).write_bytes(data)
        return folder / name

    return save


def outcome(places, verb, *arguments, **options):
    """The result, or None after a refusal that starts with one of the places."""
    try:
        return verb(*arguments, **options)
    except testbed.InputError as refusal:
        message = str(refusal)
    assert message.startswith(tuple(map(str, places))), message
    return None


def check_and_plan(source, place):
    if outcome([place], testbed.check, source) is not None:
        scenario = Draft(source).validate()
        assert Draft(document.parse(dump(scenario), "dump", ())).validate() == scenario
    json.dumps(outcome([place], testbed.plan_capacity, source), allow_nan=False)


def test_the_document_with_the_rare_keys_is_valid():
    testbed.check(plain(RARE_KEYS))
    assert testbed.plan_capacity(plain(RARE_KEYS))["emulation"]["as_given"]["packets"] > 0


@pytest.mark.thorough
@examples(30)
@given(restructured(SCENARIOS))
def test_a_restructured_scenario(scenario):
    check_and_plan(scenario, "scenario: ")


@pytest.mark.thorough
@examples(30)
@given(garbled([TEXT, RARE_KEYS, json.dumps(SMALL, indent=1)]))
def test_a_garbled_scenario(save, data):
    check_and_plan(file := save(data), file)


@pytest.mark.thorough
@examples(30)
@given(restructured([*POLICIES, IMPORTED]) | garbled(POLICY_TEXTS))
def test_a_damaged_policy_and_its_exports(save, content):
    file = save(content)
    outcome([file, "scenario: "], testbed.check, SMALL, policy=file)
    outcome(
        [file, "scenario: ", "--", "Stock", "The ecn"],
        tc.script,
        file,
        None,
        None,
        "e",
        tc.ExportedLink("1G", "9MB", 1500),
        [],
    )
    if policy := outcome([file], read_policy, file):
        places = ["The ", "Among strict", "the policy", EXPERIMENTS]
        outcome(places, exporting.tables, policy, ["Ethernet0"], ["Ethernet8"])
        outcome(places, exporting.patch, policy, [EXPERIMENTS / "sonic/config_db.json"], [], [])


@examples(60)
@given(restructured([BASE, RICH]) | garbled([json.dumps(RICH, indent=1)]))
def test_a_damaged_sonic_file(save, content):
    file = save(content)
    if done := outcome([file], importing.convert, [file], None, {}, "Ethernet8", ()):
        assert read_policy(plain(done[0])).classes
    done = outcome([file, "Among"], exporting.patch, read_policy(IMPORTED), [file], [], [])
    if done and isinstance(content, dict):
        assert applied(applied(content, done[0]), done[1]) == content


@st.composite
def with_cells_replaced(draw, text):
    cells = [line.split(" ") for line in text.split("\n")]
    filled = [(row, index) for row in cells for index, cell in enumerate(row) if cell]
    for row, index in draw(st.lists(st.sampled_from(filled), min_size=1, max_size=3)):
        row[index] = draw(SCALARS)
    return "\n".join(map(" ".join, draw(st.permutations(cells) | st.just(cells)))).encode(
        errors="replace"
    )


@pytest.mark.thorough
@examples(80)
@given(garbled([LOG, LOG + INFO + LOG + FAILURE]) | with_cells_replaced(LOG))
def test_a_damaged_nccl_log(save, data):
    for test in outcome([file := save(data)], log.read, file) or ():
        assert test.kind(built_in()) in (None, "all_reduce")
        for row in (row for row in test.rows if row.size):
            assert row.size / row.time_s == pytest.approx(row.algbw_Bps, rel=0.06, abs=2e7)


@examples(200)
@given(SCALARS | LETTERS | st.builds(str.__add__, QUANTITIES, LETTERS))
def test_any_text_as_a_quantity(text):
    for read in (
        units.rate_bps,
        units.time_s,
        units.distance_m,
        units.fraction,
        lambda text: units.rate_or_share(text).value,
        lambda text: units.size(text, "pkt", "bdp", "%", "m").value,
    ):
        try:
            value = read(text)
        except ValueError as refusal:
            value = str(refusal)
        assert (
            " such as " in value or "comma" in value
            if isinstance(value, str)
            else 0 <= value < math.inf
        )


def joined(*parts):
    return st.tuples(*parts).map("".join)


NOISE = st.text("=+,.[]{}:<>%-*&!'\" \n0aé", max_size=4)
KEYS = st.sampled_from([".".join(map(str, path)) for path, _ in entries(SMALL)])
KEYS |= joined(KEYS, NOISE) | joined(KEYS.map(str.upper), st.sampled_from(["", ".0", ".x.y"]))
SETTINGS = joined(KEYS, st.just("="), SCALARS | NOISE) | NOISE
BLAMED = ["--", "scenario: "]


@examples(80)
@given(st.lists(SETTINGS, min_size=1, max_size=2))
def test_any_set(options):
    outcome(BLAMED, lambda: testbed.check(SMALL, set=parse_overrides(options)))


@examples(40)
@given(joined(SETTINGS, st.just(","), SCALARS | NOISE))
def test_any_vary(option):
    if axis := outcome(["--vary"], parse_axis, option):
        outcome(BLAMED, Sweep, SMALL, dict([axis]), overrides=None, policy=None, seeds=1, out=None)


@examples(30)
@given(st.lists(SETTINGS | st.just("as-is"), min_size=1, max_size=3).map("+".join))
def test_any_arm(text):
    options = {"overrides": None, "seeds": 1, "margin": "2%", "require": (), "confirm": False}
    outcome([*BLAMED, "The arm"], Comparison, SMALL, ["as-is", text], out=None, **options)


METRICS = ["w.time_s", "w.goodput_bps", "w.retransmits", "dci.metro.east>west.utilization"]
SIGNS = st.sampled_from(["<=", ">=", " <= +", ">=-", "<"])


@examples(80)
@given(joined(st.sampled_from(METRICS) | NOISE, SIGNS, SCALARS | NOISE, st.sampled_from(["", "%"])))
def test_any_gate(text):
    gate = outcome(["--require"], Gate.parse, text, METRICS)
    assert not gate or (gate.metric in METRICS and math.isfinite(gate.bound))
