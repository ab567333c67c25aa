"""What the rows of a table obey, so that generated rows can be made to obey it too."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from itertools import combinations

import numpy as np
import pandas as pd

from attrveil.core.limits import MIN_PEOPLE
from attrveil.inputs.column_types import DAY, count_people, one_row_each
from attrveil.releasing.columns import Cells, Column
from attrveil.releasing.marginal import Grid

SURPRISE = 8  # breaches that chance would give, before their absence counts as a rule
_TYPOS = 0.01  # the share of breaches that does not cancel a rule
_SAMPLE_CELLS = 2_000_000
_FORMULA_ROWS = 2_000
_DIGITS = (1, 2, 3, 4, 5, 15)  # of a formula's factors; the fewest that serve are taken
_MOST_MULTIPLIED = 12  # columns; with more, sums of their products are not searched

Amounts = Mapping[int, np.ndarray] | np.ndarray  # the values of each column, by its place
Key = Callable[[Cells], np.ndarray]
Term = tuple[float, dict[int, float]]  # a factor, and the power of each column


@dataclass(frozen=True, eq=False)
class Formula:
    """An amount that is a sum of products of other amounts."""

    target: int
    terms: tuple[Term, ...]

    @property
    def inputs(self) -> list[int]:
        return sorted({j for _, powers in self.terms for j in powers})

    def __call__(self, amounts: Amounts) -> np.ndarray:
        """Not finite where an input is blank."""
        with np.errstate(all="ignore"):
            return np.asarray(sum(factor * _product(amounts, of) for factor, of in self.terms))


@dataclass(frozen=True, eq=False)
class Dependence:
    """One column settles another: a town its country, an age its band, a date its weekday."""

    source: int
    target: int
    key: Key  # what matters about the source's cell, from 0; or -1
    codes: np.ndarray  # the target's code for each key; -1 for the keys of few people

    def __call__(self, source: Cells) -> np.ndarray:
        keys = self.key(source)
        return np.append(self.codes, -1)[np.where(keys < len(self.codes), keys, -1)]


@dataclass(frozen=True, eq=False)
class Rules:
    formulas: list[Formula]
    dependences: list[Dependence]
    orders: list[tuple[int, int]]  # the first amount is never above the second
    offsets: list[tuple[int, int]]  # the second is the first plus a gap that is small beside both
    precedes: np.ndarray  # whether one column must be drawn before another


def find_rules(
    columns: Sequence[Column], known: Sequence[int], people: np.ndarray, rng: np.random.Generator
) -> Rules:
    """No `known` column is computed from others."""
    rows = rng.permutation(len(people))[: _SAMPLE_CELLS // len(columns)]
    amounts = np.array([each.cells(each.codes[rows]).amounts for each in columns])
    precedes = np.eye(len(columns), dtype=bool)
    free = [j for j in range(len(columns)) if j not in known]
    precedes[np.ix_(np.array(known, dtype=int), np.array(free, dtype=int))] = True
    few = amounts[:, :_FORMULA_ROWS]
    formulas = _formulas(columns, few, people[rows[:_FORMULA_ROWS]], free, precedes)
    orders = _orders(amounts, len(np.unique(people[rows])) / len(rows))
    uncomputed = [j for j in free if j not in [each.target for each in formulas]]
    offsets = _offsets(columns, few, uncomputed, orders, precedes)
    codes = np.column_stack([each.codes[rows] for each in columns])
    dependences = [
        each for j in range(len(columns)) for each in _settled(columns, j, people, rows, codes)
    ]
    for each in dependences:
        if each.target in free:
            _put_before(precedes, [each.source], each.target)
    return Rules(formulas, dependences, orders, offsets, precedes)


def dependence(
    columns: Sequence[Column],
    source: int,
    target: int,
    key: Key,
    people: np.ndarray,
    least: int = MIN_PEOPLE,
    rows: np.ndarray | None = None,
) -> Dependence:
    """Each key that `least` people of these rows have is given their usual code."""
    keys, width = key(columns[source].cells(columns[source].codes)), columns[target].n_codes
    rows = np.flatnonzero(keys >= 0) if rows is None else rows[keys[rows] >= 0]
    pairs = keys[rows].astype(np.int64) * width + columns[target].codes[rows]
    pairs, places = np.unique(pairs, return_inverse=True)
    holders = count_people(places, people[rows])
    usual_last = pairs[np.argsort(holders, kind="stable")][np.sort(holders) >= least]
    codes = np.full(keys.max() + 1, -1)
    codes[usual_last // width] = usual_last % width
    return Dependence(source, target, key, codes)


def _put_before(precedes: np.ndarray, sources: Sequence[int], target: int) -> bool:
    """Unless one of them must already come after the target."""
    if precedes[target, sources].any():
        return False
    precedes[np.ix_(precedes[:, sources].any(1), precedes[target])] = True
    return True


def _settled(
    columns: Sequence[Column], source: int, people: np.ndarray, rows: np.ndarray, codes: np.ndarray
) -> Iterator[Dependence]:
    """People who agree on the source agree on the target, far beyond chance.

    `codes` are those of the sampled `rows`.
    """
    column = columns[source]
    by_chance = (codes[1:] != codes[:-1]).mean(0)  # the rows are in random order
    by_chance[source], cells = 0, column.cells(codes[:, source])

    def neighbours(keys: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Of rows in the order of their keys: whether the keys differ, and which columns do."""
        chosen = one_row_each(keys, people[rows])
        chosen = chosen[keys[chosen] >= 0]
        chosen = chosen[np.argsort(keys[chosen], kind="stable")]
        return np.diff(keys[chosen]) > 0, codes[chosen[1:]] != codes[chosen[:-1]]

    if len(column.amounts) > 2:  # even a new amount settles a column that changes in few steps
        differ = neighbours(np.where(cells.words < 0, codes[:, source], -1))[1]
        changes, expected = differ.sum(0), by_chance * len(differ)
        few = changes < np.minimum([each.n_codes for each in columns], expected / SURPRISE)
        for target in np.flatnonzero(few & (changes > 0) & (expected >= 2 * SURPRISE)).tolist():
            of_code = np.empty(column.n_codes, dtype=np.int64)
            of_code[column.codes] = columns[target].codes
            last = np.flatnonzero(np.diff(of_code[: len(column.amounts)]))
            edges = column.amounts[last] / 2 + column.amounts[last + 1] / 2
            yield dependence(columns, source, target, partial(_stretch, edges), people)
    # These come last, because they are surer than a step's edge and so must overrule it.
    keys: list[Key] = [column.encode]
    keys += [_weekday, _month_of_year, _month, _year] * (column.kind == "date")
    for key in keys:
        new_key, differ = neighbours(key(cells))
        expected = by_chance * np.sum(~new_key)
        holds = (expected >= 2 * SURPRISE) & (differ[~new_key].sum(0) <= _TYPOS * expected)
        for target in np.flatnonzero(holds).tolist():
            yield dependence(columns, source, target, key, people)


