"""A training job with all its defaults worked out, in the terms of one rank and one microbatch.

`kinds.training` has `training.costs` make it, and `training.iteration` writes its steps.
"""

from dataclasses import dataclass
from typing import NamedTuple

from testbed.scenario.problems import KeyPath
from testbed.scenario.workloads.program import Tuning
from testbed.scenario.workloads.training.grid import Grid

BYTES_PER_NUMBER = 2
"""The size of an activation, and of a parameter, on the wire."""


class LayerCost(NamedTuple):
    """What one layer costs one rank, for one microbatch."""

    name: str
    forward_s: float
    backward_s: float
    gradient_bytes: tuple[int, int]
    """The size of the rank's dense gradients, and of its experts'."""
    attention_share: float = 0
    """The share of its time that goes to keys and values, which context parallelism overlaps."""
    expert_share: float = 0
    tensor_bytes: tuple[float, ...] = ()
    """The size of each buffer that tensor parallelism gathers and scatters in one pass."""
    context_bytes: float = 0
    """The size of the keys and values that go round the ring of context parallelism."""
    expert_bytes: float = 0
    """The size of the rank's tokens that go to experts, and come back."""
    kept_bytes: float = 0
    """The size of the activations that a GPU keeps for the backward pass."""


@dataclass(frozen=True, kw_only=True)
class TrainingJob:
    """All that the steps of one iteration follow from."""

    grid: Grid
    chunks: list[list[LayerCost]]
    """The layers of each virtual stage."""
    microbatches: int
    activation_bytes: float
    """What one rank passes to the next stage for one microbatch."""
    bucket_bytes: int
    bucket_key: KeyPath
    tuning: Tuning
    overlapped: bool
    as_megatron: bool = False
    """True if sends block a plain pipeline, and buckets are of even size."""
    sharding: str = "none"
    hierarchical: bool = False
    gradient_size: int = BYTES_PER_NUMBER
    recompute: str = "none"
    overlap_tp: bool = False
    sequence_parallel: bool = True
    expert_load: float = 1
    """The tokens of the busiest rank of each group of experts, over the mean."""
    tied_bytes: float = 0
    """The size of the embedding's gradients, if the first stage and the last both hold it."""

    @property
    def calls_in_layers(self) -> bool:
        """True if every layer makes collective calls in every pass."""
        return self.grid.tp * self.grid.cp * self.grid.ep > 1 or self.sharding == "full"
