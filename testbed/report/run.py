"""Lays out the report of one run, for `report.draw`."""

from collections.abc import Iterable, Iterator

import pandas as pd

from testbed.diagnosis.explanation import explanation, of_trials
from testbed.report import jobs, timeline, topology
from testbed.report.page import Block, Code, Figure, Page, Section, Table
from testbed.results.directory import SCENARIO, Result
from testbed.results.summary import Summary, WorkloadDiagnosis, summary_of
from testbed.scenario.saved import SavedScenario
from testbed.support import textfile

_QUEUE_COLUMNS = ["port", "class", "rate_bps", "buffer_bytes", "bytes", "utilization"]
_QUEUE_COLUMNS += ["depth_p50_bytes", "depth_p99_bytes", "depth_max_bytes", "drops", "marks"]
_FLOW_COLUMNS = ["flow", "workload", "source", "destination", "cc", "class", "time_s", "bytes"]
_FLOW_COLUMNS += ["goodput_bps", "retransmits", "timeouts", "cnps", "rtt_p99_s"]


def page(run: Result) -> Page:
    """Build a run's page, which only gives the error if the run has no results."""
    title = f"fabriclab run: {run.directory.resolve().name}"
    if "workloads" not in run.summary:
        return Page(title, f"The run has no results. {run.summary['error']}", [])
    summary, scenario = summary_of(run), SavedScenario.read(run.directory / SCENARIO)
    sections = [
        Section("Diagnosis", list(_diagnosis(summary.diagnosis))),
        Section("Advice that was tried", list(_with_flags(of_trials(summary.tried_advice)))),
        Section("Workloads", list(_workloads(summary))),
        Section("Topology", [Figure("topology", topology.chart(run), topology.CAPTION)]),
        Section(
            "Over time",
            [Figure("timeline", timeline.chart(run, summary, scenario), timeline.CAPTION)],
        ),
        Section("Ranks", list(jobs.rank_timelines(run, summary))),
        Section("Distributions", list(jobs.distributions(run, summary, scenario.warmup))),
        Section("Queues and flows", list(_details(run))),
        Section("How it was run", list(_method(run))),
    ]
    return Page(title, _finding(summary), sections, summary.warnings)


def _finding(summary: Summary) -> str:
    if not summary.trusted:
        return f"This run cannot be trusted: {summary.untrusted_because[0]}."
    if summary.status != "ok":
        return f"A workload did not finish. {str(summary.error).splitlines()[0]}"
    sentences = (entry.sentence for entry in summary.diagnosis.values())
    return next(sentences, "Every workload finished.")


def _diagnosis(diagnosis: dict[str, WorkloadDiagnosis]) -> Iterator[Block]:
    if diagnosis:
        caption = "The time along each workload's critical path."
        yield Figure("breakdown", jobs.breakdown(diagnosis), caption)
    for name, entry in diagnosis.items():
        yield from _with_flags(explanation(name, entry))


def _with_flags(paragraphs: Iterable[tuple[str, str]]) -> Iterator[Block]:
    for text, flags in paragraphs:
        yield from (text, Code(flags)) if flags else (text,)


def _workloads(summary: Summary) -> Iterator[Block]:
    keys = ["class", "completed", "time_s", "slowest_iteration_s", "goodput_bps", "overlap"]
    keys += ["retransmits", "timeouts", "cnps", "failure"]
    rows = pd.DataFrame(
        {"workload": name}
        | {key: entry.to_json().get(key) for key in keys}
        | ({"goodput_bps": None} if entry.ranks else {})
        | {"latency_p99_s": entry.latency_s.p99 if entry.latency_s else None}
        for name, entry in summary.workloads.items()
    )
    yield Table("workloads", rows.dropna(axis=1, how="all"))
    for name, entry in summary.workloads.items():
        yield from (f"{name}: {sentence}." for sentence in entry.training_sentences)
    yield from summary.confirmation.sentences if summary.confirmation else ()
    if events := [event for event in summary.events if event.happened]:
        rows = pd.DataFrame(map(dict, events))[["what", "at_s", "rerouted_s", "recovery_s"]]
        rows["capacity_share"] = [event.capacity_left for event in events]
        caption = "Events. On the time axis each is a dashed red line."
        yield Table("events", rows.rename(columns={"what": "event"}), caption)


def _details(run: Result) -> Iterator[Block]:
    used = run.queues[run.queues["packets"] + run.queues["drops"] > 0]
    used = used.sort_values(["drops", "marks", "paused_s", "utilization"], ascending=False)
    yield Table("queues", used[[*_QUEUE_COLUMNS, "paused_s"]], "The queues in use, worst first.")
    flows = run.flows.sort_values(["retransmits", "time_s"], ascending=False)
    yield Table("flows", flows[_FLOW_COLUMNS], "The connections, worst first.")


def _method(run: Result) -> Iterator[Block]:
    yield (
        "Engine {engine}, {queues} queues, {nic_backend} NIC, seed {seed}, shrink {shrink:g}, "
        "dilation {dilation:g}: {data_packets:,} data packets. Bytes, rates and times are in "
        "production units. Packet counts are as emulated."
    ).format_map(dict(summary := summary_of(run)))
    yield from summary.scaling.lines if summary.scaling else ()
    yield Code(textfile.read(run.directory / SCENARIO, 10**8)[:200_000])
