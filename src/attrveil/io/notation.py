"""Decimal commas, thousands marks, currencies, percentages and brackets, as plain numbers."""

import re
import unicodedata
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import pyarrow as pa
import pyarrow.compute as pc

from attrveil.core.cells import ACCOUNTING_NEGATIVE, NUMBER, is_missing_word
from attrveil.core.errors import InputError

_SPACES = " '\u00a0\u202f\u2019"
_THOUSANDS = {".": f"[,{_SPACES}]", ",": f"[.{_SPACES}]"}
_WRITTEN_WITH = {
    mark: f"[+-]?(?:[1-9][0-9]{{0,2}}(?:{thousands}[0-9]{{3}})+|[0-9]*)"
    f"(?:[{mark}][0-9]*)?(?:[eE][+-]?[0-9]+)?"
    for mark, thousands in _THOUSANDS.items()
}


@dataclass(frozen=True)
class Notation:
    mark: str  # the decimal mark; '?' where nothing tells
    unit: str  # a currency sign, '%' or nothing


def find_notations(
    sample: Mapping[str, Sequence[str]],
    separator: str,
    given_mark: str | None,
    earlier_mark: str | None = None,
) -> tuple[dict[str, Notation], str | None]:
    """The notation of each column that needs rewriting, and the file's decimal mark.

    The file's first rows settle this once, so that a cell never depends on its chunk. The file's
    mark is None if nothing shows it, and '?' if columns differ. As `earlier_mark` it settles the
    doubtful numbers of a later file.
    """
    units = {name: unit for name, cells in sample.items() if (unit := _sole_unit(cells))}
    bare = {
        name: _bare(pa.array(cells, pa.string()), units.get(name, "")).to_pylist()
        for name, cells in sample.items()
        if name in units or re.search(r"[0-9]\s*[)-]\s*$", "\n".join(cells), re.MULTILINE)
    }
    marks, file_mark = (
        (dict.fromkeys(sample, given_mark), given_mark)
        if given_mark
        else _decimal_marks({**sample, **bare}, separator, earlier_mark)
    )
    notations = {
        name: Notation(marks.get(name, "."), units.get(name, "")) for name in marks | units
    }
    return notations, file_mark


def _sole_unit(cells: Sequence[str]) -> str:
    """The one sign beside every number of a column. A sign that varies may carry a secret."""
    signs = {
        sign for sign in set("".join(cells)) if sign == "%" or unicodedata.category(sign) == "Sc"
    }
    if len(signs) != 1:
        return ""
    (unit,) = signs
    if any(unit not in cell and re.search("[0-9]", cell) for cell in cells):
        return ""
    bare = _bare(pa.array(cells), unit).to_pylist()
    numbers = [cell for cell in bare if re.search("[0-9]", cell)]
    is_number = re.compile("|".join(_WRITTEN_WITH.values())).fullmatch
    return unit if numbers and all(map(is_number, numbers)) else ""


def _bare(cells: pa.Array, unit: str) -> pa.Array:
    """Without the unit, and with a minus sign in place of an accountant's brackets."""
    cells = pc.utf8_trim_whitespace(cells)
    if unit:
        gap = "[ \u00a0\u202f]*"
        for pattern, rewritten in (
            (f"^[{unit}]{gap}-$|^-{gap}[{unit}]$", "0"),  # zero, in a sheet's accounting format
            (f"^([(+-]?)[{unit}]{gap}([0-9.,(+-])", r"\1\2"),
            (f"([0-9)-]){gap}[{unit}](\\)?)$", r"\1\2"),
        ):
            cells = pc.replace_substring_regex(cells, pattern, rewritten)
    return pc.replace_substring_regex(cells, ACCOUNTING_NEGATIVE, r"-\1\2")


def _decimal_marks(
    sample: Mapping[str, Sequence[str]], separator: str, earlier: str | None
) -> tuple[dict[str, str], str | None]:
    digits = {
        name: {cell.strip() for cell in cells if re.search("[0-9]", cell)}
        for name, cells in sample.items()
    }
    texts = {  # columns of words have no decimal mark; empty ones may yet hold numbers
        name: cells
        for name, cells in digits.items()
        if cells or all(map(is_missing_word, sample[name]))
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
    known = shown | ({earlier} if earlier else set())
    file_mark = "?" if len(known) > 1 else next(iter(known), None)
    usual = file_mark or "?"
    if usual == "?" and separator == "," and (not earlier or len(shown) > 1):
        usual = "."
    decided = {}
    for name, marks in possible.items():
        plain = all(re.fullmatch(NUMBER, cell) for cell in texts[name])
        mark = next(iter(marks)) if len(marks) == 1 else usual
        # With no decimal comma in sight, 1.234 is doubtful only among semicolons or in a sheet.
        needs_nothing = plain and (mark == "." or (mark == "?" and separator not in (";", "")))
        if marks and not needs_nothing:
            whole = not any(re.search(f"[.,{_SPACES}]", cell) for cell in texts[name])
            if mark != "?" or not whole:
                decided[name] = mark
    return decided, file_mark


def plain_numbers(cells: pa.ChunkedArray, notation: Notation, name: str) -> pa.ChunkedArray:
    """Rewrite the cells that are numbers in this notation, and leave the others."""
    mark, unit = notation.mark, notation.unit
    trimmed = _bare(cells, unit)
    if mark == "?":
        doubtful = trimmed.filter(pc.match_substring_regex(trimmed, "[0-9][.,][0-9]"))
        if len(doubtful):
            raise InputError(
                f"Column '{name}' holds '{doubtful[0]}', whose mark could be decimal or could "
                "separate thousands. Say which mark is decimal: --decimal . or --decimal ,"
            )
        mark = "."
    is_number = pc.match_substring_regex(trimmed, f"^{_WRITTEN_WITH[mark]}$")
    if unit:
        _require_unit(cells.filter(is_number), unit, name)
    digits = pc.replace_substring_regex(trimmed, _THOUSANDS[mark], "")
    plain = pc.replace_substring(digits, ",", ".")
    if unit == "%":  # 45% is 0.45, which is what the workbook behind such a file holds
        plain = pc.replace_substring_regex(plain, "([0-9])$", r"\1e-2")
    return pc.if_else(is_number, plain, cells)


def _require_unit(numbers: pa.ChunkedArray, unit: str, name: str) -> None:
    unsigned = numbers.filter(pc.match_substring_regex(numbers, f"^[^{unit}]*[0-9][^{unit}]*$"))
    if len(unsigned):
        raise InputError(
            f"In column '{name}' the first numbers carry {unit}, but {unsigned[0]} does not. "
            "Write them all in one way."
        )
