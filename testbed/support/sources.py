"""Where fabriclab's own source is, for the engines that run it and the cache keyed by it."""

from pathlib import Path

ROOT = Path(__file__).resolve().parents[2]
"""The checkout, or the folder of installed packages."""
PACKAGES = [ROOT / name for name in ("controllers", "testbed", "topologies")]
