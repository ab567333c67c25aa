"""A table's columns as numbered values, and what kind of thing each column holds."""

import re
from dataclasses import dataclass, replace
from typing import Literal, NamedTuple

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from attrveil.core.cells import (
    category_key,
    has_leading_zeros,
    is_categorical,
    is_missing_word,
    named_like_an_id,
    numbers_are_ids,
    read_numbers,
    typed_texts,
)
from attrveil.core.errors import InputError
from attrveil.features.dates import fit_dates, read_amounts

Kind = Literal["number", "date", "time", "category", "id", "text"]

MIN_PEOPLE = 5  # a value that fewer people share is rare, and is never copied into a release
OTHER = "(other)"  # stands for all the rare words of a column
DAY = 86_400.0  # dates, times and durations are amounts of seconds

_DATE = re.compile("[0-9]{1,2}[-/.][0-9]{1,2}[-/.][0-9]{2}")
_TOKEN = re.compile(r"[^\s@]*[0-9][^\s@]*|\+?[0-9() -]{7,}")
_NAMED_LIKE_A_SERIAL = re.compile(
    r"(?i)(phone|mobile|passport|iban|(^|[\W_])(tel|fax|ssn|mrn|nhs|account|card|serial|record"
    r"|no|nr|num|number|ref|key|code))\.?$"
)
_MANY_VALUES = 20  # with fewer, a column is no id or free text, however short the table
_MOST_MERGED = 20_000  # beyond this many distinct texts, merging their spellings is slow
_MOST_DOTTED_CODES = 200


class Cells(NamedTuple):
    """Values of one column, which need not occur in it."""

    amounts: np.ndarray  # NaN where the cell is a word
    words: np.ndarray  # a place in the column's words, one past them for OTHER, or -1

    def take(self, rows: np.ndarray) -> "Cells":
        return Cells(self.amounts[rows], self.words[rows])

    def put(self, rows: np.ndarray, cells: "Cells") -> None:
        self.amounts[rows], self.words[rows] = cells


@dataclass(frozen=True, eq=False)
class Column:
    """Cells that mean the same share a code. Amounts have the first codes, in rising order."""

    name: str
    kind: Kind
    codes: np.ndarray
    amounts: np.ndarray  # of the first codes
    words: tuple[str, ...]  # of the other codes, sorted; among them the marks of a missing cell

    @property
    def n_codes(self) -> int:
        return len(self.amounts) + len(self.words)

    @property
    def identifies(self) -> bool:
        """Whether a cell is one person's own, so that it means nothing in another row."""
        return self.kind in ("id", "text")

    def counts(self) -> np.ndarray:
        return np.bincount(self.codes, minlength=self.n_codes)

    def people(self, people: np.ndarray) -> np.ndarray:
        """How many people have each code."""
        return count_people(self.codes, people, self.n_codes)

    def blanks(self) -> np.ndarray:
        """Whether each code marks a missing cell."""
        marks = np.array([is_missing_word(word) for word in self.words], dtype=bool)
        return np.concatenate([np.zeros(len(self.amounts), dtype=bool), marks])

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


def one_row_each(codes: np.ndarray, people: np.ndarray) -> np.ndarray:
    """A row for each person and each code that they have."""
    pairs = codes.astype(np.int64) * (int(people.max(initial=0)) + 1) + people
    return np.flatnonzero(~pd.Index(pairs).duplicated())


def count_people(codes: np.ndarray, people: np.ndarray, n_codes: int = 0) -> np.ndarray:
    return np.bincount(codes[one_row_each(codes, people)], minlength=n_codes)


def column_of_amounts(name: str, kind: Kind, numbers: np.ndarray) -> Column:
    """NaN is a blank."""
    amounts, codes = np.unique(numbers, return_inverse=True)
    blank = np.isnan(amounts)
    return Column(name, kind, codes.astype(np.int32), amounts[~blank], ("",) * int(blank.sum()))


def read_column(cells: pd.Series, name: str) -> Column:
    """As amounts and words. `recognised` then says whether these are ids or free text."""
    numbers, kind = _amounts(cells, name)
    has_amount = ~np.isnan(numbers)
    amounts, amount_codes = np.unique(numbers[has_amount], return_inverse=True)
    word_codes, words = _words(cells[~has_amount], merge=kind != "id")
    codes = np.empty(len(cells), dtype=np.int32)
    codes[has_amount], codes[~has_amount] = amount_codes, len(amounts) + word_codes
    return Column(name, kind if len(amounts) else "category", codes, amounts, words)


def recognised(column: Column, people: np.ndarray) -> Column:
    """Marked as ids or free text, if it holds them. Privacy does not depend on this guess."""
    holders = np.where(column.blanks(), 0, column.people(people))
    kind = column.kind
    if kind == "category":
        kind = _kind_of_words(holders, column.words)
    elif kind == "number" and _are_ids(column, holders[: len(column.amounts)]):
        kind = "id"
    many = column.n_codes > max(_MANY_VALUES, len(column.codes) / 50)
    if many and kind != "text" and named_like_an_id(column.name):  # a store's id is shared
        kind = "id"
    return replace(column, kind=kind)


