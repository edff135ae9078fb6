"""What runs as root on the stock kernel that QEMU has booted."""

import json
import os
import signal
import subprocess
import time
from pathlib import Path

from tests.scenarios import EXPERIMENTS, FABRICLAB, dumbbell, flow

MAIN_JOB, SHRUNK = EXPERIMENTS / "checkpoint-storm.yaml", {"scale.shrink": 32}
SMALL = dumbbell(
    {"transfer": flow(size="32MB"), "ring": {"kind": "all_reduce", "size": "16MB", "start": "1ms"}},
    senders=2,
    receivers=2,
    scale={"shrink": 16},
)
_SETTINGS = ("net/core/netdev_max_backlog", "net/ipv4/tcp_ecn", "net/ipv4/tcp_mem", "fs/file-max")


def _start(directory, scenario, name, *options):
    command = [
        FABRICLAB,
        "run",
        scenario,
        "--engine",
        "native",
        "--out",
        directory / name,
        *options,
    ]
    # Not the console: a progress bar would compete with the lab for the one processor.
    with (directory / f"logs/{name}.log").open("w") as log:
        cache = {"XDG_CACHE_HOME": (directory / "cache").read_text()}
        return subprocess.Popen(command, stdout=log, stderr=log, env=os.environ | cache)


def _machine():
    names = []
    for process in Path("/proc").glob("[0-9]*"):
        if (process / "exe").exists():
            names.append((process / "comm").read_text().strip())
    return {
        "processes": sorted(names),
        "interfaces": sorted(path.name for path in Path("/sys/class/net").iterdir()),
        "settings": [Path("/proc/sys", name).read_text() for name in _SETTINGS],
        "mounts": Path("/proc/mounts").read_text(),
    }


def _report(directory, name, **seen):
    print((directory / f"logs/{name}.log").read_text())
    summary = json.loads((directory / name / "summary.json").read_text())
    (directory / "seen.json").write_text(json.dumps(seen | {"summary": summary}))


def _wait_for_traffic(run, out):
    progress = out / "work/progress"
    while run.poll() is None and not (progress.exists() and "traffic\t0.1" in progress.read_text()):
        time.sleep(0.5)


def killed_and_run_again(directory, scratch):
    from testbed.lab.services import OpenVSwitch

    (file := scratch / "small.json").write_text(json.dumps(SMALL))
    (other := scratch / "other").mkdir()
    OpenVSwitch(other, other).vsctl(["add-br", "bystander"])
    subprocess.Popen(["sleep", "1e9"])
    while "sleep" not in _machine()["processes"]:  # it gets its name only after Popen has returned
        time.sleep(0.1)
    seen = {"before": _machine()}

    run = _start(directory, file, "killed")
    _wait_for_traffic(run, directory / "killed")
    seen["during"] = _machine()
    run.send_signal(signal.SIGKILL)
    assert run.wait() == -signal.SIGKILL, (directory / "logs/killed.log").read_text()
    time.sleep(5)
    seen["after_the_kill"] = _machine()

    _start(directory, file, "again").wait()
    _report(directory, "again", **seen, at_the_end=_machine())


def switches_die(directory, scratch):
    """This machine has a route and a writable disk, and the daemon's view of them is noted."""
    (file := scratch / "small.json").write_text(json.dumps(SMALL))
    for command in ("link set lo up", "route add default dev lo"):
        subprocess.check_call(["ip", *command.split()])
    seen = {"before": _machine(), "own_routes": Path("/proc/net/route").read_text()}

    run = _start(directory, file, "run")
    _wait_for_traffic(run, directory / "run")
    processes = (path.parent for path in Path("/proc").glob("[0-9]*/comm"))
    (daemon,) = (each for each in processes if (each / "comm").read_text() == "ovs-vswitchd\n")
    seen |= {
        "routes": (daemon / "net/route").read_text(),
        "mounts": (daemon / "mounts").read_text(),
    }
    os.kill(int(daemon.name), signal.SIGKILL)
    _report(directory, "run", **seen, status=run.wait(), at_the_end=_machine())


def main_job(directory, scratch):
    options = [f"--set={key}={value}" for key, value in SHRUNK.items()]
    _start(directory, MAIN_JOB, "run", *options).wait()
    _report(directory, "run")
