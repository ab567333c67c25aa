"""The rows that are to be released, with their people and the roles of their columns."""

from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from attrveil.auditing.decision import Flaw
from attrveil.core.cells import match_column
from attrveil.core.dataset import MISSING, Attribute, ColumnRole
from attrveil.core.errors import InputError
from attrveil.core.sampling import child_rng
from attrveil.core.table import Table
from attrveil.inputs.origin import Origin
from attrveil.releasing.population.association import combinations
from attrveil.releasing.population.columns import Column, Spelling, table_of
from attrveil.releasing.population.geometry import Geometry
from attrveil.releasing.population.histories import Histories
from attrveil.releasing.population.linked.linking import Linking
from attrveil.releasing.population.pool import PoolNotes
from attrveil.releasing.population.rewrites import Rewrites
from attrveil.releasing.population.strata import (
    LARGE_FOR_TABLES,
    LARGE_FOR_VECTORS,
    Labels,
    stratify,
    with_undeclared,
)

MAX_TABLE_COLUMNS = 300


@dataclass(frozen=True, eq=False, kw_only=True)
class Population:
    origin: Origin
    cells: pd.DataFrame  # as typed
    vectors: np.ndarray | None = None
    columns: Mapping[str, Column]  # in the table's order
    pooled: tuple[str, ...]  # the columns that the pool holds
    keep: tuple[Attribute, ...]
    known: tuple[str, ...]
    bin_edges: Mapping[str, np.ndarray]  # of the known amounts of which only the bin is known
    carry: tuple[str, ...] = ()
    left_out: tuple[str, ...] = ()
    ids: tuple[str, ...]  # left out of the release, and listed in the keys

    hide: tuple[Attribute, ...]  # every row has a class, however rare or blank
    attacked: tuple[Attribute, ...]  # the same, without the classes that are too rare to score
    permuted: np.ndarray  # every row's class: all hidden attributes together
    undeclared: np.ndarray  # whether each row lacks a declared hidden class

    people: np.ndarray  # a number for each row
    positions: np.ndarray  # of each row among its person's, where people are released whole
    person_column: str | None  # set if they are; it then holds their new ids
    grouped_by: tuple[str, ...] = ()  # the columns that tell people apart, if any has several rows
    sent_before: np.ndarray | None = None  # the rows of people who are refreshed
    folds: np.ndarray | None = None  # set in a block, whose synthesiser learnt from a sample

    rules: tuple[Any, ...] = ()  # the declared comparisons, on the places of the pooled columns
    linking: Linking | None = None  # if each row is a person, from whom further rows hang
    own_pool: Table | None = None
    rewrites: Rewrites = field(default_factory=Rewrites)  # `columns` holds their parts
    spellings: Mapping[str, Spelling] = field(default_factory=dict)  # of those, or of a ledger
    flaws: tuple[Flaw, ...] = ()  # of earlier pools, so these columns are drawn another way
    trial_of: PoolNotes | None = None  # in a trial release: the notes of the real pool
    warnings: tuple[str, ...]
    seed: int
    for_ledger: bool = False  # if so, its synthesiser has to be stored

    def __len__(self) -> int:
        return len(self.cells)

    def take(self, rows: np.ndarray) -> "Population":
        """These must be all of their people's rows."""
        return replace(
            self,
            cells=self.cells.iloc[rows],
            vectors=None if self.vectors is None else self.vectors[rows],
            columns={name: column.take(rows) for name, column in self.columns.items()},
            keep=tuple(kept.take(rows) for kept in self.keep),
            hide=tuple(hidden.take(rows) for hidden in self.hide),
            attacked=tuple(hidden.take(rows) for hidden in self.attacked),
            permuted=self.permuted[rows],
            undeclared=self.undeclared[rows],
            people=combinations(self.people[rows]),
            positions=self.positions[rows],
            linking=self.linking and self.linking.take(rows, len(self)),
        )

    def without_labels(self, rows: np.ndarray) -> "Population":
        """As if these rows' kept cells were blank."""
        columns, keep = dict(self.columns), []
        for kept in self.keep:
            codes = kept.codes.copy()
            codes[rows] = MISSING
            keep.append(replace(kept, codes=codes, amounts=None).with_missing_class())
            if kept.name in columns:
                columns[kept.name] = columns[kept.name].blanked(rows)
        return replace(self, columns=columns, keep=tuple(keep))

    @property
    def groups(self) -> np.ndarray | None:
        """The people as the audit takes them: None if everyone has one row."""
        return self.people if self.people.max() + 1 < len(self) else None

    @cached_property
    def units(self) -> Histories:
        if self.person_column is None:
            return Histories.of_single_rows(len(self))
        return Histories(self.people, self.positions)

    @cached_property
    def labels(self) -> Labels:
        given = [column.codes for column in self.given()]
        given += [] if self.sent_before is None else [self.sent_before]
        large = LARGE_FOR_TABLES if self.vectors is None else LARGE_FOR_VECTORS
        strata, folds = stratify(
            given, self.people, self.units, large, child_rng(self.seed, "strata")
        )
        folds = folds if self.folds is None else self.folds
        permuted, at_random = with_undeclared(self.permuted, self.undeclared, self.units)
        return Labels(permuted, at_random, self.attacked, strata, folds, self.people, self.units)

    @cached_property
    def geometry(self) -> Geometry:
        assert self.vectors is not None
        return Geometry(self.vectors, self.keep, self.seed)

    @property
    def exactly_known(self) -> list[str]:
        return [name for name in self.known if name not in self.bin_edges]

    @property
    def with_blanks(self) -> tuple[str, ...]:
        """The kept columns whose blanks stay, so that the recipient learns who has one."""
        free = (kept.name for kept in self.keep if kept.name not in self.known)
        return tuple(name for name in free if self.has_blanks(name))

    def has_blanks(self, name: str) -> bool:
        return name in self.pooled and bool(
            self.columns[name].counts() @ self.columns[name].blanks()
        )

    def drawn_names(self) -> dict[str, str]:
        """Each column or part that is drawn, with the name by which the owner knows it."""
        found = {name: self.rewrites.owner(name) for name in self.pooled}
        for child in self.linking.children if self.linking else ():
            assert self.linking is not None
            rewrites, prefix = self.linking.rewrites.get(child.name), f"{child.name}."
            for name in (column.name for column in child.table.types):
                own = rewrites and prefix + rewrites.owner(name.removeprefix(prefix))
                found[name] = own or self.rewrites.owner(name)
        return {**found, **(self.linking.helpers if self.linking else {})}

    def own_name(self, name: str) -> str:
        """A column of the people's table may be written with that table's name, or without it."""
        family = self.linking and self.linking.family
        table, _, column = name.partition(".")
        is_own = (
            family and match_column(table, [family.people]) and match_column(column, [*self.cells])
        )
        return column if is_own else name

    def named(self, names: Sequence[str]) -> list[Column]:
        return [self.columns[name] for name in names]

    def table(self) -> Table:
        if self.vectors is None:
            return table_of(self.named(self.pooled))
        return Table.of_numbers(self.vectors.reshape(len(self), -1).astype(np.float32))

    def declared(self) -> list[Column]:
        """The known columns, as far as they are known."""
        return [
            column.binned(self.bin_edges[column.name]) if column.name in self.bin_edges else column
            for column in self.named(self.known)
        ]

    def given(self) -> list[Column]:
        """All that a released row shares with its person, by design."""
        found = self.declared() + [column.filled() for column in self.named(self.with_blanks)]
        return found + ([self.units.size_column()] if np.ptp(self.units.sizes) else [])

    def spelling(self, name: str) -> Spelling:
        if name in self.spellings:
            return self.spellings[name]
        return Spelling(self.columns[name], self.cells[name], self.origin.table.notations.get(name))

    def read(self, name: str) -> Column:
        """Any column of the input, whatever its role."""
        own = self.origin.table.find(name)  # a later batch may spell its header otherwise
        cells = self.origin.table.plain(self.cells[[name]].set_axis([own], axis=1), [own])
        return Column.read(cells[own], name)

    def unreleased(self) -> list[Column]:
        """The columns that a recipient does not get, but might learn elsewhere."""
        taken = {
            *self.pooled,
            *self.carry,
            *self.known,
            *self.ids,
            self.origin.group,
            self.origin.split,
        }
        taken |= {hidden.name for hidden in self.hide}
        found = []
        for name in [name for name in self.cells if name not in taken][:MAX_TABLE_COLUMNS]:
            with suppress(InputError):  # a dropped column need not be readable
                column = self.read(name)
                if column.n_codes > 1 and not column.recognised(self.people).identifies:
                    found.append(column)
        return found

    def described(self) -> tuple[ColumnRole, ...]:
        """Each column's type and role, for the result."""
        origin = self.origin
        named = {
            "hidden": [hidden.name for hidden in self.hide],
            "kept": [kept.name for kept in self.keep],
            "known": self.known,
            "carried": self.carry,
            "input": [name for name in self.pooled if name in self.cells],
            "left out": [
                n
                for n in self.left_out
                if n in self.cells and n not in (origin.group, origin.split)
            ],
        }

        def type_of(name: str, role: str) -> str | None:
            if own := match_column(name, list(self.columns)):
                if own in self.rewrites.orders:
                    return "id"
                return self.columns[own].type
            is_unread = role in ("dropped", "unused") or name not in self.cells
            return None if is_unread else origin.type_of(self.cells, name, self.groups)

        roles = origin.roles({role: origin.find(names) for role, names in named.items()}).items()
        return tuple(ColumnRole(name, type_of(name, role), role) for name, role in roles)
