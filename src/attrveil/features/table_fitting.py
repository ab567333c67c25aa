"""Settle each column's type, and which of its values a model may keep."""

import re
from dataclasses import dataclass, replace

import numpy as np
import pandas as pd

from attrveil.core.attribute import MISSING
from attrveil.core.cells import (
    has_leading_zeros,
    is_categorical,
    numbers_are_ids,
    read_categories,
    refuse_infinite,
    spelling_matters,
)
from attrveil.core.column_names import listed
from attrveil.core.errors import InputError
from attrveil.core.limits import MAX_COLUMNS
from attrveil.features.dates import fit_dates, read_amounts
from attrveil.features.moments import MIN_PEOPLE, centre_and_scale
from attrveil.features.table_columns import AmountColumn, CategoryColumn, stray_cell

MAX_CATEGORIES = 500  # of one column; the commonest are kept
MAX_VALUES = 100_000_000  # rows x features; a fit holds several copies, of 4 or 8 bytes a value
ALWAYS_ALLOWED = 1_000  # features, however many the rows
_ADDRESS = re.compile(r"\S@\S+\.\S")  # names a person, however many rows hold it

Column = AmountColumn | CategoryColumn


class _Unusable(Exception):
    """The column varies, but cannot be encoded. The argument says why."""


@dataclass(frozen=True, eq=False)
class _People:
    """Whose each row is. With no groups, each row is a person."""

    groups: np.ndarray | None
    enough: int  # to share a value that the model keeps

    @classmethod
    def of(cls, groups: np.ndarray | None) -> "_People":
        return cls(groups, MIN_PEOPLE if groups is None else min(MIN_PEOPLE, len(set(groups))))

    @property
    def too_few(self) -> str:
        return f"fewer than {self.enough} {'rows' if self.groups is None else 'groups'}"

    def with_each(self, codes: np.ndarray, n_codes: int) -> np.ndarray:
        present = codes != MISSING
        if self.groups is None:
            return np.bincount(codes[present], minlength=n_codes)
        pairs = pd.unique(self.groups[present].astype(np.int64) * n_codes + codes[present])
        return np.bincount(pairs % n_codes, minlength=n_codes)


@dataclass(frozen=True, eq=False)
class _Fitted:
    column: Column
    counts: np.ndarray  # the rows in each of its categories
    warnings: tuple[str, ...] = ()


