"""Whole synthetic people as the tables that they came from, with new keys."""

import hashlib
import uuid
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from attrveil.core.cells import listed, typed_texts
from attrveil.core.database import Database, DatabaseTable
from attrveil.core.integrity import repeated_rows
from attrveil.core.table import OTHER, Cells, Table
from attrveil.inputs.family import Family
from attrveil.releasing.assignment.entropy import secret_bytes, secret_rng
from attrveil.releasing.assignment.permutation import Key
from attrveil.releasing.output.files import Released, in_chunks, joining, random_ids
from attrveil.releasing.output.spelling import spelt
from attrveil.releasing.population.linked.children import ChildRows, children_of
from attrveil.releasing.population.linked.database import filled_name, key_columns
from attrveil.releasing.population.linked.public import drawn_links, reference_name
from attrveil.releasing.population.pool import Pool
from attrveil.releasing.population.population import Population
from attrveil.releasing.population.rewrites import Rewrites

WITHHELD = "(withheld)"  # stands for free text and names
_DIGESTED_ROWS = 200_000
_NEW_NUMBERS = 100_000_000, 2_000_000_000  # they fit a 32-bit integer


@dataclass(frozen=True)
class TableOutline:
    name: str
    role: str  # people, child or public
    parent: str | None
    refers_to: tuple[str, ...]  # public tables
    columns: int
    real_rows: int
    released_rows: int
    withheld: tuple[str, ...]  # columns that hold only stand-ins
    column_names: tuple[str, ...]


@dataclass(frozen=True, eq=False, repr=False)
class ReleasedDatabase:
    database: Database
    keys: pd.DataFrame  # a line for each person
    outlines: tuple[TableOutline, ...]
    source: Any = None  # what was read, which must never be written over

    @property
    def n_rows(self) -> int:
        return sum(table.released_rows for table in self.outlines if table.role != "public")

    def as_database(self) -> Database:
        return self.database

    def key_chunks(self) -> Iterator[pd.DataFrame]:
        return in_chunks(self.keys)

    @cached_property
    def rows(self) -> dict[str, pd.DataFrame]:
        return {name: table.rows for name, table in self.database.tables.items()}


def released_people(population: Population, pool: Pool, key: Key) -> Released | ReleasedDatabase:
    """People are in the key's random order, and each one's rows follow each other."""
    assert population.linking is not None and isinstance(pool.rows, Table)
    order = key.match_of_row[key.row_at]
    n_own = len(population.pooled) - len(population.linking.summaries)
    people = pool.rows.take(order).without(range(n_own, len(population.pooled)))
    children = children_of(pool.children, order, len(order))
    if (family := population.linking.family) is None:
        return _flat(population, people, children[0], key)
    tables = _Tables(population, family)
    tables.add(family.people, people, None)
    for child in children:
        tables.add(child.name, child.table, child)
    real, own = (source[family.people] for source in (family.database.tables, tables.written))
    keys = _keys(population, real.rows[list(real.key)], own.rows[list(real.key)], key)
    written = {
        name: tables.written.get(name, table) for name, table in family.database.tables.items()
    }
    outlines = tuple(tables.outline(name) for name in (*tables.written, *family.public))
    return ReleasedDatabase(
        replace(family.database, tables=written, notes=tuple(tables.notes)), keys, outlines
    )


def digest_of_tables(database: Database) -> str:
    """For a database that is not one file: of its tables as CSV, in the order of their names."""
    digest = hashlib.sha256()
    for name in sorted(database.tables):
        rows = database.tables[name].rows
        for start in range(0, max(1, len(rows)), _DIGESTED_ROWS):
            chunk = rows.iloc[start : start + _DIGESTED_ROWS]
            digest.update(chunk.to_csv(index=False, header=not start, lineterminator="\n").encode())
    return digest.hexdigest()


