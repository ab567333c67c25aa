"""The audit of the rows that stand for people, together with whatever travels beside them."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace

import numpy as np

from attrveil.auditing.auditor import Auditor, Predicted
from attrveil.auditing.certificate import Certificates
from attrveil.auditing.findings import Findings
from attrveil.auditing.panel import AllPredictions
from attrveil.auditing.problem import AuditSettings, ProblemKey, ViewName
from attrveil.core.dataset import Attribute, Dataset
from attrveil.core.records import Estimate
from attrveil.core.sampling import child_rng
from attrveil.exact.association import combinations
from attrveil.exact.gain import Sample
from attrveil.exact.luck import expected_accuracy, panel_p_value
from attrveil.exact.task import Labels, Rows


@dataclass(frozen=True)
class StandInAttack:
    hidden: str
    attacker: str
    gain: Estimate  # its advantage, less what the known columns account for
    p_value: float  # corrected for the panel's size, but not for the other attacks
    doubts: tuple[str, ...]  # why its failure would show little; the proof does not rest on it


def attack_stand_ins(
    rows: Rows,
    released: np.ndarray,
    beside: np.ndarray,
    labels: Labels,
    keep: Sequence[Attribute],
    sample: Sample,
    view: ViewName,
    budgets: Mapping[str, float],
) -> tuple[Findings, list[StandInAttack]]:
    """`released` holds the slot of each sampled person."""
    auditor = _auditor(rows, labels, keep, sample, "overall")
    if view == "beyond_target" and view not in auditor.plan.undefined:
        auditor = _auditor(rows, labels, keep, sample, view)
    # Attackers see everything; a recipient who predicts a kept column is not shown it.
    shown = np.hstack([rows.features(released), beside])
    trainer = auditor.trainer
    predictions: AllPredictions = {}
    for role, values in (("keep", rows.features(released, with_kept=False)), ("hide", shown)):
        problems = {key: each for key, each in trainer.problems.items() if key.role == role}
        z = trainer.represent(values)
        predictions |= replace(trainer, problems=problems).on_release(z) if problems else {}
    predicted = Predicted(z, predictions, auditor.baselines)
    findings = auditor.judge(predicted, budgets, certificates=Certificates())
    attacks = []
    for found in findings.judged.hidden:
        key = ProblemKey(auditor.settings.view, "hide", found.name)
        test = auditor.held_out(key, sample.split.test)
        given = [test.problem.given.codes[test.rows]] if test.problem.given else []
        strata = combinations(labels.strata[sample.rows][test.rows], *given)
        best = trainer.best(key, predictions[key])
        panel = [best.guesses, *(each.argmax(1) for each in predictions[key].test.values())]
        owed = (expected_accuracy(best.guesses, test, strata) - found.chance) / (1 - found.chance)
        attacks.append(
            StandInAttack(
                found.name,
                found.attacker,
                Estimate(*(end - owed for end in vars(found.advantage).values())),
                panel_p_value(panel, test, strata, child_rng(sample.seed, "deals")),
                found.doubts,
            )
        )
    return findings, attacks


def _auditor(
    rows: Rows, labels: Labels, keep: Sequence[Attribute], sample: Sample, view: ViewName
) -> Auditor:
    kept, hidden = (tuple(each.take(sample.rows) for each in role) for role in (keep, labels.hide))
    data = Dataset(None, kept, hidden, (), sample.groups, None, sample.rows, len(labels.dealt))
    settings = AuditSettings(
        view=view,
        groups_are_people=sample.groups is not None and np.bincount(sample.groups).max() > 1,
        seed=sample.seed,
    )
    inputs = rows.features(rows.items[sample.rows], with_kept=False)
    return Auditor(data, inputs, sample.split, settings, sample.device)
