"""Checking the links of `fabric: graph`, and giving each switch its role by its height.

`topologies.fabrics.graph` calls this. Switches and links are put in the order in which a built-in
fabric has them, so that a copy of one gets the same addresses, ports and hashes.
"""

import difflib
import itertools
import re
from collections import Counter
from collections.abc import Collection, Iterable, Iterator, Sequence

import networkx as nx

from topologies.blueprint import Blueprint, PlannedLink, PlannedSwitch
from topologies.cables import Link
from topologies.site import GPU_NETWORK, SCALE_UP, Site
from topologies.tiers import BORDER, FabricError

_ROLES = "leaf", "spine", "core"
_MOST_NAMED, _MOST_LINKS = 6, 1_000_000
_TAKEN = rf"(?i:(plane|rail)\d+|{GPU_NETWORK}|{SCALE_UP}|bus)"
_SPAN = r"(\*|\d{1,9}(?: *- *\d{1,9})?)"


def wire(
    site: Site, links: Sequence[Link], declared: Collection[str], borders: Sequence[str]
) -> Blueprint:
    """Give one plane's switches and links. Raises FabricError for what does not connect."""
    leaves: dict[int, PlannedLink] = {}
    between: list[PlannedLink] = []
    for link in links:
        nic_end, switch = sorted((link.one, link.other), key=_is_switch)
        for name in filter(_is_switch, (nic_end, switch)):
            _check_name(site, name, declared)
        if not _is_switch(switch) or nic_end == switch:
            cause = f"the link from {link.one} to {link.other} does not lead to another switch"
            raise FabricError("links", cause, "Join a NIC to a switch, or two switches.")
        if not _is_switch(nic_end):
            _attach(site, link, nic_end, switch, leaves)
        elif len(between) + link.parallel > _MOST_LINKS:
            raise FabricError("links", f"there are more than {_MOST_LINKS:,}", "Use fewer.")
        else:
            between += [PlannedLink(nic_end, switch, link.rate_bps or site.nic_bps)] * link.parallel
    levels = _levels(site, leaves, between, [*declared, *borders])
    switches = _with_roles(site, levels, borders)
    place = {switch.name: number for number, switch in enumerate(switches)}
    ordered = sorted((*sorted((place[str(a)], place[b])), bps) for a, b, bps in between)
    upward = [
        PlannedLink(switches[int(a)].name, switches[int(b)].name, bps) for a, b, bps in ordered
    ]
    top = [switch.name for switch in switches if switch.level == switches[-1].level]
    return Blueprint(switches, [leaves[n] for n in sorted(leaves)] + upward, list(borders) or top)


def with_borders(site: Site, own: Blueprint) -> Blueprint:
    """Add non-blocking borders above the top tier, unless the site is one switch."""
    if len(own.switches) == site.planes == 1:
        return own
    names, level = [f"{BORDER}{n}" for n in range(site.borders)], own.switches[-1].level + 1
    if taken := {*names} & {switch.name for switch in own.switches}:
        cause = f"{min(taken)} is the name of a border that would be added"
        raise FabricError("links", cause, "List your own borders under border_switches.")
    below = [link for link in own.links if link.upper in own.exits]
    down_bps = Counter[str]()
    for link in below:
        down_bps[link.upper] += round(link.rate_bps)
    fullest_bps, fastest_bps = max(down_bps.values()), max(link.rate_bps for link in below)
    rate_bps = site.border_uplink_bps or max(fullest_bps / site.borders, fastest_bps)
    return Blueprint(
        own.switches + [PlannedSwitch(name, BORDER, level) for name in names],
        own.links + [PlannedLink(top, name, rate_bps) for top in own.exits for name in names],
        names,
    )


def _is_switch(end: str) -> bool:
    return end[:1].isalpha() and "/" not in end


def _check_name(site: Site, name: str, declared: Collection[str]) -> None:
    others = {part.name for parts in (site.nodes, site.networks) for part in parts}
    if not re.fullmatch(r"[A-Za-z][A-Za-z0-9_.-]{0,99}", name):
        cause, advice = "is not a valid name", "Use letters, digits, dots, _ and -."
    elif name in others or re.fullmatch(_TAKEN, name):
        cause, advice = "already names another part of the site", "Write nodes as storage/0."
    elif declared and name not in declared:
        near = difflib.get_close_matches(name, declared, 1)
        cause, advice = (
            "is not among the switches",
            f"Did you mean {near[0]}?" if near else "Add it.",
        )
    else:
        return
    raise FabricError("links", f"'{name}' {cause}", advice)


