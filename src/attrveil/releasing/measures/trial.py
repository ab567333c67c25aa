"""A second release, which is never written, to measure what the real one cannot.

A quarter of the people are left out of it, as a control. A third of the others go in without their
kept labels, because the matching writes a label that it sees into the rest of the row.
"""

from dataclasses import dataclass

import numpy as np

from attrveil.auditing.usefulness import amount_usefulness, regress
from attrveil.core.dataset import BLANK, MISSING, Attribute
from attrveil.core.records import Estimate
from attrveil.core.runtime import progress
from attrveil.core.sampling import child_rng, stratified_split
from attrveil.core.table import Table
from attrveil.releasing.assignment.permutation import assign
from attrveil.releasing.assignment.rows import paired
from attrveil.releasing.assignment.table_rows import TableRows
from attrveil.releasing.attacks.target import AttackTarget
from attrveil.releasing.faithfulness.aspects import Side
from attrveil.releasing.faithfulness.detection import real_or_fake
from attrveil.releasing.measures.risks import Risk, measure_risks
from attrveil.releasing.population.association import combinations
from attrveil.releasing.population.columns import LEVELS
from attrveil.releasing.population.population import Population
from attrveil.releasing.population.predictions import (
    UNKNOWN_AUC,
    auc,
    boosted_predictions,
)
from attrveil.releasing.synthesis.synthesiser import kind_for

_TABLE_ROWS, _VECTOR_ROWS = 12_000, 6_000
_LINKED_ROWS = 500_000
_LEAST_PEOPLE = 80
_DIRECTIONS = 16  # of vectors, on which the risks are measured


@dataclass(frozen=True)
class Use:
    auc: Estimate  # for an amount, of telling its upper half from its lower
    utility: float | None  # the gain over guessing, in AUC or in R², as a share of the raw rows'
    r2: Estimate | None = None


@dataclass(frozen=True)
class KeptUtility:
    name: str
    raw_auc: Estimate
    within_release: Use  # trained and scored on released rows; the matching flatters this
    joined_back: Use  # scored against the true values of people whose label was blank
    on_raw_rows: Use  # trained on the release, and scored on the raw rows of people left out
    raw_r2: Estimate | None = None


@dataclass(frozen=True)
class Trial:
    people: int
    left_out: int  # the control; none with a pool of the user's, which may have seen everyone
    real_or_fake: Estimate | None  # the AUC of telling released rows from real ones
    risks: tuple[Risk, ...]
    own_row_nearest: float | None = None  # the share of people whose most similar row is theirs


@dataclass(frozen=True, eq=False)
class _TrialRows:
    """The trial's rows. The first are the labelled people's, and the last the control's."""

    population: Population
    rows: np.ndarray
    parts: list[np.ndarray]  # of places in `rows`: labelled, blank and control
    real: Table
    released: Table  # of all but the control


def run_trial(
    population: Population, target: AttackTarget, pool_name: str
) -> tuple[Trial | None, tuple[KeptUtility, ...]]:
    seed, people = population.seed, population.people
    rng = child_rng(seed, "trial")
    if people.max() + 1 < _LEAST_PEOPLE:
        use = Use(UNKNOWN_AUC, None)
        return None, tuple(
            KeptUtility(kept.name, UNKNOWN_AUC, use, use, use) for kept in population.keep
        )
    turns = rng.permutation(people.max() + 1)[people]
    most = _TABLE_ROWS if population.vectors is None else _VECTOR_ROWS
    n_people = int(np.sum(np.bincount(turns).cumsum() <= most))
    if population.linking is not None:
        theirs = np.concatenate([turns, *(turns[c.person] for c in population.linking.children)])
        n_people = min(n_people, int(np.sum(np.bincount(theirs).cumsum() <= _LINKED_ROWS)))
    n_people = max(_LEAST_PEOPLE, n_people)
    rows = np.flatnonzero(turns < n_people)
    part = stratified_split(population.permuted[rows], combinations(people[rows]), (2, 1, 1), seed)
    rows, part = rows[np.argsort(part, kind="stable")], np.sort(part)
    trial = _release(population, pool_name, rows, [np.flatnonzero(part == k) for k in range(3)])
    with progress("Measuring what the recipient gets", 1 + len(population.keep)) as advance:
        utility = []
        for kept in target.keep:
            utility.append(_kept_utility(trial, kept, target))
            advance(1)
        return _risks(trial, target, n_people, rng), tuple(utility)


def _release(
    population: Population, pool_name: str, rows: np.ndarray, parts: list[np.ndarray]
) -> _TrialRows:
    taken, seed = population.take(rows[: parts[2][0]]).without_labels(parts[1]), population.seed
    pools = kind_for(taken).fit(taken, child_rng(seed, "pool")).draw(taken)
    own = paired(taken, next(pool for pool in pools if pool.name == pool_name))
    key = assign(own, child_rng(seed, "trial key").permutation)
    released = own.table(own.synthetic[key.match_of_row])
    return _TrialRows(population, rows, parts, population.take(rows).table(), released)


