"""The lab's entry point: carry out the order in a run directory, and leave the records there."""

import contextlib
import gc
import os
import traceback
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

from testbed import records
from testbed.errors import RunError
from testbed.lab.backend import Backend
from testbed.lab.controller import Controller
from testbed.lab.experiment import Experiment
from testbed.lab.network import Host, Network, Nodes, Switch
from testbed.lab.services import OpenVSwitch
from testbed.lab.stock import StockQueues
from testbed.lab.switch import SwitchQueues
from testbed.linux import fabric_qdisc
from testbed.plan.model import Plan
from testbed.progress import Progress


class Lab(NamedTuple):
    """A network that is up, with its rules installed."""

    plan: Plan
    network: Network
    ovs: OpenVSwitch
    controller: Controller
    backend: Backend
    warnings: list[str]


def main(directory: Path, scratch: Path) -> None:
    """`scratch` is an empty directory that can hold sockets."""
    with reporting(directory) as progress:
        records.save(directory / records.WORK, _run(directory, scratch, progress))


@contextlib.contextmanager
def reporting(directory: Path) -> Iterator[Progress]:
    """Tells the host of progress, and of a failure."""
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


def _backend(order: records.Order) -> tuple[Backend, list[str]]:
    if not order.module:
        return StockQueues(order.plan), []
    try:
        fabric_qdisc.load(order.module)
    except OSError as error:
        cause = f"the switch qdisc did not load ({error.strerror})"
        if order.needs_module:
            raise RunError(f"{order.needs_module} cannot be honoured: {cause}.") from error
        return StockQueues(order.plan), [f"Stock queues were used, because {cause}."]
    return SwitchQueues(order.plan), []


@contextlib.contextmanager
def built(
    directory: Path, scratch: Path, progress: Progress, nodes: Nodes = (Host, Switch)
) -> Iterator[Lab]:
    order = records.load(directory / records.WORK, records.Order)
    logs = directory / records.LOGS
    with contextlib.ExitStack() as cleanup:
        progress("Starting Open vSwitch and the controller", None)
        ovs = OpenVSwitch(scratch, logs)
        controller = Controller(order.plan, order.controller_python, scratch, logs)
        services = [*ovs.services, controller.service]
        for service in services:
            cleanup.callback(service.stop)

        progress("Building the fabrics", None)
        network = Network(order.plan, ovs, controller, nodes)
        network.staticArp()
        network.start()
        progress("Installing the rules", None)
        controller.wait_for_rules()
        yield Lab(order.plan, network, ovs, controller, *_backend(order))
        for service in services:
            service.check()


def _run(directory: Path, scratch: Path, progress: Progress) -> records.Records:
    with built(directory, scratch, progress) as (plan, network, ovs, controller, backend, warnings):
        for service in (*ovs.services, controller.service) if plan.changes else ():
            service.give_way()
        experiment = Experiment(plan, network, ovs, backend, directory, scratch, progress)
        gc.freeze()  # or every collection during the traffic would walk the whole fabric
        result = experiment.run()
        result.warnings += warnings
        result.versions = {
            "kernel": os.uname().release,
            "openvswitch": ovs.version(),
            "controller": controller.version(),
        }
        return result
