"""On the wall clock, so these check only what a slow machine cannot change."""

import contextlib
import json
import os
import re
import subprocess
import time
from pathlib import Path

import pexpect

from testbed.contract.records import PROMPT
from tests.scenarios import FABRICLAB, dumbbell, flow

CLASSES = {"default": {"dscp": 0}, "bulk": {"dscp": 10, "buffer": "10%"}}
LAB = dumbbell(
    {"copy": flow(size="1MB")},
    dci={"rate": "100Gbps", "distance": "40km", "buffer": "40MB"},
    classes=CLASSES,
    events=[{"at": "1us", "fail": "dci/link"}],
)
PATIENCE_S = 180


def command(tmp_path):
    (tmp_path / "lab.json").write_text(json.dumps(LAB))
    return [FABRICLAB, "shell", str(tmp_path / "lab.json"), "--out", str(tmp_path / "out")]


def left_behind(tmp_path):
    """The guest's processes run in its work directory."""
    deadline = time.monotonic() + 30
    while True:
        found = []
        for link in Path("/proc").glob("[0-9]*/cwd"):
            with contextlib.suppress(OSError):
                found += [link] * str(link.readlink()).startswith(str(tmp_path / "out"))
        if not found or time.monotonic() > deadline:
            return found
        time.sleep(0.05)


def test_at_a_terminal(tmp_path):
    program, *arguments = command(tmp_path)
    environment = os.environ | {"TERM": "dumb", "COLUMNS": "200", "LINES": "30"}
    with pexpect.spawn(
        program, arguments, PATIENCE_S, env=environment, encoding="utf-8", dimensions=(30, 200)
    ) as shell:

        def ask(line):
            shell.sendline(line)
            shell.expect_exact(PROMPT)
            return shell.before

        shell.expect_exact(PROMPT)
        assert "h1 east/0/0, h2 west/0/0" in shell.before
        assert "Not applied: the workloads (copy), events." in shell.before
        promised_ms = float(re.search(r"round trip of 400 us is (\d+) ms", shell.before)[1])
        promised_mbps = float(re.search(r"100 Gbps is (\d+) Mbps", shell.before)[1])

        ask("west/0 iperf3 -s >server.log &")
        shell.sendline("h2 ping -i 0.2 h1")
        shell.expect(r"time=([\d.]+) ms")
        assert float(shell.match[1]) >= promised_ms
        shell.sendintr()
        shell.expect_exact("packets transmitted")
        shell.expect_exact(PROMPT)
        shell.sendintr()
        shell.expect_exact("Interrupt")
        shell.expect_exact(PROMPT)

        ask("h2 until ss -ltn | grep -q 5201; do sleep 0.1; done")  # Ctrl-C has spared the server
        report = ask("h1 iperf3 -c h2 -n 1M -S 40 -C reno -f m")
        assert 0 < float(re.search(r"([\d.]+) Mbits/sec +receiver", report)[1]) <= promised_mbps

        ask("h1 ping -q -Q 40 -l 200 -c 200 -s 4000 -w 1 h2")  # a burst that overflows the class
        shell.sendline("queues live")
        shell.expect(r"(s1-eth\d) +\S+ \(link/0\) +bulk [^\n]* 4 MB +(\d+) +(\d+) +0\r")
        interface, drops = shell.match[1], int(shell.match[3])
        shell.send("q")
        shell.expect_exact(PROMPT)
        statistics = ask(f"sh tc -s qdisc show dev {interface}")
        assert int(re.search(r"dropped (\d+)", statistics)[1]) >= drops > 0

        ask("sh until ovs-ofctl dump-flows s1 | grep -E 'packets=[0-9]{3}.*tos=40'; do :; done")
        ask("link s1 s2 down")
        assert " 0 received" in ask("h1 ping -c 1 -W 0.3 h2")

        shell.sendline("h1 ping h2")
        shell.expect_exact("PING")
        shell.ptyproc.fileobj.close()  # the terminal is gone
        assert not left_behind(tmp_path)
        shell.wait()
    assert not (tmp_path / "out/work").exists()


def test_from_a_pipe_with_a_capture_left_running(tmp_path):
    lines = [
        "h2 tcpdump -i h2-eth0 -w seen.pcap icmp 2>log &",
        "sh until grep -qs listening log; do sleep 0.1; done",
        "h1 cat",  # it must not eat what follows
        "h1 ping -c 3 -i 0.2 -w 100 h2",
        "h1 seq 30000",
    ]
    done = subprocess.run(
        command(tmp_path),
        input="\n".join(lines),
        capture_output=True,
        text=True,
        timeout=PATIENCE_S,
    )
    assert done.returncode == 0, done.stderr
    sent = int(re.search(r"(\d+) packets transmitted, 3 received", done.stdout)[1])
    assert "\n".join(map(str, range(1, 30001))) in done.stdout
    seen = subprocess.check_output(
        ["tcpdump", "-nr", "-"], input=(tmp_path / "out/seen.pcap").read_bytes()
    )
    assert 3 <= seen.count(b"echo request") <= sent
    assert not left_behind(tmp_path)
