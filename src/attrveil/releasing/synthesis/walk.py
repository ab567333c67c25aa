"""The way through a row, column by column and part by part, which training and drawing share."""

from dataclasses import dataclass, replace

import numpy as np

from attrveil.core.table import Cells, Table
from attrveil.releasing.population.histories import Histories
from attrveil.releasing.synthesis.habits import LOOK_BACK, Habits
from attrveil.releasing.synthesis.limits import Limits
from attrveil.releasing.synthesis.marginal import Marginal
from attrveil.releasing.synthesis.schema import Schema


@dataclass(frozen=True, eq=False)
class Past:
    """Where the earlier rows of each row's person stand."""

    table: Table  # with all of the schema's columns
    units: Histories
    rows: np.ndarray  # the present rows' places in both

    def take(self, rows: np.ndarray) -> "Past":
        return replace(self, rows=self.rows[rows])

    def cells(self, j: int, most: int) -> tuple[Cells, np.ndarray]:
        """A line for each row, the latest first; and where there is such a row."""
        positions = self.units.positions[self.rows]
        positions = positions[:, None] - 1 - np.arange(np.clip(positions.max(initial=0), 1, most))
        rows = self.units.row(self.units.people[self.rows, None], positions.clip(0))
        return self.table.column(j).take(rows), positions >= 0


@dataclass(eq=False)
class Walk:
    """A subclass says how a cell that has no parts comes about."""

    schema: Schema
    table: dict[int, Cells]
    past: Past | None  # if people have several rows
    rng: np.random.Generator

    def settle(self, j: int, rows: np.ndarray, limits: Limits) -> None:
        raise NotImplementedError

    def put(self, j: int, rows: np.ndarray, cells: Cells) -> None:
        raise NotImplementedError

    def note(self, j: int, rows: np.ndarray, amounts: np.ndarray) -> None:
        self.put(j, rows, Cells(amounts, np.full(len(rows), -1)))

    def cells(self, j: int, rows: np.ndarray) -> Cells:
        return self.table[j].take(rows)

    def marginal(self, j: int) -> Marginal:
        return self.schema.marginals[j]

    def part(self, j: int, rows: np.ndarray, limits: Limits) -> np.ndarray:
        """Blank or filled is settled first, so no limit on the amount can change it."""
        splits = self.schema.splits
        if (split := splits.by_column.get(j)) is None:
            self.settle(j, rows, limits if j in splits.owners else replace(limits, deadline=None))
            return self.table[j].amounts[rows]
        cells = Cells(np.full(len(rows), np.nan), np.full(len(rows), -1))
        if (state := splits.states.get(j)) is not None:
            self.settle(state, rows, replace(Limits.none(len(rows)), is_blank=limits.is_blank))
            cells.words[:] = self.table[state].words[rows]
        filled, (least, greatest) = cells.words < 0, self.marginal(j).span
        low, high = np.fmax(limits.low, least), np.fmin(limits.high, greatest)
        # The column's own range gives way to a rule, where the two leave nothing between them.
        low, high = (
            np.fmin(low, np.fmax(high, limits.low)),
            np.fmax(high, np.fmin(low, limits.high)),
        )
        own = replace(limits, low=low, high=high, is_blank=None).take(filled)
        amounts = split.assemble(self, rows[filled], own)
        if j in splits.running:  # it must add up, so a row whose total is out of range is redrawn
            own = Limits.none(len(amounts))
        elif self.marginal(j).column.kind == "number":
            amounts = self.marginal(j).drawable(amounts)
        cells.amounts[filled] = self.marginal(j).grid.within(amounts, own.low, own.high)
        self.put(j, rows, cells)
        return self.table[j].amounts[rows]

    def limits(self, j: int, n: int) -> Limits:
        """Of a column of the table, by the rules that tie it to the columns before it."""
        schema, limits = self.schema, Limits.none(n)
        low, high, earlier = limits.low, limits.high, schema.before(j)
        for order in schema.rules.orders:
            if order.second == j and order.first in earlier:
                low = np.fmax(low, (self.table[order.first].amounts + order.gap).round(9))
            if order.first == j and order.second in earlier:
                high = np.fmin(high, (self.table[order.second].amounts - order.gap).round(9))
        if j in schema.layout.binned:
            least, greatest = self.bins(j)
            low, high = np.fmax(low, least), np.fmin(high, greatest)
        if j not in schema.reserves or schema.layout.rows_left is None:
            return Limits(low, high)
        # The person's later rows must fit in too, before the data ends or a date of their own does.
        deadline, left = (
            np.full(n, self.marginal(j).span[1]),
            self.table[schema.layout.rows_left].amounts,
        )
        for order in schema.rules.orders:
            if order.first == j and order.second in earlier and schema.is_constant(order.second):
                deadline = np.fmin(deadline, self.table[order.second].amounts - order.gap)
        reserve = schema.reserves[j].take(left.astype(np.int64), mode="clip")
        # Rows that can no longer be spaced as usual must not all fall on one moment.
        latest = np.where(deadline - reserve > low, deadline - reserve, np.fmax(low, deadline))
        return Limits(low, np.fmin(high, latest), left, deadline)

    def bins(self, j: int) -> tuple[np.ndarray, np.ndarray]:
        """The least and the greatest amount of each row's known bin."""
        known, edges = self.schema.layout.binned[j]
        bins, grid = (
            np.nan_to_num(self.table[known].amounts).astype(np.int64),
            self.marginal(j).grid,
        )
        highest = grid.nearest(edges)
        highest = grid.nearest(highest - grid.step * (highest > edges))
        lowest = grid.nearest(highest + grid.step)
        return np.append(-np.inf, lowest)[bins], np.append(highest, np.inf)[bins]

    def copies(self, j: int, n: int) -> np.ndarray:
        """Whether each row shares this column with the row before, as an order's lines do."""
        for shared in self.schema.rules.shared:
            if shared.follower == j:
                return shared.applies(self.table, self.schema.layout.lag_of)
        return np.zeros(n, dtype=bool)

    def habits(self, j: int, rows: np.ndarray) -> Habits | None:
        schema = self.schema
        if self.past is None or schema.layout.rows_left is None or schema.is_constant(j):
            return None
        past = self.past.take(rows)
        most = len(past.table) if j in schema.rules.unique else LOOK_BACK
        cells, exists = past.cells(j, most)
        alike = []
        for key in schema.keys(j):
            theirs, own = past.cells(key, most)[0], self.table[key].take(rows[:, None])
            alike.append((theirs.words == own.words) & ~(np.abs(theirs.amounts - own.amounts) > 0))
        levels = np.where(exists, self.marginal(j).levels(cells), -1)
        return Habits(self.marginal(j), levels, cells, alike)