def _amounts(cells: pd.Series, name: str) -> tuple[np.ndarray, Kind]:
    """Each cell's amount or NaN. The kind is "id" for codes, whose spellings must stay apart."""
    nothing = np.full(len(cells), np.nan)
    if is_categorical(cells):
        return nothing, "id"
    if (seconds := _typed_seconds(cells)) is not None:
        return seconds
    numbers, words = read_numbers(cells)
    numbers = np.where(np.isinf(numbers), np.nan, numbers)
    if np.isfinite(numbers).sum() >= words.sum():
        return (nothing, "id") if _are_codes(cells, numbers) else (numbers, "number")
    if np.isfinite(clock := read_amounts(cells)[0]).sum() > words.sum() / 2:
        return clock, "time"
    try:
        days, words, _ = fit_dates(cells, name)
    except InputError:  # the order of day and month is unclear, so they are only words
        return nothing, "category"
    if np.isfinite(days).sum() > words.sum():
        return (days * DAY).round(3), "date"
    return nothing, "category"


def _typed_seconds(cells: pd.Series) -> tuple[np.ndarray, Kind] | None:
    """Of timestamps, on their own zone's clock, of periods, and of durations."""
    cells = cells.dt.start_time if isinstance(cells.dtype, pd.PeriodDtype) else cells
    if cells.dtype.kind not in "Mm":
        return None
    array = pa.array(cells, from_pandas=True)
    is_date = cells.dtype.kind == "M"
    array = pc.local_timestamp(array) if getattr(array.type, "tz", None) else array
    ticks = array.cast(pa.timestamp("us") if is_date else pa.duration("us"), safe=False)
    seconds = ticks.cast(pa.int64()).to_numpy(zero_copy_only=False) / 1e6
    return seconds, "date" if is_date else "time"


def _are_codes(cells: pd.Series, numbers: np.ndarray) -> bool:
    """007, whole numbers too long for a float, or 250.1 beside 250.10."""
    if cells.dtype.kind in "bf":
        return False
    if np.nanmax(np.abs(numbers), initial=0) >= 2**53 or has_leading_zeros(cells):
        return True
    if cells.dtype.kind in "iu" or len(texts := typed_texts(cells)[1]) > _MOST_DOTTED_CODES:
        return False
    dotted = [text for text in texts if re.fullmatch(r"[0-9]+\.0*[1-9][0-9]*", text)]
    return len(set(map(float, dotted))) < len(dotted)


def _words(cells: pd.Series, merge: bool) -> tuple[np.ndarray, tuple[str, ...]]:
    """Sorted, so that no code tells where a word first stood. Each has its usual spelling."""
    if len(cells) == 0:
        return np.zeros(0, dtype=np.int64), ()
    codes, texts = typed_texts(cells)
    merge = merge and len(texts) <= _MOST_MERGED
    keys = np.array([category_key(text) for text in texts] if merge else texts, dtype=object)
    merged = pd.factorize(keys, sort=True)[0]
    usual = np.empty(merged.max() + 1, dtype=np.int64)
    commonest_last = np.argsort(np.bincount(codes), kind="stable")
    usual[merged[commonest_last]] = commonest_last
    return merged[codes], tuple(texts[place] for place in usual)


def _are_ids(column: Column, holders: np.ndarray) -> bool:
    """Whole numbers that are each one person's: dense, long and of one length, or named so."""
    numbers = column.amounts
    if np.any(numbers % 1) or len(numbers) < 0.9 * holders.sum():
        return False
    if numbers_are_ids(np.repeat(numbers, holders), column.name):
        return True
    if len(numbers) <= _MANY_VALUES or numbers[0] < 0:
        return False
    if named_like_an_id(column.name) or _NAMED_LIKE_A_SERIAL.search(column.name):
        return True
    if re.search("(?i)time|date|_at$", column.name) or len(numbers) < 0.98 * holders.sum():
        return False
    shared = holders.sum() - len(numbers)
    expected = len(numbers) ** 2 / 2 / (np.ptp(numbers) + 1)
    one_length = numbers[0] >= 1e7 and len(f"{numbers[0]:.0f}") == len(f"{numbers[-1]:.0f}")
    return bool(one_length or expected > 10 + 10 * shared)


def _kind_of_words(holders: np.ndarray, words: tuple[str, ...]) -> Kind:
    present, rare = holders > 0, (holders > 0) & (holders < MIN_PEOPLE)
    if present.any() and all("@" in words[code] for code in np.flatnonzero(present)[:1_000]):
        return "text"
    if rare.sum() <= _MANY_VALUES:
        return "category"
    sample = [words[code] for code in np.flatnonzero(rare)[:: 1 + rare.sum() // 1_000]]
    if np.mean([len(word.split()) for word in sample]) >= 5:  # notes, even beside many a "none"
        return "text"
    if 2 * holders[rare].sum() <= holders.sum() or all(map(_DATE.match, sample)):
        return "category"
    return "id" if np.mean([bool(_TOKEN.fullmatch(word)) for word in sample]) > 0.8 else "text"
