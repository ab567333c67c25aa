"""What a person's earlier rows say of their next value: their own level, and what they repeat.

Each *pull* is a number for each row and level. A column's model learns one weight for each pull, so
it learns how far people keep to their habits, and nothing of any one person's.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from attrveil.core.table import Cells
from attrveil.releasing.synthesis.limits import FORBIDDEN
from attrveil.releasing.synthesis.marginal import Marginal

LOOK_BACK = 48  # rows
_HOUR = 3_600
_WIDTHS = (0.5, 1.5)  # hours
_SELDOM = 1e-4


@dataclass(frozen=True, eq=False)
class Habits:
    """One column's earlier cells. Each row has a line of them, the latest first."""

    marginal: Marginal
    levels: np.ndarray  # -1 where there is no such row, or no such part in it
    cells: Cells
    alike: Sequence[np.ndarray]  # whether that row has this row's occasion, or its category

    def take(self, rows: np.ndarray) -> "Habits":
        alike = [marks[rows] for marks in self.alike]
        return Habits(self.marginal, self.levels[rows], self.cells.take(rows), alike)

    def pulls(self) -> list[np.ndarray]:
        is_seen, scores = self.levels >= 0, self.marginal.scores
        found = [self._latest(is_seen)[:, None] == np.arange(len(scores))]
        found += [np.log1p(self._counts), self._counts > 0]
        found += [self._counted(is_seen & marks) > 0 for marks in self.alike]
        if (n := self.marginal.n_amount_levels) > 2:
            # With these, the logit can be that of a normal law around the person's shrunken mean.
            sizes = self._counts[:, :n].sum(1, keepdims=True)
            towards = scores * (self._counts @ scores)[:, None] / sizes.clip(1)
            spread = scores**2 * (sizes > 0)
            found += [towards, towards / (sizes + 1), spread, spread / (sizes + 1)]
            for marks in (is_seen, *self.alike):
                latest = self._latest(is_seen & (self.levels < n) & marks)[:, None]
                distances = (
                    np.abs(scores - scores[latest]) * (latest >= 0) * (np.arange(len(scores)) < n)
                )
                found += [distances, distances**2 / 2]
            if self.marginal.column.kind == "time":
                found += self._usual_hours()
        return found

    def _usual_hours(self) -> list[np.ndarray]:
        """How near each level is to the earlier times on the clock, which ranks would not show."""
        n, counts = self.marginal.n_amount_levels, self._counts
        hours = self.marginal.centres[:n] / _HOUR
        apart = np.abs(hours[:, None] - hours)
        apart = np.minimum(apart, 24 - apart)
        shares = counts[:, :n] / counts[:, :n].sum(1, keepdims=True).clip(1)
        nearness = (np.log(shares @ np.exp(-apart / width) + _SELDOM) for width in _WIDTHS)
        has_history = shares.any(1, keepdims=True)
        return [np.pad(own * has_history, ((0, 0), (0, counts.shape[1] - n))) for own in nearness]

    def without_repeats(self) -> np.ndarray:
        """Logits that forbid each level of one value that the person has had."""
        is_usable = self.marginal.is_one_value & ~self.marginal.is_blank_level
        return np.float32(FORBIDDEN) * ((self._counts > 0) & is_usable)

    def repeats(self, cells: Cells) -> np.ndarray:
        """Whether each earlier cell is the row's own."""
        is_same = (self.cells.amounts == cells.amounts[:, None]) | (
            (self.cells.words == cells.words[:, None]) & (self.cells.words >= 0)
        )
        return is_same & (self.levels >= 0)

    def reuse_rates(
        self, levels: np.ndarray, cells: Cells, rng: np.random.Generator
    ) -> list[float]:
        """How often a value is an earlier one of its level, beyond chance, in each case."""
        real, by_chance = (
            np.asarray(self.repeats(own).any(1)) for own in (cells, self.marginal.draw(levels, rng))
        )
        return [
            max(0.0, (real[rows].sum() - by_chance[rows].sum()) / (np.sum(~by_chance[rows]) + 1))
            for rows in self._cases(levels)
        ]

    def reuse(
        self, levels: np.ndarray, rates: Sequence[float], rng: np.random.Generator
    ) -> tuple[np.ndarray, Cells]:
        """The rows that take an earlier value of their level, and those values."""
        as_latest, as_another = self._cases(levels)
        rows = np.flatnonzero(
            rng.random(len(levels)) < rates[0] * as_latest + rates[1] * as_another
        )
        matches = self.levels[rows] == levels[rows, None]
        turns = np.where(as_latest[rows, None], 1.0, rng.random(matches.shape))
        chosen = (matches * turns).argmax(1)
        return rows, Cells(self.cells.amounts[rows, chosen], self.cells.words[rows, chosen])

    def _cases(self, levels: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The rows whose level is the latest, and those whose level is another earlier one."""
        as_latest = self._latest(self.levels >= 0) == levels
        return as_latest, ~as_latest & (self._counts[np.arange(len(levels)), levels] > 0)

    def _latest(self, marks: np.ndarray) -> np.ndarray:
        return np.where(marks.any(1), self.levels[np.arange(len(marks)), marks.argmax(1)], -1)

    @cached_property
    def _counts(self) -> np.ndarray:
        return self._counted(self.levels >= 0)

    def _counted(self, marks: np.ndarray) -> np.ndarray:
        n, width = len(marks), len(self.marginal.shares)
        cells = (np.arange(n)[:, None] * width + self.levels)[marks]
        return np.bincount(cells, minlength=n * width).reshape(n, width).astype(np.float32)
