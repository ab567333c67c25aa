"""A table's typed columns as numbered values, to which a release adds its own."""

from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np
import pandas as pd

from attrveil.inputs.column_types import Kind, TypedColumn

OTHER = "(other)"  # stands for all the rare words of a column


class Cells(NamedTuple):
    """Values of one column, which need not occur in it."""

    amounts: np.ndarray  # NaN where the cell is a word
    words: np.ndarray  # a place in the column's words, one past them for OTHER, or -1

    def take(self, rows: np.ndarray) -> "Cells":
        return Cells(self.amounts[rows], self.words[rows])

    def put(self, rows: np.ndarray | slice, cells: "Cells") -> None:
        self.amounts[rows], self.words[rows] = cells


@dataclass(frozen=True, eq=False)
class Column(TypedColumn):
    """A typed column, with what a release needs to draw new values of it."""

    def cells(self, codes: np.ndarray) -> Cells:
        amounts = np.append(self.amounts, np.full(len(self.words), np.nan))
        return Cells(amounts[codes], np.maximum(codes - len(self.amounts), -1))

    def encode(self, cells: Cells) -> np.ndarray:
        """The code of each cell, or -1 for a value that the column lacks."""
        codes = pd.Index(self.amounts).get_indexer(cells.amounts)
        listed = (cells.words >= 0) & (cells.words < len(self.words))
        return np.where(listed, len(self.amounts) + cells.words, codes)

    def including(self, cells: Cells) -> "Column":
        """The same rows, with codes for these values too."""
        amounts = np.union1d(self.amounts, cells.amounts[cells.words < 0])
        words = (*self.words, *[OTHER] * bool(np.any(cells.words == len(self.words))))
        wider = replace(self, amounts=amounts, words=words)
        recoded = wider.encode(self.cells(np.arange(self.n_codes))).astype(np.int32)
        return replace(wider, codes=recoded[self.codes])

    def take(self, rows: np.ndarray) -> "Column":
        """These rows, with their own amounts only. Words keep their places."""
        return column_of_cells(self, self.cells(self.codes[rows]), self.words)

    def binned(self, edges: np.ndarray) -> "Column":
        """Each amount as the number of its bin. Words stay."""
        bins, codes = np.unique(np.searchsorted(edges, self.amounts), return_inverse=True)
        codes = np.append(codes, len(bins) + np.arange(len(self.words))).astype(np.int32)
        return Column(self.name, "number", codes[self.codes], bins.astype(float), self.words)

    def filled(self) -> "Column":
        """Each cell as the amount 0, unless it is blank."""
        codes = np.where(self.blanks(), 1 + np.arange(self.n_codes) - len(self.amounts), 0)
        return Column(
            self.name, "number", codes[self.codes].astype(np.int32), np.zeros(1), self.words
        )

    def blanked(self, rows: np.ndarray) -> "Column":
        wider = self if self.blanks().any() else replace(self, words=(*self.words, ""))
        codes = self.codes.copy()
        codes[rows] = wider.blanks().argmax()
        return replace(wider, codes=codes).take(np.arange(len(codes)))

    def values(self, codes: np.ndarray) -> np.ndarray:
        """The amounts that these codes stand for. A word counts as the middle amount."""
        middle = self.amounts[len(self.amounts) // 2]
        return np.append(self.amounts, np.full(len(self.words), middle))[codes]

    def ranks(self) -> np.ndarray:
        """Each code's place among the amounts, from 0 to 1. Words sit in the middle."""
        counts = self.counts()[: len(self.amounts)]
        ranks = (np.cumsum(counts) - counts / 2) / max(1, counts.sum())
        return np.concatenate([ranks, np.full(len(self.words), 0.5)])

    def levels(self, most: int) -> np.ndarray:
        """Each code's level: one of up to `most` bins of amounts, or of as many common words."""
        counts, n_amounts = self.counts(), len(self.amounts)
        bins = np.arange(n_amounts)
        if n_amounts > most:
            cut = np.minimum(self.ranks()[:n_amounts] * most, most - 1).astype(int)
            bins = np.unique(cut, return_inverse=True)[1]
        commonness = np.argsort(np.argsort(-counts[n_amounts:], kind="stable"))
        return np.concatenate([bins, bins.max(initial=-1) + 1 + np.minimum(commonness, most - 1)])


def column_of_amounts(name: str, kind: Kind, numbers: np.ndarray) -> Column:
    """NaN is a blank."""
    amounts, codes = np.unique(numbers, return_inverse=True)
    blank = np.isnan(amounts)
    return Column(name, kind, codes.astype(np.int32), amounts[~blank], ("",) * int(blank.sum()))


def column_of_cells(like: Column, cells: Cells, words: tuple[str, ...]) -> Column:
    own = replace(like, amounts=np.unique(cells.amounts[cells.words < 0]), words=words)
    return replace(own, codes=own.encode(cells).astype(np.int32))


def read_column(cells: pd.Series, name: str) -> Column:
    """As amounts and words. `recognised` then says whether these are ids or free text."""
    return Column.read(cells, name)


def recognised(column: Column, people: np.ndarray) -> Column:
    return column.recognised(people)
