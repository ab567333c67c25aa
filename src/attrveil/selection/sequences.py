"""The releases that calibration will test, and their order. No test row is known here.

A power analysis on the fitting rows says which releases are likely to pass. It does not bear on
validity: a wrong guess costs utility.
"""

import bisect
import itertools
import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
from scipy import sparse

from attrveil.auditing import bounds
from attrveil.auditing.bounds import SymbolSample
from attrveil.auditing.certificate import ERROR, is_binomial
from attrveil.hiders.base import Aim, Plan, Planner, SymbolFamily
from attrveil.selection.targets import Sides, Target

SIGNED_SHARE = 0.45  # of the error, for each walk along a signed gap; the fallback has the rest
_SHARES = (0.0, 0.03, 0.08, 0.16, 0.3, 1.0)  # of the rows that escape dilution
_AIMS = (0.0, 0.02, 0.05, 0.1, 0.2, 0.4, 0.7, 1.0)
_STEPS = 16  # between two solved plans
_GAP_KNOTS = 7

_DRAWS = 48
_SPARE = 0.08  # of the budget, so that the two walks of a signed gap overlap


@dataclass(frozen=True, eq=False)
class FixedSequences:
    """`targets` hold the family's own rows. `more` is test people over fitting people."""

    family: SymbolFamily
    planner: Planner
    sides: Sequence[Sides]
    budgets: Sequence[float]  # for each of the sides
    more: float
    times: float = 1.0  # as many rows as there are, on both sides

    @classmethod
    def of(cls, family: SymbolFamily, targets: Sequence[Target], more: float) -> "FixedSequences":
        planner = family.planner([each.as_leak() for each in targets if each.kind != "pooled"])
        sides = [each.split_at(len(each.secret.labels)) for each in targets]
        return cls(family, planner, sides, [each.budget for each in targets], more)

    def at(self, loosest: float) -> "FixedSequences":
        """With the budgets scaled together. Solved plans are shared."""
        return replace(self, budgets=[each * loosest for each in self._proportions])

    def with_rows(self, times: float) -> "FixedSequences":
        return replace(self, times=times)

    @cached_property
    def signed(self) -> bool:
        """Two symbols and two classes make the leak one signed gap, which is cheaper to test."""
        cells = [len(each.target.secret.cell_weights) for each in self.sides]
        fewest, *more = self.family.sizes
        if (fewest, cells) != (2, [2]):
            return False
        return not (more and self._passes(self._plan(0.0, more[0]), ERROR, signed=False))

    @cached_property
    def constant(self) -> Plan:
        return self._plan(0.0, self.family.sizes[0], share=0.0)

    @cached_property
    def unlimited(self) -> Plan:
        """What endless rows would allow."""
        return self._plan(max(self.budgets), self.family.sizes[-1])

    @property
    def free(self) -> Plan:
        """With nothing hidden."""
        steered = sum(each.target.kind != "pooled" for each in self.sides)
        return self.planner.plan(Aim((1.0,) * steered, self.family.sizes[-1]))

    def rising(self, error: float) -> list[Plan]:
        """From the constant, through ever less dilution and more symbols, to ever looser aims."""
        sizes = self.family.sizes[: 1 if self.signed else None]
        affordable = itertools.takewhile(
            lambda size: self._passes(self._plan(0.0, size), error), sizes[1:]
        )
        sizes = (sizes[0], *affordable)
        if len(sizes) > 1:  # what more symbols gain must be set against the aim that they cost
            best = max(
                sizes[-3:], key=lambda size: self._last(self._loosening(size), error).utility
            )
            sizes = sizes[: sizes.index(best) + 1]
        more_symbols = [self._plan(0.0, size) for size in sizes[1:-1]]
        return [*self._diluted, *more_symbols, *self._loosening(sizes[-1])]

    def across(self, error: float) -> list[Plan]:
        """A signed gap's releases, from the most negative to the most positive."""
        share = self._last(self._diluted, error).aim.share
        if share == 0:
            return []
        free = self._plan(1.0, 2, share)
        spare = 4 * gap_error(self.sides[0].samples(self.family.cross_fitted(free))[0])
        reach = min(self.budgets[0] + spare, 1.0)
        low, high = np.clip([min(free.gap, 0) - spare, max(free.gap, 0) + spare], -reach, reach)
        knots = [self._plan(0.0, 2, share, gap) for gap in np.linspace(low, high, _GAP_KNOTS)]
        plans = [*self._filled(knots), *([free] if low < free.gap < high else [])]
        return sorted(plans, key=lambda plan: plan.gap)

    def fallback(self) -> list[Plan]:
        return self._diluted

    def expected(self, error: float) -> Plan:
        """Where calibration is likely to end."""
        error *= SIGNED_SHARE if self.signed else 1
        return self._last(self.rising(error), error)

    @cached_property
    def _proportions(self) -> list[float]:
        loosest = max(self.budgets)
        return [round(each / loosest, 9) if loosest else 1.0 for each in self.budgets]

    @cached_property
    def _diluted(self) -> list[Plan]:
        whole = self._plan(0.0, self.family.sizes[0])
        most = 1 - np.bincount(self.family.cross_fitted(whole)).max() / self._n_rows
        knots = [self._plan(0.0, whole.aim.size, each) for each in _SHARES if each < 0.85 * most]
        last = replace(whole, aim=replace(whole.aim, share=most))
        return [*self._filled([*(knots or [self.constant]), last])[:-1], whole]

    @property
    def _n_rows(self) -> int:
        return self.sides[0].first

    def _loosening(self, size: int) -> list[Plan]:
        aims = _AIMS[: bisect.bisect_left(_AIMS, max(self.budgets)) + 1]
        return self._filled([self._plan(aim, size) for aim in aims])

    def _plan(self, aim: float, size: int, share: float = 1.0, gap: float = 0.0) -> Plan:
        steered = zip(self.sides, self._proportions, strict=True)
        aims = tuple(aim * part for each, part in steered if each.target.kind != "pooled")
        return self.planner.plan(Aim(aims, size, share, float(gap)))

    def _filled(self, knots: Sequence[Plan]) -> list[Plan]:
        between = [
            self.planner.between(start, end, step / _STEPS)
            for start, end in itertools.pairwise(knots)
            for step in range(_STEPS)
        ]
        return [*between, knots[-1]]

    def _last(self, plans: Sequence[Plan], error: float) -> Plan:
        """The last that is likely to pass, or else the first."""
        failing = bisect.bisect_left(plans, True, 1, key=lambda p: not self._passes(p, error))
        return plans[failing - 1]

    def _passes(self, plan: Plan, error: float, signed: bool | None = None) -> bool:
        symbols, sizes = self.family.cross_fitted(plan), (self.times, self.times * self.more)
        aim, signed = max(plan.aim.advantages), self.signed if signed is None else signed
        gap = min(abs(plan.gap), aim) if signed else None
        return all(
            likely_passes(sides.samples(symbols)[0], budget, error, sizes, aim, gap)
            for sides, budget in zip(self.sides, self.budgets, strict=True)
        )


