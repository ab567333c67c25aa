"""The released rows and the owner's keys, in memory and on disk."""

import os
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

import numpy as np
import pandas as pd

from attrveil.core.atomic import atomic_files
from attrveil.core.errors import InputError
from attrveil.io.sink import write_rows
from attrveil.releasing.columns import Column
from attrveil.releasing.permutation import Key
from attrveil.releasing.source import Source
from attrveil.releasing.spelling import cells_of, own_values_only

_TABLES = (".csv", ".tsv", ".parquet")
_CHUNK_ROWS = 50_000
_KEY_COLUMNS = ("row", "released_row")


def check_formats(out: Path | None, keys: Path | None, is_array: bool) -> None:
    wanted = (".npy", *_TABLES) if is_array else _TABLES
    for path, suffixes in ((out, wanted), (keys, _TABLES)):
        if path is not None and path.suffix.lower() not in suffixes:
            raise InputError(f"Cannot write {path}. End its name in {' or '.join(suffixes)}.")


def check_key_column(source: Source, name: str | None) -> None:
    if name is not None and source.vectors is not None:
        raise InputError("An array has no room for --key-column. Join back by released_row.")
    if name is not None and (not name.strip() or name in (*source.cells, *_KEY_COLUMNS)):
        raise InputError(f"--key-column cannot be '{name}', which is taken. Choose another name.")


@dataclass(frozen=True, eq=False, repr=False)
class Released:
    source: Source
    key: Key
    drawn: Mapping[str, tuple[Column, np.ndarray]]  # of a table: each column's codes in the pool
    vectors: np.ndarray | None
    key_column: str | None

    @cached_property
    def rows(self) -> pd.DataFrame | np.ndarray:
        """With numbers as numbers, even if they came from a text file."""
        if self.vectors is not None:
            return self.vectors
        table = self._as_typed.copy(deep=False)
        if self.source.origin.table.grid is not None:
            for name, (column, codes) in self._codes.items():
                table[name] = _parsed(column, codes, table[name])
        return table

    @cached_property
    def keys(self) -> pd.DataFrame:
        """A line for each row of the data, in its order, with its own ids."""
        place = self.key.released_row
        ids = [name for name in self.source.ids if name not in _KEY_COLUMNS]
        keys = pd.DataFrame(dict(zip(_KEY_COLUMNS, (np.arange(len(place)), place), strict=True)))
        if self.key_column:
            keys[self.key_column] = self._tokens[place]
        keys = pd.concat([keys, self.source.cells[ids].reset_index(drop=True)], axis=1)
        for name, cells in self.source.origin.table.named_index(self.source.cells).items():
            if name not in ids:
                keys[f"index_{name}" if name in keys else name] = cells
        return keys

    def write(self, out: Path | None, keys: Path | None, overwrite: bool) -> list[str]:
        """Neither file appears until both are written, and the keys appear first.

        It returns what must be said of values that the format made it change.
        """
        notes: list[str] = []
        check_formats(out, keys, self.vectors is not None)
        private = [keys] if keys else []
        with atomic_files(private + ([out] if out else []), overwrite, private) as drafts:
            if out:
                self._write_rows(drafts[-1], notes)
            if keys:
                write_rows(drafts[0], _chunks(self.keys), notes=notes)
        return notes

    @cached_property
    def _tokens(self) -> np.ndarray:
        """The letter keeps a spreadsheet from reading one as a number."""
        digits = os.urandom(10 * len(self.key.released_row)).hex()
        return np.array([f"k{digits[at : at + 20]}" for at in range(0, len(digits), 20)])

    @cached_property
    def _copied_rows(self) -> dict[str, np.ndarray]:
        """A carried cell stays with its person. A known one's spelling belongs to the pool."""
        row_at, source = self.key.row_at, self.source
        known = [name for name in source.known if name not in source.bin_edges]
        match_at = self.key.match_of_row[row_at]
        return dict.fromkeys(known, match_at) | dict.fromkeys(source.carry, row_at)

    @cached_property
    def _codes(self) -> dict[str, tuple[Column, np.ndarray]]:
        """Of the released rows, in the order of the table's columns."""
        match_at, own = self.key.match_of_row[self.key.row_at], self.source.columns
        found = {name: (column, codes[match_at]) for name, (column, codes) in self.drawn.items()}
        found |= {n: (own[n], own[n].codes[rows]) for n, rows in self._copied_rows.items()}
        return {name: found[name] for name in self.source.cells if name in found}

    @cached_property
    def _as_typed(self) -> pd.DataFrame:
        cells, notations = self.source.cells, self.source.origin.table.notations
        columns = {
            name: own_values_only(cells[name].take(self._copied_rows[name]))
            if name in self._copied_rows
            else cells_of(codes, column, cells[name], notations.get(name))
            for name, (column, codes) in self._codes.items()
        }
        return pd.DataFrame(({self.key_column: self._tokens} if self.key_column else {}) | columns)

    def _write_rows(self, path: Path, notes: list[str]) -> None:
        suffix = path.suffix.lower()
        if self.vectors is not None and suffix == ".npy":
            with path.open("wb") as file:
                np.save(file, self.vectors)
        elif self.vectors is not None:
            flat = self.vectors.reshape(len(self.vectors), -1)
            flat = flat.astype(np.float32) if flat.dtype == np.float16 else flat
            write_rows(path, _chunks(pd.DataFrame(flat).add_prefix("x")))
        else:
            table = self.rows if suffix == ".parquet" else self._as_typed
            separator = self.source.origin.reading.get("separator")
            separator = separator if separator in (";", "|") else ","
            write_rows(path, _chunks(table), separator=separator, notes=notes)


def _parsed(column: Column, codes: np.ndarray, texts: pd.Series) -> pd.Series:
    """Text becomes numbers only where nothing is lost: TRUE and 007 stay as they are."""
    cells, blank = column.cells(codes), column.blanks()[codes]
    spelt = texts.astype("str")
    in_digits = spelt[cells.words < 0].head(1_000).str.contains("[0-9]").all()
    if column.kind != "number" or not in_digits or np.any((cells.words >= 0) & ~blank):
        return spelt.mask(texts.str.strip() == "")
    numbers = pd.Series(cells.amounts)
    if np.any(column.amounts % 1) or np.abs(column.amounts).max() >= 2**53:
        return numbers
    return numbers.astype("Int64" if blank.any() else "int64")


def _chunks(table: pd.DataFrame) -> Iterator[pd.DataFrame]:
    return (table.iloc[at : at + _CHUNK_ROWS] for at in range(0, len(table), _CHUNK_ROWS))
