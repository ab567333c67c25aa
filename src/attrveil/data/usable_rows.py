"""Which rows have labels that can be learnt from."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from attrveil.core.attribute import MISSING, Attribute
from attrveil.core.column_names import listed
from attrveil.core.errors import InputError
from attrveil.core.limits import MAX_CLASSES, MIN_CLASS_ROWS
from attrveil.data.labels import require_two_classes


def labelled_rows(
    attributes: Sequence[Attribute], rows: np.ndarray
) -> tuple[np.ndarray, list[str]]:
    """Those of `rows` that have every label, each in a large enough class; and warnings."""
    warnings = []
    for each in attributes:
        require_two_classes(each)
        missing = each.codes[rows] == MISSING
        if missing.any():
            warnings.append(f"Left out {missing.sum():,} row(s) with no label for '{each.name}'.")
            rows = rows[~missing]
    count = -1
    while count != len(rows):  # leaving out one attribute's rare class can make another's rare
        count = len(rows)
        for each in attributes:
            counts = each.take(rows).counts()
            rare = (counts > 0) & (counts < MIN_CLASS_ROWS)
            if np.count_nonzero(counts >= MIN_CLASS_ROWS) < 2:
                raise InputError(_too_few_rows(each, counts))
            if rare.any():
                warnings.append(
                    f"Left out {counts[rare].sum():,} row(s) in {rare.sum()} class(es) of "
                    f"'{each.name}' with fewer than {MIN_CLASS_ROWS} rows. Nothing is measured "
                    "about those classes; merge them into others to include them."
                )
                rows = rows[~rare[each.codes[rows]]]
    return rows, warnings


def without_empty_classes(attribute: Attribute) -> Attribute:
    present = np.flatnonzero(attribute.counts())
    if len(present) == attribute.n_classes:
        return attribute
    renumbered = np.full(attribute.n_classes + 1, MISSING)  # MISSING indexes the extra place
    renumbered[present] = np.arange(len(present))
    edges = attribute.bin_edges
    return replace(
        attribute,
        codes=renumbered[attribute.codes],
        classes=tuple(attribute.classes[code] for code in present),
        bin_edges=tuple(edges[code] for code in present[:-1]) if edges else (),
    )


def check_combinations(attributes: Sequence[Attribute], role: str) -> None:
    if len(attributes) < 2:
        return
    count = len(np.unique(np.stack([each.codes for each in attributes], axis=1), axis=0))
    if count > MAX_CLASSES:
        raise InputError(
            f"The {role} attributes {listed(each.name for each in attributes)} form {count:,} "
            f"combinations, and the limit is {MAX_CLASSES}. Name fewer, or merge their classes."
        )


def _too_few_rows(attribute: Attribute, counts: np.ndarray) -> str:
    sizes = ", ".join(
        f"'{attribute.classes[code]}' has {counts[code]:,}" for code in np.argsort(-counts)[:4]
    )
    return (
        f"'{attribute.name}' needs two classes with at least {MIN_CLASS_ROWS} usable rows each, "
        f"but {sizes}. Add rows, merge classes, or choose another column."
    )
