"""Lays out a change request, for `report.draw`.

It must print on three sheets, so every list has a budget of lines. The budgets grow together for
as long as the whole page fits. `request.json` has whatever is cut.
"""

import textwrap
from collections import defaultdict
from collections.abc import Iterable, Iterator

import pandas as pd

from testbed.report import changes, request_words
from testbed.report.page import Block, Code, Page, Section, Table
from testbed.results.request import REQUEST, RequestDocument, Script

_COLUMNS, _MOST_LINES = 120, 150
"""The characters of a printed line, and the lines of three sheets, both on the low side."""
_LINES = {"warnings": 7, "keys": 12, "effects": 7, "results": 20, "how": 8, "left out": 12}
_LINES |= {"script": 14, "notes": 6, "again": 8}
_GROWTH = (6, 4, 3, 2, 1.5)
_LONGEST_CELL = 44
_WORST_FIRST = ("worse", "unclear", "better", "same", None)
_METHOD = (
    "Real packets crossed Linux queues and Open vSwitch, not your switch's chip or your NICs' "
    "firmware. Only the scenario's own traffic ran, and every port had the policy."
)
_SIGNATURES = "  ".join(f"{who}: {'_' * 22}" for who in ("Requested by", "Approved by", "Date"))


def page(document: RequestDocument) -> Page:
    """Build the page: what changes, what it does, what was left out, and how to make it."""
    roomy = (_RequestLayout(document, factor).page() for factor in _GROWTH)
    fitting = (each for each in roomy if _length(each) <= _MOST_LINES)
    return next(fitting, None) or _RequestLayout(document, 1).page()


def _height(text: str, columns: int = _COLUMNS) -> int:
    return max(len(textwrap.wrap(text, columns)), 1)


def _length(whole: Page) -> float:
    """Estimate a page's printed lines."""

    def of(block: Block) -> int:
        if isinstance(block, Table):
            columns = _COLUMNS // 3 if block.name == "changes" else _LONGEST_CELL // 2
            rows = (max(_height(cell, columns) for cell in row) for row in block.cells)
            return 1 + sum(rows) + _height(block.caption)
        lines = block.text.splitlines() if isinstance(block, Code) else [str(block)]
        return sum(map(_height, lines))

    blocks = [*whole.warnings, *(block for each in whole.sections for block in each.blocks)]
    return 3 * _height(whole.finding) + 2 * len(whole.sections) + sum(map(of, blocks))


def _cut(text: str, lines: int) -> str:
    return text if len(text) <= lines * _COLUMNS else f"{text[: lines * _COLUMNS - 1]}…"


def _cell(text: str) -> str:
    half = _LONGEST_CELL // 2
    return text if len(text) <= _LONGEST_CELL else f"{text[: half - 1]}…{text[-half:]}"


def _rest(count: int) -> str:
    return f"{REQUEST} has {count} more." * (count > 0)


