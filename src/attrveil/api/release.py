"""The same table or vectors back, less the hidden attribute, with a proof."""

import json
import warnings
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from os import PathLike
from pathlib import Path
from typing import Any, ClassVar, Unpack

import numpy as np
import pandas as pd
import torch

from attrveil.api.options import DEFAULT_BUDGET, Budget, budgets_by_name, value_of
from attrveil.api.result import Result, Run, describe_run
from attrveil.auditing.findings import Findings
from attrveil.auditing.usefulness import VectorUsefulness, vector_usefulness
from attrveil.auditing.verdict import holds
from attrveil.core.atomic import check_file_targets
from attrveil.core.dataset import Dataset, Inputs
from attrveil.core.errors import InputError
from attrveil.core.records import NOT_IN_JSON, jsonable
from attrveil.core.runtime import cache_folder, without_spinning
from attrveil.io.options import Names, SourceOptions, as_names
from attrveil.nn.device import resolve_device
from attrveil.releasing.exposure import Exposure
from attrveil.releasing.fidelity import TableFidelity, table_fidelity
from attrveil.releasing.files import Released, check_formats, check_key_column, released_by
from attrveil.releasing.first_batch import Design, person_ids, record_first
from attrveil.releasing.later_batch import Batch, read_batch, released_from, send_batch
from attrveil.releasing.ledger import Ledger, open_ledger
from attrveil.releasing.ledger_audit import audit_ledger
from attrveil.releasing.procedure import Attacks, Outcome, Task, release_exactly
from attrveil.releasing.scope import Scope, against, not_covered, prepare
from attrveil.releasing.source import Source, read_source
from attrveil.releasing.table_rows import TableRows
from attrveil.releasing.trial import KeptUtility, Trial, run_trial
from attrveil.releasing.vector_rows import VectorRows
from attrveil.report.commands.release import conditions, decide

FilePath = str | PathLike[str]

_ROLES = ("keep", "hide", "known", "carry")
_LEDGER_SETTINGS = ("hide", "keep", "known", "view", "id", "group", "bins", "rule")


@dataclass(frozen=True, kw_only=True, repr=False, eq=False)
class ReleaseResult(Findings, Result):
    """Its JSON and its report hold aggregates only. The rows and the keys are attributes."""

    command: ClassVar[str] = "release"

    against: str  # the recipient that the verdict speaks of
    scope: Scope
    attacks: Attacks
    given_away: tuple[Exposure, ...] = ()  # to whoever knows one true value; in a table only
    table: TableFidelity | None
    vectors: VectorUsefulness | None
    utility: tuple[KeptUtility, ...]
    trial: Trial | None  # none for a table of very few people
    batch: Batch | None  # with a ledger
    budgets: dict[str, float]
    undone_by: tuple[str, ...] = ()  # columns whose true values take a recipient past the budget
    run: Run
    _released: Released | None = field(metadata=NOT_IN_JSON)

    @property
    def released(self) -> pd.DataFrame | np.ndarray:
        """What the recipient gets."""
        return self._rows().rows

    @property
    def keys(self) -> pd.DataFrame:
        """Private: `released_row` is the position of each of your rows in the release."""
        return self._rows().keys

    @property
    def holds(self) -> bool:
        """Whether the budget is shown to be met."""
        return holds(self.verdict)

    def write(
        self, out: FilePath | None, keys: FilePath | None = None, *, overwrite: bool = False
    ) -> None:
        """Write the release and the keys, both or neither."""
        check_file_targets([out, keys], overwrite, {"data": self._rows().origin.data})
        for note in self._rows().write(_path(out), _path(keys), overwrite):
            warnings.warn(note, stacklevel=2)

    def _rows(self) -> Released:
        if self._released is None:
            raise InputError("The budget is not met, so the ledger recorded no rows to release.")
        return self._released

    def __repr__(self) -> str:
        return f"ReleaseResult(verdict={self.verdict!r}, against={self.against!r})"


