"""How a column's amounts are put together from parts.

A split asks its `Source` for each part, within the limits that the column's own limits imply. The
source draws the part, or, in training, notes the request and gives the real part. So a model learns
under the very limits that it is later drawn under, and keeping them does not change its odds.
"""

from dataclasses import dataclass, field
from functools import cached_property
from typing import Protocol, TypeVar

import numpy as np

from attrveil.core.table import Cells, ColumnType
from attrveil.inputs.dates import DAY
from attrveil.releasing.population.association import members
from attrveil.releasing.rules.expressions import Expression
from attrveil.releasing.synthesis.limits import Landing, Limits
from attrveil.releasing.synthesis.marginal import Marginal

RANKS = 32  # of an amount within its group


class Source(Protocol):
    rng: np.random.Generator

    def cells(self, j: int, rows: np.ndarray) -> Cells:
        """Of a column that comes earlier."""

    def part(self, j: int, rows: np.ndarray, limits: Limits) -> np.ndarray: ...

    def note(self, j: int, rows: np.ndarray, amounts: np.ndarray) -> None:
        """A part's amounts in rows that did not draw it, so that later rows can follow them."""

    def marginal(self, j: int) -> Marginal: ...


@dataclass(frozen=True, eq=False)
class Shifted:
    """A prediction plus a residual, or times one."""

    prediction: Expression
    operator: str
    residual: int
    start: int  # the amount itself, where there is no prediction

    def assemble(self, source: Source, rows: np.ndarray, limits: Limits) -> np.ndarray:
        inputs = {j: source.cells(j, rows).amounts for j in self.prediction.inputs}
        base, is_sum = self.prediction(inputs), self.operator == "+"
        has_base = np.isfinite(base) & (is_sum | (base > 0))
        amounts = _starts(source, self.start, rows, limits, ~has_base)
        base, limits = base[has_base], limits.take(has_base)
        own = limits.less(base) if is_sum else Limits(limits.low / base, limits.high / base)
        residuals = source.part(self.residual, rows[has_base], own)
        amounts[has_base] = base + residuals if is_sum else base * residuals
        return amounts


@dataclass(frozen=True, eq=False)
class Clocked:
    """A day, and a time of day."""

    day: int
    clock: int

    def assemble(self, source: Source, rows: np.ndarray, limits: Limits) -> np.ndarray:
        days = source.part(
            self.day, rows, Limits(*DAY * _days(limits, source.marginal(self.clock)))
        )
        return days + source.part(self.clock, rows, limits.bounds.less(days))


