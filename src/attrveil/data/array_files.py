"""Files that hold numeric arrays. None is ever unpickled."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
import safetensors

from attrveil.core.column_names import listed
from attrveil.core.errors import InputError, unknown_name
from attrveil.data.formats.file import check_zip_size
from attrveil.data.tables import reading_errors

ARRAY_SUFFIXES = (".npy", ".npz", ".safetensors")


def split_name(source: Any) -> tuple[Path, str | None]:
    """'vectors.npz:test' is the array or column 'test' of that file."""
    file, _, name = str(source).rpartition(":")
    if not Path(source).exists() and file and Path(file).exists():
        return Path(file), name
    return Path(source), None


def is_array_file(path: Path) -> bool:
    if path.suffix.lower() in ARRAY_SUFFIXES or not path.exists():
        return True
    with reading_errors(str(path)):
        if not path.is_file():
            return False
        with path.open("rb") as file:
            return file.read(6) == np.lib.format.MAGIC_PREFIX


def load_array(path: Path, name: str | None, what: str) -> Any:
    """A .npy file is mapped, and the others are read. The result may be a sparse matrix."""
    try:
        if path.suffix.lower() == ".npz":
            return _load_npz(path, name)
        if path.suffix.lower() == ".safetensors":
            return _load_safetensors(path, name)
        return np.lib.format.open_memmap(path, mode="r")
    except InputError:
        raise
    except OSError as error:
        raise InputError(f"Cannot read the {what} at {path}: {error.strerror or error}.") from error
    except Exception as error:  # a damaged header fails in many ways
        cause = (
            "holds pickled Python objects, which attrveil never loads"
            if "Python objects" in str(error) or "Object arrays" in str(error)
            else f"is not a complete {path.suffix or '.npy'} file"
        )
        raise InputError(
            f"{path} {cause}. Save the {what} as one numeric array with numpy.save."
        ) from error


def _load_npz(path: Path, name: str | None) -> Any:
    check_zip_size(path, path)
    with path.open("rb") as file, np.lib.npyio.NpzFile(file, allow_pickle=False) as archive:
        if {"format", "shape", "data"} <= set(archive.files):
            import scipy.sparse  # slow to import

            return scipy.sparse.load_npz(path)
        return archive[_chosen(archive.files, name, path)]


def _load_safetensors(path: Path, name: str | None) -> np.ndarray:
    with safetensors.safe_open(path, "numpy") as file:
        name = _chosen(file.keys(), name, path)
        if file.get_slice(name).get_dtype() != "BF16":
            return file.get_tensor(name)
    # NumPy has no bfloat16, which is the upper half of a float32.
    tensor = dict(safetensors.deserialize(path.read_bytes()))[name]
    halves = np.frombuffer(tensor["data"], "<u2").reshape(tensor["shape"])
    return (halves.astype(np.uint32) << 16).view(np.float32)


def _chosen(names: Sequence[str], name: str | None, path: Path) -> str:
    if name is not None and name not in names:
        raise unknown_name("array", name, names)
    if name is None and len(names) != 1:
        raise InputError(
            f"{path} holds {len(names)} arrays: {listed(names)}. Name one, as in {path.name}:NAME."
        )
    return name or names[0]
