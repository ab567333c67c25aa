"""Rows of inputs with the labels that go with them."""

from dataclasses import dataclass, field, replace
from typing import Any, Literal

import numpy as np

from attrveil.core.attribute import MISSING, Attribute

InputKind = Literal["table", "vectors", "windows", "images", "text"]


@dataclass(frozen=True, eq=False)
class Inputs:
    """Raw inputs, one entry a row.

    `values` is a DataFrame (table), a rows x features array (vectors), a rows x time x channels
    array (windows), or an object array of file paths (images) or of strings (text).
    """

    kind: InputKind
    values: Any
    column: str | None = None  # where the paths or the texts came from
    categorical: frozenset[str] = frozenset()  # a table's columns that --categorical names

    def __len__(self) -> int:
        return len(self.values)

    def take(self, rows: np.ndarray | slice) -> "Inputs":
        taken = self.values.iloc[rows] if self.kind == "table" else self.values[rows]
        return replace(self, values=taken)


@dataclass(frozen=True)
class ColumnRole:
    """What a run made of one column of its table. docs/inputs.md lists the types and the roles."""

    name: str
    type: str | None  # None if its cells were not read
    role: str


@dataclass(frozen=True)
class Gap:
    """Something about a hidden attribute that the labels cannot show.

    The verdict names each. An `assumed` one is on the user's word, and joins the certificate's
    assumptions; an `unjudged` one forbids `met` and `certified`.
    """

    attribute: str
    sentence: str
    kind: Literal["named", "assumed", "unjudged"] = "named"


@dataclass(frozen=True, eq=False)
class Dataset:
    """Everything that a workflow reads. A row that lacks a label is here too: it is released."""

    inputs: Inputs | None  # None when the source holds labels alone
    keep: tuple[Attribute, ...]
    hide: tuple[Attribute, ...]
    expose: tuple[Attribute, ...]  # further columns to score; their labels may be missing
    groups: np.ndarray | None  # a group number for each row
    is_test: np.ndarray | None  # the user's own split
    source_rows: np.ndarray  # each row's position in the source, to align other arrays with it
    n_source_rows: int
    warnings: tuple[str, ...] = ()
    gaps: tuple[Gap, ...] = ()
    carried: Inputs | None = None  # columns that go out unchanged beside the release
    reading: dict[str, Any] = field(default_factory=dict)  # how the file was read, for a model
    columns: tuple[ColumnRole, ...] = ()  # of the source; a featuriser types the table inputs

    def __len__(self) -> int:
        return len(self.source_rows)

    def labelled(self, rows: np.ndarray) -> np.ndarray:
        """Those of `rows` that have every kept and hidden label."""
        for each in (*self.keep, *self.hide):
            rows = rows[each.codes[rows] != MISSING]
        return rows

    def take(self, rows: np.ndarray) -> "Dataset":
        return replace(
            self,
            inputs=None if self.inputs is None else self.inputs.take(rows),
            carried=None if self.carried is None else self.carried.take(rows),
            keep=tuple(each.take(rows) for each in self.keep),
            hide=tuple(each.take(rows) for each in self.hide),
            expose=tuple(each.take(rows) for each in self.expose),
            groups=None if self.groups is None else self.groups[rows],
            is_test=None if self.is_test is None else self.is_test[rows],
            source_rows=self.source_rows[rows],
        )
