"""Images on disk: decoding one, checking a table's column of them, and folders of faces.

A picture is read as upright 8-bit RGB. CelebA and LFW are read as their publishers lay them out.
"""

import math
import unicodedata
import warnings
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from attrveil.core.errors import InputError, require
from attrveil.core.limits import MAX_IMAGE_PIXELS
from attrveil.core.runtime import progress

if TYPE_CHECKING:
    from PIL.Image import Image

# Pillow reads many more, but some of them, such as EPS, by running another program.
FORMATS = ("JPEG", "PNG", "WEBP", "BMP", "GIF", "TIFF", "PPM", "AVIF")

_THREADS = 4  # each may hold one image of the largest size
_CHUNK = 256
_NAMED = 5

IMAGE, PERSON, SPLIT = "image", "person", "split"

_CELEBA_LABELS = ("list_attr_celeba.txt", "list_attr_celeba.csv")
_CELEBA_PLACES = (".", "Anno", "Eval", "Img")
_CELEBA_IMAGES = ("img_align_celeba", "img_align_celeba_png")
_CELEBA_PARTITIONS = {0: "train", 1: "train", 2: "test"}  # 1 is the validation partition
_LFW_LABELS = "lfw_attributes.txt"
_LFW_IMAGES = ("lfw-deepfunneled", "lfw_funneled", "lfw")  # the best aligned first


class BadImageError(InputError):
    """A file that cannot be used as an image. The message is 'PATH (reason)'."""


def read_rgb(path: str, at_least: int | None = None) -> "Image":
    """Decode a whole file. A large JPEG may come back shrunk, with no side below `at_least`."""
    pil, operations = require("PIL.Image", "backbones"), require("PIL.ImageOps", "backbones")
    too_large = f"more than the limit of {MAX_IMAGE_PIXELS:,} pixels"
    try:
        with pil.open(path, formats=FORMATS) as image:
            if image.width * image.height > MAX_IMAGE_PIXELS:
                raise pil.DecompressionBombError
            if at_least:
                image.draft(None, (at_least, at_least))
            image.load()
            operations.exif_transpose(image, in_place=True)
            return _as_rgb(image)
    except FileNotFoundError:
        reason = "missing"
    except pil.DecompressionBombError:
        reason = too_large
    except pil.UnidentifiedImageError:
        reason = "corrupt, or not a supported kind of image"
    except (OSError, ValueError, SyntaxError, EOFError) as error:
        reason = f"corrupt or unreadable: {error}"
    raise BadImageError(f"{path} ({reason})")


def read_square(path: str, size: int) -> np.ndarray:
    """The largest central square, resized to 3 x size x size uint8."""
    # The JPEG decoder shrinks fast but coarsely, so the last halving is left to a bicubic filter.
    image = read_rgb(path, at_least=2 * size)
    square = require("PIL.ImageOps", "backbones").fit(image, (size, size))
    return np.asarray(square).transpose(2, 0, 1)


def for_each_image(label: str, n_images: int, work: Callable[[int], None]) -> None:
    """Call `work` with each image's number, in a few threads, and announce the progress."""

    def do_chunk(start: int) -> int:
        rows = range(start, min(start + _CHUNK, n_images))
        for row in rows:
            work(row)
        return len(rows)

    with progress(label, n_images) as advance, ThreadPoolExecutor(_THREADS) as pool:
        for done in pool.map(do_chunk, range(0, n_images, _CHUNK)):
            advance(done)


def _as_rgb(image: "Image") -> "Image":
    pil = require("PIL.Image", "backbones")
    if image.mode.startswith("I") or image.mode == "F":
        # Pillow's own conversion clips at 255, which would turn a 16-bit picture white.
        values = np.nan_to_num(np.asarray(image, dtype=np.float32))
        white = 1 if image.mode == "F" else 65_535
        if values.min() < 0 or values.max() > white:
            raise ValueError(f"its values lie outside 0 to {white:,}")
        image = pil.fromarray(np.rint(values * (255 / white)).astype(np.uint8))
    if image.has_transparency_data:
        # Dropping the alpha channel would expose pixels that no viewer shows.
        image = pil.alpha_composite(pil.new("RGBA", image.size, "white"), image.convert("RGBA"))
    return image.convert("RGB")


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
    faults = {}

    def check(row: int) -> None:
        try:
            read_rgb(paths[row], at_least=1)
        except BadImageError as error:
            faults[paths[row]] = str(error)

    with warnings.catch_warnings(action="ignore"):  # Pillow's remarks on size and on odd metadata
        for_each_image("Checking images", len(paths), check)
    return faults


@dataclass(frozen=True, eq=False)
class FaceFolder:
    """A row for each face, with its attributes as 0 or 1."""

    table: pd.DataFrame
    image_column: str
    group: str | None
    split: str | None
    warnings: tuple[str, ...]


def is_face_folder(folder: Path) -> bool:
    return folder.is_dir() and bool(
        _find_published(folder, *_CELEBA_LABELS) or _find_published(folder, _LFW_LABELS)
    )


