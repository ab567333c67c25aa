"""One row of summaries for each person, on which people are matched, attacked and measured."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Literal

import numpy as np
import pandas as pd

from attrveil.core.limits import MIN_PEOPLE
from attrveil.core.table import ValueKind
from attrveil.inputs.column_types import count_people
from attrveil.releasing.population.association import explained_variance
from attrveil.releasing.population.columns import Column, column_of_amounts
from attrveil.releasing.population.linked.children import ChildRows

_MOST_SUMMARIES = 90  # for all tables together
_MOST_WORDS = 40
_LEAST_PEOPLE = 4 * MIN_PEOPLE
_BY_WORD = 0.3  # of an amount's ranks, that a category must explain for each word to get a mean

Statistic = Literal["count", "mean", "min", "max", "share", "median"]
_NAMES = {"min": "least", "max": "greatest"}


@dataclass(frozen=True)
class Summary:
    name: str
    child: str
    statistic: Statistic
    place: int = 0  # of the column
    word: tuple[int, int] | None = None  # a column and its word, to which the rows are narrowed
    kind: ValueKind = "number"

    def of(self, child: ChildRows, owners: np.ndarray, n_owners: int) -> Column:
        """`owners` are the rows' people, or their parents. One without rows gets a blank."""
        if self.statistic == "count":
            values = np.bincount(owners, minlength=n_owners).astype(float)
        else:
            values = self._values(child, owners).reindex(range(n_owners)).to_numpy(float)
        return replace(column_of_amounts(self.name, self.kind, values), words=("",))

    def _values(self, child: ChildRows, owners: np.ndarray) -> pd.Series:
        table = child.table
        has_word = table.words[:, self.word[0]] == self.word[1] if self.word else slice(None)
        if self.statistic == "share":
            return pd.Series(has_word).groupby(owners).mean().round(3)
        by_owner = pd.Series(table.amounts[has_word, self.place]).groupby(owners[has_word])
        if self.statistic == "median":
            return by_owner.quantile(0.5, interpolation="lower")
        values = by_owner.agg(self.statistic)
        return values.round(0 if self.kind == "date" else 4) if self.statistic == "mean" else values


def choose_summaries(children: Sequence[ChildRows]) -> tuple[Summary, ...]:
    """Each table gets an equal share, and what describes all of its rows comes first."""
    most = max(4, _MOST_SUMMARIES // max(1, len(children)))
    ranked = (sorted(_candidates(child), key=lambda pair: pair[0]) for child in children)
    return tuple(summary for own in ranked for _, summary in own[:most])


def summarised(
    summaries: Sequence[Summary], children: Sequence[ChildRows], n_people: int
) -> list[Column]:
    by_name = {child.name: child for child in children}
    return [s.of(by_name[s.child], by_name[s.child].person, n_people) for s in summaries]


def _candidates(child: ChildRows) -> Iterator[tuple[float, Summary]]:
    """Each with its turn."""
    yield 0, Summary(child.count_name, child.name, "count")
    types = child.table.types
    measures = [j for j, column in enumerate(types) if len(column.amounts) > 1 and len(child)]
    for j in measures:
        name, kind = types[j].name, types[j].kind
        yield 1, Summary(f"mean {name}", child.name, "mean", j, kind=kind)
        for statistic in ("min", "max") if len(types[j].amounts) > 2 else ():
            yield 3, Summary(f"{_NAMES[statistic]} {name}", child.name, statistic, j, kind=kind)
        if _is_clock(child, j):  # with its least and its greatest, three of a person's events
            yield 3, Summary(f"median {name}", child.name, "median", j, kind=kind)
    for j, column in enumerate(types if len(child) else ()):
        words = child.table.words[:, j]
        holders = count_people(words + 1, child.person, len(column.words) + 1)[1:]
        common = np.argsort(-holders, kind="stable")[: np.sum(holders >= _LEAST_PEOPLE)]
        if holders.max(initial=0) == len(np.unique(child.person)) and len(np.unique(words)) == 1:
            continue
        ranks = pd.DataFrame(child.table.amounts[:, measures]).rank().to_numpy()
        shaped = np.array(measures, dtype=int)[explained_variance(words + 1, ranks) > _BY_WORD]
        for turn, word in enumerate(common[:_MOST_WORDS].tolist()):
            where = f"{column.name} is {column.words[word] or 'blank'}"
            yield (
                2 + turn / 4,
                Summary(f"share of rows where {where}", child.name, "share", word=(j, word)),
            )
            for k in (k for k in shaped.tolist() if k != j):
                name = f"mean {types[k].name} where {where}"
                yield 2 + turn / 8, Summary(name, child.name, "mean", k, (j, word), types[k].kind)


def _is_clock(child: ChildRows, j: int) -> bool:
    amounts = child.table.amounts[:, j]
    steps = (amounts - amounts[child.units.previous])[child.positions > 0]
    return child.table.types[j].kind == "date" or bool(
        np.any(steps > 0) and np.mean(steps < 0) < 0.02
    )
