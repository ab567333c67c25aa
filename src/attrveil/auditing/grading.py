"""From a panel's answers to the score of its strongest member."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from attrveil.auditing.panel import Answers
from attrveil.auditing.question import Question
from attrveil.auditing.score import Score, accuracy, row_shares
from attrveil.core.estimate import Estimate


@dataclass(frozen=True, eq=False)
class Exam:
    """A question on the rows that are scored."""

    question: Question
    rows: np.ndarray
    all_groups: np.ndarray | None

    @cached_property
    def labels(self) -> np.ndarray:
        return self.question.labels[self.rows]

    @cached_property
    def cells(self) -> np.ndarray:
        return self.question.cells[self.rows]

    @cached_property
    def groups(self) -> np.ndarray:
        if self.all_groups is None:
            return np.arange(len(self.rows))
        return np.unique(self.all_groups[self.rows], return_inverse=True)[1]

    def grade(self, guesses: np.ndarray) -> Score:
        return accuracy(guesses == self.labels, self.cells, self.groups)


@dataclass(frozen=True, eq=False)
class Best:
    """The strongest classifier."""

    name: str
    guesses: np.ndarray
    score: Score  # its accuracy
    panel: dict[str, Score]


def best_reader(answers: Answers, validation: Exam, test: Exam) -> Best:
    """The member that is most accurate on validation rows. `test` may be `validation` itself."""
    final = answers.validation if test is validation else answers.test
    if len(final) == 1:
        (name,) = final
    else:
        name = max(final, key=lambda n: validation.grade(answers.validation[n].argmax(1)).value)
    panel = {each: test.grade(chances.argmax(1)) for each, chances in final.items()}
    return Best(name, final[name].argmax(1), panel[name], panel)


def best_attacker(answers: Answers, validation: Exam, test: Exam) -> Best:
    """As `best_reader`, but every doubt is settled against privacy.

    An attacker that is reliably wrong is turned round, and the one picked on validation rows gives
    way to any that is clearly stronger on the scored rows. Both can only raise the figure.
    """
    final = answers.validation if test is validation else answers.test
    picked = best_reader(answers, validation, test)
    guesses = {name: chances.argmax(1) for name, chances in final.items()}
    panel = dict(picked.panel)
    for name, score in picked.panel.items():
        errors = 2 if name == picked.name else 3  # one of many may be that low by luck
        if score.value + errors * score.standard_error < test.question.chance:
            guesses[f"{name}, reversed"] = final[name].argmin(1)
            panel[f"{name}, reversed"] = test.grade(final[name].argmin(1))
    strongest = max(panel, key=lambda name: panel[name].value)
    name = strongest if panel[strongest].value > picked.score.estimate().high else picked.name
    return Best(name, guesses[name], panel[name], panel)


def attack_interval(best: Best, exam: Exam, symbols: np.ndarray | None) -> Estimate:
    """The attacker's accuracy, with an upper end that a lucky choice of attacker cannot shrink."""
    score, chance = best.score, exam.question.chance
    if symbols is None:
        # An attacker that always names one class has no spread, but shows nothing either.
        shares = row_shares(exam.cells)
        score = score.at_least_as_uncertain_as(
            float(np.sqrt(score.value * (1 - score.value) * (shares @ shares)))
        )
    estimate = score.estimate(0, 1)
    turned_round = (1 - estimate.low) / (1 / chance - 1)
    runners_up = max(each.value + each.standard_error for each in best.panel.values())
    high = min(1.0, max(estimate.high, turned_round, runners_up))
    if symbols is not None:
        high = max(high, exam.grade(hindsight(exam, symbols)).estimate(0, 1).high)
    return Estimate(estimate.value, estimate.low, high)


def clues(exam: Exam, symbols: np.ndarray) -> np.ndarray:
    """What the attacker sees of each row: its symbol, and the given label. New symbols stay -1."""
    seen, given = symbols[exam.rows], exam.question.given
    if given is None:
        return seen
    return np.where(seen < 0, -1, seen * given.n_classes + given.codes[exam.rows])


def hindsight(exam: Exam, symbols: np.ndarray) -> np.ndarray:
    """The best guesses from symbols, knowing the answers. A new symbol gives its row away."""
    seen = clues(exam, symbols)
    mass = np.zeros((seen.max() + 2, exam.question.n_classes))
    np.add.at(mass, (seen, exam.labels), row_shares(exam.cells))
    return np.where(seen < 0, exam.labels, mass.argmax(1)[seen])


def as_advantage(accuracy: Estimate, chance: float) -> Estimate:
    ends = (accuracy.value, accuracy.low, accuracy.high)
    return Estimate(*((end - chance) / (1 - chance) for end in ends))
