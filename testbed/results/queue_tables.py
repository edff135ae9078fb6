"""Builds the tables about ports and their queues, for `results.tables`.

docs/results.md describes their columns.
"""

from collections.abc import Callable
from typing import Any

import numpy as np
import pandas as pd

from testbed.contract.plan import Plan
from testbed.contract.ports import Port
from testbed.contract.records import Records
from testbed.results import statistics
from testbed.scenario.model import Scenario

_DEPTHS = ("p50", "p99", "max")


class QueueTabulator:
    """The builder of the tables `queues`, `links`, `queue_samples` and `queue_depths`."""

    def __init__(
        self,
        scenario: Scenario,
        plan: Plan,
        records: Records,
        series: Callable[[str], pd.DataFrame],
    ) -> None:
        self._scenario, self._plan, self._records, self._series = scenario, plan, records, series
        self._scale = plan.scale
        self._bytes_each = np.array([plan.scale.on(port.dci).to_bytes(1.0) for port in plan.ports])

    def tables(self) -> dict[str, pd.DataFrame]:
        samples, depths = self._samples(), self._depths()
        if self._records.backend == "stock":
            settled = samples[samples["time_s"] >= self._scenario.warmup]
            groups = settled.set_index("time_s").groupby(["port", "class"], observed=True)
            known = {key: statistics.from_samples(rows["depth_bytes"]) for key, rows in groups}
        else:
            groups = depths.groupby(["port", "class"], observed=True)
            known = {key: statistics.from_histogram(rows) for key, rows in groups}
        tables = {"queues": self._queues(known), "links": self._links()}
        return tables | {"queue_samples": samples, "queue_depths": depths}

    def _by_queue(self, raw: pd.DataFrame) -> dict[str, Any]:
        ports, classes = [port.name for port in self._plan.ports], list(self._plan.queue_names)
        return {
            "port": pd.Categorical(ports).take(raw["port"].to_numpy()),
            "class": pd.Categorical(classes).take(raw["queue"].to_numpy(), allow_fill=True),
            "depth_bytes": raw["depth"] * self._bytes_each[raw["port"]],
        }

    def _samples(self) -> pd.DataFrame:
        raw, scale = self._series("queue_samples"), self._scale
        each = self._bytes_each[raw["port"]]
        measured = {
            "peak_bytes": raw["peak"].where(raw["peak"] >= 0) * each,
            "bytes": raw["bytes"] * each,
            "drops": raw["drops"],
            "marks": raw["marks"],
            "trims": raw["trims"],
            "paused_s": scale.to_seconds(raw["paused"]),
        }
        return pd.DataFrame(
            {"time_s": scale.to_seconds(raw["time"])} | self._by_queue(raw) | measured
        )

    def _depths(self) -> pd.DataFrame:
        raw = self._series("queue_depths")
        used = raw[raw.groupby(["port", "queue"])["depth"].transform("max") > 0]
        used = used.reset_index(drop=True)
        return pd.DataFrame(self._by_queue(used) | {"time_s": self._scale.to_seconds(used["time"])})

    def _queues(self, depths: dict[Any, dict[str, float]]) -> pd.DataFrame:
        plan, records = self._plan, self._records
        window_ns = records.end - max(plan.warmup, min(job.start for job in plan.jobs))
        rows = []
        for index, port in enumerate(plan.ports):
            scale = self._scale.on(port.dci)
            for number, queue in enumerate(port.queues):
                total = records.at_end[index].queues[number]
                utilization, depth = np.nan, dict.fromkeys(_DEPTHS, np.nan)
                if records.at_warmup and window_ns > 0:
                    late = total.since(records.at_warmup[index].queues[number])
                    on_the_wire = late.bytes + late.packets * port.overhead
                    utilization = on_the_wire / (port.rate * window_ns / 1e9)
                    if queue.limit:
                        depth = depths.get((port.name, queue.name), dict.fromkeys(_DEPTHS, 0.0))
                counts = ("packets", "drops", "threshold_drops", "pool_drops", "headroom_drops")
                rows.append(
                    _describe(port)
                    | {
                        "class": queue.name,
                        "rate_bps": scale.to_bps(port.rate),
                        "buffer_bytes": scale.to_bytes(queue.limit) if queue.limit else np.nan,
                        "pool_bytes": scale.to_bytes(port.pool.size) if port.pool else np.nan,
                        "bytes": scale.to_bytes(total.bytes),
                        "utilization": utilization,
                    }
                    | {
                        name: getattr(total, name)
                        for name in (*counts, "wred_drops", "marks", "trims")
                    }
                    | {f"depth_{name}_bytes": value for name, value in depth.items()}
                    | self._flow_control(index, number)
                )
        return pd.DataFrame(rows).astype({"circuit": "Int64"})

    def _flow_control(self, index: int, number: int) -> dict[str, Any]:
        """The headroom that a queue's packets use is at the far end of its link."""
        scale, counted = self._scale.on(self._plan.ports[index].dci), self._records.at_end
        far = index ^ 1 if self._plan.ports[index].queues[number].lossless else index
        held, own = self._plan.ports[far].queues[number].lossless, counted[index].queues[number]
        return {
            "flow_control": held and ("credits" if held.credits else "pfc"),
            "pauses": own.pauses,
            "paused_s": scale.to_seconds(own.paused),
            "longest_pause_s": scale.to_seconds(own.longest_pause),
            "headroom_bytes": scale.to_bytes(held.headroom if held else 0),
            "headroom_peak_bytes": scale.to_bytes(counted[far].queues[number].headroom_peak),
            "headroom_overflows": counted[far].queues[number].overflows,
        }

    def _worst_loss(self, index: int) -> float:
        wire, changes = self._plan.ports[index].wire, self._plan.changes
        later = (change.conditions[index].loss for change in changes if index in change.conditions)
        return float(max([wire.loss if wire else 0, *later]))

    def _links(self) -> pd.DataFrame:
        rows = [
            _describe(port)
            | {
                "from": port.label,
                "to": port.peer_label,
                "bus": port.bus,
                "sent": sum(queue.packets for queue in counted.queues),
                "queue_drops": sum(queue.drops for queue in counted.queues),
                "trims": sum(queue.trims for queue in counted.queues),
                "waiting": sum(queue.waiting for queue in counted.queues),
                "policer_drops": counted.policed,
                "loss": self._worst_loss(index),
                "wire_losses": counted.lost,
                "on_the_wire": counted.on_the_wire,
                "delivered": counted.delivered,
            }
            for index, (port, counted) in enumerate(
                zip(self._plan.ports, self._records.drained, strict=True)
            )
        ]
        return pd.DataFrame(rows).astype({"circuit": "Int64"})


def _describe(port: Port) -> dict[str, Any]:
    sites = (label.partition("/")[0] for label in (port.label, port.peer_label))
    return {
        "port": port.name,
        "role": port.role,
        "dci": port.dci,
        "circuit": port.circuit,
        "direction": ">".join(sites) if port.dci else None,
    }
