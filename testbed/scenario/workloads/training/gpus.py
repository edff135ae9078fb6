"""The GPUs that a training job's `gpu` may name, with the figures of NVIDIA's data sheets.

`training.costs` takes their speed, and `training.memory` their memory.
"""

from typing import NamedTuple


class Accelerator(NamedTuple):
    """One model of GPU."""

    peak_flops: dict[str, float]
    """Its peak for dense arithmetic, in each precision that it has."""
    memory_bytes: float
    memory_bytes_per_s: float


GPUS = {
    "a100": Accelerator({"bf16": 312e12}, 80 * 2**30, 2.039e12),
    "h100": Accelerator({"bf16": 989e12, "fp8": 1979e12}, 80 * 2**30, 3.35e12),
    "h200": Accelerator({"bf16": 989e12, "fp8": 1979e12}, 141 * 2**30, 4.8e12),
    "b200": Accelerator({"bf16": 2250e12, "fp8": 4500e12}, 180 * 2**30, 7.7e12),
    "gb200": Accelerator({"bf16": 2500e12, "fp8": 5000e12}, 186 * 2**30, 8e12),
}


def in_server(preset: str | None) -> str | None:
    """Name the GPU of a site's `server` preset."""
    return next((word for word in (preset or "").split("_") if word in GPUS), None)
