"""Rules are counted as each table is drawn. Totals and labels change later, so they count again."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace

import numpy as np

from attrveil.core.table import Table
from attrveil.releasing.population.linked.children import ChildRows
from attrveil.releasing.population.pool import KeptRule
from attrveil.releasing.synthesis.notes import comparisons, names_in_rules
from attrveil.releasing.synthesis.training import TrainingSet

Amounts = dict[str, np.ndarray]  # by the names of their columns


def recounted(
    rules: Sequence[KeptRule],
    trainings: Mapping[str | None, TrainingSet | None],
    people: Table,
    children: Sequence[ChildRows],
) -> tuple[KeptRule, ...]:
    """A rule on a column that only served the draw keeps its count."""
    counts: dict[str, int] = {}
    for table, amounts in _with_ancestors(people, children):
        if training := trainings[table]:
            names = names_in_rules(training)
            known = {j: amounts[name] for j, name in enumerate(names) if name in amounts}
            for rule in comparisons(training):
                if {*rule.inputs} <= known.keys():  # a child finds its parent's rules again
                    counts.setdefault(rule.text(names), int(rule.broken(known).sum()))
    return tuple(
        replace(rule, broken_rows=counts.get(rule.text, rule.broken_rows)) for rule in rules
    )


def _with_ancestors(
    people: Table, children: Sequence[ChildRows]
) -> Iterator[tuple[str | None, Amounts]]:
    """Each table's amounts, beside those of its ancestors and of its previous row."""
    joined: dict[str | None, Amounts] = {None: _amounts(None, people, children)}
    yield None, joined[None]
    for child in children:
        own = _amounts(child.name, child.table, children)
        inherited = {name: cells[child.parent_rows] for name, cells in joined[child.parent].items()}
        joined[child.name] = inherited | own
        previous = {
            f"previous {name}": np.where(child.positions > 0, cells[child.units.previous], np.nan)
            for name, cells in own.items()
        }
        yield child.name, joined[child.name] | previous


def _amounts(name: str | None, table: Table, children: Sequence[ChildRows]) -> Amounts:
    """With the number of each row's children."""
    counts = {
        child.count_name: np.bincount(child.parent_rows, minlength=len(table)).astype(float)
        for child in children
        if child.parent == name
    }
    return counts | {column.name: table.amounts[:, j] for j, column in enumerate(table.types)}
