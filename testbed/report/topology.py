"""Draws the fabric as a map of load and loss, for `report.run`."""

import itertools
import math
import re
from collections import defaultdict
from typing import Any

import networkx as nx
import pandas as pd

from testbed.contract.ports import HOST_ROLES
from testbed.report import charts
from testbed.report.charts import Spec
from testbed.results.directory import Result
from topologies.site import SCALE_UP
from topologies.tiers import BORDER

CAPTION = (
    "Each half of a link shows what its nearer end sent: the mean load over the run, and in red "
    "the packets that its queue, policer or wire lost or trimmed. A dashed link failed at some "
    "time. Point at anything for its name."
)

_WIDTH, _ROW, _LANE, _GAP = 900, 70, 18, 30
_LETTER = 6.5  # pixels
_MOST_LANES = 8

Point = tuple[float, float]


def chart(run: Result) -> Spec:
    """Chart the sites side by side, with links coloured by load and losses marked in red."""
    links = run.links[run.links["to"].isin(run.links["from"])]
    links = links[~links["role"].str.startswith("bus")]
    totals = run.queues.groupby("port")["utilization"].sum()
    circuits = list(dict.fromkeys(links[["dci", "circuit"]].dropna().itertuples(index=False)))
    top = 20 + _LANE * min(len(circuits), _MOST_LANES)
    nodes = _place(links, top)
    at = dict(zip(nodes["node"], zip(nodes["x"], nodes["y"], strict=True), strict=True))

    pieces: list[dict[str, Any]] = []
    spots, names = [], {}
    for link in links.to_dict("records"):
        points = _half(at[link["from"]], at[link["to"]], link, circuits, top)
        dropped = link["queue_drops"] + link["policer_drops"] + link["wire_losses"]
        dropped += link.get("trims", 0)
        about = {"port": link["port"], "load": 100 * totals[link["port"]], "dropped": dropped}
        about["failed"] = link["loss"] >= 1
        pieces += (
            about | dict(zip(("x", "y", "x2", "y2"), (*a, *b), strict=True))
            for a, b in itertools.pairwise(points)
        )
        if link["role"] == "dci" and len(circuits) <= _MOST_LANES:
            names[f"{link['dci']}/{link['circuit']}"] = points[-1]
        if dropped:
            (x, y), (x2, y2) = points[-2:]
            spots.append(about | {"x": (x + x2) / 2, "y": (y + y2) / 2})

    place = {axis: charts.number(axis, None, scale=None) for axis in "xy"}
    tooltip = [
        charts.name("port", "Port"),
        charts.number("load", "Load (%)", format=".1f"),
        charts.number("dropped", "Packets lost"),
    ]
    load = {"domain": [0, 100], "range": ["#d5dde3", "#4a98c9", "#08306b"], "clamp": True}
    height = nodes["y"].max() + 45
    sites = nodes.groupby("site", as_index=False)["x"].mean().assign(y=height - 5)
    layers = [
        {
            "data": charts.data(pd.DataFrame(pieces).sort_values("load").round(1)),
            "mark": {"type": "rule", "strokeWidth": 3 if len(links) < 300 else 1},
            "encoding": place
            | {"x2": {"field": "x2"}, "y2": {"field": "y2"}, "tooltip": tooltip}
            | {"strokeDash": {"condition": {"test": "datum.failed", "value": [5, 4]}, "value": []}}
            | {"color": charts.number("load", "Load (%)", scale=load)},
        },
        {
            "data": charts.data(nodes.round(1)),
            "encoding": place,
            "layer": [
                {
                    "mark": {"type": "rect", "fill": "white", "stroke": "#444", "cornerRadius": 3},
                    "encoding": {
                        "x": charts.number("left", None, scale=None),
                        "y": charts.number("above", None, scale=None),
                        "x2": {"field": "right"},
                        "y2": {"field": "below"},
                        "tooltip": charts.name("node"),
                    },
                },
                {
                    "mark": {"type": "text", "fontSize": 10},
                    "encoding": {"text": {"field": "label"}},
                },
            ],
        },
        {
            "data": charts.data(sites),
            "mark": {
                "type": "text",
                "fontSize": 13,
                "fontWeight": "bold",
                "limit": _WIDTH / len(sites),
            },
            "encoding": place | {"text": {"field": "site"}},
        },
    ]
    if names:
        rows = pd.DataFrame(
            [(name, x, y - 7) for name, (x, y) in names.items()], columns=["name", "x", "y"]
        )
        text = place | {"text": {"field": "name"}}
        layers.append(
            {"data": charts.data(rows), "mark": {"type": "text", "fontSize": 10}, "encoding": text}
        )
    if spots:
        size = charts.number("dropped", "Packets lost", scale={"range": [40, 300], "zero": False})
        size["legend"] = {
            "values": sorted({min(lost := [s["dropped"] for s in spots]), max(lost)}),
            "format": ",d",
        }
        layers.append(
            {
                "data": charts.data(pd.DataFrame(spots)),
                "mark": {"type": "circle", "color": "#d7191c", "opacity": 0.85},
                "encoding": place | {"size": size, "tooltip": tooltip},
            }
        )
    return {"width": _WIDTH, "height": height, "layer": layers}


