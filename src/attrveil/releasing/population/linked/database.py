"""Reading a population from a database: its people, and the values of every row that is theirs."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, cast

import numpy as np
import pandas as pd

from attrveil.core.cells import listed, match_column
from attrveil.core.database import DatabaseTable
from attrveil.core.errors import InputError
from attrveil.core.limits import MIN_PEOPLE
from attrveil.inputs.family import Child, Family
from attrveil.inputs.origin import open_origin
from attrveil.io.options import SourceOptions, as_names
from attrveil.releasing.population.association import combinations
from attrveil.releasing.population.columns import Column, Spelling, column_of_amounts, table_of
from attrveil.releasing.population.histories import Histories
from attrveil.releasing.population.linked.children import (
    LEAST_CHILD_PEOPLE,
    ChildRows,
    Reference,
    Unique,
)
from attrveil.releasing.population.linked.flat import linked
from attrveil.releasing.population.linked.linking import Linking
from attrveil.releasing.population.linked.public import (
    check_public_tables,
    drawn_links,
    rare_share,
    read_reference,
    reference_name,
)
from attrveil.releasing.population.population import Population
from attrveil.releasing.population.reading import read_population, read_values
from attrveil.releasing.population.rewrites import Rewrites
from attrveil.releasing.population.roles import Roles

_NOTED_SHARE = 0.01
_BY_COLUMN = ("categorical", "day_first", "month_first")  # options that take TABLE.COLUMN


def filled_name(column: str) -> str:
    return f"{column} (filled)"


def key_columns(family: Family, name: str) -> list[str]:
    """Those that get new values. The rest of a key means something, as a site or a time does."""
    table = family.database.tables[name]
    linked_columns = {column for link in table.links for column in link.columns}
    referred = [
        link.parent_columns
        for child in family.children
        for link in [child.link, *child.other_links]
        if link.parent == name
    ]
    keys = [key for key in (table.key, *referred) if len(key) == 1 or name == family.people]
    own = ([column for column in key if column not in linked_columns] for key in keys)
    finest = [
        max(columns, key=lambda column: table.rows[column].nunique()) for columns in own if columns
    ]
    is_referred = bool(referred) or name == family.people
    return [c for c in dict.fromkeys(finest) if is_referred or table.rows[c].dtype.kind != "M"]


def read_family(
    family: Family, roles: Roles, options: SourceOptions, undeclared: Sequence[str], seed: int
) -> Population:
    table = family.database.tables[family.people]
    keys, reader = key_columns(family, family.people), _Reader(family, options)
    warnings = check_public_tables(family, roles.hide)
    apart = [*keys, *(c for link in drawn_links(family, table.name) for c in link.columns)]
    if taken := [name for name in (*roles.hide, *roles.released) if match_column(name, apart)]:
        raise InputError(
            f"{listed(taken)} is a key or a reference of '{table.name}', so it cannot be hidden, "
            "kept or known. Copy it to a plain column, and name that."
        )
    # How the files were read is settled by now.
    of_classes = {n: v for n, v in options.items() if n in ("bins", "merge_rare")}
    own = cast(SourceOptions, {**of_classes, **reader.options_for(table.name), "drop": apart})
    people = read_population(
        table.rows, roles, own, "people", undeclared, seed=seed, has_children=True
    )
    values = people.named(people.pooled)
    references, drawn = reader.references(table, None, people.people, values)
    drawn += reader.stand_ins(table, people.left_out, "")
    children = tuple(reader.child(child) for child in family.children)
    people = replace(
        people,
        columns={**people.columns, **{column.name: column for column in drawn}},
        pooled=(*people.pooled, *(column.name for column in drawn)),
        ids=table.key,
        left_out=tuple(reader.left_out),
        spellings={**people.spellings, **reader.spellings},
        warnings=(
            *family.database.notes,
            *warnings,
            *people.warnings,
            *reader.warnings,
            *_withheld_warnings(reader.left_out),
        ),
    )
    return linked(
        people, Linking(children, (), family, "", references, reader.rewrites, reader.helpers)
    )


def _withheld_warnings(names: Sequence[str]) -> list[str]:
    if not names:
        return []
    return [
        f"The release has placeholders instead of {listed(names, len(names))}, because an id, a "
        "name or free text can identify a person. If such a column holds categories, name it in "
        "--categorical. To leave it out, name it in --drop."
    ]


@dataclass
class _Reader:
    """Reads one child table after another, parents first."""

    family: Family
    options: SourceOptions
    spellings: dict[str, Spelling] = field(default_factory=dict)
    rewrites: dict[str, Rewrites] = field(default_factory=dict)
    left_out: list[str] = field(default_factory=list)
    warnings: list[str] = field(default_factory=list)
    helpers: dict[str, str] = field(default_factory=dict)
    # For each table: its own and its ancestors' references, each with its codes for these rows.
    inherited: dict[str, dict[str, np.ndarray]] = field(default_factory=dict)

    def options_for(self, table: str) -> SourceOptions:
        """A name without a table is a column of the people's."""
        tables, found = self.family.database.tables, {}
        places = {name: (self.family.people, name) for name in tables[self.family.people].rows}
        places |= {f"{t}.{name}": (t, name) for t in tables for name in tables[t].rows}
        for option in _BY_COLUMN:
            named = {
                name: match_column(name, places)
                for name in as_names(cast(Any, self.options).get(option))
            }
            if unknown := [name for name, own in named.items() if own is None]:
                raise InputError(f"No table has the column {listed(unknown)}. Write TABLE.COLUMN.")
            own = [places[str(name)] for name in named.values()]
            found[option] = [column for owner, column in own if owner == table] or None
        return cast(SourceOptions, found)

    def child(self, child: Child) -> ChildRows:
        table, people = self.family.database.tables[child.name], combinations(child.person)
        linking = {column for link in table.links for column in link.columns}
        rows = table.rows.drop(columns=[*linking, *key_columns(self.family, table.name)])
        units = Histories.by(combinations(child.parent_rows), np.arange(len(rows)))
        values: list[Column] = []
        if len(rows) and rows.shape[1]:
            values, units = self._values(table, rows, people, units)
        references, referring = self.references(table, child, people, values)
        if (values or referring) and 0 < len(np.unique(people)) < LEAST_CHILD_PEOPLE:
            self.warnings.append(
                f"Under {LEAST_CHILD_PEOPLE} people have rows in '{table.name}', so it is released "
                "without rows. Any that were drawn would be theirs."
            )
        columns, rewrites = [*referring, *values], self.rewrites.get(table.name, Rewrites())
        return ChildRows(
            table.name,
            None if child.link.parent == self.family.people else child.link.parent,
            table_of(columns, len(rows)),
            child.parent_rows,
            child.person,
            units.positions,
            references,
            tuple(self._uniques(table, child, [column.name for column in columns])),
            tuple(f"{table.name}.{name}" for name in rewrites.orders),
        )

    def references(
        self,
        table: DatabaseTable,
        child: Child | None,
        people: np.ndarray,
        values: Sequence[Column],
    ) -> tuple[tuple[Reference, ...], list[Column]]:
        earlier = {}
        if child is not None:
            earlier = {
                n: c[child.parent_rows] for n, c in self.inherited[child.link.parent].items()
            }
        references, columns = [], []
        for link in drawn_links(self.family, table.name):
            reference, own = read_reference(self.family, table, link, earlier, people)
            copies = {
                value.name: other.name
                for value in values
                for other in own[1:]
                if _are_equal(value, other)
            }
            references.append(replace(reference, copies=copies))
            columns += own
            earlier[reference.column] = own[0].codes
            self.helpers |= {column.name: f"{table.name}.{link.columns[0]}" for column in own}
            if (share := rare_share(own[0], people)) > _NOTED_SHARE:
                self.warnings.append(
                    f"In {share:.0%} of the rows of '{table.name}', under {MIN_PEOPLE} people "
                    f"refer to the same row of '{link.parent}'. They name a similar uncommon row "
                    "instead, so the count for any one such row means nothing."
                )
        self.inherited[table.name] = earlier
        return tuple(references), columns

    def stand_ins(self, table: DatabaseTable, names: Sequence[str], prefix: str) -> list[Column]:
        """Of a column that is withheld, only whether it is filled is drawn."""
        self.left_out += [prefix + name for name in names]
        flags = []
        for name in (name for name in names if table.rows[name].isna().any()):
            is_filled = table.rows[name].notna().to_numpy(float)
            flags.append(column_of_amounts(filled_name(prefix + name), "number", is_filled))
            self.helpers[flags[-1].name] = prefix + name
        return flags

    def _values(
        self, table: DatabaseTable, rows: pd.DataFrame, people: np.ndarray, units: Histories
    ) -> tuple[list[Column], Histories]:
        origin = open_origin(rows, self.options_for(table.name), need_images=False, labels=[])
        try:
            read = read_values(origin, people, units.people, self.warnings)
        except InputError as error:
            advice = f"--drop {table.name}.COLUMN leaves a column out."
            raise InputError(f"In the table '{table.name}': {error} {advice}") from error
        prefix, self.rewrites[table.name] = f"{table.name}.", read.rewrites
        self.spellings |= {prefix + name: spelling for name, spelling in read.spellings.items()}
        columns = [replace(own.column, name=prefix + name) for name, own in read.spellings.items()]
        return columns + self.stand_ins(table, read.left_out, prefix), read.units

    def _uniques(
        self, table: DatabaseTable, child: Child, drawn: Sequence[str]
    ) -> Iterator[Unique]:
        """The constraints that new keys do not meet, by the drawn columns that they name."""
        names = {column: f"{table.name}.{column}" for column in table.rows}
        for link in drawn_links(self.family, table.name):
            names |= dict.fromkeys(link.columns, reference_name(table.name, link))
        for columns in filter(None, (table.key, *table.uniques)):
            own = tuple(dict.fromkeys(names[c] for c in columns if c not in child.link.columns))
            if not {*own} <= {*drawn}:
                continue
            if {*child.link.columns} <= {*columns}:
                yield Unique(own, "parent")
            else:
                yield Unique(
                    own, "table" if {*columns}.isdisjoint(child.link.columns) else "person"
                )


def _are_equal(own: Column, attribute: Column) -> bool:
    """As a line's price is its product's list price."""
    ours, theirs = (column.cells(column.codes).amounts for column in (own, attribute))
    is_filled = np.isfinite(ours + theirs)
    return bool(
        len(own.amounts) > 2 and is_filled.any() and np.mean((ours == theirs)[is_filled]) > 0.98
    )
