"""Let the test rows choose a release, at no cost in confidence (Learn then Test).

Each walk tests "this release is over the budget" along an order that was fixed beforehand, and
stops at the first that it cannot reject. It goes wrong only if the first release that really is
over the budget gets rejected, so its length needs no correction. docs/certificate.md has the rest.
"""

import itertools
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from attrveil.auditing.certificate import (
    CONFIDENCE,
    INDEPENDENT,
    ONE_ROW,
    Certificate,
    Certificates,
    shown_within,
)
from attrveil.hiders.base import Plan
from attrveil.selection.choice import Calibration, Choice
from attrveil.selection.sequences import SIGNED_SHARE, FixedSequences
from attrveil.selection.targets import Sides, Target

CALIBRATED = (
    "The test rows chose among releases whose order was fixed before they were read, and served "
    "no other fit."
)
BY_PEOPLE = "A few people own many rows, so each person weighs the same, and not each row."
_ABOVE, _BELOW = np.array([[0], [1]]), np.array([[1], [0]])  # the attackers of a signed gap


@dataclass(frozen=True, eq=False)
class _TestRows:
    """The targets on the fitting rows followed by the test rows, whose features are `x`."""

    sequences: FixedSequences
    targets: Sequence[Target]
    x: np.ndarray

    def passed(self, plans: Sequence[Plan], error: float, attacker: np.ndarray | None) -> int:
        """How many of the plans, from the first, are shown to be within every budget."""

        def passes(plan: Plan) -> bool:
            if plan.constant:  # a constant cannot leak
                return True
            symbols = np.concatenate([self.sequences.family.cross_fitted(plan), self.read(plan)])
            return all(
                shown_within(*sides.samples(symbols)[::-1], sides.target.budget, error, attacker)
                for sides in self.sides
            )

        return sum(1 for _ in itertools.takewhile(passes, plans))

    @cached_property
    def read(self) -> Callable[[Plan], np.ndarray]:
        return self.sequences.family.reader(self.x)

    @cached_property
    def sides(self) -> list[Sides]:
        return [each.split_at(len(each.secret.labels) - len(self.x)) for each in self.targets]


def calibrate(
    sequences: FixedSequences, targets: Sequence[Target], x: np.ndarray, error: float
) -> Choice:
    """The most useful release that passed. With a chance of at most `error` it is over a budget."""
    test, certified = _TestRows(sequences, targets, x), []
    if sequences.signed:
        each_walk = SIGNED_SHARE * error
        across, rising, rest = (
            sequences.across(each_walk),
            sequences.fallback(),
            error - 2 * each_walk,
        )
        end = test.passed(across, each_walk, _ABOVE)
        start = len(across) - test.passed(across[::-1], each_walk, _BELOW)
        certified = across[start:end]
    else:
        rising, rest = sequences.rising(error), error
    if not certified:
        certified = rising[: test.passed(rising, rest, None)]
    best = max(certified or [sequences.constant], key=lambda plan: plan.utility)
    diluted = round(1 - float(best.aim.share), 3)
    calibration = Calibration(error, sequences.signed, diluted, best.constant)
    certificates = _certificates(test.sides, best, len(x))
    return Choice(sequences.family.freeze(best), calibration=calibration, certificates=certificates)


def _certificates(all_sides: Sequence[Sides], plan: Plan, rows: int) -> Certificates:
    """A test shows a release to be within its budget, and no more, so that is the bound."""
    made: dict[str, dict[str, Certificate]] = {"row": {}, "pooled": {}, "each_class": {}}
    for sides in all_sides:
        target, pooling = sides.target, sides.pooling
        by_people = target.secret.by_group
        seen = pooling.assumptions if pooling else (ONE_ROW, *[BY_PEOPLE] * by_people)
        made[target.kind][target.name] = Certificate(
            advantage=0.0 if plan.constant else target.budget,
            confidence=CONFIDENCE,
            symbols=plan.aim.size,
            rows=rows,
            rows_needed=None,
            assumptions=(INDEPENDENT, *seen, CALIBRATED),
            calibrated=True,
            weighs="people" if by_people or pooling else "rows",
        )
    return Certificates(**made)
