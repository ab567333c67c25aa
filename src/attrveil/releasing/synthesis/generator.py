"""A model of a table that draws synthetic rows, column by column, given the known columns."""

import operator
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field, replace

import numpy as np

from attrveil.core.runtime import Advance, progress
from attrveil.core.table import Cells, Table
from attrveil.core.threads import in_threads
from attrveil.releasing.population.association import members
from attrveil.releasing.population.histories import Histories, as_lagged
from attrveil.releasing.synthesis.column_model import ColumnModel, Setting
from attrveil.releasing.synthesis.draft import REDRAWS, Draft, Drawing
from attrveil.releasing.synthesis.limits import Limits
from attrveil.releasing.synthesis.marginal import Marginal
from attrveil.releasing.synthesis.schema import Schema
from attrveil.releasing.synthesis.training import TrainingSet
from attrveil.releasing.synthesis.walk import Past, Walk

_TRAINING_ROWS, _TRAINING_CELLS = 30_000, 30_000_000
_HISTORY_ROWS = 12_000  # from which one column's model learns; habits make each row costly
_PART_ROWS = 6_000
_CHUNK_ROWS = 50_000
_CHECKED_REDRAWS = 60
_BLIND_FROM = 40  # this redraw on, a row ignores its other columns, to try more values

Drawn = dict[int, Cells]  # by the places of their columns


@dataclass(eq=False)
class _Training(Walk):
    """Walks through real rows, and sets up a model's fit wherever a cell would be drawn."""

    people: np.ndarray
    weights: np.ndarray
    levels: dict[int, np.ndarray] = field(default_factory=dict)  # of the columns so far
    pending: list[Callable[[], tuple[int, ColumnModel]]] = field(default_factory=list)

    def settle(self, j: int, rows: np.ndarray, limits: Limits) -> None:
        own = self.marginal(j).levels(self.table[j].take(rows))
        usable = np.flatnonzero(own >= 0)[: _HISTORY_ROWS if self.past else None]
        taught = rows[usable]
        earlier = {place: levels[taught] for place, levels in self.levels.items()}
        setting = Setting(self.schema, j, earlier, limits.take(usable), self.habits(j, taught))
        real = self.cells(j, taught), self.people[taught], self.weights[taught]
        (stream,) = self.rng.spawn(1)
        self.pending.append(lambda: (j, ColumnModel.fit(setting, *real, stream)))
        self.levels[j] = np.full(len(self.people), -1)
        self.levels[j][rows] = own

    def put(self, j: int, rows: np.ndarray, cells: Cells) -> None:
        """The real cells are there already."""

    def note(self, j: int, rows: np.ndarray, amounts: np.ndarray) -> None:
        self.levels[j][rows] = self.marginal(j).levels(self.table[j].take(rows))


