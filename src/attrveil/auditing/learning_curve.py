"""Would the attacker do better with more rows? A real one may have more than the audit."""

import numpy as np

from attrveil.auditing.examiner import Examiner
from attrveil.auditing.grading import Best, Exam
from attrveil.auditing.panel import CLASSIFIERS, READERS, ask_panel
from attrveil.auditing.representation import Representation
from attrveil.core.split import deal


def still_learning(
    z: Representation, best: Best, test: Exam, examiner: Examiner, room: float
) -> list[str]:
    """A doubt, if one more doubling of its rows could use up the `room` left under the budget."""
    if room < 0 or (gain := _gain_from_doubling(z, best, test, examiner)) <= room:
        return []
    return [
        f"The attacker on {test.question.attribute.name} is still learning: its second half of the "
        f"rows added {gain:.3f} to its advantage, and only {room:.3f} of the budget is left. One "
        "with more rows may exceed it."
    ]


def _gain_from_doubling(z: Representation, best: Best, test: Exam, examiner: Examiner) -> float:
    """The advantage that the strongest attacker loses when it has only half of its rows."""
    train, validation, _ = examiner.attack_rows
    asked, name = test.question, best.name.removesuffix(", reversed")
    train = asked.labelled(train)
    groups = None if test.all_groups is None else test.all_groups[train]
    half = deal(asked.cells[train], groups, (1, 1), examiner.seed)
    members = (name,) if name in CLASSIFIERS else READERS
    halved = []
    for part in (0, 1):
        rows = (train[half == part], validation, test.rows)
        chances = ask_panel(z, asked, rows, members, examiner.seed).test.get(name)
        if chances is None:  # it could not be trained, so assume the worst
            return best.score.above(asked.chance).value
        guesses = chances.argmax(1) if name == best.name else chances.argmin(1)
        halved.append(test.grade(guesses).value)
    return float((best.score.value - np.mean(halved)) / (1 - asked.chance))
