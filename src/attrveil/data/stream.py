"""A model's inputs in chunks, at constant memory and with no labels needed."""

import os
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any, Unpack

import numpy as np
import pandas as pd

from attrveil.core.column_names import find_model_columns, listed
from attrveil.core.dataset import InputKind, Inputs
from attrveil.core.errors import InputError
from attrveil.data.arrays import array_inputs, open_array
from attrveil.data.image_paths import locate_images
from attrveil.data.options import SourceOptions, as_names, check_options, wants_images
from attrveil.data.origin import open_origin, read_texts

Chunks = Iterator[tuple[Inputs, pd.DataFrame]]


def stream_inputs(
    data: Any,
    *,
    kind: InputKind,
    columns: Sequence[str] = (),
    column: str | None = None,
    carry: Sequence[str] = (),
    **options: Unpack[SourceOptions],
) -> Chunks:
    """Chunks of inputs in row order, each with the `carry` columns exactly as they were written.

    `kind`, `columns` (of a table) and `column` (of texts or images) are what the model took.
    """
    check_options(options)
    _refuse_other_kind(kind, options)
    options = {**options, "group": None, "split": None, "drop": None}  # new rows may lack them
    if kind in ("vectors", "windows"):
        chunks = _array_chunks(data, carry, options)
    elif kind == "table":
        chunks = _table_chunks(data, columns, carry, options)
    else:
        chunks = _raw_chunks(data, kind, column, carry, options)
    empty = True
    for chunk in chunks:
        empty = False
        yield chunk
    if empty:
        raise InputError("The table has no rows of data. Export it again.")


def _refuse_other_kind(kind: InputKind, options: SourceOptions) -> None:
    misfits = {
        "--features": options.get("features") is not None and kind not in ("vectors", "windows"),
        "--text": options.get("text") is not None and kind != "text",
        "--images": wants_images(options) and kind != "images",
    }
    for option, misfit in misfits.items():
        if misfit:
            raise InputError(f"The model was fitted on {kind} input. Leave out {option}.")


def _table_chunks(
    data: Any, columns: Sequence[str], carry: Sequence[str], options: SourceOptions
) -> Chunks:
    if _is_npy(data) or not (_is_path(data) or _is_table(data)):
        raise InputError(f"The model takes a table with the columns {listed(columns)}. Give one.")
    origin = open_origin(data, options, need_images=False)
    needed, carried = find_model_columns(columns, origin.table.columns), origin.find(carry)
    for frame in origin.table.chunks(list(dict.fromkeys(needed + carried))):
        values = origin.table.plain(frame, needed).set_axis(list(columns), axis=1)
        yield Inputs("table", values), frame[carried]


def _array_chunks(data: Any, carry: Sequence[str], options: SourceOptions) -> Chunks:
    features = options.get("features")
    if features is None and _is_path(data) and not _is_npy(data):
        raise InputError("The model was fitted on an array. Pass one with --features X.npy.")
    if features is None or data is None:
        if as_names(carry):
            raise InputError(
                f"An array has no column {listed(as_names(carry))} to carry. "
                "Give a table that has it, and the array with --features."
            )
        for chunk in open_array(data if features is None else features, "features").chunks():
            yield array_inputs(chunk), pd.DataFrame(index=range(len(chunk)))
        return
    array, origin = open_array(features, "features"), open_origin(data, options, need_images=False)
    frames = origin.table.aligned_with(len(array), "features").chunks(origin.find(carry))
    waiting = next(frames)
    for chunk in array.chunks():
        while len(waiting) < len(chunk):
            waiting = pd.concat([waiting, next(frames)], ignore_index=True)
        yield array_inputs(chunk), waiting.iloc[: len(chunk)].reset_index(drop=True)
        waiting = waiting.iloc[len(chunk) :]


def _raw_chunks(
    data: Any, kind: InputKind, column: str | None, carry: Sequence[str], options: SourceOptions
) -> Chunks:
    column = options.get("text") or options.get("image_column") or column or kind
    if not (_is_path(data) or _is_table(data)):
        data = {column: [os.fspath(each) if _is_path(each) else each for each in data]}
    if kind == "text":
        options = {**options, "text": column}
    elif not (_is_path(data) and Path(data).is_dir()):
        options = {**options, "image_column": column}
    origin = open_origin(data, options, need_images=kind == "images")
    name, carried = str(origin.text or origin.image_column), origin.find(carry)
    for frame in origin.table.chunks(list(dict.fromkeys([name, *carried]))):
        if kind == "text":
            yield Inputs(kind, read_texts(frame[name]), name), frame[carried]
            continue
        skip_bad = bool(options.get("skip_bad_images"))
        if skip_bad and not carried:
            raise InputError(
                "--skip-bad-images would leave gaps that nothing in the output shows. "
                f"Carry a column such as '{name}', or leave the option out."
            )
        paths, usable, _ = locate_images(frame[name], origin.image_folder, skip_bad)
        rows = np.flatnonzero(usable)
        yield Inputs(kind, paths[rows], name), frame[carried].iloc[rows].reset_index(drop=True)


def _is_path(data: Any) -> bool:
    return isinstance(data, str | os.PathLike)


def _is_npy(data: Any) -> bool:
    return _is_path(data) and Path(data).suffix.lower() == ".npy"


def _is_table(data: Any) -> bool:
    return isinstance(data, Mapping) or hasattr(data, "columns")