class _RequestLayout:
    """The page, with every budget multiplied by one factor."""

    def __init__(self, document: RequestDocument, factor: float) -> None:
        self._document, self._factor = document, factor

    def page(self) -> Page:
        document = self._document
        left_out = self._some(self._left_out(), "left out")
        sections = [
            Section("What changes", list(self._changes())),
            Section("Who gains and who loses", list(self._results())),
            Section("What the emulation left out, and what its runs warned of", left_out),
            *self._commands(),
            Section("To run it again", list(self._again())),
            Section("Approval", [_SIGNATURES]),
        ]
        names = document.switch.files if document.switch else [c.name for c in document.cases]
        title = f"Change request for {_cell(changes.some(names))}, {document.date}"
        warnings = self._some(request_words.warnings(document), "warnings")
        return Page(title, _cut(request_words.finding(document), 3), sections, warnings)

    def _fitting(self, texts: list[str], budget: str, columns: int = _COLUMNS) -> int:
        """Count how many of these texts fit in one of the budgets."""
        lines = _LINES[budget] * self._factor
        for count, text in enumerate(texts):
            if (lines := lines - _height(text, columns)) < 0:
                return count
        return len(texts)

    def _some(self, texts: Iterable[str], budget: str) -> list[str]:
        every = [_cut(text, int(3 * self._factor)) for text in dict.fromkeys(texts)]
        count = self._fitting(every, budget)
        return [*every[:count], *filter(None, [_rest(len(every) - count)])]

    def _changes(self) -> Iterator[Block]:
        switch, keys = self._document.switch, [k for c in self._document.cases for k in c.changes]
        rows = list(
            dict.fromkeys(
                (k.key.removeprefix("policy."), k.today or "not set", k.proposed or "not set")
                for k in keys
            )
        )
        shown = [tuple(_cut(cell, int(self._factor)) for cell in row) for row in rows]
        count = self._fitting([max(row, key=len) for row in shown], "keys", _COLUMNS // 3)
        table = pd.DataFrame(rows, columns=["Key", "Today", "Proposed"])
        cut = pd.DataFrame(shown[:count], columns=table.columns)
        yield Table("changes", cut, _rest(len(rows) - count), saved=table)
        said, by_ports = [], defaultdict(list)
        if others := changes.some(list(dict.fromkeys(k.key for k in keys if not k.in_policy))):
            said.append(f"No switch's policy holds {others}. Change the senders or links for that.")
        for effect, ports in switch.effects.items() if switch else ():
            by_ports[changes.some(ports)].append(effect)
        said += (f"On {ports}: {'; '.join(effects)}." for ports, effects in by_ports.items())
        yield from self._some(said, "effects")

    def _results(self) -> Iterator[Block]:
        document, rows, ranks, told = self._document, [], list[tuple[int, int]](), []
        for case in document.cases:
            usual = case.conditions[0].result
            met = [text for text, holds in usual.requirements.items() if holds] if usual else []
            told.append(f"{case.name}: {case.about}")
            told += [f"On {case.name} as it is, the proposal meets {', '.join(met)}."] * bool(met)
            for each in case.conditions:
                label, tried = request_words.label(document, case, each), bool(each.result)
                told += [f"{label}: {'not tried. ' * (not tried)}{each.how}"] * bool(each.how)
                for name in changes.decisive(usual) if usual else ():
                    if entry := each.result and each.result.metrics.get(name):
                        rows.append((label, *changes.cells(name, entry)))
                        ranks.append((_WORST_FIRST.index(entry.verdict), len(ranks)))
        columns = ["Condition", "Metric", "Today", "Proposed", *changes.HEADINGS[3:5], "Verdict"]
        table, order = pd.DataFrame(rows, columns=columns), [index for _, index in sorted(ranks)]
        widths = ["  ".join(map(_cell, rows[index])) for index in order]
        kept = sorted(order[: self._fitting(widths, "results")])
        caption = (
            f"Both ran on the same {document.seeds} seeds. 'same' means within "
            f"{document.margin:.1%}. The verdicts must all be right together, so one can be "
            "'unclear' beside an interval that excludes zero."
        )
        if len(kept) < len(rows):
            caption += f" The worst rows are shown, and {_rest(len(rows) - len(kept))}"
        yield Table("results", table.iloc[kept].map(_cell), caption, saved=table)
        yield from self._some(told, "how")

    def _left_out(self) -> Iterator[str]:
        cases, switch = self._document.cases, self._document.switch
        yield _METHOD
        if switch and switch.not_modelled:
            listed = "; ".join(text.rstrip(".") for text in switch.not_modelled)
            yield f"Of {changes.some(switch.files)}, these were not modelled: {listed}."
        places = defaultdict(list)
        for case in cases:
            warnings = (text for each in case.conditions for text in each.warnings)
            for text in dict.fromkeys([*case.scale, *warnings]):
                places[text].append(case.name)
        for text, names in places.items():
            yield f"{changes.some(names)}: " * (len(names) < len(cases)) + text

    def _commands(self) -> Iterator[Section]:
        if not (switch := self._document.switch):
            how = "Name the switch's vendor and files after the directory, to get its commands."
            yield Section("To apply and to roll back", [f"No switch was named. {how}"])
            return
        notes = self._some(switch.notes, "notes")
        if switch.apply.lines in ([], ["[]"]):
            yield Section("To apply and to roll back", ["Nothing changes on the switch.", *notes])
            return
        untried = "No command has been tried on a real switch."
        yield Section("To apply", [*self._script(switch.apply), *notes, untried])
        yield Section("To roll back", list(self._script(switch.rollback)))

    def _script(self, script: Script) -> Iterator[Block]:
        yield script.how
        if (count := self._fitting(script.lines, "script")) < len(script.lines):
            yield f"Here are only the first {count} of its {len(script.lines)} lines. Use the file."
        yield Code("\n".join(script.lines[:count]))

    def _again(self) -> Iterator[Block]:
        conditions = (each for case in self._document.cases for each in case.conditions)
        commands = [each.command for each in conditions if each.command]
        count = self._fitting(commands, "again")
        rest = _rest(len(commands) - count)
        yield f"Run these in this page's directory, with fabriclab {self._document.version}. {rest}"
        yield Code("\n".join(commands[:count]))
