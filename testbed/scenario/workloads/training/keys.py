"""The keys of `kind: training`, and the checks that need nothing else of the scenario.

`kinds.training` is the workload that has them, and `training.costs` works out what they mean.
"""

from pathlib import Path
from typing import Annotated, Any, Literal, NamedTuple, Self

from pydantic import BeforeValidator, Field, PlainValidator, SerializeAsAny, model_validator

from testbed.collectives.registry import Collectives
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
from testbed.scenario.workloads.program import Tuning
from testbed.scenario.workloads.training import models
from testbed.scenario.workloads.training.gpus import GPUS
from testbed.scenario.workloads.training.grid import Parallelism
from testbed.scenario.workloads.training.transformer import Transformer
from testbed.support.errors import InputError

_OF_A_LAYOUT = ("parallel", "sharding", "across", "batch", "sequence", "microbatch")
_OF_A_MODEL: tuple[str, ...] = ("recompute", "overlap_tp", "expert_load", "gradients")
_OF_A_MODEL += ("sequence_parallel", "flash_attention")
_Tokens = Annotated[Count, BeforeValidator(whole_number)]


class RoundModel(NamedTuple):
    """A model as round figures, with its parameters spread evenly over its layers."""

    parameters: float
    layers: int
    width: int
    tokens: int
    """The number of tokens in one training step's batch."""


ROUND_MODELS = {
    "gpt3_13b": RoundModel(13e9, 40, 5120, 2_000_000),
    "gpt3_175b": RoundModel(175e9, 96, 12288, 3_200_000),
}


class Pipeline(Model):
    """Pipeline parallelism: the layers are cut into stages, and the batch into microbatches."""

    stages: Annotated[int, Field(ge=2)] = Field(examples=["2"])
    microbatches: Count | None = None
    activations: Message | None = None


def _model(given: Any) -> str | Transformer:
    """A file is read at once, so that a saved scenario holds the model's shape."""
    if not isinstance(given, str):
        return Transformer.model_validate(given)
    if name := models.named(given):
        return name
    if not (path := Path(given)).exists() and path.suffix.lower() != ".json":
        hint = suggest(path.name.lower(), models.PRESETS)
        cause = f"there is no preset '{path.name}', and no such file"
        raise Problem((), cause, f"{hint} Or give the path of a config.json.")
    try:
        return models.read(path)
    except InputError as error:
        raise ValueError(str(error)) from None


