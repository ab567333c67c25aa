"""The owner's record of what was sent for whom, and of the generator that made it.

It is one SQLite file, so a run is recorded whole or not at all, and two runs cannot overlap.
docs/formats.md describes it.
"""

import io
import json
import os
import sqlite3
from collections.abc import Iterator, Sequence
from contextlib import closing, contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
import safetensors.numpy
from pyarrow import feather

from attrveil.core.errors import InputError
from attrveil.core.records import flattened, restored
from attrveil.releasing.values import Values

LEDGER_FORMAT = 1

_FILE = "ledger.sqlite"
_PART_ROWS = 10_000
_TABLES = (
    "CREATE TABLE records (name TEXT PRIMARY KEY, json TEXT, tensors BLOB)",
    "CREATE TABLE parts (name TEXT PRIMARY KEY, arrow BLOB)",
    """CREATE TABLE sent (
        line INTEGER PRIMARY KEY, person TEXT, version INTEGER, position INTEGER, batch INTEGER,
        stratum INTEGER, digest INTEGER, hidden TEXT, ticket TEXT, alias TEXT, place REAL,
        part TEXT, part_row INTEGER, cells BLOB
    )""",
    "CREATE INDEX sent_by_person ON sent (person)",
)


@dataclass(frozen=True, eq=False)
class Ledger:
    connection: sqlite3.Connection

    @property
    def is_new(self) -> bool:
        return self._one("SELECT count(*) FROM records") == 0

    @property
    def n_batches(self) -> int:
        return self._one("SELECT batch FROM sent ORDER BY line DESC LIMIT 1") or 0

    @property
    def n_people(self) -> int:
        return self._one("SELECT count(DISTINCT person) FROM sent")

    @property
    def n_refreshed(self) -> int:
        return self._one("SELECT count(DISTINCT person) FROM sent WHERE version > 0")

    def people_by_class(self) -> dict[str, int]:
        query = "SELECT hidden, count(*) FROM sent WHERE version + position = 0 GROUP BY hidden"
        return dict(self.connection.execute(query))

    def digests(self) -> np.ndarray:
        rows = self.connection.execute("SELECT digest FROM sent WHERE version = 0")
        return np.fromiter((digest for (digest,) in rows), np.int64)

    def save(self, name: str, record: Any) -> None:
        tensors: dict[str, np.ndarray] = {}
        text = json.dumps(flattened(record, tensors))
        values = (name, text, safetensors.numpy.save(tensors))
        self.connection.execute("INSERT INTO records VALUES (?, ?, ?)", values)

    def load(self, name: str, kind: Any) -> Any:
        """None if the ledger was made before such a record was kept."""
        query = "SELECT json, tensors FROM records WHERE name = ?"
        if not (found := self.connection.execute(query, (name,)).fetchone()):
            return None
        text, tensors = found
        return restored(kind, json.loads(text), safetensors.numpy.load(tensors))

    def save_part(self, name: str, cells: pd.DataFrame) -> None:
        mixed = [n for n, each in cells.items() if "mixed" in pd.api.types.infer_dtype(each)]
        cells = cells.astype(dict.fromkeys(mixed, "string"))
        # pandas cannot read back its own names for some Arrow types, so it is not told of them.
        is_arrow = np.array([isinstance(each, pd.ArrowDtype) for each in cells.dtypes])
        table = pa.Table.from_pandas(cells.loc[:, ~is_arrow], preserve_index=False)
        columns = dict(zip(table.column_names, table.columns, strict=True))
        columns |= {n: pa.array(each) for n, each in cells.loc[:, is_arrow].items()}
        stored = io.BytesIO()
        feather.write_feather(pa.table(columns, metadata=table.schema.metadata), stored, "zstd")
        self.connection.execute("INSERT INTO parts VALUES (?, ?)", (name, stored.getvalue()))

    def load_part(self, name: str) -> pd.DataFrame:
        stored = self._one("SELECT arrow FROM parts WHERE name = ?", name)
        table = feather.read_table(pa.BufferReader(stored))
        plain = [each["field_name"] for each in table.schema.pandas_metadata["columns"]]
        cells = dict(table.select(plain).to_pandas().items())
        arrow = {n: pd.arrays.ArrowExtensionArray(table[n]) for n in table.column_names}
        return pd.DataFrame(arrow | cells)

    def record(self, lines: pd.DataFrame, typed: pd.DataFrame, values: Values) -> None:
        """A new batch. `lines` has the columns of `sent` from `person` to `place`, but `batch`."""
        batch = self.n_batches + 1
        for start in range(0, len(lines), _PART_ROWS):
            rows, part = slice(start, start + _PART_ROWS), f"batch {batch} from {start}"
            self.save_part(part, typed.iloc[rows])
            cells = np.hstack([values.amounts[rows], values.words[rows]]).astype("<f8")
            some = lines.iloc[rows].assign(batch=batch, part=part, part_row=range(len(cells)))
            some["cells"] = [each.tobytes() for each in cells]
            self.connection.executemany(
                f"INSERT INTO sent ({', '.join(some)}) VALUES ({', '.join('?' * some.shape[1])})",
                zip(*(each.tolist() for _, each in some.items()), strict=True),
            )

    def lines_of(self, people: Sequence[str]) -> pd.DataFrame:
        """Every version of every row that was sent for them, oldest first."""
        query = "SELECT * FROM sent WHERE person IN (SELECT value FROM json_each(?)) ORDER BY line"
        return pd.read_sql_query(query, self.connection, params=(json.dumps(list(people)),))

    def some_people(self, n: int, rng: np.random.Generator) -> list[str]:
        """Those of `n` random lines, and up to as many whose rows were refreshed."""
        last = self._one("SELECT max(line) FROM sent")
        lines = json.dumps((1 + rng.choice(last, min(n, last), replace=False)).tolist())
        query = """SELECT person FROM sent WHERE line IN (SELECT value FROM json_each(?))
            UNION SELECT * FROM
            (SELECT person FROM sent WHERE version > 0 ORDER BY line DESC LIMIT ?)"""
        return [person for (person,) in self.connection.execute(query, (lines, n))]

    def typed(self, lines: pd.DataFrame) -> pd.DataFrame:
        """The cells of these lines, as they were written."""
        parts = [
            self.load_part(str(name)).iloc[each.part_row].set_axis(each.index)
            for name, each in lines.groupby("part")
        ]
        cells = pd.concat(parts).loc[lines.index].reset_index(drop=True)
        declared = parts[0].select_dtypes("category").columns
        return cells.astype(
            {name: "category" for name in declared if cells[name].dtype != "category"}
        )

    def commit(self) -> None:
        self.connection.commit()

    def _one(self, query: str, *values: Any) -> Any:
        return (self.connection.execute(query, values).fetchone() or [None])[0]


