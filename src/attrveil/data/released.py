"""Another tool's release, to be audited: an array, or a table that may hold words."""

from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from attrveil.core.cells import is_categorical, read_numbers
from attrveil.core.column_names import match_column
from attrveil.core.dataset import Inputs
from attrveil.core.errors import InputError
from attrveil.data.arrays import array_inputs, as_array, read_array
from attrveil.data.companions import Beside, is_table, open_companion
from attrveil.data.options import SourceOptions, as_names
from attrveil.data.origin import open_origin

_WHAT = "released values"
_OF_THE_FILE = ("names", "separator", "decimal", "encoding", "sheet")


def read_released(
    released: Any, data: Any, n_rows: int, options: SourceOptions
) -> tuple[Inputs, list[str]]:
    """A row for each of the `n_rows` rows of `data`, in its order, and warnings.

    Finite numbers come as an array. Words, dates, gaps or declared categories make it a table.
    """
    reading: Any = {key: value for key, value in options.items() if key in _OF_THE_FILE}
    beside = Beside(data, lambda: open_origin(data, reading, need_images=False).table)
    released = beside.ordered(released, _WHAT)
    if not (is_table(released) or isinstance(released, pd.Series)):
        array = read_array(released, _WHAT)
        if len(array) != n_rows:
            raise _misaligned("array", len(array), n_rows)
        return array_inputs(array), []
    opened, columns = open_companion(released, beside, options, _WHAT)
    if (table := opened.with_rows(n_rows)) is None:
        raise _misaligned("table", opened.count(), n_rows)
    codes = [name for name in columns if match_column(name, as_names(options.get("categorical")))]
    table, notes = replace(table, categorical=table.categorical.union(codes)), list(table.warnings)
    frame = table.plain(table.read(notes), columns)
    parts = [
        _spread(frame[name]) if name in table.list_columns else frame[name] for name in columns
    ]
    frame = pd.concat(parts, axis=1)
    numbers = []
    for _, column in frame.items():
        numbers.append(read_numbers(column)[0])
        if is_categorical(column) or np.isnan(numbers[-1]).any():
            return Inputs("table", frame, categorical=frozenset(codes)), notes
    return array_inputs(read_array(np.column_stack(numbers), _WHAT)), notes


def _spread(column: pd.Series) -> pd.DataFrame:
    vectors = as_array(column, _WHAT).reshape(len(column), -1)
    return pd.DataFrame(vectors).add_prefix(f"{column.name}_")


def _misaligned(kind: str, count: int, n_rows: int) -> InputError:
    return InputError(
        f"The released {kind} has {count:,} rows, but the table has {n_rows:,}. "
        "Give one released row for each, in the same order."
    )
