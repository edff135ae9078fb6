"""The `scaling` block of a run's summary. `scaling.notes` fills it in, and results carry it."""

from testbed.support.documents import Document, Number


class ScalingSummary(Document):
    """What a run emulated of its scenario. docs/scaling.md describes the keys."""

    gpus: int
    servers: dict[str, list[int]]
    rails: dict[str, list[int]]
    dci_factor: Number
    layers_a_step: dict[str, int]
    kept: list[str]
    not_kept: list[str]

    @property
    def is_as_written(self) -> bool:
        """True if every GPU and every call was emulated, though perhaps shrunk."""
        return not (self.servers or self.layers_a_step)

    @property
    def lines(self) -> list[str]:
        """What was kept, and then what was not."""
        return self.kept + [f"Not kept: {line}" for line in self.not_kept]
