"""The run directory's tables. docs/results.md describes their columns."""

from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from testbed.plan.model import Plan, Port
from testbed.plan.outline import Outline
from testbed.plan.scale import FRAMING_BYTES
from testbed.records import SERIES, Records
from testbed.results.statistics import depth_statistics


class Tabulator:
    def __init__(self, outline: Outline, plan: Plan, records: Records, work: Path) -> None:
        self._outline, self._plan, self._records, self._work = outline, plan, records, work
        self._scale = plan.scale
        self._warmup_s = outline.scenario.warmup

    def tables(self) -> dict[str, pd.DataFrame]:
        queue_samples, rtts = self._queue_samples(), self._rtts()
        return {
            "flows": self._flows(rtts),
            "iterations": self._iterations(),
            "queues": self._queues(queue_samples),
            "links": self._links(),
            "queue_samples": queue_samples,
            "sender_samples": self._sender_samples(),
            "rtts": rtts,
        }

    def _series(self, name: str) -> pd.DataFrame:
        columns = SERIES[name]
        rows = np.fromfile(self._work / name, np.int64).reshape(-1, len(columns))
        return pd.DataFrame(rows, columns=list(columns))

    def _label(self, node: str) -> str:
        return str(self._plan.fabric.nodeInfo(node)["label"])

    def _port_name(self, port: Port) -> str:
        name = f"{self._label(port.node)}>{self._label(port.peer)}"
        return f"{name} ({port.dci}/{port.circuit})" if port.dci else name

    def _describe(self, port: Port) -> dict[str, Any]:
        sites = (self._plan.fabric.nodeInfo(node)["site"] for node in (port.node, port.peer))
        return {
            "port": self._port_name(port),
            "role": port.role,
            "dci": port.dci,
            "circuit": port.circuit,
            "direction": ">".join(sites) if port.dci else None,
        }

    def _by_flow(self, raw: pd.DataFrame) -> dict[str, Any]:
        workloads = [connection.workload for connection in self._plan.connections]
        return {
            "time_s": self._scale.to_seconds(raw["time"]),
            "workload": pd.Categorical(workloads).take(raw["flow"].to_numpy()),
            "flow": raw["flow"],
        }

    def _rtts(self) -> pd.DataFrame:
        raw = self._series("rtts").sort_values("time", kind="stable", ignore_index=True)
        return pd.DataFrame(self._by_flow(raw) | {"rtt_s": self._scale.to_seconds(raw["rtt"])})

    def _sender_samples(self) -> pd.DataFrame:
        raw = self._series("sender_samples")
        known = raw.where(raw >= 0).astype(float)
        measured = {
            "rate_bps": self._scale.to_bps(known["rate"]),
            "window_bytes": self._scale.to_bytes(known["window"]),
            "acknowledged_bytes": self._scale.to_bytes(known["acknowledged"]),
        }
        return pd.DataFrame(self._by_flow(raw) | measured)

    def _queue_samples(self) -> pd.DataFrame:
        raw, ports = self._series("queue_samples"), self._plan.ports
        classes = [queue.name for queue in ports[0].queues]
        return pd.DataFrame(
            {
                "time_s": self._scale.to_seconds(raw["time"]),
                "port": pd.Categorical(list(map(self._port_name, ports))).take(
                    raw["port"].to_numpy()
                ),
                "class": pd.Categorical(classes).take(raw["queue"].to_numpy()),
                "depth_bytes": self._scale.to_bytes(raw["depth"]),
                "bytes": self._scale.to_bytes(raw["bytes"]),
                "drops": raw["drops"],
                "marks": raw["marks"],
            }
        )

    def _flows(self, rtts: pd.DataFrame) -> pd.DataFrame:
        starts = {job.name: job.start for job in self._plan.jobs}
        rows = []
        for connection in self._plan.connections:
            name, flow = connection.workload, self._records.flows[connection.id]
            workload = self._outline.scenario.workloads[name]
            time_s = self._scale.to_seconds(flow.end - starts[name])
            size = self._scale.to_bytes(flow.delivered_bytes)
            rows.append(
                {
                    "flow": connection.id,
                    "workload": name,
                    "source": self._label(connection.source),
                    "destination": self._label(connection.destination),
                    "transport": workload.transport,
                    "cc": workload.cc,
                    "dscp": connection.transport.dscp,
                    "class": self._outline.classes.class_of[name],
                    "completed": flow.completed,
                    "start_s": workload.start,
                    "time_s": time_s if flow.completed else np.nan,
                    "bytes": size,
                    "goodput_bps": size * 8 / time_s if time_s > 0 else 0.0,
                    "data_packets": flow.data_packets,
                    "retransmits": flow.retransmits,
                    "timeouts": flow.timeouts,
                    "naks": flow.naks,
                    "cnps": flow.cnps,
                }
            )
        flows = pd.DataFrame(rows)
        samples = rtts[rtts["time_s"] >= self._warmup_s].groupby("flow")["rtt_s"]
        for column, quantile in (("min", 0), ("p50", 0.5), ("p99", 0.99), ("max", 1)):
            flows[f"rtt_{column}_s"] = flows["flow"].map(samples.quantile(quantile)).astype(float)
        return flows

    def _iterations(self) -> pd.DataFrame:
        seconds = self._scale.to_seconds
        rows = [
            (name, index, seconds(start), seconds(end - start))
            for name, job in self._records.jobs.items()
            for index, (start, end) in enumerate(job.iterations)
        ]
        types = {"workload": "str", "iteration": "int64", "start_s": "float", "time_s": "float"}
        return pd.DataFrame(rows, columns=list(types)).astype(types)

    def _queues(self, samples: pd.DataFrame) -> pd.DataFrame:
        plan, records, scale = self._plan, self._records, self._scale
        settled = samples[samples["time_s"] >= self._warmup_s].set_index("time_s")
        depths = dict(iter(settled.groupby(["port", "class"], observed=True)["depth_bytes"]))
        window_ns = records.end - max(plan.warmup, min(job.start for job in plan.jobs))
        rows = []
        for index, port in enumerate(plan.ports):
            about, counted = self._describe(port), records.at_end[index]
            for number, (queue, total) in enumerate(zip(port.queues, counted.queues, strict=True)):
                utilization, depth = np.nan, dict.fromkeys(("p50", "p99", "max"), np.nan)
                if records.at_warmup and window_ns > 0:
                    late = counted.since(records.at_warmup[index]).queues[number]
                    on_the_wire = late.bytes + late.packets * FRAMING_BYTES
                    utilization = on_the_wire / (port.rate * window_ns / 1e9)
                    if queue.limit:
                        empty = pd.Series(dtype=float)
                        depth = depth_statistics(depths.get((about["port"], queue.name), empty))
                rows.append(
                    about
                    | {
                        "class": queue.name,
                        "rate_bps": scale.to_bps(port.rate),
                        "buffer_bytes": scale.to_bytes(queue.limit) if queue.limit else np.nan,
                        "packets": total.packets,
                        "bytes": scale.to_bytes(total.bytes),
                        "utilization": utilization,
                        "drops": total.drops,
                        "marks": total.marks,
                    }
                    | {f"depth_{name}_bytes": value for name, value in depth.items()}
                )
        return pd.DataFrame(rows).astype({"circuit": "Int64"})

    def _links(self) -> pd.DataFrame:
        rows = [
            self._describe(port)
            | {
                "from": self._label(port.node),
                "to": self._label(port.peer),
                "sent": sum(queue.packets for queue in counted.queues),
                "queue_drops": sum(queue.drops for queue in counted.queues),
                "waiting": sum(queue.waiting for queue in counted.queues),
                "loss": port.wire.loss,
                "wire_losses": counted.lost,
                "on_the_wire": counted.on_the_wire,
                "delivered": counted.delivered,
            }
            for port, counted in zip(self._plan.ports, self._records.drained, strict=True)
        ]
        return pd.DataFrame(rows).astype({"circuit": "Int64"})
