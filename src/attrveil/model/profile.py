"""How often the training rows met each of some simple conditions, to compare new rows with.

A column's conditions are: blank; unseen; then, for an amount, below each edge of a fixed grid of
standardised values, or for categories, each category; then the opposite of each of those.
"""

import math
from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from attrveil.core.attribute import MISSING
from attrveil.core.limits import MIN_PEOPLE
from attrveil.core.stage import State
from attrveil.features.base import Batch, Featuriser
from attrveil.features.pixels import Pixels
from attrveil.features.table import TableEncoder
from attrveil.features.table_columns import UNSEEN, CategoryColumn
from attrveil.features.table_fitting import MAX_CATEGORIES

BLANK, NOT_SEEN, FIRST_VALUE = range(3)  # a column's first conditions

# Fine near the centre, where the bulk of a skewed column lies, and reaching 20 deviations.
_UNIT, _STEPS, _REACH = 0.2, 3, 16
EDGES = _UNIT * np.sinh(np.arange(-_REACH, _REACH + 1) / _STEPS)
_MOST_VALUES = 500_000  # of one batch of arrays; a spread of that many tells enough
_FEWEST_ROWS = 256
_STEPS_OF_A_ROW = 16


@dataclass(frozen=True, eq=False)
class Counts:
    """The rows that meet each condition, of all the columns in turn."""

    rows: int
    meeting: np.ndarray

    def __add__(self, other: "Counts") -> "Counts":
        return Counts(self.rows + other.rows, self.meeting + other.meeting)


def count(featuriser: Featuriser, batch: Batch) -> Counts:
    if not isinstance(featuriser, TableEncoder):
        return _count_array(batch.features, isinstance(featuriser, Pixels))
    columns = [
        _count_categories(cells, len(part.categories))
        if isinstance(part, CategoryColumn)
        else _count_amounts(cells)
        for part, cells in zip(featuriser.parts, batch.cells, strict=True)
    ]
    return Counts(len(batch.features), np.concatenate(columns))


def sizes(featuriser: Featuriser) -> list[int]:
    """Each column's number of conditions. An array's columns are its features or channels."""
    if not isinstance(featuriser, TableEncoder):
        return [FIRST_VALUE + 2 * len(EDGES)] * featuriser.row_shape[0]
    return [
        FIRST_VALUE + 2 * len(part.categories if isinstance(part, CategoryColumn) else EDGES)
        for part in featuriser.parts
    ]


def _count_categories(cells: np.ndarray, n_categories: int) -> np.ndarray:
    each = np.bincount(cells[cells >= 0], minlength=n_categories)
    return np.r_[np.sum(cells == MISSING), np.sum(cells == UNSEEN), each, each.sum() - each]


def _count_amounts(cells: np.ndarray) -> np.ndarray:
    present = cells[~np.isnan(cells)]
    return np.r_[len(cells) - len(present), 0, _either_side(present[:, None, None])[0]]


def _count_array(x: np.ndarray, are_pixels: bool) -> Counts:
    """A row counts by the share of its steps or pixels that meet the condition."""
    x = x.reshape(*x.shape[:2], math.prod(x.shape[2:]))
    x = x[:, :, np.linspace(0, x.shape[2] - 1, min(x.shape[2], _STEPS_OF_A_ROW), dtype=int)]
    x = x[:: 1 + len(x) // max(_FEWEST_ROWS, _MOST_VALUES // math.prod(x.shape[1:]))]
    sides = _either_side(x / np.float32(64) - 2 if are_pixels else x) / x.shape[2]
    return Counts(len(x), np.pad(sides, ((0, 0), (FIRST_VALUE, 0))).ravel())


def _either_side(z: np.ndarray) -> np.ndarray:
    """From rows x columns x steps, each column's values below each edge, and then the others."""
    width, n_bins = z.shape[1], len(EDGES) + 1
    steps = np.floor(np.arcsinh(z.astype(np.float32) / np.float32(_UNIT)) * _STEPS)
    bins = (steps.astype(np.intp) + _REACH + 1).clip(0, n_bins - 1)
    bins += n_bins * np.arange(width)[:, None]
    below = np.bincount(bins.ravel(), minlength=width * n_bins).reshape(width, -1).cumsum(1)
    return np.hstack([below[:, :-1], below[:, -1:] - below[:, :-1]])


@dataclass(frozen=True, eq=False)
class Profile:
    ceilings: np.ndarray  # no larger share of the training rows met each condition
    rows: int
    rows_per_person: float  # for the person of a typical row; such rows tell as much as one

    @classmethod
    def of(cls, featuriser: Featuriser, training: Batch, groups: np.ndarray | None) -> "Profile":
        """Counts are rounded up, to five people's rows, so that they tell nothing of one."""
        counts = count(featuriser, training)
        shared = 1.0
        if groups is not None:
            group_sizes = np.unique(groups, return_counts=True)[1]
            shared += (np.square(group_sizes).sum() / len(groups) - 1) * counts.rows / len(groups)
        step = MIN_PEOPLE * shared
        ceilings = (counts.meeting // step + 1) * step
        # That no cell was blank, or unseen, is no fact about a person.
        first = np.cumsum([0, *sizes(featuriser)[:-1]])
        unreadable = np.r_[first + BLANK, first + NOT_SEEN]
        ceilings[unreadable[counts.meeting[unreadable] == 0]] = 0
        return cls(np.minimum(ceilings / counts.rows, 1).astype(np.float32), counts.rows, shared)

    @classmethod
    def implied_by(cls, featuriser: Featuriser) -> "Profile":
        """What a model of format 1, which has no profile, still shows of its training rows."""
        return cls(np.concatenate(list(_implied_ceilings(featuriser))), 5_000, 1.0)

    def state(self) -> State:
        config = {"rows": self.rows, "rows_per_person": round(self.rows_per_person, 1)}
        return State("profile", config, {"ceilings": self.ceilings})

    @classmethod
    def from_state(cls, state: State) -> "Profile":
        return cls(state.tensors["ceilings"], **state.config)


def _implied_ceilings(featuriser: Featuriser) -> Iterator[np.ndarray]:
    # Cantelli's inequality, and the 1% of wild values that the moments may have left out.
    below = np.where(EDGES < 0, np.minimum(1 / (1 + EDGES**2) + 0.01, 1), 1)
    tails = np.r_[below, below[::-1]]
    if not isinstance(featuriser, TableEncoder):
        known = np.ones_like(tails) if isinstance(featuriser, Pixels) else tails
        yield np.tile(np.r_[0, 0, known], featuriser.row_shape[0])
        return
    for part in featuriser.parts:
        blank = 0.99 if part.missing_indicator else 0
        if isinstance(part, CategoryColumn):
            # Half its cells had to be in common categories, but it may have had too many of those.
            unseen = 0.5 if len(part.categories) < MAX_CATEGORIES else 0.99
            yield np.r_[blank, unseen, np.ones(2 * len(part.categories))]
        else:
            yield np.r_[blank, 0, tails]
