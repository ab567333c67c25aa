"""The analyses that a recipient would run, on the real rows and on the release.

None describes fewer than thirty people.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import combinations

import numpy as np
from scipy import linalg, sparse

from attrveil.core.table import Table
from attrveil.inputs.column_types import count_people
from attrveil.inputs.dates import DAY
from attrveil.releasing.population.columns import Column

_LEAST_PEOPLE, _LEAST_SHARE = 30, 0.02
_MOST_COLUMNS, _MOST_WORDS, _PEOPLE_A_TERM = 30, 12, 15
_LISTED = 8
_Z = 1.96


@dataclass(frozen=True)
class Analysis:
    what: str
    before: float
    after: float
    moved: float  # in standard errors of `before`
    is_date: bool = False  # if so, the figures are days from 1970


@dataclass(frozen=True)
class Analyses:
    """Means by group, correlations, and the slopes of one linear regression."""

    count: int
    within_three_errors: float  # the share of them
    moved_most: tuple[Analysis, ...]
    regressed: str | None
    overlap: float | None  # of the slopes' 95% intervals, on average (Karr et al., 2006)


@dataclass(frozen=True, eq=False)
class _Variable:
    """An amount, or the indicator of a word. It has a line for each side, with NaN where blank."""

    place: int
    name: str
    values: np.ndarray
    is_word: bool
    is_usual: bool = False  # whether it is its column's commonest word
    unit: str = ""  # where the column has none of its own

    @property
    def with_unit(self) -> str:
        return f"'{self.name}'" + f" (in {self.unit})" * bool(self.unit)


def compare_analyses(
    columns: Sequence[Column],
    real: Table,
    released: Table,
    people: np.ndarray,
    kept: Sequence[int],
    unshown: Sequence[int] = (),
) -> Analyses | None:
    """Row i of `released` stands for row i of `real`. The kept columns come first."""
    people = np.unique(people, return_inverse=True)[1]
    by_person = sparse.csr_array((np.ones(len(people)), (people, np.arange(len(people)))))
    places = [j for j in reversed(range(len(columns))) if j not in unshown]
    places = list(dict.fromkeys([*kept, *places]))[:_MOST_COLUMNS]
    variables = [
        variable for j in places for variable in _variables(columns[j], j, real, released, people)
    ]
    if len({variable.place for variable in variables}) < 2:
        return None
    first = [variable for variable in variables if variable.place == variables[0].place]
    outcome = next((variable for variable in first if not variable.is_usual), first[0])
    amounts = [variable for variable in variables if not variable.is_word]
    slopes = _slopes(outcome, variables, by_person)
    found = [slope for slope, _ in slopes]
    for group in (variable for variable in variables if variable.is_word):
        others = (
            other for other in dict.fromkeys([outcome, *amounts]) if other.place != group.place
        )
        found += filter(None, (_mean(other, group, by_person) for other in others))
    found += filter(None, (_correlation(*pair, by_person) for pair in combinations(amounts, 2)))
    if not found:
        return None
    return Analyses(
        len(found),
        float(np.mean([analysis.moved <= 3 for analysis in found])),
        tuple(sorted(found, key=lambda analysis: -analysis.moved)[:_LISTED]),
        outcome.name if slopes else None,
        float(np.mean([overlap for _, overlap in slopes])) if slopes else None,
    )


def _variables(
    column: Column, j: int, real: Table, released: Table, people: np.ndarray
) -> Iterator[_Variable]:
    if len(column.amounts):
        values = np.array([real.amounts[:, j], released.amounts[:, j]])
        if np.isfinite(values).sum(1).min() >= _LEAST_PEOPLE and np.nanstd(values, axis=1).all():
            unit = {"date": "days", "time": "seconds"}.get(column.kind, "")
            yield _Variable(
                j, column.name, values / (DAY if unit == "days" else 1), False, unit=unit
            )
        return
    words = np.array([real.words[:, j], released.words[:, j]])
    holders = count_people(words[0], people, len(column.words)) * ~column.blanks()
    is_blank = np.append(column.blanks(), False)[words]
    for rank, word in enumerate(np.argsort(-holders, kind="stable")[:_MOST_WORDS]):
        others = np.sum(holders) - holders[word]
        if min(holders[word], others) >= max(_LEAST_PEOPLE, _LEAST_SHARE * people.max()):
            values = np.where(is_blank, np.nan, words == word)
            yield _Variable(j, f"{column.name} is {column.words[word]}", values, True, rank == 0)


def _error(influence: np.ndarray, by_person: sparse.csr_array) -> np.ndarray:
    """The standard error, from each row's part in an estimate."""
    return np.linalg.norm(by_person @ influence, axis=0)


