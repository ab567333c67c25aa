"""A 64-bit digest of each row, to recognise the same row again."""

import hashlib
from collections.abc import Iterable
from pathlib import Path

import numpy as np
import pandas as pd

from attrveil.core.dataset import Inputs


def array_digests(values: np.ndarray) -> np.ndarray:
    return _digests(row.tobytes() for row in values)


def input_digests(inputs: Inputs) -> np.ndarray:
    match inputs.kind:
        case "table":
            return pd.util.hash_pandas_object(inputs.values.astype(str), index=False).to_numpy()
        case "images":
            return _digests(Path(path).read_bytes() for path in inputs.values)
        case "text":
            return _digests(text.encode(errors="replace") for text in inputs.values)
    return array_digests(inputs.values)


def _digests(rows: Iterable[bytes]) -> np.ndarray:
    joined = b"".join(hashlib.sha256(row).digest()[:8] for row in rows)
    return np.frombuffer(joined, dtype="<u8")
