"""Choose a release from a hider's family: calibrate it, search for it, or take the knob given."""

import logging
from collections.abc import Mapping, Sequence
from dataclasses import replace

import numpy as np

from attrveil.advice.forecast import ForecastPoint, LabelForecaster
from attrveil.advice.price import price_from_labels, price_of
from attrveil.auditing.certificate import ERROR
from attrveil.core.attribute import combine
from attrveil.core.progress import progress
from attrveil.hiders.base import Hider
from attrveil.hiders.symbols import SymbolFamily
from attrveil.selection.calibrate import calibrate
from attrveil.selection.targets import targets_of
from attrveil.selection.validate import validate
from attrveil.workflows.diagnose import advice_for, relation
from attrveil.workflows.fitting import Fitting, Selected
from attrveil.workflows.forecasting import (
    certifying_share,
    designer_of,
    forecaster_of,
    label_ceiling,
    quick_forecast,
)
from attrveil.workflows.method import LAMBDA
from attrveil.workflows.options import DEFAULT_BUDGET, Request, budgets_by_name
from attrveil.workflows.workspace import FOR_VECTORS, Workspace

_log = logging.getLogger("attrveil")


Budgets = Mapping[str, float]
Selection = tuple[Fitting, list[Selected]]  # a release for each of the budgets asked for

_FOR_CALIBRATION = (1.0, 0.0, 0.0)  # the test rows make the choice, so the hider gets all the rest


def select(hider: Hider, request: Request, workspace: Workspace, with_forecast: bool) -> Selection:
    """Each way of choosing divides the rows as it needs, so it also sets up the fitting."""
    budgets, *further = _all_budgets(hider, request, workspace)
    if hider.few_symbols:
        return _calibrated(hider, request, workspace, [budgets, *further], with_forecast)
    way = _searched if budgets and request.privacy_weight is None else _at_setting
    fitting, selected = way(hider, request, workspace, budgets)
    if with_forecast and hider.output == "vector":
        selected = replace(selected, forecast=quick_forecast(workspace))
    return fitting, [selected]


def _all_budgets(hider: Hider, request: Request, workspace: Workspace) -> list[dict[str, float]]:
    budget = request.max_advantage
    if budget is None and (hider.has_default_budget or hider.few_symbols):
        budget = DEFAULT_BUDGET
    hidden = [each.name for each in workspace.data.hide]
    first = budgets_by_name(budget, hidden)
    further = [budgets_by_name(each, hidden) for each in sorted({*(request.also_certify or ())})]
    return [first, *(each for each in further if each != first)]


def _at_setting(
    hider: Hider, request: Request, workspace: Workspace, budgets: Budgets
) -> tuple[Fitting, Selected]:
    """The lambda given, or else the one advised, or else the hider's own default."""
    fitting = Fitting.for_given_settings(hider, request, workspace)
    knob, advice = request.privacy_weight, None
    if knob is None and hider.setting_name == LAMBDA:
        advice = advice_for(relation(workspace), request.prefer)
        knob = advice.lambda_
    (selected,) = fitting.at([getattr(hider, hider.setting_name) if knob is None else knob])
    return fitting, replace(selected, budgets=budgets, advice=advice)


def _searched(
    hider: Hider, request: Request, workspace: Workspace, budgets: Budgets
) -> tuple[Fitting, Selected]:
    """The weakest setting that the strict panel finds within the budget, on validation rows."""
    fitting = Fitting.on_split(hider, request, workspace, workspace.split(FOR_VECTORS))
    auditor, learnt = fitting.auditor, fitting.learnt
    strict = replace(auditor, settings=replace(auditor.settings, protocol="strict"))
    family, validator = hider.prepare(learnt.task, hider.ladder), strict.validator()
    choice = validate(family, hider.ladder, learnt.x[validator.rows], validator, budgets)
    return fitting, Selected(family, choice, budgets)


def _calibrated(
    hider: Hider,
    request: Request,
    workspace: Workspace,
    all_budgets: Sequence[Budgets],
    with_forecast: bool,
) -> Selection:
    """One release for each of the budgets. They share one 95%."""
    workspace = workspace.with_test_share(certifying_share(workspace))
    fitting = Fitting.on_split(hider, request, workspace, workspace.split(_FOR_CALIBRATION))
    auditor, learnt = fitting.auditor, fitting.learnt
    data, view, test = auditor.data, auditor.settings.view, auditor.split.test
    all_targets = [
        targets_of(auditor.plan.problems, view, data.groups, auditor.settings, budgets)
        for budgets in all_budgets
    ]
    if learnt.task.keep:
        own = [each.on(learnt.rows) for each in all_targets[0]]
        _log.info(price_from_labels(own, combine(learnt.task.keep).codes, len(test)))
    family = hider.prepare(learnt.task, hider.ladder)
    if not isinstance(family, SymbolFamily):
        raise TypeError(f"The {hider.name} hider has few_symbols, but no SymbolFamily.")
    error = ERROR / len(all_budgets)
    selected: list[Selected] = []
    rows = np.concatenate([learnt.rows, test])
    for budgets, targets in zip(all_budgets, all_targets, strict=True):
        designer = designer_of(family, auditor, learnt.rows, view, budgets, len(test))
        forecaster = forecaster_of(family, designer, auditor, learnt.rows, view)
        price = price_of(designer, forecaster.utility, len(data), error) if forecaster else None
        if price:
            _log.info(price.explanation)
        with progress("Calibrating on the test rows", 1):
            choice = calibrate(designer, [each.on(rows) for each in targets], learnt.x[test], error)
        forecast: tuple[ForecastPoint, ...] = selected[0].forecast if selected else ()
        if with_forecast and not selected and isinstance(forecaster, LabelForecaster):
            forecast = forecaster.points(label_ceiling(workspace))
        selected.append(Selected(family, choice, budgets, None, price, forecast))
    return fitting, selected
