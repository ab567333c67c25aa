"""One way to read every kind of table, whole or in chunks."""

import os
import zipfile
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

from attrveil.core.column_names import find_column
from attrveil.core.errors import InputError, unknown_name
from attrveil.data.delimited import HEAD_ROWS, open_delimited
from attrveil.data.header import find_header, tidy_names
from attrveil.data.notation import Notation, find_notations, plain_numbers
from attrveil.data.options import SourceOptions, as_names

CHUNK_ROWS = 32_768
CHUNK_CELLS = 2_000_000
_NOT_TABLES = {
    ".npy": "an array, with no labels. Give the table of labels, and the array with --features",
    ".xls": "in the old Excel format. Save it as .xlsx or CSV",
    ".zip": "an archive. Unpack it first",
    **dict.fromkeys(
        (".json", ".jsonl", ".pkl", ".pickle", ".pt", ".npz", ".ods", ".feather"),
        "not a kind of table that attrveil reads. Save it as CSV, Parquet or .xlsx",
    ),
}


@dataclass(frozen=True, eq=False)
class Table:
    """A table whose columns are known. Its cells come as written; `plain` mends number marks."""

    name: str
    columns: list[str]
    rows: pd.DataFrame | Callable[[], Iterator[pa.RecordBatch]]
    skips_empty_rows: bool = False
    notations: Mapping[str, Notation] = field(default_factory=dict)
    warnings: Sequence[str] = ()

    def find(self, name: str) -> str:
        try:
            return find_column(name, self.columns)
        except InputError as error:  # how the file was read may be the cause
            raise InputError(" ".join([str(error), *self.warnings])) from None

    def read(self) -> pd.DataFrame:
        if isinstance(self.rows, pd.DataFrame):
            frame = self.rows
        else:
            batches = list(self._batches(self.rows))
            frame = self._frame(batches, self.columns) if batches else pd.DataFrame()
        if len(frame) == 0:
            raise InputError(f"{self.name} has no rows of data. Export the table again.")
        return frame

    def chunks(self, columns: Sequence[str]) -> Iterator[pd.DataFrame]:
        size = _chunk_rows(len(self.columns))
        if isinstance(self.rows, pd.DataFrame):
            for start in range(0, len(self.rows), size):
                yield self.rows.iloc[start : start + size][list(columns)].reset_index(drop=True)
            return
        pending: list[pa.RecordBatch] = []
        for batch in self._batches(self.rows):
            pending.append(batch)
            if sum(map(len, pending)) >= size or len(pending) == 16:
                yield self._frame(pending, columns)
                pending = []
        if pending:
            yield self._frame(pending, columns)

    def plain(self, frame: pd.DataFrame, columns: Sequence[str]) -> pd.DataFrame:
        """These columns, with their numbers in plain notation."""
        frame = frame[list(columns)].copy(deep=False)
        for name in columns:
            if name in self.notations:
                cells = plain_numbers(pa.array(frame[name]), self.notations[name], name)
                frame[name] = pd.arrays.ArrowExtensionArray(cells)
        return frame

    def aligned_with(self, n_rows: int, what: str) -> "Table":
        """This table, once it is known to have `n_rows` rows, if need be with its empty ones."""
        count = self._count()
        if count == n_rows:
            return self
        with_empty_rows = replace(self, skips_empty_rows=False)
        if self.skips_empty_rows and with_empty_rows._count() == n_rows:
            return with_empty_rows
        raise InputError(
            f"The rows do not align: {self.name} has {count:,} rows, but the {what} have "
            f"{n_rows:,}. Give one row of {what} for each row of the table, in the same order."
        )

    def _count(self) -> int:
        if isinstance(self.rows, pd.DataFrame):
            return len(self.rows)
        return sum(map(len, self._batches(self.rows)))

    def _batches(self, read: Callable[[], Iterator[pa.RecordBatch]]) -> Iterator[pa.RecordBatch]:
        with _reading(self.name):
            for batch in read():
                rows = _without_empty_rows(batch) if self.skips_empty_rows else batch
                if len(rows):
                    yield rows

    def _frame(self, batches: list[pa.RecordBatch], columns: Sequence[str]) -> pd.DataFrame:
        table = pa.Table.from_batches(batches).rename_columns(self.columns).select(list(columns))
        # Arrow's types stay the same in every chunk; NumPy's would change with a missing cell.
        frame = table.to_pandas(types_mapper=pd.ArrowDtype, ignore_metadata=True, use_threads=False)
        return frame if columns else pd.DataFrame(index=range(table.num_rows))


