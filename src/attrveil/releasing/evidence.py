"""Which of a release's measurements count against which recipient. `decide` does the rest."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace

from attrveil.auditing.certificate import Certificate
from attrveil.auditing.decision import Alarm, Bound, Code, Evidence, Fault, Flaw
from attrveil.auditing.problem import budget_for
from attrveil.core.records import Estimate
from attrveil.releasing.attacks.attackers import Gain
from attrveil.releasing.attacks.exposure import Exposure
from attrveil.releasing.attacks.linkage import LinkageAttack
from attrveil.releasing.attacks.pool_check import MOST_COPIED
from attrveil.releasing.attacks.recipient import Recipient
from attrveil.releasing.attacks.row_attacks import MatchedRowAttack
from attrveil.releasing.attacks.target import Terms
from attrveil.releasing.attacks.unchanged import UnchangedFact
from attrveil.releasing.measures.fidelity import TableFidelity
from attrveil.releasing.measures.scope import Scope
from attrveil.releasing.measures.trial import KeptUtility, Trial

FALSE_ALARMS = 0.005  # the chance that sampling error alone gives a no, for each kind of attack
_UNSEEN_GAIN = 0.07  # beyond the budget: the most that a further true value may add unnoticed
_CLASS_BUDGETS = 2  # an average over up to three classes already holds each to twice the budget
_NEXT_TO_NOTHING = 0.1  # of what the raw rows predict

_TOO_FEW = (
    f"That limit is the budget plus {_UNSEEN_GAIN}, and there are too few people to rule out so "
    "large a gain."
)

ASSUMPTIONS = (
    "The attacker sees what was released for one person. They know none of that person's true "
    "values, apart from any that you declared as known.",
    "The advantage is 0 on average over all draws of the lottery. A single release still has "
    "sampling error.",
)


@dataclass(frozen=True)
class Attacks:
    matched_rows: tuple[MatchedRowAttack, ...]  # on a person's released row
    linkage: LinkageAttack  # the searches of the pool
    further_values: tuple[Gain, ...]  # by one further true value
    unchanged: tuple[UnchangedFact, ...] = ()
    refreshed: tuple[Gain, ...] = ()  # on the refreshed people of a ledger, by themselves


@dataclass(frozen=True)
class FirstRelease:
    """What is measured of a new generator. It stays true, so a ledger's later results repeat it."""

    scope: Scope
    attacks: Attacks
    table: TableFidelity | None
    utility: tuple[KeptUtility, ...]
    trial: Trial | None
    flaws: tuple[Flaw, ...] = ()  # of all of its pools


@dataclass(frozen=True)
class Measurements:
    attacks: Attacks
    given_away: tuple[Exposure, ...]
    utility: tuple[KeptUtility, ...]
    terms: Terms
    rows: int
    faults: tuple[Fault, ...] = ()


def evidence_of(
    measured: Measurements, recipient: Recipient, budgets: Mapping[str, float]
) -> Evidence:
    attacks = measured.attacks
    bounds: list[Bound] = []
    alarms: list[Alarm] = []
    for attack in attacks.matched_rows:
        for claim in _about_rows(attack, measured, recipient, _budget(attack.hidden, budgets)):
            if isinstance(claim, Bound):
                bounds.append(claim)
            else:
                alarms.append(claim)
    searches = _alarms(Code.SEARCH, attacks.linkage.searches, budgets, FALSE_ALARMS)
    alarms += {alarm.hidden: alarm for alarm in reversed(searches) if alarm.verdict}.values()
    for fact in attacks.unchanged:
        alarms += _alarms(fact.code, [fact.attack], budgets, FALSE_ALARMS / len(attacks.unchanged))
    alarms += [
        Alarm(code=Code.REFRESH, hidden=attack.hidden, advantage=attack.gain, limit=limit)
        for attack in attacks.refreshed
        for limit in [_budget(attack.hidden, budgets)]
    ]
    if recipient.may_learn_more:
        raised = further_value_alarms(attacks.further_values, measured.given_away, budgets)
        alarms += raised
        bounds += [] if raised else unsettled_further_values(attacks.further_values, budgets)
    return Evidence(tuple(bounds), tuple(alarms), (*measured.faults, *_faults(measured)))


