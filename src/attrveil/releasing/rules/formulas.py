"""Amounts that follow from others by a formula."""

from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from itertools import combinations, islice, permutations

import numpy as np

from attrveil.core.limits import MIN_PEOPLE
from attrveil.releasing.population.columns import Column
from attrveil.releasing.population.grid import AmountGrid
from attrveil.releasing.rules.expressions import (
    CALENDAR_PARTS,
    Comparison,
    Expression,
    amount_of,
    number,
    polynomial,
)

SURPRISE = 8  # breaches that chance would give, before their absence counts as a rule
TYPOS = 0.01  # the share of breaches that does not cancel a rule
GRADED = 20  # distinct amounts; a column with more is a measure, and not a short scale
_DIGITS = (1, 2, 3, 4, 5, 15)  # of a formula's factors; the fewest that serve are taken
_MOST_MULTIPLIED = 12  # columns; with more, sums of their products are not searched
_MONTH = 365.25 / 12
_MOST_DATES, _MOST_SUBSETS = 8, 400

Powers = dict[Expression, float]  # a product of columns


@dataclass(frozen=True, eq=False)
class SampledRows:
    """Some rows in random order. `amounts` has a line for each column, with NaN for a word."""

    columns: Sequence[Column]
    amounts: np.ndarray
    words: np.ndarray
    people: np.ndarray

    @classmethod
    def of(cls, columns: Sequence[Column], people: np.ndarray, rows: np.ndarray) -> "SampledRows":
        amounts, words = zip(*(column.cells(column.codes[rows]) for column in columns), strict=True)
        return cls(columns, np.array(amounts), np.array(words), people[rows])

    def column(self, j: int) -> Expression:
        return amount_of(self.columns, j)

    def step(self, j: int) -> float:
        """Of the column's grid, in the unit that rules count in."""
        return AmountGrid.of(self.columns[j].amounts).step / self.column(j).number


class Precedence:
    """Which columns must be drawn before which. The known ones come before all."""

    def __init__(self, n_columns: int, known: Sequence[int] = ()) -> None:
        self.table = np.eye(n_columns, dtype=bool)
        self.table[list(known)] |= ~np.isin(np.arange(n_columns), known)

    def allows(self, sources: Sequence[int], target: int) -> bool:
        return not self.table[target, sources].any()

    def put(self, sources: Sequence[int], target: int) -> bool:
        """Unless one of them must already come after the target."""
        if allowed := self.allows(sources, target):
            self.table[np.ix_(self.table[:, sources].any(1), self.table[target])] = True
        return allowed


def find_formulas(
    sample: SampledRows, settled: Sequence[Comparison], lags: Collection[int] = ()
) -> list[Comparison]:
    """Equations with one column on the left, apart from those that `settled` ones imply.

    The `lags`, which hold the previous row's cells, stand only on the right.
    """
    precedence, formulas = Precedence(len(sample.columns)), []
    for equation in settled:
        precedence.put(equation.right.inputs, equation.left.place)
    search = _Search(sample, precedence, lags)
    if len(search.usable) < 2:
        return []
    taken = [*lags, *(equation.left.place for equation in settled)]
    candidates = filter(None, (search.formula_for(j) for j in search.suspects() if j not in taken))
    for candidate in sorted(candidates, key=search.preference):
        target = candidate.left.place
        is_allowed = precedence.allows(candidate.right.inputs, target)
        found = candidate if is_allowed else search.formula_for(target)
        if found and precedence.put(found.right.inputs, target):
            formulas.append(found)
    return formulas


