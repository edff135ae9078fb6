"""Weighted ECMP: each next hop's share of a switch's traffic, by the rates of the paths behind it.

`controllers.routing` calls it. An ECMP group has no weights, so a port that is to get more stands
in it more often.
"""

import functools
import math
from collections import Counter
from collections.abc import Mapping, Set

from controllers.network import End, Network, Switch

_CLOSE_ENOUGH = 1.02
"""The most that a port's share may exceed its due by, unless the group would get too large."""
_MOST_MEMBERS, _MOST_MEMBERS_A_PORT = 32, 4


class Capacities:
    """What each switch can carry toward one destination. Ask about the nearest switches first.

    A port counts for its rate, or for what the next switch can pass on if that is less. On the way
    up and toward a DCI, that is divided among all who feed the next switch.
    """

    def __init__(self, network: Network, targets: Set[str], down: Set[End]) -> None:
        self._network, self._down = network, down
        self._onward_bps = dict.fromkeys(targets, math.inf)
        self._line_bps = dict.fromkeys(targets, math.inf)
        self._feeders: dict[str, int] = {}
        self._circuits: dict[str, dict[End, float]] = {name: {} for name in targets}

    def members(self, switch: Switch, closer: Mapping[int, str]) -> tuple[int, ...]:
        """Give a switch's ECMP group, from the switch behind each port that leads closer."""
        name, rates, levels = switch.name, switch.rates, self._network.levels
        parallel_bps = Counter[str]()
        for port, peer in closer.items():
            parallel_bps[peer] += rates[port]
        weights, circuits = [], dict[End, float]()
        for port, peer in closer.items():
            share = rates[port] / parallel_bps[peer]
            if port in switch.dci:
                beyond_bps = sum(self._circuits[peer].values()) or self._line_bps[peer]
                circuits[name, port] = weight = min(rates[port], beyond_bps * share)
            else:
                share = 1 / self._feeders[peer] if peer in self._feeders else share
                weight = min(rates[port], self._onward_bps[peer] * share)
                circuits |= self._circuits[peer]
            weights.append(weight)
        self._onward_bps[name], self._line_bps[name] = sum(weights), parallel_bps.total()
        self._circuits[name], level = circuits, levels.get(name, 0)
        if circuits or any(levels.get(peer, 0) > level for peer in parallel_bps):
            self._feeders[name] = max(self._count_feeders(switch, closer), 1)
        ports = tuple(closer)
        if math.isclose(min(weights), most := max(weights)):
            return ports
        return tuple(ports[n] for n in _dealt(tuple(round(w / most, 9) for w in weights)))

    def _count_feeders(self, switch: Switch, closer: Mapping[int, str]) -> int:
        levels = self._network.levels
        return sum(
            levels.get(peer, 0) <= levels.get(switch.name, 0)
            for port, (peer, _) in switch.links.items()
            if not (port in closer or port in switch.dci or (switch.name, port) in self._down)
        )


@functools.lru_cache(maxsize=4096)
def _dealt(weights: tuple[float, ...]) -> list[int]:
    """Give the shortest list of indices that has each about in proportion, evenly spaced."""
    counts, total, tried = [0] * len(weights), sum(weights), []
    for size in range(1, max(_MOST_MEMBERS, _MOST_MEMBERS_A_PORT * len(weights)) + 1):
        fullest, index = min(((counts[n] + 1) / (w or 1e-12), n) for n, w in enumerate(weights))
        counts[index] += 1
        tried.append((max(fullest * total / size, _CLOSE_ENOUGH), size, list(counts)))
    *_, best = min(tried)
    places = (((k + 0.5) / count, n) for n, count in enumerate(best) for k in range(count))
    return [n for _, n in sorted(places)]
