"""Independent random streams from one seed, with no global generator."""

import hashlib

import numpy as np


def child_seed(seed: int, *purpose: object) -> int:
    """A 31-bit seed that depends only on `seed` and the purpose named."""
    text = "/".join(str(part) for part in (seed, *purpose))
    return int.from_bytes(hashlib.sha256(text.encode()).digest()[:4], "big") >> 1


def child_rng(seed: int, *purpose: object) -> np.random.Generator:
    return np.random.default_rng(child_seed(seed, *purpose))
