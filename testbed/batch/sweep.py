"""Runs a grid of settings and seeds into one table, with a row for each run.

`cli.studies` and `api` call it.
"""

import itertools
import math
import re
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

from testbed import runner
from testbed.batch import cache, directory
from testbed.batch.directory import MOST_RUNS
from testbed.planner import buffers, layout
from testbed.planner.outline import Outline
from testbed.planner.port_kinds import in_bytes
from testbed.results import metrics
from testbed.results.comparison import FORMAT, SWEEP, SweepDocument
from testbed.results.directory import Result
from testbed.scenario.document import fold_dotted
from testbed.scenario.fields import Model
from testbed.scenario.load import Draft, Source, in_turn, repeated
from testbed.scenario.model import Scenario
from testbed.support import spreadsheet
from testbed.support.errors import InputError
from testbed.support.progress import Progress
from testbed.support.units import Amount

if TYPE_CHECKING:
    import pandas as pd

TABLE = "sweep"


def parse_axis(option: str) -> tuple[str, list[str]]:
    """Split `KEY=V1,V2` into its key and values."""
    key, equals, text = option.partition("=")
    if not (key and equals):
        raise InputError(f"--vary {option}: write KEY=V1,V2, as in dci.metro.distance=10km,80km.")
    return fold_dotted(key), split_values(text)


def split_values(text: str) -> list[str]:
    """Split a list of values at its commas. A comma inside brackets belongs to its value."""
    values, depth = [""], 0
    for character in text:
        depth += (character in "[{") - (character in "]}")
        if character == "," and not depth:
            values.append("")
        else:
            values[-1] += character
    return [value.strip() for value in values]


class Sweep:
    """A grid of settings and seeds, with the scenario of each run checked.

    The constructor raises every InputError. Nothing starts until `execute`.
    """

    def __init__(
        self,
        source: Source,
        axes: Mapping[str, Sequence[object]],
        *,
        overrides: Mapping[str, object] | None,
        policy: Source | None,
        seeds: int,
        out: Path | None,
    ) -> None:
        count = seeds * math.prod(map(len, axes.values()))
        if count > MOST_RUNS:
            raise InputError(
                f"That makes {count} runs, and a sweep takes 1 to {MOST_RUNS} runs. "
                "Use fewer seeds or values."
            )
        if count < 1 or any(isinstance(each, str) for each in axes.values()):
            raise InputError(f"A sweep takes lists of values and seeds for 1 to {MOST_RUNS} runs.")
        if twice := repeated(axes):
            raise InputError(f"--vary: {twice} is given twice. List all its values in one.")
        axes = {fold_dotted(key): values for key, values in axes.items()}
        if policy is not None and "policy" in axes:
            raise InputError("--policy would override every value of --vary policy. Remove one.")
        directory.refuse_if_taken(out)
        self._out, self._axes = out, list(axes)
        self._rows: dict[str, dict[str, Any]] = {}
        self._scenarios: dict[str, Scenario] = {}
        self.headlines: dict[str, None] = {}
        self.warnings: list[str] = []
        for number, values in enumerate(itertools.product(*axes.values())):
            point = dict(zip(axes, values, strict=True))
            draft = Draft(source, in_turn(overrides, point), policy, varied=point)
            outline, self._name = runner.check(draft), draft.name
            with draft.blame():
                layout.check_cost(outline.scenario, outline.packets)
            self.headlines |= {
                m.name: None for m in metrics.of_scenario(outline.scenario) if m.workload
            }
            known = {key: str(value) for key, value in point.items()} | _resolved(outline)
            for seed in range(outline.scenario.seed, outline.scenario.seed + seeds):
                name = f"point{number}-seed{seed}"
                self._rows[name] = {"point": number, "seed": seed, **known}
                seeded = Draft(source, in_turn(overrides, point), policy, seed)
                self._scenarios[name] = seeded.validate().replacing()  # without its lists of ranks
        self._note_side_effects(axes)

    def _note_side_effects(self, axes: Mapping[str, Sequence[object]]) -> None:
        rows = list(self._rows.values())
        for column in (column for column in rows[0] if column.startswith("resolved.")):
            key = re.sub(r"^resolved\.|_bytes$|@.*", "", column)
            asked = any(key.startswith(axis) or axis.startswith(key) for axis in axes)
            if column.endswith("_bytes") and not asked and len({r.get(column) for r in rows}) > 1:
                self.warnings.append(f"{key} changes with the sweep too: see the column {column}.")

    def execute(self, scheduler: str | None, progress: Progress) -> tuple["pd.DataFrame", Path]:
        """Make the runs that are missing, and give the sweep's table and its directory."""
        import pandas as pd

        cache.check_scheduler(scheduler)
        place = directory.claim(self._out, f"{self._name}-sweep")
        errors = cache.run_all(self._scenarios, place / directory.RUNS, scheduler, progress)
        rows = []
        for name, known in self._rows.items():
            if name in errors:
                rows.append(known | {"status": "error", "trusted": False, "error": errors[name]})
                continue
            summary = Result(place / directory.RUNS / name).summary
            row = known | {key: summary.get(key) for key in ("status", "trusted", "error")}
            row |= {"run": f"{directory.RUNS}/{name}", "warnings": " ".join(summary["warnings"])}
            rows.append(row | _numbers(summary["workloads"]) | _numbers(summary["dci"], "dci."))
        table = pd.DataFrame(rows)
        table.to_parquet(place / f"{TABLE}.parquet", index=False)
        (place / f"{TABLE}.csv").write_text(spreadsheet.to_csv(table), encoding="utf-8")
        about = SweepDocument(
            format=FORMAT, axes=self._axes, headlines=list(self.headlines), warnings=self.warnings
        )
        directory.conclude(place, SWEEP, about, finished=not errors)
        return table, place


def _resolved(outline: Outline) -> dict[str, float]:
    """What each DCI came to, since sizes in `bdp` follow its rate and length."""
    scenario = outline.scenario
    found: dict[str, float] = {}
    for kind in (kind for kind in outline.queues if kind.dci):
        own = {"rate_bps": kind.rate_bps, "delay_s": kind.delay_s}
        own["buffer_bytes"] = buffers.of_port(scenario, kind).size_bytes
        for key, value in own.items():
            found.setdefault(f"resolved.dci.{kind.dci}.{key}", value)
        for name, entry in scenario.policy.classes.items():
            sizes = dict(entry.dci or ())
            for key, block in list(sizes.items()):
                if isinstance(block, Model):
                    sizes |= {f"{key}.{inner}": value for inner, value in block}
            for key, size in sizes.items():
                if isinstance(size, Amount) and size.unit == "bdp":
                    column = f"resolved.policy.classes.{name}.dci.{key}@{kind.dci}_bytes"
                    found.setdefault(column, in_bytes(size, scenario, kind))
    return found


def _numbers(tree: Mapping[str, Any], prefix: str = "") -> dict[str, Any]:
    """Every number in it, under its dotted name."""
    found: dict[str, Any] = {}
    for key, value in tree.items():
        if isinstance(value, Mapping):
            found |= _numbers(value, f"{prefix}{key}.")
        elif not isinstance(value, str | list):
            found[prefix + key] = value
    return found
