"""Lays out a change request, for `report.draw`.

It must print on three sheets, so every list has a budget. `request.json` has what is cut.
"""

import textwrap
from collections import defaultdict
from collections.abc import Iterable, Iterator

import pandas as pd

from testbed.report import changes, request_words
from testbed.report.page import Block, Code, Page, Section, Table
from testbed.results.request import REQUEST, RequestDocument, Script

_COLUMNS = 120
"""The characters of a printed line, on the low side."""
_LINES = {"warnings": 7, "keys": 14, "effects": 8, "how": 6, "notes": 6, "left out": 12}
_LINES |= {"results": 22, "script": 16, "again": 8}
_LONGEST_CELL = 44
_WORST_FIRST = ("worse", "unclear", "better", "same", None)
_METHOD = (
    "Real packets crossed Linux queues and Open vSwitch, not your switch's chip or your NICs' "
    "firmware. Only the scenario's own traffic ran, and every port had the policy."
)
_SIGNATURES = (
    "Requested by: ____________________   Approved by: ____________________   Date: __________"
)


def page(document: RequestDocument) -> Page:
    """Build the page: what changes, what it does, what was left out, and how to make it."""
    sections = [
        Section("What changes", list(_changes(document))),
        Section("Who gains and who loses", list(_results(document))),
        Section("What the emulation left out", _some(_left_out(document), _LINES["left out"])),
        *_commands(document),
        Section("To run it again", list(_again(document))),
        Section("Approval", [_SIGNATURES]),
    ]
    names = changes.some([case.name for case in document.cases])
    title = f"Change request for {_cell(names)}, {document.date}"
    warnings = _some(request_words.warnings(document), _LINES["warnings"])
    return Page(title, _cut(request_words.finding(document), 3), sections, warnings)


def _cut(text: str, lines: int) -> str:
    return text if len(text) <= lines * _COLUMNS else f"{text[: lines * _COLUMNS - 1]}…"


def _cell(text: str) -> str:
    half = _LONGEST_CELL // 2
    return text if len(text) <= _LONGEST_CELL else f"{text[: half - 1]}…{text[-half:]}"


def _fitting(texts: list[str], lines: int, columns: int = _COLUMNS) -> int:
    """Count how many of these texts fit in so many printed lines."""
    for count, text in enumerate(texts):
        if (lines := lines - max(len(textwrap.wrap(text, columns)), 1)) < 0:
            return count
    return len(texts)


def _rest(count: int) -> str:
    return f"{REQUEST} has {count} more." * (count > 0)


def _some(texts: Iterable[str], lines: int) -> list[str]:
    every = [_cut(text, 3) for text in dict.fromkeys(texts)]
    count = _fitting(every, lines)
    return [*every[:count], *filter(None, [_rest(len(every) - count)])]


def _changes(document: RequestDocument) -> Iterator[Block]:
    rows = list(
        dict.fromkeys(
            (each.key.removeprefix("policy."), each.today or "not set", each.proposed or "not set")
            for case in document.cases
            for each in case.changes
        )
    )
    shown = [tuple(_cut(cell, 1) for cell in row) for row in rows]
    count = _fitting([max(row, key=len) for row in shown], _LINES["keys"], _COLUMNS // 3)
    table = pd.DataFrame(rows, columns=["Key", "Today", "Proposed"])
    cut = pd.DataFrame(shown[:count], columns=table.columns)
    yield Table("changes", cut, _rest(len(rows) - count), saved=table)
    by_ports = defaultdict(list)
    for effect, ports in document.switch.effects.items() if document.switch else ():
        by_ports[changes.some(ports)].append(effect)
    said = [f"On {ports}: {'; '.join(effects)}." for ports, effects in by_ports.items()]
    if others := [
        each.key for case in document.cases for each in case.changes if not each.in_policy
    ]:
        named = changes.some(list(dict.fromkeys(others)))
        said.insert(
            0, f"No switch's policy holds {named}. Change the senders or the links for that."
        )
    yield from _some(said, _LINES["effects"])


def _results(document: RequestDocument) -> Iterator[Block]:
    rows, ranks, told = [], list[tuple[int, int]](), []
    for case in document.cases:
        usual = case.conditions[0].result
        for each in case.conditions:
            label = request_words.label(document, case, each)
            told += [f"{label}: {'' if each.result else 'not tried. '}{each.how}"] * bool(each.how)
            for name in changes.decisive(usual) if usual and each.result else ():
                if entry := each.result and each.result.metrics.get(name):
                    rows.append((label, *changes.cells(name, entry)))
                    ranks.append((_WORST_FIRST.index(entry.verdict), len(ranks)))
    columns = ["Condition", "Metric", "Today", "Proposed", "Change", "95% interval", "Proposed is"]
    table = pd.DataFrame(rows, columns=columns)
    order = [index for _, index in sorted(ranks)]
    widths = ["  ".join(map(_cell, rows[index])) for index in order]
    kept = sorted(order[: _fitting(widths, _LINES["results"])])
    caption = (
        f"Both ran on the same {document.seeds} seeds. 'same' means within {document.margin:.1%}."
        + f" The worst rows are shown, and {_rest(len(rows) - len(kept))}" * (len(rows) > len(kept))
    )
    yield Table("results", table.iloc[kept].map(_cell), caption, saved=table)
    met = (
        text
        for case in document.cases
        if (result := case.conditions[0].result)
        for text, holds in result.requirements.items()
        if holds and text not in request_words.unmet(document)
    )
    if named := ", ".join(dict.fromkeys(met)):
        told.insert(0, f"As it is, the proposal meets {named}.")
    yield from _some(told, _LINES["how"])


def _left_out(document: RequestDocument) -> Iterator[str]:
    yield _METHOD
    for case in document.cases:
        yield from (f"{case.name}: " * (len(document.cases) > 1) + line for line in case.scale)
    if (switch := document.switch) and switch.not_modelled:
        listed = "; ".join(text.rstrip(".") for text in switch.not_modelled)
        yield f"Of {changes.some(switch.files)}, these were not modelled: {listed}."
    for number in range(len(document.cases[0].conditions)):
        yield from (text for case in document.cases for text in case.conditions[number].warnings)


def _commands(document: RequestDocument) -> Iterator[Section]:
    if not (switch := document.switch):
        how = "Name the switch's vendor and files after the directory, to get its commands."
        yield Section("To apply and to roll back", [f"No switch was named. {how}"])
        return
    notes = _some(switch.notes, _LINES["notes"])
    if not switch.effects and switch.apply.lines in ([], ["[]"]):
        yield Section("To apply and to roll back", ["Nothing changes on the switch.", *notes])
        return
    untried = "No command has been tried on a real switch."
    yield Section("To apply", [*_script(switch.apply), *notes, untried])
    yield Section("To roll back", list(_script(switch.rollback)))


def _script(script: Script) -> Iterator[Block]:
    yield script.how
    count = _fitting(script.lines, _LINES["script"])
    if count < len(script.lines):
        yield f"These are only the first {count} of its {len(script.lines)} lines. Use the file."
    yield Code("\n".join(script.lines[:count]))


def _again(document: RequestDocument) -> Iterator[Block]:
    commands = [each.command for case in document.cases for each in case.conditions if each.command]
    count = _fitting(commands, _LINES["again"])
    rest = _rest(len(commands) - count)
    yield f"Run these in this page's directory, with fabriclab {document.version}. {rest}"
    yield Code("\n".join(commands[:count]))
