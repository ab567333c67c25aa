"""Labelled columns, and the weights that even out their classes."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

MISSING = -1
BLANK, RARE = "(blank)", "(rare)"  # the classes of unlabelled rows, and of pooled rare classes


@dataclass(frozen=True, eq=False)
class Attribute:
    """One labelled column: a class number for each row, or MISSING."""

    name: str
    codes: np.ndarray
    classes: tuple[str, ...]
    bin_edges: tuple[float, ...] = ()  # of a binned column: class i ends at edge i, inclusive
    amounts: np.ndarray | None = None  # of a binned column: each row's number, or NaN
    binned_unasked: bool = False  # if so, the audit also looks inside the bins
    exact_spelling: bool = False  # its column declares classes such as AA and Aa

    @property
    def n_classes(self) -> int:
        return len(self.classes)

    def counts(self) -> np.ndarray:
        return np.bincount(self.codes[self.codes != MISSING], minlength=self.n_classes)

    def people(self, groups: np.ndarray | None) -> np.ndarray:
        """How many groups have a row in each class. Without groups, each row is one."""
        if groups is None:
            return self.counts()
        firsts = np.unique(groups * (self.n_classes + 1) + self.codes + 1, return_index=True)[1]
        return self.take(firsts).counts()

    def take(self, rows: np.ndarray) -> "Attribute":
        amounts = None if self.amounts is None else self.amounts[rows]
        return replace(self, codes=self.codes[rows], amounts=amounts)

    def with_missing_class(self, name: str = BLANK) -> "Attribute":
        """Rows without a label, if there are any, become a last class of their own."""
        if not np.any(missing := self.codes == MISSING):
            return self
        codes = np.where(missing, self.n_classes, self.codes)
        return replace(self, codes=codes, classes=(*self.classes, name))

    def only(self, wanted: np.ndarray) -> "Attribute":
        """The classes that `wanted` marks. The rows of the others lose their label."""
        if wanted.all():
            return self
        places = np.flatnonzero(wanted)
        renumbered = np.full(self.n_classes + 1, MISSING)  # MISSING indexes the extra place
        renumbered[places] = np.arange(len(places))
        return replace(
            self,
            codes=renumbered[self.codes],
            classes=tuple(self.classes[place] for place in places),
            bin_edges=tuple(self.bin_edges[at] for at in places[:-1]) if self.bin_edges else (),
        )

    def pooled(self, marked: np.ndarray, name: str) -> "Attribute":
        """The marked classes become one last class."""
        rest = self.only(~marked)
        inside = np.append(marked, False)[self.codes]
        codes = np.where(inside, rest.n_classes, rest.codes)
        return replace(rest, codes=codes, classes=(*rest.classes, name), bin_edges=())


def combine(attributes: Sequence[Attribute]) -> Attribute:
    """The attribute whose classes are the combinations that occur. One MISSING makes it so."""
    if len(attributes) == 1:
        return attributes[0]
    columns = np.stack([each.codes for each in attributes], axis=1)
    known, codes = (columns != MISSING).all(1), np.full(len(columns), MISSING)
    combinations, codes[known] = np.unique(columns[known], axis=0, return_inverse=True)
    classes = tuple(
        " + ".join(each.classes[code] for each, code in zip(attributes, row, strict=True))
        for row in combinations
    )
    return Attribute(" + ".join(each.name for each in attributes), codes, classes)


def classes_within(part: Attribute, whole: Attribute) -> np.ndarray:
    """For each class of a combination, the class of one of its parts."""
    classes = np.zeros(whole.n_classes, dtype=np.int64)
    known = whole.codes != MISSING
    classes[whole.codes[known]] = part.codes[known]
    return classes


def cell_codes(a: Attribute, b: Attribute) -> np.ndarray:
    """Each row's cell in the a x b table, numbered row by row, or MISSING."""
    known = (a.codes != MISSING) & (b.codes != MISSING)
    return np.where(known, a.codes * b.n_classes + b.codes, MISSING)


def cell_counts(a: Attribute, b: Attribute) -> np.ndarray:
    """The a x b table, over the rows that have both labels."""
    cells = cell_codes(a, b)
    counts = np.bincount(cells[cells != MISSING], minlength=a.n_classes * b.n_classes)
    return counts.reshape(a.n_classes, b.n_classes)


def balancing_weights(codes: np.ndarray) -> np.ndarray:
    """Row weights of mean 1 under which every code that occurs weighs the same."""
    counts = np.bincount(codes)
    return len(codes) / (np.count_nonzero(counts) * counts[codes])