def fit_columns(
    table: pd.DataFrame, groups: np.ndarray | None
) -> tuple[tuple[Column, ...], tuple[str, ...], tuple[str, ...]]:
    """The usable columns, the names of those that vary but are not usable, and warnings."""
    people = _People.of(groups)
    fitted, ignored, constant = [], [], []
    warnings: list[str] = []
    for label, column in table.items():
        name = str(label)
        try:
            found = _fit_column(column, name, people)
        except _Unusable as reason:
            ignored.append(name)
            warnings.append(f"Column '{name}' is not used as an input: {reason}.")
            continue
        if found is None:
            constant.append(name)
        else:
            fitted.append(found)
            warnings += found.warnings
    if constant:
        warnings.append(f"The constant column(s) {listed(constant)} are not used as inputs.")
    if not fitted:
        raise InputError(
            f"No input column is usable. {' '.join(warnings)} Add columns that describe the "
            "rows, or name the inputs with --features, --text or --images."
        )
    room = max(ALWAYS_ALLOWED, min(MAX_COLUMNS, MAX_VALUES // len(table)))
    columns = _narrowed(fitted, room)
    if cut := [new.name for new, old in zip(columns, fitted, strict=True) if new != old.column]:
        warnings.append(
            f"Only the commonest categories of {listed(cut)} are told apart, to keep to {room:,} "
            "features. Drop columns, or merge categories, to make room for the others."
        )
    if (width := sum(each.width for each in columns)) > MAX_COLUMNS:
        raise InputError(
            f"The table encodes to {width:,} features, and the limit is {MAX_COLUMNS:,}. "
            "Drop some columns."
        )
    return columns, tuple(ignored), tuple(warnings)


def _narrowed(fitted: list[_Fitted], room: int) -> tuple[Column, ...]:
    """Give up the table's rarest categories until it fits, but no column's commonest."""
    excess = sum(each.column.width for each in fitted) - room
    spare = sorted(
        (each.counts[place], index, place)
        for index, each in enumerate(fitted)
        for place in np.argsort(each.counts)[:-1]
    )
    lost = {(index, place) for _, index, place in spare[: max(0, excess)]}
    columns = []
    for index, column in enumerate(each.column for each in fitted):
        if isinstance(column, CategoryColumn):
            kept = [text for n, text in enumerate(column.categories) if (index, n) not in lost]
            column = replace(column, categories=kept)
        columns.append(column)
    return tuple(columns)


def _fit_column(column: pd.Series, name: str, people: _People) -> _Fitted | None:
    """None for a constant column."""
    numbers, words = read_amounts(column)
    no_numbers = bool(np.isnan(numbers).all())
    if is_categorical(column):
        return _fit_categories(column, name, people, no_numbers)
    if not (words.any() or no_numbers or _are_codes(column)):
        refuse_infinite(numbers, name)
        if numbers_are_ids(numbers, name):
            raise _Unusable("it looks like an id or a row counter")
        return _fit_amounts(numbers, name, people, None, is_date=False)
    warnings = []
    if words.any():
        days, not_dates, day_first = fit_dates(column, name)
        if not not_dates.any():
            return _fit_amounts(days, name, people, day_first, is_date=True)
        for kind, values, other in (("number", numbers, words), ("date", days, not_dates)):
            read = np.count_nonzero(~np.isnan(values))
            # A few values beside a word, as in 0, 1, 2, "3+", make fair categories.
            if read >= 9 * other.sum() and len(np.unique(values)) > 20:
                codes = (
                    f"If its values are codes, read them as categories with --categorical {name}."
                )
                raise stray_cell(name, kind, column, other, codes if kind == "number" else "")
            if read > other.sum():
                warnings.append(
                    f"Column '{name}' is read as categories, because {other.sum():,} of its "
                    f"cells are not {kind}s."
                )
    return _fit_categories(column, name, people, no_numbers, tuple(warnings))


def _are_codes(column: pd.Series) -> bool:
    """Postcodes and the like. Two padded digits are months, hours and other amounts."""
    return has_leading_zeros(column) and column.astype(str).str.strip().str.len().max() > 2


def _fit_amounts(
    values: np.ndarray, name: str, people: _People, day_first: bool | None, is_date: bool
) -> _Fitted | None:
    present = ~np.isnan(values)
    known, some_missing = values[present], not present.all()
    if len(known) == 0 or (known.min() == known.max() and not some_missing):
        return None
    if some_missing and people.with_each(np.where(present, 0, MISSING), 1)[0] < people.enough:
        raise _Unusable(f"{people.too_few} have a value")  # the centre would be someone's own
    groups = None if people.groups is None else people.groups[present]
    centre, scale = (float(each[0]) for each in centre_and_scale(known[:, None], groups))
    column = AmountColumn(
        name, "date" if is_date else "number", centre, scale, some_missing, day_first
    )
    return _Fitted(column, np.zeros(0))


def _fit_categories(
    column: pd.Series, name: str, people: _People, words_only: bool, warnings: tuple[str, ...] = ()
) -> _Fitted | None:
    codes, spellings = read_categories(column)
    counts = np.bincount(codes[codes != MISSING], minlength=len(spellings))
    some_missing = bool((codes == MISSING).any())
    if len(spellings) + some_missing < 2:
        return None
    common = np.flatnonzero(people.with_each(codes, len(spellings)) >= people.enough)
    if 2 * counts[common].sum() < counts.sum():
        raise _Unusable(
            f"most of its values occur in {people.too_few}, as ids and free text do (use --text "
            "for text, and write amounts as plain numbers)"
        )
    common = common[[not _ADDRESS.search(spellings[code]) for code in common]]
    if 2 * counts[common].sum() < counts.sum():
        raise _Unusable("it holds e-mail addresses (if rows share a person, say so with --group)")
    if len(common) > MAX_CATEGORIES:
        common = np.sort(common[np.argsort(-counts[common], kind="stable")[:MAX_CATEGORIES]])
        warnings += (
            f"Column '{name}' has {len(spellings):,} categories. Only the commonest "
            f"{MAX_CATEGORIES} are told apart.",
        )
    categories = [spellings[code] for code in common]
    part = CategoryColumn(
        name, "category", categories, some_missing, words_only, spelling_matters(column)
    )
    return _Fitted(part, counts[common], warnings)