def _stretch(edges: np.ndarray, cells: Cells) -> np.ndarray:
    return np.where(cells.words < 0, np.searchsorted(edges, cells.amounts), -1)


def _weekday(cells: Cells) -> np.ndarray:
    return np.where(cells.words < 0, cells.amounts // DAY % 7, -1).astype(np.int64)


def _month(cells: Cells) -> np.ndarray:
    """Counted from the year 0."""
    days = (np.nan_to_num(cells.amounts) // DAY).astype("datetime64[D]")
    return np.where(cells.words < 0, days.astype("datetime64[M]").astype(np.int64) + 1970 * 12, -1)


def _month_of_year(cells: Cells) -> np.ndarray:
    return np.where(cells.words < 0, _month(cells) % 12, -1)


def _year(cells: Cells) -> np.ndarray:
    return _month(cells) // 12


def _orders(amounts: np.ndarray, people_a_row: float) -> list[tuple[int, int]]:
    """Such as a start and an end: hardly ever reversed within a row, but often across two."""
    graded = np.flatnonzero(np.isfinite(amounts).any(1))
    own, others, found = amounts[graded], np.roll(amounts[graded], 1, axis=1), []
    for first, each in zip(graded, own, strict=True):
        across = (each > others).sum(1)
        holds = ((each > own).sum(1) <= _TYPOS * across) & (across * people_a_row >= 2 * SURPRISE)
        found += [(int(first), int(second)) for second in graded[holds] if second != first]
    return found


def _offsets(
    columns: Sequence[Column],
    amounts: np.ndarray,
    targets: list[int],
    orders: list[tuple[int, int]],
    precedes: np.ndarray,
) -> list[tuple[int, int]]:
    """Drawn as its start plus a gap, an end keeps the length of a stay, however short."""
    graded = [j for j, each in enumerate(columns) if len(each.amounts) > 20]
    ranks = pd.DataFrame(amounts[graded].T).rank().corr(min_periods=20).to_numpy()
    found = []
    for target in (j for j in reversed(graded) if j in targets):
        related = np.nan_to_num(ranks[graded.index(target)])
        for source in (graded[at] for at in np.argsort(-related)[:4] if related[at] > 0.7):
            ordered = (source, target) in orders or (target, source) in orders
            most = 1.0 if ordered and columns[target].kind != "number" else 0.25
            gap, own = (np.nanstd(amounts[target] - each) for each in (amounts[source], 0))
            alike = columns[source].kind == columns[target].kind and gap < most * own
            if alike and _put_before(precedes, [source], target):
                found.append((source, target))
                break
    return found


def _formulas(
    columns: Sequence[Column],
    amounts: np.ndarray,
    people: np.ndarray,
    free: list[int],
    precedes: np.ndarray,
) -> list[Formula]:
    filled = np.isfinite(amounts).mean(1)
    usable = [j for j in np.argsort(-filled, kind="stable") if filled[j] > 0.3]
    usable = [int(j) for j in usable if np.nanstd(amounts[j]) > 0]
    complete = np.logical_and.accumulate(np.isfinite(amounts[usable])).sum(1)
    usable = sorted(usable[: np.sum(complete > 3 * np.arange(len(usable)) + 20)])
    if len(usable) < 2:
        return []
    rows = np.isfinite(amounts[usable]).all(0)
    amounts, most_terms = amounts[:, rows], (len(np.unique(people[rows])) - 10) // 3
    numbers = [j for j in usable if columns[j].kind == "number"]
    positive = [j for j in numbers if np.mean(amounts[j] > 0) > 0.7]
    grids = {j: Grid.of(columns[j].amounts) for j in usable}
    suspects = usable
    if len(usable) > _MOST_MULTIPLIED:
        logs = np.log(amounts[positive][:, (amounts[positive] > 0).all(0)])
        suspects = sorted({*_collinear(amounts[usable], usable), *_collinear(logs, positive)})

    def search(target: int) -> Formula | None:
        def others(among: list[int]) -> list[int]:
            return [j for j in among if not precedes[target, j]]

        singles = [{j: 1.0} for j in others(usable)]
        pairs = [dict.fromkeys(each, 1.0) for each in combinations(others(numbers), 2)]
        attempts = [partial(_sums, singles), partial(_products, others(positive))]
        attempts += [partial(_sums, singles + pairs)] * (len(numbers) <= _MOST_MULTIPLIED)
        for attempt in attempts:
            found = _best(attempt(amounts, target), amounts, grids[target])
            if found and 0 < len(found.inputs) <= most_terms:
                return found
        return None

    def preference(formula: Formula) -> tuple[float, ...]:
        """A total is computed from its parts. A part, computed back, would fall off its grid."""
        negative = sum(f < 0 or min(of.values()) < 0 for f, of in formula.terms if of)
        return negative, grids[formula.target].step, -amounts[formula.target].std()

    candidates, formulas = filter(None, (search(j) for j in suspects if j in free)), []
    for each in sorted(candidates, key=preference):
        found = search(each.target) if precedes[each.target, each.inputs].any() else each
        if found and _put_before(precedes, found.inputs, found.target):
            formulas.append(found)
    return formulas


def _collinear(values: np.ndarray, names: list[int]) -> list[int]:
    """Those that the others all but explain."""
    if min(values.shape) < 2:
        return []
    centred = values - values.mean(1, keepdims=True)
    centred /= np.linalg.norm(centred, axis=1, keepdims=True).clip(1e-300)
    inflation = np.linalg.inv(centred @ centred.T + 1e-9 * np.eye(len(names))).diagonal()
    return [name for name, each in zip(names, inflation, strict=True) if each > 100]


def _product(amounts: Amounts, powers: dict[int, float]) -> np.ndarray:
    return np.asarray(np.prod([amounts[j] ** power for j, power in powers.items()], axis=0))


def _slopes(x: np.ndarray, y: np.ndarray) -> np.ndarray:
    """Least squares, refitted without the rows that fit worst and the inputs that do nothing."""
    rows, used = np.arange(len(y)), np.flatnonzero(x.std(1) > 0)
    slopes = np.zeros(len(x))
    for _ in range(3):
        inputs = x[np.ix_(used, rows)] - x[np.ix_(used, rows)].mean(1, keepdims=True)
        scale, centred = inputs.std(1).clip(1e-300), y[rows] - y[rows].mean()
        inputs /= scale[:, None]
        fitted = np.linalg.lstsq(inputs @ inputs.T, inputs @ centred, rcond=1e-12)[0]
        errors = np.abs(centred - fitted @ inputs)
        if errors.mean() > 0.15 * centred.std():
            return np.zeros(len(x))
        slopes[:], slopes[used] = 0, fitted / scale
        used = used[np.abs(fitted) > max(errors.mean() / 2, 1e-7 * centred.std())]
        rows = rows[errors <= max(8 * errors.mean(), 1e-6 * centred.std())]
    return slopes


def _sums(parts: list[dict[int, float]], amounts: np.ndarray, target: int) -> Iterator[Formula]:
    """With ever more digits in the factors."""
    if not parts or len(parts) > amounts.shape[1] / 2:
        return
    x = np.array([_product(amounts, each) for each in parts])
    slopes = _slopes(x, amounts[target])
    used = np.flatnonzero(slopes)
    for digits in _DIGITS if len(used) else ():
        factors = [_rounded(each, digits) for each in slopes[used]]
        rest = float(np.median(amounts[target] - factors @ x[used]))
        terms = [(factor, parts[at]) for factor, at in zip(factors, used, strict=True)]
        for constant in (0.0, _rounded(rest, 1), _rounded(rest, 3), rest):
            yield Formula(target, (*terms, (constant, {})))


def _products(inputs: list[int], amounts: np.ndarray, target: int) -> Iterator[Formula]:
    amounts = amounts[:, (amounts[[*inputs, target]] > 0).all(0)]
    if not inputs or amounts.shape[1] < 3 * len(inputs) + 20:
        return
    exponents = np.round(2 * _slopes(np.log(amounts[inputs]), np.log(amounts[target]))) / 2
    powers = {j: float(power) for j, power in zip(inputs, exponents, strict=True) if power}
    factor = float(np.median(amounts[target] / _product(amounts, powers)))
    for digits in _DIGITS if powers else ():
        yield Formula(target, ((_rounded(factor, digits), powers),))


def _best(formulas: Iterator[Formula], amounts: np.ndarray, grid: Grid) -> Formula | None:
    """The first of those that give most rows exactly, if it holds up to rounding."""
    best, most, errors = None, -1.0, amounts[0]
    for formula in formulas:
        truth = amounts[formula.target]
        misses = (np.abs(formula(amounts) - truth) - 1e-6 * truth.std()) / grid.step
        if (exact := np.mean(misses <= 0.501)) > most:
            best, most, errors = formula, exact, misses
    if best is None:
        return None
    truth = amounts[best.target]
    # Where a step is much of the spread, as in a dummy, being near is no evidence.
    holds = errors <= (1.001 if truth.std() > 5 * grid.step else 1e-3)
    unusual = truth != np.median(truth)
    enough = unusual.sum() >= MIN_PEOPLE and holds[unusual].mean() >= 1 - 2 * _TYPOS
    return best if enough and holds.mean() >= 1 - _TYPOS else None


def _rounded(number: float, digits: int) -> float:
    return float(f"{number:.{digits}g}")
