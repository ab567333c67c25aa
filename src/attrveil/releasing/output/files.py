"""The released rows and the owner's keys, in memory and on disk."""

import os
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property, partial
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from attrveil.core.database import Database, DatabaseTable
from attrveil.core.errors import InputError
from attrveil.core.table import Cells, ColumnType, Table
from attrveil.inputs.origin import Origin
from attrveil.io.sink import write_rows
from attrveil.io.urls import table_name
from attrveil.releasing.assignment.permutation import Key
from attrveil.releasing.output.spelling import own_values_only, spelt
from attrveil.releasing.population.pool import Pool
from attrveil.releasing.population.population import Population

_TABLES = (".csv", ".tsv", ".parquet")
_CHUNK_ROWS = 50_000
_KEY_COLUMNS = ("row", "released_row")


def check_formats(out: Path | None, keys: Path | None, is_array: bool) -> None:
    wanted = (".npy", *_TABLES) if is_array else _TABLES
    for path, suffixes in ((out, wanted), (keys, _TABLES)):
        if path is not None and path.suffix.lower() not in suffixes:
            raise InputError(f"Cannot write {path}. End its name in {' or '.join(suffixes)}.")


def check_key_column(cells: pd.DataFrame, is_array: bool, name: str | None) -> None:
    if name is not None and is_array:
        raise InputError("An array has no room for --key-column. Join back by released_row.")
    if name is not None and (not name.strip() or name in (*cells, *_KEY_COLUMNS)):
        raise InputError(f"--key-column cannot be '{name}', which is taken. Choose another name.")


@dataclass(frozen=True, eq=False, repr=False)
class Released:
    """A table's cells or vectors, in the order of the release."""

    origin: Origin
    keys: pd.DataFrame  # the owner's
    typed: pd.DataFrame  # spelt as the input is, with any new ids of people
    table: Table | None  # the same cells as values, without those ids
    vectors: np.ndarray | None
    tickets: np.ndarray | None  # none if the keys join people, and not rows
    key_column: str | None
    together: Callable[[pd.DataFrame], pd.DataFrame]  # joins the parts of rewritten columns
    rewritten: Sequence[str]

    @cached_property
    def rows(self) -> pd.DataFrame | np.ndarray:
        """With numbers as numbers, even if they came from a text file."""
        if self.vectors is not None:
            return self.vectors
        table = self.with_tickets()
        if self.table is not None and self.origin.table.grid is not None:
            for column, cells in zip(self.table.types, self.table.columns, strict=True):
                if column.name in table and column.name not in self.rewritten:
                    table[column.name] = _parsed(column, cells, table[column.name])
        return table

    @property
    def n_rows(self) -> int:
        return len(self.typed if self.vectors is None else self.vectors)

    @property
    def column_names(self) -> tuple[str, ...]:
        return tuple(map(str, self.with_tickets().columns)) if self.vectors is None else ()

    @property
    def source(self) -> Any:
        return self.origin.data

    def as_database(self) -> Database:
        """With this as its one table, named as the data is."""
        if not isinstance(rows := self.rows, pd.DataFrame):
            raise InputError("Vectors cannot be written to a database. Write .npy or .parquet.")
        return one_table_database(self.origin, rows)

    @property
    def released_row(self) -> np.ndarray:
        return self.keys["released_row"].to_numpy()

    def key_chunks(self) -> Iterator[pd.DataFrame]:
        return in_chunks(self.keys)

    def with_tickets(self) -> pd.DataFrame:
        table = self.together(self.typed)
        if self.key_column:
            table.insert(0, self.key_column, self.tickets)
        return table

    def write_rows(self, path: Path, notes: list[str]) -> None:
        """`notes` gets what must be said of values that the format made it change."""
        suffix = path.suffix.lower()
        if self.vectors is not None and suffix == ".npy":
            with path.open("wb") as file:
                np.save(file, self.vectors)
        elif self.vectors is not None:
            flat = self.vectors.reshape(len(self.vectors), -1)
            flat = flat.astype(np.float32) if flat.dtype == np.float16 else flat
            write_rows(path, in_chunks(pd.DataFrame(flat).add_prefix("x")))
        else:
            table = self.rows if suffix == ".parquet" else self.with_tickets()
            write_rows(path, in_chunks(table), separator=separator_of(self.origin), notes=notes)


def one_table_database(origin: Origin, rows: pd.DataFrame) -> Database:
    name = table_name(origin.data, origin.options.get("table"))
    return Database({name: DatabaseTable(name, rows)}, name)


def separator_of(origin: Origin) -> str:
    separator = origin.reading.get("separator")
    return separator if separator in (";", "|") else ","


def random_ids(n: int, letter: str) -> np.ndarray:
    """The letter keeps a spreadsheet from reading one as a number."""
    digits = os.urandom(10 * n).hex()
    return np.array(
        [letter + digits[at : at + 20] for at in range(0, len(digits), 20)], dtype=object
    )


