"""What the controller is told about the network, read from one JSON document:

    {"seed": 1, "spray": 0, "policies": [{"queues": {"26": 1}}],
     "bonds": [["10.0.16.1", "10.0.48.1"]],
     "switches": {"s1": {"dpid": 1, "subnet": "10.0.16.0/20", "hosts": {"1": "10.0.16.1"},
                         "links": {"2": ["s2", 5]}, "dci": [2]}}}

`hosts` and `links` are keyed by port number, and a link names the switch and port at its far end.
`dci` lists the ports that leave the site. A switch with `"exempt": true` has no edge rules or
domains. If switches have the `rates` of their links, by port, shares follow them. A switch with
`"adapts": true` marks each packet with its ECMP group, for its ports to choose within. A bond lists
the addresses of one host's ports. `spray` is the number of UDP source ports that sprayed packets
cycle through. The first of `policies` (see `controllers.policy`) applies at the start. Only
`switches` is required.

`controllers.app` reads the document that `lab.controller` writes. The planner,
`contract.reachability` and `lab.paths` use the same types to work out routes.
"""

from collections.abc import Iterable
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

from controllers.policy import End, ForwardingPolicy, JsonObject

__all__ = ["End", "Network", "Switch"]


@dataclass(frozen=True)
class Switch:
    """One switch, with its hosts' addresses and its links by port number."""

    name: str
    dpid: int
    subnet: str | None
    hosts: dict[int, str]
    links: dict[int, End]
    dci: frozenset[int]
    exempt: bool
    rates: dict[int, int] = field(default_factory=dict)
    """The rate of each link in bit/s, or nothing if equal paths get equal shares."""
    adapts: bool = False


@dataclass(frozen=True)
class Network:
    """The switches, bonds and policies that the controller computes its rules from."""

    switches: dict[str, Switch]
    bonds: list[list[str]]
    policies: tuple[ForwardingPolicy, ...]
    spray: int
    seed: int

    @classmethod
    def from_json(cls, document: JsonObject) -> "Network":
        return cls(
            switches={
                name: Switch(
                    name,
                    switch["dpid"],
                    switch.get("subnet"),
                    _numbered(switch["hosts"]),
                    {port: tuple(end) for port, end in _numbered(switch["links"]).items()},
                    frozenset(switch.get("dci", ())),
                    switch.get("exempt", False),
                    _numbered(switch.get("rates", {})),
                    switch.get("adapts", False),
                )
                for name, switch in document["switches"].items()
            },
            bonds=document.get("bonds", []),
            policies=tuple(map(ForwardingPolicy.from_json, document.get("policies", [{}]))),
            spray=document.get("spray", 0),
            seed=document.get("seed", 1),
        )

    @cached_property
    def host_ports(self) -> dict[str, list[End]]:
        """The switch ports that lead to each address's host: several if it has a bond."""
        ends = {
            address: (switch.name, port)
            for switch in self.switches.values()
            for port, address in switch.hosts.items()
        }
        alone = {address: [end] for address, end in ends.items()}
        return alone | {own: [ends[a] for a in bond] for bond in self.bonds for own in bond}

    @cached_property
    def levels(self) -> dict[str, int]:
        """The hops from each switch to the nearest that has hosts, inside its site."""
        found = {name: 0 for name, switch in self.switches.items() if switch.hosts}
        for name in (waiting := list(found)):
            switch = self.switches[name]
            for port, (peer, _) in switch.links.items():
                if peer not in found and port not in switch.dci:
                    found[peer] = found[name] + 1
                    waiting.append(peer)
        return found

    def both_ends(self, ends: Iterable[End]) -> frozenset[End]:
        """Give these ports together with the switch ports at the far ends of their links."""
        return frozenset(
            each for end in ends for each in (end, self.switches[end[0]].links.get(end[1], end))
        )


def _numbered(mapping: dict[str, Any]) -> dict[int, Any]:
    return {int(key): value for key, value in mapping.items()}
