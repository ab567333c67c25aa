"""The check of a pool against the real rows, which is made before any key is drawn.

A difference is a flaw only if it is far beyond sampling error, and also large enough to mislead.
The first alone would refuse every large table, and the second alone every small one.
"""

from collections.abc import Collection, Iterator
from itertools import combinations as pairs
from typing import NamedTuple

import numpy as np
import pandas as pd
from scipy import sparse

from attrveil.auditing.decision import Aspect, Flaw
from attrveil.core.records import Estimate
from attrveil.inputs.column_types import count_people
from attrveil.releasing.faithfulness.aspects import RARE_WORD, Observed, Side, Sides
from attrveil.releasing.faithfulness.detection import Detector

MOST_TOLD_APART = 0.8  # the AUC of real or fake, at the low end of its interval

_COMPARED_PEOPLE, _COMPARED_CELLS = 4_000, 1_500_000
_DETECTED_CELLS = 150_000  # people times columns
_STANDARD_ERRORS = 4.0
# In Cohen's h, by which 0.3 is 50% against 65%, 10% against 21%, or none against 2%.
_MISLEADING = 0.3
_MISLEADING_BY_ASPECT = {Aspect.BLANKS: 0.1, Aspect.RANGE: 0.2, Aspect.OWN_LEVELS: 0.4}
# Few analyses rest on these. They may be twice as far off, unless the real rows obey a rule.
_FINE_POINTS = (Aspect.ROUNDNESS, Aspect.CHANGES, Aspect.REPEATS, Aspect.STEPS, Aspect.GAPS)
_MISLEADING_TOTAL = 0.05  # of the sum of the amounts' sizes
_MOST_UNHEARD_OF = 0.03  # of the rows, whose pair of values the real table all but rules out
_QUANTILES = np.linspace(0, 1, 11)
_PAIRED_LEVELS, _MOST_PAIRED_COLUMNS = 40, 60
_LEAST_PEOPLE = 20
_LOST_PEOPLE, _FEW_VALUES = 12, 10
_OF_THE_CALENDAR = (Aspect.HOURS, Aspect.WEEKDAYS, Aspect.DAYS_OF_MONTH, Aspect.MONTHS)


class Found(NamedTuple):
    """A `Flaw`, with its columns by their places."""

    aspect: Aspect
    places: tuple[int, ...]
    real: float
    synthetic: float
    when: int | None = None


class PoolCheck(NamedTuple):
    flaws: tuple[Flaw, ...] = ()
    real_or_fake: Estimate | None = None  # measured only if no other flaw is found


def check_pool(
    real: Side,
    pool: Side,
    rng: np.random.Generator,
    approximate: Collection[str] = (),
    is_from_others: bool = False,
    n_judged: int | None = None,
) -> PoolCheck:
    """At most one flaw for each column. Those after the first `n_judged` are only context.

    A pool that `is_from_others` was learnt from another sample, whose error adds to the rest.
    """
    judged = {column.name for column in real.table.types[:n_judged]} - {*approximate}
    skipped = [j for j, column in enumerate(real.table.types) if column.name in approximate]
    if not judged or len(np.unique(real.people)) < _LEAST_PEOPLE:
        return PoolCheck()
    real, pool = (
        Side(side.table.without(skipped), side.people, side.units) for side in (real, pool)
    )
    turns, types = rng.permutation(max(real.people.max(), pool.people.max()) + 1), real.table.types

    def sample(n_people: int) -> Sides:
        cells = np.bincount(turns[real.people]).cumsum() * len(types)
        least = np.sort(turns[np.unique(real.people)])[_LEAST_PEOPLE - 1] + 1
        n_people = max(least, min(n_people, int(np.sum(cells <= _COMPARED_CELLS))))
        real_rows, pool_rows = (
            np.flatnonzero(turns[side.people] < n_people) for side in (real, pool)
        )
        return Sides.of(real.take(real_rows), pool.take(pool_rows))

    sides = sample(_COMPARED_PEOPLE)
    clear = _STANDARD_ERRORS * (1.25 if is_from_others else 1)
    found = [flaw for seen in sides.observed for flaw in _shares(sides, seen, clear)]
    found += [*_totals(sides, clear), *_lost_words(sides), *_combinations(sides, clear)]
    found = [flaw for flaw in found if any(types[j].name in judged for j in flaw.places)]
    told_apart = None
    if not found:  # for whatever the other checks have missed
        n_people = _DETECTED_CELLS // len(types)
        detector = Detector(sides if n_people >= _COMPARED_PEOPLE else sample(n_people))
        if (told_apart := detector.auc).low > MOST_TOLD_APART:
            found.append(
                Found(Aspect.ALL, tuple(detector.most_telling()[:2]), 0.5, told_apart.value)
            )
    by_column: dict[str, Flaw] = {}
    for aspect, places, before, after, when in found:
        names = sorted((types[j].name for j in places), key=lambda name: name not in judged)
        if names[0] in judged:
            by_column.setdefault(names[0], Flaw(aspect, tuple(names), before, after, when))
    return PoolCheck(tuple(by_column.values()), told_apart)


