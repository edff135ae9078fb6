"""Laws of links, switches and collectives, all on RoCE, which `evidence.claims.suite` checks.

Each leaves out only single frames and a site's own links, so 1% is allowed unless chance enters.
"""

import math
import statistics
from collections.abc import Iterator

from testbed.collectives.registry import built_in
from testbed.evidence.claims.claim import (
    Claim,
    Reading,
    RunScenario,
    dumbbell,
    flow,
    one_class,
    one_site,
    outbound,
    workload,
)

_EXACT = 0.01
_PAYLOAD, _FRAME, _WIRE = 4096, 4154, 4178  # bytes of a full packet
_SPEED = {"smf": 2e8, "hcf": 3e8}


def _transfer(run: RunScenario) -> Iterator[Reading]:
    for km, fiber in ((1, "smf"), (30, "hcf"), (1000, "smf"), (1000, "hcf")):
        link = {"rate": "400Gbps", "distance": f"{km}km", "fiber": fiber}
        result = run(dumbbell(flow(size="64MB", cc="none"), link, nic="400Gbps"))
        expected_s = 64e6 * _WIRE / _PAYLOAD / 50e9 + km * 1e3 / _SPEED[fiber]
        case = f"64 MB at 400 Gb/s, {km} km of {fiber.upper()}"
        yield Reading(case, expected_s, workload(result)["time_s"], "s", _EXACT)


def _in_flight(run: RunScenario) -> Iterator[Reading]:
    limited = flow(duration="6ms", cc="none", roce={"window": "50MB"})
    link = {"rate": "800Gbps", "distance": "100km"}
    result = run(dumbbell(limited, link, nic="800Gbps", scale={"shrink": 4}, warmup="1ms"))
    pipe = 50e6 * _WIRE / _PAYLOAD / outbound(result)["utilization"]
    yield Reading(
        "A window of 50 MB ÷ the share of the link that it fills", 100e6, pipe, "B", _EXACT
    )


def _ecmp(run: RunScenario) -> Iterator[Reading]:
    """Each of 24 leaves is one draw. The tolerance is three standard errors of their mean."""
    n = m = 4
    many = flow("east/1-24", "east/0", size="16kB", roce={"queue_pairs": n})
    site = {"fabric": "flat", "servers": 25, "spines": m}
    used: list[bool] = []
    for seed in (1, 2, 3):
        links = run(one_site({"w": many}, site, seed=seed)).links
        up = links[(links["role"] == "leaf") & links["to"].str.contains("spine")]
        used += list(up.loc[up["from"] != "east/leaf0", "sent"] > 0)
    idle, draws = (1 - 1 / m) ** n, len(used) // m
    variance = idle / m + (1 - 1 / m) * (1 - 2 / m) ** n - idle**2
    tolerance = 3 * math.sqrt(variance / draws) / (1 - idle)
    case = f"{n} flows over {m} links, {draws} draws"
    yield Reading(case, 1 - idle, statistics.fmean(used), "%", tolerance)


def _dynamic_threshold(run: RunScenario) -> Iterator[Reading]:
    for n, alpha in ((1, 1), (2, 4), (3, 0.5)):
        floods = {
            f"w{i}": flow(f"east/{3 + 2 * i}-{4 + 2 * i}", f"east/{i}", duration="600us", cc="none")
            for i in range(n)
        }
        site = {"servers": 9, "shared_buffer": "4MB"}
        queues = run(one_site(floods, site, policy=one_class(alpha=alpha), warmup="200us")).queues
        depth = queues.loc[queues["drops"] > 0, "depth_p50_bytes"].mean()
        case = f"n = {n}, alpha = {alpha}, a pool of 4 MB"
        yield Reading(case, 4e6 * alpha / (1 + n * alpha), depth, "B", _EXACT)


