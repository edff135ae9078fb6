"""Seeded scenarios of real jobs, for `generator`: all parallelism, traces, and scaling."""

import random

from tests.scenarios import ROOT


def scenario(seed):
    chance = random.Random(f"{seed}/jobs")

    def some(probability, /, **choices):
        return {
            key: chance.choice(own) for key, own in choices.items() if chance.random() < probability
        }

    names, gpus = ["east", "west"][: chance.choice((1, 2, 2))], chance.choice((2, 4))
    site = {"server": chance.choice(("dgx_a100", "dgx_h100")), "servers": 4, "gpus": gpus}
    site |= {"fabric": chance.choice(("rail", "flat")), "buffer": "200MB"}
    site |= some(0.3, spines=[2, 4], oversubscription=[2], planes=[2])
    site |= some(0.3, nodes=[{"store": {"count": 4}}])
    found = {"version": chance.choice((1, 2, 2)), "seed": seed, "sites": dict.fromkeys(names, site)}
    if names[1:]:
        link = {"between": names, "rate": "200Gbps", "distance": "10km", "buffer": "400MB"}
        found["dci"] = {"wan": link | some(0.5, circuits=[2, 4])}
        found["events"] = [{"at": "50us", "degrade": "dci/wan/0", "rate": "50%"}] * (seed % 3 == 0)
    kind = chance.choice(["training"] * 6 + ["trace", "command"])
    if kind == "command":
        job = {"kind": kind, "ranks": [f"{name}/1/0" for name in names] + ["east/0/1"]}
        return found | {"workloads": {"job": job | {"run": "ping -c 1 -q $MASTER_ADDR"}}}
    if kind == "trace":
        files = ROOT / "tests/traces"
        job = {"kind": kind, "files": str(files / "two-calls.json")}
        job |= some(0.5, step=[1], groups=[str(files / "groups.txt")])
    else:
        job = _training(chance, some, 4 * gpus * len(names), len(names))
    found["workloads"] = {"job": job | some(0.2, slow=[{"rank": 3, "factor": 1.5}], iterations=[2])}
    if chance.random() < 0.3:
        to = f"{names[-1]}/store" if "nodes" in site else f"{names[-1]}/2-3/*"
        save = {"kind": "checkpoint", "from": "east/0-1/*", "to": to, "size": "2MB"}
        found["workloads"]["save"] = save | {"period": "1ms", "count": 1}
    halved = {"gpus": 2 * gpus * len(names)}
    can_halve = (
        job.get("parallel", {}).keys() <= {"pp", "vp"} and "slow" not in found["workloads"]["job"]
    )
    scales = ["auto", {"auto": False, "shrink": 4}, *[halved] * 3 * (can_halve and gpus == 4)]
    return found | {"scale": chance.choice(scales)}


def _training(chance, some, ranks, sites):
    model = {"layers": 4, "width": 256, "heads": 4, "mlp": 512, "vocabulary": 1000}
    model |= some(0.3, kv_heads=[2], head_size=[32], gated=[False], tied=[True])
    model |= some(0.2, other=[10], other_per_layer=[10])
    model |= some(0.2, latent=[{"query_rank": 64, "key_rank": 32, "rotary": 16, "value_size": 32}])
    parallel = some(0.4, tp=[2], pp=[2]) or some(0.4, cp=[2])
    parallel |= some(0.4 * ("pp" in parallel), vp=[2])
    replicas = ranks // (parallel.get("tp", 1) * parallel.get("cp", 1) * parallel.get("pp", 1))
    keys = {"kind": "training", "model": model, "efficiency": "1%", "sequence": 512}
    if chance.random() < 0.3:
        model["experts"] = {"count": 8, "used": 2, "mlp": 128} | some(
            0.5, shared=[1], dense_layers=[1]
        )
        parallel |= {"ep": 2, "dp": replicas}
        keys |= some(0.5, expert_load=[1.5])
    keys |= some(0.6, sharding=["none", "optimizer", "full"], batch=[4 * replicas], microbatch=[2])
    keys |= some(0.25, recompute=["selective", "full"], gradients=["fp32"], sync=["blocking"])
    keys |= some(0.25, precision=["bf16"], overlap_tp=["tp" in parallel])
    keys |= some(0.25 * (not keys.get("overlap_tp")), sequence_parallel=[False])
    keys |= some(0.25, flash_attention=[False])
    if sites > 1:
        keys |= some(0.8, across=["dp", *["pp"] * ("pp" in parallel)]) | {"one_site": False}
        keys |= some(0.3 * (keys.get("across") == "dp"), algorithm=["hierarchical"])
    return keys | {"parallel": parallel}
