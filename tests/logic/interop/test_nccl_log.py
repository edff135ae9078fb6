"""nccl-tests' logs, in the forms that they turn up in."""

import pytest

import testbed
from testbed.collectives.registry import built_in
from testbed.interop.nccl_tests import log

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
