"""How two attributes go together in the labels alone. Both measures take the a x b count table."""

import math

import numpy as np

from attrveil.core.errors import InputError

_MISLEADING_GAP = 0.15
_NOTABLE_SR = 0.25  # the 1:3:3:1 table; anything lower reads as "unrelated"


def statistical_reliability(counts: np.ndarray) -> float:
    """The paper's SR (Eq. 8, 9): the largest (2 x agreement - 1)^2 of a class of a and one of b."""
    shares = _occupied_shares(counts)
    agreement = 1 - shares.sum(1, keepdims=True) - shares.sum(0, keepdims=True) + 2 * shares
    return min(1.0, float(np.max((2 * agreement - 1) ** 2)))


def association(counts: np.ndarray) -> float:
    """Cramér's V, which is |phi| for two classes each: 0 when independent, however rare a class."""
    shares = _occupied_shares(counts)
    freedom = min(shares.shape) - 1
    if freedom == 0:
        return 0.0
    expected = np.outer(shares.sum(1), shares.sum(0))
    return min(1.0, math.sqrt(np.sum((shares - expected) ** 2 / expected) / freedom))


def sr_misleads(sr: float, association: float) -> bool:
    """Whether SR misses a real dependence, or is high mainly because classes are rare."""
    gap = math.sqrt(sr) - association  # zero when both attributes are binary and balanced
    return bool(gap <= -_MISLEADING_GAP or (gap >= _MISLEADING_GAP and sr >= _NOTABLE_SR))


def _occupied_shares(counts: np.ndarray) -> np.ndarray:
    table = np.asarray(counts, dtype=np.float64)
    if table.ndim != 2 or not np.isfinite(table).all() or (table < 0).any() or not table.any():
        raise InputError(
            "Counts must be a two-way table of numbers that are not negative and not all zero. "
            "Check that some rows have both labels."
        )
    return table[table.any(1)][:, table.any(0)] / table.sum()
