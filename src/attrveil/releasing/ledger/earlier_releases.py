"""Noticing that people were released to an identified recipient before, even if rows have changed.

Each such release leaves short hashes of a sample of its rows, taken over several sets of columns.
A later table is a repeat if it holds more of them than other people would by coincidence. The
hashes leave out the hidden columns, and only their owner can read them.
"""

import hashlib
import json
import os
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from datetime import UTC, datetime
from functools import cached_property
from itertools import combinations_with_replacement
from pathlib import Path

import numpy as np
import pandas as pd
from scipy.stats import binom

from attrveil.core.atomic import atomic_files
from attrveil.core.cells import match_column
from attrveil.core.errors import InputError
from attrveil.core.runtime import state_folder
from attrveil.releasing.ledger.identities import cell_digests, person_keys
from attrveil.releasing.population.association import agreement_by_chance
from attrveil.releasing.population.population import Population

RECORD_FORMAT = 1

_VECTORS = "(vectors)"
_SAMPLED = 1_000
_SETS = 8  # of columns, of each kind
_FALSE_ALARMS = 1e-5  # for one set of columns


@dataclass(frozen=True)
class EarlierRelease:
    path: Path
    date: str


@dataclass(frozen=True, eq=False)
class Fingerprint:
    """Of the table that is being released."""

    population: Population
    _digests: dict[tuple[str, bool], np.ndarray | None] = field(default_factory=dict)

    def earlier(self, ledger: str | None) -> list[EarlierRelease]:
        """Releases of some of these people, apart from those of the ledger with this identity."""
        found = []
        for path in sorted(state_folder("releases", create=False).glob("*.json")):  # oldest first
            try:
                record = json.loads(path.read_bytes())
                if record["format"] != RECORD_FORMAT:
                    raise ValueError(f"format {record['format']}")
                is_own = ledger is not None and record["ledger"] == ledger
                if not is_own and any(self._recurs(**sample) for sample in record["samples"]):
                    found.append(EarlierRelease(path, record["date"]))
            except (ValueError, KeyError, TypeError) as error:
                raise InputError(
                    f"{path}, the record of an earlier release, is damaged or from a later "
                    "attrveil. Restore it, or delete it if that release was of other people."
                ) from error
        return found

    def remember(self, ledger: str | None, replaced: Sequence[EarlierRelease]) -> Path:
        record = {
            "format": RECORD_FORMAT,
            "date": datetime.now(UTC).date().isoformat(),
            "ledger": ledger,
            "samples": list(self._samples()),
        }
        path = state_folder("releases") / f"{datetime.now(UTC):%Y%m%dT%H%M%S%f}-{os.getpid()}.json"
        with atomic_files([path], private=[path]) as (draft,):
            draft.write_text(json.dumps(record), encoding="utf-8")
        for release in replaced:
            release.path.unlink(missing_ok=True)
        return path

    @cached_property
    def _ids(self) -> list[str]:
        carried = self.population.named(self.population.carry)
        return [*self.population.ids, *(column.name for column in carried if column.identifies)]

    def _samples(self) -> Iterator[dict[str, object]]:
        population = self.population
        taken = (*self._ids, *(hidden.name for hidden in population.hide))
        others = [name for name in population.cells if name not in taken]
        readable = {name: self._column(name, False) for name in others}
        repeats = {
            name: agreement_by_chance(pd.factorize(digests)[0])
            for name, digests in readable.items()
            if digests is not None
        }
        names, rng = [name for name in repeats if repeats[name] < 1], np.random.default_rng(0)
        # Unrelated tables may number their people alike, so an id counts only with another column.
        finest = sorted(names, key=repeats.__getitem__)
        for id_name in self._ids[:2]:
            for name in dict.fromkeys([*finest[: _SETS // 2], *finest[-_SETS // 2 :]]):
                hashes = np.unique(self._hashes(id_name, [name]))
                yield _sample(id_name, [name], hashes, repeats[name], rows=None)
        # All of the columns, all but one or two groups of them, and some halves.
        left_out = combinations_with_replacement(range(_SETS + 1), 2)
        sets = [
            [name for at, name in enumerate(names) if at % _SETS not in out] for out in left_out
        ]
        sets += [sorted(rng.permutation(names)[: (len(names) + 1) // 2]) for _ in range(_SETS)]
        sets += [[_VECTORS]] * (population.vectors is not None)
        for columns in filter(None, dict.fromkeys(map(tuple, sets))):
            hashes, counts = np.unique(self._hashes(None, columns), return_counts=True)
            if len(unique := hashes[counts == 1]):
                # Good and Turing: how often a unique row recurs among as many other people.
                by_chance = 2 * (np.sum(counts == 2) + 1) / len(unique)
                yield _sample(None, columns, unique, by_chance, rows=len(population))

    def _recurs(
        self, id: str | None, columns: list[str], hashes: list[int], chance: float, rows: int | None
    ) -> bool:
        # The column of ids may have another name by now.
        names = [None] if id is None else [*dict.fromkeys([id, *self._ids[:2]])]
        if not len(own := np.concatenate([self._hashes(name, columns) for name in names])):
            return False
        chance *= 1 if rows is None else len(self.population) / rows
        chance = min(1.0, 1.3 * chance + len(own) / 2**32)
        hits = int(np.isin(hashes, own).sum())
        return bool(binom.sf(hits - 1, len(hashes), chance) < _FALSE_ALARMS)

    def _hashes(self, id_name: str | None, columns: Sequence[str]) -> np.ndarray:
        """Empty if this table lacks one of the columns."""
        digests = [self._column(name, False) for name in columns]
        digests += [self._column(id_name, True)] if id_name else []
        if any(column is None for column in digests):
            return np.empty(0, dtype=np.uint32)
        rows = pd.util.hash_pandas_object(pd.DataFrame(dict(enumerate(digests))), index=False)
        return (rows.to_numpy() >> np.uint64(32)).astype(np.uint32)

    def _column(self, name: str, is_id: bool) -> np.ndarray | None:
        if (name, is_id) not in self._digests:
            cells, vectors, digests = self.population.cells, self.population.vectors, None
            if name == _VECTORS and vectors is not None:
                rows = (hashlib.sha1(row.astype("<f2").tobytes()).digest()[:8] for row in vectors)
                digests = np.frombuffer(b"".join(rows), "<i8")
            elif (own := match_column(name, list(cells))) and is_id:
                digests = pd.util.hash_array(person_keys(cells[own]))
            elif own:
                with suppress(InputError):  # a dropped column need not be readable
                    digests = cell_digests(self.population.read(own))
            self._digests[name, is_id] = digests
        return self._digests[name, is_id]


def _sample(
    id_name: str | None, columns: Sequence[str], hashes: np.ndarray, chance: float, rows: int | None
) -> dict[str, object]:
    """`hashes` are sorted, so the first are a random sample."""
    return {
        "id": id_name,
        "columns": list(map(str, columns)),
        "hashes": hashes[:_SAMPLED].tolist(),
        "chance": float(chance),
        "rows": rows,
    }
