"""Nodes with Mininet's usual shell, which each starts when it is first given a command.

`lab.shell.main` builds the network from these instead of the nodes of `lab.network`.
"""

import subprocess
from typing import Any

import mininet.node

from testbed.lab import network


class _Shelled(mininet.node.Node):  # type: ignore[misc]
    def wake(self) -> None:
        if self.shell and self.shell.poll() is not None:
            self.cleanup()
        if not self.shell:
            mininet.node.Node.startShell(self)
            self.cmd("set -m")  # or Ctrl-C would also reach what runs in the background

    def cmd(self, *words: Any, **options: Any) -> Any:
        self.wake()
        return super().cmd(*words, **options)

    def sendCmd(self, *words: Any, **options: Any) -> None:
        self.wake()
        super().sendCmd(*words, **options | {"printPid": False})

    def _popen(self, command: list[str], **options: Any) -> "subprocess.Popen[bytes]":
        """Start a process in the node's namespace, without the leading mnexec and its options."""
        own = command[3 if command[1] == "-da" else 2 :]
        options.update(close_fds=True, start_new_session=True)
        with self.namespace.entered():
            return subprocess.Popen(own, **options)


class ShellHost(_Shelled, network.LabHost):
    """A host that can run commands typed at the prompt."""


class ShellSwitch(_Shelled, network.LabSwitch):
    """A switch that can run commands typed at the prompt, and whose `dpctl` is `ovs-ofctl`."""

    def dpctl(self, command: str, *arguments: str) -> Any:
        return self.cmd("ovs-ofctl", command, self.name, *arguments)
