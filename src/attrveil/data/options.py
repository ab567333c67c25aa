"""The options that say how to read a source."""

import os
from collections.abc import Mapping, Sequence
from typing import Any, TypedDict

from attrveil.core.errors import InputError, unknown_name

Names = str | Sequence[str]


class SourceOptions(TypedDict, total=False):
    """How to read the data. An option that is None counts as not given."""

    features: Any  # a .npy path, an array, a tensor or a DataFrame, aligned with the rows
    text: str | None
    images: str | os.PathLike[str] | None
    image_column: str | None
    skip_bad_images: bool
    lfw_threshold: float
    drop: Names | None
    group: str | None
    split: str | None
    names: Names | None  # of the columns of a file that has no header
    bins: int | Mapping[str, int | Sequence[float]] | None
    separator: str | None
    decimal: str | None
    encoding: str | None
    sheet: str | None


def check_options(options: SourceOptions) -> None:
    for name in options:
        if name not in SourceOptions.__annotations__:
            raise unknown_name("option", name, SourceOptions.__annotations__)
    if options.get("decimal") not in (None, ".", ","):
        raise InputError("--decimal must be '.' or ','.")
    given = [f"--{key}" for key in ("features", "text") if options.get(key) is not None]
    given += ["--images"] if wants_images(options) else []
    if len(given) > 1:
        raise InputError(f"{' and '.join(given)} each name the inputs. Give only one of them.")


def wants_images(options: SourceOptions) -> bool:
    return options.get("images") is not None or options.get("image_column") is not None


def as_names(names: Names | None) -> list[str]:
    if names is None:
        return []
    return [str(names)] if isinstance(names, str | int) else [str(name) for name in names]