def row_keys(
    population: Population,
    place: np.ndarray,
    typed: pd.DataFrame,
    tickets: dict[str, np.ndarray],
    at_random: np.ndarray,
) -> pd.DataFrame:
    """A line for each row of the data, in its order, with its own ids.

    `at_random` marks the rows whose stand-in says nothing about them.
    """
    keys = pd.DataFrame(dict(zip(_KEY_COLUMNS, (np.arange(len(place)), place), strict=True)))
    keys = keys.assign(**{name: own[place] for name, own in tickets.items()})
    if at_random.any():
        keys["at_random"] = at_random
    if (name := population.person_column) is not None:
        keys[f"released_{name}"] = typed[name].to_numpy()[place]
    ids = _own_ids(population)
    return pd.concat([keys, ids.loc[:, ~ids.columns.isin(keys)]], axis=1)


def _own_ids(population: Population) -> pd.DataFrame:
    """Its id columns, and each named level of its index."""
    ids = population.cells[list(population.ids)].reset_index(drop=True)
    for name, level in population.origin.table.named_index(population.cells).items():
        if name not in population.ids:
            ids[f"index_{name}" if name in _KEY_COLUMNS else name] = level
    return ids


def released_by(population: Population, pool: Pool, key: Key, key_column: str | None) -> Released:
    row_at = key.row_at
    match_at, typed, table, vectors = key.match_of_row[row_at], pd.DataFrame(), None, None
    if isinstance(pool.rows, Table):
        drawn, carried = pool.rows.take(match_at), population.named(population.carry)
        own = [column.cells(column.codes[row_at]) for column in carried]
        table = Table.of([*drawn.types, *carried], [*drawn.columns, *own])
        typed = _typed(population, drawn, row_at, match_at)
    else:
        vectors = population.geometry.as_given(pool.rows[match_at])
    tickets = random_ids(len(row_at), "k")
    named = {key_column: tickets} if key_column else {}
    return Released(
        population.origin,
        row_keys(population, key.released_row, typed, named, population.labels.at_random),
        typed,
        table,
        vectors,
        tickets,
        key_column,
        joining(population, population.positions[row_at]),
        population.rewrites.names,
    )


def joining(
    population: Population, positions: np.ndarray
) -> Callable[[pd.DataFrame], pd.DataFrame]:
    """For released rows that have these positions among their people's."""
    return partial(
        population.rewrites.together, person_column=population.person_column, positions=positions
    )


def _typed(
    population: Population, drawn: Table, row_at: np.ndarray, match_at: np.ndarray
) -> pd.DataFrame:
    """A carried cell stays with its person."""
    cells = population.cells
    typed = {name: own_values_only(cells[name].take(row_at)) for name in population.carry}
    for name, values in zip(population.pooled, drawn.columns, strict=True):
        if name in population.exactly_known:
            typed[name] = _known_cells(population, name, values, match_at)
        else:
            typed[name] = spelt(values, population.spelling(name))
    if population.person_column is not None:
        new_ids = random_ids(population.people.max() + 1, "p")
        typed[population.person_column] = pd.Series(new_ids[population.people[row_at]])
    return pd.DataFrame({name: typed[name] for name in (*cells, *typed) if name in typed})


def _known_cells(population: Population, name: str, values: Cells, rows: np.ndarray) -> pd.Series:
    """In their usual spelling, since a person's own could tell something of them.

    A value that the generator's table lacked has none, unless it is an amount in a text file.
    """
    spelling = population.spelling(name)
    is_usual = np.append(spelling.column.counts() > 0, False)[spelling.column.encode(values)]
    is_usual |= (values.words < 0) & (population.origin.table.grid is not None)
    if is_usual.all():
        return spelt(values, spelling)
    own = population.cells[name].take(rows)
    if not is_usual.any():
        return own_values_only(own)
    parts = [own[~is_usual], spelt(values.take(is_usual), spelling)]
    cells = pd.concat(parts).take(np.argsort(np.argsort(is_usual, kind="stable")))
    is_categorical = isinstance(own.dtype, pd.CategoricalDtype)
    return own_values_only(cells.astype("category") if is_categorical else cells)


def _parsed(column: ColumnType, cells: Cells, texts: pd.Series) -> pd.Series:
    """Text becomes numbers only where nothing is lost: TRUE and 007 stay as they are."""
    blank, amounts = (
        column.is_blank(cells),
        np.append(column.amounts, cells.amounts[cells.words < 0]),
    )
    plain = texts.astype("str")
    in_digits = plain[cells.words < 0].head(1_000).str.contains("[0-9]").all()
    if column.kind != "number" or not in_digits or np.any((cells.words >= 0) & ~blank):
        return plain.mask(texts.str.strip() == "")
    numbers = pd.Series(cells.amounts)
    if np.any(amounts % 1) or np.abs(amounts).max() >= 2**53:
        return numbers
    return numbers.astype("Int64" if blank.any() else "int64")


def in_chunks(table: pd.DataFrame) -> Iterator[pd.DataFrame]:
    return (table.iloc[at : at + _CHUNK_ROWS] for at in range(0, len(table), _CHUNK_ROWS))
