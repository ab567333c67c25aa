"""The hiders that release a few symbols: a label, or a score in levels.

Their family is one cross-fitted posterior, its regions, and a map to symbols for each aim.
"""

import math
from collections.abc import Callable, Sequence
from functools import cache, cached_property
from typing import ClassVar

import numpy as np

from attrveil.core import limits
from attrveil.core.dataset import combine
from attrveil.core.errors import InputError
from attrveil.hiders.base import (
    Aim,
    Candidate,
    Hider,
    Leak,
    Output,
    Plan,
    Planner,
    SymbolFamily,
    Task,
    plain_leaks,
)
from attrveil.hiders.code.crossfit import THOROUGH, CrossFit, Effort
from attrveil.hiders.code.objective import Label, Objective, Score
from attrveil.hiders.code.planner import CodePlanner, Regions
from attrveil.nn.device import resolve_device
from attrveil.stages.codebook import Codebook, Posterior, Reading, cell_log_chances, pick

_MOST_CHANCES = 2_400  # regions x symbols; the programme's time grows with it
_FEWEST_REGIONS = 200
_ROWS_PER_LEVEL = 1_000


class CodeFamily(SymbolFamily):
    """`leaks` are what `at` holds to its knob, which is an advantage on the cross-fitted rows."""

    def __init__(self, fit: CrossFit, objective: Objective, leaks: Sequence[Leak]) -> None:
        self.fit, self.objective, self.leaks, self.sizes = fit, objective, leaks, objective.sizes
        most = min(fit.effort.regions, max(_FEWEST_REGIONS, _MOST_CHANCES // self.sizes[-1]))
        log_chances = cell_log_chances(fit.held_out, fit.kept.n_classes)
        self.regions = Regions.of(log_chances, fit.x, objective, most, fit.seed)
        self.plain = self.regions
        if (projection := objective.plain_projection()) is not None:
            self.plain = Regions.of(log_chances, fit.x, objective, most, fit.seed, projection)

    def at(self, knob: float) -> Candidate:
        affordable = [each for each in self.sizes if each * _ROWS_PER_LEVEL <= len(self.fit.x)]
        aim = Aim((knob,) * len(self.leaks), max(affordable, default=self.sizes[0]))
        return self.freeze(self.planner(self.leaks).plan(aim))

    def planner(self, leaks: Sequence[Leak]) -> Planner:
        return CodePlanner(self.objective, self.regions, self.plain, leaks)

    def cross_fitted(self, plan: Plan) -> np.ndarray:
        regions = self._regions_of(plan)
        return pick(_thresholds(plan), regions.of_rows, regions.ranks)

    def reader(self, x: np.ndarray) -> Callable[[Plan], np.ndarray]:
        located = cache(lambda regions: regions.atlas.locate_rows(self._posterior, x))
        return lambda plan: pick(_thresholds(plan), *located(self._regions_of(plan)))

    def raw_scores(self, x: np.ndarray) -> np.ndarray:
        return self._scores(self._posterior.logits(x))

    def cross_fitted_scores(self, plan: Plan | None) -> np.ndarray:
        """What a score's recipient gets of the task's rows. With no plan, nothing is hidden."""
        if plan is None:
            return self._scores(self.fit.held_out)
        symbols = self.cross_fitted(plan)
        values = self._reading(plan, symbols).values
        assert values is not None
        return values[symbols]

    def freeze(self, plan: Plan) -> Candidate:
        symbols, objective = self.cross_fitted(plan), self.objective
        reading = self._reading(plan, symbols)
        marks = np.eye(plan.aim.size)[symbols].T

        def summed(cells: np.ndarray, width: int, weights: np.ndarray) -> np.ndarray:
            return np.stack([np.bincount(cells, each * weights, width) for each in marks])

        counts = objective.counts
        rates = summed(objective.cells, len(counts), 1 / counts[objective.cells])
        details = {
            "posterior": {name: round(float(w.max()), 2) for name, w in self.fit.weights.items()},
            "regions": len(plan.chances),
            "cross_fitted_advantage": {
                each.name: each.advantage(summed(each.cells, math.prod(each.shape), each.weights))
                for each in self.leaks
            },
        }
        if reading.values is None:
            details |= {"symbols": list(reading.names)}
            details |= {"cross_fitted_accuracy": objective.utility(rates)}
        else:
            details |= {"levels": len(np.unique(symbols))}
        atlas = self._regions_of(plan).atlas
        release = Codebook(self._posterior, atlas, _thresholds(plan), reading)
        return Candidate(max(*plan.aim.advantages, abs(plan.aim.gap)), release, details)

    def _regions_of(self, plan: Plan) -> Regions:
        return self.plain if plan.aim.plain else self.regions

    def _reading(self, plan: Plan, symbols: np.ndarray) -> Reading:
        return self.objective.reading(symbols, plan.chances.T @ self._regions_of(plan).modelled)

    def _scores(self, logits: np.ndarray) -> np.ndarray:
        return self.objective.predict(np.exp(cell_log_chances(logits, self.fit.kept.n_classes)))

    @cached_property
    def _posterior(self) -> Posterior:
        return self.fit.posterior()


def _thresholds(plan: Plan) -> np.ndarray:
    """Rounded, so that the solver's slack cannot give a rare row a symbol that it never meant."""
    return np.round(plan.chances.cumsum(1)[:, :-1], 4).astype(np.float32)


class CodeHider(Hider):
    """Releases one symbol a row: the best guess at `y` that stays within `max_advantage`.

    The budget is met on cross-fitted training rows, with no margin for sampling error.
    `attrveil.fit` calibrates on other rows, and certifies the result.
    """

    name = "code"
    setting_name = "max_advantage"
    ladder = (0.3, 0.2, 0.1, 0.05, 0.02, 0.0)
    needs_target = True
    output: ClassVar[Output] = "label"
    few_symbols = True
    has_default_budget = True
    can_use_hidden = True
    good_for = (
        "The output is one symbol a row, a guess at the kept attribute. It serves that attribute "
        "and nothing else; to rank rows, ask for --output score."
    )
    objective: ClassVar[type[Objective]] = Label

    def __init__(
        self,
        max_advantage: float = 0.02,
        *,
        view: str = "overall",
        metric: str = "balanced",
        random_state: int = 0,
        device: str = "auto",
    ) -> None:
        self.max_advantage = max_advantage
        self.view = view
        self.metric = metric
        self.random_state = random_state
        self.device = device

    def prepare(
        self,
        task: Task,
        knobs: Sequence[float],
        effort: Effort = THOROUGH,
        fit: CrossFit | None = None,
    ) -> CodeFamily:
        """An earlier `fit` of this task is used again if it models the same classes."""
        if self.view not in ("overall", "beyond_target"):
            raise InputError(f"Unknown view '{self.view}'. Use overall or beyond_target.")
        if self.metric not in ("balanced", "accuracy"):
            raise InputError(f"Unknown metric '{self.metric}'. Use balanced or accuracy.")
        hidden = combine(task.hide)
        objective = self.objective(task.keep, hidden, self.view, self.metric)
        kept = objective.kept
        if kept.n_classes * hidden.n_classes > limits.MAX_CODE_CELLS:
            raise InputError(
                f"{kept.n_classes} kept classes by {hidden.n_classes} hidden classes is over "
                f"the code's limit of {limits.MAX_CODE_CELLS} cells. Merge classes, or use "
                "--method embedding."
            )
        if fit is None or not np.array_equal(fit.kept.codes, kept.codes):
            device = resolve_device(self.device)
            fit = CrossFit(task.x, kept, hidden, task.groups, effort, self.random_state, device)
        return CodeFamily(fit, objective, plain_leaks(task.keep, task.hide, self.view))


class ScoreHider(CodeHider):
    """Releases the chance of `y`, or its predicted amount, in a few levels."""

    name = "score"
    output = "score"
    good_for = (
        "The output is a calibrated chance of the kept attribute, or its predicted amount, in a "
        "few levels. It serves ranking and pricing on that attribute and nothing else."
    )
    objective = Score
