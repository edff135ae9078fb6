"""Tables as CSV."""

from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    import pandas as pd


def to_csv(table: "pd.DataFrame") -> str:
    return table.astype(object).map(_as_text).rename(columns=_as_text).to_csv(index=False)


def _as_text(value: Any) -> Any:
    """A spreadsheet must not take it for a formula."""
    return f"'{value}" if isinstance(value, str) and value.startswith(tuple("=+-@\t\r")) else value
