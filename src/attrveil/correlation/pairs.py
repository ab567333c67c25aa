"""Every pair of attributes, measured from the labels alone."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from attrveil.core.attribute import MISSING, Attribute
from attrveil.core.progress import progress
from attrveil.correlation.statistical import association, sr_misleads, statistical_reliability

THIN_CELL_ROWS = 30


@dataclass(frozen=True)
class Pair:
    a: str
    b: str
    sr: float
    association: float
    counts: list[list[int]]  # a's classes down, b's across
    thin_cells: int  # how many cells have fewer than THIN_CELL_ROWS rows
    sr_misleads: bool


def ranked_pairs(attributes: Sequence[Attribute]) -> tuple[Pair, ...]:
    """The most strongly associated first. A pair that no row has both labels of is left out."""
    # Missing labels become class 0 and are cut from the table, which spares a mask for each pair.
    shifted = [(each.codes - MISSING).astype(np.int32) for each in attributes]
    pairs = []
    with progress("Comparing pairs", math.comb(len(attributes), 2)) as advance:
        for index, a in enumerate(attributes):
            for b, codes in zip(attributes[index + 1 :], shifted[index + 1 :], strict=True):
                shape = (a.n_classes + 1, b.n_classes + 1)
                table = np.bincount(shifted[index] * shape[1] + codes, minlength=math.prod(shape))
                if (counts := table.reshape(shape)[1:, 1:]).any():
                    pairs.append(_pair(a, b, counts))
            advance(len(attributes) - index - 1)
    return tuple(sorted(pairs, key=lambda pair: -pair.association))


def _pair(a: Attribute, b: Attribute, counts: np.ndarray) -> Pair:
    sr, strength = statistical_reliability(counts), association(counts)
    thin = int(np.count_nonzero(counts < THIN_CELL_ROWS))
    return Pair(a.name, b.name, sr, strength, counts.tolist(), thin, sr_misleads(sr, strength))
