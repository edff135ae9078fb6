"""Writing the run's time series, which `contract.records.SERIES` describes.

`lab.experiment` opens them all. The sampler, the journal, the jobs and the NICs add rows.
"""

from array import array
from pathlib import Path

from testbed.contract.records import SERIES


class Series:
    """A buffered writer of rows of 64-bit integers."""

    def __init__(self, path: Path) -> None:
        self._file = path.open("wb", buffering=2**19)
        self._rows = array("q")

    def add(self, *row: int) -> None:
        self._rows.extend(row)
        if len(self._rows) > 2**16:
            self._flush()

    def add_packed(self, rows: bytes | memoryview) -> None:
        """Add whole rows as the kernel wrote them. They may overtake rows from `add`."""
        self._file.write(rows)

    def close(self) -> None:
        self._flush()
        self._file.close()

    def _flush(self) -> None:
        self._file.write(self._rows)
        del self._rows[:]


def open_all(work: Path) -> dict[str, Series]:
    """Open every series in the work directory, by its name."""
    return {name: Series(work / name) for name in SERIES}
