"""The strata within which labels are permuted, when the recipient already knows some columns.

A stratum is one combination of the known values, however rare. Synthetic rows that were learnt from
a small stratum would show its people's classes, so they are learnt from the other strata.
"""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from attrveil.core.dataset import Attribute
from attrveil.exact.association import combinations, hindsight_advantage
from attrveil.exact.columns import Column
from attrveil.inputs.column_types import count_people

# People. A table's model keeps only what is beyond chance; a blend of vectors keeps everything.
LARGE_FOR_TABLES, LARGE_FOR_VECTORS = 50, 100
_FOLDS = 4


@dataclass(frozen=True, eq=False)
class Strata:
    codes: np.ndarray
    folds: np.ndarray  # of each row: small strata are held out by fold, and large ones have -1
    alone: int  # people with a row in a stratum that holds nobody else

    @property
    def count(self) -> int:
        return int(self.codes.max()) + 1

    def luck(self, hidden: Attribute, people: np.ndarray, rng: np.random.Generator) -> float:
        """What the large strata's exact mixes would give, even if they were unrelated to P."""
        seen = np.where(self.folds < 0, self.codes, -1)
        of_person = np.empty(people.max() + 1, dtype=np.int64)
        of_person[people] = hidden.codes
        shuffled = (rng.permutation(of_person)[people] for _ in range(8))
        return float(np.mean([hindsight_advantage(seen, each) for each in shuffled]))


def stratify(
    known: Sequence[Column], people: np.ndarray, large: int, rng: np.random.Generator
) -> Strata:
    codes = combinations(np.zeros_like(people), *(each.codes for each in known))
    sizes = count_people(codes, people)
    folds = np.full(len(sizes), -1)
    if len(sizes) > 1:
        small = rng.permutation(np.flatnonzero(sizes < large))
        # No fold is much over a quarter of the table, so every model has most of it.
        n_folds = int(np.ceil(_FOLDS * sizes[small].sum() / sizes.sum()))
        folds[small] = np.arange(len(small)) % max(1, n_folds)
    return Strata(codes, folds[codes], len(np.unique(people[sizes[codes] == 1])))
