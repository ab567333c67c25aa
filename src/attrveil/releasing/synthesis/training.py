"""The rows that a generator learns from, and the schema that they give."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property

import numpy as np
import pandas as pd

from attrveil.auditing.decision import Flaw
from attrveil.core.dataset import Attribute
from attrveil.core.table import Cells, Table
from attrveil.inputs.column_types import one_row_each
from attrveil.releasing.population.association import revealing_power
from attrveil.releasing.population.columns import Column, table_of
from attrveil.releasing.population.histories import Histories
from attrveil.releasing.population.population import Population
from attrveil.releasing.population.strata import Labels
from attrveil.releasing.rules.expressions import Comparison, amount_of
from attrveil.releasing.rules.finding import MOSTLY_LOOKED_UP, Rules, find_rules
from attrveil.releasing.rules.formulas import GRADED, Precedence, SampledRows
from attrveil.releasing.rules.regressions import Regression, find_regression
from attrveil.releasing.rules.within_people import find_unique
from attrveil.releasing.synthesis.bins import BAND_PEOPLE
from attrveil.releasing.synthesis.marginal import Marginal
from attrveil.releasing.synthesis.parts.building import Parts
from attrveil.releasing.synthesis.parts.choosing import HEAPED, Chooser
from attrveil.releasing.synthesis.parts.places import area_columns
from attrveil.releasing.synthesis.schema import Layout, Schema

_MOST_LAGS = 40
_NEARLY_ALL = 0.98
_UNTESTED_LEAK = 0.04  # the advantage that the untested terms of a kept column's model may give
_SHORTEST = 0.03  # the quantile of people whose remaining rows take the least time


@dataclass(frozen=True, eq=False)
class Examples:
    """Real rows, and what a generator will be told of the rows that it draws."""

    pooled: Sequence[Column]
    given: Sequence[Column]  # some of those, and columns that say less, such as a bin
    units: Histories
    people: np.ndarray
    # By the place of each kept column: how many terms may enter its model untested.
    untested: dict[int, float] = field(default_factory=dict)
    # By the place of a known amount: the place of its bin among the `given`, and the edges.
    binned: dict[int, tuple[int, np.ndarray]] = field(default_factory=dict)
    declared: Sequence[Comparison] = ()
    unique: Sequence[int] = ()  # within a unit, as a key is
    occasion: int | None = None  # a given column, which the rows of one moment share
    flaws: Sequence[Flaw] = ()

    @classmethod
    def of(cls, population: Population) -> "Examples":
        place = population.pooled.index
        return cls(
            population.named(population.pooled),
            population.given(),
            population.units,
            population.people,
            {place(k.name): _affordable_terms(k, population.labels) for k in population.keep},
            {
                place(n): (population.known.index(n), edges)
                for n, edges in population.bin_edges.items()
            },
            population.rules,
            flaws=population.flaws,
        )


@dataclass(frozen=True, eq=False)
class TrainingSet:
    layout: Layout
    rules: Rules
    order: list[int]
    parts: Parts
    units: Histories
    sample: SampledRows  # on which the rules were sought
    free: list[int]  # the columns of amounts that may be drawn in parts

    @classmethod
    def of(cls, examples: Examples, rng: np.random.Generator) -> "TrainingSet":
        (layout, columns), people, units = _layout_of(examples), examples.people, examples.units
        rules, precedence, sample = find_rules(
            columns, layout.known, layout.constant, layout.lags, layout.declared, people, rng
        )
        unique = find_unique(columns, _varying(layout, rules), units.people, rng)
        rules = replace(rules, unique=sorted({*unique, *examples.unique}))
        layout, columns = _with_endings(layout, columns, units)
        # Someone with a great many rows must not outweigh everyone else.
        sizes = np.bincount(people)
        weights = np.minimum(1, np.quantile(sizes, 0.9) / sizes[people]).astype(np.float32)
        marginals = [
            Marginal.of(column, people, weights, j not in layout.kept)
            for j, column in enumerate(columns)
        ]
        whole, grouped = _other_ways(examples.flaws, examples.pooled)
        free = [j for j in _uncomputed(columns, layout, rules, precedence) if j not in whole]
        free = [j for j in free if marginals[j].n_amount_levels > 1]
        parts = Parts(list(columns), marginals, people, weights, layout.kept, rng)
        fresh = {j: _fresh_rows(j, columns, layout, rules) for j in free}
        Chooser(parts, layout, rules, precedence, free, fresh).split_columns(grouped)
        return cls(layout, rules, _drawing_order(precedence, layout), parts, units, sample, free)

    @property
    def columns(self) -> list[Column]:
        return self.parts.columns

    @property
    def people(self) -> np.ndarray:
        return self.parts.people

    @property
    def weights(self) -> np.ndarray:
        return self.parts.weights

    @cached_property
    def schema(self) -> Schema:
        types, parts = [column.without_rows() for column in self.columns], self.parts
        lags, rising = self.layout.lags, [o for o in self.rules.orders if o.second in self.order]
        reserves = {
            o.second: self._reserve(o.second) for o in rising if lags.get(o.first) == o.second
        }
        return Schema(
            self.layout, types, parts.marginals, self.rules, self.order, parts.splits, reserves
        )

    def _reserve(self, j: int) -> np.ndarray:
        """How far a rising column still rises, at the least, for each number of rows left."""
        units, amounts = self.units, self.parts.amounts(j)
        ends = pd.Series(amounts).groupby(units.people).transform("max")
        by_left = (ends - amounts).groupby(units.sizes[units.people] - 1 - units.positions)
        least = by_left.quantile(_SHORTEST, interpolation="higher").where(
            by_left.count() >= BAND_PEOPLE
        )
        return least.fillna(0).cummax().to_numpy()

    @cached_property
    def table(self) -> Table:
        return table_of(self.columns)

    def real(self, j: int, rows: np.ndarray | slice) -> Cells:
        return self.columns[j].cells(self.columns[j].codes[rows])

    def recompute(self, table: Table, changed: Collection[int]) -> None:
        """The columns of this table that follow from those that were changed after it was drawn."""
        changed, amounts = {*changed}, dict(enumerate(table.amounts.T))
        by_target = {formula.target: formula.expression for formula in self.rules.formulas}
        for j in (j for j in self.order if j in by_target and j in amounts and j not in changed):
            if changed & {*by_target[j].inputs} and {*by_target[j].inputs} <= amounts.keys():
                values = by_target[j](amounts) * amount_of(self.columns, j).number
                cells, is_known = table.column(j), np.isfinite(values)
                if (blank := self._blank_without_inputs(j, by_target[j].inputs)) is None:
                    is_known &= np.isfinite(cells.amounts)
                else:
                    cells.put(~is_known, blank)
                cells.amounts[is_known] = self.parts.marginals[j].grid.nearest(values[is_known])
                cells.words[is_known] = -1
                changed.add(j)

    def _blank_without_inputs(self, j: int, inputs: Collection[int]) -> Cells | None:
        """This column's blank, if the real rows have it just where one of the inputs is missing."""
        column = self.columns[j]
        is_blank = column.blanks()[column.codes]
        is_missing = np.isnan([self.parts.amounts(i) for i in inputs]).any(0)
        if np.sum(is_blank & is_missing) <= _NEARLY_ALL * np.sum(is_blank | is_missing):
            return None
        return column.cells(np.array([np.bincount(column.codes[is_blank]).argmax()]))

    def regressions(self) -> dict[int, Regression]:
        """Of each measure that nothing determines yet, on the amounts that are drawn before it."""
        found, earlier = {}, [j for j in self.layout.known if j < len(self.sample.columns)]
        for j in self.order:
            column = self.columns[j]
            is_measure = column.kind == "number" and len(column.amounts) > GRADED
            is_heaped = column.counts().max() >= HEAPED * len(column.codes)
            if is_measure and j in self.free and j not in self.parts.found and not is_heaped:
                found[j] = find_regression(self.sample, j, earlier)
            earlier.append(j)
        return {j: regression for j, regression in found.items() if regression}

    def with_regressions(self, regressions: dict[int, Regression]) -> "TrainingSet":
        """These columns are computed from a prediction and a residual, which is drawn."""
        parts = self.parts.copy()
        for j, regression in regressions.items():
            fresh = _fresh_rows(j, self.columns, self.layout, self.rules)
            parts.shift(j, regression.prediction, regression.operator, fresh)
        return replace(self, parts=parts)

    def schema_from(self, rows: np.ndarray) -> Schema:
        """What a known value determines is about its stratum, so it comes from these rows only."""
        known, dependences = self.layout.known, []
        for link in self.rules.dependences:
            if link.source in known or link.target in known:
                seen = link.learnt(self.columns, self.people, rows=rows)
                # A town of a county that these rows lack gets a code that no row can ask for.
                usable = (link.codes < 0) | np.isin(link.codes, seen.codes)
                codes = np.where(usable, link.codes, self.columns[link.target].n_codes)
                link = seen if link.source in known else replace(link, codes=codes)
            dependences.append(link)
        return replace(self.schema, rules=replace(self.rules, dependences=dependences))


