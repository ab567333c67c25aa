"""A model of a table that draws synthetic rows, column by column, given the known columns."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property

import numpy as np

from attrveil.core.runtime import progress
from attrveil.releasing.association import combinations
from attrveil.releasing.columns import Cells, Column, column_of_amounts
from attrveil.releasing.conditional import Conditional, Observations, fit_conditional
from attrveil.releasing.marginal import Marginal
from attrveil.releasing.matching import members
from attrveil.releasing.rules import SURPRISE, Dependence, Formula, Rules, dependence, find_rules

_TRAINING_ROWS, _TRAINING_CELLS = 30_000, 30_000_000
_CHUNK_ROWS = 50_000
_MOST_PARENTS = 20
_MOST_UNTESTED_TERMS = 600
_COARSE_LEVELS = 12
_FORBIDDEN = -40.0  # as a logit
_REDRAWS = 12
_MOST_BREACHES = 0.02
_RESERVE = 20_000  # values, among which one is sought that a rule allows

Table = list[Cells]


@dataclass(frozen=True, eq=False)
class Request:
    """What to generate. Columns are named by their places."""

    columns: Sequence[Column]
    people: np.ndarray
    known: Sequence[int] = ()  # a synthetic row is drawn for these values, and keeps them
    kept: Sequence[int] = ()  # drawn last, and blank exactly where the row's own cell is
    # For an amount: the known column whose words number its bins, and the edges of the bins.
    binned: dict[int, tuple[int, np.ndarray]] = field(default_factory=dict)
    # For a kept column: how many of its main effects may enter its model untested.
    untested: dict[int, float] = field(default_factory=dict)


@dataclass(frozen=True, eq=False)
class Schema:
    """All that is learnt from every row: each column's values alone, and the rules."""

    request: Request
    columns: list[Column]  # the request's, and then the gap of each offset
    marginals: list[Marginal]
    rules: Rules
    order: list[int]  # of the columns that are drawn
    weights: np.ndarray

    @classmethod
    def of(cls, request: Request, rng: np.random.Generator) -> "Schema":
        columns, people = list(request.columns), request.people
        rules = find_rules(columns, request.known, people, rng)
        order = _drawing_order(rules.precedes, request)
        for source, target in rules.offsets:
            start, end = (columns[j].cells(columns[j].codes).amounts for j in (source, target))
            rules.formulas.append(Formula(target, ((1, {source: 1}), (1, {len(columns): 1}))))
            order.insert(order.index(target), len(columns))
            columns.append(column_of_amounts("", "number", (end - start).round(6)))
        sizes = np.bincount(people)
        # Someone with a great many rows must not outweigh everyone else.
        weights = np.minimum(1, np.quantile(sizes, 0.9) / sizes[people]).astype(np.float32)
        marginals = [
            Marginal.of(each, people, weights, j not in request.kept and j < len(request.columns))
            for j, each in enumerate(columns)
        ]
        return cls(request, columns, marginals, rules, order, weights)

    def real(self, j: int, rows: np.ndarray) -> Cells:
        return self.columns[j].cells(self.columns[j].codes[rows])

    @cached_property
    def bases(self) -> list[np.ndarray]:
        """Each column's centred features by level, and last a row of zeros for the level -1."""
        centred = (each.basis - each.shares @ each.basis for each in self.marginals)
        return [np.pad(each, ((0, 1), (0, 0))).astype(np.float32) for each in centred]

    def learnt_from(self, rows: np.ndarray) -> "Schema":
        """What a known value settles is about its stratum, so it too comes from these rows only."""
        columns, known, dependences = self.columns, self.request.known, []
        for each in self.rules.dependences:
            if each.source in known or each.target in known:
                seen = dependence(
                    columns, each.source, each.target, each.key, self.request.people, rows=rows
                )
                # A town of a county that these rows lack gets a code that no row can ask for.
                usable = (each.codes < 0) | np.isin(each.codes, seen.codes)
                codes = np.where(usable, each.codes, columns[each.target].n_codes)
                each = seen if each.source in known else replace(each, codes=codes)
            dependences.append(each)
        return replace(self, rules=replace(self.rules, dependences=dependences))


