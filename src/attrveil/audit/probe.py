"""A look at a release on validation rows alone, for choosing among settings."""

from dataclasses import dataclass

import numpy as np

from attrveil.audit.auditor import Auditor
from attrveil.audit.grading import best_attacker, best_reader
from attrveil.audit.panel import ATTACKERS, ask_panel
from attrveil.audit.pooling import pooled_answers
from attrveil.audit.representation import Representation
from attrveil.audit.score import Score
from attrveil.core.seeds import child_seed


@dataclass(frozen=True, eq=False)
class Probe:
    advantages: dict[str, Score]  # by hidden attribute, their combination included
    target_accuracy: Score | None  # of the worst-kept attribute
    sound: bool  # false if the release is constant or an attacker crashed


def probe(auditor: Auditor, release: np.ndarray) -> Probe:
    """The strict panel, in the view that the budget applies to. No test row is read."""
    split, settings, groups = auditor.split, auditor.settings, auditor.data.groups
    rows = (split.attack, split.validation, split.test[:0])
    z = Representation(release, np.concatenate(rows), auditor.examiner.device)
    advantages, kept = {}, []
    sound = bool(np.any(release[split.attack] != release[split.attack[0]]))
    for topic, asked in auditor.syllabus.questions.items():
        if topic.view != settings.view or topic.role == "expose":
            continue
        exam, seed = auditor.exam(topic, split.validation), child_seed(settings.seed, topic.name)
        if topic.role == "keep":
            answers = ask_panel(z, asked, rows, ("linear", "network"), seed)
            kept.append(best_reader(answers, exam, exam).score)
            continue
        sheets = [ask_panel(z, asked, rows, ATTACKERS, seed)]
        if settings.budget_covers_pooling and groups is not None:
            sheets.append(pooled_answers(z, asked, rows, groups, sheets[0], seed))
        sound &= not any(each.failures for each in sheets)
        scores = [best_attacker(each, exam, exam).score.above(asked.chance) for each in sheets]
        advantages[topic.name] = max(scores, key=lambda score: score.value)
    return Probe(advantages, min(kept, key=lambda score: score.value, default=None), sound)
