"""Time-weighted percentiles of a queue's depth.

`results.queue_tables`, `results.summarising` and `evidence.claims.hardware` call it.
"""

import numpy as np
import pandas as pd


def from_samples(depth: "pd.Series[float]") -> dict[str, float]:
    """Give the p50, p99 and max of depths that are indexed by time.

    Each sample is weighted by the time that it stands for.
    """
    weights = np.gradient(depth.index.to_numpy(float)) if len(depth) > 1 else np.ones(len(depth))
    return from_histogram(pd.DataFrame({"depth_bytes": depth.to_numpy(float), "time_s": weights}))


def from_histogram(spent: pd.DataFrame) -> dict[str, float]:
    """Give the p50, p99 and max depth from a table of the `time_s` at each `depth_bytes`."""
    if spent.empty:
        return {"p50": 0.0, "p99": 0.0, "max": 0.0}
    p50, p99 = (depth_at(spent, share) for share in (0.5, 0.99))
    return {"p50": p50, "p99": p99, "max": float(spent["depth_bytes"].max())}


def depth_at(spent: pd.DataFrame, share: float) -> float:
    """Give the depth that was not exceeded for this share of the time."""
    values, weights = (spent[column].to_numpy(float) for column in ("depth_bytes", "time_s"))
    order = np.argsort(values, kind="stable")
    reached = np.cumsum(weights[order])
    return float(values[order][np.searchsorted(reached, reached[-1] * share)])
