"""Which columns are drawn in parts, and from which other columns."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pandas as pd

from attrveil.core.limits import MIN_PEOPLE
from attrveil.inputs.column_types import count_people, one_row_each
from attrveil.inputs.dates import DAY
from attrveil.releasing.population.association import by_code_sums, explained_variance
from attrveil.releasing.population.grid import AmountGrid
from attrveil.releasing.rules.expressions import Expression
from attrveil.releasing.rules.finding import Rules
from attrveil.releasing.rules.formulas import GRADED, TYPOS, Precedence
from attrveil.releasing.synthesis.parts.building import PART_PEOPLE, Parts
from attrveil.releasing.synthesis.schema import Layout

HEAPED = 0.2  # the share of one value, such as 0, that a shift would smear
_SAMPLED_CELLS, _ANCHOR_ROWS = 1_000_000, 3_000
# Of an amount's ranks, that a category must explain: for groups, and for centres of small groups.
_GROUPED, _CENTRED = 0.5, 0.8
_MOST_NUMBERED_CATEGORIES = 200
_FOLLOWS = 0.1  # of a total's steps, that must equal another column's amount
# How many times narrower than a column its distance from an anchor must be.
_NARROWER = {"date": 1.5, "time": 4.0, "number": 4.0}
_NARROWER_THAN_PREVIOUS = 8.0  # short of that, a person's own level describes them better
_MOST_ANCHORS, _ANCHORS_TRIED = 2, 6


@dataclass(frozen=True, eq=False)
class Chooser:
    parts: Parts
    layout: Layout
    rules: Rules
    precedence: Precedence
    free: Sequence[int]  # the columns of amounts that no rule computes
    fresh: Mapping[int, np.ndarray]  # of each, the rows that do not copy the row before

    def split_columns(self, forced_groups: Mapping[int, int]) -> None:
        """The surest relations come first, since a column is split in only one way."""
        for j, by in forced_groups.items():
            if j in self.free and by in self._categories and self.precedence.put([by], j):
                self.parts.group(j, by, False, j in self.layout.lag_of)
        for lag, j in self.layout.lags.items():
            if j in self._unsplit():
                self._follow_previous(j, lag)
        for j, by, explained in self._groupings():
            if j in self._unsplit() and self.precedence.put([by], j):
                self.parts.group(j, by, explained >= _CENTRED, j in self.layout.lag_of)
        for j, anchor in self._anchorings:
            if j in self._unsplit() and self.precedence.put([anchor], j):
                self._anchor(j, anchor, _MOST_ANCHORS)
        for j in self._unsplit():
            self.parts.clock(j)

    def _unsplit(self) -> list[int]:
        return [j for j in self.free if j not in self.parts.found]

    def _follow_previous(self, j: int, lag: int) -> None:
        if terms := self._terms_of_total(j, lag):
            self.parts.run(j, lag, terms)
            return
        rises = any((order.first, order.second) == (lag, j) for order in self.rules.orders)
        if rises and not self._follows_own_row(j, lag):
            self._anchor(j, lag, _MOST_ANCHORS)

    def _follows_own_row(self, j: int, lag: int) -> bool:
        """An end rises from row to row as its start does, but stays closer to that start."""
        pairs, parts = self._anchorings, self.parts
        anchor = next((other for own, other in pairs if own == j), None)
        if anchor not in self.layout.lag_of or (anchor, j) in pairs[: pairs.index((j, anchor))]:
            return False
        gaps = parts.amounts(j) - np.array([parts.amounts(anchor), parts.amounts(lag)])
        if not parts.has_enough(both := np.isfinite(gaps).all(0)):
            return False
        from_row, from_lag = (_log_spread(own[both], parts.marginals[j].grid.step) for own in gaps)
        return from_row < from_lag

    def _anchor(self, j: int, anchor: int, depth: int) -> None:
        """Where the anchor is blank, as in a person's first row, the next best is used."""
        parts, owner = self.parts, self.parts.owners.get(j, j)
        if parts.columns[j].kind == "date" and not self._runs_over_midnight(j, anchor):
            start = parts.elapse(j, anchor, self.fresh[owner])
        else:
            base = Expression("column", number=1.0, place=anchor)
            start = parts.shift(j, base, "+", self.fresh[owner])
        if start is None:
            return
        lacking = np.isnan(parts.amounts(anchor)) & np.isfinite(parts.amounts(j))
        for other in (a for target, a in self._anchorings if target == owner and depth > 1):
            covers = parts.has_enough(lacking & np.isfinite(parts.amounts(other)))
            # For the sake of first rows, a clock must not wait in every row for what follows it.
            if self.layout.lags.get(anchor) == owner and other in self.layout.lag_of:
                continue
            if covers and self.precedence.put([other], owner):
                return self._anchor(start, other, depth - 1)
        parts.clock(start)

    def _runs_over_midnight(self, j: int, anchor: int) -> bool:
        """A ride lasts as long when it ends on the next day. A wait for an office does not."""
        ends, starts = self.parts.amounts(j), self.parts.amounts(anchor)
        nights, gaps = ends // DAY - starts // DAY, ends - starts
        if not np.any(nights == 1) or np.mean(np.abs(gaps[np.isfinite(gaps)]) < DAY) < 1 - TYPOS:
            return False
        longest = np.quantile(gaps[nights == 0], 0.95) if np.any(nights == 0) else DAY / 2
        return bool(np.median(gaps[nights == 1]) <= 2 * longest)

    def _terms_of_total(self, j: int, lag: int) -> list[int]:
        """The columns by whose amounts this one often moves from row to row."""
        parts, terms = self.parts, []
        steps = np.abs(parts.amounts(j) - parts.amounts(lag))
        is_open = steps > 0
        if parts.columns[j].kind != "number" or len(parts.columns[j].amounts) <= GRADED:
            return []
        least = _FOLLOWS * is_open.sum()
        for other in (other for other in self.layout.lags.values() if other != j):
            sizes = np.abs(parts.amounts(other))
            follows, by_chance = (
                is_open & (np.abs(steps - own) < 1e-5)
                for own in (sizes, parts.rng.permutation(sizes))
            )
            is_term = follows.sum() > max(least, 4 * by_chance.sum()) and parts.has_enough(follows)
            if is_term and self.precedence.put([other], j):
                terms.append(other)
                is_open &= ~follows
        return terms

    @cached_property
    def _rows(self) -> np.ndarray:
        most = max(_ANCHOR_ROWS, _SAMPLED_CELLS // len(self.layout.columns))
        return self.parts.rng.permutation(len(self.parts.people))[:most]

    @cached_property
    def _graded(self) -> list[int]:
        columns = self.parts.columns[: len(self.layout.columns)]
        return [j for j, column in enumerate(columns) if len(column.amounts) > GRADED]

    @cached_property
    def _categories(self) -> list[int]:
        """No known one, since a small stratum's amounts must not be learnt from its own people."""
        return [
            j
            for j, column in enumerate(self.parts.columns[: len(self.layout.columns)])
            if len(column.amounts) <= _MOST_NUMBERED_CATEGORIES and column.n_codes > 1
            if j not in (*self.layout.known, *self.layout.kept)
        ]

    def _groupings(self) -> Iterator[tuple[int, int, float]]:
        """Each amount with the categories that settle much of it, the closest first."""
        parts = self.parts
        targets = [j for j in self._graded if j in self.free and parts.columns[j].kind != "date"]
        if not targets:
            return
        amounts = np.column_stack([parts.amounts(j)[self._rows] for j in targets])
        ranks, found = pd.DataFrame(amounts).rank(pct=True).to_numpy(), []
        steps = [AmountGrid.of(np.unique(own[np.isfinite(own)])).step for own in amounts.T]
        for by in self._categories:
            codes, people = parts.columns[by].codes[self._rows], parts.people[self._rows]
            codes = np.where(count_people(codes, people)[codes] >= MIN_PEOPLE, codes + 1, 0)
            rows = one_row_each(codes, people)
            explained = explained_variance(codes[rows], ranks[rows])
            if len(parts.columns[by].amounts):  # a steady rise needs no groups
                for at in np.flatnonzero(explained >= _GROUPED):
                    rise = pd.Series(ranks[rows, at]).corr(pd.Series(codes[rows]).rank()) ** 2
                    explained[at] *= explained[at] - rise >= _GROUPED
            else:
                has_grid = _has_own_grid(codes[rows], amounts[rows], steps)
                explained = np.where(has_grid, explained.clip(_GROUPED), explained)
            found += [
                (j, by, share)
                for j, share in zip(targets, explained, strict=True)
                if share >= _GROUPED and j != by
            ]
        # Of two categories that explain nearly all, the finer leaves less.
        yield from sorted(found, key=lambda grouping: -grouping[2])

    @cached_property
    def _anchorings(self) -> list[tuple[int, int]]:
        """Pairs of a column and one that it stays close to, the most useful first."""
        parts, rows, found = self.parts, self._rows[:_ANCHOR_ROWS], []
        amounts = pd.DataFrame({j: parts.amounts(j)[rows] for j in self._graded})
        related = amounts.rank().corr(min_periods=PART_PEOPLE)
        for j in (j for j in self._graded if j in self.free):
            column, own = parts.columns[j], amounts[j].to_numpy()
            if (
                column.counts()[: len(column.amounts)].max()
                >= HEAPED * np.isfinite(parts.amounts(j)).sum()
            ):
                continue
            alike = [i for i in self._graded if i != j and parts.columns[i].kind == column.kind]
            alike = [i for i in alike if j not in self.layout.constant or i not in self.layout.lags]
            for anchor in related[j][alike].dropna().nlargest(_ANCHORS_TRIED).index:
                gaps = own - amounts[anchor].to_numpy()
                both, step = np.isfinite(gaps), parts.marginals[j].grid.step
                gain = _log_spread(own[both], step) - _log_spread(gaps[both], step)
                coverage = both.sum() / np.isfinite(own).sum()
                is_previous = self.layout.lags.get(anchor) == j
                is_close = gain > np.log(
                    _NARROWER_THAN_PREVIOUS if is_previous else _NARROWER[column.kind]
                )
                # Numbers that agree in a few rows may just be zeros there.
                is_close &= pd.Series(own[both]).value_counts(normalize=True).max() < HEAPED
                if is_close:
                    # The fuller of two columns, or else the earlier, is the other's anchor.
                    worth = gain * coverage * (1.05 if anchor < j else 1)
                    # An end that is drawn from its start can never come before it.
                    slack = DAY if column.kind == "date" else 0
                    is_after = np.mean(gaps[both] >= -slack) > 1 - TYPOS / 2
                    found.append((worth * (1.5 if is_after else 1), j, int(anchor)))
        return [(j, anchor) for _, j, anchor in sorted(found, reverse=True)]


def _log_spread(values: np.ndarray, step: float) -> float:
    """Roughly the entropy, which a heap at one value lowers and a few outliers do not raise."""
    return float(np.log(np.abs(values - np.median(values)) + step).mean())


def _has_own_grid(codes: np.ndarray, amounts: np.ndarray, steps: list[float]) -> np.ndarray:
    """Whether, in each column, some category has only round amounts that others seldom have."""
    is_counted = np.isfinite(amounts) & (amounts != 0)
    is_round = is_counted & ((amounts / steps).round() % 10 == 0)
    counts, rounds = (by_code_sums(codes) @ marks.astype(float) for marks in (is_counted, is_round))
    elsewhere = (rounds.sum(0) - rounds) / (counts.sum(0) - counts).clip(1)
    return np.any((counts >= PART_PEOPLE) & (rounds >= 0.98 * counts) & (elsewhere < 0.5), axis=0)
