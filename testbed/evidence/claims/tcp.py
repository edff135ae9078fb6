"""Laws of TCP, which `evidence.claims.suite` checks.

They treat traffic as a fluid and recovery as instant, so 3% is allowed.
"""

import itertools
import math
import statistics
from collections.abc import Iterator

from testbed.evidence.claims.claim import (
    Claim,
    Reading,
    RunScenario,
    dumbbell,
    flow,
    one_class,
    outbound,
    workload,
)

_FLUID = 0.03
_WAN = {"rate": "100Mbps", "distance": "4000km"}
_SEGMENT_BYTES = 4148
_IN_STEP = "flows with one round trip lose packets together. The law is for flows out of step."
_BELOW_K = (
    "K is where the queue of one flow peaks. It then falls by √((BDP + K)/2) packets, so its "
    "median lies about half of that below K."
)


def _one_flow(run: RunScenario) -> Iterator[Reading]:
    reno = flow(duration="90s", transport="tcp", cc="reno")
    for b in (0.05, 0.25, 0.5, 1):
        result = run(dumbbell(reno, _WAN | {"buffer": f"{b}bdp"}, nic="400Mbps", warmup="30s"))
        law = 3 * (1 + b) ** 2 / (4 * (1 + b + b * b))
        yield Reading(f"b = {b}", law, outbound(result)["utilization"], "%", _FLUID)


def _many_flows(run: RunScenario) -> Iterator[Reading]:
    """Eight sites send through one link, and their round trips are 40 ms on average.

    Seeds differ by over a point, so each reading is the mean of three.
    """
    site, sites = {"fabric": "single", "servers": 1, "nic": "400Mbps"}, range(8)
    for n, (trips, step_km) in itertools.product((16, 64), (("26 to 54", 400), ("40", 0))):
        reno = {"duration": "15s", "transport": "tcp", "cc": "reno", "tcp": {"sockets": n // 8}}
        link = {"rate": "400Mbps", "distance": "2000km", "buffer": f"{2e6 / math.sqrt(n):.0f}B"}
        scenario = dumbbell({}, link, nic="400Mbps", senders=8, warmup="5s")
        scenario["workloads"] = {f"w{i}": flow(f"s{i}/0", f"west/{i}", **reno) for i in sites}
        for i in sites:
            scenario["sites"][f"s{i}"] = site
            scenario["dci"][f"access{i}"] = {"between": [f"s{i}", "east"], "rate": "2Gbps"} | {
                "distance": f"{2000 + (i - 3.5) * step_km}km"
            }
        runs = (run(scenario | {"seed": seed}) for seed in (1, 2, 3))
        used = statistics.fmean(outbound(each)["utilization"] for each in runs)
        yield Reading(
            f"n = {n}, round trips of {trips} ms", 1, used, "%", _FLUID, _IN_STEP * (not step_km)
        )


def _random_loss(run: RunScenario) -> Iterator[Reading]:
    """Measure Mathis's constant to 8%: its range is ±4%, and a few hundred losses add as much."""
    for loss, seconds in ((0.001, 300), (0.01, 200)):
        reno = flow(duration=f"{seconds}s", transport="tcp", cc="reno")
        link = _WAN | {"rate": "1Gbps", "loss": f"{loss:%}", "buffer": "1bdp"}
        result = run(dumbbell(reno, link, nic="1Gbps"))
        window = workload(result)["goodput_bps"] / 8 * 0.04 / _SEGMENT_BYTES
        yield Reading(f"The constant at p = {loss:.1%}", 1.25, window * math.sqrt(loss), "", 0.08)


def _dctcp(run: RunScenario) -> Iterator[Reading]:
    """The paper's own analysis puts the peak at K + 1 for one flow. Queues get a packet's slack."""
    dctcp = flow(duration="20s", transport="tcp", cc="dctcp")
    for packets in (20, 60):  # the BDP is 119
        policy = one_class(ecn={"min": f"{packets}pkt", "max": f"{packets}pkt"})
        wan = _WAN | {"buffer": "2bdp"}
        link = outbound(run(dumbbell(dctcp, wan, nic="400Mbps", policy=policy, warmup="10s")))
        case = f"K = {packets} packets ({packets / 119:.2f} BDP)"
        median, top = (link["queue_bytes"][key] / 4214 for key in ("p50", "p99"))
        yield Reading(f"{case}: median queue", packets, median, "", 1 / packets, _BELOW_K)
        yield Reading(f"{case}: p99", packets + 1, top, "", 1 / (packets + 1))
        yield Reading(f"{case}: utilisation", 1, link["utilization"], "%", _FLUID)


CLAIMS = {
    "reno": Claim(
        "One Reno flow behind b BDP of buffer uses 3(1+b)² / 4(1+b+b²) of the link.",
        "The area under its sawtooth",
        _one_flow,
    ),
    "many-flows": Claim(
        "BDP/√n of buffer keeps a link full under n flows.",
        "Appenzeller, Keslassy and McKeown 2004",
        _many_flows,
    ),
    "random-loss": Claim(
        "Under random loss p, Reno gets 1.2 to 1.3 × MSS / (RTT √p).",
        "Mathis et al. 1997",
        _random_loss,
    ),
    "dctcp": Claim(
        "DCTCP's queue sits at K, and the link is full if K is over BDP/7.",
        "Alizadeh et al. 2010",
        _dctcp,
    ),
}
