"""What is drawn with a parent about the rows that will hang from it."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
import pandas as pd
from scipy.special import ndtri

from attrveil.releasing.population.columns import Column, column_of_amounts, columns_of, table_of
from attrveil.releasing.population.linked.children import ChildRows
from attrveil.releasing.population.linked.occasions import Occasions, outline
from attrveil.releasing.population.linked.summaries import Summary, choose_summaries

_MOST_TRAITS, _PARENTS_A_TRAIT = 8, 200


def describing_columns(
    parent: str | None, n_rows: int, children: Sequence[ChildRows]
) -> list[Column]:
    """For each row of the parent: how many rows or occasions each child has, and their traits."""
    found = []
    for child in (child for child in children if child.parent == parent):
        counted = occasions.rows if (occasions := Occasions.find(child)) else child
        count = Summary(child.count_name, child.name, "count").of(
            counted, counted.parent_rows, n_rows
        )
        found += [replace(count, words=()), *_traits(child, n_rows)]
        found += outline(occasions.rows, n_rows) if occasions else []
    return found


def _traits(child: ChildRows, n_parents: int) -> list[Column]:
    """The principal components of the summaries of each parent's rows.

    Drawn with the parent, they keep its rows together as a whole, which a chain of rows does not.
    """
    # A column that never changes may copy one of the parent's, which a trait would then dictate.
    changes = [not child.units.never_changes(column.codes) for column in columns_of(child.table)]
    summaries = [
        summary
        for summary in choose_summaries([child])
        if (summary.statistic == "mean" and changes[summary.place])
        or (summary.statistic == "share" and summary.word and changes[summary.word[0]])
    ]
    has_rows = np.bincount(child.parent_rows, minlength=n_parents) > 0
    n_traits = min(_MOST_TRAITS, len(summaries) // 3, int(has_rows.sum()) // _PARENTS_A_TRAIT)
    if not n_traits or len(child) < 3 * has_rows.sum():
        return []
    values = table_of([s.of(child, child.parent_rows, n_parents) for s in summaries]).amounts
    ranks = pd.DataFrame(values[has_rows]).rank()
    scores = np.nan_to_num(ndtri(((ranks - 0.5) / ranks.count()).to_numpy()))
    left, sizes, _ = np.linalg.svd(scores - scores.mean(0), full_matrices=False)
    traits = np.full((n_traits, n_parents), np.nan)
    traits[:, has_rows] = (left * sizes).T[:n_traits].round(2)
    return [
        column_of_amounts(f"{child.name} (trait {k})", "number", t) for k, t in enumerate(traits)
    ]
