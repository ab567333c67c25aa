"""A recipient who can tell whose row is whose, and learns one further true value of each person.

The matching moves the two classes in opposite directions, so the gap between a true value and the
released row tells the class. That holds for columns that were dropped too, and for a label that
was sent blank and is learnt later.

The real key is attacked, since the chance differences between the classes' shares of the pool can
be read in that gap too, and no other key has the same ones.
"""

import operator
from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from functools import partial

import numpy as np
from scipy import linalg

from attrveil.core.boosting import split_gains
from attrveil.core.dataset import MISSING, Attribute
from attrveil.core.limits import MIN_CLASS_ROWS
from attrveil.core.runtime import progress
from attrveil.core.sampling import child_rng
from attrveil.core.threads import in_threads
from attrveil.releasing.assignment.distances import TableSpace
from attrveil.releasing.assignment.permutation import assign
from attrveil.releasing.assignment.rows import paired
from attrveil.releasing.assignment.table_rows import TableRows
from attrveil.releasing.attacks.attackers import Gain, fit_attacking_trees, with_combination
from attrveil.releasing.attacks.cross_fitting import CrossFitted
from attrveil.releasing.attacks.target import AttackTarget, target_of
from attrveil.releasing.population.association import combinations
from attrveil.releasing.population.columns import LEVELS, Column
from attrveil.releasing.population.histories import person_means
from attrveil.releasing.population.pool import Pool
from attrveil.releasing.population.population import Population

# Columns that are attacked in full, beside the kept ones.
_FIRST_SUSPECTS, _SUSPECTS, _THOROUGH_SUSPECTS = 2, 3, 30
_SHORTLISTED = 3  # columns, by each of two measures, where the attack decides nothing
_SHORTLIST_ROWS = 2_500
_ATTACKED_ROWS = 15_000
_MOST_FEATURES = 150  # of a released row; beyond that, only the comparison is read


def attack_further_values(
    target: AttackTarget, is_decisive: bool = True, unlabelled: AttackTarget | None = None
) -> list[Gain]:
    """The largest gain first. Every column is screened, and the suspects are attacked in full.

    There are more suspects if the attack `is_decisive` for the answer. If it is not, one clear
    leak is all that the report needs, so a shortlist is tried first. `unlabelled` is the same
    pool under another key, matched as if every kept label had been sent blank.
    """
    kept = [attribute.name for attribute in target.keep]
    view, gains = _View.of(target, with_kept=True), list[Gain | None]()
    withheld = _View.of(unlabelled, with_kept=False) if unlabelled else None
    hide = with_combination(target.labels.hide, target.sample)
    others = [column for column in target.learnable if column.name not in kept]
    with progress("Comparing true values with the release", len(hide)) as advance:
        for hidden in hide:
            screen = partial(view.screen, hidden)
            suspects = (
                _most_suspect(others, screen, _THOROUGH_SUSPECTS)
                if is_decisive
                else _most_suspect(view.shortlist(hidden, others), screen, _FIRST_SUSPECTS)
            )
            attacks = [partial(view.attack, hidden, column) for column in suspects]
            for seen in filter(None, (view, withheld)):
                labels = (column for column in seen.target.learnable if column.name in kept)
                attacks += [partial(seen.attack, hidden, column) for column in labels]
            gains += in_threads(operator.call, attacks)
            if not (is_decisive or _has_clear_leak(gains, hidden.name, target.budgets)):
                tried = {column.name for column in suspects}
                untried = [column for column in others if column.name not in tried]
                suspects = _most_suspect(untried, screen, _SUSPECTS)
                gains += in_threads(partial(view.attack, hidden), suspects)
            advance(1)
    by_column: dict[tuple[str, str], Gain] = {}
    for attack in sorted(filter(None, gains), key=lambda attack: -attack.gain.value):
        by_column.setdefault((attack.hidden, attack.knows), attack)
    return list(by_column.values())


def _has_clear_leak(gains: list[Gain | None], hidden: str, budgets: Mapping[str, float]) -> bool:
    own = (attack for attack in filter(None, gains) if attack.hidden == hidden)
    return any(attack.gain.low > max(budgets.values()) for attack in own)


def _most_suspect(
    columns: list[Column], gain: Callable[[Column], float], most: int
) -> list[Column]:
    if len(columns) <= most:
        return columns
    gains = np.array(list(in_threads(gain, columns)))
    return [columns[j] for j in np.argsort(-gains, kind="stable")[:most]]


def without_labels(population: Population, pool: Pool, target: AttackTarget) -> AttackTarget | None:
    """The labels that are sent blank are not in the table, so those that are stand in for them."""
    kept = [attribute.name for attribute in population.keep]
    population = replace(
        population, known=tuple(name for name in population.known if name not in kept)
    )
    rows = (
        target.rows if len(population.known) == len(target.declared) else paired(population, pool)
    )
    if not (kept and isinstance(rows, TableRows)):
        return None
    key = assign(rows.without_labels(), child_rng(population.seed, "without labels").permutation)
    return target_of(
        population, rows, rows.synthetic[key.match_of_row], target.sample, target.budgets
    )


def _attacked_rows(target: AttackTarget) -> np.ndarray:
    sample = target.sample
    people = np.arange(len(sample.rows)) if sample.groups is None else sample.groups
    draws = child_rng(sample.seed, "further values").random(people.max() + 1)[people]
    # A rare class keeps all of its people.
    classes = combinations(*(hidden.codes[sample.rows] for hidden in target.labels.hide))
    sizes = np.bincount(classes)
    share = _ATTACKED_ROWS / len(sizes) / sizes[classes]
    return sample.rows if len(sample.rows) <= _ATTACKED_ROWS else sample.rows[draws < share]


