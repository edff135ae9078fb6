"""Our qdisc against the stock ones, and under abuse."""

import json

import numpy as np
import pytest

import testbed
from testbed.engines import module
from tests.scenarios import dumbbell, flow, marking_at, outbound, workload

RAMP = {"default": {"dscp": 0, "ecn": {"min": "400kB", "max": "4MB", "probability": "20%"}}}
RENO = flow("east/*", duration="15s", transport="tcp", cc="reno")
SLOW = {"rate": "100Mbps", "distance": "1000km", "buffer": "0.5bdp"}
SHARED = {
    "reno": (dumbbell({"w": RENO}, senders=2, nic="400Mbps", dci=SLOW), 2),
    "dcqcn": (
        dumbbell({"w": flow("east/*", size="12MB")}, senders=4, classes=marking_at("1MB")),
        2,
    ),
    "drop-tail": (dumbbell({"w": flow("east/*", size="12MB", cc="none")}, senders=4), 2),
}


@pytest.mark.parametrize("name", SHARED)
@pytest.mark.slow
def test_stock_and_switch_queues_agree_over_seeds(run, name):
    scenario, seeds = SHARED[name]

    def measures(queues):
        results = [run(scenario | {"queues": queues}, seed=seed) for seed in range(seeds)]
        assert {result.summary["queues"] for result in results} == {queues}
        each = [(workload(r)["goodput_bps"], outbound(r)["queue_bytes"]["p99"]) for r in results]
        return list(np.mean(each, axis=0))

    assert measures("switch") == pytest.approx(measures("stock"), rel=0.03)


LOSSLESS = {"gold": {"dscp": 26, "pfc": True}, **RAMP}
EVERYTHING = dumbbell(
    {
        "w": flow("east/*", "west/0", duration="3ms", dscp=26, cc="none"),
        "lossy": flow("east/*", "west/0", duration="3ms", roce={"recovery": "selective_repeat"}),
        "sprayed": flow("east/0", "west/1", duration="3ms", roce={"spray": True}),
        "tcp": flow("west/*", "east/0", duration="3ms", transport="tcp", cc="dctcp"),
    },
    senders=3,
    receivers=2,
    classes=LOSSLESS,
    dci={"circuits": 2, "distance": "2km", "flow_control": "credits", "buffer": "4MB"},
    events=[
        {"at": "500us", "fail": "dci/link/0"},
        {"at": "1ms", "fail": "west/0/0"},
        {"at": "1.5ms", "restore": "west"},
    ],
    detection="100us",
    scale={"shrink": 8},
)
POOLS = {f"sites.{site}.shared_buffer": "8MB" for site in ("east", "west")}


@pytest.mark.kernel_debug
def test_the_books_balance_after_failures_and_teardown_and_memory_debugging_finds_nothing(
    run, guest, memory_debugging
):
    guest("teardown")
    result = run(EVERYTHING, set=POOLS)
    seen = json.loads((result.directory / "seen.json").read_text())
    assert result.summary["flow_control"]["pauses"] > 0
    assert result.summary["packets"]["unexplained"] == result.summary["packets"]["in_flight"] == 0
    assert seen[memory_debugging]
    assert seen["drained"] == 0 < seen["refilled"]
    assert seen["after_half"] < seen["refilled"]
    assert seen["after_all"] == 0
    assert seen["complaints"] == []


@pytest.mark.kernel_debug
def test_the_module_refuses_bad_parameters(run, guest):
    guest("bad_parameters")
    result = run(dumbbell({"w": flow(size="1MB")}))
    answers = json.loads((result.directory / "seen.json").read_text())
    assert len(answers) > 15
    for expected, answer in answers:
        assert expected in answer


def test_without_the_module_stock_queues_stand_in_where_they_can(run, monkeypatch, tmp_path):
    (tmp_path / "broken.ko").write_text("not a module")
    monkeypatch.setattr(module, "get", lambda *_: tmp_path / "broken.ko")
    plain = dumbbell({"w": flow(size="1MB")})
    summary = run(plain).summary
    assert (summary["queues"], summary["nic_backend"]) == ("stock", "python")
    assert "did not load" in summary["warnings"][0]
    with pytest.raises(testbed.RunError, match=r"sites\.east\.shared_buffer cannot be honoured"):
        run(plain, set={"sites.east.shared_buffer": "8MB"})
