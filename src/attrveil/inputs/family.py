"""A table of people, the tables that hang from it, and whose each of their rows is."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace

import numpy as np

from attrveil.core.cells import listed, match_column
from attrveil.core.database import Database, DatabaseTable, Link
from attrveil.core.errors import InputError, refuse, unknown_name
from attrveil.core.integrity import (
    BLANK,
    ORPHAN,
    blank_rows,
    parent_positions,
    parents_first,
    repeated_rows,
    some_rows,
    unique_columns,
)
from attrveil.core.limits import MAX_LINKED_ROWS, MAX_LINKED_TABLES

Tables = Mapping[str, DatabaseTable]
Positions = Mapping[tuple[str, Link], np.ndarray]  # of the parent rows, by table and link


@dataclass(frozen=True, eq=False)
class Child:
    name: str
    link: Link  # to its parent
    parent_rows: np.ndarray  # for each row, the position of its parent row
    person: np.ndarray  # for each row, its position in the people's table
    public_links: tuple[Link, ...]
    other_links: tuple[Link, ...]  # to more tables of its person, by columns of `link`


@dataclass(frozen=True, eq=False)
class Family:
    database: Database  # without what was dropped
    people: str
    public: tuple[str, ...]
    children: tuple[Child, ...]  # parents first

    @classmethod
    def of(
        cls, database: Database, people: str, public: Sequence[str] = (), drop: Sequence[str] = ()
    ) -> "Family":
        """Raises one InputError with every problem that can be seen before another is mended."""
        problems: list[str] = []
        found = _find_tables([people], database.tables, problems)
        public = _find_tables(public, database.tables, problems)
        if not found:
            refuse(problems)
        people = found[0]
        tables = _after_drop(database.tables, people, drop, problems)
        if people in public:
            problems.append(f"'{people}' holds the people, so it cannot be in --public.")
        problems += [
            f"'{name}' is in both --public and --drop. Choose one."
            for name in public
            if name not in tables
        ]
        public = [name for name in public if name in tables and name != people]
        problems += _size_problems(tables, people)
        tables = _with_sound_links(tables, people, public, problems)
        problems += _key_problems(tables, people)
        positions = {
            (name, link): parent_positions(table, link, tables[link.parent])
            for name, table in tables.items()
            for link in table.links
        }
        problems += _orphans(positions)
        try:
            order = parents_first(tables)
        except InputError as error:
            problems.append(str(error))
            order = []
        private = [tables[name] for name in order if name not in (people, *public)]
        children = _children(tables[people], private, public, positions, problems)
        if problems and database.notes:  # a row of totals, for one, shows as an orphan
            problems[-1] += f" How the files were read may be the cause: {' '.join(database.notes)}"
        refuse(problems)
        return cls(replace(database, tables=tables), people, tuple(public), tuple(children))


def _find_tables(names: Sequence[str], tables: Tables, problems: list[str]) -> list[str]:
    found = {name: match_column(name, tables) for name in names}
    problems += [str(unknown_name("table", name, tables)) for name in found if not found[name]]
    return list(dict.fromkeys(table for table in found.values() if table))


def _after_drop(tables: Tables, people: str, drop: Sequence[str], problems: list[str]) -> Tables:
    """A name of both a table and a column drops both, since to keep either might leak it."""
    columns = {name: (people, name) for name in tables[people].rows.columns} | {
        f"{name}.{column}": (name, column) for name in tables for column in tables[name].rows
    }
    gone_tables: set[str] = set()
    gone_columns: dict[str, set[str]] = {name: set() for name in tables}
    for name in drop:
        table, column = match_column(name, tables), match_column(name, columns)
        if column is not None:
            gone_columns[columns[column][0]].add(columns[column][1])
        if table not in (None, people):
            gone_tables.add(str(table))
        elif column is None and table == people:
            problems.append(f"'{people}' holds the people, so it cannot be in --drop.")
        elif column is None:
            problems.append(str(unknown_name("table or column", name, [*tables, *columns])))
    kept = {}
    for name, table_before in tables.items():
        if name not in gone_tables:
            smaller = table_before.without(gone_columns[name])
            links = tuple(link for link in smaller.links if link.parent not in gone_tables)
            kept[name] = replace(smaller, links=links)
    return kept


def _size_problems(tables: Tables, people: str) -> Iterator[str]:
    if len(tables) > MAX_LINKED_TABLES:
        yield (
            f"There are {len(tables):,} tables, and the limit is {MAX_LINKED_TABLES:,}. "
            "Leave some out with --drop."
        )
    if len(tables[people].rows) == 0:
        yield f"'{people}' has no rows, so there is nobody to release."
    for name, table in tables.items():
        if len(table.rows.columns) == 0:
            yield f"--drop leaves '{name}' with no column. Drop the whole table."


def _with_sound_links(
    tables: Tables, people: str, public: Sequence[str], problems: list[str]
) -> Tables:
    """Each unsound link is reported and left out, so that the remaining checks can run."""
    personal = {people}
    for _ in tables:  # no chain of tables is longer than their number
        personal |= {
            name
            for name, table in tables.items()
            if name not in public and any(link.parent in personal for link in table.links)
        }
    problems += [
        f"'{name}' has no chain of foreign keys to '{people}', so its rows belong to nobody. If it "
        "holds no personal data, name it in --public to copy it unchanged. Otherwise declare its "
        "foreign key in a --config file, or leave it out with --drop."
        for name in tables
        if name not in personal and name not in public
    ]

    def fault_of(name: str, link: Link) -> str | None:
        parent = tables.get(link.parent)
        if parent is None:
            return "which is not among the tables"
        if not link.parent_columns or not set(link.parent_columns) <= set(parent.rows.columns):
            return "whose key is missing or was dropped"
        if name in public and link.parent in personal:
            return "which holds people, and a public table is copied unchanged"
        if name in personal and link.parent == name:
            return "the same table. Such a cycle between its rows cannot be released"
        if name == people and link.parent in personal:
            return "which refers back to it, so they form a cycle"
        return None

    sound = {}
    for name, table in tables.items():
        faults = {link: fault_of(name, link) for link in table.links}
        problems += [
            f"'{name}' refers by {listed(link.columns)} to '{link.parent}', {fault}. Leave the "
            f"reference out with --drop {name}.{link.columns[0]}."
            for link, fault in faults.items()
            if fault
        ]
        sound[name] = replace(table, links=tuple(link for link in faults if not faults[link]))
    return sound


def _key_problems(tables: Tables, people: str) -> Iterator[str]:
    if not tables[people].key:
        yield (
            f"'{people}' has no key, and the keys file needs one to join people back. Declare it "
            f"as `key` under [tables.{people}] in the job file, and do not drop it."
        )
    for name, table in tables.items():
        if table.key and (blank := blank_rows(table, table.key)).any():
            yield (
                f"The key {listed(table.key)} is blank in {some_rows(blank, name)}. "
                "Give every row a key."
            )
        for columns in filter(None, [table.key, *unique_columns(name, tables)]):
            if (repeated := repeated_rows(table, columns)).any():
                yield (
                    f"The key {listed(columns)} is repeated in {some_rows(repeated, name)}. "
                    "Remove the duplicates, or declare the columns that tell rows apart."
                )


def _orphans(positions: Positions) -> Iterator[str]:
    for (name, link), parent_rows in positions.items():
        if (is_orphan := parent_rows == ORPHAN).any():
            yield (
                f"There is an orphan in {some_rows(is_orphan, name)}: no row of '{link.parent}' "
                f"matches its {listed(link.columns)}. Remove such rows, or add their parents."
            )


def _children(
    people: DatabaseTable,
    private: Sequence[DatabaseTable],
    public: Sequence[str],
    positions: Positions,
    problems: list[str],
) -> list[Child]:
    """`private` has parents first. A row with no person, which is reported, has a negative one."""
    depths, persons = {people.name: 0}, {people.name: np.arange(len(people.rows))}
    children = []
    for table in private:
        name = table.name
        rows = {link: positions[name, link] for link in table.links if link.parent in depths}
        if not rows:
            continue
        ranks = {
            link: (BLANK not in rows[link], depths[link.parent], len(link.columns)) for link in rows
        }
        link = max(ranks, key=ranks.__getitem__)
        owners = {other: _owners(persons[other.parent], rows[other]) for other in rows}
        depths[name], persons[name] = depths[link.parent] + 1, owners[link]
        if (blank := rows[link] == BLANK).any():
            problems.append(
                f"The reference {listed(link.columns)} to '{link.parent}' is blank in "
                f"{some_rows(blank, name)}. Such an orphan belongs to nobody. Remove it."
            )
        others = tuple(other for other in rows if other != link)
        for other in others:
            problems += _second_link_problems(name, link, other, owners)
        problems += _crowding(name, owners[link], people.name)
        public_links = tuple(other for other in table.links if other.parent in public)
        children.append(Child(name, link, rows[link], owners[link], public_links, others))
    return children


def _owners(parents_person: np.ndarray, parent_rows: np.ndarray) -> np.ndarray:
    owners = np.full(len(parent_rows), BLANK)
    owners[parent_rows >= 0] = parents_person[parent_rows[parent_rows >= 0]]
    return owners


def _second_link_problems(
    name: str, link: Link, other: Link, owners: Mapping[Link, np.ndarray]
) -> Iterator[str]:
    first, second = owners[link], owners[other]
    extra = [column for column in other.columns if column not in link.columns]
    fix = f"Leave one reference out, as with --drop {name}.{(extra or other.columns)[0]}."
    if (is_shared := (first != second) & (first >= 0) & (second >= 0)).any():
        yield (
            f"A row belongs to two people in {some_rows(is_shared, name)}: to one by "
            f"{listed(link.columns)}, and to another by {listed(other.columns)}. The proof needs "
            f"each row to be one person's. {fix}"
        )
    elif extra:
        yield (
            f"'{name}' belongs to '{link.parent}' by {listed(link.columns)}, and also refers to "
            f"'{other.parent}' by {listed(other.columns)}. A row is drawn under one parent, so a "
            f"second reference to a person's rows may use only the columns of the first. {fix}"
        )


def _crowding(name: str, person: np.ndarray, people: str) -> Iterator[str]:
    counts = np.bincount(person[person >= 0], minlength=1)
    if (is_over := counts > MAX_LINKED_ROWS).any():
        yield (
            f"One person has {counts.max():,} rows in '{name}', and the limit is "
            f"{MAX_LINKED_ROWS:,}. It is passed for {some_rows(is_over, people)}. "
            "Take a shorter period, or sum the rows up by hour or by day."
        )
