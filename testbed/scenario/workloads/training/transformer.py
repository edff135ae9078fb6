"""A transformer's shape, and the parameters and operations that follow from it.

`training.models` makes one from a preset or a `config.json`, and a scenario may write one out.
"""

from typing import Annotated, NamedTuple, Self

from pydantic import Field, model_validator

from testbed.scenario.fields import Count, Model
from testbed.scenario.problems import Problem

_Number = Annotated[int, Field(ge=0, le=10**12)]


class Experts(Model):
    """The mixture of experts that takes the place of the MLP, except in the `dense_layers`."""

    count: Count = Field(examples=["8"])
    used: Count = Field(examples=["2"])
    mlp: Count = Field(examples=["14336"])
    shared: _Number = 0
    dense_layers: _Number = 0

    @model_validator(mode="after")
    def _enough_to_choose_from(self) -> Self:
        if self.used > self.count:
            raise Problem(("used",), f"there are only {self.count} experts", "Lower it.")
        return self


class LatentAttention(Model):
    """DeepSeek's attention, whose queries and keys pass through projections of low rank."""

    query_rank: Count | None = None
    key_rank: Count = Field(examples=["512"])
    rotary: Count = Field(examples=["64"])
    value_size: Count = Field(examples=["128"])


class LayerShape(NamedTuple):
    """The numbers in one layer, or in the embedding or the output layer, on all ranks together."""

    parameters: int
    """Those that every token meets."""
    expert_parameters: int = 0
    used_expert_parameters: int = 0
    multiplied: int = 0
    """The parameters by which a token is multiplied, at two operations each."""
    kept: int = 0
    """The fewest activations that a token leaves for the backward pass."""


class Transformer(Model):
    """A decoder-only transformer, dense or with experts."""

    layers: Count = Field(examples=["80"])
    width: Count = Field(examples=["8192"])
    heads: Count = Field(examples=["64"])
    kv_heads: Count | None = None
    head_size: Count | None = None
    mlp: Count = Field(examples=["28672"])
    gated: bool = True
    vocabulary: Count = Field(examples=["128256"])
    tied: bool = False
    experts: Experts | None = None
    latent: LatentAttention | None = None
    other_per_layer: _Number = 0
    """The parameters of a layer beyond its matrices and its two norms, such as biases."""
    other: _Number = 0
    """The same outside the layers, such as learned positions."""

    @property
    def query_width(self) -> int:
        """The numbers in a token's queries, over all heads."""
        return self.heads * self._key_size

    @property
    def value_width(self) -> int:
        """The numbers in the output of a token's attention, over all heads."""
        return self.heads * self._value_size

    @property
    def kv_width(self) -> int:
        """The numbers in a token's keys and values together."""
        return (self.kv_heads or self.heads) * (self._key_size + self._value_size)

    @property
    def _key_size(self) -> int:
        own = self.head_size or max(self.width // self.heads, 1)
        return own + (self.latent.rotary if self.latent else 0)

    @property
    def _value_size(self) -> int:
        return self.latent.value_size if self.latent else self._key_size

    @property
    def _attention(self) -> int:
        width, output = self.width, self.value_width * self.width
        if not (latent := self.latent):
            return width * (self.query_width + self.kv_width) + output
        rank = latent.query_rank
        queries = rank * (width + 1 + self.query_width) if rank else width * self.query_width
        expanded = self.heads * (self._key_size - latent.rotary + latent.value_size)
        return queries + width * latent.rotary + latent.key_rank * (width + 1 + expanded) + output

    def has_experts(self, layer: int) -> bool:
        """Tell whether the layer of this number has experts."""
        return bool(self.experts and layer >= self.experts.dense_layers)

    def layer(self, number: int) -> LayerShape:
        """Describe one layer, counted from 0."""
        per_inner, small = (2 + self.gated) * self.width, 2 * self.width + self.other_per_layer
        kept = 2 * self.width + self.query_width + self.kv_width + self.value_width
        if not (self.has_experts(number) and (experts := self.experts)):
            own = self._attention + per_inner * self.mlp
            return LayerShape(own + small, 0, 0, own, kept + (1 + self.gated) * self.mlp)
        each = per_inner * experts.mlp
        own = self._attention + self.width * experts.count + experts.shared * each
        kept += (1 + self.gated) * experts.mlp * (experts.used + experts.shared)
        used = experts.used * each
        return LayerShape(own + small, experts.count * each, used, own + used, kept)

    @property
    def embedding(self) -> LayerShape:
        """The table of the tokens' vectors, which is looked up and not multiplied."""
        return LayerShape(self.vocabulary * self.width + self.other)

    def output(self, *, apart: bool = False) -> LayerShape:
        """Describe the last norm and the logits. If `apart`, it has a copy of a tied table."""
        table = self.vocabulary * self.width
        return LayerShape(self.width + table * (apart or not self.tied), multiplied=table)

    def _total(self, field: str) -> int:
        dense = min(self.experts.dense_layers, self.layers) if self.experts else self.layers
        shapes = self.embedding, self.output(), self.layer(0), self.layer(dense)
        counts = 1, 1, dense, self.layers - dense
        return sum(n * getattr(shape, field) for n, shape in zip(counts, shapes, strict=True))

    @property
    def parameters(self) -> int:
        """The number of all its parameters."""
        return self._total("parameters") + self._total("expert_parameters")

    @property
    def active_parameters(self) -> int:
        """The number of parameters that one token meets."""
        return self._total("parameters") + self._total("used_expert_parameters")

    def attention_operations(self, sequence: int) -> int:
        """Count a token's operations on keys and values in one layer's forward pass.

        As in published utilisations, the masked half of the scores is counted too.
        """
        return 2 * sequence * (self.query_width + self.value_width)

    def operations(self, sequence: int) -> int:
        """Count a token's operations in a training step, without recomputation."""
        attention = self.layers * self.attention_operations(sequence)
        return 3 * (2 * self._total("multiplied") + attention)
