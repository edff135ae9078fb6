"""Where things that are slow to make are kept between commands.

`engines.kernel`, `engines.stock`, `batch.cache` and `report.page` keep their files there.
"""

import os
from pathlib import Path


def cache_directory() -> Path:
    """Give fabriclab's directory under $XDG_CACHE_HOME, or else under ~/.cache."""
    return Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache").resolve() / "fabriclab"
