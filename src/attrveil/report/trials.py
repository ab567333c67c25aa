"""A study's trials, which may be thousands, reduced to a few tables and charts."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from statistics import median
from typing import Any

from attrveil.report.plot import Plot, Series, series
from attrveil.report.wording import Json

TASK = ("dataset", "keep", "hide")
METHOD = ("method", "protocol")  # protocols differ in their attackers, so they are never pooled
SETTING = ("setting", "budget", "imposed_sr")
_VERDICTS = ("exceeded", "inconclusive", "met", "certified", None)


@dataclass(frozen=True)
class Group:
    """Trials that agree on some fields."""

    key: Json
    rows: list[Json]

    def spread(self, measure: str) -> Json | None:
        """The median and the range over the trials where the measure is defined."""
        if not (found := [row[measure] for row in self.rows if row[measure] is not None]):
            return None
        return {"value": median(found), "low": min(found), "high": max(found)}

    def middle(self, measure: str) -> float | None:
        spread = self.spread(measure)
        return spread["value"] if spread else None

    def verdicts(self) -> dict[str | None, int]:
        """How many trials have each verdict, worst first."""
        counts = Counter(row["verdict"] for row in self.rows)
        return {verdict: counts[verdict] for verdict in _VERDICTS if counts[verdict]}


def grouped(rows: Sequence[Json], fields: Sequence[str]) -> list[Group]:
    groups: dict[tuple[Any, ...], list[Json]] = {}
    for row in rows:
        groups.setdefault(tuple(row[field] for field in fields), []).append(row)
    order = sorted(groups, key=lambda key: [(each is None, each) for each in key])
    return [Group(dict(zip(fields, key, strict=True)), groups[key]) for key in order]


def study_plots(result: Json) -> dict[str, Plot]:
    methods = {
        f"{group.key['method']}, {group.key['protocol']} protocol": group.rows
        for group in grouped(result["rows"], METHOD)
    }

    def dots(label: str, rows: list[Json]) -> Series:
        groups = grouped(rows, TASK + SETTING)
        return series(
            label, "dots", *((g.middle("advantage"), g.middle("utility")) for g in groups)
        )

    plots = {
        "frontier": Plot(
            "Utility against the attacker's advantage",
            "One point for each task and setting: the median over seeds, in the overall view. "
            "Up is more useful, and left is more private.",
            "Attacker's advantage",
            "Utility",
            [dots(label, rows) for label, rows in methods.items()],
        )
    }
    for field, name in (("setting", "Setting"), ("budget", "Budget"), ("imposed_sr", "Imposed SR")):
        lines = [
            series(
                f"{measure.capitalize()}: {label}",
                "line",
                *((group.key[field], group.middle(measure)) for group in grouped(rows, [field])),
            )
            for label, rows in methods.items()
            for measure in ("utility", "advantage")
        ]
        if lines := [line for line in lines if len(line.points) > 1]:
            plots[f"by_{field}"] = Plot(
                f"{name} against utility and advantage",
                "Each point is the median of all the trials that share it, in the overall view.",
                name,
                "Utility or advantage",
                lines,
            )
    return plots
