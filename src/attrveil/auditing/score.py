"""Accuracies and means on held-out rows, and ratios of them, with intervals that respect groups.

A Score carries each group's influence on its value (the delta method), so a ratio of two scores on
the same rows gets an interval that accounts for their correlation.
"""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
from scipy import special

from attrveil.auditing.problem import Problem
from attrveil.core.dataset import balancing_weights
from attrveil.core.records import Estimate


@dataclass(frozen=True, eq=False)
class Score:
    value: float
    influence: np.ndarray  # of each group
    extra_variance: float  # keeps a small cell with no mistakes from looking certain
    degrees_of_freedom: float

    @property
    def standard_error(self) -> float:
        return float(np.sqrt(self.influence @ self.influence + self.extra_variance))

    def estimate(self, least: float = -np.inf, most: float = np.inf, among: int = 1) -> Estimate:
        """The 95% interval, cut to the possible values. It holds for `among` scores at once."""
        quantile = special.stdtrit(self.degrees_of_freedom, 1 - 0.025 / among)
        reach = float(quantile) * self.standard_error
        return Estimate(self.value, max(least, self.value - reach), min(most, self.value + reach))

    def affine(self, scale: float, shift: float) -> "Score":
        return Score(
            self.value * scale + shift,
            self.influence * scale,
            self.extra_variance * scale**2,
            self.degrees_of_freedom,
        )

    def above(self, chance: float) -> "Score":
        """Rescaled so that chance is 0 and perfection is 1: the advantage."""
        return self.affine(1 / (1 - chance), -chance / (1 - chance))

    def over(self, other: "Score") -> "Score":
        ratio = self.value / other.value
        return Score(
            ratio,
            (self.influence - ratio * other.influence) / other.value,
            (self.extra_variance + ratio**2 * other.extra_variance) / other.value**2,
            min(self.degrees_of_freedom, other.degrees_of_freedom),
        )

    def at_least_as_uncertain_as(self, standard_error: float) -> "Score":
        missing = max(0.0, standard_error**2 - self.standard_error**2)
        return replace(self, extra_variance=self.extra_variance + missing)


def row_shares(cells: np.ndarray) -> np.ndarray:
    """Each row's share of a score in which every cell weighs the same."""
    return balancing_weights(cells) / len(cells)


def accuracy(correct: np.ndarray, cells: np.ndarray, groups: np.ndarray) -> Score:
    """The mean over cells of the share of rows that are correct. Groups are numbered from 0."""
    cells = np.unique(cells, return_inverse=True)[1]
    rows = np.bincount(cells)
    recall = np.bincount(cells, correct) / rows
    units = effective_groups(cells, groups)
    spare = np.maximum(units - 1, 1)
    residual = (correct - recall[cells]) * np.sqrt(units / spare)[cells]
    return Score(
        value=float(recall.mean()),
        influence=np.bincount(groups, residual * row_shares(cells)),
        extra_variance=float(np.sum(2 / (units + 2) ** 2) / len(rows) ** 2),
        degrees_of_freedom=float(np.sum(1 / units) ** 2 / np.sum(1 / (units**2 * spare))),
    )


def effective_groups(cells: np.ndarray, groups: np.ndarray) -> np.ndarray:
    """For each cell, how many equal-sized groups its rows are worth (Kish's formula)."""
    n_groups = int(groups.max()) + 1
    pairs, sizes = np.unique(cells * n_groups + groups, return_counts=True)
    return np.bincount(cells) ** 2 / np.maximum(np.bincount(pairs // n_groups, sizes**2), 1)


@dataclass(frozen=True, eq=False)
class HeldOut:
    problem: Problem
    rows: np.ndarray  # each has a label
    all_groups: np.ndarray | None

    @cached_property
    def labels(self) -> np.ndarray:
        return self.problem.labels[self.rows]

    @cached_property
    def cells(self) -> np.ndarray:
        return self.problem.cells[self.rows]

    @cached_property
    def groups(self) -> np.ndarray:
        if self.all_groups is None:
            return np.arange(len(self.rows))
        return np.unique(self.all_groups[self.rows], return_inverse=True)[1]

    def score(self, guesses: np.ndarray) -> Score:
        return accuracy(guesses == self.labels, self.cells, self.groups)


def observations(held_out: HeldOut, symbols: np.ndarray) -> np.ndarray:
    """What the attacker sees of each row: its symbol, and the given label. New symbols stay -1."""
    seen, given = symbols[held_out.rows], held_out.problem.given
    if given is None:
        return seen
    return np.where(seen < 0, -1, seen * given.n_classes + given.codes[held_out.rows])


def hindsight(held_out: HeldOut, symbols: np.ndarray) -> np.ndarray:
    """The best guesses from symbols, knowing the labels. A new symbol gives its row away."""
    seen = observations(held_out, symbols)
    mass = np.zeros((seen.max() + 2, held_out.problem.n_classes))
    np.add.at(mass, (seen, held_out.labels), row_shares(held_out.cells))
    return np.where(seen < 0, held_out.labels, mass.argmax(1)[seen])


def group_numbers(groups: np.ndarray | None, rows: np.ndarray) -> np.ndarray:
    """The groups of these rows, numbered from 0. Without groups, each row is its own."""
    return np.unique(rows if groups is None else groups[rows], return_inverse=True)[1]


def from_influence(value: float, influence: np.ndarray, groups: np.ndarray) -> Score:
    """`influence` is each row's first-order effect on the value."""
    sums = np.bincount(groups, influence)
    spare = max(len(sums) - 1, 1)
    return Score(float(value), sums * np.sqrt(len(sums) / spare), 0.0, spare)


def mean_of(values: np.ndarray, groups: np.ndarray) -> Score:
    mean = values.mean(dtype=np.float64)
    return from_influence(mean, (values - mean) / len(values), groups)


def explained(errors: np.ndarray, deviations: np.ndarray, groups: np.ndarray) -> Score:
    """R², from each row's squared error and its squared deviation from the mean."""
    return mean_of(errors, groups).over(mean_of(deviations, groups)).affine(-1, 1)
