"""Prints the tables of the verbs `run`, `check` and `tabulate`, for `cli.main`."""

import itertools
from collections import defaultdict
from collections.abc import Iterable, Iterator

from testbed.cli.console import results, say, table, warn
from testbed.diagnosis.explanation import explanation, of_part, of_trials
from testbed.planner.outline import Outline
from testbed.planner.phases import Phase
from testbed.results import choices
from testbed.results.directory import Result
from testbed.results.summary import (
    EventSummary,
    Percentiles,
    RuleCount,
    WorkloadDiagnosis,
    WorkloadSummary,
    summary_of,
)
from testbed.scenario.policy import TrafficClass, Treatment
from testbed.scenario.sites import ROLE_BLOCKS
from testbed.support.units import roughly

_MOST_QUEUES = 12
_MOST_ROWS, _MOST_POLICIES = 200, 20


def _ecn(treatment: Treatment) -> str:
    ecn = treatment.ecn
    return f"{ecn.min} to {ecn.max}, {roughly(ecn.probability, '%')}" if ecn else "off"


def _lossless(phase: Phase, class_name: str) -> str:
    """Say whether a class has PFC or credits in the sites, and on the DCIs if that differs."""
    found: dict[bool, dict[str, None]] = {False: {}, True: {}}
    for kind, queues in phase.queues.items():
        for held in (queue.lossless for queue in queues if queue.name == class_name):
            found[bool(kind.dci)]["off" if not held else "credits" if held.credits else "on"] = None
    inside, between = ("/".join(states) for states in found.values())
    return inside if between in ("", inside) else f"{inside}; DCI {between}"


def _marking(entry: TrafficClass) -> str:
    usual, roles = _ecn(entry), {role: _ecn(entry.on(role)) for role in ROLE_BLOCKS}
    others = [f"{role} {ecn}" for role, ecn in roles.items() if ecn != usual]
    between = _ecn(entry.on_dci())
    others += [f"DCI {between}"] * (between != roles["border"])
    return "; ".join([usual, *others])


def _class_rows(phase: Phase) -> Iterator[tuple[object, ...]]:
    known = phase.classes
    marking = {name: _marking(each) for name, each in known.by_name.items()}
    lossless = {name: _lossless(phase, name) for name in known.by_name}
    for name, workload in phase.scenario.senders.items():
        for class_name in known.data_classes[name]:
            treatment = known.by_name[class_name]
            ecn = marking[class_name]
            if not workload.ecn and ecn != "off":
                ecn = "not ECN-capable"
            notes = ["re-marked"] * (class_name != known.class_of[name])
            notes += ["trims"] * any(each.trim for each in treatment.treatments)
            notes += ["pinned"] * bool(treatment.pin)
            shown = f"{class_name} ({', '.join(notes)})" if notes else class_name
            sender = f"{workload.transport}/{workload.cc}"
            sender = "program" if name in phase.scenario.programs else sender
            yield name, sender, known.dscp_of[name], shown, ecn, lossless[class_name]


def _folded(rows: Iterable[tuple[object, ...]]) -> list[tuple[object, ...]]:
    """If the rows are too many to read, make one of all those that differ only in their name."""
    if len(every := list(rows)) <= _MOST_ROWS:
        return every
    names = defaultdict(list)
    for name, *rest in every:
        names[tuple(rest)].append(name)
    return [
        (f"{first} and {len(others):,} more" if others else first, *rest)
        for rest, (first, *others) in names.items()
    ]


def classes(outline: Outline) -> None:
    """Print each workload's DSCP and class, with that class's ECN and PFC, under each policy."""
    starts = sorted(event.at for event in outline.scenario.events if event.policy)
    for number, phase in enumerate(outline.phases[:_MOST_POLICIES]):
        if number:
            say(f"Policy {number}, from {roughly(starts[number - 1], 's')}:")
        table(6, ("Workload", "Sender", "DSCP", "Class", "ECN", "PFC"), _folded(_class_rows(phase)))
    if rest := len(outline.phases[_MOST_POLICIES:]):
        say(f"The other {rest:,} policies were checked, and are not shown.")
    warn(outline.warnings)


def chosen(outline: Outline) -> None:
    """Print what NCCL will choose for each job."""
    told = (
        f"{name}: {sentence}"
        for name, steps in outline.steps.items()
        for sentence in choices.sentences(choices.of(steps))
    )
    for line in itertools.islice(told, _MOST_ROWS):
        say(line)
    if next(told, None):
        say("NCCL's other choices are not shown. `fabriclab plan --json` has them all.")


def scaling(outline: Outline) -> None:
    """Print what a run keeps of a scenario that it scales down, and what it cannot."""
    if summary := outline.scenario.stand_in.summary:
        say("\n".join(["Scaled down:", *(f"  {line}" for line in summary.lines), ""]))


