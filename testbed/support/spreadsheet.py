"""Writing tables as CSV that is safe to open in a spreadsheet.

`batch.sweep`, `report.page` and `evidence` save their tables with it.
"""

from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    import pandas as pd


def to_csv(table: "pd.DataFrame") -> str:
    """Give a table as CSV, with an apostrophe before any text that looks like a formula."""
    return table.astype(object).map(_as_text).rename(columns=_as_text).to_csv(index=False)


def _as_text(value: Any) -> Any:
    """Put an apostrophe before text that a spreadsheet would take for a formula."""
    return f"'{value}" if isinstance(value, str) and value.startswith(tuple("=+-@\t\r")) else value
