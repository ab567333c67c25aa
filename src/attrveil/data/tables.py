"""One way to read every kind of table, whole or in chunks."""

import lzma
import zipfile
import zlib
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from typing import Any

import pandas as pd
import pyarrow as pa

from attrveil.core.cells import plain_values
from attrveil.core.column_names import find_column
from attrveil.core.errors import InputError
from attrveil.data.grid import Grid
from attrveil.data.notation import Notation, plain_numbers
from attrveil.data.options import Reading

CHUNK_ROWS = 32_768
CHUNK_CELLS = 2_000_000
_DAMAGE = (OSError, EOFError, pa.ArrowException, zipfile.BadZipFile, zlib.error, lzma.LZMAError)

Batches = Callable[[list[str]], Iterator[pa.Table]]  # may add notes to the list that it is given


@dataclass(frozen=True, eq=False)
class Table:
    """A table whose columns are known. Its cells come as typed; `plain` interprets them."""

    name: str
    columns: list[str]
    rows: pd.DataFrame | Batches
    grid: Grid | None = None  # of a text file or a sheet, where not every row is data
    places: Sequence[int] | None = None  # of `columns` in a batch, if some there are left out
    notations: Mapping[str, Notation] = field(default_factory=dict)
    categorical: frozenset[str] = frozenset()
    list_columns: Sequence[str] = ()  # whose cells are vectors
    faults: Mapping[str, str] = field(default_factory=dict)  # why a column cannot be used
    index: Callable[[], pd.Index | None] = lambda: None  # a DataFrame's, or one saved with it
    # The named levels of a pandas index. One that a file stores as a column is None here.
    index_levels: Mapping[str, pd.Index | None] = field(default_factory=dict)
    reading: Reading = field(default_factory=dict)
    warnings: Sequence[str] = ()

    def find(self, name: str) -> str:
        try:
            return find_column(name, self.columns)
        except InputError as error:  # how the file was read may be the cause
            raise InputError(" ".join([str(error), *self.warnings])) from None

    def read(self, notes: list[str] | None = None) -> pd.DataFrame:
        """Every row. What is skipped or looks odd on the way is added to `notes`."""
        if isinstance(self.rows, pd.DataFrame):
            frame = self.rows
        else:
            batches = list(self._batches(self.rows, notes))
            frame = self._frame(batches, self.columns) if batches else pd.DataFrame()
        if len(frame) == 0:
            raise InputError(f"{self.name} has no rows of data. Export the table again.")
        return frame

    def chunks(
        self, columns: Sequence[str], notes: list[str] | None = None
    ) -> Iterator[pd.DataFrame]:
        size = chunk_rows(len(self.columns))
        if isinstance(self.rows, pd.DataFrame):
            for start in range(0, len(self.rows), size):
                yield self.rows.iloc[start : start + size][list(columns)].reset_index(drop=True)
            return
        pending: list[pa.Table] = []
        for batch in self._batches(self.rows, notes):
            pending.append(batch)
            if sum(map(len, pending)) >= size or len(pending) == (1 if self.list_columns else 16):
                yield self._frame(pending, columns)
                pending = []
        if pending:
            yield self._frame(pending, columns)

    def plain(self, frame: pd.DataFrame, columns: Sequence[str]) -> pd.DataFrame:
        """These columns, with numbers in plain notation and declared codes as Categoricals."""
        frame = frame[list(columns)].copy(deep=False)
        for name in columns:
            if name in self.faults:
                raise InputError(self.faults[name])
            if name in self.categorical:
                frame[name] = frame[name].astype("category")
            elif name in self.notations:
                cells = plain_numbers(pa.array(frame[name]), self.notations[name], name)
                frame[name] = pd.arrays.ArrowExtensionArray(cells)
        return frame

    def named_index(self, frame: pd.DataFrame) -> dict[str, Any]:
        """The cells of each named level of the index. `frame` is the whole table."""
        return {
            name: (frame[name] if level is None else level).array
            for name, level in self.index_levels.items()
            # The parts of a folder each store a range of their own, which names no row of the rest.
            if (name in frame if level is None else len(level) == len(frame))
        }

    def count(self) -> int:
        if isinstance(self.rows, pd.DataFrame):
            return len(self.rows)
        return sum(map(len, self._batches(self.rows, None)))

    def with_rows(self, n_rows: int) -> "Table | None":
        """This table if it has `n_rows` rows, if need be with its empty ones."""
        if self.count() == n_rows:
            return self
        if self.grid is None:
            return None
        with_empty_rows = replace(self, grid=replace(self.grid, keeps_empty_rows=True))
        return with_empty_rows if with_empty_rows.count() == n_rows else None

    def aligned_with(self, n_rows: int, what: str) -> "Table":
        if (table := self.with_rows(n_rows)) is None:
            raise InputError(
                f"The rows do not align: {self.name} has {self.count():,} rows, but the {what} "
                f"have {n_rows:,}. Give one row of {what} for each row of the table, in the "
                "same order."
            )
        return table

    def _batches(self, read: Batches, notes: list[str] | None) -> Iterator[pa.Table]:
        notes = [] if notes is None else notes
        with reading_errors(self.name):
            batches = read(notes) if self.grid is None else self.grid.data_rows(read(notes), notes)
            for batch in batches:
                if len(batch):
                    yield batch if self.places is None else batch.select(list(self.places))

    def _frame(self, batches: list[pa.Table], columns: Sequence[str]) -> pd.DataFrame:
        chosen = [batch.rename_columns(self.columns).select(list(columns)) for batch in batches]
        with reading_errors(self.name):
            table = pa.concat_tables(chosen, promote_options="permissive")
            frame = pd.DataFrame({name: _as_pandas(table[name]) for name in columns}, copy=False)
        return frame if columns else pd.DataFrame(index=range(sum(map(len, batches))))


def _as_pandas(cells: pa.ChunkedArray) -> Any:
    """Arrow's types stay the same in every chunk; NumPy's would change with a missing cell."""
    kind = cells.type
    if getattr(kind, "extension_name", "") == "pandas.period":
        return cells.to_pandas().array
    if pa.types.is_dictionary(kind):
        cells = plain_values(cells).dictionary_encode()
    elif isinstance(kind, pa.BaseExtensionType) or kind in (pa.string_view(), pa.binary_view()):
        cells = plain_values(cells)  # pandas cannot even take rows of these
    return pd.arrays.ArrowExtensionArray(cells)


def chunk_rows(n_columns: int) -> int:
    return min(CHUNK_ROWS, CHUNK_CELLS // max(1, n_columns))


@contextmanager
def reading_errors(name: str, *more: type[Exception]) -> Iterator[None]:
    """Turn what libraries raise for a damaged file into an InputError."""
    try:
        yield
    except InputError:
        raise
    except (*_DAMAGE, UnicodeError, *more) as error:
        raise InputError(
            f"Cannot read {name}: {str(error).rstrip('.')}. Check that the file is complete and "
            "readable, and that its extension fits its content."
        ) from error
