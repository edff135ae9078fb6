import json
import re
import subprocess
import sys

import pytest

import testbed
from testbed.engines import spinning
from tests.scenarios import dumbbell, flow, workload

CLASSES = {"default": {"dscp": 0}, "gold": {"dscp": 26, "weight": 3}, "bulk": {"dscp": 10}}
TCP_EFFICIENCY = (4200 - 52) / (4200 + 14 + 24)
UNMARKED_SENDER = """
#include <arpa/inet.h>
int main(int count, char **words) {
    struct sockaddr_in to = {AF_INET, htons(9), {inet_addr(words[1])}};
    return sendto(socket(AF_INET, SOCK_DGRAM, 0), "", 1, 0, (void *)&to, sizeof(to)) != 1;
}
"""


def command(run, host="east/0", **keys):
    return {"kind": "command", "host": host, "run": run, **keys}


def output(result, name):
    return (result.directory / workload(result, name)["output"] / "stdout").read_text()


def test_a_program_gets_its_class_its_share_and_the_scaled_network(run):
    gold = {"class": "gold"}
    jobs = {
        "client": command("iperf3 -c {west/0} -n 20M -C reno -J", **gold),
        "server": command(["iperf3", "-s"], "west/0", until="client", **gold),
        "ping": command(["ping", "-c", "2", "-i", "0.01", "{west/1}"], "east/1"),
        "rival": flow("east/1", "west/1", until="client", cc="none", roce={"window": "4MB"})
        | {"class": "bulk"},
    }
    scenario = dumbbell(jobs, senders=2, receivers=2, classes=CLASSES, dci={"buffer": "30MB"})
    result = run(scenario | {"scale": {"shrink": 20, "dilation": 50}})

    received = json.loads(output(result, "client"))["end"]["sum_received"]
    share_bps = 400e9 / 20 / 50 * 3 / 4 * TCP_EFFICIENCY
    assert 0.9 * share_bps < received["bits_per_second"] <= share_bps  # slow start takes the rest
    assert (
        received["seconds"] < workload(result, "client")["time_s"] * 50 < received["seconds"] + 0.1
    )
    classes = result.summary["dci"]["link"]["east>west"]["classes"]
    assert classes["gold"]["bytes"] > received["bytes"] * 20
    assert classes["default"]["bytes"] == 2 * 98 * 20
    shortest_ms = float(re.search(r"= ([\d.]+)/", output(result, "ping"))[1])
    assert shortest_ms == pytest.approx(50 * 0.104, rel=0.1)  # it may wait behind a few frames
    assert result.summary["packets"]["unexplained"] == 0


def test_how_programs_end(run, tmp_path, monkeypatch):
    monkeypatch.setattr(spinning, "PATIENCE_S", 1)
    (tmp_path / "send.c").write_text(UNMARKED_SENDER)
    subprocess.run(["gcc", "-static", "-o", "send", "send.c"], cwd=tmp_path, check=True)
    jobs = {
        "words": command(["printf", "%s|", "$HOME; `id`", " a "]),
        "nap": command('sleep 2; echo $FABRICLAB_DILATION >"$FABRICLAB_OUT/note"', start="1ms"),
        "timed": command("trap 'echo bye; exit 9' TERM; sleep 99 & wait", duration="3ms"),
        "daemon": command("setsid sh -c 'sleep 1; echo survived' & echo started"),
        "bad": command("echo no such luck >&2; exit 3"),
        "absent": command(["no-such-program"]),
        "late": command("trap '' TERM; sleep 99", timeout="5ms"),
        "endless": command(["sleep", "infinity"]),
        "spin": command("while :; do :; done"),
        "static": command(["./send", "{east/0}"], "west/0", dscp=10, directory=str(tmp_path)),
    }
    result = run(dumbbell(jobs, scale={"dilation": 100}), status="failed", trusted=False)

    assert output(result, "words") == "$HOME; `id`| a |"
    assert workload(result, "nap")["time_s"] == pytest.approx(2 / 100, rel=0.005)
    assert (result.directory / "commands/nap/note").read_text() == "100\n"
    assert workload(result, "timed")["time_s"] == pytest.approx(3e-3, rel=0.005)
    assert output(result, "timed") == "bye\n"
    assert output(result, "daemon") == "started\n"
    assert workload(result, "bad")["exit_status"] == 3
    causes = {
        "bad": "it exited with status 3: no such luck",
        "absent": "cannot run no-such-program: No such file",
        "late": "it had not ended after 0.5 s",
        "endless": "it had not ended after 60 s",
        "spin": "it computed for 1 s and never waited",
    }
    for name, job in result.summary["workloads"].items():
        assert job["completed"] == (name not in causes), job
        assert job.get("failure", "").startswith(causes.get(name, ""))
    (reason,) = result.summary["untrusted_because"]
    assert reason.startswith("static sent 1 packets outside its class")


def test_a_sweep_runs_a_changed_script_again(tmp_path):
    """Over several planes and equal paths, with a client that starts as early as its server."""
    serve = "import socket; socket.create_server(('', 80)).accept()[0].sendall(bytes(10**4))"
    ask = "import socket, sys, time; socket.create_connection((sys.argv[1], 80)).makefile().read()"
    jobs = {
        "ask": command([sys.executable, "-S", "ask.py", "{west/0}"]),
        "serve": command([sys.executable, "-c", serve], "west/0", until="ask"),
    }
    scenario = dumbbell(jobs, dci={"circuits": 2, "mtu": 1500}, scale={"dilation": 100})
    site = {"fabric": "flat", "servers": 1, "planes": 2, "nic": "400Gbps"}
    scenario["sites"]["east"] = site
    (tmp_path / "lab.json").write_text(json.dumps(scenario))
    times_s = []
    for pause_s in (0, 0.2):
        (tmp_path / "ask.py").write_text(f"{ask}; time.sleep({pause_s})")
        table = testbed.sweep(tmp_path / "lab.json", {"seed": [1]}, out=tmp_path / f"out{pause_s}")
        assert (table["status"][0], table["trusted"][0]) == ("ok", True), table.iloc[0].to_dict()
        times_s.append(table["ask.time_s"][0])
    assert times_s[1] - times_s[0] == pytest.approx(0.2 / 100, rel=0.005)