@without_spinning("blas")
def release(
    data: Any,
    *,
    hide: Names,
    keep: Names | None = None,
    out: FilePath | None = None,
    keys: FilePath | None = None,
    key_column: str | None = None,
    view: str | None = None,
    known: Names | None = None,
    keep_order: bool = False,
    carry: Names | None = None,
    rule: Names | None = None,
    pool: Any = None,
    ledger: FilePath | None = None,
    id: str | None = None,
    refresh: bool = False,
    max_advantage: Budget | None = None,
    repeats: str | None = None,
    overwrite: bool = False,
    seed: int = 0,
    device: str = "auto",
    **options: Unpack[SourceOptions],
) -> ReleaseResult:
    """Return the rows in shuffled order, changed so that none reveals the hidden attribute.

    The key comes from the operating system, so no two calls agree, whatever the `seed`. Release
    the same rows only once, or keep a `ledger`. Check `holds`: the files are written whatever the
    verdict, except that a ledger records and writes nothing that exceeds the budget, and no
    refresh that is not shown to meet it.
    """
    check_file_targets([out, keys], overwrite, {"data": data, "pool": pool, **options})
    check_formats(_path(out), _path(keys), is_array=True)
    arguments = {
        "keep": as_names(keep),
        "hide": as_names(hide),
        "known": as_names(known) or None,
        "carry": as_names(carry) or None,
        "rule": ([rule] if isinstance(rule, str) else list(rule or ())) or None,
        "pool": pool,
        "ledger": ledger,
        "id": id,
        "refresh": refresh,
        "view": view,
        "keep_order": keep_order,
        "key_column": key_column,
        "max_advantage": max_advantage,
        "repeats": repeats,
        "seed": seed,
        **options,
    }
    _check_ledger_options(arguments)
    asked = _Asked(data, arguments, options, _path(out), resolve_device(device))
    if ledger is None:
        result = _first_release(asked, None)
    else:
        with open_ledger(Path(ledger)) as opened:
            result = (_first_release if opened.is_new else _later_release)(asked, opened)
            # A refresh ends the proof for good, so it is recorded only if it may be sent.
            is_refresh = result.batch is not None and result.batch.refreshed
            if result.verdict == "exceeded" or (is_refresh and not result.holds):
                return _stated(replace(result, _released=None))
            opened.commit()  # before any file appears, so that none is ever unrecorded
    notes = result._rows().write(_path(out), _path(keys), overwrite)
    if out is not None and keys is None and not keep_order:
        notes.append("Without --keys, nobody can join this release back to your rows.")
    if out is not None and (result.batch is None or result.batch.is_first):
        notes += _repeat_warnings(result.run.digests["data"])
    run = result.run.with_digest("release", result.released if out is None else Path(out))
    return _stated(replace(result.warned(*notes), run=run))


@dataclass(frozen=True, eq=False)
class _Asked:
    data: Any
    arguments: dict[str, Any]
    options: SourceOptions
    out: Path | None
    device: torch.device

    def budgets(self, hidden: Sequence[str]) -> dict[str, float]:
        given = self.arguments["max_advantage"]
        return budgets_by_name(DEFAULT_BUDGET if given is None else given, hidden)

    def settings(self) -> dict[str, Any]:
        """What every run with one ledger must agree on, whatever its order and letter case."""
        given = self.arguments | {"view": value_of("view", self.arguments)}
        plain = {name: jsonable(given.get(name)) for name in _LEDGER_SETTINGS}
        plain["rule"] = ["".join(each.split()) for each in given["rule"] or ()]
        folded = json.loads(json.dumps(plain).lower())
        return {n: sorted(e) if isinstance(e, list) else e for n, e in folded.items()}


def _first_release(asked: _Asked, ledger: Ledger | None) -> ReleaseResult:
    arguments, view = asked.arguments, value_of("view", asked.arguments)
    roles = {role: arguments[role] for role in _ROLES}
    repeats, has_pool = value_of("repeats", arguments), arguments["pool"] is not None
    source = read_source(
        asked.data, roles, view == "beyond_target", asked.options, repeats, has_pool
    )
    check_formats(asked.out, None, is_array=source.vectors is not None)
    check_key_column(source.cells, source.vectors is not None, arguments["key_column"])
    if ledger is not None:
        source = source.for_a_ledger(id_name := source.origin.table.find(arguments["id"]))
        ids = person_ids(source.cells[id_name], source.whole_people)
    source = source.with_rules_and_pool(arguments["rule"] or (), arguments["pool"])
    budgets = asked.budgets([each.name for each in source.hide])
    task, scope = prepare(
        source, view, budgets, arguments["keep_order"], arguments["seed"], asked.device
    )
    outcome = release_exactly(task)
    released = released_by(source, task.rows, outcome.pool, outcome.key, arguments["key_column"])
    table, vectors = _fidelity(task, outcome, released)
    trial, utility = run_trial(source, task, outcome.pool.name)
    batch = None
    if ledger is not None and table is not None and isinstance(task.rows, TableRows):
        record_first(
            ledger, source, task.rows, outcome.key, released, json.dumps(asked.settings()), ids
        )
        ledger.save("measured", _Measured(scope, outcome.attacks, table, utility, trial))
        ledger.save("given_away", outcome.given_away)
        batch = Batch(
            1, ledger.n_people, ledger.n_people, is_first=True, unchanged_cells=table.unchanged
        )
    named = {role: source.origin.find(names) for role, names in roles.items() if names}
    warned = (*source.warnings, *scope.warnings(), *(batch.warnings() if batch else ()))
    return ReleaseResult(
        **vars(replace(outcome.findings, warnings=warned, not_covered=not_covered(scope, budgets))),
        against=against(scope),
        scope=scope,
        attacks=outcome.attacks,
        given_away=outcome.given_away,
        table=table,
        vectors=vectors,
        utility=utility,
        trial=trial,
        batch=batch,
        budgets=budgets,
        run=describe_run(asked.data, _dataset(source), arguments | named, asked.device.type),
        _released=released,
    )


