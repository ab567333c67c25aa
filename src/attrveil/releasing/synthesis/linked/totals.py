"""A parent's totals are found in the real rows once, and computed from each pool's own rows."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from attrveil.core.table import Table
from attrveil.releasing.population.linked.children import ChildRows, Reference
from attrveil.releasing.population.linked.rollups import Rollup, descendants, find_rollups
from attrveil.releasing.population.pool import KeptRule
from attrveil.releasing.population.population import Population
from attrveil.releasing.synthesis.linked.strays import Strays
from attrveil.releasing.synthesis.training import TrainingSet


@dataclass(frozen=True, eq=False)
class Totals:
    """Those of one table."""

    table: str | None  # None for the people's own
    rollups: Mapping[str, Sequence[Rollup]]  # by the table that they sum up
    strays: Mapping[int, Strays]  # by the total's column
    copies: Sequence[int]  # columns that are looked up in a public table, also after the draw
    training: TrainingSet | None

    @classmethod
    def find(
        cls,
        table: str | None,
        real: Table,
        references: Sequence[Reference],
        training: TrainingSet | None,
        population: Population,
    ) -> "Totals":
        assert population.linking is not None
        names = [column.name for column in real.types]
        copies = [names.index(copy) for reference in references for copy in reference.copies]
        fixed = {*population.known, *(kept.name for kept in population.keep)}
        free = [j for j, name in enumerate(names) if name not in fixed and j not in copies]
        people = owners(table, population)
        rollups: dict[str, list[Rollup]] = {}
        for child in descendants(table, population.linking.children):
            rollups[child.name] = list(find_rollups(real, people, free, child))
            free = [j for j in free if all(j != found.target for found in rollups[child.name])]
        clues = [
            j
            for j, name in enumerate(names)
            if j in free or j in copies or name in population.known
        ]
        strays = {
            rollup.target: Strays.fit(rollup, real, child, people, clues)
            for child in descendants(table, population.linking.children)
            for rollup in rollups[child.name]
        }
        return cls(table, rollups, strays, copies, training)

    def fill(
        self, drawn: Table, children: Sequence[ChildRows], rng: np.random.Generator
    ) -> list[KeptRule]:
        """Also recomputes the columns that follow from a total. Gives the totals as rules."""
        rules, changed = [], [*self.copies]
        # A parent's totals share one draw, so that they are blank together.
        luck = rng.random(len(drawn))
        for rollup, child in self._with_rows(children):
            is_needless = self.strays[rollup.target].needless(drawn, child, luck)
            n_broken = rollup.fill(drawn, child, is_needless)
            changed.append(rollup.target)
            rules.append(KeptRule(rollup.text(drawn, child), False, n_broken))
        if self.training:
            self.training.recompute(drawn, changed)
        return rules

    def _with_rows(self, children: Sequence[ChildRows]) -> Iterator[tuple[Rollup, ChildRows]]:
        for child in descendants(self.table, children):
            for rollup in self.rollups[child.name]:
                yield rollup, child


def owners(table: str | None, population: Population) -> np.ndarray:
    """The person of each of this table's real rows."""
    assert population.linking is not None
    persons = {child.name: child.person for child in population.linking.children}
    return np.arange(len(population)) if table is None else persons[table]
