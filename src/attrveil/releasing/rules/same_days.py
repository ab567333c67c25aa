"""Dates that share their day of the month, as a subscription's bills do with its start."""

from collections.abc import Collection, Iterator, Sequence

import numpy as np

from attrveil.inputs.dates import DAY
from attrveil.releasing.rules.expressions import Comparison, Expression
from attrveil.releasing.rules.formulas import SURPRISE, TYPOS, SampledRows

_LAST_COMMON_DAY = 28  # later days move in a short month
_MOST_DATES = 12
_MOSTLY_APART = 0.5  # of the rows; dates that are more often on one day are drawn from each other


def find_same_days(
    sample: SampledRows,
    equations: Sequence[Comparison],
    known: Collection[int],
    lags: Collection[int],
) -> Iterator[Comparison]:
    """At most one for each drawn date, and none for a pair that an equation already ties."""
    dates = [j for j, column in enumerate(sample.columns) if column.kind == "date"]
    dates = [j for j in dates if j not in lags][:_MOST_DATES]
    for j in (j for j in dates if j not in known):
        for other in (other for other in dates if other < j or other in known):
            is_tied = any({j, other} <= {*equation.inputs} for equation in equations)
            rule = Comparison(_day(sample, j), "=", _day(sample, other))
            if not is_tied and _holds(rule, sample):
                yield rule
                break


def _day(sample: SampledRows, j: int) -> Expression:
    return Expression("day", (sample.column(j),)).then("min", _LAST_COMMON_DAY)


def _holds(rule: Comparison, sample: SampledRows) -> bool:
    rows = np.isfinite(sample.amounts[rule.inputs]).all(0)
    amounts, n_people = sample.amounts[:, rows], len(np.unique(sample.people[rows]))
    is_apart = np.not_equal(*amounts[rule.inputs] // DAY)
    if n_people < 2 * SURPRISE or is_apart.mean() < _MOSTLY_APART:
        return False
    by_chance = np.mean(rule.left(amounts) != np.roll(rule.right(amounts), 1))
    return bool(by_chance * n_people >= 2 * SURPRISE and rule.broken(amounts).mean() <= TYPOS)
