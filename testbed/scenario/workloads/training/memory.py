"""The least memory that a training job's layout needs on a GPU. `kinds.training` warns of it."""

from testbed.scenario.workloads.training import schedule
from testbed.scenario.workloads.training.job import BYTES_PER_NUMBER, TrainingJob

_ADAM_BYTES = 12  # a master copy and two moments, each of 32 bits


def least_bytes(job: TrainingJob, lump: int) -> tuple[float, float]:
    """Give the model's state and the activations on the GPU that needs most of both together."""
    return max((_of_stage(job, stage, lump) for stage in range(job.grid.pp)), key=sum)


def _of_stage(job: TrainingJob, stage: int, lump: int) -> tuple[float, float]:
    grid = job.grid
    layers = [layer for chunk in job.chunks[stage :: grid.pp] for layer in chunk]
    state_bytes = 0.0
    for kind, holders in enumerate(("dense", "experts")):
        groups = grid.groups(stage, holders)
        shards = len((grid.by_site(groups)[0] if job.hierarchical else groups)[0]) * lump
        each = (BYTES_PER_NUMBER + job.gradient_size) / (shards if job.sharding == "full" else 1)
        each += _ADAM_BYTES / (1 if job.sharding == "none" else shards)
        state_bytes += each * sum(own.gradient_bytes[kind] for own in layers) / job.gradient_size
    under_way = schedule.warm_up(stage, grid.pp, grid.vp, job.microbatches) + 1
    passes = min(under_way, job.microbatches * grid.vp)
    return state_bytes, passes / grid.vp * sum(layer.kept_bytes for layer in layers)
