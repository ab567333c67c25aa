"""How one table column becomes features."""

from dataclasses import dataclass
from functools import cached_property
from typing import Literal

import numpy as np
import pandas as pd

from attrveil.core.cells import (
    category_key,
    distinct_texts,
    first_cell,
    read_numbers,
    refuse_infinite,
)
from attrveil.core.errors import InputError
from attrveil.features.dates import read_dates
from attrveil.features.moments import standardise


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

    def write(self, column: pd.Series, out: np.ndarray) -> None:
        is_date = self.type == "date"
        values, other = read_dates(column, self.day_first) if is_date else read_numbers(column)
        if other.any():
            raise stray_cell(self.name, self.type, column, other)
        refuse_infinite(values, self.name)
        missing = np.isnan(values)
        out[:, 0] = np.where(missing, 0, standardise(values, self.centre, self.scale))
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

    @property
    def width(self) -> int:
        return len(self.categories) + self.missing_indicator

    @cached_property
    def _feature_of(self) -> dict[str, int]:
        return {category_key(text): feature for feature, text in enumerate(self.categories)}

    def write(self, column: pd.Series, out: np.ndarray) -> None:
        places, texts = distinct_texts(column)
        missing = len(self.categories) if self.missing_indicator else -1
        features = np.array(
            [
                missing if text is None else self._feature_of.get(category_key(text), -1)
                for text in texts.to_pylist()
            ],
            dtype=np.int64,
        )
        if self.words_only and np.isin(features, (-1, missing)).all():
            self._refuse_numbers(column)
        feature = features[places]
        rows = np.flatnonzero(feature >= 0)
        out[rows, feature[rows]] = 1

    def _refuse_numbers(self, column: pd.Series) -> None:
        numbers, other = read_numbers(column)
        if not other.any() and not np.isnan(numbers).all():
            raise InputError(
                f"Column '{self.name}' held words such as '{self.categories[0]}' when the model "
                f"was fitted, but here it holds {first_cell(column, ~np.isnan(numbers))}. "
                "Give it the same kind of values as then."
            )


def stray_cell(name: str, kind: str, column: pd.Series, other: np.ndarray) -> InputError:
    fix = (
        "write dates as YYYY-MM-DD"
        if kind == "date"
        else "write plain numbers (--decimal sets a file's decimal mark)"
    )
    return InputError(
        f"Column '{name}' should hold {kind}s, but it holds {first_cell(column, other)}. "
        f"Leave such cells empty, or {fix}."
    )
