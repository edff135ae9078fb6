"""Where fabriclab's own source is.

`engines.base` and `engines.module` run and compile it, and `batch.cache` keys runs by its hash.
"""

from pathlib import Path

ROOT = Path(__file__).resolve().parents[2]
"""The directory that holds our packages: the checkout, or the folder of installed packages."""
PACKAGES = [ROOT / name for name in ("controllers", "testbed", "topologies")]
