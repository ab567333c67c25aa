"""Writing a whole database, which appears all at once or not at all."""

import os
import re
from collections.abc import Callable, Collection, Iterator, Mapping
from contextlib import AbstractContextManager, ExitStack, contextmanager, suppress
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from attrveil.core.atomic import (
    atomic_file,
    atomic_folder,
    check_file_target,
    check_folder_target,
)
from attrveil.core.cells import fold_name, listed
from attrveil.core.database import Database, DatabaseTable
from attrveil.core.errors import InputError, refuse
from attrveil.core.integrity import broken_constraints
from attrveil.io.databases.cells import as_frame
from attrveil.io.databases.column_types import typed_cells
from attrveil.io.databases.creating import create_tables
from attrveil.io.databases.locations import (
    Location,
    engine_of_file,
    is_database,
    source_location,
    target_location,
)
from attrveil.io.sink import write_rows

Place = str | os.PathLike[str]
Tables = Mapping[str, DatabaseTable]

_Draft = tuple[list[str], Path | None]  # as in `Publish`


@dataclass(frozen=True)
class Publish:
    """Call it to make the draft appear. It returns `notes`, which can be read before that too."""

    notes: list[str]  # the ways in which the written schema differs from the source's
    file: Path | None  # the finished draft, if the database is one file
    commit: Callable[[], None]

    def __call__(self) -> list[str]:
        self.commit()
        return self.notes


class _UnpublishedError(Exception):
    """Unwinds a draft that was never published."""


def check_target(
    target: Place, table_names: Collection[str], overwrite: bool, source: Any = None
) -> None:
    """Call this before long work. `source` is the data, or a list of all that is read."""
    given = source if isinstance(source, list | tuple) else [source]
    places = [place for place in given if isinstance(place, str | os.PathLike)]
    databases = [source_location(place) for place in places if is_database(place)]
    files = [Path(place) for place in places if not is_database(place)]
    files += [database.path for database in databases if database.path]
    inputs = [{"data": file} for file in files] or [{}]
    location = target_location(target)
    if location is None:
        for read in inputs:
            check_folder_target(Path(target), overwrite, read)
    elif location.path is None:
        servers = [database for database in databases if database.path is None]
        location.driver.check_target(location, table_names, overwrite, servers)
    else:
        for read in inputs:
            check_file_target(location.path, overwrite, read)
        _check_replaceable(location.path, table_names)
        _ = location.driver  # a missing extra is reported now, and not after the work


def _check_replaceable(path: Path, table_names: Collection[str]) -> None:
    """A file is made anew, since one that was only emptied still holds its old rows."""
    for ending in ("-wal", "-journal", ".wal"):
        journal = Path(f"{path.resolve()}{ending}")
        if journal.exists() and journal.stat().st_size:
            raise InputError(
                f"{journal} shows that a program has {path.name} open, or did not close it. "
                "Close it, or choose another name."
            )
    if not path.exists() or path.stat().st_size == 0:
        return
    if engine_of_file(path) is None:
        raise InputError(f"{path} already exists, and is not a database. Choose another name.")
    old = source_location(path)
    with old.driver.snapshot(old) as source:
        names = [*source.tables(), *source.views()]
    released = set(map(fold_name, table_names))
    if others := [name for name in names if fold_name(name) not in released]:
        raise InputError(
            f"{path} also holds {listed(others)}, which replacing the file would delete. "
            "Move it away, or choose another name."
        )


@contextmanager
def database_draft(target: Place, database: Database, overwrite: bool = False) -> Iterator[Publish]:
    """Write every table where nobody sees it yet. Unless it is published, nothing is left."""
    tables = {name: _with_written_links(database, name) for name in database.tables}
    check_target(target, tables, overwrite)
    refuse([f"Nothing was written, because {fault}" for fault in broken_constraints(tables)])
    with suppress(_UnpublishedError), ExitStack() as draft:
        notes, file = draft.enter_context(_draft(target, tables, overwrite))
        yield Publish(notes, file, draft.close)
        raise _UnpublishedError  # which finds nothing to unwind after `close`


def _with_written_links(database: Database, name: str) -> DatabaseTable:
    """A link to a table or a column that is not written cannot be declared."""
    table = database.tables[name]
    links = tuple(
        link
        for link in table.links
        if link.parent in database.tables
        and set(link.parent_columns) <= set(database.tables[link.parent].rows.columns)
    )
    return replace(table, name=name, links=links)


def _draft(target: Place, tables: Tables, overwrite: bool) -> AbstractContextManager[_Draft]:
    if (location := target_location(target)) is None:
        return _folder_draft(Path(target), tables, overwrite)
    if location.path is None:
        return _server_draft(location, tables, overwrite)
    return _file_draft(location, location.path, tables, overwrite)


@contextmanager
def _server_draft(location: Location, tables: Tables, overwrite: bool) -> Iterator[_Draft]:
    with location.driver.transaction(location, tables, overwrite) as target:
        yield create_tables(target, tables), None


@contextmanager
def _file_draft(
    location: Location, path: Path, tables: Tables, overwrite: bool
) -> Iterator[_Draft]:
    with atomic_file(path, overwrite) as draft:
        with location.driver.new_file(draft) as target:
            notes = create_tables(target, tables)
        yield notes, draft
        _check_replaceable(path, tables)


@contextmanager
def _folder_draft(folder: Path, tables: Tables, overwrite: bool) -> Iterator[_Draft]:
    notes: list[str] = []
    with atomic_folder(folder, overwrite) as draft:
        for table in tables.values():
            rows = as_frame({name: typed_cells(table, name) for name in table.rows.columns})
            write_rows(draft / _file_name(table), [rows], notes=notes)
        yield notes, None


def _file_name(table: DatabaseTable) -> str:
    """A text file stays one, and Parquet keeps any other table's types."""
    came_as = table.definition.engine if table.definition else ""
    safe = re.sub(r'^\.|[\x00-\x1f/\\:*?"<>|%]', lambda sign: f"%{ord(sign[0]):02X}", table.name)
    return safe + (came_as if came_as in (".csv", ".tsv") else ".parquet")
