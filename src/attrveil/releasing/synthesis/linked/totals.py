"""A parent's totals are found in the real rows once, and computed from each pool's own rows."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass

from attrveil.core.table import Table
from attrveil.releasing.population.linked.children import ChildRows, Reference
from attrveil.releasing.population.linked.rollups import Rollup, descendants, find_rollups
from attrveil.releasing.population.pool import KeptRule
from attrveil.releasing.population.population import Population
from attrveil.releasing.synthesis.training import TrainingSet


@dataclass(frozen=True, eq=False)
class Totals:
    """Those of one table."""

    table: str | None  # None for the people's own
    rollups: Mapping[str, Sequence[Rollup]]  # by the table that they sum up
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
        rollups: dict[str, list[Rollup]] = {}
        for child in descendants(table, population.linking.children):
            rollups[child.name] = list(find_rollups(real, free, child))
            free = [j for j in free if all(j != found.target for found in rollups[child.name])]
        return cls(table, rollups, copies, training)

    def fill(self, drawn: Table, children: Sequence[ChildRows]) -> list[KeptRule]:
        """Also recomputes the columns that follow from a total. Gives the rules that now hold."""
        rules, changed = [], [*self.copies]
        for rollup, child in self._with_rows(children):
            rollup.fill(drawn, child)
            changed.append(rollup.target)
            rules.append(KeptRule(rollup.text(drawn, child), False, 0))
        if self.training:
            self.training.recompute(drawn, changed)
        return rules

    def _with_rows(self, children: Sequence[ChildRows]) -> Iterator[tuple[Rollup, ChildRows]]:
        for child in descendants(self.table, children):
            for rollup in self.rollups[child.name]:
                yield rollup, child
