"""Choose a release from a hider's family: calibrate it, search for it, or take the knob given."""

import logging
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace

import numpy as np

from attrveil.advice.forecast import ForecastPoint, LabelForecaster
from attrveil.advice.lambda_rule import Advice
from attrveil.advice.price import Price, price_from_labels, price_of
from attrveil.auditing.auditor import Auditor
from attrveil.auditing.certificate import ERROR
from attrveil.core.attribute import combine
from attrveil.core.progress import progress
from attrveil.hiders.base import Family, Hider
from attrveil.hiders.symbols import SymbolFamily
from attrveil.selection.calibrate import calibrate
from attrveil.selection.choice import Choice
from attrveil.selection.targets import targets_of
from attrveil.selection.validate import validate
from attrveil.workflows.diagnose import advice_for, relation
from attrveil.workflows.forecasting import designer_of, forecaster_of, label_ceiling
from attrveil.workflows.learning import TrainingData
from attrveil.workflows.method import LAMBDA
from attrveil.workflows.options import Request
from attrveil.workflows.workspace import Workspace

_log = logging.getLogger("attrveil")


@dataclass(frozen=True, eq=False)
class Selected:
    family: Family
    budgets: Mapping[str, float]
    choice: Choice
    advice: Advice | None = None  # if lambda came from the paper's rule
    price: Price | None = None
    forecast: tuple[ForecastPoint, ...] = ()


def at_knob(
    hider: Hider,
    learnt: TrainingData,
    workspace: Workspace,
    request: Request,
    budgets: Mapping[str, float],
) -> Selected:
    knob, advice = request.privacy_weight, None
    if knob is None and hider.setting_name == LAMBDA:
        advice = advice_for(relation(workspace), request.prefer)
        knob = advice.lambda_
    knob = getattr(hider, hider.setting_name) if knob is None else knob
    family = hider.prepare(learnt.task, [knob])
    return Selected(family, budgets, Choice(family.at(knob)), advice)


def validated(
    hider: Hider, learnt: TrainingData, auditor: Auditor, budgets: Mapping[str, float]
) -> Selected:
    strict = replace(auditor, settings=replace(auditor.settings, protocol="strict"))
    family, validator = hider.prepare(learnt.task, hider.ladder), strict.validator()
    choice = validate(family, hider.ladder, learnt.x[validator.rows], validator, budgets)
    return Selected(family, budgets, choice)


def calibrated(
    hider: Hider,
    learnt: TrainingData,
    workspace: Workspace,
    auditor: Auditor,
    all_budgets: Sequence[Mapping[str, float]],
    with_forecast: bool,
) -> list[Selected]:
    """One release for each of the budgets. They share one 95%."""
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
        selected.append(Selected(family, budgets, choice, None, price, forecast))
    return selected
