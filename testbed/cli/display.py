"""What `run` and `check` print."""

from collections.abc import Iterator
from typing import Any

from testbed.cli.console import results, say, table, warn
from testbed.diagnosis.explanation import explanation
from testbed.planner.outline import Outline
from testbed.planner.phases import Stage
from testbed.results.directory import Result
from testbed.scenario.policy import Treatment
from testbed.support.units import roughly

_MOST_QUEUES = 12
_COUNTS = ("retransmits", "timeouts", "cnps")


def _ecn(treatment: Treatment) -> str:
    ecn = treatment.ecn
    return f"{ecn.min} to {ecn.max}, {roughly(ecn.probability, '%')}" if ecn else "off"


def _lossless(stage: Stage, class_name: str) -> str:
    """In the sites, and on the DCIs if that differs."""
    found: dict[bool, dict[str, None]] = {False: {}, True: {}}
    for kind, queues in stage.queues.items():
        for held in (queue.lossless for queue in queues if queue.name == class_name):
            found[bool(kind.dci)]["off" if not held else "credits" if held.credits else "on"] = None
    inside, between = ("/".join(states) for states in found.values())
    return inside if between in ("", inside) else f"{inside}; DCI {between}"


def _class_rows(stage: Stage) -> Iterator[tuple[object, ...]]:
    known = stage.classes
    for name, workload in stage.scenario.senders.items():
        for class_name in known.data_classes[name]:
            treatment = known.by_name[class_name]
            inside, between = _ecn(treatment), _ecn(treatment.on_dci())
            ecn = inside if inside == between else f"{inside}; DCI {between}"
            if not workload.ecn and ecn != "off":
                ecn = "not ECN-capable"
            notes = ["re-marked"] * (class_name != known.class_of[name])
            notes += ["pinned"] * bool(treatment.pin)
            shown = f"{class_name} ({', '.join(notes)})" if notes else class_name
            sender = f"{workload.transport}/{workload.cc}"
            sender = "program" if name in stage.scenario.commands else sender
            yield name, sender, known.dscp_of[name], shown, ecn, _lossless(stage, class_name)


def classes(outline: Outline) -> None:
    """Where each workload's packets go, and what may happen to them there."""
    starts = sorted(event.at for event in outline.scenario.events if event.policy)
    for number, stage in enumerate(outline.stages):
        if number:
            say(f"Policy {number}, from {roughly(starts[number - 1], 's')}:")
        table(6, ("Workload", "Sender", "DSCP", "Class", "ECN", "PFC"), _class_rows(stage))
    warn(outline.warnings)


def result(run: Result) -> None:
    summary = run.summary
    table(
        1,
        ("Workload", "Time", "Slowest", "Goodput", "Retransmits", "Timeouts", "CNPs"),
        (
            (
                name,
                roughly(workload["time_s"], "s") if workload["completed"] else "FAILED",
                roughly(workload.get("slowest_iteration_s"), "s"),
                roughly(None if "ranks" in workload else workload["goodput_bps"], "bps"),
                *("-" if workload[count] is None else workload[count] for count in _COUNTS),
            )
            for name, workload in summary["workloads"].items()
        ),
    )
    details = [
        f"{name}: {line}"
        for name, entry in summary["workloads"].items()
        for line in _details(entry)
    ]
    if details:
        say("\n".join(details) + "\n")
    _events(summary["events"])
    _rules(summary["rules"])
    _queues(run)
    _diagnosis(summary["diagnosis"])
    trust = "Trusted" if summary["trusted"] else "NOT TRUSTED"
    data = summary["data_packets"]
    count = f"{data:,} data packets" if data else f"{summary['packets']['sent']:,} packets"
    say(
        f"{trust}. {count} in {summary['wall_s']['total']:.1f} s "
        + "(seed {seed}, shrink {shrink:g}, dilation {dilation:g}).".format_map(summary),
        "green" if summary["trusted"] else "bold red",
    )
    results(run.directory)


