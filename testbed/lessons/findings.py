"""What a lesson's run showed, beside the theory, as plain data. A recording is one of these.

`lessons.topics` and `lessons.live` make the findings. `lessons.page` and `cli.learn` show them.
"""

from collections.abc import Iterable
from typing import Annotated, Literal, NamedTuple, Self

from pydantic import AfterValidator, BaseModel, Field

from testbed.support.units import roughly

_MOST_POINTS = 400

RoundedNumber = Annotated[
    float, Field(allow_inf_nan=False), AfterValidator(lambda value: float(f"{value:.5g}"))
]
CurveSource = Literal["measured", "theory"]


class Check(BaseModel):
    """One part of a lesson's conclusion: a measurement, and the range that theory allows it."""

    what: str
    unit: str
    """A unit that `support.units.roughly` knows, or empty for a count."""
    measured: RoundedNumber
    theory: RoundedNumber | None = None
    low: RoundedNumber | None = None
    high: RoundedNumber | None = None

    @classmethod
    def near(cls, what: str, unit: str, measured: float, theory: float, within: float) -> Self:
        """Make a check that allows an error of `within`, as a share of the theory's value."""
        low, high = theory * (1 - within), theory * (1 + within)
        most = None if unit == "%" and high > 1 else high
        return cls(what=what, unit=unit, measured=measured, theory=theory, low=low, high=most)

    @property
    def holds(self) -> bool:
        """True if the measurement lies in the range that theory allows."""
        too_low = self.low is not None and self.measured < self.low
        return not too_low and (self.high is None or self.measured <= self.high)

    @property
    def cells(self) -> tuple[str, ...]:
        """The check as a row of text, with a cell for each of `HEADINGS`."""
        low, high = self._shown(self.low), self._shown(self.high)
        if self.low is None or self.high is None:
            accepted = f"at most {high}" if self.low is None else f"at least {low}"
        else:
            accepted = low if low == high else f"{low} to {high}"
        shown = self._shown(self.measured), self._shown(self.theory)
        return self.what, *shown, accepted, "yes" if self.holds else "NO"

    def _shown(self, value: float | None) -> str:
        return roughly(value, self.unit) if self.unit or value is None else f"{value:,.0f}"


HEADINGS = "What", "Measured", "Theory", "Accepted", "Holds"


class Curve(BaseModel):
    """One series of a plot: a line or dots, measured or from theory."""

    source: CurveSource
    mark: Literal["line", "point"]
    label: str
    """The name in the legend. Curves with the same label share a colour."""
    points: list[tuple[RoundedNumber, RoundedNumber]]

    @classmethod
    def theory(cls, x: Iterable[float], y: Iterable[float], label: str = "") -> Self:
        """Make a line of the theory's values."""
        return cls(source="theory", mark="line", label=label, points=list(zip(x, y, strict=True)))

    @classmethod
    def dots(cls, x: Iterable[float], y: Iterable[float], label: str = "") -> Self:
        """Make a series of separate measurements."""
        points = list(zip(x, y, strict=True))
        return cls(source="measured", mark="point", label=label, points=points)

    @classmethod
    def trace(cls, x: Iterable[float], y: Iterable[float], label: str = "") -> Self:
        """Make a line of measured samples, thinned to a few hundred."""
        points = list(zip(x, y, strict=True))
        step = len(points) // _MOST_POINTS + 1
        return cls(source="measured", mark="line", label=label, points=points[::step])

    def level(self, value: float) -> "Curve":
        """Make a horizontal line of theory at `value`, as wide as this curve and in its colour."""
        return self.theory((self.points[0][0], self.points[-1][0]), (value, value), self.label)


class Axis(NamedTuple):
    """The quantity that one axis of a plot shows, and its unit."""

    quantity: str
    unit: str
    """A unit that `report.charts.Unit` scales, or else a word that is shown as it is."""


class Plot(BaseModel):
    """One figure of a lesson, as data for `lessons.chart` to draw."""

    title: str
    x: Axis
    y: Axis
    series: list[Curve]
    caption: str


class Observations(BaseModel):
    """The checks and plots that a topic's `examine` draws from a run."""

    checks: list[Check] = Field(min_length=1)
    plots: list[Plot]


class Findings(Observations):
    """A lesson's observations, with what made the run and whether it can be trusted."""

    scenario_digest: str
    versions: dict[str, str]
    trusted: bool
    untrusted_because: list[str]
    warnings: list[str]

    @property
    def holds(self) -> bool:
        """True if the run is trusted and every check holds."""
        return self.trusted and all(check.holds for check in self.checks)

    @property
    def doubts(self) -> list[str]:
        """The reasons why this run does not show the lesson's conclusion, if there are any."""
        doubts = [
            f"{check.what} is {check.cells[1]}, and should be {check.cells[3]}."
            for check in self.checks
            if not check.holds
        ]
        if not self.trusted:
            doubts.insert(0, " ".join(["The run is not trusted.", *self.untrusted_because]))
        return doubts