def values_of(lines: pd.DataFrame) -> Values:
    cells = np.frombuffer(b"".join(lines.cells), dtype="<f8").reshape(len(lines), 2, -1)
    return Values(cells[:, 0].copy(), cells[:, 1].astype(np.int64))


@contextmanager
def open_ledger(folder: Path) -> Iterator[Ledger]:
    """Locked until the block ends. Nothing is recorded unless `commit` is called."""
    path = folder / _FILE
    try:
        if not path.exists() and folder.exists() and any(folder.iterdir()):
            raise InputError(f"{folder} holds other files, and no ledger. Name a new folder.")
        folder.mkdir(parents=True, exist_ok=True)
        folder.chmod(0o700)
        os.close(os.open(path, os.O_CREAT, 0o600))
        path.chmod(0o600)
    except OSError as error:
        raise InputError(f"The ledger {folder} cannot be opened ({error.strerror}).") from error
    try:
        with closing(sqlite3.connect(path, timeout=0, isolation_level=None)) as connection:
            connection.execute("BEGIN EXCLUSIVE")
            (found,) = connection.execute("PRAGMA user_version").fetchone()
            if found > LEDGER_FORMAT:
                raise InputError(f"The ledger {folder} is from a later attrveil. Upgrade.")
            for statement in () if found else (*_TABLES, f"PRAGMA user_version = {LEDGER_FORMAT}"):
                connection.execute(statement)
            yield Ledger(connection)
    except sqlite3.Error as error:
        if getattr(error, "sqlite_errorcode", None) == sqlite3.SQLITE_BUSY:
            raise InputError(f"Another run is using the ledger {folder}. Let it end.") from error
        raise InputError(
            f"The ledger {folder} cannot be used: {error}. This run changed nothing in it, and "
            "wrote no file."
        ) from error