def _diagnosis(diagnosis: dict[str, Any]) -> None:
    if not diagnosis:
        return
    parts = list(next(iter(diagnosis.values()))["parts_s"])
    rows = (
        (name, *(f"{e['parts_s'][part] / (e['time_s'] or 1):.0%}" for part in parts))
        for name, e in diagnosis.items()
    )
    table(1, ("Critical path", *(part.replace("_", " ").capitalize() for part in parts)), rows)
    for name, entry in diagnosis.items():
        for text, flags in explanation(name, entry):
            say(text + f"\n  {flags}" * bool(flags))
    say("")


def _details(workload: dict[str, Any]) -> Iterator[str]:
    def percentiles(values: dict[str, float]) -> str:
        return ", ".join(f"{key} {roughly(values[key], 's')}" for key in ("p50", "p95", "p99"))

    if not workload["completed"]:
        return
    crossing = workload.get("dci_bytes_per_step")
    across = f", {roughly(crossing, 'B')} between sites each time" if crossing else ""
    if "busbw_Bps" in workload:
        yield f"bus bandwidth {workload['busbw_Bps'] / 1e9:.4g} GB/s{across}"
    if "overlap" in workload:
        exposed, tokens = workload["exposed_communication_s"], workload.get("tokens_per_s")
        speed = f", {tokens:,.0f} tokens/s" if tokens else ""
        yield f"overlap {workload['overlap']:.3f}, {roughly(exposed, 's')} exposed{across}{speed}"
    if "latency_s" in workload:
        yield f"{workload['requests']:,} requests, {percentiles(workload['latency_s'])}"
    for state in ("idle", "loaded"):
        if workload.get(state, {}).get("probes"):
            one_way, round_trip = (workload[state][key] for key in ("one_way_s", "round_trip_s"))
            yield f"{state}, one way {percentiles(one_way)}; round trip {percentiles(round_trip)}"


def _events(events: list[dict[str, Any]]) -> None:
    rows = [
        (
            event["what"],
            *(roughly(event[key], "s") for key in ("at_s", "rerouted_s", "recovery_s")),
            roughly(event["capacity_left"], "%"),
        )
        for event in events
        if event["happened"]
    ]
    if rows:
        table(1, ("Event", "At", "Rerouted in", "Recovered in", "Capacity left"), rows)


def _rules(rules: list[dict[str, Any]]) -> None:
    what = {
        "edge": "re-marked by edge rule",
        "admitted": "admitted within",
        "blocked": "blocked from",
    }
    rows = [
        (f"{what[r['kind']]} {r['name']}", r["policy"], r["packets"], roughly(r["bytes"], "B"))
        for r in rules
    ]
    if rows:
        table(1, ("The controller's count", "Policy", "Packets", "Bytes"), rows)


def _queues(run: Result) -> None:
    """The DCIs' queues that were used, and any others that dropped, marked or were paused."""
    queues = run.queues
    on_dci = queues["dci"].notna() & (queues["packets"] > 0)
    shown = queues[on_dci | (queues["drops"] + queues["marks"] + queues["pauses"] > 0)]
    shown = shown.sort_values(["drops", "marks", "paused_s", "bytes"], ascending=False).head(
        _MOST_QUEUES
    )
    if shown.empty:
        return
    table(
        2,
        ("Queue", "Class", "Load", "Median", "Peak", "Drops", "Marks", "Paused"),
        (
            (
                f"{row['dci']}/{row['circuit']} {row['direction']}"
                if row["role"] == "dci"
                else row["port"],
                row["class"],
                roughly(round(row["utilization"], 3), "%"),
                roughly(row["depth_p50_bytes"], "B"),
                roughly(row["depth_max_bytes"], "B"),
                row["drops"],
                row["marks"],
                roughly(row["paused_s"] or None, "s"),
            )
            for _, row in shown.iterrows()
        ),
    )
