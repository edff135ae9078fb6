"""The lab's entry point: carry out the order in a run directory, and leave the records there.

`engines.base` names `main` as what an engine runs. `lab.shell.main` builds its fabric here too.
"""

import contextlib
import gc
import os
import re
import traceback
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

from testbed.contract import records
from testbed.contract.plan import Plan
from testbed.lab.controller import Controller
from testbed.lab.experiment import Experiment
from testbed.lab.memory import keep_in_blocks
from testbed.lab.network import LabHost, LabNetwork, LabSwitch, NodeClasses
from testbed.lab.queues.backend import Backend
from testbed.lab.queues.stock import StockQueues
from testbed.lab.queues.switch import SwitchQueues
from testbed.lab.services import OpenVSwitch, Service
from testbed.linux import fabric_qdisc, virtual_time
from testbed.support.errors import RunError
from testbed.support.progress import Progress


class Lab(NamedTuple):
    """A network that is up, with its rules installed."""

    plan: Plan
    network: LabNetwork
    ovs: OpenVSwitch
    controller: Controller
    backend: Backend
    computing_is_free: bool


def main(directory: Path, scratch: Path) -> None:
    """Run the order in `directory`. `scratch` is an empty directory that can hold sockets."""
    with reporting(directory) as progress:
        records.save(directory / records.WORK, _run(directory, scratch, progress))


@contextlib.contextmanager
def reporting(directory: Path) -> Iterator[Progress]:
    """Yield a function that tells the host of progress, and write any failure to a file for it."""
    work = directory / records.WORK
    with (work / records.PROGRESS).open("a", buffering=1) as updates:

        def progress(stage: str, fraction: float | None) -> None:
            updates.write(f"{stage}\t{'' if fraction is None else fraction}\n")

        try:
            yield progress
        except Exception as error:
            traceback.print_exc()
            known = isinstance(error, RunError)
            (work / records.ERROR).write_text(str(error) if known else f"The lab failed: {error!r}")


def _backend(order: records.Order, work: Path) -> Backend:
    if not order.module:
        return StockQueues(order.plan)
    try:
        fabric_qdisc.load(order.module)
    except OSError as error:
        cause = f"our kernel module did not load ({error.strerror})."
        (work / records.NO_MODULE).write_text(cause)
        raise RunError(cause) from error
    return SwitchQueues(order.plan)


@contextlib.contextmanager
def built(
    directory: Path, scratch: Path, progress: Progress, nodes: NodeClasses = (LabHost, LabSwitch)
) -> Iterator[Lab]:
    """Bring up Open vSwitch, the controller and the network, and stop the daemons afterwards."""
    keep_in_blocks(directory / records.WORK)
    order = records.load(directory / records.WORK, records.Order)
    logs, backend = directory / records.LOGS, _backend(order, directory / records.WORK)
    if order.computing_is_free:
        _put_senders_first()
        virtual_time.seed(order.plan.seed)
    with contextlib.ExitStack() as cleanup:
        progress("Starting Open vSwitch and the controller", None)
        ovs = OpenVSwitch(scratch, logs)
        controller = Controller(order.plan, order.controller_python, scratch, logs)
        services = [*ovs.services, controller.service]
        for service in services:
            cleanup.callback(service.stop)

        progress("Building the fabrics", None)
        network = LabNetwork(order.plan, ovs, controller, nodes)
        network.staticArp()
        network.start()
        progress("Installing the rules", None)
        controller.wait_for_rules(ovs.version)
        if any(config.policy.domains for config in order.plan.configs):
            network.count_blocked()
        yield Lab(order.plan, network, ovs, controller, backend, order.computing_is_free)
        for service in services:
            service.check()


def _put_senders_first() -> None:
    """Hosts and switches share no processor in life. Under fair scheduling even an idle-class
    daemon keeps it until the next tick, and a reroute's clock reads then make the senders late.

    The daemons also inherit a timer slack of zero from this, so that no other timer can wake them.
    """
    os.sched_setscheduler(0, os.SCHED_FIFO | os.SCHED_RESET_ON_FORK, os.sched_param(1))


def _run(directory: Path, scratch: Path, progress: Progress) -> records.Records:
    with built(directory, scratch, progress) as lab:
        plan, network, ovs, controller, backend, computing_is_free = lab
        services = [*ovs.services, controller.service]
        if not computing_is_free:
            _read_ahead([os.getpid(), *(service.pid for service in services)])
        checked = _checking(services, progress)
        experiment = Experiment(plan, network, ovs, backend, directory, scratch, checked)
        gc.freeze()  # or every collection during the traffic would walk the whole fabric
        result = experiment.run()
        result.warnings += _kernel_caveats(plan)
        result.versions = {
            "kernel": os.uname().release,
            "openvswitch": ovs.version(),
            "controller": controller.version(),
        }
        return result


def _kernel_caveats(plan: Plan) -> Iterator[str]:
    version = tuple(map(int, re.findall(r"\d+", os.uname().release)[:2]))
    if version < (6, 6):
        yield "Before Linux 6.6, loss, jitter and noise do not follow the seed."
    if version < (6, 7) and any(stream.transport.tcp for stream in plan.streams):
        yield "Before Linux 6.7, TCP's timeouts are not counted, and read as zero."


def _checking(services: list[Service], progress: Progress) -> Progress:
    """Wrap `progress` so that it also checks that the daemons are alive.

    Cached flows would carry the traffic to its end without them.
    """

    def report(stage: str, fraction: float | None) -> None:
        for service in services:
            service.check()
        progress(stage, fraction)

    return report


def _read_ahead(processes: list[int]) -> None:
    """Read these processes' code, or a rare function would wait for the disk in mid-run."""
    lines = (
        line for pid in processes for line in Path(f"/proc/{pid}/maps").read_text().splitlines()
    )
    for name in {line[line.index("/") :] for line in lines if " r-xp " in line and "/" in line}:
        with contextlib.suppress(OSError):
            Path(name).read_bytes()
