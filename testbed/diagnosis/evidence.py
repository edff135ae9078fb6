"""Reads from the samples what a queue or a connection did between two moments.

`diagnosis.parts` and `diagnosis.causes` ask it.
"""

import functools
from collections.abc import Sequence

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from testbed.diagnosis.history import History, own_queue

Span = tuple[int, int]
_Curve = tuple[NDArray[np.float64], NDArray[np.float64]]


class Evidence:
    """The samples of a run's queues and senders, to be queried over any spans of time.

    Between two samples, a running total is taken to grow evenly.
    """

    def __init__(self, history: History, queues: pd.DataFrame, senders: pd.DataFrame) -> None:
        self._history, self._ports = history, history.plan.ports
        self._queues, self._senders = queues, senders
        self._queue_rows = queues.groupby(["port", "queue"]).indices
        self._sender_rows = senders.groupby("flow").indices
        self._starts = {job.name: job.start for job in history.plan.jobs}
        self._queue_curve = functools.cache(self._read_queue)
        self._sender_curve = functools.cache(self._read_sender)

    def gained(self, counter: str, port: int, queue: int, spans: Sequence[Span]) -> float:
        """Give how much a queue's counter grew in these spans.

        The counter is `bytes`, `drops`, `marks` or `paused`, or `depth` for depth times time.
        Trims count as drops, since the payload is lost.
        """
        queue = own_queue(self._ports[port], queue)
        return _gain(self._queue_curve(counter, port, queue), spans)

    def mean(self, counter: str, port: int, queue: int, spans: Sequence[Span]) -> float:
        """Give a counter's gain per nanosecond, such as the share of time paused or mean depth."""
        return self.gained(counter, port, queue, spans) / length(spans)

    def carried(self, port: int, spans: Sequence[Span]) -> float:
        """Give the bytes that a port sent in these spans, in all classes.

        A host's port is not sampled, so its senders' acknowledged bytes are used.
        """
        queues = self._ports[port].queues
        if queues[0].limit is None:
            return sum(self.users(port, spans).values())
        return sum(self.gained("bytes", port, queue, spans) for queue in range(len(queues)))

    def load(self, port: int, spans: Sequence[Span]) -> float:
        """Give the share of a port's rate that it used in these spans."""
        return self.carried(port, spans) * 1e9 / self._ports[port].rate / length(spans)

    def users(self, port: int, spans: Sequence[Span]) -> dict[int, float]:
        """Give the bytes that each stream sent through a port and had acknowledged in the spans."""
        history, found = self._history, {}
        for stream, share in history.streams_on(history.routing(max(e for _, e in spans)))[port]:
            connection, own = history.streams[stream]
            if gained := _gain(self._sender_curve("acknowledged", connection.id), spans):
                relays = connection.hop and own is connection.hop.stream
                found[stream] = gained * share / (1 if relays else len(connection.streams))
        return found

    def window(self, connection: int, time: int) -> float:
        """Give a connection's TCP window at this time, in bytes."""
        return float(np.interp(time, *self._sender_curve("window", connection)))

    def _read_queue(self, counter: str, port: int, queue: int) -> _Curve:
        rows = self._queues.iloc[self._queue_rows.get((port, queue), [])]
        everyones = self._queues["time"].to_numpy()
        earlier = np.searchsorted(everyones, rows["time"].min() if len(rows) else 0) - 1
        start = everyones[earlier] if earlier >= 0 else min(self._starts.values())
        times = np.r_[start, rows["time"]].astype(float)  # it is not sampled until it is used
        values = np.r_[0, rows[counter] + rows["trims"] * (counter == "drops")].astype(float)
        if counter == "depth":
            values = np.r_[0, np.cumsum(np.diff(times) * (values[1:] + values[:-1]) / 2)]
        return times, values

    def _read_sender(self, column: str, connection: int) -> _Curve:
        rows = self._senders.iloc[self._sender_rows.get(connection, [])]
        start = self._starts[self._history.plan.connections[connection].workload]
        return np.r_[start, rows["time"]].astype(float), np.r_[0, rows[column]].astype(float)


def length(spans: Sequence[Span]) -> int:
    """Give the total length of these spans, and at least 1 so that it can be divided by."""
    return max(sum(end - start for start, end in spans), 1)


def _gain(curve: _Curve, spans: Sequence[Span]) -> float:
    at = np.interp(np.array(spans, float), *curve)
    return float((at[:, 1] - at[:, 0]).sum())
