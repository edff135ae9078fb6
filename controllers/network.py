"""What the controller is told about the network, read from one JSON document:

    {"seed": 1,
     "queues": {"26": 1, "48": 0}, "default_queue": 2,
     "switches": {"s1": {"dpid": 1, "subnet": "10.0.16.0/20",
                         "hosts": {"1": "10.0.16.1"}, "links": {"2": "s2"}}}}

`queues` maps a DSCP to an OpenFlow queue. `hosts` and `links` are keyed by port number.
"""

from dataclasses import dataclass
from typing import Any


@dataclass(frozen=True)
class Switch:
    name: str
    dpid: int
    subnet: str | None
    hosts: dict[int, str]
    links: dict[int, str]


@dataclass(frozen=True)
class Network:
    switches: dict[str, Switch]
    queues: dict[int, int]
    default_queue: int
    seed: int

    @classmethod
    def from_json(cls, document: dict[str, Any]) -> "Network":
        return cls(
            switches={
                name: Switch(
                    name,
                    switch["dpid"],
                    switch.get("subnet"),
                    _numbered(switch["hosts"]),
                    _numbered(switch["links"]),
                )
                for name, switch in document["switches"].items()
            },
            queues=_numbered(document.get("queues", {})),
            default_queue=document.get("default_queue", 0),
            seed=document.get("seed", 1),
        )


def _numbered(mapping: dict[str, Any]) -> dict[int, Any]:
    return {int(key): value for key, value in mapping.items()}
