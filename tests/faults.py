"""Scenarios with one fault planted in each, and their healthy twins."""

from tests.scenarios import dumbbell, flow, one_site

RING = {"kind": "all_reduce", "size": "64MB", "iterations": 2}
TRAINING = {"kind": "training", "layers": 4, "iterations": 2}
TRAINING |= {"compute_per_layer": "600us", "gradients_per_layer": "4MB"}
SHRUNK = {"scale": {"shrink": 32}}
ECN = {"default": {"dscp": 0, "ecn": {"min": "1MB", "max": "4MB", "probability": "10%"}}}


def experts(**site):
    job = {"kind": "all_to_all", "size": "64MB", "roce": {"window": "1MB"}}
    return one_site({"w": job}, fabric="flat", servers=4, gpus=2, **site) | SHRUNK


def crossing(**site):
    """Four flows from one leaf to another."""
    job = flow("east/0/*", "east/1/*", size="64MB")
    top = SHRUNK | {"policy": {"classes": ECN}}
    return one_site({"w": job}, fabric="flat", servers=2, gpus=4, **site) | top


def training(**keys):
    return one_site({"w": TRAINING | keys}, servers=4) | SHRUNK


def two_sites(**others):
    job = RING | {"class": "collective", "start": "3ms"}
    dci = {"distance": "20km", "buffer": "4bdp"}
    return dumbbell({"w": job, **others}, senders=2, receivers=2, dci=dci, **SHRUNK)


def long_tcp(buffer):
    job = flow(size="1GB", transport="tcp", cc="reno")
    dci = {"distance": "40km", "buffer": buffer, "rate": "380Gbps"}
    return dumbbell({"w": job}, dci=dci, scale={"shrink": 64})


def planes(*events):
    job = RING | {"roce": {"spray": True}}
    site = one_site({"w": job}, fabric="flat", servers=3, planes=2)
    return site | SHRUNK | {"events": list(events), "detection": "50us"}


STORM = flow("east/*", "west/0", until="w", transport="tcp")

PLANTED = {
    "oversubscription": experts(oversubscription=4),
    "ecmp_collision": crossing(spines=4),
    "slow_rank": training(slow={"rank": 2, "factor": 1.5}),
    "competing_workload": two_sites(checkpoint=STORM),
    "shallow_buffer": long_tcp("0.05bdp"),
    "failure": planes({"at": "100us", "fail": "east/plane1"}),
}
HEALTHY = {
    "all-to-all": experts(),
    "flows": crossing(),
    "training": training(jitter="2%"),
    "two sites": two_sites(),
    "planes": planes(),
}
