"""What must be true of any run, whatever its scenario."""

import testbed
from testbed.scenario.load import Draft


def violations(scenario, result):
    """List, in words, what is wrong with a run."""
    checked = Draft(scenario).validate()
    checks = (_ending, _rates, _times, _diagnoses)
    return [text for check in checks for text in check(checked, result, result.summary)]


def _ending(scenario, result, summary):
    if not summary["trusted"]:
        yield f"untrusted: {summary['untrusted_because']}"
    yield from (text for text in summary["warnings"] if "is a bug" in text)
    lost = sum(summary["packets"][key] for key in ("queue_drops", "policer_drops", "wire_losses"))
    for name, entry in summary["workloads"].items():
        excused = lost or "ended before it started" in entry.get("failure", "")
        if not entry["completed"] and not excused:
            yield f"{name} failed, though nothing was lost: {entry['failure']}"


def _rates(scenario, result, summary):
    around = (each for event in summary["events"] for each in event["workloads"].values())
    rates = [rate for each in around for rate in each.values()]
    rates += (entry.get("goodput_bps") for entry in summary["workloads"].values())
    yield from (f"a goodput of {rate}" for rate in rates if rate is not None and rate < 0)

    # A frame that was leaving as the warm-up ended counts in full.
    queues, window_s = result.queues, summary["duration_s"] - scenario.warmup
    frame_s = 8 * (scenario.frame_bytes + 100) * summary["shrink"] / queues["rate_bps"]
    most = 1 + 2 * frame_s / max(window_s, 1e-9)
    for row in queues[(queues["utilization"] < 0) | (queues["utilization"] > most)].itertuples():
        yield f"{row.port} has a utilisation of {row.utilization}"

    rates = queues.groupby("port", observed=True)["rate_bps"].max()
    hosts = result.links.query("role in ('nic', 'gpu')").merge(rates, on="port")
    hosts["line_bps"] = hosts.groupby(["from", "role"], observed=True)["rate_bps"].transform("sum")
    line_bps = result.paths.merge(hosts, on="port").groupby("flow")["line_bps"].max()
    for table, column in ((result.flows, "goodput_bps"), (result.sender_samples, "rate_bps")):
        wrong = (table[column] < 0) | (table[column] > table["flow"].map(line_bps) * (1 + 1e-6))
        for flow, rate in table[wrong][["flow", column]].head(1).to_numpy():
            yield f"flow {flow:g} has a {column} of {rate}, on a line of {line_bps[flow]}"


def _times(scenario, result, summary):
    plan = testbed.plan_capacity(result.directory / "scenario.yaml", result.directory)
    for name, entry in plan["runs"][0]["workloads"].items():
        least_s, took_s = entry["least_time_s"], entry["measured_time_s"]
        if least_s and took_s and took_s < least_s:
            yield f"{name} took {took_s} s, and the plan's least is {least_s} s"


def _diagnoses(scenario, result, summary):
    flows = result.flows.assign(end_s=result.flows["start_s"] + result.flows["time_s"])
    ran = flows.groupby("workload").agg(start_s=("start_s", "min"), end_s=("end_s", "max"))
    for name, entry in summary["diagnosis"].items():
        parts, time_s, findings = entry["parts_s"], entry["time_s"], entry["findings"]
        if abs(sum(parts.values()) - time_s) > 1e-3 * time_s or min(parts.values()) < 0:
            yield f"the parts of {name} are {parts}, of {time_s} s"
        if sum(finding["share"] for finding in findings) > 1 + 1e-3:
            yield f"the findings of {name} add up to more than its time"
        for finding in findings:
            if not (finding["advice"] and finding["set"]):
                yield f"the finding {finding['cause']} of {name} has no advice"
            if rival := finding["workload"]:
                start_s, end_s = ran.loc[rival]
                together_s = min(end_s, entry["start_s"] + time_s) - max(start_s, entry["start_s"])
                if together_s <= 0:
                    yield f"{name} blames {rival}, which was not running"
