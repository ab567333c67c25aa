"""Dates and times as days since 1970-01-01 UTC."""

import numpy as np
import pandas as pd
import pyarrow.compute as pc

from attrveil.core.cells import distinct_texts, first_cell
from attrveil.core.errors import InputError

_TIME = r"((?:[T, ]+[0-9]{1,2}:[0-9].*)?)$"
_YEAR_FIRST = r"^([0-9]{4})[-/.]([0-9]{1,2})[-/.]([0-9]{1,2})" + _TIME
_YEAR_LAST = r"^([0-9]{1,2})[-/.]([0-9]{1,2})[-/.]([0-9]{4})" + _TIME
_SHORT_YEAR = r"^([0-9]{1,2}/[0-9]{1,2}/|[0-9]{1,2}-[A-Za-z]{3}-|[0-9]{2}\.[0-9]{2}\.)"
_MONTH = r"(?:jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[a-z]*\.?"
_DAY = r"[0-9]{1,2}(?:st|nd|rd|th)?"
_MONTH_NAMED = f"(?i)^(?:{_DAY}[ -]{_MONTH}|{_MONTH} {_DAY}),?[ -][0-9]{{4}}{_TIME}"


def read_dates(column: pd.Series, day_first: bool | None) -> tuple[np.ndarray, np.ndarray]:
    """Each row in days, NaN where it holds no date, and the rows that hold other things.

    Dates like 01/02/2024 are read only if `day_first` says how.
    """
    places, texts = distinct_texts(column)
    known = texts.is_valid().to_numpy(zero_copy_only=False)
    for digits, century in (("[0-5][0-9]|6[0-8]", "20"), ("69|[7-9][0-9]", "19")):  # as strptime
        texts = pc.replace_substring_regex(
            texts, f"{_SHORT_YEAR}({digits}){_TIME}", rf"\1{century}\2\3"
        )
    if day_first is not None:
        order = r"\3-\2-\1\4" if day_first else r"\3-\1-\2\4"
        texts = pc.replace_substring_regex(texts, _YEAR_LAST, order)
    texts = pc.replace_substring_regex(texts, _YEAR_FIRST, r"\1-\2-\3\4")
    days = np.full(len(texts), np.nan)
    # The slow general parser sees only what is left; it must never guess a day and month order.
    named_or_clock = f"{_MONTH_NAMED}|^[0-9]{{4}}-[0-9]+-[0-9]+,? .*(?:[ap]m|utc)$"
    for pattern, form in ((_YEAR_FIRST, "ISO8601"), (named_or_clock, "mixed")):
        matches = pc.match_substring_regex(texts, pattern).fill_null(False)
        todo = matches.to_numpy(zero_copy_only=False) & np.isnan(days)
        if todo.any():
            cells = texts.filter(todo).to_pandas()
            times = pd.to_datetime(cells, format=form, utc=True, errors="coerce")
            days[todo] = (times - pd.Timestamp("1970-01-01", tz="UTC")) / pd.Timedelta(days=1)
    return days[places], (known & np.isnan(days))[places]


def fit_dates(column: pd.Series, name: str) -> tuple[np.ndarray, np.ndarray, bool | None]:
    """`read_dates` under the order of day and month that reads the most, and that order."""
    days, other = read_dates(column, None)
    if not other.any():
        return days, other, None
    by_day, by_month = read_dates(column, True), read_dates(column, False)
    unread, unread_by_month = by_day[1].sum(), by_month[1].sum()
    if unread != unread_by_month:
        return (*by_day, True) if unread < unread_by_month else (*by_month, False)
    if unread < other.sum() and unread < np.isfinite(by_day[0]).sum():
        example = first_cell(column, other & ~by_day[1])
        raise InputError(
            f"Column '{name}' holds dates like {example}, and nothing shows whether the day or "
            "the month comes first. Write them as YYYY-MM-DD, or drop the column."
        )
    return days, other, None
