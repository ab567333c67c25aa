"""Rows written chunk by chunk to a file that appears whole or not at all."""

from collections.abc import Iterable, Iterator
from itertools import chain
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv
import pyarrow.parquet as pq

from attrveil.core.atomic import atomic_file
from attrveil.core.cells import NUMBER
from attrveil.core.column_names import listed
from attrveil.core.errors import InputError

_FORMULA = "^(?:[\t\r]|\\s*[=+@\uff1d\uff0b\uff0d\uff20-])"


def write_rows(path: str | Path, chunks: Iterable[pd.DataFrame], overwrite: bool = False) -> int:
    """Write .csv, .parquet or .npy, as the name says, and return the number of rows."""
    path = Path(path)
    writers = {".csv": _write_csv, ".parquet": _write_parquet, ".npy": _write_npy}
    if path.suffix.lower() not in writers:
        raise InputError(f"Cannot tell the format of {path}. End it in .csv, .parquet or .npy.")
    n_rows = 0

    def counted() -> Iterator[pd.DataFrame]:
        nonlocal n_rows
        for chunk in chunks:
            if chunk.columns.has_duplicates:
                repeated = chunk.columns[chunk.columns.duplicated()]
                raise InputError(
                    f"The output would have two columns {listed(repeated)}. Rename one."
                )
            n_rows += len(chunk)
            yield chunk

    with atomic_file(path, overwrite) as draft:
        rest = counted()
        first = next(rest, pd.DataFrame())
        writers[path.suffix.lower()](draft, first, chain([first], rest))
    return n_rows


def _write_csv(path: Path, first: pd.DataFrame, chunks: Iterable[pd.DataFrame]) -> None:
    names = _as_inert_text(pa.array(map(str, first.columns), pa.string())).to_pylist()
    with path.open("wb") as file:
        # Python quotes a name that holds a carriage return only if lines end in one.
        header = pd.DataFrame(columns=names).to_csv(index=False, lineterminator="\r\n")
        file.write(header.removesuffix("\r\n").encode() + b"\n")
        for chunk in chunks:
            table = pa.table([_csv_cells(each) for each in _as_arrow(chunk).columns], names=names)
            pyarrow.csv.write_csv(table, file, pyarrow.csv.WriteOptions(include_header=False))


def _csv_cells(cells: pa.ChunkedArray) -> pa.ChunkedArray:
    if pa.types.is_primitive(cells.type) or pa.types.is_decimal(cells.type):
        return cells
    return _as_inert_text(cells.cast(pa.string()))


def _as_inert_text(texts: pa.Array) -> pa.Array:
    """An apostrophe stops a spreadsheet from running a cell as a formula."""
    runs = pc.and_not(
        pc.match_substring_regex(texts, _FORMULA), pc.match_substring_regex(texts, f"^ *{NUMBER}$")
    )
    return pc.if_else(runs, pc.binary_join_element_wise("'", texts, ""), texts)


def _write_parquet(path: Path, first: pd.DataFrame, chunks: Iterable[pd.DataFrame]) -> None:
    # A column of Python objects that starts with missing cells has no type yet.
    schema = pa.schema(
        field.with_type(pa.string()) if pa.types.is_null(field.type) else field
        for field in _as_arrow(first).schema
    )
    with pq.ParquetWriter(path, schema) as writer:
        for chunk in chunks:
            writer.write_table(_as_arrow(chunk).cast(schema))


def _as_arrow(chunk: pd.DataFrame) -> pa.Table:
    columns = {}
    for name, column in chunk.items():
        try:
            columns[str(name)] = pa.array(column, from_pandas=True)
        except (pa.ArrowException, OverflowError):  # Python objects of several types
            columns[str(name)] = pa.array(column.map(str, na_action="ignore"), from_pandas=True)
    return pa.table(columns)


def _write_npy(path: Path, first: pd.DataFrame, chunks: Iterable[pd.DataFrame]) -> None:
    if words := [str(name) for name, dtype in first.dtypes.items() if dtype.kind not in "biuf"]:
        raise InputError(
            f"A .npy file holds numbers only, so it cannot hold {listed(words)}. "
            "Write .csv or .parquet instead."
        )
    dtype = _common_type(first)
    header = {"descr": np.lib.format.dtype_to_descr(dtype), "fortran_order": False}
    with path.open("wb") as file:
        # NumPy pads the header so that the row count can grow without moving the data.
        np.lib.format.write_array_header_1_0(file, {**header, "shape": (0, first.shape[1])})
        n_rows = 0
        for chunk in chunks:
            file.write(
                chunk.to_numpy(_common_type(chunk)).astype(dtype, casting="same_kind").tobytes()
            )
            n_rows += len(chunk)
        file.seek(0)
        np.lib.format.write_array_header_1_0(file, {**header, "shape": (n_rows, first.shape[1])})


def _common_type(chunk: pd.DataFrame) -> np.dtype:
    dtypes = {getattr(dtype, "numpy_dtype", dtype) for dtype in chunk.dtypes}
    return np.result_type(*dtypes) if dtypes else np.dtype(np.float32)
