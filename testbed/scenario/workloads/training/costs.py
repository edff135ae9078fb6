"""Working out a training job from its keys: its batch, and what each layer costs a rank.

`kinds.training` asks `Costs` for the job and for its figures.
"""

import itertools
from functools import cached_property

from testbed.collectives.algorithm import part
from testbed.scenario.problems import KeyPath, Problem
from testbed.scenario.workloads.base import Context
from testbed.scenario.workloads.program import Tuning
from testbed.scenario.workloads.training import gpus, unfused
from testbed.scenario.workloads.training.grid import Grid
from testbed.scenario.workloads.training.job import BYTES_PER_NUMBER, LayerCost, TrainingJob
from testbed.scenario.workloads.training.keys import TrainingKeys
from testbed.scenario.workloads.training.transformer import LayerShape, Transformer

_FLOPS_PER_PARAMETER_AND_TOKEN = 6
_FORWARD_SHARE = 1 / 3
_DEFAULT_SEQUENCE = 4096
_MOST_LAYERS, _MOST_PASSES = 100_000, 200_000
_BUCKET_PARAMETERS, _BUCKET_PARAMETERS_A_REPLICA = 40_000_000, 1_000_000


class Costs:
    """The figures of one training job in its scenario. Any of them may raise a Problem."""

    def __init__(self, keys: TrainingKeys, context: Context) -> None:
        self._keys, self._context = keys, context
        if keys.pipeline and len(context.gpus) % keys.pipeline.stages:
            cause = f"{len(context.gpus)} ranks do not divide into {keys.pipeline.stages} stages"
            raise self._problem(("pipeline", "stages"), cause, "Change one of the two.")
        self.grid = Grid(context, keys.parallelism, keys.across)
        self._sites = [context.sites[name] for name in {gpu.site: 0 for gpu in context.gpus}]
        self._shape = keys.transformer if keys.as_megatron else None
        self._sequence = keys.sequence or _DEFAULT_SEQUENCE
        self._gradient_size = 4 if keys.gradients == "fp32" else BYTES_PER_NUMBER

    def _problem(self, key: KeyPath, cause: str, advice: str) -> Problem:
        return Problem((*self._context.path, *key), cause, advice)

    @cached_property
    def gpu(self) -> str | None:
        """The job's GPU: its own key, or else the slowest of its sites' server presets."""
        own = [gpus.in_server(site.server) for site in self._sites]
        slowest = None if None in own else next(name for name in gpus.GPUS if name in own)
        return self._keys.gpu or slowest

    @cached_property
    def peak_flops(self) -> float:
        """The peak rate of one GPU in the job's precision."""
        if not self.gpu:
            cause = "nothing says how long compute takes"
            raise self._problem((), cause, "Add gpu: h100, or compute_per_layer.")
        peaks, precision = gpus.GPUS[self.gpu].peak_flops, self._keys.precision or "bf16"
        if precision not in peaks:
            raise self._problem(("precision",), f"the {self.gpu} has no {precision}", "Use bf16.")
        return peaks[precision]

    @cached_property
    def lump(self) -> int:
        """The number of replicas that each rank stands for."""
        if len(lumps := {site.gpus_per_rank for site in self._sites}) > 1:
            raise self._problem((), "its sites differ in gpus_per_rank", "Make them the same.")
        return lumps.pop()

    @cached_property
    def microbatches(self) -> int:
        """The number of microbatches that each replica takes in a step."""
        keys = self._keys
        given = keys.pipeline.microbatches if keys.pipeline else None
        if not (keys.as_megatron and (keys.batch or keys.tokens)):
            return given or self.grid.pp
        key, sequences = "batch" if keys.batch else "tokens", keys.batch
        sequences = sequences or max(round((keys.tokens or 0) / self._sequence), 1)
        replicas, each = self.grid.dp * self.lump, keys.microbatch or 1
        if sequences % (replicas * each):
            cause = (
                f"{sequences} sequences do not divide over {replicas} replicas in microbatches "
                f"of {each}"
            )
            unit = replicas * each * (1 if keys.batch else self._sequence)
            raise self._problem((key,), cause, f"Make it a multiple of {unit}.")
        if given not in (None, count := sequences // (replicas * each)):
            raise self._problem(("pipeline", "microbatches"), f"{key} makes {count}", "Remove it.")
        return count

    @property
    def _tokens_a_pass(self) -> int:
        return (self._keys.microbatch or 1) * self._sequence * self.lump

    @property
    def tokens(self) -> int | None:
        """The number of tokens in a step, if that is known."""
        keys, model = self._keys, self._keys.round_model
        if keys.as_megatron and (keys.model or keys.batch):
            return self._tokens_a_pass * self.microbatches * self.grid.dp
        return keys.tokens or (model.tokens if model else None)

    @property
    def parameters(self) -> tuple[int, int] | None:
        """The number of the model's parameters, and of those that a token meets."""
        if model := self._keys.round_model:
            count = round(model.parameters / model.layers * self._keys.layer_count)
            return count, count
        return (self._shape.parameters, self._shape.active_parameters) if self._shape else None

    @property
    def operations(self) -> float | None:
        """The operations of a step, without recomputation, if they decide its compute time."""
        if self._keys.compute_per_layer or not (self.tokens and self.parameters):
            return None
        if self._shape:
            return self._shape.operations(self._sequence) * self.tokens
        return _FLOPS_PER_PARAMETER_AND_TOKEN * self.parameters[0] * self.tokens

    @cached_property
    def job(self) -> TrainingJob:
        """The job in the terms of one rank and one microbatch."""
        keys, grid, shape = self._keys, self.grid, self._shape
        self._check_length()
        hierarchical = keys.is_hierarchical(self._context.collectives)
        own = {"algorithm": None if hierarchical else keys.algorithm, "channels": keys.channels}
        tied = shape and shape.tied and grid.pp > 1 and not keys.gradients_per_layer
        return TrainingJob(
            grid=grid,
            chunks=self._chunks(shape) if shape else self._even_chunks(),
            microbatches=self.microbatches,
            activation_bytes=self._activation_bytes() if grid.pp > 1 else 0,
            bucket_bytes=self._bucket_bytes,
            bucket_key=("bucket" if keys.bucket or shape else "gradients_per_layer",),
            tuning=Tuning.model_validate(own).model_copy(update={"chunk": keys.chunk}),
            overlapped=keys.sync == "overlapped",
            as_megatron=keys.as_megatron,
            sharding=keys.sharding or "none",
            hierarchical=hierarchical,
            gradient_size=self._gradient_size,
            recompute=keys.recompute or "none",
            overlap_tp=bool(keys.overlap_tp),
            sequence_parallel=keys.sequence_parallel is not False,
            expert_load=keys.expert_load or 1,
            tied_bytes=self._gradients(shape.embedding)[0] if shape and tied else 0,
        )

    def _check_length(self) -> None:
        keys, grid = self._keys, self.grid
        size_bytes = self._even_gradient_bytes or sum(self._gradients(self._first_shape))
        passes = 2 * grid.pp * grid.vp * self.microbatches
        by_batch: KeyPath = ("batch",) if keys.as_megatron else ("pipeline", "microbatches")
        for count, most, key in (
            (keys.layer_count * size_bytes / self._bucket_bytes, _MOST_LAYERS, ("bucket",)),
            (keys.layer_count, _MOST_LAYERS, ("layers",)),
            (passes, _MOST_PASSES, by_batch),
        ):
            if count > most:
                cause = f"it makes more than {most} steps in an iteration"
                raise self._problem(key, cause, "Use fewer and larger ones.")
        if grid.vp > 1 and self.microbatches % grid.pp:
            cause = f"interleaving needs a multiple of {grid.pp} microbatches"
            raise self._problem(by_batch, f"{cause}, not {self.microbatches}", "Change it.")
        if self._sequence % grid.cp:
            cause = f"it does not divide over the {grid.cp} ranks of cp"
            raise self._problem(("sequence",), cause, "Change one of the two.")

    @property
    def _first_shape(self) -> LayerShape:
        return self._shape.layer(self._shape.layers - 1) if self._shape else LayerShape(0)

    @property
    def _even_gradient_bytes(self) -> int | None:
        """The size of each layer's gradients, unless that follows from the model's shape."""
        if given := self._keys.gradients_per_layer:
            return max(1, round(self._context.in_bytes(given)))
        model = self._keys.round_model
        return model and round(model.parameters / model.layers * BYTES_PER_NUMBER)

    @property
    def _bucket_bytes(self) -> int:
        if given := self._keys.bucket:
            return max(1, round(self._context.in_bytes(given)))
        replicas = self.grid.dp * self.grid.cp * self.lump if self._shape else 0
        parameters = max(_BUCKET_PARAMETERS, _BUCKET_PARAMETERS_A_REPLICA * replicas)
        return self._even_gradient_bytes or parameters * self._gradient_size

    def _activation_bytes(self) -> float:
        keys, grid = self._keys, self.grid
        if keys.pipeline and keys.pipeline.activations:
            return self._context.in_bytes(keys.pipeline.activations)
        if self._shape:
            return self._tokens_a_pass / (grid.tp * grid.cp) * self._shape.width * BYTES_PER_NUMBER
        assert keys.round_model
        own_tokens = (self.tokens or 0) / self.microbatches / grid.dp
        return own_tokens * keys.round_model.width * BYTES_PER_NUMBER

    def _even_chunks(self) -> list[list[LayerCost]]:
        """Give layers that are all alike. Later stages take any that are left over."""
        keys, count, chunks = self._keys, self.grid.pp * self.grid.vp, []
        for chunk in range(count):
            layer_s = keys.compute_per_layer or self._even_layer_s(chunk)
            forward_s, backward_s = self._split(layer_s)
            sizes = self._even_gradient_bytes or 0, 0
            own = range(*part((0, keys.layer_count), chunk, count))
            chunks.append([LayerCost(f"layer {n}", forward_s, backward_s, sizes) for n in own])
        return chunks

    def _split(self, layer_s: float) -> tuple[float, float]:
        """Divide a layer's time in a whole step over the microbatches, forward and backward."""
        each_s = layer_s / self.microbatches
        return each_s * _FORWARD_SHARE, each_s * (1 - _FORWARD_SHARE)

    def _even_layer_s(self, stage: int) -> float:
        context, model = self._context, self._keys.round_model
        assert model
        sites = (context.gpus[rank].site for rank in self.grid.stages[stage])
        count = sum(context.sites[site].gpus_per_rank for site in sites)
        flops = _FLOPS_PER_PARAMETER_AND_TOKEN * model.parameters / model.layers
        return flops * (self.tokens or 0) / (count * self.peak_flops * (self._keys.efficiency or 1))

    def _chunks(self, shape: Transformer) -> list[list[LayerCost]]:
        """Deal the layers to the virtual stages.

        If they do not divide evenly, the embedding and the output layer count as one each, and the
        stages in the middle take any that are still left over.
        """
        count = self.grid.pp * self.grid.vp
        by_kind = {shape.has_experts(n): n for n in (0, shape.layers - 1)}
        costs = {routed: self._layer(shape, number) for routed, number in by_kind.items()}
        layers = (
            costs[shape.has_experts(n)]._replace(name=f"layer {n}") for n in itertools.count()
        )
        ends = int(shape.layers % count > 0)
        each, spare = divmod(shape.layers + 2 * ends, count)
        sizes = [each + (0 <= n - (count - spare) // 2 < spare) for n in range(count)]
        sizes[0] -= ends
        sizes[-1] -= ends
        chunks = [list(itertools.islice(layers, size)) for size in sizes]
        chunks[0].insert(0, self._end("embedding", shape.embedding))
        chunks[-1].append(self._end("output", shape.output(apart=self.grid.pp > 1)))
        return chunks

    def _seconds(self, operations_a_token: float) -> float:
        if self._keys.compute_per_layer:
            return 0
        rate = self.peak_flops * (self._keys.efficiency or 1) * self.lump
        return operations_a_token * self._tokens_a_pass / (self.grid.tp * self.grid.cp) / rate

    def _unfused_s(self, shape: Transformer) -> tuple[float, float]:
        """Give the time that a layer's unfused kernels wait for memory, forward and backward."""
        keys, grid = self._keys, self.grid
        scores = (keys.flash_attention is False) * shape.heads * self._sequence / grid.tp
        between = (keys.sequence_parallel is False) * shape.width * (1 - 1 / grid.tp)
        if keys.compute_per_layer or not self.gpu:
            return 0, 0
        attention = scores * unfused.SCORES.forward
        forward = attention + between * unfused.BETWEEN_BLOCKS.forward
        backward = scores * unfused.SCORES.backward + between * unfused.BETWEEN_BLOCKS.backward
        backward += {"selective": attention, "full": forward}.get(keys.recompute or "", 0)
        size_bytes = self._tokens_a_pass / self.lump / grid.cp * BYTES_PER_NUMBER
        each_s = size_bytes / gpus.GPUS[self.gpu].memory_bytes_per_s
        return forward * each_s, backward * each_s

    def _gradients(self, own: LayerShape) -> tuple[int, int]:
        each = self._gradient_size / self.grid.tp
        return round(own.parameters * each), round(own.expert_parameters * each / self.grid.ep)

    def _end(self, name: str, own: LayerShape) -> LayerCost:
        """Give the embedding or the output layer, which are not recomputed."""
        time_s, sizes = self._seconds(2 * own.multiplied), self._gradients(own)
        is_sent = not self._keys.gradients_per_layer and own.parameters > self._width
        return LayerCost(name, time_s, 2 * time_s, sizes if is_sent else (0, 0))

    @property
    def _width(self) -> int:
        return self._shape.width if self._shape else 0

    def _layer(self, shape: Transformer, number: int) -> LayerCost:
        keys, grid, own = self._keys, self.grid, shape.layer(number)
        attention = shape.attention_operations(self._sequence)
        forward = 2 * own.multiplied + attention
        again = {"selective": attention, "full": forward}.get(keys.recompute or "", 0)
        more_s = self._unfused_s(shape)
        times_s = self._seconds(forward) + more_s[0], self._seconds(2 * forward + again) + more_s[1]
        number_bytes = self._tokens_a_pass / grid.cp * BYTES_PER_NUMBER  # of one for each token
        whole = number_bytes * shape.width
        experts = shape.experts if shape.has_experts(number) else None
        copies = [1, experts.used, *[1] * bool(experts.shared)] if experts else [1, 1]
        kept = shape.width if keys.recompute == "full" else own.kept
        given = self._even_gradient_bytes
        return LayerCost(
            "",
            *(self._split(keys.compute_per_layer) if keys.compute_per_layer else times_s),
            gradient_bytes=(given, 0) if given else self._gradients(own),
            attention_share=attention / forward,
            expert_share=2 * own.used_expert_parameters / forward,
            tensor_bytes=tuple(whole * each for each in copies if grid.tp > 1),
            context_bytes=number_bytes * shape.kv_width / grid.tp * (grid.cp > 1),
            expert_bytes=whole * experts.used / grid.tp if experts and grid.ep > 1 else 0,
            kept_bytes=number_bytes * kept / grid.tp / self.lump,
        )
