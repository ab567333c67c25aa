"""Columns of labels as Attributes."""

from collections.abc import Sequence
from itertools import pairwise
from typing import Any

import numpy as np
import pandas as pd

from attrveil.core.attribute import MISSING, Attribute
from attrveil.core.cells import (
    distinct_texts,
    first_cell,
    has_leading_zeros,
    named_like_an_id,
    read_categories,
    read_numbers,
    refuse_infinite,
)
from attrveil.core.errors import InputError
from attrveil.core.limits import MAX_CLASSES
from attrveil.data.arrays import in_memory_array

Bins = int | Sequence[float]  # how many quantile bins (0 for none), or the edges between bins

DEFAULT_BINS = 4
MAX_INTEGER_CODES = 30  # more distinct whole numbers than this are amounts, such as ages
MAX_FRACTIONAL_CODES = 10


def attribute_from_column(column: pd.Series, name: str, bins: Bins | None = None) -> Attribute:
    """A column's classes. Amounts are binned; words among them count as missing."""
    if bins is None and len(distinct_texts(column.iloc[:1000])[1]) <= MAX_FRACTIONAL_CODES:
        codes, classes = read_categories(column)  # the usual case, in one pass
        if len(classes) <= MAX_FRACTIONAL_CODES and not {"inf", "-inf"} & set(classes):
            return Attribute(name, codes, tuple(classes))
    numbers, other = read_numbers(column)
    if other.sum() <= len(other) / 10:
        refuse_infinite(numbers, name)
    if bins is None:
        bins = DEFAULT_BINS if _is_continuous(column, name, numbers, other) else 0
    if isinstance(bins, int | np.integer) and bins == 0:
        return _classes(column, name)
    if np.isnan(numbers).all():
        example = f" such as {first_cell(column, other)}" if other.any() else ""
        raise InputError(f"'{name}' cannot be binned: it holds no numbers, only labels{example}.")
    return _binned(numbers, name, _edges(numbers[~np.isnan(numbers)], name, bins))


def attributes_from_array(values: Any, name: str) -> tuple[Attribute, ...]:
    """One attribute for each column of `values`, with no label missing."""
    attributes = tuple(
        attribute_from_column(column, label) for label, column in _label_columns(values, name)
    )
    for each in attributes:
        if missing := np.count_nonzero(each.codes == MISSING):
            raise InputError(
                f"'{each.name}' lacks a label (NaN, None or empty) in {missing:,} row(s). "
                "Leave those rows out, or give them a class of their own."
            )
        require_two_classes(each)
    return attributes


def require_two_classes(attribute: Attribute) -> None:
    present = [attribute.classes[code] for code in np.flatnonzero(attribute.counts())]
    if len(present) < 2:
        found = f"only 1 class ('{present[0]}')" if present else "no labels"
        raise InputError(
            f"'{attribute.name}' has {found}, so there is nothing to predict. "
            "Choose a column with at least two classes, or add rows of another class."
        )


def _classes(column: pd.Series, name: str) -> Attribute:
    count = len(distinct_texts(column)[1])
    if count <= 20 * MAX_CLASSES:  # beyond that, merging spellings is slow and cannot help
        codes, classes = read_categories(column)
        if (count := len(classes)) <= MAX_CLASSES:
            return Attribute(name, codes, tuple(classes))
    raise InputError(
        f"'{name}' has {count:,} classes, and the limit is {MAX_CLASSES}. "
        "Merge classes or choose another column; if it names people, use it as --group."
    )


def _is_continuous(column: pd.Series, name: str, numbers: np.ndarray, other: np.ndarray) -> bool:
    distinct = pd.unique(numbers)
    distinct = distinct[~np.isnan(distinct)]
    whole = bool((distinct == np.round(distinct)).all())
    if len(distinct) <= (MAX_INTEGER_CODES if whole else MAX_FRACTIONAL_CODES):
        return False
    are_codes = whole and (named_like_an_id(name) or has_leading_zeros(column))
    return not are_codes and bool(other.mean() < 0.1)


def _edges(numbers: np.ndarray, name: str, bins: Bins) -> np.ndarray:
    if isinstance(bins, int | np.integer):
        if not 2 <= bins <= MAX_CLASSES:
            raise InputError(
                f"'{name}' cannot have {bins} bin(s). Ask for 2 to {MAX_CLASSES}, or 0 for none."
            )
        quantiles = np.quantile(numbers, np.arange(1, bins) / bins, method="lower")
        below_top = numbers[numbers < numbers.max()]
        # An edge at the largest value would leave the last bin empty.
        return (
            np.unique(np.minimum(quantiles, below_top.max())) if len(below_top) else quantiles[:1]
        )
    edges = np.asarray(bins, dtype=np.float64).ravel()
    if not (0 < len(edges) < MAX_CLASSES and np.isfinite(edges).all() and all(np.diff(edges) > 0)):
        raise InputError(
            f"The bin edges of '{name}' must be 1 to {MAX_CLASSES - 1} finite numbers "
            "in rising order, such as 30, 50."
        )
    return edges


def _binned(numbers: np.ndarray, name: str, edges: np.ndarray) -> Attribute:
    shown = [f"{edge:.6g}" for edge in edges]
    if len(set(shown)) < len(shown) or np.abs(edges).max() >= 1e6:
        shown = [repr(float(edge)).removesuffix(".0") for edge in edges]
    classes = (
        f"up to {shown[0]}",
        *(f"over {low} up to {high}" for low, high in pairwise(shown)),
        f"over {shown[-1]}",
    )
    codes = np.where(np.isnan(numbers), MISSING, np.searchsorted(edges, numbers))
    return Attribute(name, codes, classes, tuple(edges.tolist()))


def _label_columns(values: Any, name: str) -> list[tuple[str, pd.Series]]:
    if hasattr(values, "to_pandas"):
        values = values.to_pandas()
    if isinstance(values, pd.Series):
        return [(name if values.name in (None, "") else str(values.name), values)]
    if isinstance(values, pd.DataFrame) and values.shape[1]:
        return [(str(label), column) for label, column in values.items()]
    # As objects, because NumPy would turn a list's None or NaN into a word.
    array = np.array(values, dtype=object) if isinstance(values, list) else in_memory_array(values)
    if array.ndim not in (1, 2) or array.size == 0:
        raise InputError(
            f"{name} should be a 1d array of labels, or a 2d array with a column for each "
            f"attribute, but its shape is {array.shape}."
        )
    columns = array.reshape(len(array), -1).T
    return [
        (name if len(columns) == 1 else f"{name}[{index}]", pd.Series(column))
        for index, column in enumerate(columns)
    ]
