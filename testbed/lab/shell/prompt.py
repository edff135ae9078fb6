"""Mininet's prompt, with what differs on this fabric. `lab.shell.main` runs it."""

import contextlib
import os
import re
import select
import shlex
import subprocess
import sys
import termios
import time
import traceback
from collections.abc import Iterator
from typing import Any

import mininet.cli
from mininet.log import error, output

from testbed.contract.ports import HOST_ROLES, Condition
from testbed.contract.records import PROMPT, Seat
from testbed.lab.main import Lab
from testbed.lab.queues.links import Links
from testbed.lab.shell.queue_view import QueueView
from testbed.linux import ip

_REFRESH_S = 0.5
_LOCAL_MODES, _CHARACTERS = 3, 6
_HOME, _CLEAR_REST = "\x1b[H", "\x1b[J"


class Prompt(mininet.cli.CLI):  # type: ignore[misc]
    """The command line of `fabriclab shell`. Each `do_` method's docstring is its help text."""

    prompt = PROMPT

    def __init__(self, lab: Lab, links: Links, seat: Seat) -> None:
        self._lab, self._links, self._seat = lab, links, seat
        self._down: set[tuple[str, int]] = set()
        self._view = QueueView(lab.plan, lab.network, lab.backend)
        self.use_rawinput = seat.at_a_terminal
        super().__init__(lab.network, stdin=sys.stdin)

    def isatty(self) -> bool:
        return self._seat.at_a_terminal

    def onecmd(self, line: str) -> Any:
        """Run one line. A node's label does for its name, and a mistake does not end the lab."""
        for service in (*self._lab.ovs.services, self._lab.controller.service):
            service.check()
        self._lab.controller.messages()
        named = self._lab.plan.fabric.named
        line = re.sub(r"\S+", lambda w: named.get(w[0]) or named.get(f"{w[0]}/0", w[0]), line)
        try:
            return super().onecmd(line)
        except Exception as mistake:
            error("*** " + "".join(traceback.format_exception_only(mistake)))
            return None

    def default(self, line: str) -> None:
        """Run a line that starts with a node's name as a shell command on that node."""
        name, rest, _ = self.parseline(line)
        if name not in self.mn or not rest:
            super().default(line)
            return
        node, hosts = self.mn[name], {host.name: host.IP() for host in self.mn.hosts}
        text = " ".join(hosts.get(word, word) for word in rest.split(" "))
        node.wake()
        while select.select([node.stdout], [], [], 0)[0]:
            _show(node)  # what its background has said meanwhile
        # With eval, an open quote is an error instead of a wait for more.
        node.sendCmd(f"eval {shlex.quote(text)}" + " </dev/null" * (not self.isatty()))
        self.waitForNode(node)

    def waitForNode(self, node: Any) -> None:
        """Show a node's output until its command ends, and pass it the keys, Ctrl-C among them."""
        sources = [node.stdout, *[self.stdin] * self.isatty()]
        with self._keys_one_by_one():
            while node.waiting and node.shell.poll() is None:
                ready = select.select(sources, [], [], _REFRESH_S)[0]
                if self.stdin in ready:
                    os.write(node.stdin.fileno(), os.read(self.stdin.fileno(), 1024))
                if node.stdout in ready:
                    _show(node)
        node.waiting = False

    @contextlib.contextmanager
    def _keys_one_by_one(self) -> Iterator[None]:
        before, modes = (termios.tcgetattr(self.stdin) for _ in range(2))
        modes[_LOCAL_MODES] &= ~(termios.ICANON | termios.ISIG)
        modes[_CHARACTERS][termios.VMIN] = 1
        termios.tcsetattr(self.stdin, termios.TCSANOW, modes)
        try:
            yield
        finally:
            termios.tcsetattr(self.stdin, termios.TCSANOW, before)

    def do_sh(self, line: str) -> None:
        """Run a shell command beside the switches.
        Usage: sh COMMAND"""
        subprocess.call(line, shell=True, stdin=None if self.isatty() else subprocess.DEVNULL)

    def do_names(self, line: str) -> None:
        """List each node with its name in the scenario, and each host's addresses."""
        for node in (*self.mn.hosts, *self.mn.switches):
            addresses = " ".join(filter(None, (intf.IP() for intf in node.intfList())))
            output(f"{node.name:<6}{self._lab.plan.fabric.label(node.name):<24}{addresses}\n")

    def do_queues(self, line: str) -> None:
        """Show the queues that have been used, fullest first, in production's bytes.
        Usage: queues [live]"""
        if line not in ("", "live"):
            error("usage: queues [live]\n")
            return
        self._view.restart()
        if not (line and self.isatty()):
            time.sleep(_REFRESH_S)
            output("\n".join(self._view.lines()) + "\n")
            return
        rows, columns = self._seat.size
        with self._keys_one_by_one():
            output("\n" * rows)
            while not select.select([self.stdin], [], [], _REFRESH_S)[0]:
                lines = [*self._view.lines()[: rows - 2], "Press any key to stop."]
                output(_HOME + _CLEAR_REST + "".join(f"{each[:columns]}\n" for each in lines))
            os.read(self.stdin.fileno(), 1024)

    def do_link(self, line: str) -> None:
        """Cut or mend all the links between two nodes. The controller reroutes.
        Usage: link NODE NODE up|down"""
        *ends, state = line.split() or [""]
        if len(ends) != 2 or state not in ("up", "down"):
            error("usage: link NODE NODE up|down\n")
            return
        ports = [(i, p) for i, p in enumerate(self._lab.plan.ports) if {p.node, p.peer} == {*ends}]
        if not ports:
            error("*** No link joins {} and {}.\n".format(*ends))
        for index, port in ports:
            assert port.wire
            up = state == "up"
            losses = (port.wire.loss, port.wire.roce_data_loss) if up else (1.0, 1.0)
            self._links.apply(index, Condition(up, port.rate, *losses))
            if port.role not in HOST_ROLES:
                (self._down.discard if up else self._down.add)((port.node, port.number))
                self._links.groups.expect(0, self._down)
                ip.set_running(self.mn.netlink, self.mn[port.node].intfs[port.number].index, up)

    def do_iperf(self, line: str) -> None:
        """Test TCP's bandwidth with iperf3, by default from the first host to the last.
        Usage: iperf [HOST HOST]"""
        self._iperf(line.split(), [])

    def do_iperfudp(self, line: str) -> None:
        """Send UDP at a rate such as 10M with iperf3.
        Usage: iperfudp [RATE [HOST HOST]]"""
        rate, *ends = line.split() or ["10M"]
        self._iperf(ends, ["-u", "-b", rate])

    def _iperf(self, ends: list[str], options: list[str]) -> None:
        hosts = [host.name for host in self.mn.hosts]
        if len(ends := ends or [hosts[0], hosts[-1]]) != 2 or not {*ends} <= {*hosts}:
            error("*** Name two hosts, or none.\n")
            return
        common = ["iperf3", "-p", "5001", "--forceflush"]
        with self.mn[ends[1]].popen([*common, "-s"]) as server:
            try:
                server.stdout.readline()  # it listens
                client = [*common, "-t", "5", "--connect-timeout", "5000", *options, "-c", ends[1]]
                self.default(shlex.join([ends[0], *client]))
            finally:
                server.kill()

    def do_switch(self, line: str) -> None:
        """Not available here. Use link."""
        error("*** A switch cannot be stopped here. Use: link NODE NODE down\n")

    def do_xterm(self, line: str, term: str = "") -> None:
        """Not available here: the lab cannot reach your display."""
        error("*** The lab cannot reach your display. Run the command with & instead.\n")

    do_x = do_xterm


def _show(node: Any) -> None:
    output(node.monitor(findPid=False).replace("\r\n", "\n"))
