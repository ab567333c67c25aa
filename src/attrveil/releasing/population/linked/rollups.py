"""A parent's column that sums up its rows, as an order's total does. It is computed from them."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import combinations

import numpy as np
import pandas as pd

from attrveil.core.limits import MIN_PEOPLE
from attrveil.core.table import Table
from attrveil.releasing.population.grid import AmountGrid
from attrveil.releasing.population.linked.children import ChildRows

_EXCEPTIONS = 0.02
_LEAST_PARENTS, _SAMPLED_PARENTS = 20, 2_000
_MOST_MULTIPLIED = 8


@dataclass(frozen=True)
class Rollup:
    target: int  # the parent's column
    statistic: str  # size, sum, mean, min or max
    places: tuple[int, ...]  # the child's columns, whose product is summed up
    blank: int | None = None  # the target's word, if it is blank just where there are no values

    def fill(self, parent: Table, child: ChildRows) -> None:
        values, cells = self.of(child, len(parent)), parent.column(self.target)
        rows = np.isfinite(values if self.blank is not None else values + cells.amounts)
        cells.amounts[rows] = AmountGrid.of(parent.types[self.target].amounts).nearest(values[rows])
        cells.words[rows] = -1
        if self.blank is not None:
            cells.amounts[~rows], cells.words[~rows] = np.nan, self.blank

    def of(self, child: ChildRows, n_parents: int) -> np.ndarray:
        values = pd.Series(child.table.amounts[:, list(self.places)].prod(1))
        found = values.groupby(child.parent_rows).agg(self.statistic).reindex(range(n_parents))
        return (found.fillna(0) if self.statistic in ("size", "sum") else found).to_numpy(float)

    def text(self, parent: Table, child: ChildRows) -> str:
        product = " * ".join(child.table.types[j].name for j in self.places)
        summed = f"{self.statistic}({product})" if self.places else child.count_name
        return f"{parent.types[self.target].name} = {summed}"


def find_rollups(parent: Table, targets: Sequence[int], child: ChildRows) -> Iterator[Rollup]:
    """At most one for each of the `targets`. Only parents with several rows are evidence."""
    n = min(len(parent), _SAMPLED_PARENTS)
    child = child.take(np.flatnonzero(child.parent_rows < n))
    sizes, types = np.bincount(child.parent_rows, minlength=n), child.table.types
    targets = [j for j in targets if len(parent.types[j].amounts) > 2]
    if np.sum(sizes > 1) < _LEAST_PARENTS or not targets:
        return
    measures = [j for j, column in enumerate(types) if len(column.amounts) > 1]
    numbers = [j for j in measures if types[j].kind == "number"][:_MOST_MULTIPLIED]
    forms = [
        ("size", ()),
        *(("sum", (j,)) for j in numbers),
        *(("sum", pair) for pair in combinations(numbers, 2)),
    ]
    forms += [(statistic, (j,)) for statistic in ("min", "max", "mean") for j in measures]
    # A column that a parent's rows merely repeat is no summary of them.
    varies = [
        Rollup(0, "min", (j,)).of(child, n) < Rollup(0, "max", (j,)).of(child, n)
        for j in range(len(types))
    ]
    forms = [(s, places) for s, places in forms if s in ("size", "sum") or varies[places[0]].any()]
    values = [Rollup(0, *form).of(child, n) for form in forms]
    for target in targets:
        own, step = parent.amounts[:n, target], AmountGrid.of(parent.types[target].amounts).step
        rows = (sizes > 1) & np.isfinite(own)
        for form, summed in zip(forms, values, strict=True) if rows.sum() >= _LEAST_PARENTS else ():
            is_near = np.abs(own - summed)[rows] <= 0.51 * step
            if np.mean(is_near) >= 1 - _EXCEPTIONS and len(np.unique(own[rows])) > 2:
                yield Rollup(target, *form, _blank_without_values(parent, target, summed))
                break


def _blank_without_values(parent: Table, target: int, summed: np.ndarray) -> int | None:
    """Only a mark of a missing cell will do, since any other word could be one person's own."""
    cells, has_none = parent.column(target).take(np.arange(len(summed))), np.isnan(summed)
    is_blank = parent.types[target].is_blank(cells)
    if not has_none.any() or np.mean(is_blank[has_none]) < 1 - _EXCEPTIONS:
        return None
    if np.sum(cells.words[~has_none] >= 0) >= MIN_PEOPLE:
        return None  # it also has blanks or words of its own, which must stay as they are drawn
    return int(np.bincount(cells.words[is_blank]).argmax())


def descendants(name: str | None, children: Sequence[ChildRows]) -> Iterator[ChildRows]:
    """Every table below this one, the nearest first, each as if it hung from this one."""
    own = [child for child in children if child.parent == name]
    yield from own
    for child in own:
        for deeper in descendants(child.name, children):
            yield replace(deeper, parent_rows=child.parent_rows[deeper.parent_rows])
