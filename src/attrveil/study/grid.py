"""The trials that a spec stands for, grouped into the jobs that run them."""

import itertools
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

from attrveil.study.spec import Ratio, Spec
from attrveil.study.store import TRIAL_FORMAT
from attrveil.study.subjects import Subject, digest
from attrveil.workflows.method import Request


@dataclass(frozen=True)
class Recipe:
    """All that defines a trial, but for its data."""

    method: str
    protocol: str
    ratio: Ratio
    seed: int
    measure_fr: bool
    dim: int | None = None
    privacy_weight: float | None = None
    budget: float | None = None

    @property
    def request(self) -> Request:
        return Request(
            method=self.method,
            max_advantage=self.budget,
            privacy_weight=self.privacy_weight,
            dim=self.dim,
            impose_sr=self.ratio if isinstance(self.ratio, float) else None,
            cell_ratio=self.ratio if isinstance(self.ratio, tuple) else None,
        )


@dataclass(frozen=True, eq=False)
class Trial:
    subject: Subject
    recipe: Recipe

    @cached_property
    def key(self) -> str:
        return digest(TRIAL_FORMAT, self.subject.digest, vars(self.recipe))

    @property
    def columns(self) -> dict[str, Any]:
        """Its place in the grid, as results.csv shows it."""
        recipe, request = self.recipe, self.recipe.request
        return {
            "dataset": self.subject.dataset,
            "keep": self.subject.keep,
            "hide": self.subject.hide,
            "method": recipe.method,
            "protocol": recipe.protocol,
            "setting": recipe.privacy_weight,
            "budget": recipe.budget,
            "dim": recipe.dim,
            "imposed_sr": request.impose_sr,
            "cell_ratio": request.cell_ratio and ":".join(f"{n:g}" for n in request.cell_ratio),
            "seed": recipe.seed,
        }

    def __str__(self) -> str:
        return ", ".join(f"{k} {v}" for k, v in self.columns.items() if v is not None)


def expand(spec: Spec, subjects: Sequence[Subject]) -> Iterator[list[Trial]]:
    """Trials job by job: a pair's lambdas are one job, and any other trial is its own.

    Jobs that share features, FR and baselines follow one another, since a worker keeps the last.
    """
    axes = (subjects, spec.seeds, spec.protocols, spec.ratios, spec.hiders)
    for subject, seed, protocol, ratio, hider in itertools.product(*axes):
        recipe = Recipe(hider.method, protocol, ratio, seed, spec.measure_fr, hider.dim)
        if hider.lambdas:
            yield [Trial(subject, replace(recipe, privacy_weight=each)) for each in hider.lambdas]
        else:
            for budget in hider.budgets or (None,):
                yield [Trial(subject, replace(recipe, budget=budget))]
