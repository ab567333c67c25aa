"""Audit a saved model on newly labelled rows, on the terms that it was fitted on."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

from attrveil.auditing.findings import Findings
from attrveil.core.errors import InputError
from attrveil.data.options import Names, as_names
from attrveil.data.origin import open_origin
from attrveil.model.model import Model, row_digests
from attrveil.workflows.options import Options, source_options
from attrveil.workflows.workspace import FOR_AUDIT, Workspace, open_workspace


def open_gate(
    data: Any, model: Model, keep: Names | None, hide: Names | None, options: Options
) -> Workspace:
    """Whatever the user leaves out defaults to the model's own."""
    about = model.about
    origin = open_origin(data, source_options(options), need_images=False)
    present = {_folded(name) for name in origin.table.columns}
    hide = as_names(hide) or about.hide
    # A leak can be checked on rows that lack the kept label.
    keep = as_names(keep) or [
        name for name in about.keep if _folded(name) in present - set(map(_folded, hide))
    ]
    merged: Any = {"view": about.view, "metric": about.metric}
    if about.input_kind == "text":
        merged["text"] = about.input_column
    if about.group_column and _folded(about.group_column) in present:
        merged["group"] = about.group_column
    merged |= {name: value for name, value in options.items() if value is not None}
    merged["budget_covers_pooling"] = about.budget_covers_pooling or merged.get(
        "budget_covers_pooling", False
    )
    if isinstance(bins := merged.get("bins", {}), Mapping):
        wanted = set(map(_folded, [*keep, *hide])) - set(map(_folded, bins))
        saved = {
            name: edges or 0 for name, edges in about.bin_edges.items() if _folded(name) in wanted
        }
        merged["bins"] = {**saved, **bins}
    workspace = open_workspace(data, keep, hide, merged, model.featuriser.columns)
    if about.group_column and not merged.get("group") and origin.group is None:
        workspace.settings = replace(workspace.settings, certifiable=False)
        workspace.doubts.append(
            f"The model was fitted with rows grouped by '{about.group_column}', which this table "
            "lacks, so its rows may not be independent. Say whose rows are whose with --group."
        )
    return workspace


def model_budgets(model: Model, workspace: Workspace) -> dict[str, float] | None:
    """An attribute that the model was not asked to hide is held to its loosest budget."""
    saved = {_folded(name): budget for name, budget in model.about.budgets.items()}
    if not saved:
        return None
    return {a.name: saved.get(_folded(a.name), max(saved.values())) for a in workspace.data.hide}


def audit_model(workspace: Workspace, model: Model, budgets: Mapping[str, float]) -> Findings:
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
        split, certifiable=workspace.settings.certifiable and not scored_share
    )
    findings = auditor.audit(model.from_features(x), budgets, doubts)
    if not scored_share and (share := model.sketch.overlap(digests)):
        return findings.warned(
            f"About {share:.0%} of these rows were used for fitting this model. The scored rows "
            "show no sign of it, but a drift check needs new rows.",
        )
    return findings


def _folded(name: object) -> str:
    return " ".join(str(name).split()).casefold()
