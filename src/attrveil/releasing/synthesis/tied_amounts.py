"""How to draw amounts that are closely tied to others: by levels, or as a regression's residual."""

from collections.abc import Mapping, Sequence

import numpy as np

from attrveil.core.table import Table
from attrveil.releasing.faithfulness.aspects import Side
from attrveil.releasing.faithfulness.detection import real_or_fake
from attrveil.releasing.population.columns import Column
from attrveil.releasing.rules.regressions import Regression
from attrveil.releasing.synthesis.generator import Generator
from attrveil.releasing.synthesis.training import TrainingSet

_TIED = 0.7  # of an amount's variance, that a regression must explain to be worth trying
_LIFELIKE = 0.52  # an AUC within sampling error of 0.5, on which nothing could improve
_COMPARED_ROWS = 4_000


def most_lifelike(
    training: TrainingSet,
    pooled: Sequence[Column],
    rng: np.random.Generator,
    taken: str | None = None,
) -> tuple[TrainingSet, str]:
    """Levels blur closely tied amounts, and regressions smear heaps. A classifier decides.

    A trial release goes the way that the real one has `taken`.
    """
    if taken == "levels":
        return training, "levels"
    tied = {j: found for j, found in training.regressions().items() if found.explained >= _TIED}
    if not tied:
        return training, "levels"
    if taken == "regressions":
        return training.with_regressions(tied), "regressions"
    layout, people, units = training.layout, training.people, training.units
    turns = rng.permutation(people.max() + 1)[people]
    n_people = max(2, np.sum(np.bincount(turns).cumsum() <= _COMPARED_ROWS))
    taught, unseen = (np.flatnonzero((turns < n_people) & (turns % 2 == half)) for half in (0, 1))
    given = {j: cells.take(taught) for j, cells in layout.given(pooled, units).items()}
    real = _with_residuals(training.table, len(pooled), tied)

    def told_apart(candidate: TrainingSet) -> float:
        generator = Generator.fit(candidate, taught, rng)
        table = generator.blank_table(len(people))
        generator.fill(table, taught, given, units, rng)
        drawn = _with_residuals(table, len(pooled), tied)
        return real_or_fake(
            Side(real, people, units).take(unseen), Side(drawn, people, units).take(taught)
        ).value

    if (by_levels := told_apart(training)) <= _LIFELIKE:
        return training, "levels"
    regressed = training.with_regressions(tied)
    return (regressed, "regressions") if told_apart(regressed) < by_levels else (training, "levels")


def _with_residuals(table: Table, n_pooled: int, tied: Mapping[int, Regression]) -> Table:
    """Trees cut along columns, so they would not see by themselves that a diagonal is blurred."""
    amounts, residuals = dict(enumerate(table.amounts.T)), []
    for j, regression in tied.items():
        undo = np.subtract if regression.operator == "+" else np.divide
        with np.errstate(all="ignore"):
            own = undo(amounts[j], regression.prediction(amounts))
        residuals.append(np.where(np.isfinite(own), own, 0))
    pooled = table.without(range(n_pooled, len(table.types)))
    return pooled.beside(Table.of_numbers(np.column_stack(residuals)))
