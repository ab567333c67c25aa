"""CSV and its relatives, read as text so that no cell depends on its neighbours."""

import codecs
import csv
import io
import re
import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from itertools import islice
from pathlib import Path
from tempfile import TemporaryDirectory

import charset_normalizer
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv

from attrveil.core.errors import InputError
from attrveil.data.header import find_header, usual_width
from attrveil.data.notation import Notation, find_notations
from attrveil.data.options import SourceOptions, as_names

SEPARATORS = ("\t", ";", "|", ",")  # the comma loses ties, because it may be a decimal mark
HEAD_BYTES = 1 << 20
HEAD_ROWS = 300
BLOCK_BYTES = 1 << 20
_COMPRESSIONS = {".gz": "gzip", ".bz2": "bz2", ".zst": "zstd"}


@dataclass(frozen=True)
class DelimitedFile:
    """A text file whose layout has been settled from its first rows."""

    path: Path
    encoding: str
    separator: str
    preamble: str  # everything before the first row of data
    columns: list[str]
    notations: dict[str, Notation]
    warnings: list[str]

    def batches(self) -> Iterator[pa.RecordBatch]:
        ragged: list[pyarrow.csv.InvalidRow] = []

        def on_ragged_row(row: pyarrow.csv.InvalidRow) -> str:
            if not row.text.replace(self.separator, "").strip():
                return "skip"
            ragged.append(row)
            return "error"

        try:
            with _as_utf8(self.path, self.encoding) as path:
                stream = _open(path)  # Arrow closes it, once its thread has stopped reading ahead
                stream.read(len(self.preamble.encode()))
                for batch in pyarrow.csv.open_csv(
                    stream,
                    pyarrow.csv.ReadOptions(
                        column_names=self.columns, block_size=BLOCK_BYTES, use_threads=False
                    ),
                    pyarrow.csv.ParseOptions(
                        delimiter=self.separator,
                        newlines_in_values=True,
                        invalid_row_handler=on_ragged_row,
                    ),
                    pyarrow.csv.ConvertOptions(
                        column_types=dict.fromkeys(self.columns, pa.string())
                    ),
                ):
                    self._refuse_swallowed_rows(batch)
                    yield batch
        except (pa.ArrowInvalid, UnicodeError) as error:
            if "Empty CSV" not in str(error):
                raise InputError(self._explain(error, ragged)) from error

    def _refuse_swallowed_rows(self, batch: pa.RecordBatch) -> None:
        """A stray quote makes one cell of the rows after it, and the parser does not object.

        Prose has line breaks and commas too, so with commas only the file's last cell tells.
        """
        row = f"(?:.*{re.escape(self.separator)}){{{min(len(self.columns) - 1, 50)}}}.*"
        pattern, suspects = rf"\n{row}\s*\n$", [batch.columns[-1][-1:]]
        if self.separator == "\t":
            pattern, suspects = r"(?s)\t.*\n|\n.*\t", batch.columns
        for cells in suspects:
            if len(swallowing := cells.filter(pc.match_substring_regex(cells, pattern))):
                raise InputError(
                    f"In {self.path}, the quote before {str(swallowing[0])[:30]!r} is not closed, "
                    "so later rows would be lost. Remove it, or save the table with full quoting."
                )

    def _explain(self, error: Exception, ragged: list[pyarrow.csv.InvalidRow]) -> str:
        if ragged:
            return (
                f"Data row {ragged[0].number} of {self.path} has {ragged[0].actual_columns} "
                f"cell(s), but the table has {len(self.columns)} columns. Mend or remove that "
                "row; a cell that holds the separator needs quotes around it."
            )
        if isinstance(error, UnicodeError) or "UTF8" in str(error):
            return _wrong_encoding(self.path, self.encoding)
        return (
            f"{self.path} has a row of over {BLOCK_BYTES >> 20} MB or a quote that is never "
            "closed. Mend that row, or save the table as Parquet."
        )


