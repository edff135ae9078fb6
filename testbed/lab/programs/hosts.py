"""Making the hosts fit for ordinary programs, which bind to no address and expect a machine.

`lab.programs.commands` and `lab.shell.main` call this.
"""

import os
import pwd
import shlex
import shutil
from pathlib import Path

from testbed.contract.plan import Plan
from testbed.contract.scale import Bytes
from testbed.lab.network import LOOPBACK, LabHost
from testbed.linux import ip, libc

PORTS = range(32768, 49152)
"""The ephemeral ports that programs get. Each of the lab's own streams has a port above them."""


def _options(directory: Path) -> dict[str, tuple[str, ...]]:
    """tcpdump hands its file to a user, and the host allows none but the directory's owner.

    It must not buffer, because the lab may end at any moment.
    """
    try:
        owner = pwd.getpwuid(directory.stat().st_uid).pw_name
    except KeyError:
        owner = "root"
    return {
        "tcpdump": ("-Z", owner, "-U", "--immediate-mode", "-B", "32768"),
        "ovs-ofctl": ("-O", "OpenFlow13"),
    }


def prepare(host: LabHost, window: Bytes) -> None:
    """Set up a host's loopback and ephemeral ports, and let TCP's buffers grow to `window`."""
    ip.set_up(host.netlink, LOOPBACK)
    buffers = f"4096 {2**17} {window}"
    ports = f"{PORTS[0]} {PORTS[-1]}"
    host.tune({"tcp_rmem": buffers, "tcp_wmem": buffers, "ip_local_port_range": ports})


def environment(plan: Plan, directory: Path, scratch: Path) -> dict[str, str]:
    """Give the environment variables for programs, and make the files that they rely on.

    All that is started from now on finds the lab's hosts in /etc/hosts, and none of this machine's
    name servers.
    """
    libc.own_mounts()
    names = ((bond[0].address, host) for (host, _), bond in reversed(plan.fabric.bonds.items()))
    hosts = {host: f"{address} {host}\n" for address, host in names}
    for name, text in (
        ("hosts", "".join([f"127.0.0.1 localhost {os.uname().nodename}\n", *hosts.values()])),
        ("resolv.conf", ""),
    ):
        if Path("/etc", name).exists():
            (scratch / name).write_text(text)
            libc.bind(str(scratch / name), f"/etc/{name}")
    (tools := scratch / "bin").mkdir()
    for name, options in _options(directory).items():
        if program := shutil.which(name):
            (tools / name).write_text(f'#!/bin/sh\nexec {shlex.join([program, *options])} "$@"\n')
            (tools / name).chmod(0o755)
    (home := scratch / "home").mkdir()
    return {
        "PATH": f"{tools}:{os.environ['PATH']}",
        "HOME": str(home),
        "TMPDIR": str(home),
        "LANG": "C.UTF-8",
        "PYTHONUNBUFFERED": "1",
        "FABRICLAB_SHRINK": f"{plan.scale.shrink:.15g}",
        "FABRICLAB_DILATION": f"{plan.scale.dilation:.15g}",
    }
