"""Describes a page as plain data, and writes it as one HTML file that needs no network.

The rest of `report`, `lessons.page` and `evidence` build their pages from these blocks.
"""

import contextlib
import importlib.metadata
import json
import os
import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import jinja2
import pandas as pd
import vl_convert

from testbed.report.charts import STYLE, Spec
from testbed.support import spreadsheet
from testbed.support.cache import cache_directory
from testbed.support.errors import InputError
from testbed.support.units import roughly

FILE = "report.html"
FORMATS = ("svg", "png")

_SHOWN_ROWS, _SAVED_ROWS = 100, 2000
_UNITS = {"_s": "s", "_bps": "bps", "bytes": "B"}
_SHARES = ("share", "utilization", "change", "loss")


@dataclass(frozen=True)
class Figure:
    """A chart on a page, with its caption."""

    name: str
    """The stem of the figure's file name, which therefore must never be a user's text."""
    chart: Spec
    caption: str = ""

    @property
    def spec(self) -> Spec:
        """The chart's Vega-Lite specification with the shared style, as plain JSON values."""
        text = json.dumps(self.chart | {"config": STYLE}, default=lambda number: number.item())
        return dict(json.loads(text))


@dataclass(frozen=True)
class Table:
    """A table on a page, which can also be saved as CSV.

    Numbers are shown in the unit that ends their column's name, and saved as they are.
    """

    name: str
    rows: pd.DataFrame
    caption: str = ""
    saved: pd.DataFrame | None = None
    """The numbers to save in the CSV, if `rows` has them in words."""

    @property
    def headings(self) -> list[tuple[str, bool]]:
        """Each column's heading, with whether the column holds numbers."""
        return [
            (_heading(str(name)), pd.api.types.is_numeric_dtype(column))
            for name, column in self.rows.items()
        ]

    @property
    def cells(self) -> Iterator[list[str]]:
        """The text of each cell in the rows that are shown."""
        for row in self.rows.head(_SHOWN_ROWS).itertuples(index=False):
            yield [_cell(str(name), value) for name, value in zip(self.rows, row, strict=True)]

    @property
    def note(self) -> str:
        """The sentence that says how many rows are shown, or "" if all are."""
        count = len(self.rows)
        saved = f", and the CSV has {_SAVED_ROWS:,}" if count > _SAVED_ROWS else ""
        return f"{_SHOWN_ROWS} of {count:,} rows are shown{saved}." if count > _SHOWN_ROWS else ""

    @property
    def csv(self) -> str:
        return spreadsheet.to_csv(
            (self.rows if self.saved is None else self.saved).head(_SAVED_ROWS)
        )


@dataclass(frozen=True)
class Code:
    """A block of preformatted text, such as flags or a scenario."""

    text: str


Block = str | Figure | Table | Code
"""One item of a section. A string is a paragraph of plain text."""


@dataclass(frozen=True)
class Section:
    """A titled part of a page."""

    title: str
    blocks: Sequence[Block]


@dataclass(frozen=True)
class Page:
    """A whole report: its title, its main finding, and its sections."""

    title: str
    finding: str
    sections: Sequence[Section]
    warnings: Sequence[str] = ()
    """What a reader must know before believing the finding."""

    @property
    def figures(self) -> list[Figure]:
        blocks = (block for section in self.sections for block in section.blocks)
        return [block for block in blocks if isinstance(block, Figure)]

    def write(self, file: Path) -> None:
        loader = jinja2.FileSystemLoader(Path(__file__).parent)
        templates = jinja2.Environment(
            loader=loader, autoescape=True, undefined=jinja2.StrictUndefined
        )
        templates.filters["kind"] = lambda block: type(block).__name__
        library = plotting_library() if self.figures else None
        text = templates.get_template("page.html").render(page=self, library=library)
        _replace(file, text.encode(errors="replace"))

    def save_figures(self, directory: Path, form: str) -> list[Path]:
        """Save each figure in `directory` and list the files. `form` is one of FORMATS."""
        files = []
        for figure in self.figures:
            files.append(directory / f"{figure.name}.{form}")
            _replace(files[-1], _picture(figure.spec, form))
        return files


def plotting_library() -> str:
    """Give Vega-Lite as one script. Putting it together takes seconds, so it is cached."""
    file = cache_directory() / f"vega-{importlib.metadata.version('vl-convert-python')}.js"
    with contextlib.suppress(OSError):
        return file.read_text(encoding="utf-8")
    script = vl_convert.javascript_bundle(None)  # type: ignore[arg-type]
    with contextlib.suppress(InputError):
        _replace(file, script.encode())
    return script


def _picture(spec: Spec, form: str) -> bytes:
    if form == "png":
        return vl_convert.vegalite_to_png(spec, scale=2, allowed_base_urls=[])
    # A viewer's font may be wider than the one that measured the legend.
    room = {"padding": {"left": 5, "top": 5, "bottom": 5, "right": 30}}
    return vl_convert.vegalite_to_svg(room | spec, allowed_base_urls=[]).encode()


def _replace(file: Path, content: bytes) -> None:
    """Write by way of a draft. If the process is killed, the next one takes the draft's place."""
    draft = file.with_name(f".{file.name}.part")
    try:
        file.parent.mkdir(parents=True, exist_ok=True)
        draft.unlink(missing_ok=True)
        try:
            draft.write_bytes(content)
            draft.replace(file)
        finally:
            draft.unlink(missing_ok=True)
    except OSError as error:
        raise InputError(f"{file}: cannot write it: {os.strerror(error.errno or 0)}.") from error


def _heading(column: str) -> str:
    if "." in column:
        return column
    for suffix in ("_s", "_bps", "_bytes"):
        column = column.removesuffix(suffix)
    return column.replace("_", " ")


def _cell(column: str, value: Any) -> str:
    if pd.isna(value):
        return "-"
    if pd.api.types.is_bool(value):
        return "yes" if value else "no"
    if isinstance(value, str):
        return value
    units = [unit for suffix, unit in _UNITS.items() if re.search(rf"{suffix}(\.p\d+)?$", column)]
    if units or column.endswith(_SHARES):
        return roughly(value, units[0] if units else "%")
    return f"{value:,.0f}" if value == round(value) or abs(value) >= 1000 else f"{value:.4g}"
