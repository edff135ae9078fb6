"""What a plug-in imports: the bases of algorithms, workload kinds, fabrics and congestion controls.

These names are public, as docs/plugins.md describes them. A scenario lists the plug-in under
`plugins`, and `scenario.catalogue` then finds the classes that it defines.
"""

import importlib
from typing import TYPE_CHECKING, Any

from testbed.collectives.algorithm import Algorithm, Receive, Send, part
from testbed.collectives.kinds import (
    AllGather,
    AllReduce,
    AllToAll,
    Broadcast,
    ReduceScatter,
    SendReceive,
)
from testbed.collectives.messages import Messages
from testbed.collectives.verification import verify
from testbed.contract.congestion import CongestionControl, QueuePairFacts
from topologies.site import Site
from topologies.tiers import FabricError, Tier

if TYPE_CHECKING:
    from testbed.scenario.fields import Count, Fraction, Message, Period
    from testbed.scenario.problems import Problem
    from testbed.scenario.workloads.base import Context
    from testbed.scenario.workloads.pairs import PairWorkload
    from testbed.scenario.workloads.patterns import Bursts, Requests, Transfers
    from testbed.scenario.workloads.program import Program
    from testbed.scenario.workloads.ranked import ComputingWorkload

__all__ = [
    "Algorithm",
    "AllGather",
    "AllReduce",
    "AllToAll",
    "Broadcast",
    "Bursts",
    "ComputingWorkload",
    "CongestionControl",
    "Context",
    "Count",
    "FabricError",
    "Fraction",
    "Message",
    "Messages",
    "PairWorkload",
    "Period",
    "Problem",
    "Program",
    "QueuePairFacts",
    "Receive",
    "ReduceScatter",
    "Requests",
    "Send",
    "SendReceive",
    "Site",
    "Tier",
    "Transfers",
    "part",
    "verify",
]

_FOR_WORKLOADS = ("fields", "problems", "workloads.pairs", "workloads.patterns", "workloads.ranked")


def __getattr__(name: str) -> Any:
    # Loaded on first use: the guest imports an algorithm's plug-in, and should not need pydantic.
    for module in _FOR_WORKLOADS if name in __all__ else ():
        if hasattr(loaded := importlib.import_module(f"testbed.scenario.{module}"), name):
            return getattr(loaded, name)
    raise AttributeError(f"module 'testbed.plugins' has no attribute '{name}'")
