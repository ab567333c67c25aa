"""A total can be blank although there are rows to sum up, as when none is kept for guests.

The generator draws such stray blanks. It also draws needless ones, for parents that it expects to
have no rows and that then get some. The real strays show how many to keep, and for whom.
"""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from sklearn.tree import DecisionTreeRegressor

from attrveil.core.limits import MIN_PEOPLE
from attrveil.core.table import Table
from attrveil.releasing.population.linked.children import ChildRows
from attrveil.releasing.population.linked.rollups import Rollup

_MOST_LEAVES = 8
_LEAST_GAIN = 0.05  # of the variance; smaller splits would follow chance


@dataclass(frozen=True, eq=False)
class Strays:
    rollup: Rollup
    clues: Sequence[int]  # the parent's columns that are not totals
    shares: DecisionTreeRegressor | None  # None if too few people have a stray

    @classmethod
    def fit(
        cls, rollup: Rollup, real: Table, child: ChildRows, people: np.ndarray, clues: Sequence[int]
    ) -> "Strays":
        is_stray = rollup.strays(real, child)
        if len(np.unique(people[is_stray])) < MIN_PEOPLE:
            return cls(rollup, clues, None)
        rows = rollup.form.has_values(child, len(real))
        shares = DecisionTreeRegressor(
            max_leaf_nodes=_MOST_LEAVES,
            min_samples_leaf=MIN_PEOPLE,
            min_impurity_decrease=_LEAST_GAIN * is_stray[rows].var(),
            random_state=0,
        )
        return cls(rollup, clues, shares.fit(_features(real, clues)[rows], is_stray[rows]))

    def needless(self, drawn: Table, child: ChildRows, luck: np.ndarray) -> np.ndarray:
        """The drawn strays that exceed the real share among similar parents."""
        is_stray = self.rollup.strays(drawn, child)
        if self.shares is None or not is_stray.any():
            return is_stray
        features = _features(drawn, self.clues)
        leaves = self.shares.apply(features)
        has_values = self.rollup.form.has_values(child, len(drawn))
        wanted = self.shares.predict(features) * np.bincount(leaves, has_values)[leaves]
        return is_stray & (luck * np.bincount(leaves, is_stray)[leaves] >= wanted)


def _features(table: Table, places: Sequence[int]) -> np.ndarray:
    constant = np.zeros((len(table), 1))  # a parent may hold nothing but totals
    amounts = table.amounts[:, places].clip(-1e30, 1e30)  # trees work in single precision
    return np.hstack([amounts, table.words[:, places], constant])
