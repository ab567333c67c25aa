"""A table or a face folder, with the columns that the options name."""

import os
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from attrveil.core.errors import InputError
from attrveil.data.faces import read_face_folder
from attrveil.data.options import Names, SourceOptions, as_names, check_options, wants_images
from attrveil.data.tables import Table, open_table


@dataclass(frozen=True, eq=False)
class Origin:
    """Where the rows come from. Column names are spelled as in the table."""

    table: Table
    group: str | None
    split: str | None
    text: str | None
    image_column: str | None
    image_folder: Path | None
    reserved: frozenset[str]  # columns that are neither labels nor table inputs by default
    warnings: tuple[str, ...]

    def find(self, names: Names | None) -> list[str]:
        return list(dict.fromkeys(map(self.table.find, as_names(names))))


def open_origin(data: Any, options: SourceOptions, need_images: bool) -> Origin:
    """`need_images` is whether a face folder's own images are wanted, failing other inputs."""
    check_options(options)
    group, split = options.get("group"), options.get("split")
    image_column, folder = options.get("image_column"), options.get("images")
    helpers: list[str | None] = []
    warnings: list[str] = []
    if isinstance(data, str | os.PathLike) and Path(data).is_dir():
        other_inputs = options.get("features") is not None or options.get("text") is not None
        need_images = (need_images or wants_images(options)) and not other_inputs
        faces = read_face_folder(Path(data), options.get("lfw_threshold") or 0.0, need_images)
        data, warnings = faces.table, list(faces.warnings)
        helpers = [faces.image_column, faces.group, faces.split]
        group, split = group or faces.group, split or faces.split
        image_column = image_column or (faces.image_column if need_images else None)
    elif folder is not None and image_column is None:
        raise InputError("--images needs --image-column, the column that holds the file names.")
    table = open_table(data, options)
    group, split, text, image_column = (
        None if name is None else table.find(name)
        for name in (group, split, options.get("text"), image_column)
    )
    dropped = [table.find(name) for name in as_names(options.get("drop"))]
    reserved = [group, split, text, image_column, *helpers, *dropped]
    return Origin(
        table,
        group,
        split,
        text,
        image_column,
        None if folder is None else Path(folder),
        frozenset(name for name in reserved if name is not None),
        (*warnings, *table.warnings),
    )


def read_texts(column: pd.Series) -> np.ndarray:
    """An object array of strings, with '' for a missing one."""
    cells = column.astype(object).where(column.notna(), "")
    return np.array([str(cell).strip() for cell in cells], dtype=object)
