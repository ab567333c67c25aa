"""CSV and its relatives, read as text so that no cell depends on its neighbours."""

import csv
import io
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import chain
from typing import IO

import charset_normalizer
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv

from attrveil.core.cells import is_missing_word
from attrveil.core.errors import InputError
from attrveil.data.formats.dialect import MAX_ROW_CHARACTERS, Dialect, find_dialect
from attrveil.data.formats.file import File
from attrveil.data.formats.grid_table import grid_table
from attrveil.data.formats.header import find_header, holds_numbers
from attrveil.data.formats.request import Request
from attrveil.data.tables import Batches, Table

HEAD_BYTES = 1 << 20
BLOCK_CHARACTERS = 1 << 20


@dataclass(frozen=True)
class Head:
    """The start of a text file."""

    lines: list[str]
    encoding: str
    warnings: list[str]


@dataclass(frozen=True)
class DelimitedRows:
    """The rows of a text file whose layout has been settled."""

    file: File
    encoding: str
    dialect: Dialect
    lines_above: int
    numeric: Sequence[bool]  # for each column, whether its first cells are numbers

    def __call__(self, notes: list[str]) -> Iterator[pa.Table]:
        try:
            with io.TextIOWrapper(self.file.open(), self.encoding, newline="") as text:
                for _ in range(self.lines_above):
                    text.readline()
                done, quotes = self.lines_above, _QuoteCheck(self, notes)
                while block := self._next_block(text):
                    if (batch := self._parse_quickly(block)) is not None:
                        done += len(batch)
                    else:
                        batch, done = self._parse(block, text, done, quotes)
                    yield batch
        except UnicodeError as error:
            raise _wrong_encoding(self.file, self.encoding) from error

    def _next_block(self, text: IO[str]) -> str:
        block, rest = text.read(BLOCK_CHARACTERS), text.readline(MAX_ROW_CHARACTERS)
        if len(rest) == MAX_ROW_CHARACTERS:
            raise _long_row(self.file)
        return block + rest

    def _parse_quickly(self, block: str) -> pa.Table | None:
        """Arrow is several times as fast, and is trusted where every line is exactly one row."""
        if not self.dialect.is_plain:
            return None
        block = block if block.endswith("\n") else block + "\n"
        names, raw = list(map(str, range(len(self.numeric)))), block.encode()
        try:
            batch = pyarrow.csv.read_csv(
                pa.BufferReader(pa.py_buffer(raw)),
                pyarrow.csv.ReadOptions(
                    column_names=names, block_size=len(raw) + 1, use_threads=False
                ),
                pyarrow.csv.ParseOptions(delimiter=self.dialect.separator, newlines_in_values=True),
                pyarrow.csv.ConvertOptions(column_types=dict.fromkeys(names, pa.string())),
            )
        except pa.ArrowInvalid:
            return None
        is_even = len(batch) == block.count("\n") and "\n" not in batch.columns[-1][-1].as_py()
        return batch if is_even else None

    def _parse(
        self, block: str, rest: IO[str], done: int, quotes: "_QuoteCheck"
    ) -> tuple[pa.Table, int]:
        """The block's rows, the last of which may go on in `rest`, and the lines read so far."""
        lines, width = io.StringIO(block, newline="").readlines(), len(self.numeric)
        end, rows = done + len(lines), []
        taken: list[str] = []  # the lines of the row being read

        def feed() -> Iterator[str]:
            for line in chain(lines, rest):
                taken.append(line)
                yield line
            raise quotes.error(done + 1)  # more was asked for, so a quote is still open

        try:
            for row in self.dialect.rows(feed()):
                if len(taken) > 1:
                    quotes.check(taken, len(row), done + 1)
                rows.append(row if len(row) == width else self._as_empty(row, done + 1))
                done += len(taken)
                taken.clear()
                if done >= end:
                    break
        except csv.Error as error:
            raise (quotes.error(done + 1) if len(taken) > 1 else _long_row(self.file)) from error
        columns = [pa.array(cells, pa.string()) for cells in zip(*rows, strict=True)]
        return pa.table(columns, names=list(map(str, range(width)))), done

    def _as_empty(self, row: list[str], line: int) -> Sequence[str | None]:
        width = len(self.numeric)
        if not any(map(str.strip, row)):
            return [None if len(row) <= 1 < width else ""] * width
        if self.dialect.gaps:
            raise InputError(
                f"Line {line:,} of {self.file.path} does not keep to the columns of the lines "
                "above. Align it, or save the table as CSV."
            )
        raise InputError(
            f"Line {line:,} of {self.file.path} has {len(row)} cell(s), but the table has "
            f"{width} columns. Mend or remove that line; a cell that holds the separator needs "
            "quotes around it."
        )


