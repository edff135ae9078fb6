"""The verb `plan`, which prints the capacity document as tables. `cli.main` registers it."""

from pathlib import Path
from typing import Annotated

import typer

from testbed.capacity.document import (
    BesideRun,
    CapacityDocument,
    Emulation,
    PortBuffers,
    RunCost,
    TierCapacity,
)
from testbed.cli import console
from testbed.cli.console import say, table, warn
from testbed.cli.options import (
    JsonOption,
    PolicyOption,
    ScenarioArgument,
    SetOption,
    parse_overrides,
    without_collecting,
)
from testbed.results import choices
from testbed.support.documents import Document
from testbed.support.units import roughly


def plan(
    scenario: ScenarioArgument,
    runs: Annotated[
        list[Path] | None, typer.Argument(metavar="RUN_DIR", help="Runs to set beside it.")
    ] = None,
    overrides: SetOption = None,
    policy: PolicyOption = None,
    window: Annotated[
        str | None,
        typer.Option(metavar="TIME", help="One round must fit in this. Default: the least time."),
    ] = None,
    as_json: JsonOption = False,
) -> None:
    """Work out a scenario's capacity without running it."""
    from testbed.capacity.planning import plan_capacity  # the other verbs start without numpy

    changes = parse_overrides(overrides)
    with without_collecting():
        document = plan_capacity(scenario, runs or (), set=changes, policy=policy, window=window)
    if as_json:
        console.json(document.to_json())
    else:
        _demand(document)
        _traffic(document.tiers)
        _capacity(document.tiers)
        _ports(document.ports)
        _emulation(document.emulation)
        for run in document.runs:
            _run(run)
    warn(document.warnings)
    warn(f"{run.directory}: {text}" for run in document.runs for text in run.warnings)


def _cells(entry: Document, *keys: str) -> list[str]:
    """These figures, or else all, each in the unit that its key ends with."""
    units = {"bytes": "B", "bps": "bps", "s": "s"}
    shown = keys or type(entry).model_fields
    return [roughly(getattr(entry, key), units[key.rpartition("_")[2]]) for key in shown]


def _demand(document: CapacityDocument) -> None:
    say(f"{document.gpus:,} GPUs. Window: {roughly(document.window_s, 's')}.")
    if document.least_time_s and (bottleneck := document.bottleneck):
        links_s = document.tiers[bottleneck.tier].traffic[bottleneck.direction].least_time_s
        where = f"on {bottleneck.tier} {bottleneck.direction}. Latency, compute"
        if links_s != document.least_time_s:
            where = (
                f"with NCCL's latencies and credits, and {roughly(links_s, 's')} on "
                f"{bottleneck.tier} {bottleneck.direction} alone. Compute"
            )
        say(
            f"One round of every workload takes at least {roughly(document.least_time_s, 's')}, "
            f"{where} and ECMP collisions add to that."
            + " It does not fit in the window."
            * (document.least_time_s > document.window_s)
        )
    for name, entry in document.workloads.items():
        for sentence in choices.sentences(entry.nccl or ()):
            say(f"{name}: {sentence}")
    say("")
    table(
        1,
        ("Workload", "Payload a round", "Needs (payload)", "Least time alone"),
        (
            (name, *_cells(entry, "round_payload_bytes", "needed_payload_bps", "least_time_s"))
            for name, entry in document.workloads.items()
        ),
    )


def _traffic(tiers: dict[str, TierCapacity]) -> None:
    rows = []
    for name, tier in tiers.items():
        for direction, entry in tier.traffic.items():
            classes = entry.classes
            cells = _cells(entry, "payload_bytes", "needed_payload_bps", "needed_line_bps")
            shown = next(iter(classes)) if len(classes) == 1 else "(all)"
            rows.append([name, direction, shown, *cells, f"{entry.spare:.2%}"])
            if len(classes) > 1:
                rows += (["", "", k, *_cells(own, "payload_bytes")] for k, own in classes.items())
    if rows:
        headings = "Tier", "Way", "Class", "Payload", "Needs (payload)", "Needs (line)", "Spare"
        table(3, headings, rows)


def _capacity(tiers: dict[str, TierCapacity]) -> None:
    say("Line rates each way, and what the worst failure of a link or a switch leaves:")
    table(
        1,
        ("Tier", "Capacity", "Bisection", "Oversub.", "Less a link", "Less a switch"),
        (
            (
                name,
                *_cells(tier, "capacity_bps", "bisection_bps"),
                f"{tier.oversubscription:,.2f}:1" if tier.oversubscription else "-",
                *_cells(tier, "after_link_failure_bps", "after_switch_failure_bps"),
            )
            for name, tier in tiers.items()
        ),
    )


def _ports(ports: list[PortBuffers]) -> None:
    say("The buffer that each port has, and settings to try in a run:")
    table(
        1,
        ("Ports", "Rate", "BDP", "Has", "Buffer", "ECN min", "ECN max", "PFC headroom"),
        (
            (
                f"{port.site} {port.role} {port.dci or ''}".strip(),
                *_cells(port, "rate_bps", "bdp_bytes"),
                roughly(port.buffer_bytes, "B") + " pool" * port.shared,
                *_cells(port.suggested),
            )
            for port in ports
        ),
    )


def _emulation(emulation: Emulation) -> None:
    def cost(entry: RunCost) -> str:
        return f"{entry.packets:,} packets or more, roughly {entry.wall_s:,.0f} s after start-up"

    given, best = emulation.as_given, emulation.suggested
    if emulation.auto:
        say("A run scales it down if need be, and fabriclab check says how. With all its GPUs:")
    if not best:
        say(f"It is too large to emulate. {emulation.too_large}")
        return
    if given:
        say(f"Emulating it at its own shrink of {given.shrink:g}: {cost(given)}.")
    else:
        say("It cannot be emulated at its own shrink: fabriclab check says why.")
    say(f"Suggested: --set scale.shrink={best.shrink:g}, {cost(best)}.")
    for text in best.warnings:
        say(f"  {text}")


def _run(run: BesideRun) -> None:
    say(f"\nThe run {run.directory}" + "".join(f"\n  {text}" for text in run.warnings))
    if not run.workloads:
        return
    table(
        1,
        ("Workload", "Planned payload", "Measured", "Least time alone", "Measured"),
        ((name, *_cells(entry)) for name, entry in run.workloads.items()),
    )
    rows = []
    for row in run.tiers:
        planned, measured = row.planned_line_bytes, row.measured_line_bytes
        cells = _cells(row, "planned_line_bytes", "measured_line_bytes")
        change = f"{measured / planned - 1:+.2%}" if planned else "-"
        rows.append((row.tier, row.direction, row.traffic_class, *cells, change))
    table(3, ("Tier", "Way", "Class", "Planned (line)", "Measured", "Difference"), rows)
