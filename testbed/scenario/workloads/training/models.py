"""The presets of a training job's `model`, and the reader of Hugging Face's `config.json`.

`kinds.training` calls `named` or `read`. docs/training.md gives the source of each preset.
"""

import re
from collections.abc import Callable
from pathlib import Path

from pydantic import ValidationError

from testbed.scenario.workloads.training.transformer import Experts, LatentAttention, Transformer
from testbed.support import textfile
from testbed.support.documents import Json
from testbed.support.errors import InputError


def _llama(layers: int, width: int, mlp: int) -> Transformer:
    heads = width // 128
    return Transformer(
        layers=layers, width=width, heads=heads, kv_heads=8, mlp=mlp, vocabulary=128256
    )


def _gpt3(layers: int, width: int) -> Transformer:
    keys = {"n_layer": layers, "n_embd": width, "n_head": width // 128}
    return _gpt2(_Config(keys | {"vocab_size": 50257, "n_positions": 2048}))


class _Config:
    """The keys of a `config.json`. Its methods raise ValueError for one that is missing or odd."""

    def __init__(self, keys: Json) -> None:
        self.keys = keys

    def number(self, key: str, default: int | None = None) -> int:
        value = default if self.keys.get(key) is None else self.keys[key]
        if value is None:
            raise ValueError(f"'{key}' is missing")
        if isinstance(value, str) and re.fullmatch(r"\d{1,12}", value, re.ASCII):
            return int(value)
        if isinstance(value, bool) or not isinstance(value, int | float) or value % 1 or value < 0:
            raise ValueError(f"'{key}' is {value!r}, and not a whole number")
        return int(value)

    def flag(self, key: str, *, default: bool = False) -> bool:
        value = default if self.keys.get(key) is None else self.keys[key]
        if not isinstance(value, bool):
            raise ValueError(f"'{key}' is {value!r}, and neither true nor false")
        return value

    def insist(self, key: str, usual: object) -> None:
        if self.keys.get(key) not in (None, usual, str(usual)):
            raise ValueError(f"'{key}' is {self.keys[key]!r}, and only {usual!r} is modelled")


def _changed(model: Transformer, **keys: object) -> Transformer:
    return Transformer.model_validate(dict(model) | keys)


def _dense(config: _Config) -> Transformer:
    heads = config.number("num_attention_heads")
    model = Transformer(
        layers=config.number("num_hidden_layers"),
        width=config.number("hidden_size"),
        heads=heads,
        kv_heads=config.number("num_key_value_heads", heads),
        head_size=config.number("head_dim", 0) or None,
        mlp=config.number("intermediate_size"),
        vocabulary=config.number("vocab_size"),
        tied=config.flag("tie_word_embeddings"),
    )
    biases = config.flag("attention_bias") * (model.query_width + model.kv_width + model.width)
    biases += config.flag("mlp_bias") * (2 * model.mlp + model.width)
    return _changed(model, other_per_layer=biases)


def _qwen2(config: _Config) -> Transformer:
    model = _dense(config)
    return _changed(model, other_per_layer=model.query_width + model.kv_width)


def _qwen3(config: _Config) -> Transformer:
    """Its queries and keys each have a norm of one head's size."""
    model = _dense(config)
    norms = 2 * model.query_width // model.heads
    return _changed(model, other_per_layer=model.other_per_layer + norms)


def _experts(config: _Config, count: str, mlp: str, **more: int) -> Experts:
    used = config.number("num_experts_per_tok")
    return Experts(count=config.number(count), used=used, mlp=config.number(mlp), **more)


def _mixtral(config: _Config) -> Transformer:
    experts = _experts(config, "num_local_experts", "intermediate_size")
    return _changed(_dense(config), experts=experts)


def _qwen3_moe(config: _Config) -> Transformer:
    config.insist("decoder_sparse_step", 1)
    config.insist("mlp_only_layers", [])
    count = "num_experts" if "num_experts" in config.keys else "num_local_experts"
    return _changed(_qwen3(config), experts=_experts(config, count, "moe_intermediate_size"))


def _deepseek(config: _Config) -> Transformer:
    config.insist("moe_layer_freq", 1)
    config.insist("attention_bias", False)
    latent = LatentAttention(
        query_rank=config.number("q_lora_rank", 0) or None,
        key_rank=config.number("kv_lora_rank"),
        rotary=config.number("qk_rope_head_dim"),
        value_size=config.number("v_head_dim"),
    )
    experts = _experts(
        config,
        "n_routed_experts",
        "moe_intermediate_size",
        shared=config.number("n_shared_experts", 0),
        dense_layers=config.number("first_k_dense_replace", 0),
    )
    size = config.number("qk_nope_head_dim")
    return _changed(_dense(config), head_size=size, kv_heads=None, latent=latent, experts=experts)


def _nemotron(config: _Config) -> Transformer:
    """Its MLP has two matrices, and each of its norms a bias."""
    config.insist("mlp_bias", False)
    model = _dense(config)
    biases = model.other_per_layer + 2 * model.width
    return _changed(model, gated=False, other_per_layer=biases, other=model.width)


def _gpt2(config: _Config) -> Transformer:
    width = config.number("n_embd")
    mlp = config.number("n_inner", 4 * width)
    return Transformer(
        layers=config.number("n_layer"),
        width=width,
        heads=config.number("n_head"),
        mlp=mlp,
        gated=False,
        vocabulary=config.number("vocab_size"),
        tied=config.flag("tie_word_embeddings", default=True),
        other_per_layer=7 * width + mlp,
        other=(config.number("n_positions") + 1) * width,
    )


_READERS: dict[str, tuple[str, Callable[[_Config], Transformer]]] = {
    "llama": ("LlamaForCausalLM", _dense),
    "mistral": ("MistralForCausalLM", _dense),
    "mixtral": ("MixtralForCausalLM", _mixtral),
    "qwen2": ("Qwen2ForCausalLM", _qwen2),
    "qwen3": ("Qwen3ForCausalLM", _qwen3),
    "qwen3_moe": ("Qwen3MoeForCausalLM", _qwen3_moe),
    "deepseek_v2": ("DeepseekV2ForCausalLM", _deepseek),
    "deepseek_v3": ("DeepseekV3ForCausalLM", _deepseek),
    "nemotron": ("NemotronForCausalLM", _nemotron),
    "gpt2": ("GPT2LMHeadModel", _gpt2),
}
"""The class and the reader of each `model_type`."""

PRESETS = {
    "llama3_8b": _llama(32, 4096, 14336),
    "llama3_70b": _llama(80, 8192, 28672),
    "llama3_405b": _llama(126, 16384, 53248),
    "mixtral_8x7b": _changed(
        _llama(32, 4096, 14336), vocabulary=32000, experts=Experts(count=8, used=2, mlp=14336)
    ),
    "qwen3_235b": Transformer(
        layers=94,
        width=4096,
        heads=64,
        kv_heads=4,
        head_size=128,
        mlp=12288,
        vocabulary=151936,
        experts=Experts(count=128, used=8, mlp=1536),
        other_per_layer=256,
    ),
    "deepseek_v3": Transformer(
        layers=61,
        width=7168,
        heads=128,
        head_size=128,
        mlp=18432,
        vocabulary=129280,
        experts=Experts(count=256, used=8, mlp=2048, shared=1, dense_layers=3),
        latent=LatentAttention(query_rank=1536, key_rank=512, rotary=64, value_size=128),
    ),
    "nemotron4_340b": Transformer(
        layers=96, width=18432, heads=96, kv_heads=8, mlp=73728, gated=False, vocabulary=256000
    ),
    "gpt3_13b": _gpt3(40, 5120),
    "gpt3_175b": _gpt3(96, 12288),
}


def named(text: str) -> str | None:
    """Find the preset of a name, which may be written as in `meta-llama/Llama-3.1-70B`."""
    bare = re.sub(r"^(meta-llama|mistralai|qwen|deepseek-ai)/|[-_. ]", "", text.lower())
    bare = re.sub(r"^(meta)?llama31(?=\d)", "llama3", bare).removesuffix("a22b")
    return next((name for name in PRESETS if name.replace("_", "") == bare), None)


def read(path: Path) -> Transformer:
    """Read a `config.json`, or the one in a directory. Raises InputError if it cannot be used."""
    file = path / "config.json" if path.is_dir() else path
    keys = textfile.read_json(file, "Use the model's config.json from Hugging Face.")
    if not isinstance(keys, dict) or not (keys.get("model_type") or keys.get("architectures")):
        raise InputError(f"{file}: it has no model_type. Use a config.json from Hugging Face.")
    classes, kind = keys.get("architectures") or [], keys.get("model_type")
    classes = classes if isinstance(classes, list) else [classes]
    for name, (own_class, reader) in _READERS.items():
        if kind in (None, name) and classes in ([], [own_class]):
            try:
                return reader(_Config(keys))
            except ValidationError as error:
                (key, *_) = error.errors()[0]["loc"] or ["number of experts in use"]
                cause = f"the model's {key} is out of range"
            except ValueError as error:
                cause = str(error)
            raise InputError(f"{file}: {cause}. Correct it, or write the model's shape out.")
    given = ", ".join(f"'{each}'" for each in [*classes, kind] if each)
    raise InputError(
        f"{file}: the architecture {given} is not known, and is not guessed at. The known types "
        f"are {', '.join(_READERS)}. For another, write the model's shape out, as "
        "{layers: 80, width: 8192, heads: 64, mlp: 28672, vocabulary: 128256}."
    )
