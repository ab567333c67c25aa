"""Keep people, and copies of a row, from being on both sides of the split."""

from dataclasses import dataclass, replace

import numpy as np
import pandas as pd
from scipy import sparse
from scipy.sparse.csgraph import connected_components

from attrveil.core.dataset import Dataset, Inputs
from attrveil.core.digests import input_digests

_COMMON_VALUE = 0.01  # inputs that this share of all rows has, such as an empty text, are no copy


@dataclass(frozen=True, eq=False)
class Separated:
    data: Dataset
    straddles: str | None  # why the test rows are still not new, if they are not


def separate(data: Dataset, inputs: Inputs | None) -> Separated:
    """`inputs` are what copies are recognised by."""
    warnings, groups = list(data.warnings), data.groups
    if inputs is not None and (copies := _copy_sets(inputs)) is not None:
        warnings.append(
            f"{len(copies) - len(np.unique(copies)):,} rows repeat the inputs of another row. "
            "Copies are kept on one side of the split, and count as one in the intervals."
        )
        groups = copies if groups is None else _merged(groups, copies)
    data = replace(data, groups=groups, warnings=tuple(warnings))
    if groups is None or data.is_test is None:
        return Separated(data, None)
    both = np.isin(groups, groups[data.is_test]) & ~data.is_test
    if not both.any():
        return Separated(data, None)
    count = len(np.unique(groups[both]))
    who = "1 person or repeated row is" if count == 1 else f"{count:,} people or repeated rows are"
    found = f"{who} on both sides of the split"
    if both.sum() > np.sum(~data.is_test) / 2:
        return Separated(
            data,
            f"{found}, so the figures say nothing of new people. Split by person, or leave out "
            "--split to let attrveil do so.",
        )
    warnings.append(f"{found}. Their {both.sum():,} training rows are left out.")
    return Separated(replace(data.take(np.flatnonzero(~both)), warnings=tuple(warnings)), None)


def _copy_sets(inputs: Inputs) -> np.ndarray | None:
    """A number for each set of copies, or None if there is none, or rows merely coincide."""
    if inputs.kind == "table":
        table = inputs.values
        described = [n for n in table if table[n].dtype.kind == "f" or not table[n].is_unique]
        inputs = replace(inputs, values=table[described or list(table)])  # ids hide copies
    _, sets, sizes = np.unique(input_digests(inputs), return_inverse=True, return_counts=True)
    if sizes.max() == 1 or _coincide(inputs, sizes):
        return None
    common = sizes[sets] > max(10, _COMMON_VALUE * len(sets))
    sets = np.unique(
        np.where(common, len(sizes) + np.arange(len(sets)), sets), return_inverse=True
    )[1]
    return sets if sets.max() + 1 < len(sets) else None


def _coincide(inputs: Inputs, sizes: np.ndarray) -> bool:
    """In a coarse table, such as a census, different people often have equal rows."""
    if inputs.kind not in ("table", "vectors"):
        return False
    expected_pairs = len(inputs) ** 2 / 2
    for _, column in pd.DataFrame(inputs.values, copy=False).items():
        expected_pairs *= np.square(column.value_counts(normalize=True, dropna=False)).sum()
        if expected_pairs < 1:
            return False
    many_single = np.sum(sizes == 1) > len(inputs) / 4
    return bool(many_single or expected_pairs > np.sum(sizes * (sizes - 1) / 2) / 10)


def _merged(groups: np.ndarray, copies: np.ndarray) -> np.ndarray:
    """People who share a copied row become one group."""
    offset = groups.max() + 1
    size = offset + copies.max() + 1
    links = sparse.coo_array((np.ones(len(groups)), (groups, offset + copies)), shape=(size, size))
    return connected_components(links, directed=False)[1][groups].astype(np.int64)
