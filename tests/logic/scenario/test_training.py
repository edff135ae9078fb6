"""Models and their parallelism, against counts and closed forms that are worked out here."""

import json
from collections import Counter

import pytest

import testbed
from testbed.contract.scale import Scale
from testbed.scenario.load import Draft, dump
from testbed.scenario.workloads.training import models, schedule

LLAMA = {"model_type": "llama", "num_hidden_layers": 32, "hidden_size": 4096}
LLAMA |= {"num_attention_heads": 32, "num_key_value_heads": 8}
LLAMA |= {"intermediate_size": 14336, "vocab_size": 128256}
MIXTRAL = LLAMA | {"model_type": "mixtral", "vocab_size": 32000}
MIXTRAL |= {"num_local_experts": 8, "num_experts_per_tok": 2}
QWEN = {"model_type": "qwen3_moe", "num_hidden_layers": 94, "hidden_size": 4096, "head_dim": 128}
QWEN |= {"num_attention_heads": 64, "num_key_value_heads": 4, "intermediate_size": 12288}
QWEN |= {"moe_intermediate_size": 1536, "num_experts": 128, "num_experts_per_tok": 8}
QWEN |= {"vocab_size": 151936}
DEEPSEEK = {"model_type": "deepseek_v3", "num_hidden_layers": 61, "hidden_size": 7168}
DEEPSEEK |= {"num_attention_heads": 128, "intermediate_size": 18432, "vocab_size": 129280}
DEEPSEEK |= {"moe_intermediate_size": 2048, "n_routed_experts": 256, "n_shared_experts": 1}
DEEPSEEK |= {"num_experts_per_tok": 8, "first_k_dense_replace": 3, "q_lora_rank": 1536}
DEEPSEEK |= {"kv_lora_rank": 512, "qk_nope_head_dim": 128, "qk_rope_head_dim": 64}
DEEPSEEK |= {"v_head_dim": 128}
GPT2 = {"model_type": "gpt2", "n_layer": 12, "n_embd": 768, "n_head": 12}
GPT2 |= {"n_positions": 1024, "vocab_size": 50257}
P8B, WIDTH, LAYERS, TOKENS = 8_030_261_248, 4096, 32, 64 * 2048


def cluster(servers=2, **keys):
    site = {"server": "dgx_h100", "servers": servers}
    job = {"kind": "training", "model": "llama3_8b", "efficiency": "50%", "batch": 64}
    return {
        "version": 2,
        "sites": {"east": site, "west": site},
        "dci": {"wan": {"between": ["east", "west"], "rate": "400Gbps", "distance": "10km"}},
        "workloads": {"job": job | {"sequence": 2048, "library": "ideal"} | keys},
    }


def steps_of(scenario):
    checked = Draft(scenario).validate()
    return checked.workloads["job"].steps_for(checked.context("job"), Scale(1, 1), [])


def sent_by_purpose(scenario):
    """Count what all ranks send, with each collective's textbook share of its buffer."""
    sent = Counter()
    for step in steps_of(scenario):
        for operation, group in step.calls():
            n = len(group)
            buffers = {"all_reduce": 2 * (n - 1), "broadcast": 1, "send_recv": n}
            buffers |= dict.fromkeys(("gather", "scatter"), (n - 1) / n)
            each = buffers.get(operation.algorithm.collective, n - 1)
            sent[step.purpose] += step.times * operation.size * each
    return sent


@pytest.mark.parametrize(
    ("config", "preset", "parameters", "active"),
    [
        (LLAMA, "Meta-Llama-3.1-8B", P8B, P8B),
        (LLAMA, "meta-llama/Llama-3.1-8B", P8B, P8B),
        (None, "llama3_70b", 70_553_706_496, 70_553_706_496),
        (None, "llama-3.1-405b", 405_853_388_800, 405_853_388_800),
        (MIXTRAL, "mixtral_8x7b", 46_702_792_704, 12_879_925_248),
        (QWEN, "Qwen3-235B-A22B", 235_093_634_560, 22_190_763_520),
        (DEEPSEEK, "DeepSeek-V3", 671_026_404_352, 37_552_282_624),
        (GPT2, None, 124_439_808, 124_439_808),
    ],
)
def test_parameters_to_the_digit(save, config, preset, parameters, active):
    shapes = [models.read(save(json.dumps(config), "config.json"))] if config else []
    for shape in shapes + ([models.PRESETS[models.named(preset)]] if preset else []):
        assert (shape.parameters, shape.active_parameters) == (parameters, active)


