"""nccl-tests' logs, in the forms that they turn up in."""

import json

import pytest

import testbed
from testbed.collectives.registry import built_in
from testbed.interop.nccl_tests import log
from testbed.interop.nccl_tests.sweep import SizeSweep
from testbed.scenario.load import Draft

HEAD = """\
# Collective test starting: all_reduce_perf
# nThread 1 nGpus 1 minBytes 1024 maxBytes 2000000 step: 2(factor) warmup iters: 5 iters: 20
#  Rank  0 Group  0 Pid 11 on nodeA device  0 [0x10] GPU
#  Rank  3 Group  0 Pid 12 on nodeB device  1 [0x20] GPU
#       size  count   type  redop  root   time  algbw  busbw #wrong   time  algbw  busbw #wrong
"""
ROWS = """\
        1024    256  float    sum    -1  20.48   0.05   0.08      0  21.00   0.05   0.07      0
     2000000 500000  float    sum    -1    100  20.00  30.00      0    101  19.80  29.70    N/A
"""
LOG = HEAD + ROWS + "# Avg bus bandwidth : 15\n# Collective test concluded: all_reduce_perf\n"
INFO = "nodeA:11:14 [0] NCCL INFO Connected all rings 1 2 float 3\n"
FAILURE = "nodeB: Test NCCL failure common.cu:1 'unhandled system error'\n"


@pytest.fixture
def read(tmp_path):
    def read(content):
        (tmp_path / "log").write_bytes(content if isinstance(content, bytes) else content.encode())
        return log.read(tmp_path / "log")

    return read


def prefixed(prefix):
    return "".join(prefix + line for line in LOG.splitlines(keepends=True))


@pytest.mark.parametrize(
    "content",
    [
        LOG,
        LOG.replace("\n", "\r\n").encode("utf-16"),
        prefixed(" 0: "),
        prefixed("[1,0]<stdout>:"),
        prefixed("\x1b[32m2026-01-02T03:04:05.678Z 12\x1b[0m "),
        "$ mpirun -np 4 ./build/all_reduce_perf -b 1K\n" + LOG,
        LOG.replace("# Collective test", "#"),
        LOG[LOG.index("# nThread") :].replace("all_reduce_perf", ""),  # too old to say its name
        LOG.replace("    -1", ""),
        LOG.replace("   sum    -1", " " * 12),  # the header names columns that the rows leave blank
        LOG.replace("      0", "  2e-07"),
        LOG.replace("\n", "\n" + INFO),
        LOG.replace("-1    100", f"-1{INFO}{INFO}    100"),
        LOG.replace("float", "bfloat16"),
        LOG.replace("-1    100", f"-1{INFO}    100").upper(),
        LOG.replace("\n", "\n" + INFO).lower(),
    ],
)
def test_every_form_gives_the_same_rows(read, content):
    (test,) = read(content)
    assert (test.kind(built_in()), test.ranks, test.failure, test.unread_lines) == (
        "all_reduce",
        4,
        None,
        [],
    )
    assert [row.size for row in test.rows] == [1024, 2_000_000]
    assert test.rows[1] == pytest.approx((2e6, 100e-6, 20e9, 30e9))


def test_one_file_may_hold_several_tests_and_some_may_have_failed(read):
    tests = read(LOG + HEAD.replace("all_reduce", "sendrecv") + ROWS + FAILURE + HEAD + FAILURE)
    assert [(test.kind(built_in()), len(test.rows), bool(test.failure)) for test in tests] == [
        ("all_reduce", 2, False),
        ("send_recv", 2, True),
        ("all_reduce", 0, True),
    ]


def test_a_row_that_was_cut_short_is_reported_and_not_guessed_at(read):
    (test,) = read(HEAD + ROWS[:-50])
    assert (len(test.rows), test.unread_lines) == (1, [7])


def test_a_size_with_separators_is_not_read_from_its_last_digits(read):
    (test,) = read(LOG.replace("   2000000 500000", " 2,000,000 500000"))
    assert (len(test.rows), test.unread_lines) == (1, [7])


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (HEAD + FAILURE, r"failed before it measured anything \(line 6: Test NCCL failure"),
        ("hello\n", "no table of nccl-tests"),
        (LOG.replace("    100  20", "    0.1  20"), "log:7: .*not the usual columns"),
        (LOG.replace(".", ","), "log:6: this row does not go on"),
    ],
)
def test_a_log_without_usable_results_is_refused(read, content, cause):
    with pytest.raises(testbed.InputError, match=cause):
        read(content)


