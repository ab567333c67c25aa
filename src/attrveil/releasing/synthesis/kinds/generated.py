"""Synthetic rows from attrveil's own model of the table."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import ClassVar

import numpy as np

from attrveil.core.table import Table
from attrveil.releasing.population.grid import in_real_precision
from attrveil.releasing.population.pool import Pool, PoolNotes
from attrveil.releasing.population.population import Population
from attrveil.releasing.synthesis.folds import FoldGenerators
from attrveil.releasing.synthesis.notes import pool_notes
from attrveil.releasing.synthesis.tied_amounts import most_lifelike
from attrveil.releasing.synthesis.training import Examples, TrainingSet


@dataclass(frozen=True, eq=False)
class Generated:
    precedence: ClassVar[int] = 0

    folds: FoldGenerators
    training: TrainingSet | None = None
    method: str = ""

    @staticmethod
    def suits(population: Population) -> bool:
        return population.vectors is None

    @classmethod
    def fit(cls, population: Population, rng: np.random.Generator) -> "Generated":
        examples, taken = Examples.of(population), population.trial_of
        training, method = most_lifelike(
            TrainingSet.of(examples, rng), examples.pooled, rng, taken.generator if taken else None
        )
        return cls(FoldGenerators.fit(training, population.labels.folds, rng), training, method)

    def reseeded(self, rng: np.random.Generator) -> "Generated":
        """For other people than it learnt from, so its pools come without notes."""
        return Generated(self.folds.reseeded(rng))

    def draw(self, population: Population) -> Iterator[Pool]:
        """Rows take the random numbers in an order that tells no more than their strata do."""
        layout, labels, pooled = (
            self.folds.layout,
            population.labels,
            population.named(population.pooled),
        )
        given, order = layout.given(pooled, labels.units), np.argsort(labels.strata, kind="stable")
        table = self.folds.fill(given, labels.units, labels.folds, order)
        notes = PoolNotes()
        if self.training and population.trial_of is None:
            notes = pool_notes(self.training, table, self.method, labels.units.people)
        # A known cell stays as it is, even if the generator has no word for it.
        drawn = [
            column.cells(column.codes)
            if j in layout.known
            else in_real_precision(table.column(j), column.amounts)
            for j, column in enumerate(pooled)
        ]
        yield Pool("generated", Table.of(pooled, drawn), notes)


SYNTHESISER = Generated