class _Search:
    """Among as many columns as leave enough rows in which all of them are filled."""

    def __init__(self, sample: SampledRows, precedence: Precedence, lags: Collection[int]) -> None:
        self.sample, self.precedence, self.lags = sample, precedence, {*lags}
        columns, amounts = sample.columns, sample.amounts
        self.filled = np.isfinite(amounts).mean(1)
        usable = [j for j in np.argsort(-self.filled, kind="stable") if self.filled[j] > 0.3]
        usable = [int(j) for j in usable if np.nanstd(amounts[j]) > 0]
        complete = np.logical_and.accumulate(np.isfinite(amounts[usable])).sum(1)
        self.usable = sorted(usable[: np.sum(complete > 3 * np.arange(len(usable)) + 20)])
        rows = np.isfinite(amounts[self.usable]).all(0)
        self.amounts = amounts[:, rows]
        self.most_terms = (len(np.unique(sample.people[rows])) - 10) // 3
        self.numbers = [j for j in self.usable if columns[j].kind == "number"]
        self.dates = [j for j in self.usable if columns[j].kind == "date"][:_MOST_DATES]
        self.positive = [j for j in self.numbers if np.mean(self.amounts[j] > 0) > 0.7]
        self.steps = {j: sample.step(j) for j in self.usable}

    def suspects(self) -> list[int]:
        """In a wide table, only the columns that others all but explain."""
        amounts, usable, positive = self.amounts, self.usable, self.positive
        if len(usable) <= _MOST_MULTIPLIED:
            return usable
        is_positive = (amounts[positive] > 0).all(0)
        mixed = np.vstack([amounts[usable], np.log(amounts[positive].clip(1e-300))])[:, is_positive]
        found = {*_collinear(amounts[usable], usable), *_collinear(mixed, usable + positive)}
        dates = [self.sample.column(j) for j in self.dates]
        for j in {*self.numbers} - found:
            own = self.sample.column(j)
            if _best(_calendar_parts(dates, amounts, own), amounts, own(amounts), self.steps[j]):
                found.add(j)
        return sorted(found)

    def formula_for(self, target: int) -> Comparison | None:
        sample, amounts, step = self.sample, self.amounts, self.steps[target]

        def others(among: list[int]) -> list[Expression]:
            return [sample.column(j) for j in among if self.precedence.allows([j], target)]

        def products(size: int) -> list[Powers]:
            among = others(self.usable if size == 1 else self.numbers)
            return [dict.fromkeys(factors, 1.0) for factors in combinations(among, size)]

        own, singles = sample.column(target), products(1)
        dates = others(self.dates) if target in self.numbers else []
        attempts = [partial(_ages, dates), partial(_calendar_parts, dates), partial(_sums, singles)]
        if target in self.dates:
            attempts.insert(0, partial(_months_later, others(self.dates), others(self.numbers)))
        attempts += [partial(kind, others(self.positive)) for kind in (_products, _logarithms)]
        if len(self.numbers) <= _MOST_MULTIPLIED:
            attempts.append(partial(_sums, singles + products(2)))
            if _slopes(_values(singles + products(2), amounts), own(amounts)).any():
                attempts.append(partial(_sums, singles + products(2) + products(3)))
        for attempt in attempts:
            found = _best(attempt(amounts, own), amounts, own(amounts), step)
            if not (found and 0 < len(set(found.inputs)) <= self.most_terms):
                continue
            rule = Comparison(own, "=", found, 1.001 * step).tightened(amounts)
            # A column that seldom changes is near enough to many a fitted sum with its lag.
            is_fitted = (
                len(found.inputs) > 2 and self.lags & {*found.inputs} and _has_fractions(found)
            )
            if not is_fitted and _holds_wherever_filled(rule, sample.amounts):
                return rule
        return None

    def preference(self, rule: Comparison) -> tuple[float, ...]:
        """A total is computed from its parts. A part, computed back, would fall off its grid."""
        target, inputs = rule.left.place, {*rule.right.inputs}
        # A date has a calendar to keep, and a full column should not hang on one with blanks.
        is_date = self.sample.columns[target].kind == "date" and bool(inputs & {*self.numbers})
        is_fuller = any(self.filled[j] < self.filled[target] - TYPOS for j in inputs - self.lags)
        # A coarse column fits its formula more easily, so that is weaker evidence.
        coarseness = np.log10(self.steps[target] / rule.left(self.amounts).std())
        cost = _undoings(rule.right) + 2 * coarseness
        return -_is_by_calendar(rule.right), is_date, is_fuller, cost


def _holds_wherever_filled(rule: Comparison, amounts: np.ndarray) -> bool:
    """It was found on the rows without any blank, which may be special."""
    is_filled = np.isfinite(amounts[rule.inputs]).all(0)
    return bool(rule.broken(amounts, 3e-7).sum() <= 3 * TYPOS * is_filled.sum())


def _has_fractions(expression: Expression) -> bool:
    return expression.number % 1 > 0 or any(map(_has_fractions, expression.operands))


def _has_long_numbers(expression: Expression) -> bool:
    is_long = expression.number != _rounded(expression.number, _DIGITS[-2])
    return is_long or any(map(_has_long_numbers, expression.operands))


def _is_by_calendar(expression: Expression) -> bool:
    own = expression.operator in ("years", "add_months", "//", *CALENDAR_PARTS)
    return own or any(map(_is_by_calendar, expression.operands))


