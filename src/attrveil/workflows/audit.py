"""Judge a representation: another tool's, a saved model's, or the inputs as they are."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import partial
from os import PathLike
from typing import Any, ClassVar, Unpack

import numpy as np

from attrveil.auditing.doubts import Doubt
from attrveil.auditing.findings import Findings
from attrveil.auditing.verdict import holds
from attrveil.core.dataset import Dataset, Inputs
from attrveil.core.errors import InputError
from attrveil.core.threads import without_spinning
from attrveil.data.options import Names, as_names
from attrveil.data.released import read_released
from attrveil.features.table import TableEncoder
from attrveil.model.model import Model, load
from attrveil.workflows import foreign
from attrveil.workflows.gate import apply_model, model_budgets, open_gate, with_model_features
from attrveil.workflows.options import Budget, Options, budgets_by_name, source_options
from attrveil.workflows.provenance import Run
from attrveil.workflows.result import Result
from attrveil.workflows.workspace import FOR_AUDIT, Workspace, open_workspace

_FITTED_ELSEWHERE = (
    "If the other tool was fitted on these rows, it may leak more on new ones. Audit on new rows, "
    "or mark its own as train with --split."
)


@dataclass(frozen=True, kw_only=True, repr=False)
class AuditResult(Findings, Result):
    command: ClassVar[str] = "audit"

    budgets: dict[str, float]
    run: Run

    @property
    def holds(self) -> bool:
        """Whether a budget was set and is shown to be met."""
        return holds(self.verdict)

    def __repr__(self) -> str:
        view = self.judged
        figures = ", ".join(
            f"{name}={value:.3f}"
            for name, value in (("advantage", view.advantage), ("utility", view.utility))
            if value
        )
        return f"{type(self).__name__}(verdict={self.verdict!r}, {figures})"


@without_spinning("blas")
def audit(
    data: Any,
    *,
    hide: Names | None = None,
    keep: Names | None = None,
    released: Any = None,
    model: Any = None,
    max_advantage: Budget | None = None,
    carry: Names | None = None,
    side_information: Any = None,
    **options: Unpack[Options],
) -> AuditResult:
    """Train fresh attackers and report what they infer.

    `released` is an array or a table, or its file, aligned with the rows. `model` is a saved
    model, which brings its own attributes, view and budget as defaults, or any fitted transformer
    or pipeline. With neither, the inputs are judged as they are. The `carry` columns go out beside
    the release, and count as part of it. `side_information` is what a recipient has anyway, row by
    row; what it reveals with the release is shown beside the verdict.
    """
    if released is not None and model is not None:
        raise InputError("--released and --model each name what to judge. Give only one of them.")
    if released is None and model is None and (carry or side_information is not None):
        raise InputError("--carry and side information go with --released or --model.")
    arguments = {"released": released, "model": model, "max_advantage": max_advantage}
    if isinstance(model, str | PathLike):
        model = load(model, device=options.get("device") or "auto")
    notes: list[str] = []

    def read(values: Any, rows: Dataset) -> Inputs:
        found, warnings = read_released(values, data, rows.n_source_rows, source_options(options))
        notes.extend(warnings)
        return found if len(found) == len(rows) else found.take(rows.source_rows)

    doubts: list[Doubt] = []
    if isinstance(model, Model):
        workspace = with_model_features(open_gate(data, model, keep, hide, carry, options), model)
        max_advantage = model_budgets(model, workspace) if max_advantage is None else max_advantage
        values, doubts, notes[:] = apply_model(workspace, model)
        release: Inputs | None = Inputs("vectors", values)
    elif model is not None:
        workspace, release = foreign.apply_estimator(data, model, keep, hide, carry, options)
    elif released is not None:
        reader = partial(read, released)
        workspace = open_workspace(data, keep, hide, options, carry=carry, release=reader)
        release = reader(workspace.data)
    else:
        workspace, release = open_workspace(data, keep, hide, options), None
    budgets = budgets_by_name(max_advantage, [each.name for each in workspace.data.hide])
    if release is None:
        findings = _audit_inputs(workspace, budgets)
    else:
        side = None if side_information is None else read(side_information, workspace.data)
        findings = _audit_release(workspace, release, side, budgets, doubts)
    if release is not None and not isinstance(model, Model) and workspace.data.is_test is None:
        findings = replace(findings, not_covered=(*findings.not_covered, _FITTED_ELSEWHERE))
    findings = findings.warned(*dict.fromkeys(notes), *workspace.warnings)
    run = workspace.run({**arguments, "carry": as_names(carry) or None})
    return AuditResult(**vars(findings), budgets=budgets, run=run)


def _audit_inputs(workspace: Workspace, budgets: Mapping[str, float]) -> Findings:
    featuriser, values = workspace.featurised
    kind, doubts = workspace.inputs.kind, []
    if kind == "vectors":
        values = workspace.inputs.values  # with every digit
    elif kind != "table":
        reason = f"The attackers read the {kind} through one network, and another may find more."
        doubts.append(
            Doubt(reason, "Release features or a model's output instead, and audit those.")
        )
    unread = list(featuriser.ignored)
    if isinstance(featuriser, TableEncoder):
        unread += featuriser.blurred(values)
    doubts += foreign.unread_columns(unread, "Leave it out of the release, and name it in --drop.")
    # A certificate would speak of the features, and not of the inputs behind them.
    exact = kind == "vectors" and workspace.settings.certifiable
    auditor = workspace.auditor(workspace.split(FOR_AUDIT), certifiable=exact)
    return auditor.audit_inputs(values, budgets, [*workspace.doubts, *doubts])


def _audit_release(
    workspace: Workspace,
    release: Inputs,
    side: Inputs | None,
    budgets: Mapping[str, float],
    seen: list[Doubt],
) -> Findings:
    """`seen` are doubts that the rows are new to the model."""
    data, split = workspace.data, workspace.split(FOR_AUDIT)
    values, unread = foreign.as_numbers(release, split.train)
    if data.carried:
        beside, also_unread = foreign.as_numbers(data.carried, split.train)
        values, unread = np.hstack([values, beside]), unread + also_unread
    doubts = foreign.unread_columns(unread, "Leave it out of the release, or use random numbers.")
    auditor = workspace.auditor(split, certifiable=workspace.settings.certifiable and not seen)
    findings = auditor.audit(
        values,
        budgets,
        [*workspace.doubts, *seen, *doubts],
        side_information=foreign.as_numbers(side, split.train)[0] if side else None,
    )
    if data.inputs is None:
        return findings.warned(
            "There are no inputs to compare with, so utility and leakage are undefined."
        )
    if data.inputs.kind in ("table", "vectors") and np.array_equal(data.inputs.values, values):
        return findings.warned("The release is identical to the inputs: nothing was hidden.")
    return findings