@dataclass(frozen=True, eq=False)
class Generator:
    schema: Schema
    models: dict[int, ColumnModel]

    @classmethod
    def fit(cls, training: TrainingSet, rows: np.ndarray, rng: np.random.Generator) -> "Generator":
        """How the columns go together is learnt from these rows alone."""
        schema, units = training.schema_from(rows), training.units
        width = sum(basis.shape[1] for basis in schema.bases)
        most = min(_TRAINING_ROWS, _TRAINING_CELLS // max(1, width))
        # Each of a long table's many kinds of reading needs its share of the rows.
        most = max(
            most, *(_PART_ROWS * len(split.parts) for split in schema.splits.grouped.values()), 0
        )
        rows = rng.permutation(rows)[:most]
        table = {j: training.real(j, rows) for j in range(len(schema.columns))}
        past = None if units.are_single_rows else Past(training.table, units, rows)
        walk = _Training(schema, table, past, rng, training.people[rows], training.weights[rows])
        walk.levels = {j: schema.marginals[j].levels(table[j]) for j in schema.layout.known}
        is_later = units.positions[rows] > 0

        def fits(advance: Advance) -> Iterator[Callable[[], tuple[int, ColumnModel]]]:
            for j in schema.order:
                is_given = is_later if schema.is_constant(j) else walk.copies(j, len(rows))
                drawn = np.flatnonzero(~is_given)
                walk.part(j, drawn, walk.limits(j, len(rows)).take(drawn))
                # A constant's parts stay with it in a person's later rows.
                for place in (j, *(schema.parts(j) if schema.is_constant(j) else ())):
                    if place == j or place in walk.levels:
                        walk.levels[place] = schema.marginals[place].levels(table[place])
                yield from walk.pending
                walk.pending.clear()
                advance(1)

        with progress("Learning the table", len(schema.order)) as advance:
            return cls(schema, dict(in_threads(operator.call, fits(advance))))

    def for_many_draws(self) -> "Generator":
        """For more people than it learnt from: those of later batches, or of a large table."""
        schema, grouped = self.schema, self.schema.splits.grouped

        def freed(marginals: list[Marginal]) -> list[Marginal]:
            return [marginal.for_many_draws() for marginal in marginals]

        grouped = {j: replace(own, marginals=freed(own.marginals)) for j, own in grouped.items()}
        splits = replace(schema.splits, grouped=grouped)
        return Generator(
            replace(schema, marginals=freed(schema.marginals), splits=splits), self.models
        )

    def blank_table(self, n: int) -> Table:
        """For `fill`, with the parts as further columns."""
        types = self.schema.columns
        return Table.of(types, [Cells(np.full(n, np.nan), np.zeros(n))] * len(types))

    def fill(
        self,
        table: Table,
        rows: np.ndarray,
        given: Drawn,
        units: Histories,
        rng: np.random.Generator,
    ) -> None:
        """Draw these rows of the table. A person's later rows follow from their earlier ones."""
        layout, positions = self.schema.layout, units.positions[rows]
        constant = [j for j in range(len(table.types)) if self.schema.is_constant(j)]
        with progress("Drawing synthetic rows", len(rows)) as advance:
            for alike in filter(len, members(positions)):
                for chunk in np.array_split(alike, 1 + len(alike) // _CHUNK_ROWS):
                    theirs, fixed = _taken(given, chunk), {}
                    if positions[chunk[0]]:
                        before = units.previous[rows[chunk]]
                        fixed = {j: table.column(j).take(before) for j in constant}
                        for lag, j in layout.lags.items():
                            theirs[lag] = as_lagged(table.column(j).take(before), layout.columns[j])
                    drawn = self._draw(theirs, fixed, Past(table, units, rows[chunk]), rng)
                    for cells, own in zip(table.columns, drawn, strict=True):
                        cells.put(rows[chunk], own)
                    advance(len(chunk))

    def _draw(
        self, given: Drawn, fixed: Drawn, past: Past, rng: np.random.Generator
    ) -> list[Cells]:
        """Rows for what `Layout.given` tells of as many real ones. `fixed` cells stay.

        A row that breaks a rule is drawn again with the same blanks, since a blank obeys any rule.
        """
        schema = self.schema
        table, broken, odds = self._attempt(given, fixed, {}, past, rng)
        blanks = {j: schema.columns[j].is_blank(table[j]) for j in schema.order}
        ceiling = np.quantile(odds, 0.98)
        pending = np.flatnonzero((broken > 0) | (odds < ceiling * rng.random(len(odds))))
        for turn in range(_CHECKED_REDRAWS if schema.rules.checks else REDRAWS):
            if not len(pending):
                break
            again, breaks, odds = self._attempt(
                _taken(given, pending),
                _taken(fixed, pending),
                {j: is_blank[pending] for j, is_blank in blanks.items()},
                past.take(pending),
                rng,
                turn >= _BLIND_FROM,
            )
            better = breaks <= broken[pending]
            for cells, redrawn in zip(table, again, strict=True):
                cells.put(pending[better], redrawn.take(better))
            broken[pending[better]] = breaks[better]
            pending = pending[(breaks > 0) | (odds < ceiling * rng.random(len(pending)))]
        return table

    def _attempt(
        self,
        given: Drawn,
        fixed: Drawn,
        blanks: dict[int, np.ndarray],
        past: Past,
        rng: np.random.Generator,
        is_blind: bool = False,
    ) -> tuple[list[Cells], np.ndarray, np.ndarray]:
        """The rows, how badly each breaks the rules, and the odds of keeping one that does not."""
        schema, n = self.schema, len(past.rows)
        table = _taken({j: given[j] for j in schema.layout.known} | fixed, np.arange(n))
        drawing = Drawing(schema, table, past, rng, self.models, is_blind, bool(blanks))
        broken = np.zeros(n, dtype=np.int64)
        for j in (place for place in schema.order if place not in fixed):
            broken += Draft(drawing, j, n).complete(given.get(j), blanks.get(j))
        return [table[j] for j in range(len(schema.columns))], broken, self._odds(table, n)

    def _odds(self, table: dict[int, Cells], n: int) -> np.ndarray:
        """A known total divides by a quantity q once in q draws, so that draw counts q times."""
        amounts, odds = {j: cells.amounts for j, cells in table.items()}, np.ones(n)
        for formula in self.schema.rules.formulas:
            moved = amounts[formula.target] + self.schema.marginals[formula.target].grid.step
            for rule in self.schema.rules.equations:
                if formula.expression == rule.solved_for(formula.target) != rule.right:
                    slope = rule.right(amounts | {formula.target: moved}) - rule.right(amounts)
                    odds *= np.nan_to_num(np.abs(slope) / rule.tolerance / 2, posinf=1).clip(1)
        return odds


def _taken(table: Drawn, rows: np.ndarray) -> Drawn:
    return {j: cells.take(rows) for j, cells in table.items()}
