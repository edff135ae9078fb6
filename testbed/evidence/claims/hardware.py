"""Claims that were measured on real switches and NICs, which `evidence.claims.suite` reruns."""

import statistics
from collections.abc import Iterator

from testbed.evidence.claims.claim import (
    Claim,
    Reading,
    RunScenario,
    dumbbell,
    flow,
    one_class,
)
from testbed.evidence.studies import dci_buffer, study
from testbed.results.statistics import depth_at

_AS_CLOSE_AS_HIFI = 0.11
"""Mininet-HiFi's worst error against the same traces."""
_BURST = "a client that joins brings a whole BDP at the line rate. HPE's start is not known."


def _dctcp_queue(run: RunScenario) -> Iterator[Reading]:
    link = {"rate": "100Mbps", "distance": "30km", "buffer": "425pkt"}
    keys = {"policy": one_class(ecn={"min": "20pkt", "max": "20pkt"}), "mtu": 1500}
    for cc, seconds, hardware in (("dctcp", 6, (17.1, 19.0, 20.7)), ("reno", 30, (225, 337, 418))):
        two = flow(duration=f"{seconds}s", transport="tcp", cc=cc)
        result = run(dumbbell(two, link, nic="1Gbps", senders=2, warmup=f"{seconds / 3}s", **keys))
        (port,) = result.queues.query("direction == 'east>west'")["port"]
        spent = result.queue_depths.query(
            "port == @port and `class` == 'default'", local_dict={"port": port}
        )
        for percent, packets in zip((5, 50, 95), hardware, strict=True):
            measured = depth_at(spent, percent / 100) / 1514
            yield Reading(f"{cc}, p{percent}, in packets", packets, measured, "", _AS_CLOSE_AS_HIFI)


def _long_distance(run: RunScenario) -> Iterator[Reading]:
    """Rerun HPE's cases, and read the means over seeds.

    A full link is allowed the 4% that HPE's other case falls short by, and a peak of "about 1" BDP
    is allowed a quarter.
    """
    for km, mark, share in ((50, 0.75, 1), (200, 0.75, 1), (500, 0.75, 1), (200, 0.5, 0.97)):
        points = (dci_buffer.point(km, mark, seed=seed) for seed in dci_buffer.SEEDS)
        runs = [dci_buffer.read(point, run(study.draft("dci-buffer", point))) for point in points]
        found = {key: statistics.fmean(each[key] for each in runs) for key in runs[0]}
        case = f"{km} km, {mark:g} to {2 * mark:g} BDP"
        yield Reading(f"{case}: utilisation", share, found["utilization"], "%", 0.04)
        if share == 1:
            yield Reading(f"{case}: peak queue in BDPs", 1, found["peak_bdp"], "", 0.25)
            yield Reading(f"{case}: later drops", 0, found["drops"], "", 0)
            yield Reading(f"{case}: drops at the start", 0, found["early_drops"], "", 0, _BURST)


CLAIMS = {
    "long-distance": Claim(
        "Four tuned NICs fill a 100G link of 50 to 500 km with 2.5 BDP of buffer, without drops.",
        "Nawaz (HPE), Long-Distance Lossless Scale-Across, 2026",
        _long_distance,
    ),
    "dctcp-hardware": Claim(
        "The queue of two senders into 100 Mb/s, with 425 packets of buffer and K = 20.",
        "Traces of a real switch in mininet/mininet-tests, dctcp/results",
        _dctcp_queue,
    ),
}
