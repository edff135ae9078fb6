"""Lays out the report of a comparison on several scenarios, for `report.draw`."""

import pandas as pd

from testbed.report import changes
from testbed.report.page import Block, Page, Section, Table
from testbed.results.comparison import CasesDocument


def page(name: str, document: CasesDocument) -> Page:
    """Build the page: for each candidate, one table of every scenario's headline metrics."""
    cases, sections, said = document.comparisons, [], []
    first = next(iter(cases.values()))
    warnings = [
        f"{case}: {run}: {text}" for case, c in cases.items() for run, text in c.errors.items()
    ]
    for number, arm in enumerate(each.name for each in first.candidates):
        own = {case: each.candidates[number] for case, each in cases.items()}
        rows = [
            (case, *changes.cells(*item))
            for case, candidate in own.items()
            for item in changes.decisive(candidate).items()
        ]
        table = pd.DataFrame(rows, columns=["scenario", *changes.HEADINGS])
        blocks: list[Block] = [Table(f"metrics-{number}", table, changes.method(first))]
        for case, candidate in own.items():
            blocks += (f"{case}: {finding}" for finding in candidate.findings)
            for gate, met in candidate.requirements.items():
                if met:
                    blocks.append(f"On {case} it meets {gate}.")
                else:
                    warnings.append(f"On {case}, {arm} does not meet the requirement: {gate}.")
        sections.append(Section(f"{arm} against {first.a}", blocks))
        said.append(f"{arm} is {changes.verdicts(own)}")
    folders = [f"{case}: {each.directory}" for case, each in document.cases.items()]
    sections.append(Section("The folder of each scenario's own report", folders))
    warnings += (f"{case}: {text}" for case, each in cases.items() for text in each.warnings)
    finding = f"Against {first.a} on {len(cases)} scenarios, {'. '.join(said)}."
    return Page(f"fabriclab comparison: {name}", finding, sections, warnings)