def _undoings(expression: Expression) -> int:
    """The columns that it subtracts, divides by or takes a root of."""
    undone = expression.operator in ("-", "/") and bool(expression.operands[1].inputs)
    undone |= expression.operator == "**" and expression.operands[1].number % 1 > 0
    return undone + (expression.number < 0) + sum(map(_undoings, expression.operands))


def _collinear(values: np.ndarray, names: list[int]) -> list[int]:
    """Those that the others all but explain."""
    if min(values.shape) < 2:
        return []
    centred = values - values.mean(1, keepdims=True)
    centred /= np.linalg.norm(centred, axis=1, keepdims=True).clip(1e-300)
    inflation = np.linalg.inv(centred @ centred.T + 1e-9 * np.eye(len(names))).diagonal()
    return [name for name, factor in zip(names, inflation, strict=True) if factor > 100]


def _values(parts: list[Powers], amounts: np.ndarray) -> np.ndarray:
    values = np.ones((len(parts), amounts.shape[1]))
    for line, powers in zip(values, parts, strict=True):
        for column, power in powers.items():
            line *= column(amounts) ** power
    return values


def _slopes(x: np.ndarray, y: np.ndarray) -> np.ndarray:
    """Least squares, refitted without the rows that fit worst and the inputs that do nothing."""
    usual = y == y.clip(*np.quantile(y, [TYPOS, 1 - TYPOS]))  # a typo is often the largest value
    rows = np.flatnonzero(usual) if np.ptp(y[usual]) else np.arange(len(y))
    used, slopes = np.arange(len(x)), np.zeros(len(x))
    for turn in range(4):
        # An input may vary only in the rows that were left out.
        if not len(used := used[np.ptp(x[np.ix_(used, rows)], axis=1) > 0]):
            return np.zeros(len(x))
        inputs = x[np.ix_(used, rows)] - x[np.ix_(used, rows)].mean(1, keepdims=True)
        scale, centred = inputs.std(1).clip(1e-300), y[rows] - y[rows].mean()
        inputs /= scale[:, None]
        inverse = np.linalg.pinv(inputs @ inputs.T, 1e-12, hermitian=True)
        fitted = inverse @ (inputs @ centred)
        errors = np.abs(centred - fitted @ inputs)
        if errors.mean() > 0.15 * centred.std():
            return np.zeros(len(x))
        slopes[:], slopes[used] = 0, fitted / scale
        least = max(errors.mean() / 2, 1e-7 * centred.std())
        if turn:  # typos are out by now, so the errors say how sure each slope is
            least = np.maximum(least, 5 * errors.mean() * np.sqrt(inverse.diagonal().clip(0)))
        used = used[np.abs(fitted) > least]
        rows = rows[errors <= max(8 * errors.mean(), 1e-6 * centred.std())]
    return _sparsest(x[:, rows], y[rows], slopes)


def _sparsest(x: np.ndarray, y: np.ndarray, slopes: np.ndarray) -> np.ndarray:
    """Where inputs repeat each other, least squares spreads a slope over all of them."""
    used = np.flatnonzero(slopes)
    if len(used) < 2 or not _collinear(x[used], used.tolist()):
        return slopes
    x, y = x - x.mean(1, keepdims=True), y - y.mean()
    allowed = 1.2 * np.abs(y - slopes @ x).mean() + 1e-8 * y.std()
    subsets = (list(some) for size in range(1, len(used)) for some in combinations(used, size))
    for some in islice(subsets, _MOST_SUBSETS):
        fitted = np.linalg.lstsq(x[some].T, y)[0]
        if np.abs(y - fitted @ x[some]).mean() <= allowed:
            return np.bincount(some, fitted, len(x))
    return slopes


def _ages(dates: list[Expression], amounts: np.ndarray, own: Expression) -> Iterator[Expression]:
    for start, end in permutations(dates, 2):
        if np.abs(np.median((end(amounts) - start(amounts)) / 365.25 - own(amounts))) < 1:
            yield start.then("years", end)
            yield from (end.then("-", start).then("//", days) for days in (365.25, 365))
    for start in dates:  # on some day that the table does not hold, such as that of its export
        if np.std(start(amounts) / 365.25 + own(amounts)) < 0.5 < own(amounts).std():
            # That day lies within a year after each row's last birthday.
            birthdays = start(amounts) + 365.25 * own(amounts)
            middle = np.mean(np.quantile(birthdays, [TYPOS, 1 - TYPOS])) + 365.25 / 2
            for end in sorted(
                np.round(middle) + np.arange(-8, 9), key=lambda day: abs(day - middle)
            ):
                yield start.then("years", end)
                yield from (number(end).then("-", start).then("//", days) for days in (365.25, 365))


