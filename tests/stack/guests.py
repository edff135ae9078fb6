"""Entry points that run inside the guest in place of the lab's own."""

import contextlib
import dataclasses
import json
import os
import resource
import signal
import socket
import struct
import subprocess
import sys
import time
from pathlib import Path

import mininet.net

from testbed.lab import network, services
from testbed.lab.experiment import Experiment
from testbed.lab.main import main
from testbed.lab.nic import connections, kernel_nic, roce_nic, sockets, tcp
from testbed.lab.queues import links
from testbed.linux import fabric_nic, fabric_qdisc, ip, libc, tc, virtual_time
from testbed.linux.fabric_qdisc import ClassFlag
from testbed.linux.namespace import sysctl
from topologies import Fabric


def around(owner, name, *, before=None, after=None):
    original = getattr(owner, name)

    def wrapper(*arguments, **options):
        if before:
            before(*arguments)
        result = original(*arguments, **options)
        return (after and after(result, *arguments)) or result

    setattr(owner, name, wrapper)


def complaints():
    """List what the kernel has said of its own faults, as KASAN and lockdep do."""
    log, lines = os.open("/dev/kmsg", os.O_RDONLY | os.O_NONBLOCK), []
    with contextlib.suppress(BlockingIOError):
        while True:
            lines.append(os.read(log, 8192).decode())
    return [line for line in lines if "BUG" in line or "WARNING" in line]


def _with_options(element, **changes):
    return dataclasses.replace(element, options=dataclasses.replace(element.options, **changes))


def short_delay_line(*paths):
    around(links, "wire_element", after=lambda element, *_: _with_options(element, limit=100))
    main(*paths)


def cold_switches(*paths):
    def forget(_, experiment):
        experiment._ovs._ask("revalidator/purge")

    around(Experiment, "_warm", after=forget)
    main(*paths)


def tiny_backlog(*paths):
    def burst(experiment):
        """One datagram that the kernel cuts into ten reaches the backlog all at once."""
        sysctl("net.core.netdev_max_backlog", 0)
        hosts, stream = experiment._network.nic_hosts(), experiment._plan.streams[0]
        with hosts[stream.source].namespace.entered():
            sock = socket.socket(socket.AF_INET, socket.SOCK_DGRAM)
        sock.setsockopt(socket.SOL_UDP, 103, 1000)  # UDP_SEGMENT
        sock.sendto(bytes(10_000), (hosts[stream.destination].ports[0].ip, 4791))

    _in_the_traffic(burst, paths)


def unread_logs(*paths):
    fabric_nic.NicDevice.has_full_logs = lambda _: False
    around(kernel_nic.KernelNics, "_on_readable", after=lambda *_: time.sleep(1e-6))
    main(*paths)


def tiny_rings(*paths):
    roce_nic.NicSockets = lambda host, port, slots: sockets.NicSockets(host, port, 1)
    main(*paths)


def tiny_tcp_window(*paths):
    def shrink(sock, *_):
        sock.setsockopt(socket.SOL_SOCKET, tcp.SO_RCVBUFFORCE, 30_000)

    around(tcp.TcpChannel, "_open", after=shrink)
    main(*paths)


def sleepy_driver(*paths):
    around(roce_nic.Nic, "_supply", before=lambda *_: time.sleep(0.002))
    main(*paths)


def meddled_queue(*paths):
    def meddle(experiment):
        direction = experiment._links._directions[-1]
        root = direction.sending[0]
        changed = _with_options(root, port=root.options.port._replace(rate=123_456))
        tc.install(direction.sender, changed, change=True)

    around(Experiment, "_note_warmup", before=meddle)
    main(*paths)


def rounded_setting(*paths):
    """A kernel that quietly keeps something other than what it was given."""
    around(links, "wire_element", after=lambda element, *_: _with_options(element, jitter=2**33))
    main(*paths)


def receiver_without_ecn(*paths):
    network._TCP_SETTINGS["tcp_ecn"] = 0
    original = tcp.TcpChannel._open

    def plain_listener(self, host, address):
        sock = original(self, host, address)
        if address[1] == self._stream.destination_port:
            sock.setsockopt(socket.IPPROTO_TCP, socket.TCP_CONGESTION, b"reno")
        return sock

    tcp.TcpChannel._open = plain_listener
    main(*paths)