@dataclass(frozen=True)
class PoolNotes:
    linked: tuple[tuple[str, ...], ...]  # columns that a formula or a dependence ties together
    broken: tuple[tuple[str, ...], ...]  # the same, where many synthetic rows do not obey it
    merged: dict[str, int]  # how many rare values of a column gave way to others


def pool_notes(schema: Schema, table: Table, n_released: int) -> PoolNotes:
    """Of the first `n_released` columns."""
    columns, known = schema.columns, schema.request.known
    kept = {(*each.inputs, each.target): True for each in schema.rules.formulas}
    for each in schema.rules.dependences:
        places, breaches = (each.source, each.target), 0.0
        if {*places} & {*known}:
            whole = dependence(columns, *places, each.key, schema.request.people, least=1)
            codes = whole(table[each.source])
            breaches = np.mean(
                (codes >= 0) & (codes != columns[each.target].encode(table[each.target]))
            )
        kept[places] = kept.get(places, True) and breaches <= _MOST_BREACHES

    def names(holds: bool) -> tuple[tuple[str, ...], ...]:
        found = {tuple(sorted(e)) for e in kept if max(e) < n_released and kept[e] == holds}
        return tuple(tuple(columns[j].name for j in each) for each in sorted(found))

    free = [schema.marginals[j] for j in range(n_released) if j not in known]
    merged = {each.column.name: each.n_merged for each in free if each.n_merged}
    return PoolNotes(tuple(e for e in names(True) if e not in names(False)), names(False), merged)


@dataclass(frozen=True, eq=False)
class ColumnModel:
    parents: list[int]
    forbidden: dict[int, np.ndarray]  # for a parent: its levels by this column's
    conditional: Conditional

    def inputs(
        self, schema: Schema, levels: dict[int, np.ndarray], n: int
    ) -> tuple[np.ndarray, np.ndarray]:
        return _inputs(schema, self.parents, self.forbidden, levels, n, self.conditional.contrasts)