def _keys(population: Population, real: pd.DataFrame, new: pd.DataFrame, key: Key) -> pd.DataFrame:
    new = new.take(key.released_row).add_prefix("released_")
    keys = pd.concat([side.reset_index(drop=True) for side in (real, new)], axis=1)
    at_random = population.labels.at_random
    return keys.assign(at_random=at_random) if at_random.any() else keys


def _flat(population: Population, people: Table, rows: ChildRows, key: Key) -> Released:
    assert population.linking is not None
    name, ids = population.linking.person_column, random_ids(len(people), "p")
    table = Table.of(
        [*people.types, *rows.table.types], [*people.take(rows.person).columns, *rows.table.columns]
    )
    typed = _spelt(population, table) | {name: pd.Series(ids[rows.person])}
    in_order = pd.DataFrame({n: typed[n] for n in (*population.cells, *typed) if n in typed})
    keys = _keys(population, population.cells[[name]], pd.DataFrame({name: ids}), key)
    joined = joining(replace(population, person_column=name), rows.positions)
    return Released(
        population.origin,
        keys,
        in_order,
        table,
        None,
        None,
        None,
        joined,
        population.rewrites.names,
    )


def _spelt(
    population: Population, table: Table, skipped: Sequence[str] = ()
) -> dict[str, pd.Series]:
    columns = zip(table.types, table.columns, strict=True)
    return {
        c.name: _spelt_cells(population, c.name, cells)
        for c, cells in columns
        if c.name not in skipped
    }


def _spelt_cells(population: Population, name: str, cells: Cells) -> pd.Series:
    spelling = population.spelling(name)
    return spelt(cells, spelling) if len(cells.words) else spelling.typed.iloc[:0]


