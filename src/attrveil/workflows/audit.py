"""Judge a representation: another tool's, a saved model's, or the inputs as they are."""

from collections.abc import Mapping
from dataclasses import dataclass
from os import PathLike
from typing import Any, ClassVar, Unpack

import numpy as np

from attrveil.auditing.findings import Findings
from attrveil.auditing.verdict import holds
from attrveil.core.column_names import listed
from attrveil.core.errors import InputError
from attrveil.data.arrays import read_array
from attrveil.data.options import Names
from attrveil.features.table import TableEncoder
from attrveil.model.model import Model, load
from attrveil.workflows.gate import audit_model, model_budgets, open_gate
from attrveil.workflows.options import Budget, Options, budgets_by_name
from attrveil.workflows.provenance import Run
from attrveil.workflows.result import Result
from attrveil.workflows.workspace import FOR_AUDIT, Workspace, open_workspace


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


def audit(
    data: Any,
    *,
    hide: Names | None = None,
    keep: Names | None = None,
    released: Any = None,
    model: Model | str | PathLike[str] | None = None,
    max_advantage: Budget | None = None,
    **options: Unpack[Options],
) -> AuditResult:
    """Train fresh attackers and report what they infer.

    `released` is an array or .npy file aligned with the rows. A `model` brings its own attributes,
    view and budget as defaults. With neither, the inputs are judged as they are.
    """
    if released is not None and model is not None:
        raise InputError("--released and --model each name what to judge. Give only one of them.")
    arguments = {"released": released, "model": model, "max_advantage": max_advantage}
    if isinstance(model, str | PathLike):
        model = load(model, device=options.get("device") or "auto")
    if model is None:
        workspace = open_workspace(data, keep, hide, options)
    else:
        workspace = open_gate(data, model, keep, hide, options)
        max_advantage = model_budgets(model, workspace) if max_advantage is None else max_advantage
    budgets = budgets_by_name(max_advantage, [each.name for each in workspace.data.hide])
    if model is not None:
        findings = audit_model(workspace, model, budgets)
    elif released is not None:
        findings = _audit_array(workspace, read_array(released, "released values"), budgets)
    else:
        findings = _audit_inputs(workspace, budgets)
    findings = findings.warned(*workspace.warnings)
    return AuditResult(**vars(findings), budgets=budgets, run=workspace.run(arguments))


def _audit_inputs(workspace: Workspace, budgets: Mapping[str, float]) -> Findings:
    featuriser, values = workspace.featurised
    doubts = list(workspace.doubts)
    if workspace.inputs.kind == "vectors":
        values = workspace.inputs.values  # with every digit
    elif workspace.inputs.kind != "table":
        doubts.append(
            f"The attackers read the {workspace.inputs.kind} through one network, and another "
            "may find more."
        )
    unread = list(featuriser.ignored)
    if isinstance(featuriser, TableEncoder):
        unread += featuriser.blurred(values)
    if unread:
        doubts.append(
            f"The attackers could not read {listed(unread)} in full, which may give the secret "
            "away. Remove it from what you release, and name it in --drop."
        )
    # A certificate would speak of the features, and not of the inputs behind them.
    exact = workspace.inputs.kind == "vectors" and workspace.settings.certifiable
    auditor = workspace.auditor(workspace.split(FOR_AUDIT), certifiable=exact)
    return auditor.audit_inputs(values, budgets, doubts)


def _audit_array(
    workspace: Workspace, release: np.ndarray, budgets: Mapping[str, float]
) -> Findings:
    data = workspace.data
    if len(release) != data.n_source_rows:
        raise InputError(
            f"The released array has {len(release):,} rows, but the table has "
            f"{data.n_source_rows:,}. Give one released row for each, in the same order."
        )
    release = release[data.source_rows].reshape(len(data), -1)
    findings = workspace.auditor(workspace.split(FOR_AUDIT)).audit(
        release, budgets, workspace.doubts
    )
    if data.inputs is None:
        return findings.warned(
            "There are no inputs to compare with, so utility and leakage are undefined."
        )
    if data.inputs.kind in ("table", "vectors") and np.array_equal(data.inputs.values, release):
        return findings.warned("The release is identical to the inputs: nothing was hidden.")
    return findings
