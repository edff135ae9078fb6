"""What `compare` and `sweep` print."""

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

from testbed.cli.console import say, table, warn
from testbed.scenario.units import roughly
from testbed.studies import metrics

if TYPE_CHECKING:
    import pandas as pd


def _value(name: str, value: float | None) -> str:
    unit = metrics.unit(name)
    return roughly(value, unit) if unit else "-" if value is None else f"{value:,.0f}"


def _verdict(entry: dict[str, Any]) -> str:
    if entry["verdict"] != "unclear":
        return entry["verdict"] or "-"
    if entry.get("verdict_at_half_shrink", "unclear") != "unclear" and not entry["seeds_needed"]:
        return f"unclear ({entry['verdict_at_half_shrink']} at half the shrink)"
    return "unclear" + (f" (try {entry['seeds_needed']} seeds)" if entry["seeds_needed"] else "")


def comparison(document: dict[str, Any]) -> None:
    for candidate in document["candidates"]:
        say(f"A: {document['a']}\nB: {candidate['name']}\n")
        shown = sorted(candidate["metrics"].items(), key=lambda item: not item[1]["headline"])
        rows = (
            (
                name,
                *(_value(name, entry[arm]) for arm in "ab"),
                "-" if entry["change"] is None else f"{entry['change']:+.1%}",
                "{:+.1%} to {:+.1%}".format(*entry["ci95"]) if entry["ci95"] else "-",
                _verdict(entry),
            )
            for name, entry in shown
            if entry["headline"] or entry["a"] or entry["b"]
        )
        table(1, ("Metric", "A", "B", "Change", "95% interval", "B is"), rows)
        for finding in candidate["findings"]:
            say(finding, "bold")
        for text, met in candidate["requirements"].items():
            say(f"{'Met' if met else 'NOT MET'}: {text}", "green" if met else "bold red")
    if len(document["ranking"]) > 1:
        say(f"Best first: {', '.join(document['ranking'])}")
    say(f"{len(document['seeds'])} paired seeds; 'same' means within {document['margin']:.1%}.")
    say(f"Results: {document['directory']}")
    warn(document["warnings"])


def sweep(rows: "pd.DataFrame", axes: Sequence[str], headlines: Sequence[str]) -> None:
    """Each point's mean over its seeds that finished and can be trusted."""
    headlines = [name for name in headlines if name in rows]
    lines = []
    for _, own in rows.groupby("point"):
        good = own[own["trusted"] & (own["status"] == "ok")]
        means = (_value(name, good[name].mean()) for name in headlines)
        lines.append((*own[list(axes)].iloc[0], *means, f"{len(good)}/{len(own)}"))
    table(len(axes), (*axes, *headlines, "Good runs"), lines)