def open_delimited(path: Path, options: SourceOptions) -> DelimitedFile:
    with _open(path) as stream:
        head = stream.read(HEAD_BYTES)
    cut_short = len(head) == HEAD_BYTES
    if cut_short:
        head = head.rstrip(bytes(range(128, 256)))  # not in the middle of a character
    encoding = options.get("encoding") or _guess_encoding(head, path)
    try:
        text = head.decode(encoding)
    except (UnicodeError, LookupError) as error:
        raise InputError(_wrong_encoding(path, encoding)) from error
    mark = "\ufeff" if text.startswith("\ufeff") else ""
    lines = io.StringIO(text.removeprefix(mark), newline="").readlines()
    if cut_short and len(lines) > 1:
        lines.pop()
    separator = _separator(lines, options.get("separator"))
    rows, line_after = _first_rows(lines, separator)
    columns, start, warnings = find_header(rows, as_names(options.get("names")), str(path))
    if options.get("encoding") is None and encoding == "cp1252":
        warnings.append(f"{path} was read as Windows-1252. If that is wrong, pass --encoding.")
    body = [row for row in rows[start:] if len(row) == len(columns)]
    sample = {name: [row[place] for row in body] for place, name in enumerate(columns)}
    notations = find_notations(sample, separator, options.get("decimal"))
    preamble = mark + "".join(lines[: line_after[start - 1] if start else 0])
    return DelimitedFile(path, encoding, separator, preamble, columns, notations, warnings)


def _open(path: Path) -> pa.NativeFile:
    return pa.input_stream(path, compression=_COMPRESSIONS.get(path.suffix.lower()))


@contextmanager
def _as_utf8(path: Path, encoding: str) -> Iterator[Path]:
    """The file, or a private copy in UTF-8.

    Decoding on the fly would run Python on Arrow's read-ahead thread, which hangs or aborts a
    program that exits before the file's end.
    """
    if codecs.lookup(encoding).name == "utf-8":
        yield path
        return
    with TemporaryDirectory(prefix="attrveil-", ignore_cleanup_errors=True) as folder:
        copy = Path(folder) / "table.csv"
        with (
            io.TextIOWrapper(_open(path), encoding, newline="") as text,
            copy.open("w", encoding="utf-8", newline="") as file,
        ):
            shutil.copyfileobj(text, file)
        yield copy


def _guess_encoding(head: bytes, path: Path) -> str:
    # The library sometimes ranks a code page above valid UTF-8, and among all code pages a few
    # accents give different guesses for two files from one source.
    if head.decode(errors="ignore").encode() == head:
        return "utf_8"
    guess = charset_normalizer.from_bytes(head, cp_isolation=["utf_16", "cp1252"]).best()
    if guess is None:
        raise InputError(_wrong_encoding(path, "UTF-8, UTF-16 or Windows-1252"))
    return guess.encoding


def _wrong_encoding(path: Path, encoding: str) -> str:
    return (
        f"{path} is not {encoding} text. If it is a table, name its encoding with --encoding "
        "(such as cp1252 or shift_jis), or save it as UTF-8."
    )


def _separator(lines: list[str], given: str | None) -> str:
    if given is not None:
        given = "\t" if given in ("\\t", "tab") else given
        if len(given.encode()) != 1 or given in '"\r\n':
            raise InputError(f"--separator must be one ASCII character or 'tab', not {given!r}.")
        return given

    def regularity(separator: str) -> tuple[bool, float]:
        width, share = usual_width(_first_rows(lines, separator)[0])
        return width > 1, share if width > 1 else separator == ","

    return max(SEPARATORS, key=regularity)


def _first_rows(lines: list[str], separator: str) -> tuple[list[list[str]], list[int]]:
    """The first rows, and how many lines had been read after each."""
    reader = csv.reader(lines, delimiter=separator, skipinitialspace=True)
    rows, line_after = [], []
    try:
        for row in islice(reader, HEAD_ROWS):
            rows.append(row)
            line_after.append(reader.line_num)
    except csv.Error:
        pass  # a cell too long for the csv module; the rows before it are sample enough
    return rows, line_after
