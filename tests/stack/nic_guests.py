"""Entry points that abuse the kernel's NIC from inside the guest."""

import contextlib
import errno
import fcntl
import json
import os
import select
import signal
import time

from testbed.lab.experiment import Experiment
from testbed.lab.main import main
from testbed.lab.nic.addressing import Addressing
from testbed.lab.nic.kernel_nic import packed, settings_for
from testbed.lab.nic.roce.frames import OPCODES
from testbed.linux import fabric_nic as abi
from testbed.linux import fabric_qdisc
from testbed.linux.fabric_nic import Labels, NicDevice
from tests.stack.guests import around, complaints


class Owner:
    """A process's own use of the NIC, between the hosts of the plan's first stream."""

    def __init__(self, experiment):
        plan, hosts = experiment._plan, experiment._network.nic_hosts()
        stream = plan.streams[0]
        ends = hosts[stream.source], hosts[stream.destination]
        own = Addressing(plan, stream, *ends)
        self.addresses = [packed(own.paths[0])], packed(own.replies), packed(own.cnps)
        self.settings = settings_for(stream.transport.roce, 0, 1, ends[0].rate)
        self.near, self.far = (host.ports[0].index + 1 for host in ends)
        self.device = NicDevice(2, 0, [plan.frame_templates[opcode] for opcode in OPCODES])

    def create(self, index=0, **changes):
        settings = self.settings._replace(**changes)
        self.device.create(index, Labels(0, 0, 0), settings, *self.addresses)

    def route(self, port=None):
        self.device.route(0, True, self.far, self.far, [port or self.near])

    def outcomes(self, *request, wait_s=0.0):
        self.device.post(*request)
        self.device.ring_doorbell()
        time.sleep(wait_s)
        return [list(completion[2:]) for completion in self.device.completions()]


def _after_a_run(directory, scratch, action):
    seen = {}

    def act(_, experiment):
        experiment._connections.nics.device.close()
        action(experiment, seen)
        seen["complaints"] = complaints()

    around(Experiment, "run", after=act)
    main(directory, scratch)
    (directory / "seen.json").write_text(json.dumps(seen))


def _error(action, *arguments, **keys):
    try:
        action(*arguments, **keys)
    except OSError as error:
        return errno.errorcode[error.errno]
    return "accepted"


def bad_requests(directory, scratch):
    def ask(experiment, seen):
        owner = Owner(experiment)
        switch_port = next(i for i, p in enumerate(experiment._plan.ports, 1) if p.role == "dci")
        seen["calls"] = {
            "a second owner": _error(Owner, experiment),
            "an unknown call": _error(fcntl.ioctl, owner.device, 1234),
            "an index out of range": _error(owner.create, 2),
            "a packet above a page": _error(owner.create, path_mtu=8192),
            "a negative timeout": _error(owner.create, timeout=-1),
            "an unknown recovery": _error(owner.create, recovery=7),
            "a route for nothing": _error(owner.route),
            "a queue pair": _error(owner.create),
            "the same again": _error(owner.create),
            "a port that is not there": _error(owner.route, 9999),
            "a switch's port": _error(owner.route, switch_port),
            "a route": _error(owner.route),
        }
        bad = [(99, 0, 1), (abi.WRITE, -1, 1), (abi.WRITE, 1, 1), (abi.WRITE, 2**40, 1)]
        bad += [(abi.WRITE, 0, size) for size in (0, -5, 2**62 + 1)]
        bad += [(abi.TIMEOUT, 0, 0), (abi.STOP, 0, 7), (abi.WAKE_FROM, 0, -1), (-1, 0, 0)]
        seen["requests"] = [(request[0], owner.outcomes(*request)) for request in bad]
        owner.device.words[2] += 10 * abi.RING_ROWS  # more requests than the ring can hold
        owner.device.ring_doorbell()
        seen["overrun"] = [completion[2] for completion in owner.device.completions()]
        seen["afterwards"] = owner.outcomes(abi.WRITE, 0, 100_000, wait_s=0.01)

    _after_a_run(directory, scratch, ask)


def quiet_completions(directory, scratch):
    """The owner sleeps until the last of three messages, and then for one that should wake it."""

    def sleep(experiment, seen):
        owner = Owner(experiment)
        owner.create()
        owner.route()
        for name, wake_from in (("quiet", 300_000), ("prompt", 0)):
            owner.device.post(abi.WAKE_FROM, 0, wake_from)
            for _ in range(3):
                owner.device.post(abi.WRITE, 0, 100_000)
            select.select([owner.device], [], [], 1)
            seen[name] = [[at - owner.device.now(), n] for at, *_, n in owner.device.completions()]

    _after_a_run(directory, scratch, sleep)


def owner_dies(directory, scratch):
    """The owner is killed with its queue pair at the line rate, and another takes over."""

    def sent():
        return sum(row.packets for row in fabric_qdisc.counters())

    def kill(experiment, seen):
        if not (child := os.fork()):
            with contextlib.suppress(BaseException):
                owner = Owner(experiment)
                owner.create()
                owner.route()
                owner.outcomes(abi.WRITE, 0, 2**62, wait_s=1000)
            os._exit(1)
        time.sleep(300e-6)
        os.kill(child, signal.SIGKILL)
        seen["status"] = os.waitstatus_to_exitcode(os.waitpid(child, 0)[1])
        before = sent()
        time.sleep(0.01)
        seen["still_in_flight"], before = sent() - before, sent()
        time.sleep(10)
        seen["sent_later"] = sent() - before
        owner = Owner(experiment)
        owner.create()
        owner.route()
        seen["next_owner"] = owner.outcomes(abi.WRITE, 0, 100_000, wait_s=0.01)

    _after_a_run(directory, scratch, kill)