def test_a_saved_scenario_holds_the_models_shape(save):
    file = save(json.dumps(MIXTRAL), "config.json")
    scenario = save(json.dumps(cluster(model="config.json")), "job.json")
    saved = save(dump(Draft(scenario).validate()), "saved.yaml")
    file.unlink()
    assert testbed.plan_capacity(saved)["workloads"]["job"]["active_parameters"] == 12_879_925_248


@pytest.mark.parametrize(
    ("config", "cause"),
    [
        (LLAMA | {"model_type": "mamba"}, "'mamba' is not known"),
        (LLAMA | {"architectures": ["LlamaForSequenceClassification"]}, "LlamaForSequenceClass"),
        (LLAMA | {"hidden_size": None}, "'hidden_size' is missing"),
        (LLAMA | {"num_attention_heads": 0}, "heads is out of range"),
        (QWEN | {"decoder_sparse_step": 2}, "only 1 is modelled"),
        (MIXTRAL | {"num_experts_per_tok": 9}, "experts in use is out of range"),
        ([], "no model_type"),
    ],
)
def test_a_model_is_never_guessed(save, config, cause):
    with pytest.raises(testbed.InputError, match=cause):
        testbed.check(cluster(model=str(save(json.dumps(config), "config.json"))))


@pytest.mark.parametrize("recompute", ["none", "full"])
def test_bytes_of_tensor_context_and_pipeline_parallelism(recompute):
    parallel = {"tp": 4, "cp": 2, "pp": 2, "vp": 2}
    sent = sent_by_purpose(cluster(parallel=parallel, recompute=recompute))
    activations, passes = TOKENS * WIDTH * 2, 3 if recompute == "full" else 2
    assert sent["tp"] == passes * LAYERS * 2 * 2 * (4 - 1) * activations
    assert sent["cp"] == (passes + 1) * LAYERS * (2 - 1) * TOKENS * 2 * 8 * 128 * 2
    assert sent["pp"] == 2 * (2 * 2 - 1) * activations
    assert sent["dp"] == pytest.approx(2 * (2 * 2 - 1) * P8B * 2, rel=1e-6)


@pytest.mark.parametrize(
    ("keys", "bytes_a_parameter"),
    [
        ({}, 2 + 2),
        ({"sharding": "optimizer"}, 2 + 2),
        ({"sharding": "optimizer", "gradients": "fp32"}, 4 + 2),
        ({"sharding": "full"}, 2 * 3 * 2),
        ({"sharding": "full", "sync": "blocking", "microbatch": 2}, 3 * 2),
    ],
)
def test_bytes_of_data_parallelism(keys, bytes_a_parameter):
    assert sent_by_purpose(cluster(**keys))["dp"] == pytest.approx(
        31 * P8B * bytes_a_parameter, rel=1e-6
    )


@pytest.mark.parametrize("load", [1, 2])
def test_bytes_of_expert_parallelism(load):
    sent = sent_by_purpose(cluster(model="mixtral_8x7b", parallel={"ep": 8}, expert_load=load))
    assert sent["ep"] == pytest.approx(4 * LAYERS * TOKENS * 2 * WIDTH * 2 * 7 / 8, rel=1e-6)
    experts = LAYERS * 8 * 3 * WIDTH * 14336
    dense = 46_702_792_704 - experts
    assert sent["dp"] == pytest.approx(4 * (31 * dense + 3 * experts), rel=1e-6)


@pytest.mark.parametrize(
    ("keys", "expected"),
    [
        ({"across": "pp"}, 2 * TOKENS * WIDTH * 2),
        ({"across": "dp"}, 2 * 2 * 3 / 4 * P8B * 2),
        ({"across": "dp", "algorithm": "hierarchical"}, 2 * P8B * 2),
        ({"across": "dp", "algorithm": "hierarchical", "sharding": "full"}, 2 * P8B * 2),
    ],
)
def test_across_says_what_crosses(keys, expected):
    planned = testbed.plan_capacity(cluster(parallel={"tp": 4, "pp": 2}, **keys))
    assert planned["workloads"]["job"]["dci_bytes_per_step"] == pytest.approx(expected, rel=1e-5)


