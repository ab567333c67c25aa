"""An exact release from start to finish: pool, permutation, matching, attacks and verdict."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from attrveil.auditing.findings import Findings, HiddenFinding
from attrveil.auditing.problem import ViewName, budget_for
from attrveil.auditing.verdict import Claim, holds, verdict_of
from attrveil.core.dataset import Attribute
from attrveil.core.records import jsonable
from attrveil.exact.attackers import AttackedPeople, Gain
from attrveil.exact.claims import Terms, pool_is_suspect, release_claims
from attrveil.exact.columns import Column
from attrveil.exact.linkage import LinkageAttack, attack_pool, count_copies
from attrveil.exact.permutation import Key, draw_key, secret_permutation
from attrveil.exact.row_attacks import (
    MatchedRowAttack,
    attack_known_values,
    attack_matched_rows,
    side_information,
)
from attrveil.exact.task import Labels, Pool, Rows
from attrveil.report.commands.release import reason

_MOST_COPIED = 0.15  # of the people with a unique row


@dataclass(frozen=True, eq=False)
class Task:
    rows: Rows
    labels: Labels
    scored_keep: tuple[Attribute, ...]  # without the classes that are too rare to score
    sample: AttackedPeople
    view: ViewName
    budgets: Mapping[str, float]
    known: Sequence[str]
    keep_order: bool
    carried: Sequence[Column]
    terms: Terms


@dataclass(frozen=True)
class Attacks:
    stand_ins: tuple[MatchedRowAttack, ...]
    donors: LinkageAttack  # the searches of the pool
    known_values: tuple[Gain, ...]  # these qualify the verdict, and never overrule it


@dataclass(frozen=True, eq=False)
class Outcome:
    pool: Pool
    key: Key
    findings: Findings
    attacks: Attacks


def choose_pool(task: Task) -> tuple[Pool, LinkageAttack]:
    """The first that copies few people and withstands the search for them, or else the last."""
    for pool in task.rows.pools():
        attack = None
        unique, copied = count_copies(task.rows, pool, task.labels.people)
        if copied <= _MOST_COPIED * unique:
            attack = attack_pool(task.rows, pool, task.labels, task.sample)
            if not pool_is_suspect(attack, task.budgets):
                break
    return pool, attack or attack_pool(task.rows, pool, task.labels, task.sample)


def release_exactly(task: Task) -> Outcome:
    """The pool is final before the key is drawn, and the key is drawn once."""
    rows, labels, sample = task.rows, task.labels, task.sample
    pool, linkage = choose_pool(task)
    key = draw_key(
        labels.permuted,
        labels.strata,
        partial(rows.match, pool),
        secret_permutation,
        task.keep_order,
    )
    released = pool.synthetic[key.match_of_row]
    beside = np.empty((len(sample.rows), 0), dtype=np.float32)
    if not task.terms.proved:
        beside = side_information(
            task.keep_order, task.carried, rows.amounts(released), sample.rows
        )
    reasons: list[str] = []
    # Several hidden attributes are also attacked as their combination.
    n_hidden = len(labels.hide) + (len(labels.hide) > 1)

    def claims(found: HiddenFinding, attack: MatchedRowAttack) -> list[Claim]:
        budget = budget_for(found.name, task.budgets) or 0.0
        held = release_claims(found, attack, linkage, task.terms, budget, len(released), n_hidden)
        failed = [each for each in held if not holds(verdict_of([each], budget))]
        reasons.extend(reason(jsonable(each._asdict()), found.name, budget) for each in failed)
        return held

    findings, matched = attack_matched_rows(
        rows,
        released[sample.rows],
        beside,
        labels,
        task.scored_keep,
        sample,
        task.view,
        task.budgets,
        claims,
    )
    findings = replace(findings, reasons=tuple(reasons))
    known_values = attack_known_values(rows, released, labels, task.known, sample)
    return Outcome(pool, key, findings, Attacks(tuple(matched), linkage, tuple(known_values)))
