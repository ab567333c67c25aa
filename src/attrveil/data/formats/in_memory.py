"""Tables that are handed over in Python."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa

from attrveil.core.errors import InputError
from attrveil.data.alignment import align_rows, is_pandas
from attrveil.data.formats.columnar import arrow_table, is_vector
from attrveil.data.formats.names import trimmed_names
from attrveil.data.tables import CHUNK_ROWS, Table

_NAME = "the table"


def is_table_in_memory(data: Any) -> bool:
    return (
        isinstance(data, Mapping | pa.Table | pa.RecordBatch)
        or hasattr(type(data), "columns")
        or _is_records(data)
        or _is_from(data, "datasets")
    )


def open_in_memory(data: Any) -> Table:
    if _is_from(data, "datasets"):
        return _open_hugging_face(data)
    if isinstance(data, pa.Table | pa.RecordBatch):
        return arrow_table(_NAME, data.schema, lambda: iter(pa.table(data).to_batches()))
    frame = _as_frame(data)
    names = trimmed_names(frame.columns)
    return Table(
        _NAME,
        names,
        frame.set_axis(names, axis=1).reset_index(drop=True),
        list_columns=[
            name
            for name, (_, column) in zip(names, frame.items(), strict=True)
            if _holds_vectors(column)
        ],
        index=lambda: frame.index if indexed(data) is not None else None,
        index_levels={
            str(name): frame.index.get_level_values(level)
            for level, name in enumerate(frame.index.names)
            if name is not None
        },
    )


def indexed(data: Any) -> pd.Series | pd.DataFrame | None:
    """The pandas object whose index names the rows of `data`, if there is one."""
    parts = data.values() if isinstance(data, dict) else [data]
    return next(filter(is_pandas, parts), None)


def untracked(tensor: Any) -> np.ndarray:
    """A torch tensor of any type, layout and device as an array."""
    tensor = tensor.detach().cpu().to_dense()
    numpy_lacks = str(tensor.dtype).startswith(("torch.bfloat", "torch.float8"))
    return (tensor.float() if numpy_lacks else tensor).numpy()


def _as_frame(data: Any) -> pd.DataFrame:
    if _is_from(data, "polars"):
        data = data.collect() if hasattr(data, "collect") else data
        data = data.to_pandas(use_pyarrow_extension_array=True)
    if is_pandas(data):
        return pd.DataFrame(data)
    if _is_records(data):
        keys = dict.fromkeys(key for record in data for key in record)
        data = {key: [record.get(key) for record in data] for key in keys}
    if not isinstance(data, Mapping):
        raise InputError(
            "The data must be a path, a DataFrame, a mapping of columns or a list of records, not "
            f"a {type(data).__name__}. Pass an array as features=, with its labels as the data."
        )
    aligned = align_rows({f"column '{name}'": values for name, values in data.items()})
    columns = {name: _column(name, values) for name, values in zip(data, aligned, strict=True)}
    if len({len(column) for column in columns.values()}) > 1:
        lengths = ", ".join(f"'{name}' has {len(column):,}" for name, column in columns.items())
        raise InputError(f"The rows do not align: {lengths}. Give columns of equal length.")
    frame, first = pd.DataFrame(columns), indexed(data)
    return frame if first is None else frame.set_axis(first.index)


def _column(name: Any, values: Any) -> pd.Series:
    values = untracked(values) if hasattr(values, "detach") else values
    # pandas would make floats of whole numbers beside a None, and so merge long ids.
    has_none = isinstance(values, list) and any(each is None for each in values)
    try:
        return pd.Series(values, dtype=object if has_none else None).reset_index(drop=True)
    except ValueError as error:
        raise InputError(
            f"Column '{name}' must have one value a row. Pass vectors as features=."
        ) from error


def _holds_vectors(column: pd.Series) -> bool:
    if isinstance(column.dtype, pd.ArrowDtype):
        return is_vector(column.dtype.pyarrow_dtype)
    first = column.iloc[0] if column.dtype == object and len(column) else None
    if isinstance(first, list | tuple):
        return not any(isinstance(each, str | Mapping) for each in first)
    return (
        getattr(first, "ndim", 0) > 0
        and getattr(getattr(first, "dtype", None), "kind", "f") in "biuf"
    )


def _open_hugging_face(data: Any) -> Table:
    if isinstance(data, Mapping):
        raise InputError(
            f"The data holds the splits {', '.join(map(str, data))}. Pass one, as in data['train']."
        )
    if not hasattr(data, "__len__"):
        raise InputError("A streamed data set can be read only once. Load it without streaming.")
    arrow = data.with_format("arrow")
    table = arrow_table(
        _NAME,
        data.features.arrow_schema,
        lambda: (each for part in arrow.iter(CHUNK_ROWS) for each in part.to_batches()),
    )
    return replace(table, index=lambda: None)


def _is_records(data: Any) -> bool:
    return (
        isinstance(data, list | tuple)
        and bool(data)
        and all(isinstance(each, Mapping) for each in data)
    )


def _is_from(data: Any, package: str) -> bool:
    return type(data).__module__.partition(".")[0] == package
