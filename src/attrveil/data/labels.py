"""Columns of labels as Attributes."""

import warnings
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from attrveil.core.attribute import MISSING, RARE, Attribute
from attrveil.core.cells import (
    distinct_texts,
    exact_categories,
    first_cell,
    is_categorical,
    read_categories,
    read_numbers,
    refuse_infinite,
    spelling_matters,
    typed_texts,
)
from attrveil.core.column_names import listed
from attrveil.core.errors import InputError
from attrveil.core.limits import MAX_CLASSES, MIN_CLASS_ROWS, MIN_PEOPLE
from attrveil.data.arrays import in_memory_array
from attrveil.data.bins import Bins, binned, binning_warning
from attrveil.data.classes import require_two_classes, with_blank_classes
from attrveil.features.column_types import (
    has_leading_zeros,
    named_like_an_id,
    numbered_like_sections,
)

DEFAULT_BINS = 4
MAX_INTEGER_CODES = 30  # more distinct whole numbers than this are amounts, such as ages
MAX_FRACTIONAL_CODES = 10


def attribute_from_column(
    column: pd.Series, name: str, bins: Bins | None = None, groups: np.ndarray | None = None
) -> Attribute:
    """A column's classes. Amounts are binned; words among them count as missing."""
    as_classes = isinstance(bins, int | np.integer) and bins == 0
    if (bins is None or as_classes) and is_categorical(column):
        return _classes(column, name)
    if (bins is None or as_classes) and numbered_like_sections(column):
        codes, classes = exact_categories(*distinct_texts(column))
        return Attribute(name, codes, tuple(classes))
    if bins is None and len(distinct_texts(column.iloc[:1000])[1]) <= MAX_FRACTIONAL_CODES:
        codes, classes = read_categories(column)  # the usual case, in one pass
        if len(classes) <= MAX_FRACTIONAL_CODES and not {"inf", "-inf"} & set(classes):
            return Attribute(name, codes, tuple(classes))
    numbers, other = read_numbers(column)
    if other.sum() <= len(other) / 10:
        refuse_infinite(numbers, name)
    if as_classes or (bins is None and not _is_continuous(column, name, numbers, other)):
        return _classes(column, name)
    if np.isnan(numbers).all():
        example = f" such as {first_cell(column, other)}" if other.any() else ""
        raise InputError(f"'{name}' cannot be binned: it holds no numbers, only labels{example}.")
    if bins is None:
        return replace(binned(numbers, name, DEFAULT_BINS, groups), binned_unasked=True)
    return binned(numbers, name, bins, groups)


def merged_spelling_warnings(column: pd.Series, attribute: Attribute) -> list[str]:
    """Say which of the column's spellings count as one class. The two have the same rows."""
    n_bins = len(attribute.bin_edges) + bool(attribute.bin_edges)
    if n_bins == attribute.n_classes or column.dtype.kind in "biuf":
        return []
    places, spellings = typed_texts(column)
    counts = np.bincount(places, minlength=len(spellings))
    codes = np.full(len(spellings), MISSING)
    codes[places] = attribute.codes
    merged = []
    for code in range(n_bins, attribute.n_classes):
        members = np.flatnonzero(codes == code)
        if len(members) < 2 or attribute.classes[code].endswith(RARE):  # a pool is said elsewhere
            continue
        # A rare spelling may be one person's own, so it is not quoted.
        common = sorted(spellings[at] for at in members if counts[at] >= MIN_PEOPLE)
        rare = len(members) - len(common)
        parts = [listed(common, 4)] * bool(common) + [f"{rare} rare spelling(s)"] * bool(rare)
        merged.append(" with ".join(parts))
    if not merged:
        return []
    more = f"; and so in {len(merged) - 5} more classes" if len(merged) > 5 else ""
    fix = " If they are different classes, name the column in --categorical."
    return [
        f"In '{attribute.name}', these spellings count as one class, and nothing is measured "
        f"between them: {'; '.join(merged[:5])}{more}.{'' if is_categorical(column) else fix}"
    ]


def attributes_from_array(values: Any, name: str, hidden: bool = False) -> tuple[Attribute, ...]:
    """One attribute for each column of `values`, with no label missing.

    What a workflow would say in its result, such as that amounts were binned, is a UserWarning.
    """
    attributes = []
    for label, column in label_columns(values, name):
        each = attribute_from_column(column, label)
        if each.bin_edges:
            warnings.warn(
                f"{binning_warning(each)} Differences within a bin are ignored. Pass a pandas "
                "Categorical to choose the classes yourself, or if the numbers are codes.",
                stacklevel=3,
            )
        missing = np.count_nonzero(each.codes == MISSING)
        if hidden and missing >= MIN_CLASS_ROWS:
            each = with_blank_classes(each, column)
            warnings.warn(f"The {missing:,} blanks in '{label}' count as a class.", stacklevel=3)
        elif missing:
            raise InputError(
                f"'{label}' lacks a label (NaN, None or empty) in {missing:,} row(s). "
                "Leave those rows out, or give them a class of their own."
            )
        for sentence in merged_spelling_warnings(column, each):
            warnings.warn(sentence, stacklevel=3)
        require_two_classes(each)
        attributes.append(each)
    return tuple(attributes)


def _classes(column: pd.Series, name: str) -> Attribute:
    count = len(distinct_texts(column)[1])
    if count <= 20 * MAX_CLASSES:  # beyond that, merging spellings is slow and cannot help
        codes, classes = read_categories(column)
        if (count := len(classes)) <= MAX_CLASSES:
            return Attribute(name, codes, tuple(classes), exact_spelling=spelling_matters(column))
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


def label_columns(values: Any, name: str) -> list[tuple[str, pd.Series]]:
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
