"""The model of one table that hangs from another: each parent's rows, given that parent."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
import pandas as pd
from scipy.special import ndtri

from attrveil.core.table import OTHER, Cells, Table
from attrveil.releasing.population.association import combinations, members
from attrveil.releasing.population.columns import Column, columns_of, table_of
from attrveil.releasing.population.grid import in_real_precision
from attrveil.releasing.population.histories import Histories
from attrveil.releasing.population.linked.children import LEAST_CHILD_PEOPLE, ChildRows, Unique
from attrveil.releasing.population.linked.occasions import Occasions, for_each_row, outline
from attrveil.releasing.population.pool import PoolNotes
from attrveil.releasing.population.population import Population
from attrveil.releasing.synthesis.folds import FoldGenerators
from attrveil.releasing.synthesis.linked.references import with_valid_references
from attrveil.releasing.synthesis.linked.traits import describing_columns
from attrveil.releasing.synthesis.notes import pool_notes, without_breaches
from attrveil.releasing.synthesis.tied_amounts import most_lifelike
from attrveil.releasing.synthesis.training import Examples, TrainingSet

_TRAINING_ROWS = 300_000
_BLOCK_ROWS = 600_000  # that are drawn together, which bounds the memory
_MOST_CONTEXT = 40
_MOST_DRAWS, _CANDIDATE_ROWS = 12, 1_000_000
_OUTLINE_WEIGHTS = (6, 3, 1, 1)  # the number of rows matters most


@dataclass(frozen=True, eq=False)
class ChildModel:
    real: ChildRows
    real_columns: list[Column]  # its own, and what describes the rows that hang from it
    context: list[str]  # the columns of its ancestors that it is drawn given
    rng: np.random.Generator
    training: TrainingSet | None = None  # none if there is nothing to learn
    generators: FoldGenerators | None = None
    occasions: "ChildModel | None" = None
    shared: Sequence[int] = ()  # the columns that are drawn with the occasion

    @classmethod
    def fit(
        cls,
        child: ChildRows,
        children: Sequence[ChildRows],
        parents: Sequence[Column],
        population: Population,
        rng: np.random.Generator,
    ) -> "ChildModel":
        own = [*columns_of(child.table), *describing_columns(child.name, len(child), children)]
        context = [c for c in parents if c.n_codes > 1 and c.name != child.count_name]
        context = context[:_MOST_CONTEXT]
        model = cls(child, own, [column.name for column in context], rng)
        if not own or len(np.unique(child.person)) < LEAST_CHILD_PEOPLE:
            return model
        told = [column.repeated(child.parent_rows) for column in context]
        if found := Occasions.find(child):
            model = replace(
                model,
                occasions=cls.fit(found.rows, (), parents, population, rng),
                shared=found.places,
            )
            told = [*for_each_row(found.rows)[1][len(found.places) :], *told]
        turns = rng.permutation(len(population))[child.person]
        rows = np.flatnonzero(turns <= np.sum(np.bincount(turns).cumsum() < _TRAINING_ROWS))
        pooled, units = [column.take(rows) for column in (*own, *told)], child.units.take(rows)
        given = [*(pooled[j] for j in model.shared), *pooled[len(own) :]]
        unique = [
            j
            for j, column in enumerate(own)
            if column.name in _keys(child) and j not in model.shared
        ]
        examples = Examples(
            pooled,
            [*given, *[units.size_column()] * bool(np.ptp(units.sizes))],
            units,
            combinations(child.person[rows]),
            declared=child.rules,
            unique=unique,
            occasion=next(iter(model.shared), None),
            flaws=population.flaws,
        )
        training, _ = most_lifelike(TrainingSet.of(examples, rng), pooled, rng)
        folds = population.labels.folds
        generators = FoldGenerators.fit(training, folds[child.person[rows]], rng, folds.max() + 1)
        return replace(model, training=training, generators=generators)

    def reseeded(self, rng: np.random.Generator) -> "ChildModel":
        return replace(
            self,
            rng=rng,
            generators=self.generators and self.generators.reseeded(rng),
            occasions=self.occasions and self.occasions.reseeded(rng),
        )

    def draw(
        self, parents: Sequence[Column], persons: np.ndarray, folds: np.ndarray
    ) -> tuple[ChildRows, list[Column], list[PoolNotes]]:
        """The rows, the columns that their children are drawn given, and what to say of them."""
        real, by_name = self.real, {column.name: column for column in parents}
        if self.occasions:
            occasions, notes = self.occasions._closest(parents, persons, folds)
            parent_rows, told = for_each_row(occasions)
        else:
            counts = by_name[real.count_name]
            sizes = np.nan_to_num(counts.cells(counts.codes).amounts).astype(np.int64)
            sizes *= self.generators is not None or not self.real_columns
            parent_rows, told, notes = np.repeat(np.arange(len(sizes)), sizes), [], []
        told += [by_name[name].repeated(parent_rows) for name in self.context]
        own = self._values(told, parent_rows, folds[persons[parent_rows]], notes)
        inherited = [column.repeated(parent_rows) for column in parents]
        own = with_valid_references(own, inherited, real.references, self.rng)
        is_repeat = self._repeats(own, parent_rows, persons[parent_rows])
        is_unfit = self._breaks_a_rule(own, len(parent_rows)) | self._overruns(own, parent_rows)
        rows = np.flatnonzero(~is_repeat & ~is_unfit)
        own, inherited = ([column.repeated(rows) for column in some] for some in (own, inherited))
        parent_rows, n_own = parent_rows[rows], len(real.table.types)
        drawn = replace(
            real,
            table=Table.of(real.table.types, table_of(own[:n_own]).columns, len(rows)),
            parent_rows=parent_rows,
            person=persons[parent_rows],
            positions=Histories.by(parent_rows, rows).positions,
        )
        return drawn, [*own, *inherited], [without_breaches(said, _keys(real)) for said in notes]

    def _closest(
        self, parents: Sequence[Column], persons: np.ndarray, folds: np.ndarray
    ) -> tuple[ChildRows, list[PoolNotes]]:
        """Of several draws of each parent's occasions, the one that best fits its drawn outline.

        Real visits are more regular than a chain of them is.
        """
        n, by_name = len(persons), {column.name: column for column in parents}
        n_draws = int(np.clip(_CANDIDATE_ROWS // max(1, len(self.real)), 1, _MOST_DRAWS))
        twins = np.repeat(np.arange(n), n_draws)
        drawn, _, notes = self.draw([c.repeated(twins) for c in parents], persons[twins], folds)
        misfit = np.zeros(len(twins))
        for weight, got in zip(_OUTLINE_WEIGHTS, outline(drawn, len(twins)), strict=True):
            wanted = by_name[got.name].cells(by_name[got.name].codes).amounts
            ranks = (
                np.searchsorted(np.sort(wanted), own)
                for own in (got.cells(got.codes).amounts, wanted[twins])
            )
            misfit += weight * np.subtract(*(ndtri((own + 1) / (n + 2)) for own in ranks)) ** 2
        chosen = misfit.reshape(n, n_draws).argmin(1)
        drawn = drawn.take(
            np.flatnonzero(chosen[twins[drawn.parent_rows]] == drawn.parent_rows % n_draws)
        )
        return replace(drawn, parent_rows=twins[drawn.parent_rows]), notes

    def _values(
        self,
        told: Sequence[Column],
        parent_rows: np.ndarray,
        folds: np.ndarray,
        notes: list[PoolNotes],
    ) -> list[Column]:
        """`told` begins with the columns that were drawn with the occasion."""
        types, n = self.real_columns, len(parent_rows)
        table = Table.of(types, [Cells(np.full(n, np.nan), np.zeros(n))] * len(types), n)
        if self.generators is None or self.training is None or not n:
            return columns_of(table)
        # Each block has parents with about equally many rows, since rows are drawn by position.
        sizes = np.bincount(parent_rows)
        by_size, blocks = np.argsort(sizes, kind="stable"), np.empty(len(sizes), dtype=np.int64)
        blocks[by_size] = sizes[by_size].cumsum() // _BLOCK_ROWS
        for number, rows in enumerate(members(blocks[parent_rows])):
            units = Histories.by(combinations(parent_rows[rows]), rows)
            known = [column.repeated(rows) for column in told]
            shared = dict(zip(self.shared, known, strict=False))
            columns = [
                *(shared.get(j, column) for j, column in enumerate(types)),
                *known[len(shared) :],
            ]
            given = self.generators.layout.given(columns, units)
            drawn = self.generators.fill(given, units, folds[rows], np.arange(len(rows)))
            if not number:
                notes.append(pool_notes(self.training, drawn, "levels", units.people))
            for j, column in enumerate(types):
                table.column(j).put(rows, in_real_precision(drawn.column(j), column.amounts))
        return columns_of(table)

    @property
    def _unique_references(self) -> list[Unique]:
        """Those that no real parent repeats. Two rare ones can become the same public row."""
        unique = self.training.schema.rules.unique if self.training else ()
        names = {column.name for j, column in enumerate(self.real_columns) if j in unique}
        references = [own.column for own in self.real.references]
        return [Unique((name,), "parent") for name in references if name in names]

    def _breaks_a_rule(self, columns: Sequence[Column], n: int) -> np.ndarray:
        """Some parents leave no values that obey the declared rules, so they get no such row."""
        is_broken = np.zeros(n, dtype=bool)
        for rule in self.real.rules:
            amounts = {j: columns[j].cells(columns[j].codes).amounts for j in rule.inputs}
            is_broken |= rule.broken(amounts)
        return is_broken

    def _overruns(self, columns: Sequence[Column], parent_rows: np.ndarray) -> np.ndarray:
        """A history ends where a computed column leaves its range, as a bill does at the export."""
        is_outside = np.zeros(len(parent_rows), dtype=bool)
        if self.training is None:
            return is_outside
        schema = self.training.schema
        computed = {*(formula.target for formula in schema.rules.formulas), *schema.splits.running}
        for j in (j for j in computed if j < len(self.real.table.types)):
            amounts, (low, high) = (
                columns[j].cells(columns[j].codes).amounts,
                schema.marginals[j].span,
            )
            is_outside |= (amounts < low) | (amounts > high)
        is_later = np.diff(parent_rows, prepend=-1) == 0
        backwards = pd.Series(is_outside & is_later)[::-1]
        return backwards.groupby(parent_rows[::-1]).cummin().to_numpy()[::-1]

    def _repeats(
        self, columns: Sequence[Column], parent_rows: np.ndarray, persons: np.ndarray
    ) -> np.ndarray:
        """Whether each row would repeat an earlier one's key."""
        by_name, repeats = {c.name: c for c in columns}, np.zeros(len(parent_rows), dtype=bool)
        owners = {"parent": parent_rows, "person": persons, "table": np.zeros_like(persons)}
        for names, within in (*self.real.uniques, *self._unique_references):
            codes, may_repeat = {"": owners[within]}, np.zeros(len(persons), dtype=bool)
            for column in (by_name[name] for name in names):
                codes[column.name] = column.codes
                if column.name in self.real.orders:
                    is_first = np.diff(parent_rows, prepend=-1) != 0
                    codes[column.name] = np.cumsum(
                        is_first | (column.cells(column.codes).amounts == 1)
                    )
                # Each OTHER is a different rare word, and gets a number when it is written.
                is_other = np.array(
                    [False] * len(column.amounts) + [w == OTHER for w in column.words]
                )
                may_repeat |= (column.blanks() | is_other)[column.codes]
            repeats |= pd.DataFrame(codes).duplicated().to_numpy() & ~may_repeat
        return repeats


def _keys(child: ChildRows) -> list[str]:
    """The drawn columns that are unique by themselves among a parent's rows."""
    return [own[0] for own, _ in child.uniques if len(own) == 1 and own[0] not in child.orders]
