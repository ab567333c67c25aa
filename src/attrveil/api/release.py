"""The same table or vectors back, less the hidden attribute, with a proof."""

import warnings
from dataclasses import dataclass, field, replace
from os import PathLike
from pathlib import Path
from typing import Any, ClassVar, Unpack, cast

import numpy as np
import pandas as pd

from attrveil.api.options import DEFAULT_BUDGET, Budget, budgets_by_name, value_of
from attrveil.api.result import Result, Run, describe_run
from attrveil.auditing.findings import Findings
from attrveil.auditing.usefulness import VectorUsefulness, vector_usefulness
from attrveil.auditing.verdict import holds
from attrveil.core.atomic import check_file_targets
from attrveil.core.dataset import Dataset, Inputs
from attrveil.core.records import NOT_IN_JSON
from attrveil.core.runtime import without_spinning
from attrveil.io.options import Names, SourceOptions
from attrveil.nn.device import resolve_device
from attrveil.releasing.fidelity import TableFidelity, table_fidelity
from attrveil.releasing.files import Released, check_formats, check_key_column
from attrveil.releasing.procedure import Attacks, Outcome, Task, release_exactly
from attrveil.releasing.scope import Scope, against, not_covered, prepare
from attrveil.releasing.source import Source, read_source
from attrveil.releasing.table_rows import TableRows
from attrveil.releasing.trial import KeptUtility, Trial, run_trial
from attrveil.releasing.vector_rows import VectorRows
from attrveil.report.commands.release import conditions, decide

FilePath = str | PathLike[str]


@dataclass(frozen=True, kw_only=True, repr=False, eq=False)
class ReleaseResult(Findings, Result):
    """Its JSON and its report hold aggregates only. The rows and the keys are attributes."""

    command: ClassVar[str] = "release"

    against: str  # the recipient that the verdict speaks of
    scope: Scope
    attacks: Attacks
    table: TableFidelity | None
    vectors: VectorUsefulness | None
    utility: tuple[KeptUtility, ...]
    trial: Trial | None  # none for a table of very few people
    budgets: dict[str, float]
    undone_by: tuple[str, ...] = ()  # columns whose true values take a recipient past the budget
    run: Run
    _released: Released = field(metadata=NOT_IN_JSON)

    @property
    def released(self) -> pd.DataFrame | np.ndarray:
        """What the recipient gets."""
        return self._released.rows

    @property
    def keys(self) -> pd.DataFrame:
        """Private: `released_row` is the position of each of your rows in the release."""
        return self._released.keys

    @property
    def holds(self) -> bool:
        """Whether the budget is shown to be met."""
        return holds(self.verdict)

    def write(
        self, out: FilePath | None, keys: FilePath | None = None, *, overwrite: bool = False
    ) -> None:
        """Write the release and the keys, both or neither."""
        check_file_targets([out, keys], overwrite, {"data": self._released.source.origin.data})
        for note in self._released.write(_path(out), _path(keys), overwrite):
            warnings.warn(note, stacklevel=2)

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
    max_advantage: Budget | None = None,
    repeats: str | None = None,
    overwrite: bool = False,
    seed: int = 0,
    device: str = "auto",
    **options: Unpack[SourceOptions],
) -> ReleaseResult:
    """Return the rows in shuffled order, changed so that none reveals the hidden attribute.

    The key comes from the operating system, so no two calls agree, whatever the `seed`. Release
    the same rows only once. The files are written whatever the verdict, so check `holds`.
    """
    check_file_targets([out, keys], overwrite, {"data": data, "pool": pool, **options})
    check_formats(_path(out), _path(keys), is_array=True)
    view_name = value_of("view", {"view": view})
    roles = {"hide": hide, "keep": keep, "known": known, "carry": carry}
    repeated = value_of("repeats", {"repeats": repeats})
    source = read_source(data, roles, view_name == "beyond_target", options, repeated)
    check_formats(_path(out), _path(keys), is_array=source.vectors is not None)
    check_key_column(source, key_column)
    rules = [rule] if isinstance(rule, str) else list(rule or ())
    source = source.with_rules_and_pool(rules, pool)
    budget = DEFAULT_BUDGET if max_advantage is None else max_advantage
    budgets = budgets_by_name(budget, [each.name for each in source.hide])
    task, scope = prepare(source, view_name, budgets, keep_order, seed, resolve_device(device))
    outcome = release_exactly(task)
    released = _released(source, task, outcome, key_column)
    table, vectors = _fidelity(task, outcome, released)
    trial, utility = run_trial(source, task, outcome.pool.name)
    notes = released.write(_path(out), _path(keys), overwrite)
    arguments = {
        "keep": [each.name for each in source.keep],
        "hide": [each.name for each in source.hide],
        "known": source.origin.find(known) or None,
        "carry": source.carry or None,
        "rule": rules or None,
        "pool": pool,
        "view": view,
        "keep_order": keep_order,
        "key_column": key_column,
        "max_advantage": max_advantage,
        "repeats": repeats,
        "seed": seed,
        **options,
    }
    run = describe_run(data, _dataset(source), arguments, task.sample.device.type)
    findings = replace(
        outcome.findings,
        warnings=(*source.warnings, *scope.warnings(wrote_no_keys=bool(out) and not keys), *notes),
        not_covered=not_covered(scope, budgets),
    )
    result = ReleaseResult(
        **vars(findings),
        against=against(scope),
        scope=scope,
        attacks=outcome.attacks,
        table=table,
        vectors=vectors,
        utility=utility,
        trial=trial,
        budgets=budgets,
        run=run.with_digest("release", released.rows if out is None else Path(out)),
        _released=released,
    )
    stated = result.to_dict()
    return replace(result, next_steps=decide(stated).next_steps, undone_by=conditions(stated))


def _path(name: FilePath | None) -> Path | None:
    return None if name is None else Path(name)


def _released(source: Source, task: Task, outcome: Outcome, key_column: str | None) -> Released:
    pool, key = outcome.pool, outcome.key
    if isinstance(rows := task.rows, TableRows):
        drawn = {each.name: (each, pool.synthetic[:, j]) for j, each in enumerate(rows.columns)}
        return Released(source, key, drawn, None, key_column)
    vectors = cast(VectorRows, rows).as_given(pool.synthetic[key.match_of_row[key.row_at]])
    return Released(source, key, {}, vectors, None)


def _fidelity(
    task: Task, outcome: Outcome, released: Released
) -> tuple[TableFidelity | None, VectorUsefulness | None]:
    rows, sample, key = task.rows, task.sample, outcome.key
    if isinstance(rows, TableRows):
        return table_fidelity(rows, outcome.pool.synthetic[key.match_of_row]), None
    assert released.vectors is not None
    assert released.source.vectors is not None
    before = released.source.vectors[sample.rows]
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