def _shares(sides: Sides, seen: Observed, clear: float) -> Iterator[Found]:
    """The share of each value, or, if they have an order, the share up to each decile."""
    rows = np.flatnonzero(np.isfinite(seen.values))
    values, is_fake = seen.values[rows], sides.is_fake[rows]
    if is_fake.all() or not is_fake.any():
        return
    if seen.is_ordered:
        cuts = np.unique(np.quantile(values[~is_fake], _QUANTILES[1:-1], method="lower"))
        marks = np.hstack([values[:, None] <= cuts, values[:, None] < cuts])
    else:
        marks = values[:, None] == np.unique(values)
    (before, after), errors = _means(marks, sides.people[rows], is_fake)
    effect = _effects(before, after, errors, clear)
    if seen.aspect in _FINE_POINTS:
        effect /= 1 + (np.minimum(before, 1 - before) > 0.01)
    if effect.max() > _MISLEADING_BY_ASPECT.get(seen.aspect, _MISLEADING):
        worst = np.flatnonzero(effect > 0.999 * effect.max())[-1]  # of yes and no, the yes
        when = int(np.unique(values)[worst]) if seen.aspect in _OF_THE_CALENDAR else None
        yield Found(seen.aspect, seen.places, float(before[worst]), float(after[worst]), when)


def misleading_shares(
    real: tuple[np.ndarray, np.ndarray], pool: tuple[np.ndarray, np.ndarray]
) -> tuple[float, float] | None:
    """Each side is a mark and a person for each row. Gives both shares, if they are a flaw."""
    if not (len(real[0]) and len(pool[0])):
        return None
    marks, people = (np.concatenate(parts) for parts in zip(real, pool, strict=True))
    is_fake = np.arange(len(marks)) >= len(real[0])
    (before, after), errors = _means(marks[:, None], people, is_fake)
    is_flaw = _effects(before, after, errors, _STANDARD_ERRORS)[0] > _MISLEADING
    return (float(before[0]), float(after[0])) if is_flaw else None


def _effects(before: np.ndarray, after: np.ndarray, errors: np.ndarray, clear: float) -> np.ndarray:
    """Cohen's h, or 0 where the difference is not `clear` standard errors."""
    effect = 2 * np.abs(np.arcsin(np.sqrt(before)) - np.arcsin(np.sqrt(after)))
    return effect * (np.abs(before - after) > clear * np.hypot(*errors))


