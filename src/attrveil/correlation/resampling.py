"""Impose a ratio on the cells of the a x b table, by weighting rows or by drawing them.

Resample after splitting, so that copies of a row never straddle a split.
"""

import math

import numpy as np

from attrveil.core.attribute import MISSING, Attribute, cell_codes, cell_counts
from attrveil.core.errors import InputError
from attrveil.core.seeds import child_rng


def cell_ratio_for_sr(sr: float) -> np.ndarray:
    """The member of the paper's 1:r:r:1 family that has this SR, as shares that sum to 1."""
    if not 0 <= sr <= 1:
        raise InputError(f"SR lies between 0 and 1, so {sr} cannot be imposed. Choose within that.")
    agree, disagree = (1 - math.sqrt(sr)) / 4, (1 + math.sqrt(sr)) / 4
    return np.array([[agree, disagree], [disagree, agree]])


def cell_weights(a: Attribute, b: Attribute, ratio: np.ndarray) -> np.ndarray:
    """Row weights of mean 1 that put the cells in `ratio`. A row that lacks a label keeps 1."""
    counts = cell_counts(a, b)
    by_cell = _shares(a, b, ratio) * counts.sum() / np.maximum(counts, 1)
    known = _has_both(a, b)
    weights = np.ones(len(known))
    weights[known] = by_cell.ravel()[cell_codes(a, b)[known]]
    return weights


def independence_weights(a: Attribute, b: Attribute) -> np.ndarray:
    """Row weights of mean 1 that make a and b independent, and keep the class shares of each."""
    counts = cell_counts(a, b)
    if not counts.any():
        raise InputError(f"No row has both '{a.name}' and '{b.name}'. Choose another pair.")
    return cell_weights(a, b, np.outer(counts.sum(1), counts.sum(0)))


def resample_rows(
    a: Attribute, b: Attribute, ratio: np.ndarray, seed: int, size: int | None = None
) -> np.ndarray:
    """Shuffled row numbers whose cells are in `ratio`. Only a cell that is too small repeats."""
    size = len(a.codes) if size is None else size
    if size < 1:
        raise InputError(f"Cannot draw {size} rows. Ask for at least one.")
    rng = child_rng(seed, "resample")
    cells = np.where(_has_both(a, b), cell_codes(a, b), MISSING)
    drawn = [
        # resize cycles through the rows, so none comes twice before all have come once.
        np.resize(rng.permutation(np.flatnonzero(cells == cell)), wanted)
        for cell, wanted in enumerate(_apportion(_shares(a, b, ratio).ravel(), size))
        if wanted
    ]
    return rng.permutation(np.concatenate(drawn))


def _has_both(a: Attribute, b: Attribute) -> np.ndarray:
    return (a.codes != MISSING) & (b.codes != MISSING)


def _apportion(shares: np.ndarray, size: int) -> np.ndarray:
    """Whole numbers that sum to `size`, by largest remainder."""
    whole = np.floor(shares * size).astype(np.int64)
    whole[np.argsort(whole - shares * size, kind="stable")[: size - whole.sum()]] += 1
    return whole


def _shares(a: Attribute, b: Attribute, ratio: np.ndarray) -> np.ndarray:
    ratio, counts = np.asarray(ratio, dtype=np.float64), cell_counts(a, b)
    if ratio.shape != counts.shape:
        raise InputError(
            f"'{a.name}' x '{b.name}' has {a.n_classes} x {b.n_classes} cells, but the ratio has "
            f"shape {ratio.shape}. Give one number a cell; a chosen SR needs two classes each."
        )
    if not np.isfinite(ratio).all() or (ratio < 0).any() or not ratio.any():
        raise InputError("A cell ratio needs finite numbers, none negative and not all zero.")
    if len(empty := np.argwhere((ratio > 0) & (counts == 0))):
        row, column = empty[0]
        raise InputError(
            f"No row has {a.name} = {a.classes[row]} with {b.name} = {b.classes[column]}, and no "
            "weighting can fill an empty cell. Collect such rows, or merge rare classes."
        )
    return ratio / ratio.sum()
