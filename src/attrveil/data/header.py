"""Finding the header among the first rows of a file or a sheet."""

import re
from collections import Counter
from collections.abc import Sequence
from itertools import pairwise

from attrveil.core.cells import MISSING_WORDS, fold
from attrveil.core.column_names import listed
from attrveil.core.errors import InputError
from attrveil.core.limits import MAX_COLUMNS

Row = Sequence[str]


def usual_width(rows: Sequence[Row]) -> tuple[int, float]:
    """The commonest number of cells in a row, and the share of the rows that have it."""
    widths = Counter(len(row) for row in rows if _filled(row))
    width = max(widths, key=lambda each: (widths[each], each), default=0)
    return width, widths[width] / max(1, widths.total())


def find_header(
    rows: Sequence[Row], names: list[str], source: str
) -> tuple[list[str], int, list[str]]:
    """The column names, the number of the first row of data, and warnings."""
    width, _ = usual_width(rows)
    if width == 0:
        raise InputError(f"{source} is empty. Export the table again.")
    check_width(width, source)
    full = [index for index, row in enumerate(rows) if len(row) == width and _filled(row)]
    if names:
        if len(names) != width:
            raise InputError(
                f"--names lists {len(names)} column(s), but the rows of {source} have {width}. "
                "Give one name for each column."
            )
        top = full[0]
        start = top + (list(map(fold, rows[top])) == list(map(fold, names)))
    else:
        used = set().union(*(_filled(rows[index]) for index in full))
        top = next((index for index in full if _names_most_of(rows[index], used)), full[0])
        names, start = list(rows[top]), top + 1
        if top and width - 1 not in used and len(_filled(rows[top - 1])) == width - 1 > 1:
            top -= 1  # the rows end in a separator, and the header does not
            names, start = [*rows[top], ""], top + 1
        _refuse_data_as_header(names, [rows[index] for index in full if index > top], source)
    skipped = sum(1 for row in rows[:top] if _filled(row))
    warnings = [f"Skipped {skipped} line(s) above the table in {source}."] if skipped else []
    return tidy_names(names, source), start, warnings


def tidy_names(names: Sequence[object], source: str) -> list[str]:
    """Column names as trimmed, distinct strings. A blank one is named after its place."""
    check_width(len(names), source)
    tidy = [str(name).strip() or f"column_{place}" for place, name in enumerate(names, 1)]
    if repeated := [name for name, count in Counter(tidy).items() if count > 1]:
        raise InputError(
            f"{source} has more than one column named {listed(repeated)}. Rename or remove the "
            "repeats; if the file has no header, name its columns with --names."
        )
    return tidy


def check_width(width: int, source: str) -> None:
    if width > MAX_COLUMNS:
        raise InputError(
            f"{source} has {width:,} columns, and the limit is {MAX_COLUMNS:,}. Remove some."
        )


def _filled(row: Row) -> set[int]:
    return {place for place, cell in enumerate(row) if cell.strip()}


def _names_most_of(row: Row, used: set[int]) -> bool:
    """Titles and rows of group names leave most cells blank; a saved index leaves the first."""
    filled = _filled(row)
    return 2 * len(filled) > len(used) or used - filled == {0}


def _is_number(cell: str) -> bool:
    return bool(re.fullmatch(r"\s*[+-]?[0-9.,]*[0-9]([eE][+-]?[0-9]+)?\s*", cell))


def _refuse_data_as_header(header: Row, body: Sequence[Row], source: str) -> None:
    """Numbers over every column of numbers are data, unless they count up as 0, 1, 2 do."""
    if not body:
        return
    over_numbers, recurs = [], []
    for name, cells in zip(header, zip(*body, strict=True), strict=True):
        known = [cell for cell in cells if cell.strip().lower() not in MISSING_WORDS]
        if known and name.strip().lower() not in MISSING_WORDS and all(map(_is_number, known)):
            over_numbers.append(name.strip())
        recurs.append(name in known)
    if over_numbers:
        counts_up = (
            len(over_numbers) > 1
            and all(name.isdecimal() for name in over_numbers)
            and all(int(b) - int(a) == 1 for a, b in pairwise(over_numbers))
            and not all(recurs)
        )
        is_data = all(map(_is_number, over_numbers)) and not counts_up
    else:
        is_data = all(recurs)
    if is_data:
        raise InputError(
            f"{source} seems to have no header: its first row looks like data. "
            f"Name its {len(header)} column(s), in order, with --names A,B,... "
            "(a first row that equals those names is taken as the header)."
        )
