"""Claims that Ultra Ethernet behaves here as in htsim, which `evidence.claims.suite` checks.

The expected times are those that htsim keeps beside its own validation plans. Its fat tree is
rebuilt with `pods`, and its queues with a class that trims. Its times include the last ACK's way
back, and its headers are 58 bytes shorter. Each of the two is worth 1% to 3%.
"""

import math
import random
from collections.abc import Iterator

from testbed.evidence.claims.claim import Claim, Keys, Reading, RunScenario, flow, one_class

_SOURCE = "ultraethernet/uet-htsim at 40ccb05, htsim/sim/datacenter/validate_outputs"
_TOLERANCE = 0.1
"""htsim's own load balancers differ by 7% on a healthy fabric, and it draws other permutations."""
_RATE_BPS, _LINK_S, _PACKET_BYTES, _ACK_BYTES = 100e9, 1e-6, 4150, 64


def fat_tree(k: int) -> Keys:
    """Give the keys of a site that is a fat tree of switches with `k` ports."""
    tiers = {"leaves": k * k // 2, "pods": k, "spines": k // 2, "cores": k * k // 4}
    return {"fabric": "flat", "servers": k**3 // 4, **tiers}


def scenario(site: Keys, pairs: list[tuple[int, int]], size: str = "2MB", **uet: object) -> Keys:
    """Give htsim's experiment on a site: a flow for each pair, and queues of one BDP."""
    links = 6 if "pods" in site else 4
    bdp_bytes = links * (2 * _LINK_S * _RATE_BPS / 8 + _PACKET_BYTES + _ACK_BYTES)
    packets = math.ceil(bdp_bytes / _PACKET_BYTES)
    low, high = (f"{math.ceil(share * packets)}pkt" for share in (0.2, 0.8))
    keys = {"size": size, "transport": "uet", "uet": uet}
    return {
        "version": 2,
        "scale": {"auto": False},
        "sites": {"dc": site | {"nic": f"{_RATE_BPS:.0f}bps", "buffer": f"{packets}pkt"}},
        "policy": one_class(trim=True, ecn={"min": low, "max": high, "at": "dequeue"}),
        "workloads": {f"w{a}": flow(f"dc/{a}", f"dc/{b}", **keys) for a, b in pairs},
    }


def permutation(hosts: int) -> list[tuple[int, int]]:
    """List the pairs of a fixed permutation, in which no host sends to itself."""
    order = random.Random(1).sample(range(hosts), hosts)
    return list(zip(order, [*order[1:], order[0]], strict=True))


def _incast(hosts: int) -> list[tuple[int, int]]:
    return [(sender, 0) for sender in range(1, hosts)]


def _last_s(run: RunScenario, keys: Keys) -> float:
    return float(run(keys).flows["time_s"].max())


def _small(run: RunScenario) -> Iterator[Reading]:
    for case, k, pairs, stored_us in (
        ("One flow", 4, [(0, 13)], 176.2),
        ("15 to 1", 4, _incast(16), 2478.5),
        ("127 to 1", 8, _incast(128), 21029),
        ("Permutation of 16", 4, permutation(16), 194.0),
    ):
        result = run(scenario(fat_tree(k), pairs))
        yield Reading(case, stored_us / 1e6, result.flows["time_s"].max(), "s", _TOLERANCE)
        if case.endswith("to 1"):
            unasked = result.flows["retransmits"].sum() - result.flows["naks"].sum()
            yield Reading(f"{case}: resent without a NACK", 0, unasked, "", 0)
            yield Reading(f"{case}: timeouts", 0, result.flows["timeouts"].sum(), "", 0)


def _large(run: RunScenario) -> Iterator[Reading]:
    four_to_one = {"fabric": "flat", "servers": 1024, "leaves": 32, "spines": 8}
    for case, site, stored_us in (
        ("Permutation of 1,024", fat_tree(16), 200.5),
        ("The same, 4:1", four_to_one | {"oversubscription": 4}, 785.8),
    ):
        measured_s = _last_s(run, scenario(site, permutation(1024)))
        yield Reading(case, stored_us / 1e6, measured_s, "s", _TOLERANCE)


def _balancing(run: RunScenario) -> Iterator[Reading]:
    site, pairs = fat_tree(8), permutation(128)
    sprayed_s, hashed_s = (_last_s(run, scenario(site, pairs, balance=b)) for b in ("reps", "none"))
    yield Reading("One path over spraying", 2, hashed_s / sprayed_s, "", 0, at_least=True)
    slow = [
        {"at": "0s", "degrade": f"dc/spine{n}>dc/core{n % 4}", "rate": "25%"}
        for n in (0, 5, 10, 15)
    ]
    reps_s, oblivious_s = (
        _last_s(run, scenario(site, pairs, balance=balance) | {"events": slow})
        for balance in ("reps", "oblivious")
    )
    yield Reading("Oblivious over REPS, slow links", 1, oblivious_s / reps_s, "", 0, at_least=True)


CLAIMS = {
    "uet": Claim(
        "Under NSCC with trimming, the last flow on a fat tree ends when it does in htsim.",
        _SOURCE,
        _small,
    ),
    "uet-balancing": Claim(
        "On a fat tree of 128, one path a flow takes twice as long as spraying, and with four "
        "slow links REPS beats oblivious spraying.",
        _SOURCE,
        _balancing,
    ),
    "uet-1024": Claim(
        "So it does for a permutation of 1,024, on a fat tree and on two tiers at 4:1.",
        _SOURCE,
        _large,
    ),
}
