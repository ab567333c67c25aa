"""What `fit` returns, with how useful the release is to its recipient on the test rows."""

from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any, ClassVar, Unpack

import numpy as np

from attrveil.advice.diagnosis import Advice
from attrveil.advice.forecast import CeilingPoint, ForecastPoint, Price
from attrveil.auditing import usefulness
from attrveil.auditing.findings import Findings, Verdict
from attrveil.core.cells import find_model_columns
from attrveil.core.records import NOT_IN_JSON, Estimate
from attrveil.hiders.base import Output
from attrveil.io.options import SourceOptions
from attrveil.model.model import Model
from attrveil.report.verdict import cost_of_budget
from attrveil.selection.choice import Calibration, Choice, Coarseness, FrontierPoint
from attrveil.workflows.audit import AuditResult
from attrveil.workflows.fitting import Audited, Fitting


@dataclass(frozen=True)
class Usefulness:
    """The parts that suit the output are filled. A `raw` one is the same model, hiding nothing."""

    score: usefulness.ScoreUsefulness | None = None
    raw_score: usefulness.ScoreUsefulness | None = None
    amount: usefulness.AmountUsefulness | None = None
    raw_amount: usefulness.AmountUsefulness | None = None
    vector: usefulness.VectorUsefulness | None = None
    columns: tuple[usefulness.ColumnUsefulness, ...] = ()


def usefulness_of(fitting: Fitting, audited: Audited) -> Usefulness | None:
    """A label has none of its own: the audit's accuracy says it all."""
    measured = {"score": _of_scores, "vector": _of_vectors}.get(fitting.hider.output)
    return measured(fitting, audited) if measured else None


def _of_scores(fitting: Fitting, audited: Audited) -> Usefulness | None:
    data, test = fitting.workspace.data, fitting.auditor.split.test
    if len(data.keep) != 1:
        return None
    if (raw := audited.side_information) is None:
        raw = fitting.raw_scores(audited.selected.family)
    kept, groups = data.keep[0].take(test), None if data.groups is None else data.groups[test]
    both = [each[test].squeeze() for each in (audited.release, raw)]
    if kept.amounts is not None:
        amount, raw_amount = (
            usefulness.amount_usefulness(each, kept.amounts, groups) for each in both
        )
        return Usefulness(amount=amount, raw_amount=raw_amount)
    score, raw_score = (usefulness.score_usefulness(each, kept.codes, groups) for each in both)
    return Usefulness(score, raw_score)


def _of_vectors(fitting: Fitting, audited: Audited) -> Usefulness | None:
    workspace, split, release = fitting.workspace, fitting.auditor.split, audited.release
    named = {each.name: each for each in workspace.data.expose}
    columns = [named[each] for each in find_model_columns(fitting.request.useful_for or (), named)]
    if workspace.x.ndim > 2:  # distances between raw pixels or windows mean little
        return None
    x = workspace.inputs.values if workspace.inputs.kind == "vectors" else workspace.x
    rows, groups, seed = (split.train, split.test), workspace.data.groups, workspace.settings.seed
    found = [
        usefulness.column_usefulness(
            each.name,
            each.codes if each.amounts is None else each.amounts,
            x,
            release,
            *rows,
            groups,
            seed=seed,
        )
        for each in columns
    ]
    return Usefulness(
        vector=usefulness.vector_usefulness(x, release, *rows, groups, seed),
        columns=tuple(filter(None, found)),
    )


@dataclass(frozen=True)
class FurtherBudget:
    """A release for another budget, certified under the same 95%."""

    budget: float
    verdict: Verdict | None
    utility: Estimate | None
    folder: str  # inside the saved one
    result: "FitResult" = field(metadata=NOT_IN_JSON)

    @classmethod
    def of(cls, result: "FitResult") -> "FurtherBudget":
        budget = max(result.budgets.values())
        return cls(budget, result.verdict, result.judged.utility, f"budget-{budget:g}", result)


@dataclass(frozen=True, kw_only=True, repr=False)
class FitResult(AuditResult):
    command: ClassVar[str] = "fit"

    method: str
    reason: str
    good_for: str
    setting_name: str
    setting: float
    advice: Advice | None  # if lambda came from the paper's rule
    outputs: tuple[str, ...]
    details: dict[str, Any]
    frontier: tuple[FrontierPoint, ...]  # the settings that were measured
    forecast: tuple[ForecastPoint, ...]  # what a label should reach
    ceiling: tuple[CeilingPoint, ...]
    model: Model = field(metadata=NOT_IN_JSON)
    output: Output = "vector"
    hidden_known: bool = False
    usefulness: Usefulness | None = None
    price: Price | None = None
    calibration: Calibration | None = None
    coarseness: Coarseness | None = None
    also_certified: tuple[FurtherBudget, ...] = ()

    def transform(self, data: Any, **source: Unpack[SourceOptions]) -> np.ndarray:
        return self.model.transform(data, **source)

    def _write_into(self, folder: Path) -> None:
        super()._write_into(folder)
        self.model.write_into(folder)
        for each in self.also_certified:
            (folder / each.folder).mkdir()
            each.result._write_into(folder / each.folder)


def frontier_of(choice: Choice, findings: Findings) -> tuple[FrontierPoint, ...]:
    """A calibrated fit measures only the release that it chose, and does so on the test rows."""
    view = findings.judged
    if choice.calibration is None or view.advantage is None:
        return choice.frontier
    return (FrontierPoint(choice.candidate.setting, view.advantage, view.target_accuracy, True),)


def with_its_cost(result: FitResult) -> FitResult:
    """Say first, and with what would mend it, when the budget has left little of the release."""
    warnings, steps = cost_of_budget(result.to_dict())
    price, utility = result.price, result.judged.utility
    if price and (advice := price.to_keep_more(utility.value if utility else 0.0)):
        steps.append(advice)
    return replace(
        result, warnings=(*warnings, *result.warnings), next_steps=(*result.next_steps, *steps)
    )
