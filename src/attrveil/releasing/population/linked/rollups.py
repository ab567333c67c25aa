"""A parent's column that sums up its rows, as an order's total does. It is computed from them."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import combinations
from typing import NamedTuple

import numpy as np
import pandas as pd

from attrveil.core.limits import MIN_PEOPLE
from attrveil.core.table import Cells, ColumnType, Table
from attrveil.releasing.population.grid import AmountGrid
from attrveil.releasing.population.linked.children import ChildRows

_EXCEPTIONS = 0.02
_LEAST_PARENTS, _SAMPLED_PARENTS = 20, 2_000
_MOST_MULTIPLIED = 8


class Form(NamedTuple):
    statistic: str  # size, sum, mean, min or max
    places: tuple[int, ...]  # the child's columns, whose product is summed up

    def of(self, child: ChildRows, n_parents: int) -> np.ndarray:
        values = pd.Series(self._values(child))
        found = values.groupby(child.parent_rows).agg(self.statistic).reindex(range(n_parents))
        return (found.fillna(0) if self.statistic in ("size", "sum") else found).to_numpy(float)

    def has_values(self, child: ChildRows, n_parents: int) -> np.ndarray:
        return np.bincount(child.parent_rows, np.isfinite(self._values(child)), n_parents) > 0

    def _values(self, child: ChildRows) -> np.ndarray:
        return child.table.amounts[:, list(self.places)].prod(1)


@dataclass(frozen=True, eq=False)
class Rollup:
    target: int  # the parent's column
    form: Form
    grid: AmountGrid
    # A parent with no values to sum up may hold a placeholder, such as a blank, 0 or "never".
    placeholder: Cells | None
    is_conditional: bool  # whether such a parent holds an amount of its own instead

    def strays(self, parent: Table, child: ChildRows) -> np.ndarray:
        """The parents that do have values, and yet hold the placeholder's word."""
        words = parent.column(self.target).words
        if self.placeholder is None:
            return np.zeros(len(parent), dtype=bool)
        has_word = (words >= 0) & (words == self.placeholder.words)
        return has_word & self.form.has_values(child, len(parent))

    def fill(self, parent: Table, child: ChildRows, is_needless: np.ndarray) -> int:
        """Words stay, unless they are needless. Gives the number of amounts that sum up nothing."""
        values, cells = self.form.of(child, len(parent)), parent.column(self.target)
        has_values, is_amount = self.form.has_values(child, len(parent)), np.isfinite(cells.amounts)
        is_computed = has_values if self.is_conditional else np.isfinite(values)
        rows = is_computed & (is_amount | is_needless)
        cells.amounts[rows], cells.words[rows] = self.grid.nearest(values[rows]), -1
        if self.placeholder is not None:
            cells.put(~has_values, self.placeholder)
            return 0
        return 0 if self.is_conditional else int(np.sum(is_amount & ~is_computed))

    def text(self, parent: Table, child: ChildRows) -> str:
        statistic, places = self.form
        product = " * ".join(child.table.types[j].name for j in places)
        summed = f"{statistic}({product})" if places else child.count_name
        condition = " where there are any" * self.is_conditional
        return f"{parent.types[self.target].name} = {summed}{condition}"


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
                yield _rollup(parent, people, target, form, grid, child)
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


def _rollup(
    parent: Table, people: np.ndarray, target: int, form: Form, grid: AmountGrid, child: ChildRows
) -> Rollup:
    column, cells = parent.types[target], parent.column(target)
    rows = np.flatnonzero(~form.has_values(child, len(parent)))
    placeholder = _placeholder(column, cells.take(rows), people[rows])
    amounts = cells.amounts[rows]
    is_own = np.isfinite(amounts) & (amounts != form.of(child, len(parent))[rows])
    is_conditional = placeholder is None and len(np.unique(people[rows][is_own])) >= MIN_PEOPLE
    return Rollup(target, form, grid, placeholder, is_conditional)


def _placeholder(column: ColumnType, cells: Cells, people: np.ndarray) -> Cells | None:
    """It must be a blank or be shared, since a rarer value could be one person's own."""
    codes = column.encode(cells)
    if not np.any(codes >= 0):
        return None
    code = np.bincount(codes[codes >= 0]).argmax()
    is_usual = np.mean(codes == code) >= 1 - _EXCEPTIONS
    is_shared = len(np.unique(people[codes == code])) >= MIN_PEOPLE
    if is_usual and (is_shared or column.blanks()[code]):
        return column.cells(np.array([code]))
    return None


def descendants(name: str | None, children: Sequence[ChildRows]) -> Iterator[ChildRows]:
    """Every table below this one, the nearest first, each as if it hung from this one."""
    own = [child for child in children if child.parent == name]
    yield from own
    for child in own:
        for deeper in descendants(child.name, children):
            yield replace(deeper, parent_rows=child.parent_rows[deeper.parent_rows])
