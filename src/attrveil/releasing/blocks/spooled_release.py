"""A release that waits on disk, and is written from there one block at a time."""

from collections.abc import Iterable, Iterator
from functools import cached_property
from pathlib import Path
from typing import Any, NamedTuple

import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from attrveil.core.cells import as_arrow, is_categorical
from attrveil.core.database import Database
from attrveil.core.runtime import progress
from attrveil.inputs.origin import Origin
from attrveil.io.sink import write_rows
from attrveil.releasing.blocks.spool import Spool, packed, stacked
from attrveil.releasing.output.files import Released, one_table_database, separator_of

_KEY_ROWS = 500_000  # that are put back in the data's order at a time


class PackedBlock(NamedTuple):
    typed: bytes  # spelt as the input is
    parsed: bytes | None  # of a text file: with numbers as numbers
    keys: bytes
    categorical: tuple[str, ...]

    @classmethod
    def of(cls, released: Released) -> "PackedBlock":
        typed, parsed = released.with_tickets(), None
        if released.origin.table.grid is not None:
            parsed = _packed(pd.DataFrame(released.rows))
        categorical = tuple(str(name) for name, cells in typed.items() if is_categorical(cells))
        return cls(_packed(typed), parsed, _packed(released.keys), categorical)


class SpooledRelease:
    """It is used as a `Released` is."""

    def __init__(self, origin: Origin, blocks: Iterable[PackedBlock]) -> None:
        self._origin, self._typed, self._parsed, self._keys = origin, Spool(), Spool(), Spool()
        self._categorical: set[str] = set()
        self.n_rows, typed, parsed, keys = 0, [], [], []
        for number, block in enumerate(blocks):
            self._typed.add(number, block.typed)
            typed.append(_schema(block.typed))
            if block.parsed is not None:
                self._parsed.add(number, block.parsed)
                parsed.append(_schema(block.parsed))
            own = stacked([block.keys])
            self._keys.sort(own, own["row"].to_numpy() // _KEY_ROWS)
            keys.append(own.schema)
            self._categorical.update(block.categorical)
            self.n_rows += len(own)
        self._typed_schema = _common(typed)
        self._parsed_schema = _common(parsed) if parsed else None
        self._key_schema = _common(sorted(keys, key=len, reverse=True))

    @property
    def column_names(self) -> tuple[str, ...]:
        return tuple(self._typed_schema.names)

    @property
    def source(self) -> Any:
        return self._origin.data

    @cached_property
    def rows(self) -> pd.DataFrame:
        return self._frame(pa.concat_tables(map(self._values, self._typed.piles)))

    @cached_property
    def keys(self) -> pd.DataFrame:
        return pd.concat(self.key_chunks(), ignore_index=True)

    def as_database(self) -> Database:
        return one_table_database(self._origin, self.rows)

    def write_rows(self, path: Path, notes: list[str]) -> None:
        read = self._values if path.suffix.lower() == ".parquet" else self._spelt

        def chunks() -> Iterator[pd.DataFrame]:
            with progress("Writing the release", len(self._typed.piles)) as advance:
                for block in self._typed.piles:
                    yield self._frame(read(block))
                    advance(1)

        write_rows(path, chunks(), separator=separator_of(self._origin), notes=notes)

    def key_chunks(self) -> Iterator[pd.DataFrame]:
        for pile in self._keys.piles:
            keys = self._keys.read(pile).sort_by("row")
            keys = pa.concat_tables(
                [self._key_schema.empty_table(), keys], promote_options="permissive"
            )
            frame = keys.to_pandas(types_mapper=pd.ArrowDtype)
            frame = frame.astype({"row": "int64", "released_row": "int64"})
            if "at_random" in frame:  # a block without such people has no such column
                frame["at_random"] = frame["at_random"].fillna(False).astype(bool)
            yield frame

    def _spelt(self, block: int) -> pa.Table:
        return self._typed.read(block).cast(self._typed_schema)

    def _values(self, block: int) -> pa.Table:
        """A column that holds a word in any block stays text in all of them."""
        if self._parsed_schema is None:
            return self._spelt(block)
        rows = self._parsed.read(block)
        for j, wanted in enumerate(self._parsed_schema):
            if _is_text(wanted.type) and not _is_text(rows.field(j).type):
                texts = self._typed.read(block)[wanted.name]
                is_empty = pc.equal(pc.utf8_trim_whitespace(texts), "")
                rows = rows.set_column(j, wanted.name, pc.if_else(is_empty, None, texts))
        return rows.cast(self._parsed_schema)

    def _frame(self, rows: pa.Table) -> pd.DataFrame:
        columns = (
            cells.dictionary_encode() if name in self._categorical else cells
            for name, cells in zip(rows.column_names, rows.columns, strict=True)
        )
        return pa.table(list(columns), rows.column_names).to_pandas(types_mapper=pd.ArrowDtype)


def _packed(frame: pd.DataFrame) -> bytes:
    return packed(pa.table({str(name): as_arrow(cells) for name, cells in frame.items()}))


def _schema(piece: bytes) -> pa.Schema:
    return pa.ipc.open_stream(piece).schema


def _is_text(kind: pa.DataType) -> bool:
    return pa.types.is_string(kind) or pa.types.is_large_string(kind)


def _common(schemas: list[pa.Schema]) -> pa.Schema:
    texts = {field.name for schema in schemas for field in schema if _is_text(field.type)}
    widened = [
        pa.schema(f.with_type(pa.string()) if f.name in texts else f for f in schema)
        for schema in schemas
    ]
    return pa.unify_schemas(widened, promote_options="permissive")
