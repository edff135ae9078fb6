"""Statistics of sampled series."""

import numpy as np
import pandas as pd


def depth_statistics(depth: "pd.Series[float]") -> dict[str, float]:
    """Of a queue's depth, indexed by time. A sample counts for the time that it stands for."""
    if depth.empty:
        return {"p50": 0.0, "p99": 0.0, "max": 0.0}
    values = depth.to_numpy(float)
    weights = np.gradient(depth.index.to_numpy(float)) if len(depth) > 1 else np.ones(1)
    order = np.argsort(values, kind="stable")
    reached = np.cumsum(weights[order])
    p50, p99 = values[order][np.searchsorted(reached, reached[-1] * np.array([0.5, 0.99]))]
    return {"p50": float(p50), "p99": float(p99), "max": float(values.max())}
