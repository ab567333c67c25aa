"""A parent's column that sums up its rows, as an order's total does. It is computed from them."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import combinations
from typing import NamedTuple

import numpy as np
import pandas as pd

from attrveil.core.limits import MIN_PEOPLE
from attrveil.core.table import Cells, Table
from attrveil.releasing.population.grid import AmountGrid
from attrveil.releasing.population.linked.children import ChildRows

_EXCEPTIONS = 0.02
_LEAST_PARENTS, _SAMPLED_PARENTS = 20, 2_000
_MOST_MULTIPLIED = 8


class Form(NamedTuple):
    statistic: str  # size, sum, mean, min or max
    places: tuple[int, ...]  # the child's columns, whose product is summed up

    def of(self, child: ChildRows, n_parents: int) -> np.ndarray:
        values = pd.Series(child.table.amounts[:, list(self.places)].prod(1))
        found = values.groupby(child.parent_rows).agg(self.statistic).reindex(range(n_parents))
        return (found.fillna(0) if self.statistic in ("size", "sum") else found).to_numpy(float)


class Placeholder(NamedTuple):
    """What a parent holds if it has no values to sum up, such as a blank, 0 or "never"."""

    cell: Cells
    stray_share: float  # of the parents that do have values, those with the same word


@dataclass(frozen=True, eq=False)
class Rollup:
    target: int  # the parent's column
    form: Form
    grid: AmountGrid
    placeholder: Placeholder | None

    def fill(self, parent: Table, child: ChildRows, rng: np.random.Generator) -> int:
        """Other words stay as they were drawn. Gives the number of amounts that sum up nothing."""
        values, cells = self.form.of(child, len(parent)), parent.column(self.target)
        has_values, is_replaced = np.isfinite(values), np.isfinite(cells.amounts)
        if self.placeholder:
            is_replaced |= cells.words == self.placeholder.cell.words
        rows = has_values & is_replaced
        cells.amounts[rows], cells.words[rows] = self.grid.nearest(values[rows]), -1
        if not self.placeholder:
            return int(np.sum(~has_values & is_replaced))
        is_stray = rng.random(len(parent)) < self.placeholder.stray_share
        cells.put(~has_values | is_stray, self.placeholder.cell)
        return 0

    def text(self, parent: Table, child: ChildRows) -> str:
        statistic, places = self.form
        product = " * ".join(child.table.types[j].name for j in places)
        summed = f"{statistic}({product})" if places else child.count_name
        return f"{parent.types[self.target].name} = {summed}"


def find_rollups(
    parent: Table, people: np.ndarray, targets: Sequence[int], child: ChildRows
) -> Iterator[Rollup]:
    """At most one for each of the `targets`. Only parents with several rows are evidence.

    `people` says whose each of the parent's rows is.
    """
    n = min(len(parent), _SAMPLED_PARENTS)
    sampled = child.take(np.flatnonzero(child.parent_rows < n))
    sizes = np.bincount(sampled.parent_rows, minlength=n)
    targets = [j for j in targets if len(parent.types[j].amounts) > 2]
    if np.sum(sizes > 1) < _LEAST_PARENTS or not targets:
        return
    values = {form: form.of(sampled, n) for form in _forms(sampled, n)}
    for target in targets:
        own, grid = parent.amounts[:n, target], AmountGrid.of(parent.types[target].amounts)
        rows = (sizes > 1) & np.isfinite(own)
        for form, summed in values.items() if rows.sum() >= _LEAST_PARENTS else ():
            is_near = np.abs(own - summed)[rows] <= 0.51 * grid.step
            if np.mean(is_near) >= 1 - _EXCEPTIONS and len(np.unique(own[rows])) > 2:
                has_none = np.isnan(form.of(child, len(parent)))
                yield Rollup(target, form, grid, _placeholder(parent, people, target, has_none))
                break


def _forms(child: ChildRows, n_parents: int) -> list[Form]:
    types = child.table.types
    measures = [j for j, column in enumerate(types) if len(column.amounts) > 1]
    numbers = [j for j in measures if types[j].kind == "number"][:_MOST_MULTIPLIED]
    # A column that a parent's rows merely repeat is no summary of them.
    varying = [
        j
        for j in measures
        if np.any(Form("min", (j,)).of(child, n_parents) < Form("max", (j,)).of(child, n_parents))
    ]
    return [
        Form("size", ()),
        *(Form("sum", (j,)) for j in numbers),
        *(Form("sum", pair) for pair in combinations(numbers, 2)),
        *(Form(statistic, (j,)) for statistic in ("min", "max", "mean") for j in varying),
    ]


def _placeholder(
    parent: Table, people: np.ndarray, target: int, has_none: np.ndarray
) -> Placeholder | None:
    """It must be a blank or be shared, since a rarer value could be one person's own."""
    column = parent.types[target]
    codes = column.encode(parent.column(target))
    if not np.any(candidates := has_none & (codes >= 0)):
        return None
    code = np.bincount(codes[candidates]).argmax()
    is_shared = len(np.unique(people[has_none & (codes == code)])) >= MIN_PEOPLE
    is_usual = np.mean(codes[has_none] == code) >= 1 - _EXCEPTIONS
    if not (is_usual and (is_shared or column.blanks()[code])):
        return None
    strays = ~has_none & (codes == code) & (code >= len(column.amounts))
    are_many = len(np.unique(people[strays])) >= MIN_PEOPLE
    return Placeholder(column.cells(np.array([code])), are_many * strays.sum() / np.sum(~has_none))


def descendants(name: str | None, children: Sequence[ChildRows]) -> Iterator[ChildRows]:
    """Every table below this one, the nearest first, each as if it hung from this one."""
    own = [child for child in children if child.parent == name]
    yield from own
    for child in own:
        for deeper in descendants(child.name, children):
            yield replace(deeper, parent_rows=child.parent_rows[deeper.parent_rows])