def _mean(of: _Variable, group: _Variable, by_person: sparse.csr_array) -> Analysis | None:
    inside = (group.values == 1) & np.isfinite(of.values)
    if np.count_nonzero(by_person @ inside[0]) < _LEAST_PEOPLE or not inside[1].any():
        return None
    before, after = (float(of.values[side, inside[side]].mean()) for side in (0, 1))
    error = _error(np.where(inside[0], of.values[0] - before, 0) / inside[0].sum(), by_person)
    # A group in which hardly anyone differs is not known any more surely than by one such person.
    error = np.hypot(error, np.nanstd(of.values[0]) / np.sqrt(inside[0].sum()) / 4)
    what = f"the share for whom {of.name}" if of.is_word else f"the mean of '{of.name}'"
    what += ", in seconds," * (of.unit == "seconds")
    moved = float(abs(after - before) / error)
    return Analysis(f"{what} where {group.name}", before, after, moved, of.unit == "days")


def _correlation(a: _Variable, b: _Variable, by_person: sparse.csr_array) -> Analysis | None:
    inside = np.isfinite(a.values + b.values)
    if np.count_nonzero(by_person @ inside[0]) < _LEAST_PEOPLE or inside[1].sum() < 2:
        return None
    x, y = (_standardised(np.where(inside, variable.values, np.nan)) for variable in (a, b))
    before, after = (x * y).sum(1) / inside.sum(1)
    influence = (x[0] * y[0] - before * (x[0] ** 2 + y[0] ** 2) / 2) / inside[0].sum()
    moved = abs(after - before) / max(float(_error(influence, by_person)), 1e-3)
    return Analysis(f"the correlation of '{b.name}' and '{a.name}'", before, after, float(moved))


def _standardised(values: np.ndarray) -> np.ndarray:
    centred = values - np.nanmean(values, axis=-1, keepdims=True)
    return np.nan_to_num(centred / np.nanstd(values, axis=-1, keepdims=True).clip(1e-300))


def _slopes(
    outcome: _Variable, variables: list[_Variable], by_person: sparse.csr_array
) -> list[tuple[Analysis, float]]:
    """Each with the overlap of its two intervals. A blank input counts as the mean."""
    inputs = [
        variable
        for variable in variables
        if variable.place != outcome.place and not variable.is_usual
    ]
    rows = np.isfinite(outcome.values).all(0)
    if not inputs or not (most := np.count_nonzero(by_person @ rows) // _PEOPLE_A_TERM):
        return []
    values, y = np.array([variable.values for variable in inputs]), outcome.values[:, rows]
    centres, scales = np.nanmean(values[:, 0], axis=1), np.nanstd(values[:, 0], axis=1)
    x = np.nan_to_num((values.transpose(1, 2, 0)[:, rows] - centres) / scales)
    x, y = x - x.mean(1, keepdims=True), y - y.mean(1, keepdims=True)
    # The most closely related first; one that those before it all but settle is left out.
    order = np.argsort(-np.abs(y[0] @ x[0]), kind="stable")[:most]
    left = np.abs(linalg.qr(x[0][:, order], mode="r")[0].diagonal()) / np.sqrt(rows.sum())
    used, ends = order[left > 0.05], []
    for side in (0, 1):
        solution = np.linalg.pinv(x[side][:, used])
        slopes = solution @ y[side]
        errors = y[side] - x[side][:, used] @ slopes
        errors = _error(solution.T * errors[:, None], by_person[:, np.flatnonzero(rows)])
        ends.append((slopes, errors.clip(y[0].std() / np.sqrt(rows.sum()) / 30 + 1e-300)))
    (before, error), (after, other) = ends
    shared = np.minimum(before + _Z * error, after + _Z * other)
    shared -= np.maximum(before - _Z * error, after - _Z * other)
    overlaps, moved = (shared / error + shared / other) / (4 * _Z), np.abs(after - before) / error
    return [
        (
            Analysis(
                f"the slope of {outcome.with_unit} on {inputs[j].with_unit} in a regression",
                float(before[at] / scales[j]),
                float(after[at] / scales[j]),
                float(moved[at]),
            ),
            float(overlaps[at]),
        )
        for at, j in enumerate(used)
    ]