def test_ranks_are_in_megatrons_order():
    parallel = {"tp": 2, "cp": 2, "ep": 2, "pp": 2}
    first = {}
    for step in steps_of(cluster(model="mixtral_8x7b", parallel=parallel, layers=2)):
        first.setdefault(step.purpose, set()).update(g for _, g in step.calls() if 0 in g)
    assert (first["tp"], first["cp"], first["ep"]) == ({(0, 1)}, {(0, 2)}, {(0, 4)})
    assert (first["pp"], first["dp"]) == (
        {(0, 16), (16, 0)},
        {tuple(range(0, 16, 2)), (0, 2, 8, 10)},
    )


def test_an_interleaved_stage_takes_microbatches_in_groups():
    told = [
        "FB"[not f] + f"{batch}{'ab'[chunk // 2]}"
        for f, batch, chunk in schedule.of_stage(1, 2, 2, 4)
    ]
    assert " ".join(told) == "F0a F1a F0b B0b F1b B1b F2a B0a F3a B1a F2b B2b F3b B3b B2a B3a"


def test_a_layout_that_would_not_fit_draws_a_warning():
    def fits(**keys):
        scenario = cluster(layers=32, **keys) | {"scale": {"auto": False}}
        planned = Draft(scenario).validate()
        told = planned.workloads["job"].check(planned.context("job"), Scale(1, 1))
        return not any("would not fit" in text for text in told)

    assert not fits()
    assert fits(sharding="optimizer")
    assert not fits(sharding="full", sequence=65536)
    assert fits(sharding="full", sequence=65536, recompute="full")


@pytest.mark.parametrize(
    ("keys", "cause"),
    [
        ({"model": "lama3_8b"}, "Did you mean 'llama3_8b'"),
        ({"parallel": {"tp": 8, "dp": 2}}, "tp × cp × pp × dp is 16, and the job has 32 ranks"),
        ({"parallel": {"tp": 3}}, "32 heads to divide over 3 ranks"),
        ({"parallel": {"ep": 2}}, "no experts"),
        ({"model": "mixtral_8x7b", "parallel": {"tp": 8, "ep": 8}}, "does not divide dp"),
        ({"across": "pp"}, "no pipeline to cut"),
        ({"across": "dp", "parallel": {"tp": 8, "pp": 4}}, "do not make whole replicas"),
        ({"batch": 65}, "multiple of 32"),
        ({"parallel": {"pp": 4, "vp": 2}, "batch": 16}, "a multiple of 4 microbatches"),
        ({"gpu": "a100", "precision": "fp8"}, "the a100 has no fp8"),
        ({"sharding": "full", "algorithm": "tree"}, "no all-reduce"),
    ],
)
def test_a_layout_that_cannot_be_is_refused(keys, cause):
    with pytest.raises(testbed.InputError, match=cause):
        testbed.check(cluster(**keys))


def test_an_older_stack_sends_the_same_bytes_and_waits_for_memory():
    usual = cluster(parallel={"tp": 8})
    older = cluster(parallel={"tp": 8}, sequence_parallel=False, flash_attention=False)
    assert sent_by_purpose(older) == pytest.approx(sent_by_purpose(usual))
    calls = (call for step in steps_of(older) if step.purpose == "tp" for call in step.calls())
    assert {operation.algorithm.collective for operation, _ in calls} == {"all_reduce"}

    numbers = (6.5 + 9.5) * 32 * 2048 / 8 + (11 + 17) * WIDTH * 7 / 8
    more_s = LAYERS * TOKENS / 4 * numbers * 2 / 3.35e12
    new, old = (sum(s.compute for s in steps_of(each)) / 1e9 for each in (usual, older))
    assert old - new == pytest.approx(more_s, rel=1e-4)  # each step is rounded to a nanosecond
