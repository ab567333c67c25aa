"""Numeric arrays, from .npy files or from memory."""

import math
import os
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from attrveil.core.column_names import listed
from attrveil.core.dataset import Inputs
from attrveil.core.errors import InputError
from attrveil.core.limits import MAX_COLUMNS

CHUNK_VALUES = 2_000_000


@dataclass(frozen=True)
class RowArray:
    """An array with a row for each example, of a usable type and shape, not yet read."""

    source: Path | np.ndarray
    shape: tuple[int, ...]
    what: str

    def __len__(self) -> int:
        return self.shape[0]

    def chunks(self) -> Iterator[np.ndarray]:
        step = max(1, CHUNK_VALUES // math.prod(self.shape[1:]))
        for start in range(0, len(self), step):
            # Each chunk has its own mapping, because pages stay resident until it is closed.
            whole = _map(self.source, self.what) if isinstance(self.source, Path) else self.source
            chunk = np.array(_with_columns(whole)[start : start + step], order="C")
            del whole
            _refuse_non_finite(chunk, start, self.what)
            yield _native(chunk)


def open_array(source: Any, what: str) -> RowArray:
    """Check an array's type and shape. `what` names it in messages, as in 'features'."""
    path = Path(source) if isinstance(source, str | os.PathLike) else None
    array = _numeric(source, what) if path is None else _map(path, what)
    if array.dtype.kind not in "biuf":
        raise InputError(f"The {what} must be real numbers, not {array.dtype}. Convert them.")
    if not 1 <= array.ndim <= 3 or array.size == 0:
        raise InputError(
            f"The {what} have the shape {array.shape}. Give rows x features, or "
            "rows x time x channels, with at least one of each."
        )
    shape = _with_columns(array).shape
    if max(shape[1:]) > MAX_COLUMNS:
        raise InputError(
            f"The {what} have {max(shape[1:]):,} values a row, and the limit is {MAX_COLUMNS:,}. "
            "Check that rows come first, or reduce the width."
        )
    return RowArray(path or array, shape, what)


def read_array(source: Any, what: str) -> np.ndarray:
    """A finite array of two or three dimensions, in its own dtype. A 1-D one is one column."""
    opened = open_array(source, what)
    whole = np.load(opened.source) if isinstance(opened.source, Path) else opened.source
    whole = _with_columns(whole)
    step = max(1, CHUNK_VALUES // whole[0].size)
    for start in range(0, len(whole), step):
        _refuse_non_finite(whole[start : start + step], start, what)
    return _native(whole)


def array_inputs(array: np.ndarray) -> Inputs:
    return Inputs("windows" if array.ndim == 3 else "vectors", array)


def in_memory_array(values: Any) -> np.ndarray:
    """NumPy's view of an array, a sparse matrix, or a torch tensor on any device."""
    if hasattr(values, "detach"):
        values = values.detach().cpu()
        values = values.float() if str(values.dtype) == "torch.bfloat16" else values
    if np.ma.is_masked(values):
        values = values.astype(np.float64).filled(np.nan)
    return np.asarray(values.toarray() if hasattr(values, "toarray") else values)


def _numeric(source: Any, what: str) -> np.ndarray:
    source = source.to_pandas() if hasattr(source, "to_pandas") else source
    if isinstance(source, pd.Series | pd.DataFrame):
        frame = pd.DataFrame(source)
        if words := [str(name) for name, dtype in frame.dtypes.items() if dtype.kind not in "biuf"]:
            raise InputError(
                f"The {what} must be numbers, but the column(s) {listed(words)} are not. "
                "Leave them out, or pass the whole table as the data."
            )
        array = frame.to_numpy()
        return frame.to_numpy(np.float64, na_value=np.nan) if array.dtype == object else array
    try:
        array = in_memory_array(source)
        return array.astype(np.float64) if array.dtype == object else array
    except (TypeError, ValueError) as error:
        raise InputError(f"The {what} must be rows of numbers of equal length: {error}") from error


def _map(path: Path, what: str) -> np.ndarray:
    try:
        return np.lib.format.open_memmap(path, mode="r")
    except OSError as error:
        raise InputError(f"Cannot read the {what} at {path}: {error.strerror}.") from error
    except Exception as error:  # a damaged header fails in many ways
        cause = (
            "holds pickled Python objects, which attrveil never loads"
            if "Python objects" in str(error)
            else "is not a complete .npy file"
        )
        raise InputError(
            f"{path} {cause}. Save the {what} as one numeric array with numpy.save."
        ) from error


def _with_columns(array: np.ndarray) -> np.ndarray:
    return array[:, None] if array.ndim == 1 else array


def _native(array: np.ndarray) -> np.ndarray:
    return array.astype(array.dtype.newbyteorder("="), copy=False)


def _refuse_non_finite(chunk: np.ndarray, start: int, what: str) -> None:
    finite = np.isfinite(chunk)
    if not finite.all():
        row, *place = np.argwhere(~finite)[0].tolist()
        raise InputError(
            f"The {what} hold NaN or infinite values, first at index {[start + row, *place]}. "
            "Replace them with numbers, or leave those rows out."
        )
