"""From a panel's predictions to the score of its strongest member."""

from dataclasses import dataclass

import numpy as np

from attrveil.auditing.held_out import HeldOut, hindsight
from attrveil.auditing.panel import Predictions
from attrveil.auditing.score import Score, row_shares
from attrveil.core.estimate import Estimate


@dataclass(frozen=True, eq=False)
class Best:
    """The strongest classifier."""

    name: str
    guesses: np.ndarray
    score: Score  # its accuracy
    panel: dict[str, Score]
    reverses: str | None = None  # the member whose guesses it turns round, if it does


def best_reader(predictions: Predictions, validation: HeldOut, test: HeldOut) -> Best:
    """The member that is most accurate on validation rows. `test` may be `validation` itself."""
    final = predictions.validation if test is validation else predictions.test
    if len(final) == 1:
        (name,) = final
    else:
        name = max(final, key=lambda n: validation.score(predictions.validation[n].argmax(1)).value)
    panel = {each: test.score(chances.argmax(1)) for each, chances in final.items()}
    return Best(name, final[name].argmax(1), panel[name], panel)


def best_attacker(predictions: Predictions, validation: HeldOut, test: HeldOut) -> Best:
    """As `best_reader`, but every doubt is settled against privacy.

    An attacker that is reliably wrong is turned round, and the one picked on validation rows gives
    way to any that is clearly stronger on the scored rows. Both can only raise the figure.
    """
    final = predictions.validation if test is validation else predictions.test
    picked = best_reader(predictions, validation, test)
    guesses = {name: chances.argmax(1) for name, chances in final.items()}
    panel, reverses = dict(picked.panel), {}
    for name, score in picked.panel.items():
        errors = 2 if name == picked.name else 3  # one of many may be that low by luck
        if score.value + errors * score.standard_error < test.problem.chance:
            turned = f"{name}, reversed"
            guesses[turned], reverses[turned] = final[name].argmin(1), name
            panel[turned] = test.score(guesses[turned])
    strongest = max(panel, key=lambda name: panel[name].value)
    name = strongest if panel[strongest].value > picked.score.estimate().high else picked.name
    return Best(name, guesses[name], panel[name], panel, reverses.get(name))


def attack_interval(best: Best, held_out: HeldOut, symbols: np.ndarray | None) -> Estimate:
    """The attacker's accuracy, with an upper end that a lucky choice of attacker cannot shrink."""
    score, chance = best.score, held_out.problem.chance
    if symbols is None:
        # An attacker that always names one class has no spread, but shows nothing either.
        shares = row_shares(held_out.cells)
        score = score.at_least_as_uncertain_as(
            float(np.sqrt(score.value * (1 - score.value) * (shares @ shares)))
        )
    estimate = score.estimate(0, 1)
    turned_round = (1 - estimate.low) / (1 / chance - 1)
    runners_up = max(each.value + each.standard_error for each in best.panel.values())
    high = min(1.0, max(estimate.high, turned_round, runners_up))
    if symbols is not None:
        high = max(high, held_out.score(hindsight(held_out, symbols)).estimate(0, 1).high)
    return Estimate(estimate.value, estimate.low, high)


def as_advantage(accuracy: Estimate, chance: float) -> Estimate:
    ends = (accuracy.value, accuracy.low, accuracy.high)
    return Estimate(*((end - chance) / (1 - chance) for end in ends))