@dataclass(frozen=True, eq=False)
class _View:
    """What the recipient sees of the attacked people."""

    target: AttackTarget
    rows: np.ndarray
    released: np.ndarray
    features: np.ndarray
    predict: Callable[[np.ndarray], np.ndarray]  # true values, from the released rows
    with_kept: bool

    @classmethod
    def of(cls, target: AttackTarget, with_kept: bool) -> "_View":
        rows = _attacked_rows(target)
        released = target.released[rows]
        features = target.rows.features(released, with_kept)
        x = ((features - features.mean(0)) / (features.std(0) + 1e-6)).astype(np.float32)
        gram = x.T @ x + len(x) / 100 * np.eye(x.shape[1])
        inverse = linalg.cho_solve(linalg.cho_factor(gram), np.eye(len(gram))).astype(np.float32)

        def predict(truth: np.ndarray) -> np.ndarray:
            centred = (truth - truth.mean(0)) / (scale := truth.std(0) + 1e-30)
            return truth.mean(0) + scale * (x @ (inverse @ (x.T @ centred.astype(np.float32))))

        read = features if features.shape[1] <= _MOST_FEATURES else features[:, :0]
        return cls(target, rows, released, read, predict, with_kept)

    def shortlist(self, hidden: Attribute, columns: list[Column]) -> list[Column]:
        """Those with a linear gain, and those by which trees read the secret in the real rows."""
        if len(columns) <= 2 * _SHORTLISTED:
            return columns
        rows = self.rows[hidden.codes[self.rows] != MISSING]
        rows = rows[:: 1 + len(rows) // _SHORTLIST_ROWS]
        real = np.column_stack([column.levels(LEVELS)[column.codes[rows]] for column in columns])
        gains = split_gains(fit_attacking_trees(real, hidden.codes[rows], hidden.n_classes))
        found = _most_suspect(columns, partial(self._glance, hidden), _SHORTLISTED)
        found += [columns[j] for j in np.argsort(-gains)[:_SHORTLISTED]]
        return list({column.name: column for column in found}.values())

    def _glance(self, hidden: Attribute, column: Column) -> float:
        if (found := self._problem(hidden, column)) is None:
            return -1.0
        attacker, _, known, comparison = found
        return attacker.linear_gain(known, comparison)

    def screen(self, hidden: Attribute, column: Column) -> float:
        if (found := self._problem(hidden, column)) is None:
            return -1.0
        attacker, lines, known, comparison = found
        return attacker.rough_gain(known, comparison, self.features[lines])

    def attack(self, hidden: Attribute, column: Column) -> Gain | None:
        if (found := self._problem(hidden, column)) is None:
            return None
        attacker, lines, known, comparison = found
        return attacker.gain(column.name, known, np.hstack([comparison, self.features[lines]]))

    def _problem(
        self, hidden: Attribute, column: Column
    ) -> tuple[CrossFitted, np.ndarray, np.ndarray, np.ndarray] | None:
        """The attacker, their lines, what they know and what they compare; None for too few."""
        target, codes = self.target, column.codes[self.rows]
        people, hidden = target.labels.people[self.rows], hidden.take(self.rows)
        # That a row was given at random can be seen, but it is not the secret.
        usable = (hidden.codes != MISSING) & ~target.labels.at_random[self.rows]
        if any(kept.name == column.name for kept in target.keep):
            usable &= ~column.blanks()[codes]  # the others' truth is not in the table yet
        enough = hidden.take(np.flatnonzero(usable)).people(people[usable]) >= MIN_CLASS_ROWS
        if enough.sum() < 2:
            return None
        hidden = hidden.only(enough)
        lines = np.flatnonzero(usable & (hidden.codes != MISSING))
        truth = _described(column, codes)
        comparison = self._comparison(column, codes, truth, usable)
        facts = [numbers[self.rows, None] for numbers in target.unchanged.values()]
        known = np.hstack([truth, _bins(column, codes), target.known(self.rows), *facts])
        if target.sample.groups is not None:
            known, comparison = (
                np.hstack([x, person_means(x, people)]) for x in (known, comparison)
            )
        attacker = CrossFitted(hidden.take(lines), people[lines], target.sample.seed)
        return attacker, lines, known[lines], comparison[lines]

    def _comparison(
        self, column: Column, codes: np.ndarray, truth: np.ndarray, usable: np.ndarray
    ) -> np.ndarray:
        """How far the truth is from what the row suggests, and from the row's own cell."""
        filled = np.where(usable[:, None], truth, truth[usable].mean(0))
        centre = filled.mean(0)
        # Rows without a truth shrink the slopes by their share.
        expected = centre + (self.predict(filled) - centre) / usable.mean()
        found = [truth - expected]
        rows = self.target.rows
        if (
            isinstance(rows, TableRows)
            and self.with_kept
            and (places := rows.places([column.name]))
        ):
            shown = self.released[:, places[0]]
            gap = truth - _described(column, shown)
            found += [gap, np.sign(gap), (codes != shown)[:, None]]
        return np.hstack(found)


def _described(column: Column, codes: np.ndarray) -> np.ndarray:
    """Ranks and common words; and a graded amount itself, since ranks would bend a shift."""
    coordinates = TableSpace([column]).coordinates(codes[:, None])
    if len(column.amounts) <= LEVELS:
        return coordinates
    return np.column_stack([coordinates, column.values(codes)])


def _bins(column: Column, codes: np.ndarray) -> np.ndarray:
    """So that a linear attacker without the file can follow a curve too."""
    levels = column.levels(LEVELS)[codes]
    return np.eye(levels.max() + 1, dtype=np.float32)[levels, : LEVELS * bool(len(column.amounts))]