def dying_controller(*paths):
    started = []
    around(network.Controller, "start", before=started.append)
    kill = lambda _: os.kill(started[0].service._process.pid, signal.SIGKILL)  # noqa: E731
    around(Experiment, "_note_warmup", before=kill)
    main(*paths)


def _in_the_traffic(action, paths):
    def soon(loop, experiment):
        loop.at(experiment._plan.shortest_frame_time * 1000, lambda: action(experiment))

    around(Experiment, "_loop", after=soon)
    main(*paths)


def controller_dies_in_the_traffic(*paths):
    _in_the_traffic(lambda lab: os.kill(lab._network.controllers[0].service.pid, 9), paths)


def switches_die_in_the_traffic(*paths):
    _in_the_traffic(lambda lab: os.kill(lab._ovs.services[1].pid, 9), paths)


def memory_runs_out(*paths):
    _in_the_traffic(lambda _: [b"x" * 2**26 for _ in range(1000)], paths)


def late_handshake(*paths):
    """The controller answers only once Open vSwitch has gone to sleep."""
    controllers = []

    def freeze(_, controller):
        controllers.append(controller.service.pid)
        os.kill(controllers[0], signal.SIGSTOP)

    def thaw(*_):
        time.sleep(30)
        os.kill(controllers[0], signal.SIGCONT)

    around(network.Controller, "start", after=freeze)
    around(network.Controller, "wait_for_rules", before=thaw)
    main(*paths)


def refused_rule(*paths):
    def break_a_route(wiring, _):
        switch = wiring["switches"]["s1"]
        switch["hosts"] = {str(2**31): address for address in switch["hosts"].values()}

    around(Fabric, "wiring", after=break_a_route)
    main(*paths)


def silent_nics(*paths):
    """NICs that never get to send, so that no protocol timer ever starts."""
    kernel_nic.KernelQueuePair._transmit = lambda *_: None
    main(*paths)


def endless_wait(*_):
    while True:
        time.sleep(1)


def inspection(directory, scratch):
    """An ordinary run that also writes down what it sees."""
    seen = {}

    def refuse():
        raise AssertionError("Mininet tried to change the machine's limits")

    def before_ovs(_, name, *__):
        seen.setdefault("uptime_at_start", {})[name] = time.monotonic()

    def after_accept(_, channel, __):
        info = channel._sender.getsockopt(socket.IPPROTO_TCP, socket.TCP_INFO, 80)
        seen["rto_us"], seen["rtt_us"] = struct.unpack_from("8xI56xI", info)

    def look_around(*_):
        rows = [line.split() for line in Path("/proc/net/tcp").read_text().splitlines()[1:]]
        seen["listening"] = [row[1] for row in rows if row[3] == "0A"]
        mounts = [line.split() for line in Path("/proc/mounts").read_text().splitlines()]
        seen["host_mounts"] = {row[1]: row[3][:2] for row in mounts if row[2] in ("hostfs", "9p")}
        seen["routes"] = Path("/proc/net/route").read_text().splitlines()[1:]

    mininet.net.fixLimits = refuse
    around(services.Service, "__init__", before=before_ovs)
    around(tcp.TcpChannel, "accept", after=after_accept)
    around(connections.Connections, "open", before=look_around)
    main(directory, scratch)
    (directory / "seen.json").write_text(json.dumps(seen))


def plain_mininet(directory, scratch):
    """Stock `mn`, with the arguments and the input that the test left, on a fresh Open vSwitch."""
    virtual_time.pay_for_polling()
    Path("/dev/pts").mkdir(exist_ok=True)
    libc.mount("devpts", "/dev/pts")
    resource.setrlimit(resource.RLIMIT_NOFILE, (1024, 1024))
    ovs = services.OpenVSwitch(scratch, directory / "logs")
    ovs.vsctl(["clear", "Open_vSwitch", ".", "other_config"])
    order = json.loads((directory / "order.json").read_text())
    # Mininet spins from when a command closes its output until it closes its errors. No timer ends
    # that in virtual time, so `mn` must never take the processor from a command of its own.
    os.sched_setscheduler(0, os.SCHED_FIFO, os.sched_param(1))
    with (directory / "mn.log").open("w") as log:
        subprocess.run(
            [Path(sys.executable).with_name("mn"), *order["arguments"]],
            input=order["input"].encode(),
            cwd=order["cwd"],
            env=ovs._environment | {"HOME": str(scratch)},
            stdout=log,
            stderr=log,
        )