class _Tables:
    """Builds each released table, parents first."""

    def __init__(self, population: Population, family: Family) -> None:
        self.population, self.family = population, family
        self.written: dict[str, DatabaseTable] = {}
        self.notes: list[str] = []
        self.withheld: dict[str, tuple[str, ...]] = {}

    def outline(self, name: str) -> TableOutline:
        family, real = self.family, self.family.database.tables[name]
        parent = next((child.link.parent for child in family.children if child.name == name), None)
        own = self.written.get(name, real).rows
        return TableOutline(
            name,
            "public" if name in family.public else "child" if parent else "people",
            parent,
            tuple(
                dict.fromkeys(link.parent for link in real.links if link.parent in family.public)
            ),
            own.shape[1],
            len(real.rows),
            len(own),
            self.withheld.get(name, ()),
            tuple(own.columns),
        )

    def add(self, name: str, values: Table, rows: ChildRows | None) -> None:
        hidden = [attribute.name for attribute in self.population.hide if rows is None]
        real = self.family.database.tables[name].without(hidden)
        cells = self._references(real, values) | self._values(name, values, rows)
        if rows is not None:
            link = next(child.link for child in self.family.children if child.name == name)
            parents = self.written[link.parent].rows[list(link.parent_columns)]
            parents = parents.take(rows.parent_rows).reset_index(drop=True)
            cells |= dict(parents.set_axis(list(link.columns), axis=1).items())
        made_up = [column for column in real.rows if column not in cells]
        fresh = key_columns(self.family, name)
        self.withheld[name] = tuple(column for column in made_up if column not in fresh)
        prefix, unique = (
            "" if rows is None else f"{name}.",
            {c for own in (real.key, *real.uniques) for c in own},
        )
        for column in made_up:
            cells[column] = _stand_ins(
                real.rows[column], len(values), column in fresh, column in unique
            )
            flags = [
                j for j, own in enumerate(values.types) if own.name == filled_name(prefix + column)
            ]
            cells[column] = cells[column].mask(values.amounts[:, flags].sum(1) < len(flags))
        frame = pd.DataFrame({column: cells[column] for column in real.rows})
        # A check on the form of an id, or of an address, does not hold for what stands in for it.
        table = replace(real, rows=frame, checks=real.without(made_up).checks)
        self.written[name] = self._with_uniques_met(table)

    def _with_uniques_met(self, table: DatabaseTable) -> DatabaseTable:
        """A repeated OTHER gets a number. A person is never left out, so their constraint goes."""
        rows = table.rows.copy(deep=False)
        for columns in (list(own) for own in (table.key, *table.uniques) if own):
            for name in (name for name in columns if pd.api.types.is_string_dtype(rows[name])):
                turns = rows.groupby(columns, dropna=False).cumcount() * rows[name].isin([OTHER])
                rows[name] = rows[name].mask(turns > 0, "(other " + (turns + 1).astype("str") + ")")
        table = replace(table, rows=rows)
        broken = [own for own in table.uniques if repeated_rows(table, own).any()]
        self.notes += [
            f"Drawn values of {listed(own)} repeat, so '{table.name}' lacks that UNIQUE."
            for own in broken
        ]
        return replace(table, uniques=tuple(own for own in table.uniques if own not in broken))

    def _values(self, name: str, values: Table, rows: ChildRows | None) -> dict[str, pd.Series]:
        population, linking = self.population, self.population.linking
        assert linking is not None
        typed = _spelt(population, values, list(linking.helpers))
        if rows is not None:
            typed = {column.removeprefix(f"{name}."): cells for column, cells in typed.items()}
        rewrites = population.rewrites if rows is None else linking.rewrites.get(name, Rewrites())
        frame = pd.DataFrame(
            {column: cells.reset_index(drop=True) for column, cells in typed.items()}
        )
        cells = dict(replace(rewrites, orders=()).together(frame, None, np.empty(0)).items())
        for column in rewrites.orders if rows is not None else ():
            assert rows is not None
            orders = np.cumsum((frame[column].to_numpy() == 1) | (rows.positions == 0)) - 1
            numbers = new_ids(
                self.family.database.tables[name].rows[column], orders.max(initial=-1) + 1
            )
            cells[column] = numbers.take(orders).reset_index(drop=True)
        return cells

    def _references(self, real: DatabaseTable, values: Table) -> dict[str, pd.Series]:
        places = {column.name: j for j, column in enumerate(values.types)}
        cells: dict[str, pd.Series] = {}
        for link in drawn_links(self.family, real.name):
            public = self.family.database.tables[link.parent].rows[list(link.parent_columns)]
            # The word after the public rows is the blank, for which `reindex` makes one.
            chosen = public.reindex(values.words[:, places[reference_name(real.name, link)]])
            cells |= dict(
                chosen.reset_index(drop=True).set_axis(list(link.columns), axis=1).items()
            )
        return cells


def _stand_ins(real: pd.Series, n: int, is_key: bool, is_unique: bool) -> pd.Series:
    """Apart from keys, they cannot be taken for real values."""
    if not is_key and pd.api.types.is_numeric_dtype(real):
        return pd.Series(-np.arange(1, n + 1), dtype="int64[pyarrow]")
    if is_key or is_unique or not pd.api.types.is_string_dtype(real):
        return new_ids(real, n)
    return pd.Series([WITHHELD] * n, dtype="str")


def new_ids(real: pd.Series, n: int) -> pd.Series:
    """Of the same type, and none of them a real one. Numbers rise, so rows keep their order."""
    if pd.api.types.is_numeric_dtype(real):
        low, high = _NEW_NUMBERS
        numbers = low + secret_rng().choice(high - low, n + len(real), replace=False)
        numbers = numbers[~np.isin(numbers, real.dropna().to_numpy(float))][:n]
        return pd.Series(np.sort(numbers), dtype="int64[pyarrow]")
    examples = typed_texts(real.head(20))[1]
    if examples and all(len(text) == 36 and text.count("-") == 4 for text in examples):
        ids = [str(uuid.UUID(bytes=secret_bytes(16), version=4)) for _ in range(n)]
    else:
        ids = random_ids(n, "p").tolist()
    return pd.Series(sorted(ids), dtype="str")
