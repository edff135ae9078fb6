"""Puts findings into words, for `diagnosis.summary`."""

from collections.abc import Mapping
from typing import NamedTuple

from testbed.contract.jobs import Job
from testbed.diagnosis.causes import Finding
from testbed.diagnosis.history import History, own_queue
from testbed.support.units import roughly

_TEXTS = {
    "slow_rank": "rank {rank} ({gpu}), which computed {figure:.2f} times as long as it should",
    "failure": "the event '{event}', felt at {port}",
    "competing_workload": "{rival}, which took {figure:.0%} of the traffic on {port}, {sharing}",
    "timeout": "waiting out {timeouts}, after packets were lost{at}",
    "lossy_link": "the loss of {percent} of the packets on {port}",
    "ecmp_collision": "an ECMP collision: {flows} were hashed to {port}, which carried "
    "{figure:.1f} times its share",
    "shallow_buffer": "a shallow buffer: class '{queue}' on {port} holds {figure:.0%} of a "
    "round trip's bytes, and it overflowed",
    "headroom": "too little PFC headroom: the lossless class '{queue}' dropped packets bound for "
    "{port}",
    "overflow": "overflow: {flows} overran class '{queue}' on {port} and did not slow down in time",
    "flow_control": "flow control, which stopped class '{queue}' on {port} for {figure:.0%} of "
    "the time",
    "early_marking": "rate cuts after ECN marks in class '{queue}' on {port}, which they left only "
    "{figure:.0%} busy",
    "congestion_control": "its congestion control, which held it back on a path with room to spare",
    "window": "its own window, which is too small for the round trip",
    "credits": "waiting for credits: NCCL has {window} under way on a connection each round trip, "
    "and so used {figure:.0%} of what {port} had for it",
    "slow_start": "TCP's window, which was still growing",
    "rate_limit": "the limit on the rate of class '{queue}' on {port}",
    "host_bus": "the server's bus {port}, {busy}",
    "slow_dci": "the DCI's rate: {port} was {busy}",
    "incast": "the receiver's link {port}, {busy}",
    "oversubscription": "an oversubscribed uplink: {port} was {busy}",
}


class Blamed(NamedTuple):
    """Who or what a finding holds responsible."""

    port: str | None
    traffic_class: str | None
    workload: str | None
    rank: int | None


def names(history: History, job: Job, finding: Finding) -> Blamed:
    """Name the port, class, workload and rank of a finding, where it has them."""
    port = None if finding.port is None else history.plan.ports[finding.port]
    ranks = None if finding.stream is None else history.streams[finding.stream][0].ranks
    rank = ranks[0] if ranks else finding.rank
    return Blamed(
        port.name if port else None,
        port.queues[own_queue(port, finding.queue)].name if port else None,
        None if finding.rival is None else history.streams[finding.rival][0].workload,
        None if rank is None else job.original(rank)[0],
    )


def describe(history: History, job: Job, finding: Finding) -> str:
    """Give a finding as a phrase that can follow "the time went to"."""
    known = names(history, job, finding)
    flows = f"{finding.flows} flow{'s' * (finding.flows != 1)}"
    words = known._asdict() | {
        "figure": finding.figure,
        "percent": roughly(finding.figure, "%"),
        "queue": known.traffic_class,
        "rival": known.workload,
        "flows": flows,
        "busy": f"{min(finding.figure, 1):.0%} busy with {flows}",
    }
    if stalls := finding.stalls:
        each = roughly(history.plan.scale.to_seconds(sum(stalls) / len(stalls)), "s")
        words["timeouts"] = (
            f"{len(stalls)} timeouts of {each} on average" if stalls[1:] else f"a timeout of {each}"
        )
        words["at"] = f" on {known.port}" if known.port else ""
    if finding.starved:
        call, ranks = finding.starved.call, finding.starved.ranks
        under_way = min(call.slots, call.lanes * ranks or call.slots)
        words["window"] = roughly(under_way * call.slice_bytes, "B")
    if finding.rank is not None:
        words["gpu"] = "/".join(map(str, job.original(finding.rank)[1]))
    if finding.change is not None:
        words["event"] = " and ".join(history.plan.changes[finding.change].what)
    if finding.rival is not None:
        apart = history.route(finding.rival, history.routing(finding.moment)).queue != finding.queue
        if others := finding.other_rivals:
            words["rival"] = f"{known.workload} and {others} more workload{'s' * (others > 1)}"
        words["sharing"] = (
            "in another class" if apart else f"in the same class '{known.traffic_class}'"
        )
    spread = finding.parts["pauses"] > finding.time / 2 and finding.cause != "flow_control"
    text = _TEXTS[finding.cause].format_map(words) + "; pauses spread back from there" * spread
    return text + _timed_out(history, finding, words)


def _timed_out(history: History, finding: Finding, words: Mapping[str, object]) -> str:
    """Mention the timeouts in a finding of another cause. For TCP only their number is known."""
    if finding.cause == "timeout" or finding.stream is None or not finding.parts["loss_recovery"]:
        return ""
    if finding.stalls:
        return f"; it waited out {words['timeouts']}"
    connection, stream = history.streams[finding.stream]
    count = history.timeouts.get(connection.id, 0) if stream.transport.tcp else 0
    return f"; its connection had {count} timeout{'s' * (count > 1)}" if count else ""