def teardown(directory, scratch):
    """After an ordinary run: fill the queues again, pull them out while full, and unload."""
    seen = {}

    def pooled():
        return sum(row.pool_used for row in fabric_qdisc.counters())

    def remove(directions):
        for direction in directions:
            root = struct.pack("4xiIII", direction.sending[0].interface, 0, tc.ROOT, 0)
            direction.sender.request(37, 0, root)

    def tear_down(_, experiment):
        seen["poison"] = Path("/sys/kernel/slab/fabric_flow/poison").read_text().strip() == "1"
        seen["kasan"] = "kasan_report" in Path("/proc/kallsyms").read_text()
        seen["drained"] = pooled()
        hosts = experiment._network.nic_hosts()
        for stream in experiment._plan.streams:
            with hosts[stream.source].namespace.entered():
                flood = socket.socket(socket.AF_INET, socket.SOCK_DGRAM)
            flood.setsockopt(socket.SOL_SOCKET, tcp.SO_SNDBUFFORCE, 2**24)
            flood.setsockopt(socket.IPPROTO_IP, socket.IP_TOS, stream.transport.dscp << 2)
            for _ in range(500):
                flood.sendto(bytes(4000), (hosts[stream.destination].ports[0].ip, 4791))
        time.sleep(300 * experiment._plan.shortest_frame_time / 1e9)
        seen["refilled"] = pooled()
        directions = experiment._links._directions
        remove(directions[::2])
        time.sleep(1)
        seen["after_half"] = pooled()
        remove(directions[1::2])
        experiment._connections.nics.device.close()  # its queue pairs have outlived their ports
        seen["after_all"] = len(fabric_qdisc.counters())
        time.sleep(1)
        libc.call("delete_module", b"sch_fabric", 0)
        seen["complaints"] = complaints()

    around(Experiment, "run", after=tear_down)
    main(directory, scratch)
    (directory / "seen.json").write_text(json.dumps(seen))


def bad_parameters(directory, scratch):
    """Asks the kernel for what the planner never would, and writes down each answer."""
    answers = []

    def ask(_, experiment):
        direction = experiment._links._directions[-1]
        netlink, root = experiment._network.netlink, direction.sending[0]
        good, own = root.options.port._replace(id=999), root.options.classes[0]
        ip.add_ifb(netlink, 99_999, "spare")

        def attempt(expected, port=None, count=1, change=False, encoded=None, **keys):
            options = fabric_qdisc.FabricQdisc(
                good._replace(**port or {}), (own._replace(**keys),) * count
            )
            if encoded is not None:
                object.__setattr__(
                    options, "encode", lambda: encoded(type(options).encode(options))
                )
            element = dataclasses.replace(
                root, interface=root.interface if change else 99_999, options=options
            )
            try:
                tc.install(direction.sender if change else netlink, element, change=change)
                answers.append((expected, "accepted"))
            except OSError as error:
                answers.append((expected, error.strerror))

        attempt("rate is zero", {"rate": 0})
        attempt("needs an id", {"id": 0})
        attempt("id is taken", {"id": 1})
        attempt("unknown port flags", {"flags": 64})
        attempt("no such class", {"default_class": 1})
        attempt("no such class", {"class_of_dscp": bytes([9]) * 64})
        attempt("longer than an hour", {"signal_delay": 2**63})
        attempt("both an id and a size", {"pool_id": 1})
        attempt("an alpha", {"pool_id": 1, "pool_size": 10**6}, alpha=0)
        attempt("whole classes", count=0)
        attempt("policy validation", count=9)
        attempt("whole classes", encoded=lambda data: data[:-8])
        attempt("whole classes", encoded=lambda data: b"")
        attempt("weight", weight=0)
        attempt("limit is zero", limit=0)
        attempt("above 2^40", headroom=2**64 - 1)
        attempt("conflicting", flags=ClassFlag.PFC | ClassFlag.CREDITS)
        attempt("needs an xoff", flags=ClassFlag.PFC)
        attempt("min <= max", flags=ClassFlag.MARK_ON_ENQUEUE, ecn_min=2, ecn_max=1, ecn_draws=1)
        attempt("cannot change", change=True)
        attempt("accepted")

    around(Experiment, "run", after=ask)
    main(directory, scratch)
    (directory / "seen.json").write_text(json.dumps(answers))


def shell_script(directory, _):
    virtual_time.pay_for_polling()
    with (directory / "script.log").open("w") as log:
        subprocess.run(["sh", directory / "script"], stdout=log, stderr=log)
