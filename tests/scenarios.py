"""Small scenarios for tests to build on."""

import sys
from pathlib import Path

ROOT = Path(__file__).parent.parent
EXPERIMENTS = ROOT / "experiments"
PLUGINS = ROOT / "tests" / "plugins"
FABRICLAB = str(Path(sys.executable).with_name("fabriclab"))

NIC_BPS = 400e9
ROCE_EFFICIENCY = 4096 / (4096 + 58 + 24)
"""The payload's share of the wire, at the default MTU."""


def flow(source="east/0", to="west/0", **keys):
    return {"kind": "flow", "from": source, "to": to, **keys}


def dumbbell(workloads, *, senders=1, receivers=1, nic="400Gbps", dci=None, classes=None, **top):
    link = {"between": ["east", "west"], "rate": "400Gbps", "distance": "10km"}
    return {
        "version": 1,
        "sites": {
            "east": {"fabric": "single", "servers": senders, "nic": nic},
            "west": {"fabric": "single", "servers": receivers, "nic": nic},
        },
        "dci": {"link": link | (dci or {})},
        "workloads": workloads,
        **({"policy": {"classes": classes}} if classes else {}),
        **top,
    }


def one_site(workloads, **site):
    east = {"fabric": "single", "nic": "400Gbps"} | site
    return {"version": 1, "sites": {"east": east}, "workloads": workloads}


def marking_at(threshold):
    """One class that marks every packet above a depth, and so draws no random numbers."""
    return {"default": {"dscp": 0, "ecn": {"min": threshold, "max": threshold}}}


def workload(result, name="w"):
    return result.summary["workloads"][name]


def outbound(result):
    return result.summary["dci"]["link"]["east>west"]


_CLASSES = {"gold": {"dscp": 26, "weight": 1}, "default": {"dscp": 0, "weight": 1}}
SHARING = dumbbell(
    {
        "w": flow(size="16MB", start="300us", dscp=26, roce={"window": "8MB"}),
        "bulk": flow("east/1", until="w", roce={"window": "8MB"}),
    },
    senders=2,
    classes=_CLASSES,
    scale={"shrink": 4},
)
"""A transfer and a bulk flow that share a DCI equally, each in its own class."""
