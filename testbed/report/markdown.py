"""Writes comparisons as Markdown, for a pull request or the summary of a CI job."""

import re
from collections.abc import Iterable, Iterator, Mapping

from testbed.report import changes
from testbed.results.comparison import ComparisonDocument

FILE = "compare.md"

_MARKUP = re.compile(r"[\\`*\[\]<>|~&$#!@]|(?<![^\W_])_|_(?![^\W_])|:(?=\S)|(?<=www)\.")


def text(cases: Mapping[str, ComparisonDocument]) -> str:
    """Give the comparisons of these scenarios as one Markdown document."""
    passed = all(each.passed for each in cases.values())
    blocks = [f"## fabriclab compare: {'passed' if passed else 'FAILED'}"]
    blocks += (block for name, each in cases.items() for block in _blocks(name, each))
    return "\n\n".join(filter(None, blocks)) + "\n"


def _blocks(name: str, document: ComparisonDocument) -> Iterator[str]:
    for candidate in document.candidates:
        yield f"### {_escaped(f'{name}: {candidate.name} against {document.a}')}"
        rows = (changes.cells(*each) for each in changes.worth_showing(candidate).items())
        rule = "|---|--:|--:|--:|--:|---|"
        yield "\n".join([_row(changes.HEADINGS), rule, *map(_row, rows)])
        items = [
            f"{'Met' if met else '**NOT MET**'}: {_escaped(gate)}"
            for gate, met in candidate.requirements.items()
        ]
        yield _list([*items, *map(_escaped, candidate.findings)])
    yield changes.method(document)
    items = [f"**Error** in {run}: {_escaped(error)}" for run, error in document.errors.items()]
    yield _list([*items, *(f"Warning: {_escaped(each)}" for each in document.warnings)])


def _list(items: Iterable[str]) -> str:
    return "\n".join(f"- {item}" for item in items)


def _row(cells: Iterable[str]) -> str:
    return f"| {' | '.join(map(_escaped, cells))} |"


def _escaped(words: str) -> str:
    """Keep a user's text on one line, and from being read as markup, a link or a mention."""
    return _MARKUP.sub(r"\\\g<0>", changes.one_line(words))
