"""Embeddings kept between runs: one SQLite file for each backbone revision and preprocessing."""

import hashlib
import json
import sqlite3
import zlib
from collections.abc import Iterable, Iterator, Sequence
from contextlib import closing, contextmanager
from dataclasses import asdict
from pathlib import Path

import numpy as np

from attrveil.core.cache_folder import cache_folder
from attrveil.features.backbone import Backbone

_TABLE = """CREATE TABLE IF NOT EXISTS embeddings
    (key BLOB PRIMARY KEY, vector BLOB, truncated INTEGER, checksum INTEGER)"""
_DAMAGED = (sqlite3.SQLITE_CORRUPT, sqlite3.SQLITE_NOTADB)
_KEYS_PER_QUERY = 500
_LOCK_WAIT_SECONDS = 60


class EmbeddingCache:
    """Vectors by the hash of their content. A fault costs time, never a result: see `fault`."""

    def __init__(self, backbone: Backbone) -> None:
        recipe = asdict(backbone)
        del recipe["name"]  # the revision identifies the weights, wherever they are kept
        digest = hashlib.sha256(json.dumps(recipe, sort_keys=True).encode()).hexdigest()
        self._file_name = f"{digest[:32]}.sqlite"
        self.fault: str | None = None

    def read(self, keys: Sequence[bytes]) -> Iterator[tuple[bytes, np.ndarray, bool]]:
        """Yield key, vector and whether the input was truncated, for each intact entry."""
        with self._surviving_faults():
            if not self._file().exists():
                return
            with self._connection() as database:
                for start in range(0, len(keys), _KEYS_PER_QUERY):
                    some = keys[start : start + _KEYS_PER_QUERY]
                    query = f"SELECT * FROM embeddings WHERE key IN ({','.join('?' * len(some))})"
                    for key, vector, cut, checksum in database.execute(query, some).fetchall():
                        if isinstance(vector, bytes) and checksum == _checksum(key, vector, cut):
                            yield key, np.frombuffer(vector, dtype="<f4"), bool(cut)

    def write(self, entries: Iterable[tuple[bytes, np.ndarray, bool]]) -> None:
        """Store the entries in one transaction, so that a kill loses at most these."""
        rows = [(key, vector.astype("<f4").tobytes(), int(cut)) for key, vector, cut in entries]
        with self._surviving_faults(), self._connection() as database:
            database.executemany(
                "INSERT OR REPLACE INTO embeddings VALUES (?, ?, ?, ?)",
                [(*row, _checksum(*row)) for row in rows],
            )

    def _file(self) -> Path:
        return cache_folder("embeddings") / self._file_name

    @contextmanager
    def _connection(self) -> Iterator[sqlite3.Connection]:
        database = sqlite3.connect(self._file(), timeout=_LOCK_WAIT_SECONDS)
        with closing(database), database:
            # Waiting for the disk would stall every batch; what a power cut damages is recomputed.
            database.execute("PRAGMA synchronous = OFF")
            database.execute(_TABLE)
            yield database

    @contextmanager
    def _surviving_faults(self) -> Iterator[None]:
        try:
            yield
        except (sqlite3.DatabaseError, OSError) as error:
            if getattr(error, "sqlite_errorcode", 0) & 0xFF in _DAMAGED:
                self._file().unlink(missing_ok=True)
            else:
                self.fault = str(error)


def _checksum(key: bytes, vector: bytes, truncated: int) -> int:
    return zlib.crc32(vector, zlib.crc32(key + (b"\1" if truncated else b"\0")))