def _attach(site: Site, link: Link, end: str, switch: str, leaves: dict[int, PlannedLink]) -> None:
    for number, rate_bps in _nics(site, end):
        name = site.nic_name(number)
        if number in leaves or link.parallel > 1:
            cause = f"{name} has more than one link"
            raise FabricError("links", cause, "Give each NIC one. For more ports, set planes.")
        if link.rate_bps not in (None, rate_bps):
            cause = f"the link of {name} has another rate than its NIC"
            raise FabricError("links", cause, "Set nic, or degrade the link with an event at 0.")
        leaves[number] = PlannedLink(number, switch, rate_bps)


def _nics(site: Site, end: str) -> Iterator[tuple[int, float]]:
    """Yield the number and the rate of each NIC that a link's end names."""

    def span(text: str | None, count: int, what: str) -> range:
        if text in (None, "*"):
            return range(count)
        first, *_, last = [int(number) for number in str(text).split("-")] * 2
        if not first <= last < count:
            cause = f"'{end}' names a {what} that the site lacks"
            raise FabricError("links", cause, f"Count from 0: the last is {count - 1}.")
        return range(first, last + 1)

    if found := re.fullmatch(f"{_SPAN}(?: */ *(?:nic)?{_SPAN})?", end, re.ASCII):
        each = site.nics_a_server
        servers, nics = span(found[1], site.servers, "server"), span(found[2], each, "NIC")
        yield from ((s * each + n, site.nic_bps) for s, n in itertools.product(servers, nics))
        return
    for group in site.fabric_nodes:
        if found := re.fullmatch(f"{group.name}/{_SPAN}", end, re.ASCII):
            first = site.first_host(GPU_NETWORK, group.name)
            yield from ((first + n, group.nic_bps) for n in span(found[1], group.count, "node"))
            return
    advice = "Write leaf0 for a switch, 0/1 or 0-3/* for NICs, and storage/0 for a node."
    raise FabricError("links", f"'{end}' is neither a switch nor a NIC of the site", advice)


def _levels(
    site: Site, leaves: dict[int, PlannedLink], between: list[PlannedLink], named: Iterable[str]
) -> dict[str, int]:
    """Give each switch's height, once all are known to be connected."""
    count = site.servers * site.nics_a_server + sum(group.count for group in site.fabric_nodes)
    if len(leaves) < count:
        loose = (site.nic_name(n) for n in range(count) if n not in leaves)
        cause = f"no link leads to {_some(loose, count - len(leaves))}"
        raise FabricError("links", cause, "Give every NIC a link to a switch.")
    graph: nx.Graph[str] = nx.Graph()
    lowest = {link.upper for link in leaves.values()}
    graph.add_nodes_from([*lowest, *named])
    graph.add_edges_from((str(link.lower), link.upper) for link in between)
    parts = sorted(nx.connected_components(graph), key=lambda own: (-len(own), min(own)))
    if apart := sorted(itertools.chain(*parts[1:]), key=_naturally):
        cause = f"nothing joins {_some(apart, len(apart))} to {min(parts[0], key=_naturally)}"
        raise FabricError("links", cause, "Add the missing links, or check the names.")
    ends = [name for name in graph if graph.degree[name] == 1 and name not in {*lowest, *named}]
    if dead := sorted(ends if len(lowest) > 1 else (), key=_naturally):
        cause = f"no path leads through {_some(dead, len(dead))}, with one neighbour and no NIC"
        raise FabricError("links", cause, "Check the names, or list all under switches.")
    heights = nx.multi_source_dijkstra_path_length(graph, lowest)
    return {name: 1 + int(height) for name, height in heights.items()}


def _with_roles(site: Site, levels: dict[str, int], borders: Sequence[str]) -> list[PlannedSwitch]:
    own = {name: level for name, level in levels.items() if level == 1 or name not in borders}
    if len({*borders}) < len(borders):
        raise FabricError("border_switches", "a switch is listed twice", "List each once.")
    if site.planes > 1 and (both := {*own} & {*borders}):
        cause = f"{min(both)} has NICs, so it is in one plane, and a border serves them all"
        raise FabricError("border_switches", cause, "Name switches without NICs.")
    top = max(own.values())
    roles = _ROLES if len(own) > 1 else ("switch",)
    found = [PlannedSwitch(name, roles[min(n, len(roles)) - 1], n) for name, n in own.items()]
    found += (PlannedSwitch(name, BORDER, top + 1) for name in borders if name not in own)
    return sorted(found, key=lambda switch: (switch.level, _naturally(switch.name)))


def _some(names: Iterable[str], count: int) -> str:
    listed = ", ".join(itertools.islice(names, _MOST_NAMED))
    return listed + f" and {count - _MOST_NAMED:,} more" * (count > _MOST_NAMED)


def _naturally(name: str) -> list[tuple[str, int]]:
    return [(text, int(digits or -1)) for text, digits in re.findall(r"(\D*)(\d*)", name)]