def read_face_folder(
    folder: Path, lfw_threshold: float = 0.0, need_images: bool = True
) -> FaceFolder:
    """Read the labels and, if `need_images`, keep the rows whose image is there.

    Without `need_images` the paths are where the images would be, and may not exist.
    An LFW attribute is present where its score is above `lfw_threshold`.
    """
    folder = Path(folder).resolve()
    warnings = []
    if labels := _find_published(folder, *_CELEBA_LABELS):
        table = _read_celeba(folder, labels)
        places = [folder / place / name for name in _CELEBA_IMAGES for place in _CELEBA_PLACES]
        pattern = "*.*"
        if PERSON not in table:
            warnings.append(
                f"{folder} has no identity_CelebA.txt, so rows are not grouped by person, and "
                "scores may be inflated by faces of one person on both sides of a split."
            )
    elif (folder / _LFW_LABELS).is_file():
        table = _read_lfw(folder / _LFW_LABELS, lfw_threshold)
        places, pattern = [folder / name for name in _LFW_IMAGES], "*/*.*"
    else:
        raise InputError(
            f"{folder} is neither a CelebA folder (it has no list_attr_celeba.txt or .csv) nor an "
            f"LFW folder (it has no {_LFW_LABELS}). For other images, pass a table as DATA, with "
            "--images and --image-column."
        )
    if need_images:
        on_disk = _list_images(places, pattern)
        table[IMAGE] = [on_disk.get(_stem(name)) for name in table[IMAGE].tolist()]
        absent = table[IMAGE].isna()
        if absent.all():
            raise InputError(
                f"{folder} has labels but none of their images. Unpack the images into {places[0]}."
            )
        if absent.any():
            warnings.append(
                f"{absent.sum():,} of {len(table):,} labelled rows have no image and are left out."
            )
        table = table[~absent].reset_index(drop=True)
    else:
        table[IMAGE] = f"{places[0]}/" + table[IMAGE]
    group, split = (name if name in table else None for name in (PERSON, SPLIT))
    return FaceFolder(table, IMAGE, group, split, tuple(warnings))


def _read_celeba(folder: Path, labels: Path) -> pd.DataFrame:
    # The text form starts with a row count, and its header leaves the file name column unnamed.
    layout: dict[str, Any] = {"index_col": 0} if labels.suffix == ".csv" else {"skiprows": 1}
    values = _read_labels(labels, **layout)
    numbers = _label_numbers(values, labels)
    if not np.isin(numbers, (-1, 0, 1)).all() or values.index.inferred_type != "string":
        raise _damaged(labels, "each row must be a file name, then 1 or -1 for each attribute")
    table = pd.DataFrame((numbers > 0).astype(np.int8), values.index, values.columns)
    if identities := _find_published(folder, "identity_CelebA.txt"):
        table[PERSON] = _column_for(table.index, identities)
    if partitions := _find_published(folder, "list_eval_partition.txt", "list_eval_partition.csv"):
        table[SPLIT] = _column_for(table.index, partitions).map(_CELEBA_PARTITIONS)
        if table[SPLIT].isna().any():
            raise _damaged(partitions, "a partition must be 0, 1 or 2")
    return table.reset_index(names=IMAGE)


def _column_for(images: pd.Index, file: Path) -> pd.Series:
    """A two-column file's values, matched to the images by name and never by position."""
    column = _read_labels(
        file, names=[IMAGE, "value"], index_col=0, skiprows=int(file.suffix == ".csv")
    )
    if not column.index.equals(images) and column.index.has_duplicates:
        raise _damaged(file, "it lists an image twice")
    values = column["value"].reindex(images)
    if values.isna().any():
        raise _damaged(file, f"it has no entry for {images[values.isna()][0]}")
    return values


def _read_lfw(file: Path, threshold: float) -> pd.DataFrame:
    if not math.isfinite(threshold):
        raise InputError(f"The LFW threshold is {threshold}. Give a finite number, such as 0.")
    # The header is a comment: its leading '#' is one field more than the rows have.
    names = _read_labels(file, sep="\t", skiprows=1, nrows=0).columns[1:].tolist()
    if names[:2] != [PERSON, "imagenum"]:
        raise _damaged(file, "its second line must start with '#', 'person' and 'imagenum'")
    values = _read_labels(file, sep="\t", skiprows=2, names=names)
    numbers = _label_numbers(values[names[1:]], file)
    table = pd.DataFrame((numbers[:, 1:] > threshold).astype(np.int8), columns=names[2:])
    people = values[PERSON].astype(str).str.replace(" ", "_")
    images = [
        f"{who}/{who}_{int(number):04d}.jpg"
        for who, number in zip(people, numbers[:, 0], strict=True)
    ]
    table.insert(0, IMAGE, images)
    return table.assign(**{PERSON: values[PERSON]})


def _read_labels(file: Path, sep: str | None = None, **layout: Any) -> pd.DataFrame:
    try:
        return pd.read_csv(file, sep=sep or ("," if file.suffix == ".csv" else r"\s+"), **layout)
    except (ValueError, OSError) as error:
        raise _damaged(file, str(error).strip()) from error


def _label_numbers(values: pd.DataFrame, file: Path) -> np.ndarray:
    numbers = values.to_numpy()
    if not numbers.size or numbers.dtype.kind not in "if" or not np.isfinite(numbers).all():
        raise _damaged(file, "a label is absent or is not a number")
    return numbers


def _damaged(file: Path, reason: str) -> InputError:
    return InputError(f"{file} is not as published: {reason}. Download it again.")


def _find_published(folder: Path, *names: str) -> Path | None:
    files = (folder / place / name for name in names for place in _CELEBA_PLACES)
    return next((file for file in files if file.is_file()), None)


def _list_images(places: list[Path], pattern: str) -> dict[str, str]:
    """Paths by file name less its extension, from the first place that is there."""
    for place in places:
        for root in (place / place.name, place):  # Kaggle's archives nest the folder in itself
            if found := {file.stem: str(file) for file in sorted(root.glob(pattern), key=str)}:
                return found
    return {}


def _stem(name: str) -> str:
    return name.rpartition("/")[2].rpartition(".")[0]
