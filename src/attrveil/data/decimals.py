"""Decimal commas and thousands marks, rewritten as plain numbers."""

import re
from collections.abc import Mapping, Sequence

import pyarrow as pa
import pyarrow.compute as pc

from attrveil.core.cells import MISSING_WORDS, NUMBER
from attrveil.core.errors import InputError

_SPACES = " '\u00a0\u202f\u2019"
_THOUSANDS = {".": f"[,{_SPACES}]", ",": f"[.{_SPACES}]"}
_WRITTEN_WITH = {
    mark: f"[+-]?(?:[1-9][0-9]{{0,2}}(?:{thousands}[0-9]{{3}})+|[0-9]*)"
    f"(?:[{mark}][0-9]*)?(?:[eE][+-]?[0-9]+)?"
    for mark, thousands in _THOUSANDS.items()
}


def decimal_marks(
    sample: Mapping[str, Sequence[str]], separator: str, given: str | None
) -> dict[str, str]:
    """The decimal mark of each column that needs rewriting; '?' where nothing tells.

    The file's first rows settle this once, so that a cell never depends on its chunk.
    """
    if given is not None:
        return dict.fromkeys(sample, given)
    digits = {
        name: {cell.strip() for cell in cells if re.search("[0-9]", cell)}
        for name, cells in sample.items()
    }
    texts = {  # columns of words have no decimal mark; empty ones may yet hold numbers
        name: cells
        for name, cells in digits.items()
        if cells or all(cell.strip().lower() in MISSING_WORDS for cell in sample[name])
    }
    possible = {
        name: {
            mark
            for mark, pattern in _WRITTEN_WITH.items()
            if all(re.fullmatch(pattern, cell) for cell in cells)
        }
        for name, cells in texts.items()
    }
    shown = {mark for marks in possible.values() if len(marks) == 1 for mark in marks}
    usual = next(iter(shown)) if len(shown) == 1 else "." if separator == "," else "?"
    decided = {}
    for name, marks in possible.items():
        plain = all(re.fullmatch(NUMBER, cell) for cell in texts[name])
        mark = next(iter(marks)) if len(marks) == 1 else usual
        # Only a file with semicolons makes 1.234 doubtful with no decimal comma in sight.
        needs_nothing = plain and (mark == "." or (mark == "?" and separator != ";"))
        if marks and not needs_nothing:
            whole = not any(re.search(f"[.,{_SPACES}]", cell) for cell in texts[name])
            if mark != "?" or not whole:
                decided[name] = mark
    return decided


def plain_numbers(cells: pa.ChunkedArray, mark: str, name: str) -> pa.ChunkedArray:
    """Rewrite the cells that are numbers under this decimal mark, and leave the others."""
    trimmed = pc.utf8_trim_whitespace(cells)
    if mark == "?":
        doubtful = trimmed.filter(pc.match_substring_regex(trimmed, "[0-9][.,][0-9]"))
        if len(doubtful):
            raise InputError(
                f"Column '{name}' holds '{doubtful[0]}', whose mark could be decimal or could "
                "separate thousands. Say which mark is decimal: --decimal . or --decimal ,"
            )
        mark = "."
    is_number = pc.match_substring_regex(trimmed, f"^{_WRITTEN_WITH[mark]}$")
    digits = pc.replace_substring_regex(trimmed, _THOUSANDS[mark], "")
    return pc.if_else(is_number, pc.replace_substring(digits, ",", "."), cells)