def _risks(
    trial: _TrialRows, target: AttackTarget, n_people: int, rng: np.random.Generator
) -> Trial:
    real, released, (labelled, _, control) = trial.real, trial.released, trial.parts
    people, kept = trial.population.people[trial.rows], target.rows.kept
    if trial.population.vectors is not None:
        directions = trial.population.geometry.principal[:, :_DIRECTIONS]
        real, released = (Table.of_numbers(side.amounts @ directions) for side in (real, released))
    units = trial.population.units
    told_apart = real_or_fake(
        *(
            Side(table.take(part), people[part], units.take(trial.rows[part]))
            for table, part in ((real, control), (released, labelled))
        )
    )
    if trial.population.own_pool is not None or real.words.shape[1] - len(kept) < 2:
        return Trial(n_people, 0, told_apart, ())
    real, released = real.without(kept), released.without(kept)  # a third of those are blank
    members = real.take(slice(control[0]))
    risks, own_row_nearest = measure_risks(released, members, real.take(control), people, rng)
    return Trial(n_people, len(np.unique(people[control])), told_apart, risks, own_row_nearest)


def _kept_utility(trial: _TrialRows, kept: Attribute, target: AttackTarget) -> KeptUtility:
    (labelled, blank, control), people = trial.parts, trial.population.people[trial.rows]
    truth, labels, n_classes = _targets(trial, kept, target)
    real, released = (side.without(target.rows.kept) for side in (trial.real, trial.released))

    def predict(taught: Table, targets: np.ndarray, asked: Table) -> np.ndarray:
        taught, targets = taught.take(np.isfinite(targets)), targets[np.isfinite(targets)]
        if len(np.unique(targets)) < 2:
            return np.zeros((len(asked), n_classes) if n_classes else len(asked))
        targets = targets.astype(np.int64) if n_classes else targets
        if trial.population.vectors is None:
            return boosted_predictions(taught, targets, asked, n_classes)
        wanted = np.eye(n_classes)[targets] if n_classes else targets[:, None]
        return regress(taught.amounts, wanted, asked.amounts)

    def scored(predicted: np.ndarray, targets: np.ndarray, rows: np.ndarray) -> Use:
        targets, r2 = targets[rows], None
        if not n_classes:
            amount = amount_usefulness(predicted, targets, people[rows])
            r2 = amount.r2 if amount else None
            above = targets > np.nanmedian(np.append(targets, np.nanmedian(truth)))
            targets = np.where(np.isnan(targets), np.nan, above)
        classes = np.nan_to_num(targets, nan=MISSING).astype(np.int64)
        return Use(auc(predicted, classes, people[rows]), None, r2)

    def against(use: Use, raw: Use) -> Use:
        own, before, chance = (use.auc, raw.auc, 0.5) if n_classes else (use.r2, raw.r2, 0.0)
        if own is None or before is None or before.low <= chance:
            return use
        return Use(use.auc, (own.value - chance) / (before.value - chance), use.r2)

    def on_both(taught: Table, targets: np.ndarray) -> list[Use]:
        """On the people whose label was blank, and on the control's raw rows."""
        asked = taught.take(blank).followed_by(real.take(control))
        found = np.split(predict(taught.take(labelled), targets[labelled], asked), [len(blank)])
        return [
            scored(guessed, truth, rows)
            for guessed, rows in zip(found, (blank, control), strict=True)
        ]

    (raw_blank, raw_control), (joined, moved) = on_both(real, truth), on_both(released, labels)
    is_asked = combinations(people[labelled]) % 4 == 0
    taught, asked = labelled[~is_asked], labelled[is_asked]
    within = scored(
        predict(released.take(taught), labels[taught], released.take(asked)), labels, asked
    )
    return KeptUtility(
        kept.name,
        raw_blank.auc,
        against(within, raw_blank),
        against(joined, raw_blank),
        against(moved, raw_control),
        raw_blank.r2,
    )


def _targets(
    trial: _TrialRows, kept: Attribute, target: AttackTarget
) -> tuple[np.ndarray, np.ndarray, int | None]:
    """The true and the released values, with NaN for a blank, and the number of any classes.

    Vectors have no kept column, so their recipient is given the true labels.
    """
    rows, amounts = target.rows, kept.amounts
    kept = kept.only(np.array(kept.classes) != BLANK) if kept.n_classes > 2 else kept
    truth = np.where(kept.codes == MISSING, np.nan, kept.codes)[trial.rows]
    if not isinstance(rows, TableRows):
        truth = truth if amounts is None else amounts[trial.rows]
        return truth, truth, kept.n_classes if amounts is None else None
    (j,) = rows.places([kept.name])
    if len(rows.columns[j].amounts) > LEVELS:
        return trial.real.amounts[:, j], trial.released.amounts[:, j], None
    classes = rows.kept_classes(kept, trial.released.column(j))
    return truth, np.where(classes == MISSING, np.nan, classes), kept.n_classes
