"""What the proof covers for these rows and options. `report/release_limits.py` has the words."""

from dataclasses import dataclass

import numpy as np

from attrveil.core.dataset import MISSING, Attribute
from attrveil.core.sampling import child_rng
from attrveil.inputs.column_types import count_people
from attrveil.releasing.assignment.distances import TableSpace
from attrveil.releasing.assignment.table_rows import TableRows
from attrveil.releasing.attacks.attackers import AttackedPeople, of_declared, sampling_error
from attrveil.releasing.attacks.target import AttackTarget
from attrveil.releasing.population.association import hindsight_advantage
from attrveil.releasing.population.histories import person_means
from attrveil.releasing.population.pool import KeptRule, PoolNotes
from attrveil.releasing.population.population import Population
from attrveil.releasing.population.strata import Labels, permuted_classes

POORLY_MATCHED = 20  # people of a class; with fewer, its synthetic rows are far apart
SEARCHABLE = 100  # people of a class; with fewer, even a gain of 0.3 on it can pass for chance
_LISTED_CLASSES = 8
_SHOWN_GAIN = 2  # times the sampling error: what a search must gain to be told from it


@dataclass(frozen=True)
class HiddenScope:
    name: str
    sampling_error: (
        float  # a blind guess on the whole file stays within this advantage 19 times in 20
    )
    bins: int | None  # of an amount that is hidden only between its bins
    unattacked_rows: int  # in classes too rare to attack; the proof covers them all the same
    known_alone: float | None  # the advantage that the known columns give by themselves
    rare_classes: int  # with too few people for an attack to show that they are exposed
    least_shown_gain: float  # a search that gains less would be taken for sampling error
    classes: tuple[str, ...] = ()  # those that count as declared, if they are few


@dataclass(frozen=True)
class Scope:
    proved: bool  # whether the proof covers everything that is released
    side_information: tuple[str, ...]  # what it does not cover
    hidden: tuple[HiddenScope, ...]
    known: tuple[str, ...]
    strata: int
    strata_error: float  # the part of `known_alone` that the strata's mixes would give by chance
    binned_known: tuple[str, ...]  # known columns of which only the bin is known, and stays
    group: str | None  # set if a person has several rows
    copies: tuple[str, ...]  # columns that all but spell out a hidden attribute
    thin_rows: int  # rows that share their class and stratum with too few to be matched closely
    people: int
    alone: int  # people who are alone in their stratum
    blanks: tuple[str, ...]  # kept columns whose blanks stay with their rows
    left_out: tuple[str, ...]
    merged: dict[str, int]  # how many rare values of a column are not released
    broken: tuple[tuple[str, ...], ...]  # columns whose relation the known columns did not allow
    rules: tuple[KeptRule, ...]
    derived: tuple[str, ...]  # columns that seem to follow from others, by no rule that is kept
    whole_people: bool  # if so, the proof covers all of a person's rows together
    sizes_differ: bool  # whether the number of a person's rows, which stays, tells people apart
    in_batches: bool = False  # whether this is a later file, which shows who has come
    new_row_counts: bool = False  # whether the number of a person's rows is generated too
    undeclared: int = 0  # people who get rows at random, since their hidden class is not declared


def scope_of(population: Population, target: AttackTarget, notes: PoolNotes) -> Scope:
    labels, people, rows = population.labels, population.people, target.rows
    stratum_sizes, rng = (
        count_people(labels.strata, people),
        child_rng(population.seed, "strata error"),
    )
    is_thin = count_people(labels.cells, people)[labels.cells] < POORLY_MATCHED
    hidden = zip(population.attacked, population.hide, strict=True)
    return Scope(
        proved=target.terms.proved,
        side_information=target.terms.side_information,
        hidden=tuple(_hidden_scope(*pair, population, target.sample) for pair in hidden),
        known=population.known,
        strata=len(stratum_sizes),
        strata_error=max(_strata_error(attacked, labels, rng) for attacked in labels.hide),
        binned_known=tuple(population.bin_edges),
        group=", ".join(population.grouped_by) or None,
        copies=rows.copies() if isinstance(rows, TableRows) else (),
        thin_rows=int(np.sum(is_thin & ~labels.at_random)),
        people=int(people.max()) + 1,
        alone=len(np.unique(people[stratum_sizes[labels.strata] == 1])),
        blanks=population.with_blanks,
        left_out=population.left_out,
        merged=notes.merged,
        broken=notes.broken,
        rules=notes.rules,
        derived=notes.derived,
        whole_people=population.person_column is not None or population.linking is not None,
        new_row_counts=population.linking is not None,
        sizes_differ=bool(np.ptp(labels.units.sizes)),
        undeclared=len(np.unique(people[labels.at_random])),
    )


def _hidden_scope(
    attacked: Attribute, whole: Attribute, population: Population, sample: AttackedPeople
) -> HiddenScope:
    known_alone, groups = None, population.groups
    if given := population.given():
        items = np.column_stack([column.codes[sample.rows] for column in given])
        values = TableSpace(given).coordinates(items)
        if sample.groups is not None and not population.units.are_single_rows:
            values = np.hstack([values, person_means(values, sample.groups)])
        known_alone = sample.advantage(attacked, values)
    n_bins, declared = permuted_classes(whole)[1], of_declared(whole, population.undeclared)
    return HiddenScope(
        attacked.name,
        sampling_error(attacked, groups),
        n_bins,
        int(np.sum(attacked.codes[~population.undeclared] == MISSING)),
        known_alone,
        int(np.sum(declared.people(groups)[declared.counts() > 0] < SEARCHABLE)),
        _SHOWN_GAIN * sampling_error(attacked.take(sample.rows), sample.groups),
        attacked.classes if attacked.n_classes <= _LISTED_CLASSES and whole.amounts is None else (),
    )


def _strata_error(hidden: Attribute, labels: Labels, rng: np.random.Generator) -> float:
    """What the large strata's exact mixes would give, even if they were unrelated to the secret."""
    if not labels.strata.max():
        return 0.0
    seen = np.where(labels.folds < 0, labels.strata, -1)
    of_person = np.empty(labels.people.max() + 1, dtype=np.int64)
    of_person[labels.people] = hidden.codes
    shuffled = (rng.permutation(of_person)[labels.people] for _ in range(8))
    return float(np.mean([hindsight_advantage(seen, classes) for classes in shuffled]))
