"""What `fit` returns."""

from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any, ClassVar, Unpack

import numpy as np

from attrveil.advice.forecast import CeilingPoint, ForecastPoint
from attrveil.advice.lambda_rule import Advice
from attrveil.advice.price import Price
from attrveil.auditing.findings import Findings, Verdict
from attrveil.core.estimate import Estimate
from attrveil.core.jsonable import NOT_IN_JSON
from attrveil.data.options import SourceOptions
from attrveil.hiders.base import Output
from attrveil.model.model import Model
from attrveil.report.verdict import cost_of_budget
from attrveil.selection.choice import Calibration, Choice, Coarseness, FrontierPoint
from attrveil.workflows.audit import AuditResult
from attrveil.workflows.worth import Usefulness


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
