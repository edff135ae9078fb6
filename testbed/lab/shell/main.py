"""The entry point of `fabriclab shell`: build the fabric, and hand it to Mininet's prompt.

`engines.base` names `main` as what an engine runs for a shell.
"""

import contextlib
import fcntl
import itertools
import os
import signal
import sys
import termios
import time
from collections.abc import Iterator
from pathlib import Path

import mininet.log

from testbed.contract import records
from testbed.lab.main import Lab, built, reporting
from testbed.lab.programs import hosts as programs
from testbed.lab.queues.links import Links
from testbed.lab.shell import nodes
from testbed.lab.shell.prompt import Prompt
from testbed.linux.family import Family
from topologies.site import SCALE_UP

_OUTPUT_MODES = 1
_GRACE_S = 2


def main(directory: Path, scratch: Path) -> None:
    """Build the fabric of the order in `directory`, and run the prompt until it ends."""
    with (
        reporting(directory) as progress,
        built(directory, scratch, progress, (nodes.ShellHost, nodes.ShellSwitch)) as lab,
    ):
        seat = records.load(directory / records.WORK, records.Seat)
        links = Links(lab.plan, lab.network, lab.backend)
        links.start_losing()
        _open_up(lab, seat.mtu)
        own = programs.environment(lab.plan, directory, scratch)
        os.environ.update(own | lab.ovs.variables | {"TERM": seat.term})
        os.chdir(directory)
        with _on_the_terminal(seat), _ending_what_it_starts():
            progress(records.PROMPT_STAGE, None)
            mininet.log.setLogLevel("output")
            Prompt(lab, links, seat)


def _open_up(lab: Lab, mtu: int) -> None:
    """Set up ARP entries and routes so that any host can talk to any other on its network."""
    network, plan = lab.network, lab.plan
    bonds = {bond: ports for bond, ports in plan.fabric.bonds.items() if bond[1] != SCALE_UP}
    network.introduce((a, b) for a, b in itertools.combinations(bonds, 2) if a[1] == b[1])
    settings = [peer.transport.tcp for job in plan.commands for peer in job.peers]
    window = max(each.window for each in settings if each)
    for (name, _), ports in bonds.items():
        network[name].route(ports[0].number, mtu)
        programs.prepare(network[name], window)
    network.controllers.clear()  # ours is not a Mininet node
    lab.ovs.count_promptly()
    lab.controller.order("refresh")  # wakes Open vSwitch to that


@contextlib.contextmanager
def _on_the_terminal(seat: records.Seat) -> Iterator[None]:
    logs = [os.dup(standard) for standard in (1, 2)]
    with contextlib.suppress(PermissionError):
        os.setsid()
    terminal = os.open(os.environ[records.TERMINAL_VARIABLE], os.O_RDWR)
    fcntl.ioctl(terminal, termios.TIOCSCTTY, 0)
    termios.tcsetwinsize(terminal, seat.size)
    if not seat.at_a_terminal:
        modes = termios.tcgetattr(terminal)
        modes[_OUTPUT_MODES] &= ~termios.OPOST
        termios.tcsetattr(terminal, termios.TCSANOW, modes)
    for standard in (0, 1, 2):
        os.dup2(terminal, standard)
    sys.stdin = os.fdopen(0, errors="replace", closefd=False)
    sys.stdout = os.fdopen(1, "w", 1, errors="replace", closefd=False)
    signal.signal(signal.SIGINT, signal.default_int_handler)
    signal.signal(signal.SIGTSTP, signal.SIG_IGN)  # there is no shell to come back to
    try:
        yield
    finally:
        sys.stdout.flush()
        termios.tcdrain(terminal)
        for standard, log in enumerate(logs, 1):
            os.dup2(log, standard)


@contextlib.contextmanager
def _ending_what_it_starts() -> Iterator[None]:
    """End all that the block started, with time for a capture to write its last packets."""
    family = Family()
    with family.namespace.entered():
        yield
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    family.send(signal.SIGTERM)
    family.send(signal.SIGHUP)  # a shell heeds only this
    deadline = time.monotonic() + _GRACE_S
    while family.members() and time.monotonic() < deadline:
        time.sleep(0.02)