def _months_later(
    dates: list[Expression], numbers: list[Expression], amounts: np.ndarray, own: Expression
) -> Iterator[Expression]:
    """The end of a term of whole months, whose number is fixed or stands in a column."""
    for start in dates:
        days = own(amounts) - start(amounts)
        months = np.round(days / _MONTH)
        for term in (number(np.median(months)), *numbers):
            if months.any() and np.mean(term(amounts) == months) >= 1 - TYPOS:
                end = start.then("add_months", term)
                for formula in (end, end.then("-", 1)):  # a term may end on the day before
                    is_exact = np.abs(formula(amounts) - own(amounts)) < 0.5
                    # A fixed number of days is within a day of it, but is another rule.
                    if is_exact.mean() > np.mean(days == np.median(days)):
                        yield formula


def _calendar_parts(
    dates: list[Expression], amounts: np.ndarray, own: Expression
) -> Iterator[Expression]:
    """A date's year, month or day, and a difference of years."""
    years = [Expression("year", (date,)) for date in dates]
    yield from (Expression(part, (date,)) for date in dates for part in CALENDAR_PARTS)
    yield from (later.then("-", earlier) for later, earlier in permutations(years, 2))
    yield from (number(np.median(year(amounts) + own(amounts))).then("-", year) for year in years)


def _logarithms(
    inputs: list[Expression], amounts: np.ndarray, own: Expression
) -> Iterator[Expression]:
    logs = (Expression("log", (term,)) for term in inputs)
    return (log for log in logs if np.mean(np.abs(log(amounts) - own(amounts)) < 0.1) > 0.9)


def _sums(parts: list[Powers], amounts: np.ndarray, own: Expression) -> Iterator[Expression]:
    """With ever more digits in the factors."""
    if not parts or len(parts) > amounts.shape[1] / 2:
        return
    x = _values(parts, amounts)
    slopes = _slopes(x, own(amounts))
    used = np.flatnonzero(slopes)
    for digits in _DIGITS if len(used) else ():
        factors = [_rounded(slope, digits) for slope in slopes[used]]
        rest = float(np.median(own(amounts) - factors @ x[used]))
        terms = [(factor, parts[at]) for factor, at in zip(factors, used, strict=True)]
        for constant in (0.0, _rounded(rest, 1), _rounded(rest, 3), rest):
            yield polynomial([*terms, (constant, {})])


def _products(
    inputs: list[Expression], amounts: np.ndarray, own: Expression
) -> Iterator[Expression]:
    amounts = amounts[:, (amounts[[term.place for term in (*inputs, own)]] > 0).all(0)]
    if not inputs or amounts.shape[1] < 3 * len(inputs) + 20:
        return
    slopes = _slopes(np.log([term(amounts) for term in inputs]), np.log(own(amounts)))
    powers = {e: float(p) for e, p in zip(inputs, np.round(2 * slopes) / 2, strict=True) if p}
    factor = float(np.median(own(amounts) / _values([powers], amounts)[0]))
    for digits in _DIGITS if powers else ():
        yield polynomial([(_rounded(factor, digits), powers)])


def _best(
    formulas: Iterator[Expression], amounts: np.ndarray, truth: np.ndarray, step: float
) -> Expression | None:
    """The first of those that give most rows exactly, if it holds up to rounding."""
    best, most, errors = None, -1.0, truth
    for formula in formulas:
        misses = (np.abs(formula(amounts) - truth) - 1e-6 * truth.std()) / step
        # Factors such as 1.00000002 win a few rows by luck, and would put junk digits in every row.
        exact = np.mean(misses <= 0.501) - TYPOS * _has_long_numbers(formula)
        if exact > most:
            best, most, errors = formula, exact, misses
    # Where a step is much of the spread, as in a dummy, being near is no evidence.
    holds = errors <= (1.001 if truth.std() > 5 * step else 1e-3)
    unusual = truth != np.median(truth)
    enough = unusual.sum() >= MIN_PEOPLE and holds[unusual].mean() >= 1 - 2 * TYPOS
    return best if enough and holds.mean() >= 1 - TYPOS else None


def _rounded(value: float, digits: int) -> float:
    return float(f"{value:.{digits}g}")
