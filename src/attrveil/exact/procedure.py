"""An exact release from start to finish: pool, deal, matching, attacks and verdict."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import partial

import numpy as np

from attrveil.auditing.findings import Findings
from attrveil.auditing.problem import ViewName
from attrveil.core.dataset import Attribute
from attrveil.exact.beside import beside_features
from attrveil.exact.columns import Column
from attrveil.exact.dealing import Key, draw_key, secret_permutation
from attrveil.exact.gain import Gain, Sample
from attrveil.exact.judgement import Terms, pass_judgement, pool_is_suspect
from attrveil.exact.known_values import attack_known_values
from attrveil.exact.linkage import LinkageAttack, attack_pool, count_copies
from attrveil.exact.stand_ins import StandInAttack, attack_stand_ins
from attrveil.exact.task import Labels, Pool, Rows

_MOST_COPIED = 0.15  # of the people with a unique row


@dataclass(frozen=True, eq=False)
class Task:
    rows: Rows
    labels: Labels
    scored_keep: tuple[Attribute, ...]  # without the classes that are too rare to score
    sample: Sample
    view: ViewName
    budgets: Mapping[str, float]
    known: Sequence[str]
    keep_order: bool
    carried: Sequence[Column]
    terms: Terms


@dataclass(frozen=True)
class Attacks:
    stand_ins: tuple[StandInAttack, ...]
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
    pool, donors = choose_pool(task)
    key = draw_key(
        labels.dealt, labels.strata, partial(rows.match, pool), secret_permutation, task.keep_order
    )
    released = pool.slots[key.slot_of_row]
    beside = np.empty((len(sample.rows), 0), dtype=np.float32)
    if not task.terms.proved:
        beside = beside_features(task.keep_order, task.carried, rows.amounts(released), sample.rows)
    findings, stand_ins = attack_stand_ins(
        rows,
        released[sample.rows],
        beside,
        labels,
        task.scored_keep,
        sample,
        task.view,
        task.budgets,
    )
    findings = pass_judgement(findings, stand_ins, donors, task.terms, task.budgets, len(released))
    known_values = attack_known_values(rows, released, labels, task.known, sample)
    return Outcome(pool, key, findings, Attacks(tuple(stand_ins), donors, tuple(known_values)))
