"""`fit`: choose a hider, select a release from its family, audit it, and assemble the model."""

import contextlib
import hashlib
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from importlib.metadata import version
from os import PathLike
from pathlib import Path
from typing import Any, Unpack

from torch import nn

from attrveil.advice.diagnosis import Preference
from attrveil.auditing.findings import Verdict
from attrveil.core.atomic import check_folder_target
from attrveil.core.runtime import cache_folder, without_spinning
from attrveil.io.options import Names, as_names
from attrveil.model.model import Model
from attrveil.model.parts import About
from attrveil.workflows.fit_result import (
    FitResult,
    FurtherBudget,
    frontier_of,
    usefulness_of,
    with_its_cost,
)
from attrveil.workflows.fitting import Audited, Fitting
from attrveil.workflows.forecasting import label_ceiling
from attrveil.workflows.options import MODEL_TERMS, Budget, Options, Request
from attrveil.workflows.selecting import build_hider, choose_method, knob_name, select
from attrveil.workflows.workspace import Workspace, open_workspace


@without_spinning("blas")
def fit(
    data: Any,
    *,
    hide: Names,
    keep: Names | None = None,
    method: str = "auto",
    output: str | None = None,
    max_advantage: Budget | None = None,
    also_certify: Sequence[float] | None = None,
    hidden_known: bool = False,
    useful_for: Names | None = None,
    privacy_weight: float | None = None,
    dim: int | None = None,
    prefer: Preference = "privacy",
    encoder: nn.Module | None = None,
    impose_sr: float | None = None,
    cell_ratio: Sequence[float] | None = None,
    out: str | PathLike[str] | None = None,
    overwrite: bool = False,
    **options: Unpack[Options],
) -> FitResult:
    """Keep `keep` and hide `hide`. Check the result's `verdict` before releasing anything.

    `output` is "label", "score" or "vector". `max_advantage` is one budget, or one for each hidden
    attribute by name; `also_certify` lists further budgets under the same 95%. With
    `hidden_known`, the model reads the hidden columns too. `privacy_weight` is the paper's lambda.
    With `out`, the model, the JSON and the report are saved there.
    """
    request = Request(
        method=method,
        max_advantage=max_advantage,
        privacy_weight=privacy_weight,
        dim=dim,
        prefer=prefer,
        encoder=encoder,
        impose_sr=impose_sr,
        cell_ratio=cell_ratio,
        output=output,
        hidden_known=hidden_known,
        also_certify=also_certify,
        useful_for=as_names(useful_for) or None,
    )
    choose_method(request, bool(as_names(keep)), options.get("protocol"))  # refuses before reading
    if out is not None:
        check_folder_target(Path(out), overwrite, {"data": data, **options})
    if request.useful_for:
        options["expose"] = [
            *dict.fromkeys([*as_names(options.get("expose")), *request.useful_for])
        ]
    result = fit_in(open_workspace(data, keep, hide, options), request)
    if result.calibration:
        budgets = [max(result.budgets.values()), *(each.budget for each in result.also_certified)]
        settings = (options.get("seed") or 0, result.method, result.view, hidden_known)
        digest = result.run.digests["data"]
        result = result.warned(*refit_warnings(digest, result.budgets, budgets, settings))
    if out is not None:
        result.save(out, overwrite=overwrite)
    return result


def fit_in(workspace: Workspace, request: Request, with_forecast: bool = True) -> FitResult:
    """The whole of a fit, on rows that are already read."""
    method, reason = choose_method(request, bool(workspace.data.keep), workspace.settings.protocol)
    hider = build_hider(method, request, workspace)
    fitting, selected = select(hider, request, workspace, with_forecast)
    first, *others = (_result(fitting, fitting.audit(each), reason) for each in selected)
    return replace(first, also_certified=tuple(map(FurtherBudget.of, others)))


def _result(fitting: Fitting, audited: Audited, reason: str) -> FitResult:
    hider, request, workspace = fitting.hider, fitting.request, fitting.workspace
    selected, learnt = audited.selected, fitting.learnt
    choice, candidate, budgets = selected.choice, selected.choice.candidate, dict(selected.budgets)
    findings = audited.findings.warned(*workspace.warnings)
    resampled = request.impose_sr is not None or request.cell_ratio is not None
    if resampled and (choice.frontier or choice.calibration):
        findings = findings.warned(
            "The hider learnt from resampled rows, but the budget is judged on the data's own mix."
        )
    model = Model.assemble(
        _about(workspace, hider.name, budgets, findings.verdict, candidate.release.outputs),
        workspace.featurised[0],
        learnt.encoder,
        candidate.release,
        known=learnt.known,
        inputs=workspace.inputs,
        features=workspace.x,
        split=fitting.auditor.split,
        groups=workspace.data.groups,
    )
    result = FitResult(
        **vars(findings),
        budgets=budgets,
        run=workspace.run(vars(request)).with_digest("model", model),
        method=hider.name,
        reason=reason,
        good_for=hider.good_for,
        setting_name=knob_name(hider),
        setting=candidate.setting,
        advice=selected.advice,
        outputs=candidate.release.outputs,
        details=candidate.details,
        frontier=frontier_of(choice, findings),
        forecast=selected.forecast,
        ceiling=label_ceiling(workspace),
        model=model,
        output=hider.output,
        hidden_known=request.hidden_known,
        usefulness=usefulness_of(fitting, audited),
        price=selected.price,
        calibration=choice.calibration,
        coarseness=choice.coarseness,
    )
    return with_its_cost(result)


def _about(
    workspace: Workspace,
    method: str,
    budgets: Mapping[str, float],
    verdict: Verdict | None,
    outputs: Sequence[str],
) -> About:
    data, settings = workspace.data, workspace.settings
    return About(
        method=method,
        input_kind=workspace.inputs.kind,
        input_column=workspace.inputs.column,
        keep=[each.name for each in data.keep],
        hide=[each.name for each in data.hide],
        bin_edges={a.name: list(a.bin_edges) for a in (*data.keep, *data.hide)},
        group_column=workspace.options.get("group") if settings.groups_are_people else None,
        budgets=dict(budgets),
        view=settings.view,
        metric=settings.metric,
        verdict=verdict,
        outputs=list(outputs),
        version=version("attrveil"),
        reading=data.reading,
        unknown=list(as_names(workspace.options.get("unknown"))),
        **{name: getattr(settings, name) for name in MODEL_TERMS},
    )


def refit_warnings(
    data_digest: str, hidden: Iterable[str], budgets: Iterable[float], settings: Sequence[object]
) -> list[str]:
    """Record this fit, as an empty file for each budget, in a folder named by a digest."""
    mine = {f"{each:g} {_digest(settings)}" for each in budgets}
    earlier: set[str] = set()
    with contextlib.suppress(OSError):  # a fit does not need a cache that can be written
        folder = cache_folder("budgets") / _digest([data_digest, *sorted(hidden)])
        folder.mkdir(exist_ok=True)
        earlier = {each.name.split()[0] for each in folder.iterdir() if each.name not in mine}
        for name in mine:
            (folder / name).touch()
    if not earlier:
        return []
    return [
        "These rows were also fitted with other settings, at a budget of "
        f"{', '.join(sorted(earlier))}. Each fit has a 5% chance of its own to be wrong, so "
        "picking among them weakens the 95%. To compare budgets under one 95%, pass them to "
        "--also-certify."
    ]


def _digest(parts: Iterable[object]) -> str:
    return hashlib.sha256("\n".join(map(str, parts)).encode()).hexdigest()[:32]