def _varying(layout: Layout, rules: Rules) -> list[int]:
    computed = {formula.target for formula in rules.formulas}
    return [j for j in layout.lags.values() if j not in computed]


def _uncomputed(
    columns: Sequence[Column], layout: Layout, rules: Rules, precedence: Precedence
) -> list[int]:
    taken = {*layout.known, *(formula.target for formula in rules.formulas)}
    taken |= {
        link.target for link in rules.dependences if link.coverage(columns) >= MOSTLY_LOOKED_UP
    }
    # A number that has to agree with what it determines is a code, such as a teacher's.
    for link in (link for link in rules.dependences if link.by == "value"):
        if (
            columns[link.source].kind == "number"
            and link.target in taken
            and precedence.table[link.target, link.source]
        ):
            taken.add(link.source)
    return [j for j in range(len(columns)) if j not in taken]


def _fresh_rows(j: int, columns: Sequence[Column], layout: Layout, rules: Rules) -> np.ndarray:
    for shared in (shared for shared in rules.shared if shared.follower == j):
        places = shared.leader, layout.lag_of[shared.leader]
        table = {i: columns[i].cells(columns[i].codes) for i in places}
        return ~shared.applies(table, layout.lag_of)
    if j in layout.constant and layout.position is not None:
        return columns[layout.position].codes == 0
    return np.ones(len(columns[j].codes), dtype=bool)