def _place(links: pd.DataFrame, top: float) -> pd.DataFrame:
    """Sites side by side, and in each a row for every tier."""
    rows: dict[str, dict[float, list[str]]] = defaultdict(lambda: defaultdict(list))
    heights = _heights(links)
    for node in sorted(heights, key=_naturally):
        rows[node.partition("/")[0]][-heights[node]].append(node)
    tiers = sorted({tier for site in rows.values() for tier in site})
    widths = {site: max(map(len, own.values())) + 1 for site, own in rows.items()}
    unit = (_WIDTH - _GAP * (len(rows) - 1)) / sum(widths.values())
    placed, left = [], 0.0
    for site, own in rows.items():
        for tier, names in own.items():
            step, y = widths[site] * unit / len(names), top + _ROW * tiers.index(tier)
            labels = [name.partition("/")[2] for name in names]
            fits = _LETTER * max(map(len, labels)) + 8 < step
            for index, (name, label) in enumerate(zip(names, labels, strict=True)):
                x = left + (index + 0.5) * step
                wide, high = (_LETTER * len(label) / 2 + 3, 8) if fits else (min(step / 3, 5), 4)
                placed.append(
                    {"node": name, "site": site, "label": label * fits, "x": x, "y": y}
                    | {"left": x - wide, "right": x + wide, "above": y - high, "below": y + high}
                )
        left += widths[site] * unit + _GAP
    return pd.DataFrame(placed)


def _heights(links: pd.DataFrame) -> dict[str, float]:
    """Each node's hops above the hosts. Borders are on top, and so is a site's only tier."""
    inside = links[links["role"] != "dci"]
    roles = inside.groupby("from")["role"].first()
    graph = nx.Graph(list(zip(inside["from"], inside["to"], strict=True)))
    hosts = {str(node) for node, role in roles.items() if role in HOST_ROLES}
    heights: dict[str, float] = dict(nx.multi_source_dijkstra_path_length(graph, hosts))
    tiered = {node.partition("/")[0] for node, height in heights.items() if height > 1}
    for node, height in heights.items():
        if roles[node] == SCALE_UP:
            heights[node] = -1
        elif roles[node] == BORDER or (height and node.partition("/")[0] not in tiered):
            heights[node] = math.inf
    return heights


def _half(
    near: Point, far: Point, link: dict[Any, Any], circuits: list[Any], top: float
) -> list[Point]:
    """Give the points of a link's near half. A circuit goes over the top, in a lane of its own."""
    middle = (near[0] + far[0]) / 2
    if link["role"] != "dci":
        return [near, (middle, (near[1] + far[1]) / 2)]
    lane = circuits.index((link["dci"], link["circuit"])) + 1
    y = top - 8 - lane * _LANE * min(1, _MOST_LANES / len(circuits))
    return [near, (near[0] + (12 if far[0] > near[0] else -12), y), (middle, y)]


def _naturally(name: str) -> list[object]:
    return [int(part) if part.isdigit() else part for part in re.split(r"(\d+)", name)]
