"""How one table column becomes features."""

from dataclasses import dataclass
from functools import cached_property
from typing import Literal

import numpy as np
import pandas as pd

from attrveil.core.attribute import MISSING
from attrveil.core.cells import (
    category_key,
    distinct_texts,
    first_cell,
    read_numbers,
    refuse_infinite,
)
from attrveil.core.errors import InputError
from attrveil.features.dates import read_amounts, read_dates
from attrveil.features.moments import standardise

UNSEEN = -2


@dataclass(frozen=True)
class AmountColumn:
    """One feature, clip((x - centre) / scale) or 0 if missing; then the missing indicator."""

    name: str
    type: Literal["number", "date"]  # a date's x is in days since 1970-01-01 UTC
    centre: float
    scale: float
    missing_indicator: bool
    day_first: bool | None = None

    @property
    def width(self) -> int:
        return 1 + self.missing_indicator

    def read(self, column: pd.Series) -> np.ndarray:
        """Standardised, with NaN for missing."""
        if self.type == "date":
            values, other = read_dates(column, self.day_first, near=self.centre)
        else:
            values, other = read_amounts(column)
        if other.any():
            raise stray_cell(self.name, self.type, column, other)
        refuse_infinite(values, self.name)
        return standardise(values, self.centre, self.scale)

    def write(self, cells: np.ndarray, out: np.ndarray) -> None:
        missing = np.isnan(cells)
        out[:, 0] = np.where(missing, 0, cells)
        if self.missing_indicator:
            out[:, 1] = missing


@dataclass(frozen=True)
class CategoryColumn:
    """A 0/1 feature for each category, then the missing indicator. Other values are all zeros."""

    name: str
    type: Literal["category"]
    categories: list[str]  # in their usual spelling; cells are matched by `category_key`
    missing_indicator: bool
    words_only: bool  # no cell was a number, so a column of numbers is a different column
    exact_spelling: bool = False  # the column declared categories such as AA and Aa

    @property
    def width(self) -> int:
        return len(self.categories) + self.missing_indicator

    def _key(self, text: str) -> str:
        return text if self.exact_spelling else category_key(text)

    @cached_property
    def _number_of(self) -> dict[str, int]:
        return {self._key(text): number for number, text in enumerate(self.categories)}

    def read(self, column: pd.Series) -> np.ndarray:
        """Each cell's place among the categories, or MISSING, or UNSEEN."""
        places, texts = distinct_texts(column)
        numbers = [
            MISSING if text is None else self._number_of.get(self._key(text), UNSEEN)
            for text in texts.to_pylist()
        ]
        return np.array(numbers, dtype=np.int16)[places]

    def write(self, cells: np.ndarray, out: np.ndarray) -> None:
        rows = np.flatnonzero(cells >= 0)
        out[rows, cells[rows]] = 1
        if self.missing_indicator:
            out[:, -1] = cells == MISSING

    def fault(self, column: pd.Series, cells: np.ndarray) -> str | None:
        if not self.words_only or (cells >= 0).any():
            return None
        numbers, other = read_numbers(column)
        if other.any() or np.isnan(numbers).all():
            return None
        return (
            f"Column '{self.name}' held words such as '{self.categories[0]}' when the model was "
            f"fitted, but here it holds {first_cell(column, ~np.isnan(numbers))}."
        )


def stray_cell(
    name: str, kind: str, column: pd.Series, other: np.ndarray, advice: str = ""
) -> InputError:
    fix = (
        "write dates as YYYY-MM-DD"
        if kind == "date"
        else "write plain numbers (--decimal sets a file's decimal mark)"
    )
    return InputError(
        f"Column '{name}' should hold {kind}s, but it holds {first_cell(column, other)}. "
        f"Leave such cells empty, or {fix}. {advice}".rstrip()
    )
