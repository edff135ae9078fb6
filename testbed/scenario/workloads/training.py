"""`kind: training`, and its presets."""

from typing import Annotated, Literal, NamedTuple, Self

from pydantic import BeforeValidator, Field, model_validator

from testbed.scenario.fields import (
    ANY_CASE,
    POSITIVE,
    Count,
    Fraction,
    Keyword,
    Message,
    Model,
    Period,
    whole_number,
)
from testbed.scenario.problems import Problem, suggest
from testbed.scenario.workloads.collectives import Computing, Tuning


class Transformer(NamedTuple):
    parameters: float
    layers: int
    width: int
    tokens: int
    """In one step's batch."""


MODELS = {
    "gpt3_13b": Transformer(13e9, 40, 5120, 2_000_000),
    "gpt3_175b": Transformer(175e9, 96, 12288, 3_200_000),
}
PEAK_FLOPS = {"a100": 312e12, "h100": 989e12}
"""Dense, on 16-bit numbers."""


class Pipeline(Model):
    stages: Annotated[int, Field(ge=2)] = Field(examples=["2"])
    microbatches: Count | None = None
    activations: Message | None = None


class Training(Tuning, Computing):
    kind: Literal["training"]
    model: Keyword | None = None
    gpu: Keyword | None = None
    efficiency: Annotated[Fraction, POSITIVE] | None = None
    layers: Count | None = None
    tokens: Annotated[Count, BeforeValidator(whole_number)] | None = None
    compute_per_layer: Period | None = None
    gradients_per_layer: Message | None = None
    bucket: Message | None = None
    sync: Annotated[Literal["overlapped", "blocking"], ANY_CASE] = "overlapped"
    pipeline: Pipeline | None = None

    @property
    def preset(self) -> Transformer | None:
        return MODELS[self.model] if self.model else None

    @property
    def layer_count(self) -> int:
        return self.layers or MODELS[str(self.model)].layers

    @property
    def tokens_per_step(self) -> int | None:
        return self.tokens or (self.preset.tokens if self.preset else None)

    @model_validator(mode="before")
    @classmethod
    def _gpt_with_a_hyphen(cls, data: dict[str, object]) -> dict[str, object]:
        if not isinstance(name := data.get("model"), str):
            return data
        return data | {"model": name.lower().replace("gpt-3", "gpt3")}

    @model_validator(mode="after")
    def _everything_has_a_source(self) -> Self:
        self.check_algorithm("all_reduce")
        for key, known in (("model", MODELS), ("gpu", PEAK_FLOPS)):
            if (name := getattr(self, key)) not in (None, *known):
                raise Problem((key,), f"there is no preset '{name}'", suggest(name, known))
        if not self.model:
            for key in ("layers", "compute_per_layer", "gradients_per_layer"):
                if getattr(self, key) is None:
                    raise Problem((), f"'{key}' is missing", "Add it, or add model: gpt3_13b.")
            if self.pipeline and not self.pipeline.activations:
                cause = "'activations' is missing"
                raise Problem(("pipeline",), cause, "Add it, or add model: gpt3_13b.")
        if self.compute_per_layer:
            for key in ("gpu", "efficiency"):
                if getattr(self, key) is not None:
                    raise Problem((key,), "compute_per_layer overrides it", "Keep one of the two.")
        elif not self.gpu:
            cause = "nothing says how long compute takes"
            raise Problem((), cause, "Add gpu: h100, or compute_per_layer.")
        if self.pipeline and self.pipeline.stages > self.layer_count:
            cause = f"there are more stages than the {self.layer_count} layers"
            raise Problem(("pipeline", "stages"), cause, "Use fewer stages.")
        return self
