"""Settle how each typed column is encoded, and which of its values a model may keep."""

import re
from dataclasses import dataclass, replace

import numpy as np
import pandas as pd

from attrveil.core.attribute import MISSING
from attrveil.core.cells import is_categorical, read_categories, refuse_infinite, spelling_matters
from attrveil.core.column_names import listed
from attrveil.core.dataset import Inputs
from attrveil.core.errors import InputError
from attrveil.core.limits import MAX_COLUMNS, MIN_PEOPLE
from attrveil.features.column_types import (
    TypedColumn,
    count_people,
    has_leading_zeros,
    numbered_like_sections,
    numbers_are_ids,
)
from attrveil.features.dates import fit_dates, read_amounts
from attrveil.features.moments import centre_and_scale
from attrveil.features.table_columns import AmountColumn, CategoryColumn, stray_cell

MAX_CATEGORIES = 500  # of one column; the commonest are kept
MAX_VALUES = 100_000_000  # rows x features; a fit holds several copies, of 4 or 8 bytes a value
ALWAYS_ALLOWED = 1_000  # features, however many the rows
_ADDRESS = re.compile(r"\S@\S+\.\S")  # names a person, however many rows hold it
_IDENTIFYING = {
    "id": "it looks like an id or a row counter (if it holds categories, name it in --categorical)",
    "text": (
        "it holds free text or e-mail addresses (use --text for text, name categories in "
        "--categorical, and write amounts as plain numbers)"
    ),
}

Column = AmountColumn | CategoryColumn


class _Unusable(Exception):
    """The column varies, but cannot be encoded. The argument says why."""


@dataclass(frozen=True, eq=False)
class _People:
    """Whose each row is. With no groups, each row is a person."""

    groups: np.ndarray | None
    enough: int  # to share a value that the model keeps
    of_rows: np.ndarray

    @classmethod
    def of(cls, groups: np.ndarray | None, n_rows: int) -> "_People":
        if groups is None:
            return cls(None, MIN_PEOPLE, np.arange(n_rows))
        return cls(groups, min(MIN_PEOPLE, len(set(groups))), groups)

    @property
    def too_few(self) -> str:
        return f"fewer than {self.enough} {'rows' if self.groups is None else 'groups'}"

    def with_each(self, codes: np.ndarray, n_codes: int) -> np.ndarray:
        present = codes != MISSING
        return count_people(codes[present], self.of_rows[present], n_codes)


@dataclass(frozen=True, eq=False)
class _Fitted:
    column: Column
    counts: np.ndarray  # the rows in each of its categories
    warnings: tuple[str, ...] = ()


def fit_columns(
    inputs: Inputs, groups: np.ndarray | None, for_attack: bool
) -> tuple[tuple[Column, ...], tuple[str, ...], tuple[str, ...], dict[str, str]]:
    """The usable columns, the names of those that vary but are not usable, warnings and types."""
    table = inputs.values
    people = _People.of(groups, len(table))
    fitted, ignored, constant, types = [], [], [], {}
    warnings: list[str] = []
    for label, cells in table.items():
        name, insisted = str(label), label in inputs.categorical
        column = TypedColumn.read(cells, name)
        recognised = column if insisted else column.recognised(people.of_rows)
        types[name] = recognised.type
        try:
            if recognised.identifies and not for_attack:
                raise _Unusable(_IDENTIFYING[recognised.kind])
            found = _fit_column(cells, column, people, insisted, for_attack)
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
    return columns, tuple(ignored), tuple(warnings), types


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


def _fit_column(
    cells: pd.Series, column: TypedColumn, people: _People, insisted: bool, for_attack: bool
) -> _Fitted | None:
    """None for a constant column. `column` is as it was read, with no id recognised."""
    name = column.name
    if column.unclear_dates:
        raise InputError(column.unclear_dates)
    values, other = read_amounts(cells)
    no_numbers, day_first = bool(np.isnan(values).all()), None
    is_date = column.kind == "date" and bool(other.any())  # periods are read as numbers
    if is_date:
        values, other, day_first = fit_dates(cells, name)
    elif not (other.any() or is_categorical(cells)):
        refuse_infinite(values, name)
    are_amounts = column.kind != "category" or (
        not no_numbers and _have_an_order(cells, for_attack)
    )
    if are_amounts and not other.any():
        if not is_date and numbers_are_ids(values, name):
            raise _Unusable(_IDENTIFYING["id"])
        return _fit_amounts(values, name, people, day_first, is_date)
    warnings: tuple[str, ...] = ()
    if column.kind != "category":
        kind, read = "date" if is_date else "number", np.count_nonzero(~np.isnan(values))
        # A few values beside a word, as in 0, 1, 2, "3+", make fair categories.
        if read >= 9 * other.sum() and len(np.unique(values)) > 20:
            codes = f"If its values are codes, read them as categories with --categorical {name}."
            raise stray_cell(name, kind, cells, other, "" if is_date else codes)
        if read > other.sum():
            warnings = (
                f"Column '{name}' is read as categories, because {other.sum():,} of its "
                f"cells are not {kind}s.",
            )
    elif numbered_like_sections(cells):
        cells = cells.astype("category")  # which keeps 3.1 and 3.10 apart
    return _fit_categories(cells, name, people, insisted, no_numbers, warnings)


def _have_an_order(codes: pd.Series, for_attack: bool) -> bool:
    """Whether codes in digits are encoded as amounts, as months and hours such as 01 are.

    Attackers also read long numbers and the like of 3.10 so, since that leaves no rare one out.
    """
    if is_categorical(codes):
        return False
    if has_leading_zeros(codes):
        return bool(codes.astype(str).str.strip().str.len().max() <= 2)
    return for_attack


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
    column: pd.Series,
    name: str,
    people: _People,
    insisted: bool,
    words_only: bool,
    warnings: tuple[str, ...],
) -> _Fitted | None:
    codes, spellings = read_categories(column)
    counts = np.bincount(codes[codes != MISSING], minlength=len(spellings))
    some_missing = bool((codes == MISSING).any())
    if len(spellings) + some_missing < 2:
        return None
    common = np.flatnonzero(people.with_each(codes, len(spellings)) >= people.enough)
    needed = 1 if insisted else counts.sum() / 2  # rows in the categories that are kept
    if counts[common].sum() < needed:
        raise _Unusable(
            f"most of its values occur in {people.too_few}, as ids and free text do (use --text "
            "for text, and write amounts as plain numbers)"
        )
    common = common[[not _ADDRESS.search(spellings[code]) for code in common]]
    if counts[common].sum() < needed:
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
