"""The audit. It takes arrays, so it can judge anyone's representation."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import torch

from attrveil.auditing import measures
from attrveil.auditing.certificate import certify
from attrveil.auditing.doubts import about_release, starved, still_learning, unrepresented
from attrveil.auditing.examiner import Examiner, Sheet
from attrveil.auditing.findings import (
    CellTable,
    Findings,
    HiddenFinding,
    KeptFinding,
    Protocol,
    View,
)
from attrveil.auditing.grading import (
    Best,
    Exam,
    as_advantage,
    attack_interval,
    best_attacker,
    best_reader,
)
from attrveil.auditing.panel import Answers
from attrveil.auditing.pooling import pooled_answers
from attrveil.auditing.question import Metric, ViewName
from attrveil.auditing.representation import Representation
from attrveil.auditing.score import Score
from attrveil.auditing.syllabus import Topic, make_syllabus
from attrveil.auditing.verdict import judge, worst
from attrveil.core.attribute import cell_counts, combine
from attrveil.core.dataset import Dataset
from attrveil.core.errors import InputError
from attrveil.core.estimate import Estimate
from attrveil.core.split import Split


@dataclass(frozen=True)
class AuditSettings:
    protocol: Protocol = "strict"
    view: ViewName = "overall"  # the one that budgets apply to
    metric: Metric = "balanced"
    views: tuple[ViewName, ...] = ("overall", "beyond_target")  # the ones to measure
    groups_are_people: bool = False  # if so, one more attacker pools each group's rows
    budget_covers_pooling: bool = False
    certifiable: bool = True  # false when the test rows are not new and independent
    hider_was_trained: bool = False  # if so, a release that keeps nothing is a collapse
    seed: int = 0


class Auditor:
    """Judges any number of releases of the same rows, against baselines that are trained once."""

    def __init__(
        self,
        data: Dataset,
        inputs: np.ndarray | None,
        split: Split,
        settings: AuditSettings,
        device: torch.device,
    ) -> None:
        self.data, self.inputs, self.split, self.settings = data, inputs, split, settings
        strict = settings.protocol == "strict"
        self.syllabus = make_syllabus(data, split, settings.metric, settings.views, strict)
        questions = self.syllabus.questions
        if not any(topic.view == settings.view and topic.role == "hide" for topic in questions):
            reasons = self.syllabus.doubts[settings.view] or ["It needs an attribute to keep."]
            raise InputError(f"{reasons[0]} Or use --view overall.")
        self.examiner = Examiner(questions, split, settings.protocol, settings.seed, device)

    @cached_property
    def baselines(self) -> Sheet:
        return {} if self.inputs is None else self.examiner.on_inputs(self.inputs)

    def audit(
        self, release: np.ndarray, budgets: Mapping[str, float], doubts: Sequence[str] = ()
    ) -> Findings:
        """`budgets` is by hidden attribute. `doubts` are the caller's reasons for distrust."""
        z = self.examiner.represent(release)
        return self.findings(z, self.examiner.on_releases([z])[0], budgets, doubts)

    def audit_inputs(
        self, values: np.ndarray, budgets: Mapping[str, float], doubts: Sequence[str] = ()
    ) -> Findings:
        """Judge the inputs as they are, which makes them their own baseline."""
        if values.ndim > 2:
            return self.findings(None, self.baselines, budgets, doubts)
        z = self.examiner.represent(values)
        (self.baselines,) = self.examiner.on_releases([z])
        return self.findings(z, self.baselines, budgets, doubts)

    def exam(self, topic: Topic, rows: np.ndarray) -> Exam:
        asked = self.syllabus.questions[topic]
        return Exam(asked, asked.labelled(rows), self.data.groups)

    def findings(
        self,
        z: Representation | None,
        sheet: Sheet,
        budgets: Mapping[str, float],
        doubts: Sequence[str],
    ) -> Findings:
        settings, data = self.settings, self.data
        shared_doubts = [*doubts, *self._doubts_about(z, sheet, bool(budgets))]
        overall, beyond = (
            self._view(name, z, sheet, budgets if name == settings.view else {}, shared_doubts)
            for name in ("overall", "beyond_target")
        )
        judged, other = (overall, beyond) if settings.view == "overall" else (beyond, overall)
        certificates = [each.certificate for each in judged.hidden if each.certificate]
        warnings = [*judged.doubts, *self.syllabus.warnings, *_pooling_warnings(judged)]
        other_name = "Beyond-target" if other is beyond else "Overall"
        warnings += [f"{other_name} view: {each}" for each in other.doubts if each not in warnings]
        return Findings(
            verdict=worst(each.verdict for each in judged.hidden),
            view=settings.view,
            protocol=settings.protocol,
            metric=settings.metric,
            overall=overall,
            beyond_target=beyond,
            certificate=max(certificates, key=lambda each: each.advantage, default=None),
            exposed=tuple(self._kept(t, sheet)[0] for t in sheet if t.role == "expose"),
            cells=tuple(
                CellTable(y.name, p.name, y.classes, p.classes, cell_counts(y, p).tolist())
                for y in data.keep
                for p in data.hide
            ),
            rows={name: len(rows) for name, rows in vars(self.split).items()},
            warnings=tuple(warnings),
        )

    def _doubts_about(self, z: Representation | None, sheet: Sheet, budgeted: bool) -> list[str]:
        doubts = [failure for answers in sheet.values() for failure in answers.failures]
        doubts += about_release(z) if z else []
        if budgeted and self.settings.protocol == "paper":
            doubts.append(
                "The paper's protocol has one unweighted attacker, which cannot show that a budget "
                "is met. Use --protocol strict."
            )
        return doubts

    def _view(
        self,
        name: ViewName,
        z: Representation | None,
        sheet: Sheet,
        budgets: Mapping[str, float],
        shared_doubts: Sequence[str],
    ) -> View:
        topics = [topic for topic in sheet if topic.view == name]
        doubts = [*(shared_doubts if topics else ()), *self.syllabus.doubts[name]]
        for topic in topics:
            baseline = self._baseline(topic)
            chance = self.syllabus.questions[topic].chance
            weak = baseline and not measures.share_of_baseline(baseline, baseline, chance)
            if topic.role == "hide" and weak:
                doubts.append(
                    f"Even the unprotected inputs do not reliably reveal {topic.name} here, so "
                    "leakage is undefined and a failed attack shows nothing."
                )
        kept = [self._kept(topic, sheet) for topic in topics if topic.role == "keep"]
        if self.settings.hider_was_trained:
            doubts += [
                f"The release shows nothing of {each.name}, although the inputs do. Training "
                "collapsed, or the budget leaves no room for it. This is not a useful result."
                for each, _ in kept
                if each.utility and each.utility.low <= 0 and each.utility.value < 0.1
            ]
        hidden = [
            self._hidden(topic, z, sheet[topic], budgets, doubts)
            for topic in topics
            if topic.role == "hide"
        ]
        return measures.make_view(kept, hidden, doubts)

    def _best(self, topic: Topic, answers: Answers) -> Best:
        if not answers.test:
            raise RuntimeError(f"No classifier could be trained. {' '.join(answers.failures)}")
        _, validation, test = self.examiner.attack_rows
        pick = best_attacker if topic.role == "hide" else best_reader
        return pick(answers, self.exam(topic, validation), self.exam(topic, test))

    def _baseline(self, topic: Topic) -> Best | None:
        return self._best(topic, self.baselines[topic]) if self.baselines else None

    def _kept(self, topic: Topic, sheet: Sheet) -> tuple[KeptFinding, Score | None]:
        best, baseline = self._best(topic, sheet[topic]), self._baseline(topic)
        test = self.exam(topic, self.split.test)
        hidden = combine(self.data.hide) if topic.role == "keep" else None
        return (
            measures.kept_finding(best, baseline, test, hidden),
            measures.share_of_baseline(best, baseline, test.question.chance),
        )

    def _hidden(
        self,
        topic: Topic,
        z: Representation | None,
        answers: Answers,
        budgets: Mapping[str, float],
        doubts: list[str],
    ) -> tuple[HiddenFinding, Score | None]:
        """Adds to `doubts` any that it finds."""
        best, baseline = self._best(topic, answers), self._baseline(topic)
        test = self.exam(topic, self.split.test)
        chance, symbols = test.question.chance, None if z is None else z.symbols
        budget = budget_for(topic.name, budgets)
        accuracy = attack_interval(best, test, symbols)
        advantage = as_advantage(accuracy, chance)
        certificate = None
        if symbols is not None and self.settings.certifiable:
            tuning = self.exam(topic, np.concatenate(self.examiner.attack_rows[:2]))
            certificate = certify(symbols, tuning, test, budget)
            if certificate.advantage < advantage.low:  # one of its assumptions must have failed
                certificate = None
        if symbols is None:
            doubts += starved(self.exam(topic, self.examiner.attack_rows[0]))
        bound = min(advantage.high, certificate.advantage if certificate else 1.0)
        if budget is not None and bound <= budget and not doubts:
            doubts += unrepresented(self.data, self.split.test, budget - bound)
            if z and symbols is None and advantage.value > 0:
                doubts += still_learning(z, best, test, self.examiner, budget - bound)
        verdict = judge(budget, advantage, certificate, bool(doubts))
        pooled, crashed = self._pooled(topic, z, answers)
        if pooled and self.settings.budget_covers_pooling:
            verdict = worst([verdict, judge(budget, pooled, None, crashed)])
        target_only = None
        if self.data.keep and topic.view == "overall":
            kept = combine(self.data.keep)
            target_only = measures.target_only_advantage(kept, self.split.train, test)
        leakage = measures.share_of_baseline(best, baseline, chance)
        before = baseline.score.estimate(0, 1) if baseline else None
        finding = HiddenFinding(
            name=topic.name,
            chance=chance,
            attacker=best.name,
            attacker_accuracy=accuracy,
            advantage=advantage,
            baseline_accuracy=before,
            baseline_advantage=as_advantage(before, chance) if before else None,
            leakage=measures.estimate_of(leakage),
            target_only_advantage=target_only,
            pooled_advantage=pooled,
            attackers=tuple(measures.attacker_findings(best, baseline, chance)),
            certificate=certificate,
            budget=budget,
            verdict=verdict,
        )
        return finding, leakage

    def _pooled(
        self, topic: Topic, z: Representation | None, answers: Answers
    ) -> tuple[Estimate | None, bool]:
        """The pooling attacker's advantage, and whether part of it crashed."""
        groups, settings = self.data.groups, self.settings
        if groups is None or not settings.groups_are_people or settings.protocol == "paper":
            return None, False
        test = self.exam(topic, self.split.test)
        pooled = pooled_answers(
            z, test.question, self.examiner.attack_rows, groups, answers, settings.seed
        )
        accuracy = attack_interval(self._best(topic, pooled), test, None)
        return as_advantage(accuracy, test.question.chance), bool(pooled.failures)


def budget_for(name: str, budgets: Mapping[str, float]) -> float | None:
    """The combination of the hidden attributes is held to the loosest of their budgets."""
    return budgets.get(name, max(budgets.values(), default=None))


def _pooling_warnings(view: View) -> list[str]:
    return [
        f"Someone who holds all the released rows of a person learns more of {each.name} than the "
        f"budget: advantage {each.pooled_advantage}. Release one row a person, or pass "
        "--budget-covers-pooling."
        for each in view.hidden
        if each.pooled_advantage
        and each.budget is not None
        and each.pooled_advantage.value > each.budget >= each.advantage.value
    ]
