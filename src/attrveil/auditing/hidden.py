"""Everything that an audit finds about one hidden attribute, in one view."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property

import numpy as np

from attrveil.auditing import doubts, measures
from attrveil.auditing.bounds import Secret
from attrveil.auditing.certificate import Certificate, Certificates, certify_pooled, certify_symbols
from attrveil.auditing.doubts import Doubt
from attrveil.auditing.findings import HiddenFinding, SideInformation, WorstClass
from attrveil.auditing.measures import (
    Best,
    as_advantage,
    attack_interval,
    class_scores,
    worst_class,
)
from attrveil.auditing.panel import Predictions, pooled_predictions, train_panel
from attrveil.auditing.problem import ProblemKey
from attrveil.auditing.representation import Representation
from attrveil.auditing.score import HeldOut, Score
from attrveil.auditing.trainer import Trainer
from attrveil.auditing.verdict import Claim, OwnClaims, claims, holds, verdict_of
from attrveil.core.cells import is_missing_word
from attrveil.core.dataset import BLANK, Dataset, Gap, combine
from attrveil.core.records import NOT_IN_JSON, Estimate

_WITH_SIDE_INFORMATION = ("linear", "quadratic", "boosted trees")


@dataclass(frozen=True, eq=False)
class Assessment:
    finding: HiddenFinding
    leakage: Score | None = field(metadata=NOT_IN_JSON)
    doubts: tuple[Doubt, ...] = ()
    set_aside: tuple[Doubt, ...] = ()  # doubts that the certificate does not rest on
    shortcuts: tuple[str, ...] = ()  # what would narrow its interval, besides more rows
    deciding: tuple[Claim, ...] = ()  # the claims that would give its verdict, doubts apart
    inside_bins: bool = False


@dataclass(frozen=True, eq=False)
class Attack:
    """The panel's attack on one hidden problem."""

    key: ProblemKey
    data: Dataset
    trainer: Trainer
    z: Representation | None
    predictions: Predictions
    baseline: Best | None
    budget: float | None
    gaps: Sequence[Gap] = ()
    ready_made: Certificates | None = None
    side_information: np.ndarray | None = None

    def assess(self, shared: Sequence[Doubt], own_claims: OwnClaims | None = None) -> Assessment:
        """`shared` are the doubts about the whole release."""
        pooled = self._pooled_predictions()
        finding = self._measure(pooled)
        held = self._claims(finding)
        found = [*shared, *self._doubts(finding, pooled)]
        proved = self.ready_made is not None and all(each.proved(self.budget) for each in held)
        if own_claims is None and (not found or proved):
            found += self._doubts_about_room(held, max(each.bound for each in held))
        standing = tuple(each for each in found if each.binds_certificate or not proved)
        leakage = measures.share_of_baseline(self._best, self.baseline, finding.chance)
        if own_claims is not None:
            own = own_claims(
                replace(finding, doubts=tuple(map(str, standing))),
                lambda bound: tuple(map(str, self._doubts_about_room(held, bound))),
            )
            verdict = verdict_of(own, self.budget)
            proof = own[0].certificate if verdict == "certified" else None
            said = tuple(doubt for each in own for doubt in each.doubts)
            return Assessment(
                replace(finding, verdict=verdict, certificate=proof, doubts=said), leakage
            )
        verdict = verdict_of(held, self.budget, bool(standing))
        return Assessment(
            replace(finding, verdict=verdict, doubts=tuple(map(str, standing))),
            leakage,
            standing,
            tuple(each for each in found if each not in standing),
            self._shortcuts(),
            tuple(each for each in held if verdict_of([each], self.budget) == verdict),
        )

    def inside_bins(self) -> Assessment | None:
        """A finding only if the bins may hide a leak. Otherwise the verdict is about the bins."""
        if self.budget is None:
            return None
        settings, finding = self.trainer.settings, self._attacked(self._best.score.estimate(0, 1))
        crashes = doubts.crashed(self.predictions)
        if settings.budget_covers_pooling and (pooled := self._pooled_predictions()):
            finding = replace(finding, pooled_advantage=self._advantage(pooled))
            crashes += doubts.crashed(pooled)
        if settings.budget_covers_each_class:
            name, advantage = worst_class(self._class_scores, None)
            finding = replace(finding, worst_class=WorstClass(name, advantage, None))
        held = self._claims(finding)
        if not crashes and holds(verdict_of(held, self.budget)):
            return None
        verdict = verdict_of(held, self.budget, in_doubt=True)
        shown = max(held, key=lambda each: (each.advantage.low > (self.budget or 0), each.bound))
        doubt = Doubt(
            f"{self.key.name} was binned unasked, and the bins may hide a leak: the advantage on "
            f"{shown.subject} is {shown.advantage}.",
            f"Say which {self.key.name} holds: --bins {self.key.name}=0 for codes, or "
            f"--bins {self.key.name}=N for amounts.",
        )
        found = (doubt, *crashes)
        finding = replace(finding, verdict=verdict, doubts=tuple(map(str, found)))
        return Assessment(finding, None, found, inside_bins=True)

    def _claims(self, finding: HiddenFinding) -> list[Claim]:
        settings = self.trainer.settings
        return claims(finding, settings.budget_covers_pooling, settings.budget_covers_each_class)

    @cached_property
    def _class_scores(self) -> measures.ClassScores:
        validation = self.trainer.held_out(self.key, self.trainer.rows[1])
        return class_scores(self.predictions, validation, self._test)

    @cached_property
    def _best(self) -> Best:
        return self.trainer.best(self.key, self.predictions)

    @cached_property
    def _test(self) -> HeldOut:
        return self.trainer.held_out(self.key, self.trainer.split.test)

    @property
    def _symbols(self) -> np.ndarray | None:
        return None if self.z is None else self.z.symbols

    @cached_property
    def _can_merge(self) -> bool:
        attribute, given = self._test.problem.attribute, self.trainer.settings.merge_rare
        single = any(each.name == attribute.name for each in self.data.hide)
        return single and not given and doubts.mergeable(attribute, self.data.groups)

    def _shortcuts(self) -> tuple[str, ...]:
        attribute = self._test.problem.attribute
        steps = [doubts.for_rare_classes(True)] if self._can_merge else []
        smallest = attribute.classes[attribute.counts().argmin()]
        if smallest == BLANK or is_missing_word(smallest):
            steps.append(f"If '{smallest}' only means unknown, pass --unknown {attribute.name}.")
        return tuple(steps)

    def _attacked(self, accuracy: Estimate) -> HiddenFinding:
        best, baseline, problem = self._best, self.baseline, self._test.problem
        before = baseline.score.estimate(0, 1) if baseline else None
        return HiddenFinding(
            name=problem.attribute.name,
            chance=problem.chance,
            attacker=best.name,
            attacker_accuracy=accuracy,
            advantage=as_advantage(accuracy, problem.chance),
            baseline_accuracy=before,
            baseline_advantage=as_advantage(before, problem.chance) if before else None,
            leakage=measures.estimate_of(
                measures.share_of_baseline(best, baseline, problem.chance)
            ),
            target_only_advantage=None,
            pooled_advantage=None,
            attackers=tuple(measures.attacker_findings(best, baseline, problem.chance)),
            certificate=None,
            budget=self.budget,
            verdict=None,
        )

    def _measure(self, pooled: Predictions | None) -> HiddenFinding:
        test, target_only = self._test, None
        finding = self._attacked(attack_interval(self._best, test, self._symbols))
        if self.data.keep and self.key.view == "overall":
            kept = combine(self.data.keep)
            target_only = measures.target_only_advantage(kept, self.trainer.split.train, test)
        people = [test] if self.trainer.settings.budget_covers_pooling else []
        together = self._advantage(pooled) if pooled else None
        return replace(
            finding,
            certificate=self._certificate("row", finding.advantage, [test]),
            target_only_advantage=target_only,
            pooled_advantage=together,
            pooled_certificate=self._certificate("pooled", together, people) if together else None,
            worst_class=self._worst_class(),
            side_information=self._with_side_information(),
        )

    def _advantage(self, predictions: Predictions) -> Estimate:
        accuracy = attack_interval(self.trainer.best(self.key, predictions), self._test, None)
        return as_advantage(accuracy, self._test.problem.chance)

    def _certificate(
        self, kind: str, attacked: Estimate, tests: Sequence[HeldOut]
    ) -> Certificate | None:
        """The ready-made one of this kind, or else the largest of the audit's own on `tests`."""
        if not self.trainer.settings.certifiable:
            return None
        found, allowed = None, 0.0
        if self.ready_made is not None:
            found, allowed = getattr(self.ready_made, kind).get(self.key.name), self.budget or 0.0
        elif self._symbols is not None and tests:
            known, made = np.concatenate(self.trainer.rows[:2]), []
            certify = certify_pooled if kind == "pooled" else certify_symbols
            for test in tests:
                secret = Secret.asked_in(test.problem, test.all_groups)
                made.append(certify(self._symbols, secret, known, test.rows, self.budget))
            found = max(made, key=lambda each: each.advantage)
        # An attack that beats a certificate shows that one of its assumptions failed.
        if found is None or attacked.low > max(found.advantage, allowed):
            return None
        assumed = [each.sentence for each in self.gaps if each.kind == "assumed"]
        return replace(found, assumptions=(*found.assumptions, *assumed))

    def _worst_class(self) -> WorstClass | None:
        settings = self.trainer.settings
        judged = self.key.view == settings.view and settings.protocol == "strict"
        if self._test.problem.n_classes == 2 or not judged:
            return None
        name, advantage = worst_class(self._class_scores, self._symbols)
        tests = (
            [each for each, _ in self._class_scores] if settings.budget_covers_each_class else []
        )
        return WorstClass(name, advantage, self._certificate("each_class", advantage, tests))

    def _pooled_predictions(self) -> Predictions | None:
        groups, settings = self.data.groups, self.trainer.settings
        if groups is None or not settings.groups_are_people or settings.protocol == "paper":
            return None
        return pooled_predictions(
            self.z, self._test.problem, self.trainer.rows, groups, self.predictions, settings.seed
        )

    def _with_side_information(self) -> SideInformation | None:
        trainer, side = self.trainer, self.side_information
        if side is None or self.z is None or trainer.settings.protocol == "paper":
            return None
        side, advantages = side.reshape(len(side), -1), []
        for values in (side, np.hstack([side, self.z.values])):
            found = train_panel(
                trainer.represent(values),
                self._test.problem,
                trainer.rows,
                _WITH_SIDE_INFORMATION,
                trainer.settings.seed,
            )
            advantages.append(self._advantage(found))
        return SideInformation(*advantages)

    def _doubts(self, finding: HiddenFinding, pooled: Predictions | None) -> list[Doubt]:
        settings, problem = self.trainer.settings, self._test.problem
        offer, can_merge = not settings.merge_rare, self._can_merge
        found = [
            Doubt(each.sentence, doubts.for_rare_classes(offer))
            for each in self.gaps
            if each.kind == "unjudged"
        ]
        found += doubts.crashed(self.predictions) + doubts.thin_cells(self._test, can_merge)
        baseline = self.baseline
        if baseline and not measures.share_of_baseline(baseline, baseline, problem.chance):
            found.append(doubts.unrevealed(self.key.name))
        held_together = pooled if settings.budget_covers_pooling else None
        found += doubts.crashed(held_together) if held_together else []
        proof = finding.pooled_certificate
        unproved = held_together and not (proof and proof.advantage <= (self.budget or 0.0))
        if self._symbols is None or unproved:  # on symbols, hindsight bounds one row's attack
            train = self.trainer.held_out(self.key, self.trainer.rows[0])
            found += doubts.starved(train, can_merge)
        return found

    def _doubts_about_room(self, held: Sequence[Claim], bound: float) -> list[Doubt]:
        """Whether what the attack could not see fits between the highest bound and the budget."""
        if self.budget is None or bound > self.budget:
            return []
        room, row = self.budget - bound, held[0]
        found = doubts.unscored(self._test.problem, room)
        by_people = row.certificate is not None and row.certificate.weighs == "people"
        found += doubts.large_groups(self._test, room, 1.0 if by_people else self.budget)
        learnt = any(each.advantage.value > 0 and not each.certificate for each in held)
        if self.z and self._symbols is None and learnt:
            found += doubts.still_learning(self.z, self._best, self._test, self.trainer, room)
        return found
