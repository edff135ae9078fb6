"""Reading traces, and the steps that replay them."""

import gzip
import json
from pathlib import Path

import pytest

import testbed
from testbed import runner
from testbed.planner.build import build
from testbed.scenario.load import Draft
from tests.command import fabriclab
from tests.recordings import Profile, chakra, node, two_blocking_calls
from tests.scenarios import one_site


def job(files, servers=2, **keys):
    return one_site({"w": {"kind": "trace", "files": files, **keys}}, servers=servers)


def planned(files, servers=2, **keys):
    return build(runner.check(Draft(job(files, servers, **keys)))).jobs[0]


def calls(own):
    return [
        (s.operation.algorithm.collective, s.operation.size, s.groups)
        for s in own.steps
        if s.operation
    ]


@pytest.mark.parametrize(
    "saved",
    [
        str.encode,
        lambda t: gzip.compress(t.encode()),
        lambda t: t.encode("utf-16"),
        lambda t: t.encode("utf-8-sig"),
    ],
)
def test_a_profile_is_summarised_however_it_was_saved(tmp_path, saved):
    own = two_blocking_calls(1, world_size=8, floats=100).step(2, 4000, 250)
    own.call("_all_gather_base", 5, 4010, 4020, 5, group="0").call("all_reduce", 1, 9000, 9001, 1)
    own.span("gpu_user_annotation", "nccl:all_reduce", 0, 1)
    (file := tmp_path / "profile").write_bytes(saved(own.text()))
    found = json.loads(fabriclab("trace", file, "--json"))
    assert (found["rank"], found["world_size"], found["steps_s"]) == (1, 8, [3.5e-3, 250e-6])
    assert found["collectives"] == {
        "all_reduce": {"count": 2, "bytes": 404},
        "all_to_all": {"count": 1, "bytes": 400},
        "all_gather": {"count": 1, "bytes": 20},
    }


@pytest.mark.parametrize("waited", [0, 50_000])
def test_idle_time_is_replayed_and_waiting_is_not(tmp_path, waited):
    for rank in range(2):
        two_blocking_calls(rank, waited=waited * rank).save(tmp_path)
    assert planned(str(tmp_path)).compute_time() == pytest.approx(3.5e6, rel=1e-4)


def test_a_call_that_overlaps_compute_is_waited_for_only_where_it_was(tmp_path):
    own = Profile().step(1, 0, 100).kernel(0, 0, 1000).call("all_reduce", 100, 10, 1000, 5000)
    own.kernel(20, 1000, 2000).kernel(30, 6000, 500)
    steps = planned(own.save(tmp_path)).steps
    lengths = [(s.after, s.compute) for s in steps if not s.operation]
    assert lengths == [((), 1_000_000), ((), 3_500_000), ((1,), 500_000)]


def test_one_file_stands_for_every_rank_with_its_groups_repeated(tmp_path):
    own = Profile(world_size=8, groups={"1": [0, 1], "2": [0, 2, 4, 6]}).step(1, 0, 100)
    own.call("all_gather", 100, 10, 10, 1, group="1").call("all_reduce", 100, 20, 20, 1, group="2")
    assert [(k, n, [*map(list, g)]) for k, n, g in calls(planned(own.save(tmp_path), 8))] == [
        ("all_gather", 800, [[0, 1], [2, 3], [4, 5], [6, 7]]),
        ("all_reduce", 400, [[0, 2, 4, 6], [1, 3, 5, 7]]),
    ]


def test_chakra_with_groups_sends_and_a_cpu_side(tmp_path):
    groups = json.dumps([{"pg_name": "7", "ranks": [1, 2]}])
    for rank in range(3):
        nodes = [node(0, "compute", duration_us=10), node(1, "collective", [0], is_cpu_op=1)]
        nodes.append(node(2, "metadata", name="## process_group:init ##", values=f"['{groups}']"))
        if rank:
            nodes.append(node(3, "collective", [4], comm_type=7, comm_size=640, pg_name="7"))
        if rank < 2:
            ends = {"comm_src": 0, "comm_dst": 1, "comm_size": 100}
            nodes.append(node(4, "receive" if rank else "send", [0, 99], **ends))
        chakra(tmp_path / f"job.{rank}.et", *nodes)
    own = planned(str(tmp_path / "job.*.et"), 3)
    assert calls(own) == [("broadcast", 100, ((0, 1),)), ("reduce_scatter", 640, ((1, 2),))]
    assert own.compute_time() == 10_000
    assert testbed.trace(tmp_path / "job.0.et")["collectives"] == {
        "send_recv": {"count": 1, "bytes": 100}
    }


def test_a_ring_in_which_all_send_first_is_replayed(tmp_path):
    for rank in range(3):
        send = node(0, "send", comm_dst=(rank + 1) % 3, comm_size=100)
        receive = node(1, "receive", [0], comm_src=(rank - 1) % 3, comm_size=100)
        chakra(tmp_path / f"job.{rank}.et", send, receive, node(2, "compute", [1], duration_us=10))
    steps = planned(str(tmp_path), 3).steps
    assert [step.after for step in steps if step.operation] == [()] * 3
    for step in (step for step in steps if not step.operation):
        (rank,) = step.groups[0]
        assert ((rank - 1) % 3, rank) in {steps[number].groups[0] for number in step.after}


def test_ranks_that_disagree_are_told_the_first_difference(tmp_path):
    two_blocking_calls(0).save(tmp_path)
    two_blocking_calls(1, floats=5).save(tmp_path)
    cause = "call 1 of the job is all_reduce of 16 bytes on rank 0 .*of 20 bytes on rank 1"
    with pytest.raises(testbed.InputError, match=cause):
        testbed.check(job(str(tmp_path)))
    assert "20 bytes on rank 1 (rank1.json)" in testbed.trace(tmp_path)["warnings"][0]


@pytest.mark.parametrize(
    ("make", "cause"),
    [
        (lambda p: str(p / "none*.json"), "no such file"),
        (lambda p: [two_blocking_calls(r, 4).save(p) for r in (0, 1)], "rank 2 of 4 has no file"),
        (lambda p: two_blocking_calls(0, floats=None).save(p), "record_shapes=True"),
        (lambda p: chakra(p / "a.0.et", node(1, "send", comm_size=8)), "does not name its peer"),
        (
            lambda p: chakra(p / "a.0.et", node(1, "compute", [2]), node(2, "compute", [1])),
            "each other",
        ),
        (lambda p: [chakra(p / f"{n}.0.et", node(1, "compute")) for n in "ab"], "the same rank"),
    ],
)
def test_what_cannot_be_replayed_is_refused(tmp_path, make, cause):
    with pytest.raises(testbed.InputError, match=cause):
        testbed.check(job(make(tmp_path)))


def test_a_damaged_file_is_refused_by_name(tmp_path):
    text = two_blocking_calls(0).text().encode()
    whole = Path(chakra(tmp_path / "a.et", node(1, "collective", comm_size=8))).read_bytes()
    for data in (b"", b"{}", b"hello\n", text[:-30], gzip.compress(text)[:-30], whole[:-3]):
        (file := tmp_path / "bad").write_bytes(data)
        assert f"{file}: " in fabriclab("trace", file, status=2)
