"""The lab's own Open vSwitch daemons, and the wrapper that runs them and the controller.

`lab.main` and `lab.controller` start them, and `engines.base` takes `OVS_PROGRAMS` from here.
"""

import contextlib
import functools
import json
import os
import re
import socket
import subprocess
import time
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

from testbed.contract import records
from testbed.linux import libc
from testbed.linux.datapath import Datapath, Lookups
from testbed.support.errors import RunError

_PATIENCE_S = int(os.environ.get(records.PATIENCE_VARIABLE, records.PATIENCE_S))
_NEVER_MS = 2_000_000_000
_FLOW_LIMIT = 10_000_000
_MASK_SLOTS = 4096  # the most that the kernel allows
_FIRST_USABLE_UPTIME_S = 11  # before then Open vSwitch 3.1 starts no upcall handlers

OVS_PROGRAMS = ("ovs-vswitchd", "ovsdb-server", "ovsdb-tool", "ovs-vsctl")


class Service:
    """A daemon, with its output in a log."""

    def __init__(self, name: str, command: Sequence[str], logs: Path, **options: Any) -> None:
        self.name = name
        self.log = logs / f"{name}.log"
        with self.log.open("wb") as log:
            self._process = subprocess.Popen(
                command,
                stdin=subprocess.DEVNULL,
                stdout=log,
                stderr=log,
                start_new_session=True,
                **options,
            )

    @property
    def pid(self) -> int:
        return self._process.pid

    def check(self) -> None:
        """Raise RunError, with the end of its log, if the daemon has stopped."""
        if self._process.poll() is not None:
            last_words = "\n".join(self.log.read_text(errors="replace").splitlines()[-3:])
            raise RunError(f"The {self.name} stopped unexpectedly:\n{last_words}")

    def wait_until(self, ready: Callable[[], bool], what: str) -> None:
        """Poll until `ready`, or raise RunError saying that the daemon did not do `what`."""
        deadline = time.monotonic() + _PATIENCE_S
        while not ready():
            self.check()
            if time.monotonic() > deadline:
                raise RunError(f"The {self.name} did not {what}; see {self.log.name}.")
            time.sleep(0.05)

    def stop(self) -> None:
        self._process.kill()
        self._process.wait()


class OpenVSwitch:
    """A private ovsdb-server and ovs-vswitchd, set up never to expire a cached flow."""

    def __init__(self, scratch: Path, logs: Path) -> None:
        self.variables = dict.fromkeys(("OVS_RUNDIR", "OVS_DBDIR", "OVS_LOGDIR"), str(scratch))
        """The environment variables by which Open vSwitch's tools find these daemons."""
        self._environment = os.environ | self.variables
        self._control = scratch / "vswitchd.ctl"
        self._run(["ovsdb-tool", "create"])
        self.services = [
            Service(
                "ovsdb-server",
                ["ovsdb-server", f"--remote=punix:{scratch}/db.sock", "-vsyslog:off"],
                logs,
                env=self._environment,
                preexec_fn=_private_tmp,
            )
        ]
        self.services[0].wait_until((scratch / "db.sock").exists, "start")
        # Left alone, it expires cached flows and wakes twice a second to look for them.
        settings = dict.fromkeys(
            ("max-idle", "max-revalidator", "stats-update-interval"), _NEVER_MS
        )
        settings |= {"flow-limit": _FLOW_LIMIT, "min-revalidate-pps": 0}
        options = [f"other_config:{key}={value}" for key, value in settings.items()]
        self.vsctl(["--no-wait", "init", "--", "set", "Open_vSwitch", ".", *options])

        time.sleep(max(0, _FIRST_USABLE_UPTIME_S - time.monotonic()))
        command = ["ovs-vswitchd", f"--unixctl={self._control}", "-vsyslog:off"]
        self.services.append(Service("ovs-vswitchd", command, logs, env=self._environment))
        self.services[1].wait_until(self._control.exists, "start")

    def vsctl(self, arguments: Sequence[str]) -> None:
        """Run `ovs-vsctl` with these arguments, and raise RunError if it fails."""
        self._run(["ovs-vsctl", f"--timeout={_PATIENCE_S}", *arguments])

    def version(self) -> str:
        return self._ask("version").split()[3]

    def enlarge_flow_cache(self) -> None:
        """Make room at once for all cached flows, so that none is evicted."""
        self._ask("upcall/set-flow-limit", str(_FLOW_LIMIT))

    def enlarge_mask_cache(self) -> None:
        """Give the kernel a large, empty cache of the mask that each packet's hash last matched.

        Call it after the test packets. That cache keeps its largest hashes for ever, so theirs
        would crowd out those of the traffic.
        """
        with contextlib.suppress(RunError):  # before Open vSwitch 2.17, lookups are only slower
            self._ask("dpctl/cache-set-size", "system@ovs-system", "masks-cache", str(_MASK_SLOTS))

    def purge_flow_cache(self) -> None:
        """Remove every cached flow from the kernel, and add its counts to its rules'."""
        self._ask("revalidator/purge")

    def count_promptly(self) -> None:
        """Keep the rules' counters up to date, at the cost of waking twice a second."""
        self.vsctl(["remove", "Open_vSwitch", ".", "other_config", "max-revalidator"])

    @functools.cached_property
    def _datapath(self) -> Datapath:
        return Datapath()

    def lookups(self) -> Lookups:
        """Read the counters of the kernel's flow cache."""
        self.services[1].check()
        try:
            return self._datapath.lookups()
        except FileNotFoundError:
            raise RunError("Open vSwitch has no kernel datapath; see ovs-vswitchd.log.") from None

    def hashed_port(self, switch: str, flow: str, basis: int, ports: Sequence[int]) -> int:
        """Ask which port of an ECMP group the switch's hash gives a flow. No packet is sent."""
        members = ",".join(map(str, ports))
        action = f"bundle_load(symmetric_l3l4+udp,{basis},hrw,ofport,reg0[0..15],members:{members})"
        trace = self._ask("ofproto/trace-packet-out", switch, flow, action)
        if not (found := re.search(r"Final flow:.*reg0=(0x\w+)", trace)):
            raise RunError(f"Open vSwitch picks no port of {switch} for {flow}: {trace}")
        return int(found[1], 16)

    def _ask(self, method: str, *parameters: str) -> str:
        self.services[1].check()
        with socket.socket(socket.AF_UNIX) as control:
            control.settimeout(_PATIENCE_S)
            control.connect(str(self._control))
            control.sendall(json.dumps({"id": 0, "method": method, "params": parameters}).encode())
            answer = b""
            while not answer.endswith(b"}") and (more := control.recv(65536)):
                answer += more
        reply = json.loads(answer)
        if reply.get("error"):
            raise RunError(f"Open vSwitch refused {method}: {reply['error']}")
        return str(reply["result"])

    def _run(self, command: Sequence[str]) -> None:
        done = subprocess.run(command, env=self._environment, capture_output=True, text=True)
        if done.returncode or "error" in done.stderr.lower():
            raise RunError(f"{command[0]} failed: {done.stderr.strip()}")


def _private_tmp() -> None:
    """ovsdb-server needs a writable /tmp. Others must still see what the real one holds."""
    libc.own_mounts()
    libc.mount("tmpfs", "/tmp")