def _other_ways(
    flaws: Sequence[Flaw], columns: Sequence[Column]
) -> tuple[set[int], dict[int, int]]:
    """For columns that failed: those to draw whole, and those to draw within another's groups."""
    places = {column.name: j for j, column in enumerate(columns)}
    whole, grouped = set(), {}
    for flaw in (flaw for flaw in flaws if {*flaw.columns} <= places.keys()):
        j, other = places[flaw.columns[0]], places[flaw.columns[-1]]
        if j == other:
            whole.add(j)
        else:
            j, other = sorted((j, other), key=lambda i: -len(columns[i].amounts))
            grouped[j] = other
    return whole, grouped


def _with_endings(
    layout: Layout, columns: list[Column], units: Histories
) -> tuple[Layout, list[Column]]:
    """They come after the search for rules, which they would only repeat."""
    if units.are_single_rows:
        return layout, columns
    endings, first = units.ending_columns(), len(columns)
    layout = replace(
        layout,
        columns=[*layout.columns, *(column.without_rows() for column in endings)],
        known=[*layout.known, first, first + 1],
        n_unreleased=layout.n_unreleased + len(endings),
        rows_left=first,
    )
    return layout, [*columns, *endings]


def _layout_of(examples: Examples) -> tuple[Layout, list[Column]]:
    """After the pooled columns come those that say less: a bin, a blank, a position, a lag."""
    pooled, given, units = examples.pooled, examples.given, examples.units
    columns = [*pooled, *(column for column in given if column not in pooled)]
    known = [columns.index(column) for column in given]
    columns += area_columns([column for column in pooled if column not in given], examples.people)
    kept = examples.untested
    binned = {j: (known[at], edges) for j, (at, edges) in examples.binned.items()}
    constant, position, lags = [], None, {}
    if not units.are_single_rows:  # a row is also drawn given its position and its predecessor
        free = [j for j in range(len(columns)) if j not in known]
        # A blank that stays with its row must not be overwritten by the person's first cell.
        constant = [j for j in free if units.never_changes(columns[j].codes)]
        constant = [
            j
            for j in constant
            if j not in (*kept, *binned) or units.is_constant(columns[j].codes, 1.0)
        ]
        varying, position = [j for j in free if j not in constant][:_MOST_LAGS], len(columns)
        lags = dict(enumerate(varying, position + 1))
        known += [position, *lags]
        columns += [units.position_column(), *(units.lagged(columns[j]) for j in varying)]
    layout = Layout(
        [column.without_rows() for column in columns],
        known,
        list(kept),
        binned,
        kept,
        examples.declared,
        len(columns) - len(pooled),
        constant,
        position,
        lags,
        occasion=examples.occasion,
    )
    return layout, columns


def _affordable_terms(kept: Attribute, labels: Labels) -> float:
    """p untested terms remember sqrt(p / n) of a kept label, which tells something of P."""
    rows = one_row_each(kept.codes, labels.people)
    power = max(revealing_power(kept.codes[rows], hidden.codes[rows]) for hidden in labels.hide)
    n = int(labels.people.max()) + 1
    return n * _UNTESTED_LEAK**2 / (0.64 * power + 0.02)


def _drawing_order(precedence: Precedence, layout: Layout) -> list[int]:
    """The table's own, except where a rule needs a column earlier. Kept columns come last."""
    precedes = precedence.table
    free = [j for j in range(len(precedes)) if j not in layout.known]
    order: list[int] = []
    for j in sorted(free, key=lambda j: precedes[list(layout.kept), j].any()):
        needed = [other for other in free if precedes[other, j] and other not in order]
        order += sorted(needed, key=lambda other: precedes[:, other].sum())
    return order
