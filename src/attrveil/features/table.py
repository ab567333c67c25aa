"""Tables of mixed types as rows of float32 features."""

from collections.abc import Mapping
from dataclasses import asdict, dataclass, field
from functools import cached_property

import numpy as np

from attrveil.core.column_names import find_model_columns, listed, match_column
from attrveil.core.dataset import ColumnRole, Inputs
from attrveil.core.errors import InputError
from attrveil.core.stage import State
from attrveil.features.base import Batch, Featuriser
from attrveil.features.moments import CLIP
from attrveil.features.table_columns import AmountColumn, CategoryColumn
from attrveil.features.table_fitting import Column, fit_columns


@dataclass(frozen=True, eq=False)
class TableEncoder(Featuriser):
    """Each column's features, side by side. A column's type is settled once, by `fit`."""

    parts: tuple[Column, ...]
    ignored: tuple[str, ...] = ()
    warnings: tuple[str, ...] = ()
    types: Mapping[str, str] = field(default_factory=dict)  # of the columns that `fit` was given

    @property
    def columns(self) -> tuple[str, ...]:
        return tuple(part.name for part in self.parts)

    @property
    def width(self) -> int:
        return sum(part.width for part in self.parts)

    @property
    def row_shape(self) -> tuple[int, ...]:
        return (self.width,)

    @classmethod
    def fit(
        cls, inputs: Inputs, groups: np.ndarray | None = None, for_attack: bool = False
    ) -> "TableEncoder":
        """Ids and free text are left out. `for_attack`, what can be encoded of them is kept."""
        return cls(*fit_columns(inputs, groups, for_attack))

    def described(self, column: ColumnRole) -> ColumnRole:
        """An input's type, and whether it is used. A saved model knows only its own columns."""
        if column.role != "input":
            return column
        kind = self.types.get(column.name)
        if (name := match_column(column.name, self._part_types)) is None:
            return ColumnRole(column.name, kind, "left out")
        return ColumnRole(column.name, kind or self._part_types[name], "input")

    @cached_property
    def _part_types(self) -> dict[str, str]:
        return {part.name: part.type for part in self.parts}

    def read(self, inputs: Inputs) -> Batch:
        if inputs.kind != "table":
            raise InputError(
                f"The model takes a table with the columns {listed(self.columns)}, "
                f"not {inputs.kind} input. Give it such a table."
            )
        table = {str(name): column for name, column in inputs.values.items()}
        out = np.zeros((len(inputs), self.width), dtype=np.float32)
        start, cells, faults = 0, [], []
        for part, name in zip(self.parts, find_model_columns(self.columns, table), strict=True):
            cells.append(part.read(table[name]))
            part.write(cells[-1], out[:, start : start + part.width])
            start += part.width
            if isinstance(part, CategoryColumn) and (fault := part.fault(table[name], cells[-1])):
                faults.append(fault)
        return Batch(out, tuple(cells), faults=tuple(faults))

    def blurred(self, features: np.ndarray) -> list[str]:
        """The columns in which over 1% of these rows hold a category too rare to be encoded."""
        blocks = np.split(features, np.cumsum([part.width for part in self.parts])[:-1], axis=1)
        return [
            part.name
            for part, block in zip(self.parts, blocks, strict=True)
            if isinstance(part, CategoryColumn) and block.any(1).mean() < 0.99
        ]

    def state(self) -> State:
        columns = [asdict(part) for part in self.parts]
        return State("table", {"columns": columns, "clip": CLIP, "ignored": list(self.ignored)})

    @classmethod
    def from_state(cls, state: State) -> "TableEncoder":
        parts = tuple(
            CategoryColumn(**part) if part["type"] == "category" else AmountColumn(**part)
            for part in state.config["columns"]
        )
        return cls(parts, tuple(state.config["ignored"]))
