"""The verdict: the proof stands unless an attack overrules it, beyond what luck explains."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace

import numpy as np

from attrveil.auditing.certificate import Certificate
from attrveil.auditing.findings import Findings, HiddenFinding, Verdict
from attrveil.auditing.problem import budget_for
from attrveil.auditing.verdict import holds, judge, worst
from attrveil.core.dataset import Attribute
from attrveil.core.records import Estimate
from attrveil.exact.linkage import LinkageAttack
from attrveil.exact.stand_ins import StandInAttack

FALSE_ALARMS = 0.01  # the chance that luck alone overrules a proof, over all attacks together
_SUSPICION = 0.1

ASSUMPTIONS = (
    "The recipient is shown one released row of a person, and knows no true value of theirs "
    "beyond the columns declared as known.",
    "The advantage is an expectation over the secret deal. On the one file released, luck remains.",
    "These rows are released once, and the keys stay private.",
)


@dataclass(frozen=True)
class Terms:
    """What the proof does not cover in this release."""

    beside: tuple[str, ...] = ()  # what travels with the slots, in words
    doubts: tuple[str, ...] = ()  # why attacks on that may miss a leak
    linkable: bool = False  # whether the recipient can tell which rows are one person's

    @property
    def proved(self) -> bool:
        return not self.beside


def luck_band(hidden: Attribute, groups: np.ndarray | None = None) -> float:
    """A blind guess on the whole file stays within this advantage in 19 deals of 20."""
    k = hidden.n_classes
    return 1.96 * math.sqrt(np.sum((1 - 1 / k) / k / hidden.people(groups))) / (k - 1)


def pool_is_suspect(attack: LinkageAttack, budgets: Mapping[str, float]) -> bool:
    """On weaker evidence than overrules a proof, since a more thorough pool costs little."""
    return any(
        each.gain.value > budgets[each.hidden] and each.p_value * len(attack.searches) <= _SUSPICION
        for each in attack.searches
    )


def pass_judgement(
    findings: Findings,
    stand_ins: Sequence[StandInAttack],
    donors: LinkageAttack,
    terms: Terms,
    budgets: Mapping[str, float],
    n_rows: int,
) -> Findings:
    """The audit's findings, with the verdict, certificate and reasons of an exact release."""
    # Half for each kind, or a wide table's many searches would blunt the permutation test.
    level, search_level = (FALSE_ALARMS / 2 / max(1, len(e)) for e in (stand_ins, donors.searches))
    proof = Certificate(0.0, 1.0, n_rows, n_rows, None, ASSUMPTIONS)
    hidden, reasons = [], []
    for found, attack in zip(findings.judged.hidden, stand_ins, strict=True):
        budget = budget_for(found.name, budgets) or 0.0
        if terms.proved:
            judged = [_against_proof(attack, proof, budget, level)]
        else:
            judged = _without_proof(found, attack, terms, budget)
        judged += [
            (
                judge(budget, each.gain, None, True),
                f"Whoever finds a person in the file by {each.knows} gains {each.gain} on "
                f"{each.hidden}: the pool is too like the true rows.",
            )
            for each in donors.searches
            if each.hidden == found.name and _shown(each.gain, each.p_value, budget, search_level)
        ][:1]
        verdict = worst(each for each, _ in judged)
        reasons += [reason for each, reason in judged if not holds(each)]
        certificate = proof if verdict == "certified" else None
        doubts = () if terms.proved else found.doubts
        hidden.append(replace(found, verdict=verdict, certificate=certificate, doubts=doubts))
    verdict = worst(each.verdict for each in hidden)
    doubts = tuple(dict.fromkeys(doubt for each in hidden for doubt in each.doubts))
    view = replace(findings.judged, hidden=tuple(hidden), doubts=doubts)
    return replace(
        findings,
        overall=view if findings.view == "overall" else findings.overall,
        beyond_target=findings.beyond_target if findings.view == "overall" else view,
        verdict=verdict,
        certificate=proof if verdict == "certified" else None,
        reasons=tuple(dict.fromkeys(reasons)),
    )


def _shown(gain: Estimate, p_value: float, budget: float, level: float) -> bool:
    return gain.value > budget and p_value <= level


def _against_proof(
    attack: StandInAttack, proof: Certificate, budget: float, level: float
) -> tuple[Verdict | None, str]:
    if _shown(attack.gain, attack.p_value, budget, level):
        return judge(budget, attack.gain, None, True), (
            f"An attacker gained {attack.gain} on {attack.hidden} from the released rows, which "
            f"luck does in under 1 deal of {1 / FALSE_ALARMS:.0f}."
        )
    return judge(budget, Estimate(0.0, 0.0, 0.0), proof, False), ""


def _without_proof(
    found: HiddenFinding, attack: StandInAttack, terms: Terms, budget: float
) -> list[tuple[Verdict | None, str]]:
    beside = " and ".join(terms.beside)
    claims = {f"From the released rows with {beside}": attack.gain}
    if terms.linkable and found.pooled_advantage:
        claims["From all the rows of a person"] = found.pooled_advantage
    judged = [
        (
            judge(budget, gain, None, False),
            f"{source}, an attacker gains {gain} on {found.name}, which is "
            f"{'over' if gain.low > budget else 'not shown to be within'} the budget.",
        )
        for source, gain in claims.items()
    ]
    doubts = (*terms.doubts, *attack.doubts)
    return judged + [(judge(budget, attack.gain, None, True), each) for each in doubts]