@dataclass
class _QuoteCheck:
    """A stray quote makes one cell of the rows after it, and parsers do not object."""

    rows: DelimitedRows
    notes: list[str]
    holds_prose: bool = False  # some cell has line breaks by right
    noted: bool = False

    def check(self, lines: list[str], n_cells: int, number: int) -> None:
        """`lines` were read as one row."""
        numeric, separator = self.rows.numeric, self.rows.dialect.separator
        if n_cells != len(numeric):
            raise self.error(number)
        first, *later = (self._split(line) for line in lines if line.strip())
        like_rows = sum(map(self._is_like_a_row, later))
        if len(first) < len(numeric) or 2 * like_rows < len(later):
            self.holds_prose = True
        elif (any(numeric) or separator not in ", ") and not self.holds_prose:
            raise self.error(number)
        elif not self.noted:  # sentences have commas too
            self.noted = True
            self.notes.append(
                f"Lines {number:,} to {number + len(lines) - 1:,} of {self.rows.file.path.name} "
                "are read as one row, because a quote joins them. If it is a stray one, remove it."
            )

    def error(self, line: int) -> InputError:
        return InputError(
            f"A quote on line {line:,} of {self.rows.file.path} is not closed on that line, so "
            "later rows would be lost. Remove it, or save the table as Parquet."
        )

    def _split(self, line: str) -> list[str]:
        return next(self.rows.dialect.rows([line.replace('"', "").rstrip("\\\r\n")]), [])

    def _is_like_a_row(self, cells: list[str]) -> bool:
        return len(cells) == len(self.rows.numeric) and all(
            holds_numbers([cell]) or is_missing_word(cell) or not numeric
            for cell, numeric in zip(cells, self.rows.numeric, strict=True)
        )


def open_delimited(file: File, request: Request) -> Table:
    head = read_head(file, request)
    dialect = find_dialect(head.lines, request)
    rows, line_after = dialect.first_rows(head.lines)
    header = find_header(rows, request, file.path.name, dialect.separator)
    numeric = [
        holds_numbers([row[at] for row in header.body[:30]]) for at in range(len(header.names))
    ]
    above = line_after[header.start - 1] if header.start else 0
    batches = DelimitedRows(file, head.encoding, dialect, above, numeric)
    table = grid_table(file.path.name, header, header.sample(), batches, request, dialect.separator)
    last = header.names[-1]
    is_spare = last == f"column_{len(numeric)}" and not request.count_wanted([last])
    if is_spare and len(numeric) > 1 and not any(row[-1].strip() for row in header.body):
        table = _without_last_column(table, batches)  # each line ends in a separator
    reading = {**table.reading, "separator": dialect.separator}
    if request.options.get("encoding"):
        reading["encoding"] = head.encoding
    return replace(table, reading=reading, warnings=[*table.warnings, *head.warnings])


def _without_last_column(table: Table, batches: Batches) -> Table:
    def checked(notes: list[str]) -> Iterator[pa.Table]:
        for batch in batches(notes):
            if pc.any(pc.match_substring_regex(batch.columns[-1], r"\S")).as_py():
                raise InputError(
                    f"The lines of {table.name} end in a separator, but a later one has a value "
                    "after it. Mend that line, or name the last column in the header."
                )
            yield batch

    columns = table.columns[:-1]
    return replace(table, columns=columns, rows=checked, places=range(len(columns)))


def read_head(file: File, request: Request) -> Head:
    with file.open() as stream:
        raw = stream.read(HEAD_BYTES)
    cut_short = len(raw) == HEAD_BYTES
    while cut_short and raw[-1:] >= b"\x80":
        raw = raw[:-2]  # not in the middle of a character, be it UTF-8 or UTF-16
    given = request.options.get("encoding")
    encoding = given or _encoding(raw, request.earlier.get("encoding", "cp1252"))
    try:
        text = raw.decode(encoding)
    except (UnicodeError, LookupError) as error:
        raise _wrong_encoding(file, encoding) from error
    lines = io.StringIO(text.removeprefix("\ufeff"), newline="").readlines()
    if cut_short and len(lines) > 1:
        lines.pop()
    warning = f"{file.path.name} was read as Windows-1252. If that is wrong, pass --encoding."
    is_guess = encoding == "cp1252" and not given and "encoding" not in request.earlier
    encoding = "utf_8_sig" if text.startswith("\ufeff") and raw.startswith(b"\xef") else encoding
    return Head(lines, encoding, [warning] if is_guess else [])


def _encoding(raw: bytes, code_page: str) -> str:
    # With its scoring of how text looks switched off, the library takes the first encoding that
    # decodes. With it on, 5% of our UTF-8 samples were misread.
    match = charset_normalizer.from_bytes(
        raw,
        steps=1,
        chunk_size=1,
        threshold=float("inf"),
        cp_isolation=["utf_8", "utf_16", "utf_32", code_page],
        preemptive_behaviour=False,
    ).best()
    return match.encoding if match else "utf_8"


def _wrong_encoding(file: File, encoding: str) -> InputError:
    return InputError(
        f"{file.path} is not {encoding.replace('utf_', 'UTF-')} text. If it is a table, name its "
        "encoding with --encoding (such as cp1252 or shift_jis), or save it as UTF-8."
    )


def _long_row(file: File) -> InputError:
    return InputError(
        f"{file.path} has a row of over {MAX_ROW_CHARACTERS >> 20} MB. Mend that row, or save "
        "the table as Parquet."
    )