def likely_passes(
    fitted: SymbolSample,
    budget: float,
    error: float,
    sizes: tuple[float, float],
    aim: float,
    gap: float | None,
) -> bool:
    """`sizes` are those of the fitting rows and the test rows, as multiples of `fitted`.

    `gap` is given if the leak is one signed gap. Its walks find their own place, so no error of
    the sample counts against them.
    """
    secret, (fitting, more) = fitted.secret, sizes
    if budget >= 1:
        return True
    rates = fitted.table / secret.cell_weights.reshape(secret.n_strata, -1)
    spread = _variance_by_cell(fitted).reshape(secret.n_strata, -1)
    if gap is not None:
        seen, recall = abs(gap) + _SPARE * budget, rates[:1]
    else:
        # The fitting rows' own error joins that of the test rows.
        roots = np.sqrt(rates)
        noise = roots * np.random.default_rng(0).normal(size=(_DRAWS, *rates.shape))
        noise -= rates * noise.sum(1, keepdims=True)
        # What the release shows beyond its aim is mostly noise too, which more rows would shrink.
        kept = min(max(aim / max(fitted.advantage, 1e-9), fitting**-0.5), 1.0)
        even = fitted.table.mean(2, keepdims=True)
        tables = (
            even + kept * (fitted.table - even) + noise * np.sqrt(spread * (1 / fitting + 1 / more))
        )
        seen = secret.as_advantage(tables.max(3).sum((1, 2)).mean() + 1 - fitted.table.sum())
        recall = (np.eye(secret.n_classes)[tables.argmax(3)] * rates).sum(1)
    if seen > budget:
        return False
    if is_binomial(secret):
        rate = min(1 - float(fitted.table.sum(2).max()), 0.5)
        first, second = (max(round(each * more), 1) for each in secret.cell_sizes)
        tilt = bounds.best_tilt(rate, (first, second), error)
        statistic = seen + (1 - tilt) * rate
        return all(
            bounds.p_value(statistic, tilt, budget, rows) <= error
            for rows in ((first, second), (second, first))
        )
    variance = float(np.mean(np.sum(recall * (1 - recall) * spread, axis=(1, 2)))) / more
    surprise, heaviest = -math.log(error), secret.heaviest_group(secret) / more
    bet = float(bounds.best_bet(variance, heaviest, surprise))
    slack = surprise / bet + bet * variance / 2
    return seen + slack * secret.n_classes / (secret.n_classes - 1) <= budget


def gap_error(fitted: SymbolSample) -> float:
    """The standard error of the signed gap of a two-symbol release, at its largest."""
    return math.sqrt(_variance_by_cell(fitted).sum())


def _variance_by_cell(sample: SymbolSample) -> np.ndarray:
    """That of a cell's weight on any symbols, over rate x (1 - rate)."""
    secret = sample.secret
    alone = np.bincount(secret.cells, secret.weights**2, len(secret.cell_weights))
    if secret.independent:
        return alone
    # Rows of one group tend to share a symbol, which widens every variance by about one factor.
    pairs, pair = np.unique(secret.groups * len(alone) + secret.cells, return_inverse=True)
    cell, total = pairs % len(alone), np.bincount(pair, secret.weights)
    held = sparse.csr_array((secret.weights, (pair, np.maximum(sample.symbols, 0))))
    rates = sample.table.reshape(sample.n_symbols, -1).T / secret.cell_weights[:, None]
    concentration = np.square(rates).sum(1)
    along = held.multiply(rates[cell]).sum(1)
    scatter = held.power(2).sum() - 2 * total @ along + total**2 @ concentration[cell]
    expected = alone @ (1 - concentration)
    return alone * (scatter / expected if expected > 1e-15 else 1.0)
