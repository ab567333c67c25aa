"""A table's column of file names, checked against the images on disk."""

import unicodedata
import warnings
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pandas as pd

from attrveil.core.errors import InputError
from attrveil.core.images import BadImageError, read_rgb
from attrveil.core.progress import progress

_THREADS = 4  # each may hold one image of the largest size
_CHUNK = 256
_NAMED = 5


def locate_images(
    names: pd.Series, folder: Path | None, skip_bad: bool
) -> tuple[np.ndarray, np.ndarray, list[str]]:
    """A path for every row, which rows are usable, and warnings.

    Every file is decoded to its end, since nothing less finds a truncated one.
    """
    folder = Path(folder or ".").absolute()
    if not folder.is_dir():
        raise InputError(f"The image folder {folder} does not exist. Check --images.")
    cells = names.astype("string").fillna("").str.strip().tolist()
    paths = [_resolve(folder, cell) if cell else "" for cell in cells]
    faults = _find_faults([path for path in dict.fromkeys(paths) if path])
    problems = {
        row: faults[path] if path else f"row {row + 1} (no file name)"
        for row, path in enumerate(paths)
        if not path or path in faults
    }
    usable = np.ones(len(paths), dtype=bool)
    usable[list(problems)] = False
    if not problems:
        return np.array(paths, dtype=object), usable, []
    distinct = list(dict.fromkeys(problems.values()))
    named = "; ".join(distinct[:_NAMED])
    if len(distinct) > _NAMED:
        named += f"; and {len(distinct) - _NAMED:,} more"
    if not usable.any():
        raise InputError(
            f"No row has a usable image: {named}. Check --images and --image-column; "
            "--skip-bad-images would leave no rows."
        )
    count = f"{len(problems):,} of {len(paths):,} rows"
    if not skip_bad:
        raise InputError(
            f"There is no usable image for {count}: {named}. "
            "Mend the files, or pass --skip-bad-images to leave those rows out."
        )
    return np.array(paths, dtype=object), usable, [f"Left out {count} for a bad image: {named}."]


def _resolve(folder: Path, name: str) -> str:
    """A table made on Windows has backslashes, and macOS spells accents in its own way."""
    portable = name.replace("\\", "/")
    for spelling in (name, *(unicodedata.normalize(form, portable) for form in ("NFC", "NFD"))):
        try:
            if (folder / spelling).is_file():
                return str(folder / spelling)
        except OSError:  # such as a name that is too long; decoding will report it
            break
    return str(folder / portable)


def _find_faults(paths: list[str]) -> dict[str, str]:
    faults: dict[str, str] = {}
    chunks = [paths[start : start + _CHUNK] for start in range(0, len(paths), _CHUNK)]
    with (
        warnings.catch_warnings(action="ignore"),  # Pillow's remarks on size and on odd metadata
        progress("Checking images", len(paths)) as advance,
        ThreadPoolExecutor(_THREADS) as pool,
    ):
        for chunk, found in zip(chunks, pool.map(_faults_in, chunks), strict=True):
            faults |= found
            advance(len(chunk))
    return faults


def _faults_in(paths: list[str]) -> dict[str, str]:
    faults = {}
    for path in paths:
        try:
            read_rgb(path, at_least=1)
        except BadImageError as error:
            faults[path] = str(error)
    return faults