@dataclass(frozen=True, eq=False)
class Elapsed:
    """Some days after another date, on a day that the column's calendar allows."""

    anchor: int
    days: int
    start: int  # the date itself, where the anchor is blank
    calendar: Landing
    clock: int | None = None
    wait: int | None = None  # in place of the clock: seconds after the anchor, on the same day
    hours: Landing | None = None

    def assemble(self, source: Source, rows: np.ndarray, limits: Limits) -> np.ndarray:
        anchors = source.cells(self.anchor, rows).amounts
        is_anchored = np.isfinite(anchors)
        amounts = _starts(source, self.start, rows, limits, ~is_anchored)
        starts, rows = rows[~is_anchored], rows[is_anchored]
        anchors, limits = anchors[is_anchored], limits.take(is_anchored)
        clock = None if self.clock is None else source.marginal(self.clock)
        first, last = _days(limits, clock)
        if self.wait is not None:  # the clock's hours say nothing of the anchor's own day
            today = anchors // DAY
            first = np.where(limits.low < (today + 1) * DAY, np.fmin(first, today), first)
        deadline = None if limits.deadline is None else limits.deadline // DAY
        in_days = Limits(first, last, limits.rows_left, deadline).less(anchors // DAY)
        days = source.part(self.days, rows, in_days.landing_on(self.calendar, anchors // DAY))
        moments = (anchors // DAY + days) * DAY
        waits = (days == 0) & (self.wait is not None)
        if self.clock is not None:
            own = limits.bounds.less(moments).take(~waits)
            moments[~waits] += source.part(self.clock, rows[~waits], own)
            source.note(self.clock, starts, (amounts[~is_anchored] % DAY).round(6))
        if self.wait is not None and self.hours is not None:
            own = Limits(limits.low, np.fmin(limits.high, moments + DAY - 1e-3)).less(anchors)
            own = own.landing_on(self.hours, anchors % DAY).take(waits)
            moments[waits] = anchors[waits] + source.part(self.wait, rows[waits], own)
        amounts[is_anchored] = moments
        return amounts


@dataclass(frozen=True, eq=False)
class Grouped:
    """A rank within a category, which has its own amounts and its own grid.

    Small categories share one distribution, each around its own centre. In a history, a large
    category has a part of its own instead, so that a person keeps their level of each reading.
    """

    by: int
    category: ColumnType
    groups: np.ndarray  # a place in `marginals` for each code of the category, and last for others
    centres: np.ndarray  # likewise
    marginals: list[Marginal]
    rank: int
    parts: dict[int, int]  # by the code of a large category

    def assemble(self, source: Source, rows: np.ndarray, limits: Limits) -> np.ndarray:
        codes, amounts = self.category.encode(source.cells(self.by, rows)), np.empty(len(rows))
        for code, part in self.parts.items():
            own = np.flatnonzero(codes == code)
            amounts[own] = source.part(part, rows[own], limits.bounds.take(own))
        own = np.flatnonzero(~np.isin(codes, list(self.parts)))
        amounts[own] = self._by_rank(source, rows[own], codes[own], limits.bounds.take(own))
        return amounts

    def _by_rank(
        self, source: Source, rows: np.ndarray, codes: np.ndarray, limits: Limits
    ) -> np.ndarray:
        groups, limits = self.groups[codes], limits.less(self.centres[codes])
        own = [(self.marginals[groups[alike[0]]], alike) for alike in members(groups) if len(alike)]
        low, high, amounts = np.empty((3, len(rows)))
        for marginal, alike in own:
            low[alike] = marginal.share_below(limits.low[alike])
            high[alike] = marginal.share_below(limits.high[alike], or_at=True)
        ranks = source.part(
            self.rank, rows, Limits(np.floor(RANKS * low), np.ceil(RANKS * high) - 1)
        )
        reached = ((ranks + source.rng.random(len(rows))) / RANKS).clip(low, high)
        for marginal, alike in own:
            amounts[alike] = marginal.at(np.nan_to_num(reached[alike]), source.rng).amounts
        return amounts + self.centres[codes]


@dataclass(frozen=True, eq=False)
class Running:
    """The previous row's total, plus or minus an amount of this row, or else plus some step."""

    previous: int
    terms: list[int]
    move: int  # k to add term k, counted from 1; -k to subtract it; 0 for a step
    step: int
    start: int

    def assemble(self, source: Source, rows: np.ndarray, limits: Limits) -> np.ndarray:
        before = source.cells(self.previous, rows).amounts
        goes_on = np.isfinite(before)
        amounts = _starts(source, self.start, rows, limits, ~goes_on)
        rows, before, limits = rows[goes_on], before[goes_on], limits.take(goes_on)
        moves = np.nan_to_num(source.part(self.move, rows, Limits.none(len(rows)))).astype(np.int64)
        terms = [np.zeros(len(rows)), *(source.cells(j, rows).amounts for j in self.terms)]
        steps = np.sign(moves) * np.nan_to_num(np.choose(np.abs(moves), terms))
        free = limits.bounds.less(before).take(moves == 0)
        steps[moves == 0] = source.part(self.step, rows[moves == 0], free)
        amounts[goes_on] = before + steps
        return amounts


Split = Shifted | Clocked | Elapsed | Grouped | Running
Kind = TypeVar("Kind")


@dataclass(frozen=True, eq=False)
class Splits:
    """Each kind by the column that it puts together."""

    shifted: dict[int, Shifted] = field(default_factory=dict)
    clocked: dict[int, Clocked] = field(default_factory=dict)
    elapsed: dict[int, Elapsed] = field(default_factory=dict)
    grouped: dict[int, Grouped] = field(default_factory=dict)
    running: dict[int, Running] = field(default_factory=dict)
    # For a split column that has words: the part that holds them, and 0 for any amount.
    states: dict[int, int] = field(default_factory=dict)
    owners: dict[int, int] = field(default_factory=dict)  # for each part, the table's own column

    @classmethod
    def of(
        cls, splits: dict[int, Split], states: dict[int, int], owners: dict[int, int]
    ) -> "Splits":
        def of_kind(kind: type[Kind]) -> dict[int, Kind]:
            return {j: split for j, split in splits.items() if isinstance(split, kind)}

        kinds = of_kind(Shifted), of_kind(Clocked), of_kind(Elapsed), of_kind(Grouped)
        return cls(*kinds, of_kind(Running), dict(states), dict(owners))

    @cached_property
    def by_column(self) -> dict[int, Split]:
        return {**self.shifted, **self.clocked, **self.elapsed, **self.grouped, **self.running}

    def owner(self, j: int) -> int:
        return self.owners.get(j, j)


def _starts(
    source: Source, start: int, rows: np.ndarray, limits: Limits, is_start: np.ndarray
) -> np.ndarray:
    """An amount for each row that has no base, and NaN for the others."""
    amounts = np.full(len(rows), np.nan)
    amounts[is_start] = source.part(start, rows[is_start], limits.bounds.take(is_start))
    return amounts


def _days(limits: Limits, clock: Marginal | None) -> np.ndarray:
    """The first and the last day on which some time of day is within the limits."""
    earliest, latest = (0.0, 0.0) if clock is None else clock.span
    return np.array(
        [np.ceil((limits.low - latest) / DAY), np.floor((limits.high - earliest) / DAY)]
    )
