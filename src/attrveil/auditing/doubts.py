"""Reasons not to believe that an attack which failed shows privacy."""

import numpy as np

from attrveil.auditing.counting import MAX_PAIRED
from attrveil.auditing.examiner import Examiner
from attrveil.auditing.grading import Best, Exam
from attrveil.auditing.panel import CLASSIFIERS, READERS, ask_panel
from attrveil.auditing.representation import Representation
from attrveil.auditing.score import effective_groups
from attrveil.core.dataset import Dataset
from attrveil.core.split import deal

# With fewer rows to learn from, an attacker's failure says more of it than of the release.
MIN_ATTACK_ROWS, MIN_CLASS_ATTACK_ROWS = 500, 100


def about_release(z: Representation) -> list[str]:
    if np.all(z.values == z.values[0]):
        return [
            "The release is the same for every row. That is a collapse, not privacy: it keeps "
            "nothing."
        ]
    if z.symbols is None and z.width > MAX_PAIRED:
        return [f"Interactions were sought only among the first {MAX_PAIRED:,} released columns."]
    return []


def starved(train: Exam) -> list[str]:
    """`train` holds the rows that the attackers learnt from."""
    attribute = train.question.attribute
    rarest = 0.0
    if len(np.unique(train.labels)) == attribute.n_classes:
        rarest = effective_groups(train.labels, train.groups).min()
    if len(train.rows) >= MIN_ATTACK_ROWS and rarest >= MIN_CLASS_ATTACK_ROWS:
        return []
    return [
        f"The attackers had {len(train.rows):,} rows to learn {attribute.name} from, and "
        f"{rarest:,.0f} independent ones of its rarest class. One with more may find more; they "
        f"need at least {MIN_ATTACK_ROWS} and {MIN_CLASS_ATTACK_ROWS}."
    ]


def unrepresented(data: Dataset, test: np.ndarray, room: float) -> list[str]:
    """Rows unlike any test row might leak entirely, which must fit in the `room` that is left."""
    if data.unscored_share > room:
        return [
            f"Up to {data.unscored_share:.1%} of a hidden class was left out for want of another "
            "label, and those rows could break the budget. Remove them from the table if they "
            "will not be released; otherwise audit the release for that attribute alone."
        ]
    if data.groups is None:
        return []
    sizes = np.bincount(data.groups)[data.groups]
    share = np.mean(sizes > 2 * sizes[test].max())
    if data.unscored_share + share <= room:
        return []
    return [
        f"{share:.1%} of the rows are in groups far larger than any among the test rows, and "
        "could break the budget. Cap the number of rows that one person has."
    ]


def still_learning(
    z: Representation, best: Best, test: Exam, examiner: Examiner, room: float
) -> list[str]:
    """A doubt, if one more doubling of its rows could use up the `room` left under the budget."""
    if (gain := _gain_from_doubling(z, best, test, examiner)) <= room:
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
