"""Labelled columns, and the weights that even out their classes."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

MISSING = -1


@dataclass(frozen=True, eq=False)
class Attribute:
    """One labelled column: a class number for each row, or MISSING."""

    name: str
    codes: np.ndarray
    classes: tuple[str, ...]
    bin_edges: tuple[float, ...] = ()  # of a binned column: class i ends at edge i, inclusive

    @property
    def n_classes(self) -> int:
        return len(self.classes)

    def counts(self) -> np.ndarray:
        return np.bincount(self.codes[self.codes != MISSING], minlength=self.n_classes)

    def take(self, rows: np.ndarray) -> "Attribute":
        return replace(self, codes=self.codes[rows])


def combine(attributes: Sequence[Attribute]) -> Attribute:
    """The attribute whose classes are the combinations that occur. No label may be missing."""
    if len(attributes) == 1:
        return attributes[0]
    columns = np.stack([each.codes for each in attributes], axis=1)
    combinations, codes = np.unique(columns, axis=0, return_inverse=True)
    classes = tuple(
        " + ".join(each.classes[code] for each, code in zip(attributes, row, strict=True))
        for row in combinations
    )
    return Attribute(" + ".join(each.name for each in attributes), codes.ravel(), classes)


def classes_within(part: Attribute, whole: Attribute) -> np.ndarray:
    """For each class of a combination, the class of one of its parts."""
    classes = np.zeros(whole.n_classes, dtype=np.int64)
    classes[whole.codes] = part.codes
    return classes


def cell_codes(a: Attribute, b: Attribute) -> np.ndarray:
    """Each row's cell in the a x b table, numbered row by row."""
    return a.codes * b.n_classes + b.codes


def cell_counts(a: Attribute, b: Attribute) -> np.ndarray:
    """The a x b table, over the rows that have both labels."""
    known = (a.codes != MISSING) & (b.codes != MISSING)
    counts = np.bincount(cell_codes(a, b)[known], minlength=a.n_classes * b.n_classes)
    return counts.reshape(a.n_classes, b.n_classes)


def balancing_weights(codes: np.ndarray) -> np.ndarray:
    """Row weights of mean 1 under which every code that occurs weighs the same."""
    counts = np.bincount(codes)
    return len(codes) / (np.count_nonzero(counts) * counts[codes])