@dataclass(frozen=True, eq=False)
class Generator:
    schema: Schema
    models: dict[int, ColumnModel]

    @classmethod
    def fit(cls, schema: Schema, rows: np.ndarray, rng: np.random.Generator) -> "Generator":
        """How the columns go together is learnt from these rows alone."""
        schema = schema.learnt_from(rows)
        width = sum(each.shape[1] for each in schema.bases)
        rows = rng.permutation(rows)[: min(_TRAINING_ROWS, _TRAINING_CELLS // max(1, width))]
        levels = {j: each.levels(schema.real(j, rows)) for j, each in enumerate(schema.marginals)}
        models, earlier = {}, list(schema.request.known)
        with progress("Learning the table", len(schema.order)) as advance:
            for j in schema.order:
                usable = levels[j] >= 0
                seen = {each: levels[each][usable] for each in (*earlier, j)}
                models[j] = _fit_column(schema, j, earlier, seen, rows[usable])
                earlier.append(j)
                advance(1)
        return cls(schema, models)

    def draw(self, rows: np.ndarray, rng: np.random.Generator) -> Table:
        """A synthetic row for each. It reads nothing of them but the known cells and blanks."""
        table, broken = self._attempt(rows, rng)
        pending = np.flatnonzero(broken)
        for _ in range(_REDRAWS):
            if not len(pending):
                break
            again, broken = self._attempt(rows[pending], rng)
            for cells, redrawn in zip(table, again, strict=True):
                cells.put(pending, redrawn)
            pending = pending[broken]
        return table[: len(self.schema.request.columns)]

    def _attempt(self, rows: np.ndarray, rng: np.random.Generator) -> tuple[Table, np.ndarray]:
        """The rows, and which of them break a rule."""
        schema, n = self.schema, len(rows)
        table = {j: schema.real(j, rows) for j in schema.request.known}
        levels = {j: schema.marginals[j].levels(cells) for j, cells in table.items()}
        broken = np.zeros(n, dtype=bool)
        for j in schema.order:
            marginal, model, pending = schema.marginals[j], self.models[j], np.arange(n)
            x, offsets = model.inputs(schema, levels, n)
            draft = _Draft(schema, j, table, rng)
            table[j] = cells = Cells(np.empty(n), np.empty(n, dtype=np.int64))
            own = schema.columns[j].codes[rows]
            stays = np.flatnonzero(
                own >= len(schema.columns[j].amounts)
                if j in schema.request.binned
                else schema.columns[j].blanks()[own] & (j in schema.request.kept)
            )
            for _ in range(_REDRAWS):
                drawn = model.conditional.draw(x[pending], offsets[pending], rng)
                cells.put(pending, marginal.draw(drawn, rng))
                if not len(pending := np.setdiff1d(draft.breaches(), stays)):
                    break
            draft.mend(pending)
            draft.compute()
            draft.keep_bins()
            cells.put(stays, schema.real(j, rows[stays]))
            broken[np.setdiff1d(draft.breaches(), stays)] = True
            levels[j] = marginal.levels(cells)
        return [table[j] for j in range(len(schema.columns))], broken


def generate(
    request: Request, folds: np.ndarray, order: np.ndarray, rng: np.random.Generator
) -> tuple[Table, Schema]:
    """A synthetic row for each row, from a model that saw none of the rows in its fold.

    Every model sees fold -1. The random numbers are public, so rows take them in an `order` that
    tells no more than the known columns do.
    """
    schema, n = Schema.of(request, rng), len(folds)
    table = [Cells(np.empty(n), np.empty(n, dtype=np.int64)) for _ in request.columns]
    n_models = max(1, folds.max() + 1)
    model_of = np.where(folds[order] < 0, np.arange(n) % n_models, folds[order])
    for fold, stream in enumerate(rng.spawn(n_models)):
        held_out = np.isin(request.people, request.people[folds == fold])
        # Someone with rows in every fold would leave nothing to learn from.
        seen = ~held_out if np.mean(~held_out) > 0.25 else folds != fold
        generator = Generator.fit(schema, np.flatnonzero(seen), stream)
        rows = order[model_of == fold]
        with progress("Drawing synthetic rows", len(rows)) as advance:
            for chunk in np.array_split(rows, 1 + len(rows) // _CHUNK_ROWS):
                for cells, drawn in zip(table, generator.draw(chunk, stream), strict=True):
                    cells.put(chunk, drawn)
                advance(len(chunk))
    return table, schema


@dataclass(frozen=True, eq=False)
class _Draft:
    """Column j of a table that is being drawn, and the rules between it and the earlier ones."""

    schema: Schema
    j: int
    table: dict[int, Cells]
    rng: np.random.Generator

    @cached_property
    def _bounds(self) -> tuple[np.ndarray, np.ndarray]:
        low, high = (np.full(len(self.table[self.j].words), end) for end in (-np.inf, np.inf))
        for first, second in self.schema.rules.orders:
            if second == self.j and first in self.table:
                low = np.fmax(low, self.table[first].amounts)
            if first == self.j and second in self.table:
                high = np.fmin(high, self.table[second].amounts)
        return np.fmax(low, self._bins[0]), np.fmin(high, self._bins[1])

    @cached_property
    def _bins(self) -> np.ndarray:
        """The least and the greatest amount of each row's known bin."""
        if self.j not in self.schema.request.binned:
            return np.array([-np.inf, np.inf])
        known, edges = self.schema.request.binned[self.j]
        bins = np.array(self.schema.columns[known].words, dtype=int)[self.table[known].words].clip(
            0
        )
        grid = self.schema.marginals[self.j].grid
        highest = grid.nearest(edges)
        highest = grid.nearest(highest - grid.step * (highest > edges))
        lowest = grid.nearest(highest + grid.step)
        return np.array([np.append(-np.inf, lowest)[bins], np.append(highest, np.inf)[bins]])

    def keep_bins(self) -> None:
        """A known bin overrules everything else, even if it is too rare to be drawn."""
        if self.j in self.schema.request.binned:
            amounts = np.nan_to_num(self.table[self.j].amounts).clip(*self._bins)
            self.table[self.j].put(slice(None), Cells(amounts, np.full(len(amounts), -1)))

    @cached_property
    def _must_settle(self) -> list[tuple[Dependence, np.ndarray]]:
        """Dependences of earlier columns on this one, each with the codes that it has to give.

        A code that no value is known to give is -1, and asks for nothing.
        """
        found = []
        for each in self.schema.rules.dependences:
            if each.source == self.j and each.target in self.table:
                codes = self.schema.columns[each.target].encode(self.table[each.target])
                found.append((each, np.where(np.isin(codes, each.codes), codes, -1)))
        return found

    def breaches(self) -> np.ndarray:
        cells, (low, high) = self.table[self.j], self._bounds
        least, greatest = self.schema.marginals[self.j].span
        slack = self.schema.marginals[self.j].grid.step
        wrong = (cells.amounts < low) | (cells.amounts > high)
        wrong |= (cells.amounts <= least - slack) | (cells.amounts >= greatest + slack)
        wrong |= (cells.words >= 0) & (self.j in self.schema.request.binned)
        for rule, codes in self._must_settle:
            settled = rule(cells)
            wrong |= (settled >= 0) & (codes >= 0) & (settled != codes)
        return np.flatnonzero(wrong)

    def mend(self, rows: np.ndarray) -> None:
        """For rows that the model seldom draws rightly: any value that the rules allow."""
        if not len(rows):
            return
        cells, (low, high) = self.table[self.j], self._bounds
        reserve = self.schema.marginals[self.j].sample(_RESERVE, self.rng)
        for rule, codes in self._must_settle:
            settled = rule(reserve)
            wrong = rows[(rule(cells.take(rows)) != codes[rows]) & (codes[rows] >= 0)]
            for alike in filter(len, members(codes[wrong])):
                if len(choices := np.flatnonzero(settled == codes[wrong[alike[0]]])):
                    cells.put(wrong[alike], reserve.take(self.rng.choice(choices, len(alike))))
        rows = rows[(cells.amounts[rows] < low[rows]) | (cells.amounts[rows] > high[rows])]
        amounts = np.sort(reserve.amounts[reserve.words < 0])
        first, end = amounts.searchsorted(low[rows]), amounts.searchsorted(high[rows], "right")
        chosen = np.append(amounts, np.nan)[self.rng.integers(first, np.maximum(end, first + 1))]
        nearest = cells.amounts[rows].clip(low[rows], high[rows])
        grid = self.schema.marginals[self.j].grid
        cells.amounts[rows] = np.where(first < end, chosen, grid.nearest(nearest))

    def compute(self) -> None:
        """What earlier columns settle is looked up or computed, and not drawn."""
        schema, cells = self.schema, self.table[self.j]
        for rule in schema.rules.dependences:
            if rule.target == self.j and rule.source in self.table:
                codes = rule(self.table[rule.source])
                cells.put(codes >= 0, schema.columns[self.j].cells(codes[codes >= 0]))
        for formula in schema.rules.formulas:
            if formula.target == self.j:
                self._apply(formula)

    def _apply(self, formula: Formula) -> None:
        schema, cells, marginal = self.schema, self.table[self.j], self.schema.marginals[self.j]
        used = {j for each in schema.rules.formulas if each is not formula for j in each.inputs}
        used |= {each.target for each in schema.rules.formulas} | {*schema.request.known}
        used |= {j for each in schema.rules.dependences for j in (each.source, each.target)}
        used |= {j for each in schema.rules.orders for j in each}
        for _ in range(_REDRAWS):
            amounts = marginal.grid.nearest(formula({j: c.amounts for j, c in self.table.items()}))
            rows = np.flatnonzero(marginal.coincides(amounts))
            if not len(rows):
                break
            # A result that is someone's own by chance moves, with inputs that no other rule uses.
            for j in set(formula.inputs) - used:
                inputs = self.table[j].amounts
                inputs[rows] = schema.marginals[j].nearby(inputs[rows], self.rng)
        amounts = marginal.grid.nearest(formula({j: c.amounts for j, c in self.table.items()}))
        np.copyto(cells.amounts, amounts, where=np.isfinite(amounts) & (cells.words < 0))


def _drawing_order(precedes: np.ndarray, request: Request) -> list[int]:
    """The table's own, except where a rule needs a column earlier. Kept columns come last."""
    free = [j for j in range(len(precedes)) if j not in request.known]
    order: list[int] = []
    for j in sorted(free, key=lambda j: precedes[list(request.kept), j].any()):
        needed = [each for each in free if precedes[each, j] and each not in order]
        order += sorted(needed, key=lambda each: precedes[:, each].sum())
    return order


def _fit_column(
    schema: Schema, j: int, earlier: list[int], levels: dict[int, np.ndarray], rows: np.ndarray
) -> ColumnModel:
    marginal = schema.marginals[j]
    n_levels = len(marginal.shares)
    if len(rows) == 0:
        terms = tuple(((), level) for level in range(n_levels))
        constant = Conditional(np.eye(n_levels, dtype=np.float32), terms, np.log(marginal.shares))
        return ColumnModel([], {}, constant)
    people = combinations(schema.request.people[rows])
    once = 1 / np.bincount(people)[people]  # so that a person counts once
    tables = {}
    for each in earlier:
        cells = levels[each] % len(schema.bases[each]) * n_levels + levels[j]
        counts = np.bincount(cells, once, len(schema.bases[each]) * n_levels)
        tables[each] = counts.reshape(-1, n_levels)
    strength = {each: _association(tables[each], schema, each, j) for each in earlier}
    parents = sorted(earlier, key=lambda each: -strength[each])[:_MOST_PARENTS]
    forbidden = {
        each: _never_seen(tables[each], schema.marginals[each], marginal) for each in parents
    }
    forbidden = {each: mask for each, mask in forbidden.items() if mask.any()}
    x, offsets = _inputs(schema, parents, forbidden, levels, len(rows), marginal.basis)
    starts = np.cumsum([0, *(schema.bases[each].shape[1] for each in parents)])
    main = [
        int(start) + place
        for each, start in zip(parents, starts, strict=False)
        for place in range(schema.marginals[each].main_effects.shape[1])
    ]
    contrasts = range(marginal.main_effects.shape[1] if n_levels > 2 else 1)
    allowed = min(schema.request.untested.get(j, 0), _MOST_UNTESTED_TERMS / max(1, len(contrasts)))
    untested = [(f, c) for f in main for c in contrasts if len(main) <= allowed and n_levels > 1]
    data = Observations(x, levels[j], offsets, schema.weights[rows], people)
    return ColumnModel(parents, forbidden, fit_conditional(data, marginal.basis, untested))


def _inputs(
    schema: Schema,
    parents: list[int],
    forbidden: dict[int, np.ndarray],
    levels: dict[int, np.ndarray],
    n: int,
    by_level: np.ndarray,
) -> tuple[np.ndarray, np.ndarray]:
    """The parents' features, and the logits that their rules add."""
    x = np.hstack([np.empty((n, 0), np.float32), *(schema.bases[j][levels[j]] for j in parents)])
    offsets = np.zeros((n, len(by_level)), dtype=np.float32)
    for parent, mask in forbidden.items():
        offsets += (mask * np.float32(_FORBIDDEN))[levels[parent]]
    return x, offsets


def _association(table: np.ndarray, schema: Schema, parent: int, j: int) -> float:
    """The largest squared correlation of a feature of the parent with one of column j."""
    a, b = schema.bases[parent], schema.bases[j][:-1]
    spreads = np.outer(table.sum(1) @ a**2 + 1, table.sum(0) @ b**2 + 1)
    return float(((a.T @ table @ b) ** 2 / spreads).max(initial=0))


def _never_seen(table: np.ndarray, parent: Marginal, own: Marginal) -> np.ndarray:
    """Pairs of levels that nobody combines, though by chance many would: unmarried, and a wife."""
    a, b = np.pad(_coarse_sets(parent), ((0, 1), (0, 0))), _coarse_sets(own)
    expected = np.outer(table.sum(1) @ a, table.sum(0) @ b) / table.sum()
    return a @ ((a.T @ table @ b == 0) & (expected >= SURPRISE)) @ b.T > 0


def _coarse_sets(marginal: Marginal) -> np.ndarray:
    """A row for each level: its word or its stretch of amounts, and whether it is filled."""
    n, levels = marginal.n_amount_levels, np.arange(len(marginal.shares))
    coarse = np.where(levels < n, levels * min(n, _COARSE_LEVELS) // max(n, 1), levels)
    words = marginal.column.blanks()[len(marginal.column.amounts) :]
    filled = ~np.isin(levels, marginal.word_levels[:-1][words])
    return np.column_stack([coarse[:, None] == np.unique(coarse), filled]).astype(np.float64)
