"""The host's side of `fabriclab shell`, which `cli.main` calls. The guest's is `lab.shell`."""

import contextlib
import os
import shutil
import sys
from collections.abc import Iterator
from pathlib import Path

from testbed import runner
from testbed.cli import console
from testbed.contract import records
from testbed.contract.plan import Plan
from testbed.engines import choice, terminal
from testbed.engines.base import Engine, memory_for
from testbed.planner import user_code, wall_clock
from testbed.planner.outline import Outline, outline
from testbed.results import directory as run_directory
from testbed.scenario.load import Draft
from testbed.support.errors import RunError
from testbed.support.units import roughly

_MOST_NAMED = 16


def open_prompt(draft: Draft, engine: str, out: Path | None) -> None:
    """Start the scenario's fabric without workloads, and join the terminal to its prompt."""
    scenario = draft.validate()
    with draft.blame():
        written = outline(scenario)
    runner.check_engine(engine)
    if out:
        run_directory.refuse_if_taken(out)
    with draft.blame():
        live, plan = wall_clock.fabric_alone(written)
    mtu = min(port.mtu for port in plan.ports)
    console.say("\n".join(_introduction(written, live, plan, mtu)))
    console.warn([user_code.about_plugins(written.scenario)] if written.scenario.plugins else [])
    console.warn(live.warnings)
    columns, rows = shutil.get_terminal_size()
    term = os.environ.get("TERM", "dumb")
    seat = records.Seat(terminal.is_interactive(), term, (rows, columns), mtu)

    warnings: list[str] = []
    with contextlib.ExitStack() as cleanup:
        directory = run_directory.claim(out, f"{draft.name}-shell")
        (work := directory / records.WORK).mkdir()
        cleanup.callback(shutil.rmtree, work, ignore_errors=True)
        records.save(work, seat)
        memory = memory_for(len(plan.fabric.nodes()), plan.most_bytes_in_flight, plan.deepest_port)

        def launch(engine: Engine, module: Path | None) -> terminal.Line:
            records.save(work, records.Order(plan, sys.executable, module))
            try:
                return cleanup.enter_context(engine.open_prompt(directory, memory, progress))
            except RunError:
                runner.check_module_loaded(work)
                raise

        def start(engine: Engine) -> terminal.Line:
            try:
                return launch(engine, runner.module_for(live.scenario, engine, progress))
            except runner.NoModule as error:
                warnings.append(runner.stock_instead(live, error))
            (work / records.ERROR).unlink(missing_ok=True)
            return launch(engine, None)

        with console.progress() as progress:
            line = choice.first_that_starts(engine, start, progress, warnings)
        console.warn(warnings)
        console.say(f"Commands start in {directory}. Only there can they save files.")
        terminal.relay(line)


def _introduction(written: Outline, live: Outline, plan: Plan, mtu: int) -> Iterator[str]:
    scenario, scale, fabric = written.scenario, live.scale, plan.fabric
    yield (
        f"On the wall clock, rates are divided by {scale.shrink * scale.dilation:,.10g}, delays "
        f"multiplied by {scale.dilation:,.10g}, and buffers and thresholds divided by "
        f"{scale.shrink:,.10g}:"
    )

    def both(value: float, factor: float, unit: str) -> str:
        return f"{roughly(value, unit)} is {roughly(value * factor, unit)}"

    slower = 1 / scale.shrink / scale.dilation
    for name, site in scenario.sites.items():
        yield f"  {name}: a NIC's {both(site.nic, slower, 'bps')}"
    for name, dci in scenario.dci.items():
        port = next(port for port in plan.ports if port.dci == name)
        held = port.pool.size if port.pool else sum(queue.limit or 0 for queue in port.queues)
        yield (
            f"  {name}: a circuit's {both(dci.rate, slower, 'bps')}, its round trip of "
            f"{both(2 * dci.delays_s[0], scale.dilation, 's')}, and its "
            f"{'pool' if port.pool else 'buffer'} of "
            f"{both(scale.to_bytes(held), 1 / scale.shrink, 'B')}"
        )
    yield "This machine's own delays are in all that you measure here. For numbers, use `run`."

    left_out = [f"the workloads ({', '.join(scenario.workloads)})"]
    left_out += [key for key in ("events", "warmup", "stagger") if getattr(scenario, key)]
    left_out += [k for k in ("detection", "pause_watchdog") if k in scenario.model_fields_set]
    asked = scenario.scale
    if "scale" in scenario.model_fields_set and asked != live.scenario.scale:
        left_out.append("the scenario's own scale")
    yield f"Not applied: {', '.join(left_out)}."
    if mtu < plan.mtu:
        yield f"All hosts use an MTU of {mtu}, the smallest of the DCIs."
    classes = live.classes.by_name
    if len(classes) > 1:
        marks = (f"{name} {entry.dscp[0] << 2}" for name, entry in classes.items())
        yield f"To send in a class, set the TOS (ping -Q, iperf3 -S): {', '.join(marks)}."
    for what, nodes in (("Hosts", fabric.hosts()), ("Switches", fabric.switches())):
        pairs = [f"{node} {fabric.label(node)}" for node in nodes[:_MOST_NAMED]]
        yield f"{what}: {', '.join(pairs)}{', ... (see `names`)' * (len(nodes) > _MOST_NAMED)}."
    yield f"Try `h1 ping {fabric.hosts()[-1]}`, `queues live` or `help`. Leave with `exit`."
