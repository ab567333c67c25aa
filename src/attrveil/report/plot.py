"""What a chart shows, apart from how it is drawn."""

from dataclasses import dataclass
from typing import Literal

from attrveil.report.wording import Json

Coordinate = Json | float  # a number, or an estimate with its interval
Role = Literal[
    "release", "unprotected", "rival", "tried", "forecast", "ceiling", "line", "dashes", "dots"
]


@dataclass(frozen=True)
class Series:
    label: str
    role: Role
    points: list[tuple[Coordinate, Coordinate]]
    family: str = ""  # lines of one family share their colour and marker


@dataclass(frozen=True)
class Plot:
    """Only the title and the caption hold users' names: a chart's font lacks many scripts."""

    title: str
    caption: str
    x_label: str
    y_label: str
    series: list[Series]
    x_budget: float | None = None
    y_budget: float | None = None
    chance: float | None = None
    y_is_percent: bool = False


def series(
    label: str, role: Role, *points: tuple[Coordinate | None, Coordinate | None], family: str = ""
) -> Series:
    """Undefined points are left out."""
    defined = [(x, y) for x, y in points if x is not None and y is not None]
    return Series(label, role, defined, family)
