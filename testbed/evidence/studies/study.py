"""Running a study. Each is a module of this package, with `points`, `read` and `report`.

One that also has `later_points` gets a second round, chosen from the first one's results.
`cli.evidence` and `api` call `conduct`.
"""

import importlib
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import pandas as pd

from testbed import runner
from testbed.batch import cache, directory
from testbed.report.page import FILE, Page
from testbed.results.directory import SCENARIO, Result
from testbed.scenario import bundled
from testbed.scenario.load import Draft
from testbed.scenario.problems import suggest
from testbed.support import spreadsheet
from testbed.support.errors import InputError, RunError
from testbed.support.progress import Progress


class StudyPoint(NamedTuple):
    """One run in a study's grid."""

    labels: Mapping[str, Any]
    """The values that identify the point, which become its first columns in the study's table."""
    changes: Mapping[str, object]
    """The changes that the point makes to the study's scenario, by dotted key."""


def conduct(
    name: str, scheduler: str | None, out: Path | None, progress: Progress
) -> tuple[pd.DataFrame, Page, Path]:
    """Run every point of a study. Give its table, its page, and the directory that holds them."""
    if (name := name.lower()) not in bundled.STUDIES:
        raise InputError(f"There is no study '{name}'. {suggest(name, bundled.STUDIES)}")
    directory.refuse_if_taken(out)
    cache.check_scheduler(scheduler)
    topic = importlib.import_module(f"testbed.evidence.studies.{name.replace('-', '_')}")
    points: Sequence[StudyPoint] = list(topic.points())
    place = directory.claim(out, name)

    def run_all(stem: str, own: Sequence[StudyPoint]) -> dict[str, StudyPoint]:
        named = {f"{stem}{n}": point for n, point in enumerate(own)}
        scenarios = {
            run: runner.check(draft(name, p)).scenario.as_written for run, p in named.items()
        }
        if errors := cache.run_all(scenarios, place / directory.RUNS, scheduler, progress):
            raise RunError("\n".join(f"{run}: {error}" for run, error in errors.items()))
        return named

    done = run_all("point", points)
    if later_points := getattr(topic, "later_points", None):
        results = [Result(place / directory.RUNS / run) for run in done]
        done |= run_all("follow-up", list(later_points(points, results)))

    rows, doubts = [], []
    for run, point in done.items():
        result = Result(place / directory.RUNS / run)
        row = {**point.labels, "run": f"{directory.RUNS}/{run}"}
        if flaw := result.summary.get("error") or "; ".join(result.summary["untrusted_because"]):
            doubts.append(f"{row['run']} is left out: {flaw}")
        rows.append(row | ({} if flaw else topic.read(point, result)))
    table = pd.DataFrame(rows)
    (place / "study.csv").write_text(spreadsheet.to_csv(table), encoding="utf-8")
    finding, sections = topic.report(table)
    page = Page(f"fabriclab study: {name}", finding, sections, doubts)
    page.write(place / FILE)
    page.save_figures(place / "figures", "svg")
    directory.finish(place)
    return table, page, place


def draft(name: str, point: StudyPoint) -> Draft:
    """Give the named study's scenario with a point's changes applied."""
    return Draft(bundled.STUDIES[name] / SCENARIO, point.changes)