def open_table(data: Any, options: SourceOptions) -> Table:
    if not isinstance(data, str | os.PathLike):
        frame = _as_frame(data)
        columns = tidy_names(list(frame.columns), "The table")
        return Table("the table", columns, frame.set_axis(columns, axis=1).reset_index(drop=True))
    path = Path(data)
    suffix = path.suffix.lower()
    if not path.exists():
        raise InputError(f"{path} does not exist. Check the path.")
    if not path.is_file():
        raise InputError(f"{path} is not an ordinary file. Save the table to a file, and name it.")
    if suffix in _NOT_TABLES:
        raise InputError(f"{path} is {_NOT_TABLES[suffix]}.")
    with _reading(str(path)):
        if suffix in (".parquet", ".pq"):
            return _open_parquet(path)
        if suffix in (".xlsx", ".xlsm"):
            return _open_workbook(path, options)
        file = open_delimited(path, options)
    return Table(str(path), file.columns, file.batches, True, file.notations, file.warnings)


def _as_frame(data: Any) -> pd.DataFrame:
    data = data.to_pandas(use_pyarrow_extension_array=True) if _is_polars(data) else data
    if isinstance(data, pd.DataFrame | pd.Series):
        return pd.DataFrame(data)
    if not isinstance(data, Mapping):
        raise InputError(
            f"The data must be a path, a DataFrame or a mapping of columns, not a "
            f"{type(data).__name__}. Pass an array as features=, with its labels as the data."
        )
    columns = {}
    for name, values in data.items():
        values = values.detach().cpu().numpy() if hasattr(values, "detach") else values
        try:
            columns[name] = pd.Series(values).reset_index(drop=True)
        except ValueError as error:
            raise InputError(
                f"Column '{name}' must have one value a row. Pass vectors as features=."
            ) from error
    if len({len(column) for column in columns.values()}) > 1:
        lengths = ", ".join(f"'{name}' has {len(column):,}" for name, column in columns.items())
        raise InputError(f"The rows do not align: {lengths}. Give columns of equal length.")
    return pd.DataFrame(columns)


def _is_polars(data: Any) -> bool:
    return type(data).__module__.startswith("polars") and hasattr(data, "to_pandas")


def _open_parquet(path: Path) -> Table:
    stored = [name for name in pq.read_schema(path).names if not name.startswith("__index_level_")]

    def batches() -> Iterator[pa.RecordBatch]:
        with pq.ParquetFile(path, buffer_size=1 << 16, pre_buffer=False) as file:
            yield from file.iter_batches(
                _chunk_rows(len(stored)), columns=stored, use_threads=False
            )

    return Table(str(path), tidy_names(stored, str(path)), batches)


def _open_workbook(path: Path, options: SourceOptions) -> Table:
    with pd.ExcelFile(path, engine="openpyxl") as book:
        sheets, wanted = book.sheet_names, options.get("sheet")
        if wanted is not None and wanted not in sheets:
            raise unknown_name("sheet", wanted, sheets)
        sheet = sheets[0] if wanted is None else wanted
        cells = pd.read_excel(book, sheet, header=None, dtype=object, na_filter=False).fillna("")
    name = f"{path} (sheet '{sheet}'; --sheet picks another)" if len(sheets) > 1 else str(path)
    texts = [[str(cell) for cell in column] for _, column in cells.items()]
    head = list(zip(*(column[:HEAD_ROWS] for column in texts), strict=True))
    columns, start, warnings = find_header(head, as_names(options.get("names")), name)
    if len(sheets) > 1 and wanted is None:
        warnings.append(f"Only the first of {len(sheets)} sheets was read: {name}.")
    typed_as_text = {  # a true number has no decimal mark to mend
        column: texts[place][start:HEAD_ROWS]
        for place, column in enumerate(columns)
        if not any(isinstance(cell, float) for cell in cells[place])
    }
    notations = find_notations(typed_as_text, "", options.get("decimal"))
    batch = pa.record_batch([pa.array(each[start:], pa.string()) for each in texts], names=columns)
    return Table(name, columns, lambda: iter([batch]), True, notations, warnings)


def _chunk_rows(n_columns: int) -> int:
    return min(CHUNK_ROWS, CHUNK_CELLS // max(1, n_columns))


def _without_empty_rows(batch: pa.RecordBatch) -> pa.RecordBatch:
    empty = np.ones(len(batch), dtype=bool)
    for column in batch.columns:
        empty &= pc.equal(pc.utf8_trim_whitespace(column), "").to_numpy(zero_copy_only=False)
        if not empty.any():
            return batch
    return batch.filter(~empty)


@contextmanager
def _reading(name: str) -> Iterator[None]:
    try:
        yield
    except (OSError, pa.ArrowException, zipfile.BadZipFile, KeyError, SyntaxError) as error:
        raise InputError(
            f"Cannot read {name}: {error}. Check that the file is complete and readable, "
            "and that its extension fits its content."
        ) from error
