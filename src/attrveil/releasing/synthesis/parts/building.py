"""Taking real columns apart: each split, with the real values of its parts."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace

import numpy as np
import pandas as pd

from attrveil.core.limits import MIN_PEOPLE
from attrveil.core.table import ValueKind
from attrveil.inputs.column_types import count_people
from attrveil.inputs.dates import DAY
from attrveil.releasing.population.association import members
from attrveil.releasing.population.columns import Column, column_of_amounts
from attrveil.releasing.rules.expressions import Expression
from attrveil.releasing.synthesis.limits import Landing
from attrveil.releasing.synthesis.marginal import Marginal
from attrveil.releasing.synthesis.parts.splits import (
    RANKS,
    Clocked,
    Elapsed,
    Grouped,
    Running,
    Shifted,
    Split,
    Splits,
)

PART_PEOPLE = 30  # with fewer, a part or a group gets no distribution of its own
_MOST_GROUPS = 100
_OWN_PART_PEOPLE, _MOST_OWN_PARTS = 200, 40


@dataclass(eq=False)
class Parts:
    """The generator's columns, which grow as the table's own are split."""

    columns: list[Column]
    marginals: list[Marginal]
    people: np.ndarray
    weights: np.ndarray
    kept: Sequence[int]
    rng: np.random.Generator
    found: dict[int, Split] = field(default_factory=dict)
    states: dict[int, int] = field(default_factory=dict)
    owners: dict[int, int] = field(default_factory=dict)

    @property
    def splits(self) -> Splits:
        return Splits.of(self.found, self.states, self.owners)

    def copy(self) -> "Parts":
        lists = {"columns": list(self.columns), "marginals": list(self.marginals)}
        maps = {name: dict(getattr(self, name)) for name in ("found", "states", "owners")}
        return replace(self, **lists, **maps)  # type: ignore[arg-type]

    def amounts(self, j: int) -> np.ndarray:
        return self.columns[j].cells(self.columns[j].codes).amounts

    def has_enough(self, rows: np.ndarray) -> bool:
        return len(pd.unique(self.people[rows])) >= PART_PEOPLE

    def shift(self, j: int, prediction: Expression, operator: str, fresh: np.ndarray) -> int | None:
        """These methods return the start, which may be split in its turn.

        Only the `fresh` rows are drawn. The others copy the row before.
        """
        base, own = prediction({i: self.amounts(i) for i in prediction.inputs}), self.amounts(j)
        base = np.where(np.isfinite(base) & ((operator == "+") | (base > 0)), base, np.nan)
        residuals = (own - base).round(6) if operator == "+" else (own / base).round(9)
        if not self.has_enough(np.isfinite(residuals) & fresh):
            return None
        residual = self._add(j, np.where(fresh, residuals, np.nan))
        self._split(j, Shifted(prediction, operator, residual, start := self._start(j, base)))
        return start

    def clock(self, j: int) -> None:
        moments = self.amounts(j)
        if self._has_clock(j) and self.has_enough(np.isfinite(moments)):
            day = self._add(j, moments // DAY * DAY, "date")
            self._split(j, Clocked(day, self._add(j, (moments % DAY).round(6), "time")))

    def elapse(self, j: int, anchor: int, fresh: np.ndarray) -> int | None:
        moments, anchors = self.amounts(j), self.amounts(anchor)
        days = np.where(fresh, moments // DAY - anchors // DAY, np.nan)
        if not self.has_enough(np.isfinite(days)):
            return None
        calendar = self._landing(moments // DAY * DAY, "date")
        split = Elapsed(anchor, self._add(j, days), self._start(j, anchors), calendar)
        if self._has_clock(j):
            clock, waits = (moments % DAY).round(6), days == 0
            if self._has_clock(anchor) and self.has_enough(waits):
                wait = self._add(j, np.where(waits, moments - anchors, np.nan).round(6))
                hours = self._landing(clock, "time")
                split = replace(split, wait=wait, hours=hours)
            # A model must learn from just the earlier rows that a draw will have.
            is_drawn = fresh & ~(waits & (split.wait is not None))
            split = replace(split, clock=self._add(j, self._where(is_drawn, clock), "time"))
        self._split(j, split)
        return split.start

    def group(self, j: int, by: int, with_centres: bool, varies: bool) -> None:
        """`varies` is whether the amount changes within a person."""
        amounts, category = self.amounts(j), self.columns[by]
        rows = np.flatnonzero(np.isfinite(amounts))
        codes = category.codes[rows]
        holders = count_people(codes, self.people[rows], category.n_codes + 1)
        large = np.argsort(-holders, kind="stable")[: np.sum(holders >= PART_PEOPLE)][:_MOST_GROUPS]
        groups, centres = np.zeros(len(holders), dtype=np.int64), np.zeros(len(holders))
        small = np.setdiff1d(np.flatnonzero(holders >= MIN_PEOPLE), large)
        if with_centres and self.has_enough(rows[np.isin(codes, small)]):
            groups[small] = 1
            centres[small] = self._centres(j, codes, rows)[small]
        groups[large] = groups.max() + 1 + np.arange(len(large))
        offsets, marginals = (amounts - centres[category.codes]).round(9), []
        ranks = np.full(len(amounts), np.nan)
        for number in range(groups.max() + 1):
            own = rows[groups[codes] == number]
            # Too few people of rare categories take the amounts of everyone.
            taught, values = (own, offsets) if self.has_enough(own) else (rows, amounts)
            column = column_of_amounts("", self.columns[j].kind, values[taught])
            marginals.append(Marginal.of(column, self.people[taught], self.weights[taught]))
            low, high = (marginals[-1].share_below(offsets[own], or_at) for or_at in (False, True))
            ranks[own] = (RANKS * (low + (high - low) * self.rng.random(len(own)))).clip(
                0, RANKS - 1
            )
        apart = large[: np.sum(holders >= _OWN_PART_PEOPLE) * varies][:_MOST_OWN_PARTS].tolist()
        rank = self._add(j, self._where(~np.isin(category.codes, apart), np.floor(ranks)))
        self.marginals[rank] = Marginal.even(self.columns[rank], RANKS)
        kind = self.columns[j].kind
        parts = {
            code: self._add(j, np.where(category.codes == code, amounts, np.nan), kind)
            for code in apart
        }
        self._split(
            j, Grouped(by, category.without_rows(), groups, centres, marginals, rank, parts)
        )

    def run(self, j: int, previous: int, terms: Sequence[int]) -> None:
        before = self.amounts(previous)
        steps = (self.amounts(j) - before).round(6)
        moves = np.where(np.isfinite(steps), 0.0, np.nan)
        for number, term in reversed(list(enumerate(terms, 1))):
            for sign in (-1, 1):
                moves[np.abs(steps - sign * self.amounts(term)) < 1e-5] = sign * number
        step = self._add(j, self._where(moves == 0, steps))
        self._split(
            j, Running(previous, list(terms), self._add(j, moves), step, self._start(j, before))
        )

    def _centres(self, j: int, codes: np.ndarray, rows: np.ndarray) -> np.ndarray:
        """Of each category: an amount that many of its people share, or else their trimmed mean."""
        amounts, centres = self.amounts(j)[rows], np.zeros(codes.max() + 1)
        for own in members(codes):
            values, places = np.unique(amounts[own], return_inverse=True)
            holders = count_people(places, self.people[rows[own]])
            if holders.max() >= MIN_PEOPLE:
                centres[codes[own[0]]] = values[holders.argmax()]
            else:
                inner = np.sort(amounts[own])[len(own) // 5 : len(own) - len(own) // 5]
                centres[codes[own[0]]] = inner.mean()
        return self.marginals[j].grid.nearest(centres)

    def _has_clock(self, j: int) -> bool:
        return self.columns[j].kind == "date" and bool(np.any(self.columns[j].amounts % DAY))

    def _where(self, applies: np.ndarray, values: np.ndarray) -> np.ndarray:
        """The values of these rows, or of all rows if these are too few people's."""
        is_enough = self.has_enough(applies & np.isfinite(values))
        return np.where(applies, values, np.nan) if is_enough else values

    def _start(self, j: int, base: np.ndarray) -> int:
        return self._add(j, self._where(np.isnan(base), self.amounts(j)), self.columns[j].kind)

    def _landing(self, values: np.ndarray, kind: ValueKind) -> Landing:
        return Landing.of(column_of_amounts("", kind, values), self.people, self.weights)

    def _add(self, j: int, values: np.ndarray, kind: ValueKind = "number") -> int:
        return self._append(j, column_of_amounts("", kind, values), blanks=False)

    def _append(self, j: int, column: Column, blanks: bool) -> int:
        self.owners[place := len(self.columns)] = self.owners.get(j, j)
        self.columns.append(column)
        self.marginals.append(Marginal.of(column, self.people, self.weights, blanks))
        return place

    def _split(self, j: int, split: Split) -> None:
        self.found[j] = split
        if self.columns[j].words and j not in self.owners:
            column = self.columns[j]
            codes = np.maximum(column.codes - len(column.amounts) + 1, 0).astype(np.int32)
            state = Column("", "number", np.zeros(1), column.words, codes)
            self.states[j] = self._append(j, state, blanks=j not in self.kept)