class TrainingKeys(Tuning):
    """A model, the GPUs that train it, and how the work is divided among them."""

    model: Annotated[str | Transformer, PlainValidator(_model), SerializeAsAny()] | None = None
    gpu: Keyword | None = None
    precision: Annotated[Literal["bf16", "fp8"], ANY_CASE] | None = None
    efficiency: Annotated[Fraction, POSITIVE] | None = None
    parallel: Parallelism | None = None
    sharding: Annotated[Literal["none", "optimizer", "full"], ANY_CASE] | None = None
    across: Annotated[Literal["dp", "pp"], ANY_CASE] | None = None
    batch: _Tokens | None = None
    sequence: Count | None = None
    microbatch: Count | None = None
    recompute: Annotated[Literal["none", "selective", "full"], ANY_CASE] | None = None
    overlap_tp: bool | None = None
    sequence_parallel: bool | None = None
    flash_attention: bool | None = None
    expert_load: Annotated[float, Field(ge=1)] | None = None
    gradients: Annotated[Literal["bf16", "fp32"], ANY_CASE] | None = None
    one_site: bool | None = None
    layers: Count | None = None
    tokens: _Tokens | None = None
    compute_per_layer: Period | None = None
    gradients_per_layer: Message | None = None
    bucket: Message | None = None
    sync: Annotated[Literal["overlapped", "blocking"], ANY_CASE] = "overlapped"
    pipeline: Pipeline | None = None

    @property
    def as_megatron(self) -> bool:
        """True unless it is a job of even layers: GPT-3 or no model, and no key of a layout."""
        given = any(getattr(self, key) is not None for key in _OF_A_LAYOUT + _OF_A_MODEL)
        return given or self.model not in (None, *ROUND_MODELS)

    @property
    def round_model(self) -> RoundModel | None:
        """The model of a job of even layers, if it names one."""
        return None if self.as_megatron else ROUND_MODELS.get(str(self.model))

    @property
    def transformer(self) -> Transformer | None:
        """The shape of the model, with the job's own number of layers."""
        shape = models.PRESETS[self.model] if isinstance(self.model, str) else self.model
        return shape.model_copy(update={"layers": self.layers}) if shape and self.layers else shape

    @property
    def layer_count(self) -> int:
        """The number of layers, without the embedding and the output layer."""
        return shape.layers if (shape := self.transformer) else self.layers or 0

    @property
    def parallelism(self) -> Parallelism:
        """The job's `parallel`, with the stages of its `pipeline`."""
        own = self.parallel or Parallelism()
        return own.model_copy(update={"pp": self.pipeline.stages}) if self.pipeline else own

    def is_hierarchical(self, collectives: Collectives) -> bool:
        """Tell whether its data parallelism reduces in each site, and then between the sites."""
        return self.as_megatron and collectives.algorithm("all_reduce", self.algorithm).site_by_site

    @model_validator(mode="after")
    def _everything_has_a_source(self) -> Self:
        if self.gpu is not None and self.gpu not in GPUS:
            raise Problem(("gpu",), f"there is no preset '{self.gpu}'", suggest(self.gpu, GPUS))
        if not self.model:
            self._check_without_a_model()
        for key in ("gpu", "precision", "efficiency", "flash_attention"):
            if self.compute_per_layer and getattr(self, key) is not None:
                raise Problem((key,), "compute_per_layer overrides it", "Keep one of the two.")
        if self.batch and self.tokens:
            raise Problem(("tokens",), "batch already gives the size of a step", "Remove one.")
        own = self.parallelism
        if self.pipeline and self.parallel and self.parallel.pp not in (1, own.pp):
            raise Problem(("pipeline", "stages"), "it differs from parallel.pp", "Remove one.")
        if own.pp * own.vp > self.layer_count + 2 * (own.vp > 1 and bool(self.model)):
            cause = f"there are more stages than the {self.layer_count} layers"
            path = ("pipeline", "stages") if self.pipeline else ("parallel", "pp")
            raise Problem(path, cause, "Use fewer stages.")
        return self

    def _check_without_a_model(self) -> None:
        advice, own = "Add it, or add model: gpt3_13b.", self.parallelism
        for key in ("layers", "compute_per_layer", "gradients_per_layer"):
            if getattr(self, key) is None:
                raise Problem((), f"'{key}' is missing", advice)
        if self.pipeline and not self.pipeline.activations:
            raise Problem(("pipeline",), "'activations' is missing", advice)
        needing = [key for key in _OF_A_MODEL if getattr(self, key) is not None]
        needing += ["parallel"] * (
            own.tp * own.cp * own.ep > 1 or (own.pp > 1 and not self.pipeline)
        )
        if needing:
            raise Problem((needing[0],), "it needs the shape of a model", "Add model: llama3_8b.")

    @model_validator(mode="after")
    def _the_model_divides(self) -> Self:
        if not (shape := self.transformer):
            return self
        own, experts = self.parallelism, shape.experts.count if shape.experts else 1
        for key, degree, count, what in (
            ("tp", own.tp, shape.heads, f"{shape.heads} heads"),
            ("ep", own.ep, experts, f"{experts if shape.experts else 'no'} experts"),
        ):
            if count % degree:
                cause = f"the model has {what} to divide over {degree} ranks"
                raise Problem(("parallel", key), cause, "Change it.")
        most = own.ep * min(1, experts / own.ep / shape.experts.used) if shape.experts else 1
        if self.expert_load and self.expert_load > most:
            cause = f"with ep {own.ep}, a rank can get at most {most:g} times the mean"
            raise Problem(("expert_load",), cause, "Lower it, or raise parallel.ep.")
        if self.overlap_tp and own.tp == 1:
            raise Problem(("overlap_tp",), "it has no effect with tp 1", "Remove it.")
        if self.overlap_tp and self.sequence_parallel is False:
            raise Problem(("overlap_tp",), "it needs sequence_parallel", "Remove one of the two.")
        return self