@pytest.mark.parametrize("host", ["gpu_perf-01", "reduce_perf", "all_gather_perf-0", "nthread7"])
def test_a_hosts_name_never_renames_the_test(read, host):
    command = f"me@{host}:~$ mpirun -H {host}:8 /opt/nccl_perf/build/all_reduce_perf\n"
    named = LOG.replace("nodeA", host)
    for content in (named, command + named, prefixed(f"{host}: "), command + named[45:]):
        (test,) = read(content)
        assert (test.name, test.ranks, len(test.rows)) == ("all_reduce", 4, 2)


def split(ranks, groups, per_host):
    listed = "".join(
        f"#  Rank {rank} Group {rank % groups} Pid 1 on n{rank // per_host} device 0 [0x10] GPU\n"
        for rank in range(ranks)
    )
    return HEAD[: HEAD.index("#  Rank")] + listed + ROWS.replace("30.00", "20.00")


def report(**changes):
    times = {"time": 100.0, "alg_bw": 20.0, "bus_bw": 30.0, "nwrong": 0.0}
    result = {"size": 2_000_000, "count": 500_000, "type": "float", "redop": "sum", "root": "  -1"}
    devices = [{"rank": 0, "group": 0, "hostname": "a"}, {"rank": 2, "group": 0, "hostname": "b"}]
    return json.dumps(
        {
            "version": 2,
            "args": ["/opt/gpu_perf/build/all_reduce_perf", "-J", "out.json"],
            "env": ["HOST=gather_perf"],
            "config": {"nthreads": 1, "ngpus": 2, "devices": devices},
            "results": [result | {"out_of_place": times, "in_place": times | {"time": 90.0}}],
            "out_of_bounds": {"count": 0, "okay": "true"},
            "errors": [""],
        }
        | changes
    )


@pytest.mark.parametrize(
    "content",
    [
        report(),
        report().encode("utf-16"),
        json.dumps(json.loads(report()), indent=2, sort_keys=True),
        report().replace('"time": 100.0', '"cpu_time": 3.0'),
    ],
)
def test_the_json_of_nccl_tests_is_read_as_its_log_is(read, content):
    (test,) = read(content)
    assert (test.name, test.ranks, test.hosts(), test.failure) == ("all_reduce", 4, {*"ab"}, None)
    assert test.rows == [pytest.approx((2e6, 100e-6, 20e9, 30e9))]


def test_json_of_a_failed_or_unfinished_run_says_so(read):
    assert "out of bounds" in read(report(out_of_bounds={"okay": "false"}))[0].failure
    for content, cause in (
        (report(results=[], errors=["no memory"]), r"before it measured anything \(no memory"),
        (report()[:-40], "a run that finished"),
        (report(results=[{"size": "big"}]), "results.0.size"),
    ):
        with pytest.raises(testbed.InputError, match=cause):
            read(content)


def sweep_of(tmp_path, content, **site):
    (tmp_path / "log").write_text(content)
    draft = Draft({"version": 2, "sites": {"s": {"server": "dgx_h100", **site}}})
    options = dict.fromkeys(("kind", "min_size", "max_size", "factor", "out"))
    return SizeSweep(draft, against=tmp_path / "log", packets=10**5, **options)


def test_groups_run_side_by_side_as_the_log_lists_them(read, tmp_path):
    groups = tuple((rank, rank + 8) for rank in range(8))
    (test,) = read(split(16, 8, 8))
    assert (test.groups, test.ranks, test.all_ranks) == (groups, 2, 16)
    sweep = sweep_of(tmp_path, split(16, 8, 8), servers=2)
    assert not sweep.mismatches
    (step,) = sweep.scenario_of(sweep.points[-1].case).workloads["nccl"].steps.values()
    assert (step.kind, step.size.value, step.groups) == ("all_reduce", 2e6, list(map(list, groups)))


def test_a_scenario_may_describe_one_group_but_no_other_number_of_ranks(tmp_path):
    one = sweep_of(tmp_path, split(16, 8, 8), servers=2, gpus=1)
    assert not one.mismatches
    assert "only one is emulated" in one.warnings[0]
    (mismatch,) = sweep_of(tmp_path, split(16, 8, 8), servers=4, gpus=1).mismatches
    assert "ran on 16 ranks, in groups of 2, and the scenario has 4" in mismatch
