"""Trained auto-encoders on disk, so that a second attribute pair trains nothing."""

import hashlib
from collections.abc import Mapping
from pathlib import Path

import numpy as np
from safetensors import SafetensorError
from safetensors.numpy import load, save

from attrveil.core.atomic import atomic_file
from attrveil.core.cache_folder import cache_folder

_FORMAT = 3  # raise it whenever the networks or their training change
_CHECKSUM = "checksum"


def entry_for(x: np.ndarray, seed: int) -> Path:
    return cache_folder("autoencoders") / f"v{_FORMAT}-{_digest({str(seed): x}).hex()}.safetensors"


def read_entry(path: Path) -> dict[str, np.ndarray] | None:
    """The stored arrays, or None when the entry is absent or damaged."""
    try:
        arrays = load(path.read_bytes())
        checksum = arrays.pop(_CHECKSUM)
    except (OSError, SafetensorError, KeyError):
        return None
    return arrays if checksum.tobytes() == _digest(arrays) else None


def write_entry(path: Path, arrays: Mapping[str, np.ndarray]) -> None:
    checksum = np.frombuffer(_digest(arrays), dtype=np.uint8)
    with atomic_file(path, overwrite=True) as draft:
        draft.write_bytes(save({**arrays, _CHECKSUM: checksum}))


def _digest(arrays: Mapping[str, np.ndarray]) -> bytes:
    digest = hashlib.sha256()
    for name, array in sorted(arrays.items()):
        digest.update(f"{name}/{array.dtype}/{array.shape}".encode())
        digest.update(np.ascontiguousarray(array).data)
    return digest.digest()