@dataclass(frozen=True)
class _Measured:
    """On a ledger's first release. It stays true of the generator, so later results repeat it."""

    scope: Scope
    attacks: Attacks
    table: TableFidelity
    utility: tuple[KeptUtility, ...]
    trial: Trial | None


def _later_release(asked: _Asked, ledger: Ledger) -> ReleaseResult:
    arguments, seed = asked.arguments, asked.arguments["seed"]
    design, first = ledger.load("design", Design), ledger.load("measured", _Measured)
    for name, before in json.loads(design.settings).items():
        if asked.settings()[name] != before:
            shown = ",".join(before) if isinstance(before, list) else before
            made = f"with --{name} {shown}" if before else f"without --{name}"
            raise InputError(f"The ledger was made {made}, and every batch must be. Do the same.")
    check_formats(asked.out, None, is_array=False)
    arrived = read_batch(asked.data, arguments["id"], asked.options, design, ledger)
    check_key_column(arrived.cells, False, arguments["key_column"])
    budgets = asked.budgets([each.name for each in design.hidden])
    batch = send_batch(arrived, design, ledger, arguments["refresh"], seed)
    findings, matched, scope = audit_ledger(
        ledger, design, arrived.ids, first.scope, first.attacks.donors, budgets, seed, asked.device
    )
    n, warned = len(arrived.ids), (*arrived.warnings, *batch.warnings())
    data = Dataset(Inputs("table", arrived.cells), (), (), (), None, None, np.arange(n), n)
    limits = (*findings.not_covered, *not_covered(scope, budgets))
    return ReleaseResult(
        **vars(replace(findings, warnings=warned, not_covered=limits)),
        against=against(scope),
        scope=scope,
        attacks=replace(first.attacks, stand_ins=tuple(matched)),
        given_away=ledger.load("given_away", tuple[Exposure, ...]) or (),
        table=first.table,
        vectors=None,
        utility=first.utility,
        trial=first.trial,
        batch=batch,
        budgets=budgets,
        run=describe_run(asked.data, data, arguments, asked.device.type),
        _released=released_from(ledger, arrived, design, arguments["id"], arguments["key_column"]),
    )


def _check_ledger_options(arguments: dict[str, Any]) -> None:
    if arguments["ledger"] is None:
        if arguments["id"] is not None or arguments["refresh"]:
            raise InputError(
                "--id and --refresh need --ledger, the folder that records each batch."
            )
    elif arguments["id"] is None:
        raise InputError("--ledger needs --id, the column that identifies a person across runs.")
    elif arguments["carry"] or arguments["keep_order"] or arguments["pool"] is not None:
        raise InputError(
            "--ledger cannot be used with --carry, --keep-order or --pool. Its tickets, which "
            "--key-column adds, stay the same from run to run."
        )


def _repeat_warnings(data_digest: str) -> list[str]:
    """Record this release as an empty file, named by a digest."""
    is_repeat = False
    with suppress(OSError):  # a release does not need a cache that can be written
        mark = cache_folder("releases") / data_digest
        is_repeat = mark.exists()
        mark.touch()
    return [
        "These rows were released before, and two different releases can be averaged. If the "
        "earlier file was sent, keep this one back. With --ledger, people get the same rows again."
    ] * is_repeat


def _stated(result: ReleaseResult) -> ReleaseResult:
    stated = result.to_dict()
    return replace(result, next_steps=decide(stated).next_steps, undone_by=conditions(stated))


def _path(name: FilePath | None) -> Path | None:
    return None if name is None else Path(name)


def _fidelity(
    task: Task, outcome: Outcome, released: Released
) -> tuple[TableFidelity | None, VectorUsefulness | None]:
    rows, sample, key = task.rows, task.sample, outcome.key
    if isinstance(rows, TableRows):
        return table_fidelity(rows, outcome.pool.synthetic[key.match_of_row]), None
    assert released.vectors is not None
    assert isinstance(rows, VectorRows)
    before = rows.vectors[sample.rows]
    after, split = released.vectors[key.released_row[sample.rows]], sample.split
    return None, vector_usefulness(
        before, after, split.train, split.test, sample.groups, sample.seed
    )


def _dataset(source: Source) -> Dataset:
    """For the record of the run."""
    n = len(source.cells)
    inputs = Inputs("table", source.cells[list(source.columns)])
    inputs = inputs if source.vectors is None else Inputs("vectors", source.vectors)
    data = Dataset(inputs, source.keep, source.hide, (), source.groups, None, np.arange(n), n)
    return replace(data, columns=source.described())
