"""How the lines of a text file divide into cells."""

import csv
import re
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from itertools import islice, pairwise
from operator import length_hint

import numpy as np

from attrveil.core.errors import InputError
from attrveil.data.formats.header import HEAD_ROWS, usual_width
from attrveil.data.formats.request import Request
from attrveil.data.options import as_names

SEPARATORS = ("\t", ";", "|", ",")  # the comma loses ties, because it may be a decimal mark
MAX_ROW_CHARACTERS = 1 << 20
_SPELT_OUT = {"\\t": "\t", "tab": "\t", "space": " "}


@dataclass(frozen=True)
class Dialect:
    separator: str
    skips_spaces: bool = False  # after a separator; so a run of spaces is one separator
    gaps: tuple[tuple[int, int], ...] = ()  # between the columns of aligned text

    @property
    def is_plain(self) -> bool:
        return self == Dialect(self.separator)

    def rows(self, lines: Iterable[str]) -> Iterator[list[str]]:
        """Each row is yielded before the line after it is asked for."""
        if self.gaps:
            return map(self._cut, lines)
        if self.separator == " " and self.skips_spaces:
            lines = (line.expandtabs(1).strip() + "\n" for line in lines)
        csv.field_size_limit(max(csv.field_size_limit(), MAX_ROW_CHARACTERS))
        return csv.reader(lines, delimiter=self.separator, skipinitialspace=self.skips_spaces)

    def first_rows(self, lines: Sequence[str]) -> tuple[list[list[str]], list[int]]:
        """The first rows, and how many lines had been read after each."""
        source = iter(lines)
        rows, line_after = [], []
        for row in islice(self.rows(source), HEAD_ROWS):
            rows.append(row)
            line_after.append(len(lines) - length_hint(source))
        return rows, line_after

    def _cut(self, line: str) -> list[str]:
        if not line.strip() or any(line[start:end].strip() for start, end in self.gaps):
            return [line]
        edges = [0, *(start for start, _ in self.gaps), len(line)]
        return [line[start:end].strip() for start, end in pairwise(edges)]


def find_dialect(lines: Sequence[str], request: Request) -> Dialect:
    """The dialect that shows the wanted columns, or else the one that gives even rows."""
    given, names = _given_separator(request), as_names(request.options.get("names"))
    text = "".join(lines)

    def rank(dialect: Dialect) -> tuple[int, bool, float]:
        rows = dialect.first_rows(lines)[0]
        width, share = usual_width(rows)
        if names:
            named = int(width == len(names))
        else:
            fitting = (row for row in rows[:30] if abs(len(row) - width) <= (width > 2))
            named = max(map(request.count_wanted, fitting), default=0)
        if dialect.gaps:  # its rows are even by construction, so evenly spaced ones go first
            share -= 1e-6
        return named, width > 1, share if width > 1 else dialect.separator == ","

    earlier = request.earlier.get("separator", "")
    separators = [given] if given else dict.fromkeys([*SEPARATORS, *earlier.strip(" ")])
    marked = max((Dialect(each, skips_spaces=f'{each} "' in text) for each in separators), key=rank)
    named, has_columns, share = rank(marked)
    if given != " " and (given or named or (has_columns and share > 0.9 and not request.wanted)):
        return marked
    single, runs = Dialect(" "), Dialect(" ", skips_spaces=True)
    widths = [usual_width(each.first_rows(lines)[0])[0] for each in (single, runs)]
    tied_first = [single, runs] if widths[0] == widths[1] else [runs, single]
    spaced = max([*tied_first, *_aligned(lines)], key=rank)
    if given or rank(spaced)[0]:
        return spaced
    # One word above rows of two or three is one column, of names or the like.
    is_table = len(text.lstrip().partition("\n")[0].split()) > 1 or widths[1] > 3
    is_better = rank(spaced)[1:] > (True, 0.9) and not (has_columns and share > 0.9)
    return spaced if is_table and is_better else marked


def _given_separator(request: Request) -> str | None:
    if (given := request.options.get("separator")) is None:
        return None
    given = _SPELT_OUT.get(given, given)
    if len(given.encode()) != 1 or given in '"\r\n':
        raise InputError(
            f"--separator must be one ASCII character, 'tab' or 'space', not {given!r}."
        )
    return given


def _aligned(lines: Sequence[str]) -> list[Dialect]:
    """Columns that are told by their place on the line, so that cells may hold spaces."""
    lines = [line.rstrip().replace("\u00a0", " ") for line in lines]
    after_title = max((at + 1 for at, line in enumerate(lines[:10]) if not line), default=0)
    lines = list(filter(None, lines[after_title:])) or list(filter(None, lines))
    if 2 * sum("  " in line for line in lines) <= len(lines):
        return []
    used = np.zeros(max(map(len, lines)), dtype=bool)
    for line in lines:
        used[: len(line)] |= np.frombuffer(line.encode("utf-32-le"), np.uint32) != ord(" ")
    spans = [found.span() for found in re.finditer(rb"\x01+", used.tobytes())]
    every_gap = [(left[1], right[0]) for left, right in pairwise(spans)]
    gaps, is_flush_right = list(every_gap), len(set(map(len, lines))) == 1
    for at, (start, end) in enumerate(spans):
        heading, *cells = (line[start:end].strip() for line in lines)
        is_index = at == 0 and "".join(cells).isdecimal()
        if is_index or (heading and any(cells)):
            continue
        # It belongs to a neighbour one space away: a date and its time, or a name of two words.
        beside = every_gap[max(0, at - 1) : at + 1]
        if narrow := [gap for gap in beside if gap[1] - gap[0] == 1 and gap in gaps]:
            gaps.remove(narrow[-1] if is_flush_right else narrow[0])
    # One line out of step closes a gap. It must be reported, and not merge two columns.
    words = usual_width([line.split() for line in lines[:HEAD_ROWS]])[0]
    if not gaps or len(lines[0].split()) == words > len(gaps) + 1:
        return []
    return [Dialect(" ", gaps=tuple(gaps))]