def _headroom(run: RunScenario) -> Iterator[Reading]:
    """Four NICs fill the DCI, which leads to one. The law counts frames, not their gaps."""
    for km, shrink in ((1, 1), (30, 6), (500, 100)):
        incast = flow(to="west/0", size=f"{0.4 * km + 1}MB", cc="none")
        link = {"rate": "400Gbps", "distance": f"{km}km", "buffer": "1.5bdp"}
        keys = {"policy": one_class(pfc=True), "scale": {"shrink": shrink}}
        result = run(dumbbell(incast, link, nic="100Gbps", senders=4, **keys))
        used = result.queues.query("direction == 'east>west'")["headroom_peak_bytes"].max()
        excess, two_frames = (50e9 - 12.5e9) * km * 1e-5 * _FRAME / _WIRE, 2 * _FRAME * shrink
        case = f"400 Gb/s into 100, {km} km"
        yield Reading(f"{case}: headroom used", excess, used, "B", two_frames / excess)
        yield Reading(f"{case}: drops", 0, result.summary["packets"]["queue_drops"], "", 0)


def _dcqcn(run: RunScenario) -> Iterator[Reading]:
    """n senders start at the link's rate, so its queue grows at n − 1 times that rate.

    The first marked packet waits behind K bytes, and its CNP is back a round trip later. Each CNP
    then halves its sender's rate, and the paper's NIC sends one every 50 µs.
    """
    frames_Bps, threshold = 12.5e9 * _FRAME / _WIRE, 1e6
    # The round trip has a link in each site, and three hops that store and forward the frame.
    round_trip_s = 2 * (20e3 / _SPEED["smf"] + 2e-6) + 3 * _FRAME / frames_Bps
    link = {"rate": "100Gbps", "distance": "20km", "buffer": "40MB"}
    policy = one_class(ecn={"min": "1MB", "max": "1MB"})
    for n in (2, 4, 8):
        incast = flow(to="west/0", duration="600us", dcqcn={"preset": "paper"})
        result = run(dumbbell(incast, link, nic="100Gbps", senders=n, policy=policy))
        between_cuts = sum(n / 2**cuts - 1 for cuts in range(1, n.bit_length()))
        peak = threshold + (n - 1) * (threshold + frames_Bps * round_trip_s)
        peak += between_cuts * frames_Bps * 50e-6
        yield Reading(f"{n} senders", peak, outbound(result)["queue_bytes"]["max"], "B", _EXACT)


def _bus_bandwidth(run: RunScenario) -> Iterator[Reading]:
    """The factors are made so that a collective which keeps its links full shows their rate."""
    kinds = ("all_reduce", "all_gather", "reduce_scatter", "all_to_all", "broadcast", "send_recv")
    for kind in kinds:
        pipelined = built_in().algorithm(kind).pipelined
        # A broadcast must fill its pipeline first, so its chunks and packets must be small.
        chunks, shrink = ({"chunk": "1MB"}, 8) if pipelined else ({}, 32)
        job = {"kind": kind, "size": "512MB", "cc": "none", **chunks}
        result = run(one_site({"w": job}, {"servers": 4}, scale={"shrink": shrink}))
        rate_bps = 8 * workload(result)["busbw_Bps"]
        yield Reading(f"{kind}, 4 ranks", 400e9 * _PAYLOAD / _WIRE, rate_bps, "bps", _EXACT)


CLAIMS = {
    "transfer": Claim(
        "A transfer takes size/rate + distance/speed, with its headers.", "Arithmetic", _transfer
    ),
    "in-flight": Claim(
        "800 Gb/s over 100 km of standard fibre holds 100 MB a round trip.",
        "Arithmetic",
        _in_flight,
    ),
    "ecmp": Claim("n flows hashed over m links use 1 − (1 − 1/m)^n of them.", "Arithmetic", _ecmp),
    "dynamic-threshold": Claim(
        "n congested queues each hold alpha/(1 + n alpha) of the pool.",
        "Choudhury and Hahne 1998",
        _dynamic_threshold,
    ),
    "headroom": Claim(
        "PFC needs (arrival − drain rate) × the link's round trip, give or take two frames.",
        "Arithmetic",
        _headroom,
    ),
    "dcqcn": Claim(
        "An incast's queue peaks where the first marks, a round trip and DCQCN's halvings put it.",
        "Arithmetic on the rules of Zhu et al. 2015 (second-hand)",
        _dcqcn,
    ),
    "bus-bandwidth": Claim(
        "A large collective's bus bandwidth is the link's payload rate.",
        "The definitions of nccl-tests",
        _bus_bandwidth,
    ),
}