def further_value_alarms(
    attacks: Sequence[Gain], given_away: Sequence[Exposure], budgets: Mapping[str, float]
) -> list[Alarm]:
    """One for each column whose true values would clearly take a recipient past the budget."""
    alarms = [
        alarm if alarm.hidden_class else replace(alarm, p_value=None)  # so its interval decides
        for alarm in _alarms(Code.FURTHER_VALUE, attacks, budgets, FALSE_ALARMS)
    ]
    # Naming a share of the people for certain is worth about that much advantage.
    alarms += [
        Alarm(
            code=Code.NAMED_PEOPLE,
            hidden=exposure.hidden,
            subject=exposure.knows,
            advantage=Estimate(exposure.share, exposure.share, exposure.share),
            limit=_budget(exposure.hidden, budgets),
        )
        for exposure in given_away
    ]
    by_column: dict[str, Alarm] = {}
    for alarm in (alarm for alarm in alarms if alarm.verdict):
        by_column.setdefault(alarm.subject, alarm)
    return list(by_column.values())


def unsettled_further_values(attacks: Sequence[Gain], budgets: Mapping[str, float]) -> list[Bound]:
    """Among few people, no clear gain does not yet mean no large one."""
    return [
        Bound(
            code=Code.FURTHER_VALUE,
            hidden=attack.hidden,
            subject=attack.knows,
            advantage=attack.gain,
            limit=round(limit, 6),
            doubts=(_TOO_FEW,),
        )
        for attack in attacks
        if attack.gain.high > (limit := _budget(attack.hidden, budgets) + _UNSEEN_GAIN)
    ]


def kept_at_most(utility: KeptUtility) -> float:
    """The top of the interval of the share that is kept when scores are joined back."""
    joined = utility.joined_back
    if joined.utility is None:  # the raw rows hardly predict it either
        return 1.0
    if joined.r2 and utility.raw_r2:
        return joined.r2.high / utility.raw_r2.value
    return (joined.auc.high - 0.5) / (utility.raw_auc.value - 0.5)


def _budget(hidden: str, budgets: Mapping[str, float]) -> float:
    return budget_for(hidden, budgets) or 0.0


def _alarms(
    code: Code, attacks: Sequence[Gain], budgets: Mapping[str, float], false_alarms: float
) -> list[Alarm]:
    """Of attacks of one kind, on the average over the classes and then on the worst class."""
    averages = [
        Alarm(
            code=code,
            hidden=attack.hidden,
            subject=attack.knows,
            advantage=attack.gain,
            limit=_budget(attack.hidden, budgets),
            p_value=attack.p_value,
            level=false_alarms / len(attacks),
        )
        for attack in attacks
    ]
    return averages + [
        replace(
            alarm,
            hidden_class=worst.name,
            advantage=worst.gain,
            limit=_CLASS_BUDGETS * alarm.limit,
            p_value=worst.p_value,
        )
        for alarm, attack in zip(averages, attacks, strict=True)
        if (worst := attack.worst_class)
    ]


def _about_rows(
    attack: MatchedRowAttack, measured: Measurements, recipient: Recipient, budget: float
) -> Iterator[Bound | Alarm]:
    terms, hidden = measured.terms, attack.hidden
    if terms.proved:
        proof = Certificate(0.0, 1.0, measured.rows, measured.rows, None, ASSUMPTIONS)
        nothing = Estimate(0.0, 0.0, 0.0)
        yield Bound(
            code=Code.ROW, hidden=hidden, advantage=nothing, limit=budget, certificate=proof
        )
        # Under the proof, this attack only checks our own code.
        yield Alarm(
            code=Code.ROW,
            hidden=hidden,
            advantage=attack.gain,
            limit=budget,
            p_value=attack.p_value,
            level=FALSE_ALARMS / len(measured.attacks.matched_rows),
        )
    else:
        yield Bound(
            code=Code.ROW_WITH_EXTRAS,
            hidden=hidden,
            subject=" and ".join(terms.side_information),
            advantage=attack.gain,
            limit=budget,
            doubts=(*terms.doubts, *attack.doubts),
        )
        if worst := attack.worst_class:
            limit = _CLASS_BUDGETS * budget
            yield Alarm(
                code=Code.CLASS,
                hidden=hidden,
                subject=worst.name,
                advantage=worst.gain,
                limit=limit,
            )
    if attack.pooled and terms.rows_apart and recipient.identified:
        kind = Alarm if terms.proved else Bound
        yield kind(code=Code.POOLED_ROWS, hidden=hidden, advantage=attack.pooled, limit=budget)


def _faults(measured: Measurements) -> Iterator[Fault]:
    pool = measured.attacks.linkage
    allowed = MOST_COPIED * pool.unique_rows + 2 * pool.coincidences
    if pool.pool == "own" and pool.copied_rows > allowed:
        yield Fault(Code.POOL_COPIES, count=pool.copied_rows)
    for utility in measured.utility:
        if kept_at_most(utility) < _NEXT_TO_NOTHING:
            yield Fault(Code.KEEPS_TOO_LITTLE, utility.name)
