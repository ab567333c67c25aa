"""Whole synthetic people: their own row, each table's rows given their parents, and the labels.

How many rows a parent has is drawn like any of its columns, so it comes under the proof.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from typing import ClassVar

import numpy as np

from attrveil.core.table import Table
from attrveil.releasing.population.columns import Column, columns_of, table_of
from attrveil.releasing.population.linked.children import ChildRows
from attrveil.releasing.population.linked.rollups import descendants, find_rollups
from attrveil.releasing.population.linked.summaries import summarised
from attrveil.releasing.population.pool import KeptRule, Pool, PoolNotes
from attrveil.releasing.population.population import Population
from attrveil.releasing.synthesis.folds import FoldGenerators
from attrveil.releasing.synthesis.kinds.generated import Generated
from attrveil.releasing.synthesis.linked.child_model import ChildModel
from attrveil.releasing.synthesis.linked.recounting import recounted
from attrveil.releasing.synthesis.linked.references import with_valid_references
from attrveil.releasing.synthesis.linked.totals import Totals, owners
from attrveil.releasing.synthesis.linked.traits import describing_columns
from attrveil.releasing.synthesis.training import Examples, TrainingSet


@dataclass(frozen=True, eq=False)
class Linked:
    precedence: ClassVar[int] = 10

    describing: Sequence[Column]  # what is drawn with a person about their rows
    people: Generated
    children: Sequence[ChildModel]
    totals: Sequence[Totals]
    labels: FoldGenerators | None
    rng: np.random.Generator

    @staticmethod
    def suits(population: Population) -> bool:
        return population.linking is not None

    @classmethod
    def fit(cls, population: Population, rng: np.random.Generator) -> "Linked":
        assert population.linking is not None
        linking, folds = population.linking, population.labels.folds
        describing = describing_columns(None, len(population), linking.children)
        parents = _as_parents(population, describing)
        told = _context(parents, parents.named(parents.pooled))
        context: dict[str | None, list[Column]] = {
            None: _without_distant_extremes(told, None, population)
        }
        children = []
        for child in linking.children:
            inherited = [column.repeated(child.parent_rows) for column in context[child.parent]]
            children.append(
                ChildModel.fit(child, linking.children, context[child.parent], population, rng)
            )
            own = _without_distant_extremes(children[-1].real_columns, child.name, population)
            context[child.name] = [*own, *inherited]
        labels = None
        if unknown := [kept.name for kept in population.keep if kept.name not in population.known]:
            given = tuple(name for name in population.pooled if name not in unknown)
            examples = Examples.of(replace(population, known=given, bin_edges={}))
            labels = FoldGenerators.fit(TrainingSet.of(examples, rng), folds, rng)
        people = Generated.fit(parents, rng)
        n_own = len(population.pooled) - len(linking.summaries)
        real = population.table().without(range(n_own, len(population.pooled)))
        totals = [Totals.find(None, real, linking.references, people.training, population)]
        totals += [
            Totals.find(child.name, child.table, child.references, model.training, population)
            for child, model in zip(linking.children, children, strict=True)
        ]
        return cls(describing, people, children, totals, labels, rng)

    def reseeded(self, rng: np.random.Generator) -> "Linked":
        return Linked(
            self.describing,
            replace(self.people, folds=self.people.folds.reseeded(rng)),
            [model.reseeded(rng) for model in self.children],
            self.totals,
            self.labels and self.labels.reseeded(rng),
            rng,
        )

    def draw(self, population: Population) -> Iterator[Pool]:
        assert population.linking is not None
        linking, folds = population.linking, population.labels.folds
        # Only the types of these columns are read, since their cells are drawn.
        anyone = np.zeros(len(population), dtype=np.int64)
        parents = _as_parents(population, [column.repeated(anyone) for column in self.describing])
        first = next(self.people.draw(parents))
        assert isinstance(first.rows, Table)
        own = with_valid_references(columns_of(first.rows), [], linking.references, self.rng)
        context: dict[str | None, list[Column]] = {None: _context(parents, own)}
        persons: dict[str | None, np.ndarray] = {None: np.arange(len(population))}
        children: list[ChildRows] = []
        notes = [first.notes]
        for model in self.children:
            parent = model.real.parent
            drawn, context[model.real.name], said = model.draw(
                context[parent], persons[parent], folds
            )
            persons[drawn.name] = drawn.person
            children.append(drawn)
            notes += said
        n_own = len(population.pooled) - len(linking.summaries)
        people = Table.of(first.rows.types[:n_own], table_of(own[:n_own]).columns, len(population))
        tables: dict[str | None, Table] = {None: people, **{c.name: c.table for c in children}}
        for totals in reversed(self.totals):  # the deepest first, since totals can be summed up
            computed = totals.fill(tables[totals.table], children, self.rng)
            notes.append(PoolNotes(rules=tuple(computed)))
        columns = [*columns_of(people), *summarised(linking.summaries, children, len(population))]
        table = Table.of(population.named(population.pooled), table_of(columns).columns)
        if self.labels is not None:
            self._draw_labels(table, columns, population)
        together = _together(notes, population)
        trainings = {totals.table: totals.training for totals in self.totals}
        labelled = table.without(range(n_own, len(table.types)))
        rules = recounted(together.rules, trainings, labelled, children)
        yield Pool("generated", table, replace(together, rules=rules), tuple(children))

    def _draw_labels(self, table: Table, columns: list[Column], population: Population) -> None:
        """Last, from the summaries of the rows that were drawn. A blank label stays blank."""
        assert self.labels is not None
        layout = self.labels.layout
        kept = [j for j in layout.kept if j not in layout.known]
        real = population.named(population.pooled)
        told = [real[j] if j in kept else column for j, column in enumerate(columns)]
        units, folds = population.units, population.labels.folds
        drawn = self.labels.fill(layout.given(told, units), units, folds, np.arange(len(table)))
        for j in kept:
            table.column(j).put(slice(None), drawn.column(j))


def _as_parents(population: Population, describing: Sequence[Column]) -> Population:
    """The people, with what describes their rows in place of the summaries."""
    assert population.linking is not None
    own = population.pooled[: -len(population.linking.summaries) or None]
    return replace(
        population,
        columns={**population.columns, **{column.name: column for column in describing}},
        pooled=(*own, *(column.name for column in describing)),
        linking=None,
    )


def _context(people: Population, columns: Sequence[Column]) -> list[Column]:
    """What their rows are drawn given. A kept label is drawn after them, unless it is known."""
    later = {kept.name for kept in people.keep} - {*people.known}
    return [column for column in columns if column.name not in later]


def _without_distant_extremes(
    columns: Sequence[Column], name: str | None, population: Population
) -> list[Column]:
    """A person's last quiz is computed from their courses' quizzes, and must not confine them.

    The courses between are drawn without knowing of it, so they could leave the quizzes no time.
    """
    assert population.linking is not None
    deeper = [c for c in descendants(name, population.linking.children) if c.parent != name]
    kept = {attribute.name for attribute in population.keep}
    free = [j for j, c in enumerate(columns) if c.name not in {*population.known, *kept}]
    extremes = {
        rollup.target
        for child in (deeper if columns else ())
        for rollup in find_rollups(table_of(columns), owners(name, population), free, child)
        if rollup.form.statistic in ("min", "max")
    }
    return [column for j, column in enumerate(columns) if j not in extremes]


def _together(notes: Sequence[PoolNotes], population: Population) -> PoolNotes:
    assert population.linking is not None
    real = {*population.spellings, *population.cells}
    unreleased = ["(trait ", *(name for name in population.linking.helpers if name.endswith(")"))]
    rules: dict[str, KeptRule] = {}
    for rule in (rule for own in notes for rule in own.rules):
        if not any(name in rule.text for name in unreleased):
            rules.setdefault(rule.text, rule)  # a child finds its parent's rules again
    return replace(
        notes[0],
        rules=tuple(rules.values()),
        derived=tuple(name for own in notes for name in own.derived if name in real),
        linked=tuple(tie for own in notes for tie in own.linked if {*tie} <= real),
        broken=tuple(tie for tie in notes[0].broken if {*tie} <= real),
        merged={name: n for own in notes for name, n in own.merged.items() if name in real},
    )


SYNTHESISER = Linked