def _means(
    values: np.ndarray, people: np.ndarray, is_fake: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Of each column, on each side, with standard errors that count people and not rows."""
    means, errors, ranges = [], [], np.ptp(np.ascontiguousarray(values.T, dtype=float), axis=1)
    for rows in (np.flatnonzero(~is_fake), np.flatnonzero(is_fake)):
        own = np.unique(people[rows], return_inverse=True)[1]
        by_person = sparse.csr_array((np.ones(len(rows)), (own, np.arange(len(rows)))))
        sums, sizes = by_person @ values[rows], np.bincount(own)
        means.append(sums.sum(0) / len(rows))
        scatter = np.linalg.norm(sums - np.outer(sizes, means[-1]), axis=0) / len(rows)
        # People who all agree do not settle a mean more closely than one more person would move it.
        errors.append(np.hypot(scatter, ranges / (len(sizes) + 1)))
    return np.array(means), np.array(errors)


def _totals(sides: Sides, clear: float) -> Iterator[Found]:
    for j in (j for j in sides.amounts if sides.table.types[j].kind == "number"):
        amounts = np.nan_to_num(sides.capped(j))
        means, errors = _means(amounts[:, None], sides.people, sides.is_fake)
        (before, after), size = means[:, 0], np.abs(amounts[~sides.is_fake]).mean()
        if abs(after - before) > max(clear * np.hypot(*errors)[0], _MISLEADING_TOTAL * size):
            yield Found(Aspect.TOTAL, (j,), float(before), float(after))


def _lost_words(sides: Sides) -> Iterator[Found]:
    """A rare event, such as a death, matters however small its share is."""
    real = ~sides.is_fake
    for j, words in enumerate(sides.words):
        if j in sides.amounts and len(np.unique(sides.amounts[j][real])) <= _FEW_VALUES:
            words = np.where(words == 0, words.max() + 1 + pd.factorize(sides.amounts[j])[0], words)
        holders = count_people(words[real], sides.people[real], words.max() + 1)
        holders[words[~real]] = 0
        holders[RARE_WORD : RARE_WORD + 1] = 0  # among amounts, rare words give way to amounts
        # By chance, all of k people fall on one side once in 2 ** k times.
        if holders.max() > _LOST_PEOPLE + np.log2(len(np.unique(words))):
            yield Found(Aspect.WORDS, (j,), float(np.mean(words[real] == holders.argmax())), 0.0)


def _combinations(sides: Sides, clear: float) -> Iterator[Found]:
    """Pairs of values that the real rows lack, such as a town and a latitude far from it.

    By Good and Turing, a fresh sample would have about as many as only one real person has.
    """
    units, real = sides.units, ~sides.is_fake
    places = range(len(sides.table.types))[:_MOST_PAIRED_COLUMNS]
    levels: list[tuple[tuple[int, ...], np.ndarray]] = [((j,), _levels(sides, j)) for j in places]
    if not units.are_single_rows:
        levels.append(((), (units.positions == units.sizes[units.people] - 1).astype(np.int64)))
    for (first, a), (second, b) in pairs(levels, 2):
        cells = a * (b.max() + 1) + b
        holders = count_people(cells[real], sides.people[real], cells.max() + 1)
        unheard_of = holders[cells] == real  # in a real row, by anyone else
        before, after = unheard_of[real].mean(), unheard_of[~real].mean()
        # What only a last row can hold, such as a death, is seldom common.
        if after - 2 * before > (_MOST_UNHEARD_OF if second else 0):
            errors = _means(unheard_of[:, None], sides.people, sides.is_fake)[1]
            if after - 2 * before > clear * np.hypot(*errors)[0]:
                aspect = Aspect.COMBINATIONS if second else Aspect.LAST_ROWS
                yield Found(aspect, (*second, *first), float(before), float(after))


def _levels(sides: Sides, j: int) -> np.ndarray:
    words = sides.words[j].clip(max=_PAIRED_LEVELS)
    if j not in sides.amounts:
        return words
    amounts = sides.amounts[j]
    cuts = np.unique(np.nanquantile(amounts[~sides.is_fake], _QUANTILES[1:-1], method="lower"))
    return np.where(words == 0, words.max() + 1 + np.searchsorted(cuts, amounts), words)
