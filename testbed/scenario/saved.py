"""The few keys of a run's `scenario.yaml` that `report.run` and `report.timeline` need.

It is read without the scenario's plug-ins, so that drawing a report never runs anybody's code, and
still works when the plug-ins are gone.
"""

from pathlib import Path

from pydantic import BaseModel

from testbed.contract import frames
from testbed.scenario import document
from testbed.scenario.fields import Mtu, Time, Version


class _SavedWorkload(BaseModel):
    start: Time


class SavedScenario(BaseModel):
    """Some keys of a scenario that fabriclab wrote itself, with all its defaults filled in."""

    version: Version
    mtu: Mtu
    warmup: Time
    workloads: dict[str, _SavedWorkload]

    @classmethod
    def read(cls, file: Path) -> "SavedScenario":
        """Read a run's scenario. Raises ValueError if it is damaged."""
        return cls.model_validate(document.read(file))

    @property
    def frame_bytes(self) -> int:
        """The size of the largest frame."""
        return frames.largest_frame(self.mtu)
