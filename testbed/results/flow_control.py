"""Summarises a run's drops, pauses, pause storms and deadlocks, for `results.summarising`."""

import networkx as nx
import pandas as pd

from testbed.contract.plan import Plan
from testbed.contract.records import Records
from testbed.results.summary import Deadlock, DropsByCause, FlowControlSummary, PauseStorm
from testbed.scenario.model import Scenario
from testbed.support.units import roughly

_CAUSES = ("threshold", "pool", "headroom", "wred")
_SHORTEST_STORM_S, _ROUND_TRIPS_IN_A_STORM = 1e-3, 20


def summarise(
    scenario: Scenario, plan: Plan, records: Records, queues: pd.DataFrame, warnings: list[str]
) -> tuple[DropsByCause, FlowControlSummary]:
    """Count drops by cause and pauses. Headroom drops, storms and deadlocks add to `warnings`."""
    causes = {cause: queues[f"{cause}_drops"].sum() for cause in _CAUSES}
    causes = {"limit": queues["drops"].sum() - sum(causes.values()), **causes}
    overflowing = queues[queues["headroom_overflows"] > 0]
    if not overflowing.empty:
        worst = overflowing.sort_values("headroom_overflows").iloc[-1]
        warnings.append(
            f"{causes['headroom']} packets were lost for lack of PFC headroom, most of them in "
            f"class '{worst['class']}' at the end of {worst['port']}, which has "
            f"{roughly(worst['headroom_bytes'], 'B')}."
        )

    deadlocks = _deadlocks(plan, records)
    warnings += (
        f"Deadlock in class '{found.traffic_class}': each of {', '.join(found.ports)} waits for "
        "the next."
        for found in deadlocks
    )
    storms = queues[queues["longest_pause_s"] >= _watchdog_s(scenario)]
    storms = storms.sort_values("longest_pause_s", ascending=False, kind="stable")
    if not storms.empty:
        worst = storms.iloc[0]
        warnings.append(
            f"Pause storm: class '{worst['class']}' of {worst['port']} could not send for "
            f"{roughly(worst['longest_pause_s'], 's')} on end."
            + (f" {len(storms)} queues passed the watchdog's time." if len(storms) > 1 else "")
        )
    rows = storms[["port", "class", "longest_pause_s"]].to_dict("records")
    return DropsByCause.model_validate(causes), FlowControlSummary(
        pauses=queues["pauses"].sum(),
        storms=list(map(PauseStorm.model_validate, rows)),
        deadlocks=deadlocks,
    )


def _watchdog_s(scenario: Scenario) -> float:
    """An ordinary pause on a long link lasts a few of its round trips."""
    longest_s = max((2 * max(dci.delays_s) for dci in scenario.dci.values()), default=0)
    return scenario.pause_watchdog or max(_SHORTEST_STORM_S, _ROUND_TRIPS_IN_A_STORM * longest_s)


def _deadlocks(plan: Plan, records: Records) -> list[Deadlock]:
    """Packets that are still queued when all else has drained can only be waiting in a circle."""
    found = []
    for number in range(max(len(port.queues) for port in plan.ports)):
        graph: nx.DiGraph[str] = nx.DiGraph()
        for port, counted in zip(plan.ports, records.drained, strict=True):
            if (
                port.queues[number:]
                and port.queues[number].lossless
                and counted.queues[number].waiting
            ):
                graph.add_edge(port.label, port.peer_label, port=port)
        if records.still and not nx.is_directed_acyclic_graph(graph):
            circle = [graph.edges[one, other]["port"] for one, other, *_ in nx.find_cycle(graph)]
            names = [port.name for port in circle]
            found.append(Deadlock(traffic_class=circle[0].queues[number].name, ports=names))
    return found
