"""The scenarios that `benchmarks.__main__` times, and whose traffic `benchmarks.peers` copies.

All use 4 kB packets, and only the collectives are shrunk.
"""

import random

from testbed.evidence.claims import htsim
from testbed.evidence.claims.claim import Keys, dumbbell, flow, one_class, one_site

FLOW_BYTES = 2_000_000
NICS_PER_LEAF = 8

_WAN = {"rate": "100Mbps", "distance": "4000km", "buffer": "1bdp"}
_METRO = {"rate": "400Gbps", "distance": "10km", "buffer": "16MB"}


def tcp_dumbbell(size: int) -> Keys:
    """Give a scenario in which one Reno flow sends `size` bytes over 4,000 km at 100 Mb/s."""
    return dumbbell(flow(size=f"{size}B", transport="tcp", cc="reno"), _WAN, nic="400Mbps")


def roce_dumbbell(size: int) -> Keys:
    """Give a scenario of two RoCE senders into one link, whose ECN marks keep DCQCN at work."""
    policy = one_class(ecn={"min": "400kB", "max": "4MB", "probability": "20%"})
    return dumbbell(flow(size=f"{size // 2}B"), _METRO, nic="400Gbps", senders=2, policy=policy)


def pairs(nics: int) -> list[tuple[int, int]]:
    """List the (sender, receiver) pairs of a fixed permutation of the NICs.

    Each NIC sends to one other, and receives from one.
    """
    order = random.Random(1).sample(range(nics), nics)
    return list(zip(order, [*order[1:], order[0]], strict=True))


def permutation(nics: int, size: int = FLOW_BYTES, **roce: object) -> Keys:
    """Give a leaf-spine scenario in which each NIC sends `size` bytes to one other."""
    site = {"fabric": "flat", "servers": nics, "leaves": nics // NICS_PER_LEAF}
    flows = {
        f"w{one}": flow(f"east/{one}", f"east/{other}", size=f"{size}B", cc="none", roce=roce)
        for one, other in pairs(nics)
    }
    return one_site(flows, site | {"spines": NICS_PER_LEAF})


def uet_permutation(ack_every: int) -> Keys:
    """Give the permutation of 128 NICs under NSCC and REPS, on htsim's fat tree with trimming."""
    return htsim.scenario(htsim.fat_tree(8), pairs(128), ack_every=ack_every)


def adaptive_permutation() -> Keys:
    """Give the permutation of 128 NICs, with leaves that choose a port for each packet."""
    scenario = permutation(128)
    scenario["sites"]["east"]["routing"] = "adaptive"
    return scenario


def swift_dumbbell(size: int) -> Keys:
    """Give a scenario of two Swift senders into one link."""
    return dumbbell(flow(size=f"{size // 2}B", cc="swift"), _METRO, nic="400Gbps", senders=2)


def trimmed_incast() -> Keys:
    """Give a scenario in which 15 senders overflow one port, which trims."""
    return htsim.scenario(htsim.fat_tree(4), [(n, 0) for n in range(1, 16)], size="16MB")


def all_to_all() -> Keys:
    """Give a scenario of many short messages: 16 GPUs in two servers, over eight channels."""
    site = {"fabric": "rail", "servers": 2, "gpus": 8, "nic": "200Gbps", "scale_up": "300GB/s"}
    job = {"kind": "all_to_all", "size": "1GiB", "channels": 8}
    return one_site({"w": job}, site) | {"scale": {"shrink": 128}}


def paused_incast(senders: int) -> Keys:
    """Give a scenario in which only PFC holds back many senders of 4 MB to one receiver."""
    incast = flow(f"east/1-{senders}", "east/0", size="4MB", cc="none")
    return one_site({"w": incast}, {"servers": senders + 1}) | {"policy": one_class(pfc=True)}


def all_reduce(nics: int) -> Keys:
    """Give a scenario of a ring all-reduce over two rail fabrics that are 80 km apart."""
    site = {"fabric": "rail", "servers": nics // 16, "gpus": 8, "nic": "400Gbps", "spines": 4}
    link = {"between": ["east", "west"], "circuits": 4, "rate": "800Gbps", "distance": "80km"}
    return {
        "version": 1,
        "scale": {"shrink": 16},
        "sites": {"east": site, "west": site},
        "dci": {"link": link},
        "workloads": {"w": {"kind": "all_reduce", "size": "64MB", "algorithm": "ring"}},
    }


def many_workloads(count: int) -> Keys:
    """Give a scenario of this many flows, each of its own size, for timing `check`."""
    flows = {f"w{n}": flow(size=f"{1000 + n}kB", start=f"{n}us") for n in range(count)}
    return roce_dumbbell(10**6) | {"workloads": flows}


def many_sites(count: int) -> Keys:
    """Give a scenario of an all-reduce over this many sites in a ring, for timing `check`."""
    site = {"fabric": "rail", "servers": 2, "gpus": 2, "nic": "400Gbps"}
    return {
        "version": 2,
        "sites": {f"s{n}": site for n in range(count)},
        "dci": {
            f"d{n}": _METRO | {"between": [f"s{n}", f"s{(n + 1) % count}"]} for n in range(count)
        },
        "workloads": {"w": {"kind": "all_reduce", "size": "16MB"}},
    }


def many_policies(count: int) -> Keys:
    """Give a scenario whose policy changes this many times, for timing `check`."""
    ramps = ({"min": f"{100 + n}kB", "max": "4MB"} for n in range(count))
    events = [{"at": f"{n + 1}us", "policy": one_class(ecn=ramp)} for n, ramp in enumerate(ramps)]
    return roce_dumbbell(10**6) | {"events": events}
