"""What the rows of a table obey, so that generated rows can be made to obey it too."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace

import numpy as np
import pandas as pd

from attrveil.core.errors import InputError
from attrveil.core.limits import MIN_PEOPLE
from attrveil.core.table import Cells, ColumnType
from attrveil.inputs.column_types import count_people, one_row_each
from attrveil.inputs.dates import DAY
from attrveil.releasing.population.association import combinations
from attrveil.releasing.population.columns import Column
from attrveil.releasing.population.grid import AmountGrid
from attrveil.releasing.rules.expressions import Comparison, Expression, amount_of, parse_rule
from attrveil.releasing.rules.formulas import (
    GRADED,
    SURPRISE,
    TYPOS,
    Precedence,
    SampledRows,
    find_formulas,
)
from attrveil.releasing.rules.same_days import find_same_days
from attrveil.releasing.rules.within_people import Shared, find_shared

MOSTLY_LOOKED_UP = 0.9
MOST_WORD_LEVELS = 96  # that a model tells apart
_VALUES_A_KIND = 1.4
_SAMPLE_CELLS = 2_000_000
_FORMULA_ROWS = 2_000
_FEW_ROWS = 3  # that may break a declared rule, however short the table
_MOST_OFFSET_COLUMNS = 40
_DATE_PARTS = ("weekday", "month of the year", "month", "year")


@dataclass(frozen=True)
class Formula:
    """How a column is computed, in the unit that rules count in."""

    target: int
    expression: Expression


@dataclass(frozen=True, eq=False)
class Dependence:
    """One column determines another: a town its country, an age its band, a date its weekday."""

    source: int
    target: int
    by: str  # what matters about the source's cell: its value, its stretch, or a part of its date
    edges: np.ndarray  # between the stretches
    codes: np.ndarray  # the target's code for each key; -1 for the keys of few people

    def keys(self, column: ColumnType, cells: Cells) -> np.ndarray:
        """Of the source's cells, from 0; or -1."""
        if self.by == "value":
            return column.encode(cells)
        if self.by == "stretch":
            return np.where(cells.words < 0, np.searchsorted(self.edges, cells.amounts), -1)
        days = (np.nan_to_num(cells.amounts) // DAY).astype(np.int64)
        months = days.astype("datetime64[D]").astype("datetime64[M]").astype(np.int64) + 1970 * 12
        parts = dict(zip(_DATE_PARTS, (days % 7, months % 12, months, months // 12), strict=True))
        return np.where(cells.words < 0, parts[self.by], -1)

    def __call__(self, columns: Sequence[ColumnType], source: Cells) -> np.ndarray:
        keys = self.keys(columns[self.source], source)
        return np.append(self.codes, -1)[np.where((keys >= 0) & (keys < len(self.codes)), keys, -1)]

    def coverage(self, columns: Sequence[Column]) -> float:
        """The share of the rows whose target can be looked up."""
        source = columns[self.source]
        return float(np.mean(self(columns, source.cells(source.codes)) >= 0))

    def learnt(
        self,
        columns: Sequence[Column],
        people: np.ndarray,
        least: int = MIN_PEOPLE,
        rows: np.ndarray | None = None,
    ) -> "Dependence":
        """Each key that `least` people of these rows have is given their usual code."""
        source, target = columns[self.source], columns[self.target]
        keys, width = self.keys(source, source.cells(source.codes)), target.n_codes
        rows = np.flatnonzero(keys >= 0) if rows is None else rows[keys[rows] >= 0]
        pairs = keys[rows].astype(np.int64) * width + target.codes[rows]
        pairs, places = np.unique(pairs, return_inverse=True)
        holders = count_people(places, people[rows])
        usual_last = pairs[np.argsort(holders, kind="stable")][np.sort(holders) >= least]
        codes = np.full(keys.max() + 1, -1)
        codes[usual_last // width] = usual_last % width
        return replace(self, codes=codes)


@dataclass(frozen=True)
class Order:
    """The second amount is never less than the first plus the gap."""

    first: int
    second: int
    gap: float = 0.0

    def comparison(self, columns: Sequence[Column]) -> Comparison:
        first, second = amount_of(columns, self.first), amount_of(columns, self.second)
        gap, day = self.gap / second.number, AmountGrid.of(columns[self.second].amounts).step / DAY
        if columns[self.second].kind == "date" and day == 1 and gap % 1:
            first, gap = first.then("//", 1), np.ceil(gap)  # a moment against a plain date
        return Comparison(first, "<=", second.then("-+"[gap < 0], abs(gap)) if gap else second)


@dataclass(frozen=True, eq=False)
class Rules:
    equations: list[Comparison]  # as they are written, whichever column is computed
    formulas: list[Formula]
    checks: list[Comparison]  # a row that breaks one is drawn again
    dependences: list[Dependence]
    orders: list[Order]
    shared: list[Shared] = field(default_factory=list)
    unique: list[int] = field(default_factory=list)  # within each person


def declared_rules(texts: Sequence[str], columns: Sequence[Column]) -> list[Comparison]:
    """Parsed, and checked on the table. An equation holds up to the rounding of one column."""
    found = []
    for text in texts:
        for rule in parse_rule(text, columns):
            amounts = {j: columns[j].cells(columns[j].codes).amounts for j in rule.inputs}
            rule = _with_column_on_the_left(rule, columns) if rule.relation == "=" else rule
            # The slack is for columns that were once stored in single precision.
            n_broken, n = (
                int(rule.broken(amounts, 3e-7 * bool(rule.tolerance)).sum()),
                len(columns[0].codes),
            )
            if n_broken > max(_FEW_ROWS, TYPOS * n):
                raise InputError(
                    f"{n_broken:,} of the {n:,} rows break the rule '{text}'. Mend the rule or "
                    "those rows. Dates and times count in days."
                )
            found.append(rule.tightened(amounts))
    return found


def _with_column_on_the_left(rule: Comparison, columns: Sequence[Column]) -> Comparison:
    alone = [side.place for side in (rule.left, rule.right) if side.operator == "column"]
    for j in alone + _finest_first(rule.inputs, columns):
        if (value := rule.solved_for(j)) is not None:
            own = amount_of(columns, j)
            return Comparison(
                own, "=", value, 0.999 * AmountGrid.of(columns[j].amounts).step / own.number
            )
    return rule


def _finest_first(places: Sequence[int], columns: Sequence[Column]) -> list[int]:
    return sorted(places, key=lambda j: -len(columns[j].amounts))


def find_rules(
    columns: Sequence[Column],
    known: Sequence[int],
    constant: Sequence[int],
    lags: Mapping[int, int],
    declared: Sequence[Comparison],
    people: np.ndarray,
    rng: np.random.Generator,
) -> tuple[Rules, Precedence, SampledRows]:
    """No `known` column is computed from others, and no `constant` one from one that varies."""
    rows = rng.permutation(len(people))[: _SAMPLE_CELLS // len(columns)]
    many, few = (SampledRows.of(columns, people, some) for some in (rows, rows[:_FORMULA_ROWS]))
    precedence = Precedence(len(columns), known)
    for j in {*range(len(columns))} - {*known, *constant} if constant else ():
        precedence.put(constant, j)
    equations = [rule for rule in declared if rule.tolerance]
    equations += find_formulas(few, equations, lags)
    formulas: list[Formula] = []
    checks = list(declared)
    for equation in equations:
        taken = [*known, *(formula.target for formula in formulas)]
        formula = _computed(equation, columns, taken, precedence)
        formulas += [formula] if formula else []
        if equation not in checks and not (formula and formula.target == equation.left.place):
            checks.append(equation)
    checks += find_same_days(few, equations, known, lags)
    codes = np.column_stack([column.codes[rows] for column in columns])
    dependences = [
        link for j in range(len(columns)) for link in _settled(columns, j, people, rows, codes)
    ]
    _order_dependences(dependences, columns, known, lags, precedence)
    computed = [*known, *(formula.target for formula in formulas)]
    shared = find_shared(columns, lags, computed, precedence) if lags else []
    # That a product keeps its description while it stays the same goes without saying.
    linked = {(link.source, link.target) for link in dependences}
    shared = [rule for rule in shared if rule.is_flag or (rule.leader, rule.follower) not in linked]
    orders = _orders(many)
    rules = Rules(
        equations, formulas, checks, dependences, orders + _clocks(many, lags, orders), shared
    )
    return rules, precedence, few


def _order_dependences(
    dependences: Sequence[Dependence],
    columns: Sequence[Column],
    known: Sequence[int],
    lags: Mapping[int, int],
    precedence: Precedence,
) -> None:
    """A source is drawn first, and its targets are looked up.

    A model cannot relate thousands of products to anything, though. So their few departments are
    drawn first, and then a product that agrees with them.
    """
    links = [link for link in dependences if link.target not in known]
    # What the previous row foretells best is the most in need of a model of its own.
    foretold = {j: _foretold(columns[j].codes, columns[lag].codes) for lag, j in lags.items()}
    links.sort(
        key=lambda link: (
            link.by != "value",
            -foretold.get(link.target, 1),
            columns[link.target].n_codes,
        )
    )
    coarse: dict[int, np.ndarray] = {}  # for a source, the kinds that its earlier targets make
    for link in links:
        source, target = columns[link.source], columns[link.target]
        is_partial = link.by == "value" and link.coverage(columns) < MOSTLY_LOOKED_UP
        if (
            link.by == "value"
            and not is_partial
            and target.n_codes <= MOST_WORD_LEVELS < source.n_codes
        ):
            kinds = combinations(coarse.get(link.source, target.codes), target.codes)
            is_coarse = _VALUES_A_KIND * (kinds.max() + 1) < source.n_codes
            if is_coarse and precedence.put([link.target], link.source):
                coarse[link.source] = kinds
                continue
        # A measure's few common values are no reason to draw it before its category.
        is_incidental = is_partial and len(source.amounts) > GRADED
        # Nor is it that each of many towns happens to have a stretch of latitudes to itself.
        is_incidental |= (
            link.by == "stretch" and not len(target.amounts) and target.n_codes > GRADED / 2
        )
        if not is_incidental:
            precedence.put([link.source], link.target)


def _foretold(codes: np.ndarray, previous: np.ndarray) -> float:
    """The share of wrong guesses at a code that knowing the previous one saves."""
    is_later = previous < previous.max()  # a first row's has the last code
    counts = pd.DataFrame({"previous": previous, "code": codes})[is_later].value_counts()
    if counts.empty:
        return 0.0
    right, by_chance = counts.groupby("previous").max().sum(), counts.groupby("code").sum().max()
    return float((right - by_chance) / max(1, counts.sum() - by_chance))


def _computed(
    equation: Comparison, columns: Sequence[Column], taken: list[int], precedence: Precedence
) -> Formula | None:
    """Its left side, or, if that is given, the finest column that it can be solved for."""
    parts = _finest_first(equation.right.inputs, columns)
    # A date has a calendar to keep, so a number of days is computed from it, and not the reverse.
    is_date = columns[equation.left.place].kind == "date"
    days = [j for j in parts if is_date and columns[j].kind == "number"]
    for j in (*days, equation.left.place, *parts):
        value = None if j in taken else equation.solved_for(j)
        if value is not None and precedence.put(value.inputs, j):
            return Formula(j, value)
    return None


def _settled(
    columns: Sequence[Column], source: int, people: np.ndarray, rows: np.ndarray, codes: np.ndarray
) -> Iterator[Dependence]:
    """People who agree on the source agree on the target, far beyond chance.

    `codes` are those of the sampled `rows`.
    """
    column, none = columns[source], np.empty(0, dtype=np.int64)
    by_chance = (codes[1:] != codes[:-1]).mean(0)  # the rows are in random order
    by_chance[source], cells = 0, column.cells(codes[:, source])

    def neighbours(keys: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Of rows in the order of their keys: whether the keys differ, and which columns do."""
        chosen = one_row_each(keys, people[rows])
        chosen = chosen[keys[chosen] >= 0]
        chosen = chosen[np.argsort(keys[chosen], kind="stable")]
        return np.diff(keys[chosen]) > 0, codes[chosen[1:]] != codes[chosen[:-1]]

    if len(column.amounts) > 2:  # even a new amount determines a column that changes in few steps
        differ = neighbours(np.where(cells.words < 0, codes[:, source], -1))[1]
        changes, expected = differ.sum(0), by_chance * len(differ)
        few = changes < np.minimum([other.n_codes for other in columns], expected / SURPRISE)
        for target in np.flatnonzero(few & (changes > 0) & (expected >= 2 * SURPRISE)).tolist():
            of_code = np.empty(column.n_codes, dtype=np.int64)
            of_code[column.codes] = columns[target].codes
            last = np.flatnonzero(np.diff(of_code[: len(column.amounts)]))
            edges = column.amounts[last] / 2 + column.amounts[last + 1] / 2
            yield Dependence(source, target, "stretch", edges, none).learnt(columns, people)
    # These come last, because they are surer than a step's edge and so must overrule it.
    for by in ("value", *_DATE_PARTS * (column.kind == "date")):
        rule = Dependence(source, source, by, none, none)
        new_key, differ = neighbours(rule.keys(column, cells))
        expected = by_chance * np.sum(~new_key)
        holds = (expected >= 2 * SURPRISE) & (differ[~new_key].sum(0) <= TYPOS * expected)
        for target in np.flatnonzero(holds).tolist():
            yield replace(rule, target=target).learnt(columns, people)


def _orders(sample: SampledRows) -> list[Order]:
    """Such as a start and an end: hardly ever reversed within a row, but often across two."""
    columns, people_a_row = sample.columns, len(np.unique(sample.people)) / len(sample.people)
    graded = np.flatnonzero(np.isfinite(sample.amounts).any(1))
    own, found = sample.amounts[graded], []
    others = np.roll(own, 1, axis=1)
    steps = np.array([AmountGrid.of(columns[j].amounts).step for j in graded.tolist()])
    is_date = np.array([column.kind == "date" for column in columns])[graded]

    def holds(lowest: np.ndarray, places: np.ndarray | slice) -> np.ndarray:
        across = (lowest > others[places]).sum(1)
        broken = (lowest > own[places]).sum(1)
        return (broken <= TYPOS * across) & (across * people_a_row >= 2 * SURPRISE)

    for at, (first, values) in enumerate(zip(graded.tolist(), own, strict=True)):
        # A plain date is not before a moment of the same day.
        gaps = np.where(is_date[at] & is_date & (steps == DAY), min(0, steps[at] - DAY), 0.0)
        ordered = holds(values + gaps[:, None], slice(None))
        ordered[at] = False
        for to, second in enumerate(graded.tolist() if len(graded) <= _MOST_OFFSET_COLUMNS else ()):
            is_fine = min(len(columns[j].amounts) for j in (first, second)) > GRADED
            if is_fine and to != at and columns[first].kind == columns[second].kind:
                edge = _least_gap(own[to] - values, sample.people)
                if edge is not None and holds(values + edge, np.array([to]))[0]:
                    ordered[to], gaps[to] = True, edge
        found += [Order(first, int(graded[to]), float(gaps[to])) for to in np.flatnonzero(ordered)]
    return found


def _clocks(sample: SampledRows, lags: Mapping[int, int], found: Sequence[Order]) -> list[Order]:
    """Histories are put in order of time, so that holds however few people have a second row."""
    pairs = {(order.first, order.second) for order in found}
    steps = {
        (lag, j): sample.amounts[j] - sample.amounts[lag]
        for lag, j in lags.items()
        if sample.columns[j].kind == "date" and (lag, j) not in pairs
    }
    return [Order(*pair) for pair, own in steps.items() if np.any(own > 0) and not np.any(own < 0)]


def _least_gap(gaps: np.ndarray, people: np.ndarray) -> float | None:
    """The gap at which many people stand and hardly any go below. A thinning tail has none."""
    filled = np.isfinite(gaps)
    gaps, people = gaps[filled].round(6), people[filled]
    if len(gaps) < 2 * SURPRISE:
        return None
    lowest = gaps <= np.quantile(gaps, TYPOS, method="higher")
    values, places = np.unique(gaps[lowest], return_inverse=True)
    holders = count_people(places, people[lowest])
    sharp = (holders >= SURPRISE) & (holders >= SURPRISE * (np.cumsum(holders) - holders))
    return float(values[sharp][-1]) if sharp.any() else None