def result(run: Result) -> None:
    """Print a finished run's tables and its diagnosis."""
    summary = summary_of(run)
    table(
        1,
        ("Workload", "Time", "Slowest", "Goodput", "Retransmits", "Timeouts", "CNPs"),
        (
            (
                name,
                roughly(workload.time_s, "s") if workload.completed else "FAILED",
                roughly(workload.slowest_iteration_s, "s"),
                roughly(None if workload.ranks else workload.goodput_bps, "bps"),
                *(
                    "-" if n is None else n
                    for n in (workload.retransmits, workload.timeouts, workload.cnps)
                ),
            )
            for name, workload in summary.workloads.items()
        ),
    )
    details = [
        f"{name}: {line}" for name, entry in summary.workloads.items() for line in _details(entry)
    ]
    if details:
        say("\n".join(details) + "\n")
    _events(summary.events)
    _rules(summary.rules)
    _queues(run)
    _diagnosis(summary.diagnosis)
    for text, flags in of_trials(summary.tried_advice):
        say(text + f"\n  {flags}" * bool(flags) + "\n")
    trust = "Emulator checks passed" if summary.trusted else "NOT TRUSTED"
    data = summary.data_packets
    count = f"{data:,} data packets" if data else f"{summary.packets.sent:,} packets"
    say(
        f"{trust}. It emulated {count} in {summary.wall_s.total:.1f} s "
        f"(seed {summary.seed}, shrink {summary.shrink:g}, dilation {summary.dilation:g}).",
        "green" if summary.trusted else "bold red",
    )
    if summary.shrink > 1:
        counts = "Counts of packets, retransmits, drops, marks and CNPs are as emulated"
        say(f"{counts}: a packet stands for {summary.shrink:g}.")
    for line in summary.confirmation.sentences if summary.confirmation else ():
        say(line)
    results(run.directory)


def _diagnosis(diagnosis: dict[str, WorkloadDiagnosis]) -> None:
    if not diagnosis:
        return
    parts = list(dict.fromkeys(part for entry in diagnosis.values() for part in entry.parts_s))
    rows = (
        (name, *(f"{e.parts_s.get(part, 0) / (e.time_s or 1):.0%}" for part in parts))
        for name, e in diagnosis.items()
    )
    table(1, ("Critical path", *(w[0].upper() + w[1:] for w in map(of_part, parts))), rows)
    for name, entry in diagnosis.items():
        for text, flags in explanation(name, entry):
            say(text + f"\n  {flags}" * bool(flags))
    say("")


def _details(workload: WorkloadSummary) -> Iterator[str]:
    def percentiles(values: Percentiles) -> str:
        return ", ".join(f"{key} {roughly(time_s, 's')}" for key, time_s in values if key != "max")

    yield from choices.sentences(workload.nccl or ())
    if workload.trims:
        yield f"{workload.trims:,} packets were trimmed"
    if not workload.completed:
        return
    crossing = workload.dci_bytes_per_step
    across = f", {roughly(crossing, 'B')} between sites each time" if crossing else ""
    if workload.busbw_Bps is not None:
        yield f"bus bandwidth {workload.busbw_Bps / 1e9:.4g} GB/s{across}"
    if workload.overlap is not None:
        exposed, tokens = workload.exposed_communication_s, workload.tokens_per_s
        speed = f", {tokens:,.0f} tokens/s" if tokens else ""
        yield f"overlap {workload.overlap:.3f}, {roughly(exposed, 's')} exposed{across}{speed}"
    yield from workload.training_sentences
    if workload.recorded_step_s:
        yield f"the recorded step took {roughly(workload.recorded_step_s, 's')}"
    if workload.latency_s:
        yield f"{workload.requests:,} requests, {percentiles(workload.latency_s)}"
    for state, delays in (("idle", workload.idle), ("loaded", workload.loaded)):
        if delays and delays.probes:
            one_way, round_trip = percentiles(delays.one_way_s), percentiles(delays.round_trip_s)
            yield f"{state}, one way {one_way}; round trip {round_trip}"


def _events(events: list[EventSummary]) -> None:
    rows = [
        (
            event.what,
            *(roughly(time_s, "s") for time_s in (event.at_s, event.rerouted_s, event.recovery_s)),
            roughly(event.capacity_left, "%"),
        )
        for event in events
        if event.happened
    ]
    if rows:
        table(1, ("Event", "At", "Rerouted in", "Recovered in", "Capacity left"), rows)


def _rules(rules: list[RuleCount]) -> None:
    what = {
        "edge": "re-marked by edge rule",
        "admitted": "admitted within",
        "blocked": "blocked from",
    }
    rows = [(f"{what[r.kind]} {r.name}", r.policy, r.packets, roughly(r.bytes, "B")) for r in rules]
    if rows:
        table(1, ("The controller's count", "Policy", "Packets", "Bytes"), rows)


def _queues(run: Result) -> None:
    """The DCIs' queues that were used, and any others that dropped, marked or were paused."""
    queues = run.queues
    on_dci = queues["dci"].notna() & (queues["packets"] > 0)
    trims = queues.get("trims", 0)  # older runs lack the column
    shown = queues[on_dci | (queues["drops"] + queues["marks"] + queues["pauses"] + trims > 0)]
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
                f"{row['drops']} + {row['trims']} trimmed" if row.get("trims") else row["drops"],
                row["marks"],
                roughly(row["paused_s"] or None, "s"),
            )
            for _, row in shown.iterrows()
        ),
    )
