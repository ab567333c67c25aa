"""A look at a release on validation rows alone, for choosing among settings."""

from dataclasses import dataclass

import numpy as np

from attrveil.auditing.auditor import Auditor
from attrveil.auditing.examiner import Sheet
from attrveil.auditing.grading import best_attacker, best_reader
from attrveil.auditing.panel import ATTACKERS, ask_panel
from attrveil.auditing.pooling import pooled_answers
from attrveil.auditing.representation import Representation
from attrveil.auditing.score import Score
from attrveil.core.seeds import child_seed


@dataclass(frozen=True, eq=False)
class Probe:
    advantages: dict[str, Score]  # by hidden attribute, their combination included
    target_accuracy: Score | None  # of the worst-kept attribute
    sound: bool  # false if the release is constant or an attacker crashed


def probe(auditor: Auditor, release: np.ndarray, sheet: Sheet | None = None) -> Probe:
    """The strict panel, in the view that the budget applies to. No test row is read.

    A `sheet` of answers that the panel has already given saves training it again.
    """
    split, settings, groups = auditor.split, auditor.settings, auditor.data.groups
    rows = (split.attack, split.validation, split.test[:0])
    z = Representation(release, np.concatenate(rows), auditor.examiner.device)
    advantages, kept = {}, []
    sound = bool(np.any(release[split.attack] != release[split.attack[0]]))
    for topic, asked in auditor.syllabus.questions.items():
        if topic.view != settings.view or topic.role == "expose":
            continue
        exam, seed = auditor.exam(topic, split.validation), child_seed(settings.seed, topic.name)
        members = ATTACKERS if topic.role == "hide" else ("linear", "network")
        answers = [sheet[topic] if sheet else ask_panel(z, asked, rows, members, seed)]
        if topic.role == "keep":
            kept.append(best_reader(answers[0], exam, exam).score)
            continue
        if settings.budget_covers_pooling and groups is not None:
            answers.append(pooled_answers(z, asked, rows, groups, answers[0], seed))
        sound &= not any(each.failures for each in answers)
        scores = [best_attacker(each, exam, exam).score.above(asked.chance) for each in answers]
        advantages[topic.name] = max(scores, key=lambda score: score.value)
    return Probe(advantages, min(kept, key=lambda score: score.value, default=None), sound)
