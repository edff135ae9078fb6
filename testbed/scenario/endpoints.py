"""Endpoints such as `east/0/1`, `east/*` and `east/storage/0`, and the hosts that they name.

The workload kinds, the planner and capacity use these. A `Selection` holds ranges, not a list, so
it stays small in a large scenario.
"""

import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import NamedTuple

from testbed.scenario.problems import KeyPath, Problem, suggest
from testbed.scenario.sites import SiteSettings
from topologies.site import GPU_NETWORK, SCALE_UP

Sites = Mapping[str, SiteSettings]

_SPAN = re.compile(r"(?:(\d{1,9}) *- *)?(\d{1,9})", re.ASCII)
_FORM = "Write SITE/SERVER/GPU, counted from 0, with * for all: east/0/1, east/0-3 or east/*."


class Gpu(NamedTuple):
    """One GPU, written `east/0/1` for its site, server and number."""

    site: str
    server: int
    gpu: int

    def __str__(self) -> str:
        return f"{self.site}/{self.server}/{self.gpu}"


class Node(NamedTuple):
    """One machine without GPUs, written `east/storage/0` for its site, group and number."""

    site: str
    group: str
    number: int

    def __str__(self) -> str:
        return f"{self.site}/{self.group}/{self.number}"


Endpoint = Gpu | Node
Pair = tuple[Endpoint, Endpoint]


class Zone(NamedTuple):
    """A set of endpoints that all reach the rest of the network in the same way."""

    site: str
    network: str
    group: str = ""
    """The name of a group of nodes, which is empty for GPUs."""


def zone_of(end: Endpoint, network: str) -> Zone:
    """Give the zone that an endpoint is in on a network."""
    return Zone(end.site, network, end.group if isinstance(end, Node) else "")


@dataclass(frozen=True)
class Selection:
    """The GPUs or nodes of one site that a text such as `east/0-3/*` names."""

    site: str
    servers: range
    """The numbers of the servers, or of the nodes if `group` is set."""
    gpus: range
    group: str = ""

    def __len__(self) -> int:
        return len(self.servers) * len(self.gpus)

    def __iter__(self) -> Iterator[Endpoint]:
        if self.group:
            return (Node(self.site, self.group, number) for number in self.servers)
        return self.each_gpu()

    def each_gpu(self) -> Iterator[Gpu]:
        return (Gpu(self.site, server, gpu) for server in self.servers for gpu in self.gpus)


def network_of(
    ends: Sequence[tuple[str, Selection]], asked: str | None, sites: Sites, path: KeyPath
) -> str:
    """Find the one network that all these ends are on. Each comes with the key that named it."""
    networks = {(sites[e.site].nodes or {})[e.group].network for _, e in ends if e.group}
    networks |= {asked} if asked else set()
    if len(networks) > 1:
        cause = "the networks {} and {} are not joined".format(*sorted(networks))
        raise Problem((*path, ends[-1][0]), cause, "Put both ends on one network.")
    network = next(iter(networks), GPU_NETWORK)
    for key, end in ends:
        if network not in (GPU_NETWORK, *(sites[end.site].networks or ())):
            cause = f"{end.site} has no network '{network}'"
            raise Problem((*path, key), cause, f"Add it under sites.{end.site}.networks.")
    return network


def select(text: str, sites: Sites, path: KeyPath, *, whole_server: bool = False) -> Selection:
    """Parse an endpoint. `east/0` is one GPU, or with `whole_server` all of that server's."""
    name, *indices = (part.strip() for part in text.split("/"))
    if name not in sites:
        raise Problem(path, f"there is no site '{name}'", suggest(name, sites))
    if len(indices) > 2 or not (indices or whole_server):
        raise Problem(path, f"'{text}' is not an endpoint", _FORM)
    site, (first, second) = sites[name], [*indices, None, None][:2]

    def span(index: str, count: int, what: str) -> range:
        if index == "*":
            return range(count)
        found = _SPAN.fullmatch(index)
        if not found or (first := int(found[1] or found[2])) > (last := int(found[2])):
            raise Problem(path, f"'{text}' is not an endpoint", _FORM)
        if last >= count:
            raise Problem(
                path,
                f"'{text}' names {what} {last}, but {name} has only {count}",
                f"Count from 0: the last {what} is {count - 1}.",
            )
        return range(first, last + 1)

    if site.nodes and first and first[0].isalpha():
        if first not in site.nodes:
            raise Problem(path, f"{name} has no nodes '{first}'", suggest(first, site.nodes))
        nodes = span("*" if second is None else second, site.nodes[first].count, f"{first} node")
        return Selection(name, nodes, range(1), first)
    server = "*" if first is None else first
    if second is None:
        second = "*" if whole_server or server == "*" else "0"
    return Selection(name, span(server, site.servers, "server"), span(second, site.gpus, "GPU"))


def host_label(end: Endpoint, network: str, sites: Sites) -> str:
    """Name the host of an endpoint on a network. GPUs that share a NIC there share its host."""
    site = sites[end.site]
    if isinstance(end, Gpu) and network == GPU_NETWORK and site.gpus_a_nic > 1:
        return f"{end.site}/{end.server}/nic{site.rail_of(end.gpu)}"
    return sender_label(end, network)


def sender_label(end: Endpoint, network: str) -> str:
    """Name an endpoint as workloads tell them apart. On a side network, a server is one."""
    on_the_side = isinstance(end, Gpu) and network not in (GPU_NETWORK, SCALE_UP)
    return f"{end.site}/{end[1]}/{network}" if on_the_side else str(end)


def along_rails(sites: Sites) -> tuple[str, ...]:
    """Name the sites in which a ring should follow the rails, because servers span the spines."""
    return tuple(name for name, site in sites.items() if site.rail_aligned and not site.scale_up)
