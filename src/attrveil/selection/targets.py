"""The advantages that a calibrated release must hold to a budget."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Literal

import numpy as np

from attrveil.auditing.bounds import Secret, SymbolSample, seen_first
from attrveil.auditing.certificate import Pooling
from attrveil.auditing.problem import (
    AuditSettings,
    Problem,
    ProblemKey,
    ViewName,
    budget_for,
    one_against_rest,
)
from attrveil.core.sampling import TEST_SHARE
from attrveil.hiders.base import Leak

# Under this share of the people, as Kish counts them, a few own so many rows that they would
# decide the bound.
_EVEN_ENOUGH = 0.5
_MOST_TEST_SHARE = 0.6
_PEOPLE_WANTED = (2.1 / 0.05) ** 2  # times one person's variance, to show 0.05 without dilution


@dataclass(frozen=True, eq=False)
class Target:
    name: str  # of the hidden attribute, or of their combination
    kind: Literal["row", "pooled", "each_class"]
    secret: Secret
    budget: float

    def on(self, rows: np.ndarray) -> "Target":
        return replace(self, secret=self.secret.take(rows))

    def split_at(self, first: int) -> "Sides":
        return Sides(self, first)

    def as_leak(self) -> Leak:
        """What the hider can steer. Rows that this target does not score weigh nothing."""
        secret, rows = self.secret, self.secret.labelled(np.arange(len(self.secret.labels)))
        weights = np.zeros(len(secret.labels))
        weights[rows] = secret.take(rows).weights
        shape = (secret.n_strata, secret.n_classes)
        return Leak(self.name, np.maximum(secret.cells, 0), shape, weights)


@dataclass(frozen=True, eq=False)
class Sides:
    """A target's rows in two parts: the first ones tune a bound, and the rest are tested."""

    target: Target
    first: int

    def samples(self, symbols: np.ndarray) -> tuple[SymbolSample, SymbolSample]:
        if self.pooling:
            symbols = seen_first(self.pooling.symbols(symbols), self._parts[0][1])
        tuning, test = (SymbolSample(secret, symbols[rows]) for secret, rows in self._parts)
        return tuning, test

    @cached_property
    def pooling(self) -> Pooling | None:
        return Pooling.of(self.target.secret) if self.target.kind == "pooled" else None

    @cached_property
    def _parts(self) -> list[tuple[Secret, np.ndarray]]:
        secret = self.target.secret
        parts = np.split(np.arange(len(secret.labels)), [self.first])
        if self.pooling:
            secret, parts = self.pooling.secret, [self.pooling.among(rows) for rows in parts]
        return [(secret.take(rows), rows) for rows in map(secret.labelled, parts)]


def targets_of(
    problems: Mapping[ProblemKey, Problem],
    view: ViewName,
    groups: np.ndarray | None,
    settings: AuditSettings,
    budgets: Mapping[str, float],
) -> list[Target]:
    targets, by_group = [], settings.groups_are_people and few_own_most_rows(groups)
    for key, problem in problems.items():
        if (key.view, key.role) != (view, "hide"):
            continue
        secret, budget = Secret.asked_in(problem, groups, by_group), budget_for(key.name, budgets)
        assert budget is not None
        targets.append(Target(key.name, "row", secret, budget))
        if settings.budget_covers_pooling and settings.groups_are_people:
            targets.append(Target(key.name, "pooled", secret, budget))
        if settings.budget_covers_each_class and problem.n_classes > 2:
            for label in range(problem.n_classes):
                one = Secret.asked_in(one_against_rest(problem, label), groups, by_group)
                targets.append(Target(key.name, "each_class", one, budget))
    return targets


def few_own_most_rows(groups: np.ndarray | None) -> bool:
    if groups is None:
        return False
    sizes = np.unique(groups, return_counts=True)[1].astype(np.float64)
    return bool(sizes.sum() ** 2 / (sizes @ sizes) < _EVEN_ENOUGH * len(sizes))


def share_to_certify(people: list[np.ndarray]) -> float:
    """The share of people to test, from the number in each cell of each hidden problem.

    It does not depend on the budget, so that `diagnose` and every fit keep the same rows fresh.
    """
    shares = []
    for cells in people:
        n_classes, cells = cells.shape[-1], np.maximum(cells, 1)
        variance = np.sum(1 / cells) / cells.size**2 * n_classes**2 / (n_classes - 1) ** 2 / 4
        # Any other test is wider, and suffers as much from too few rows to fit on.
        wanted, most = (1, _MOST_TEST_SHARE) if cells.size == 2 else (3, 0.5)
        shares.append(min(wanted * variance * _PEOPLE_WANTED, most))
    return round(max(TEST_SHARE, *shares) * 20) / 20
