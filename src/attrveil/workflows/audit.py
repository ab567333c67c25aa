"""Judge a representation: another tool's, a saved model's, or the inputs as they are."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from os import PathLike
from typing import Any, ClassVar, Unpack

import numpy as np

from attrveil.auditing.findings import Findings
from attrveil.auditing.verdict import holds
from attrveil.core.column_names import listed
from attrveil.core.errors import InputError
from attrveil.data.arrays import read_array
from attrveil.data.options import Names, as_names
from attrveil.data.origin import open_origin
from attrveil.model.model import Model, load, row_digests
from attrveil.workflows.options import Budget, Options, budgets_by_name, source_options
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
    if model is not None:
        about = model.about
        hide = as_names(hide) or about.hide
        keep = as_names(keep) or [name for name in about.keep if _has(data, name, options)]
        options = _with_model_defaults(model, [*keep, *hide], options)
        if max_advantage is None and about.budgets:
            loosest = max(about.budgets.values())
            by_folded = {name.casefold(): budget for name, budget in about.budgets.items()}
            max_advantage = {name: by_folded.get(name.casefold(), loosest) for name in hide}
    workspace = open_workspace(data, keep, hide, options)
    budgets = budgets_by_name(max_advantage, [each.name for each in workspace.data.hide])
    if model is not None:
        findings = _audit_model(workspace, model, budgets)
    elif released is not None:
        findings = _audit_array(workspace, read_array(released, "released values"), budgets)
    else:
        findings = _audit_inputs(workspace, budgets)
    findings = _warned(findings, *workspace.warnings)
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
    if featuriser.ignored:
        doubts.append(
            f"The attackers could not read {listed(featuriser.ignored)}, which may give the secret "
            "away. Remove it from what you release, and name it in --drop."
        )
    return workspace.auditor(workspace.split(FOR_AUDIT)).audit_inputs(values, budgets, doubts)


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
        return _warned(
            findings, "There are no inputs to compare with, so utility and leakage are undefined."
        )
    if data.inputs.kind in ("table", "vectors") and np.array_equal(data.inputs.values, release):
        return _warned(findings, "The release is identical to the inputs: nothing was hidden.")
    return findings


def _audit_model(workspace: Workspace, model: Model, budgets: Mapping[str, float]) -> Findings:
    inputs = workspace.inputs
    if inputs.kind != model.about.input_kind:
        raise InputError(
            f"The model was fitted on {model.about.input_kind} input, but this is {inputs.kind} "
            "input. Name the inputs as for `fit`, with --features, --text or --images."
        )
    x = model.featuriser.apply(inputs)
    workspace.featurised = (model.featuriser, x)
    split, digests = workspace.split(FOR_AUDIT), row_digests(inputs, x)
    doubts, scored_share = list(workspace.doubts), model.sketch.overlap(digests[split.test])
    if scored_share:
        doubts.append(
            f"About {scored_share:.0%} of the scored rows were used for fitting this model, so "
            "they cannot show how it treats new rows. Audit on newly labelled rows."
        )
    auditor = workspace.auditor(
        split, rows_are_new=workspace.settings.rows_are_new and not scored_share
    )
    findings = auditor.audit(model.from_features(x), budgets, doubts)
    if not scored_share and (share := model.sketch.overlap(digests)):
        return _warned(
            findings,
            f"About {share:.0%} of these rows were used for fitting this model. The scored rows "
            "show no sign of it, but a drift check needs new rows.",
        )
    return findings


def _with_model_defaults(model: Model, labels: list[str], options: Options) -> Options:
    about = model.about
    defaults: dict[str, Any] = {"view": about.view, "metric": about.metric}
    if edges := {name: each for name, each in about.bin_edges.items() if name in labels}:
        defaults["bins"] = edges
    if about.input_kind == "text":
        defaults["text"] = about.input_column
    given: Any = {name: value for name, value in options.items() if value is not None}
    merged: Any = defaults | given
    merged["budget_covers_pooling"] = about.budget_covers_pooling or given.get(
        "budget_covers_pooling", False
    )
    return merged


def _has(data: Any, column: str, options: Options) -> bool:
    """A leak can be checked on rows that lack the kept label."""
    columns = open_origin(data, source_options(options), need_images=False).table.columns
    return column.casefold() in {str(name).casefold() for name in columns}


def _warned(findings: Findings, *warnings: str) -> Findings:
    return replace(findings, warnings=(*findings.warnings, *warnings))
