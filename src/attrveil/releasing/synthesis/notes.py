"""What is worth saying of a generated pool: the rules that it keeps, and the values it merged."""

from collections.abc import Collection, Iterator
from dataclasses import replace

import numpy as np
import pandas as pd

from attrveil.core.table import Table
from attrveil.releasing.population.pool import KeptRule, PoolNotes
from attrveil.releasing.rules.expressions import Comparison
from attrveil.releasing.rules.regressions import seemingly_derived
from attrveil.releasing.synthesis.training import TrainingSet

_MOST_BREACHES = 0.02


def pool_notes(training: TrainingSet, table: Table, generator: str, units: np.ndarray) -> PoolNotes:
    """`units` says which of the table's rows were drawn as one person's."""
    schema, sample = training.schema, training.sample
    n_released = len(schema.layout.columns) - schema.layout.n_unreleased
    known, names = schema.layout.known, names_in_rules(training)
    released, lags = set(range(n_released)), set(schema.layout.lags)
    rules = [
        (places, rule, ties and places <= released)
        for places, rule, ties in _breaches(training, table, names, units)
        if places & released and places <= released | lags
    ]
    is_kept: dict[tuple[int, ...], bool] = {}
    for places, rule in ((tuple(sorted(places)), rule) for places, rule, ties in rules if ties):
        holds = rule.broken_rows <= _MOST_BREACHES * len(table)
        is_kept[places] = is_kept.get(places, True) and holds

    def tied(holds: bool) -> tuple[tuple[str, ...], ...]:
        return tuple(
            tuple(names[j] for j in tie) for tie in sorted(is_kept) if is_kept[tie] == holds
        )

    ruled = {j for places in is_kept for j in places}
    free = [j for j in range(n_released) if j not in known]
    derived = seemingly_derived(sample, [j for j in free if j not in ruled])
    return PoolNotes(
        generator,
        tuple({rule.text: rule for _, rule, _ in reversed(rules)}.values())[::-1],
        tuple(names[j] for j, _ in derived),
        tied(True),
        tied(False),
        {names[j]: schema.marginals[j].n_merged for j in free if schema.marginals[j].n_merged},
    )


def names_in_rules(training: TrainingSet) -> list[str]:
    return [
        f"previous {column.name}" if j in training.schema.layout.lags else column.name
        for j, column in enumerate(training.schema.columns)
    ]


def comparisons(training: TrainingSet) -> list[Comparison]:
    """The rules that compare amounts, whether declared or found."""
    rules = training.schema.rules
    sums = [set(equation.inputs) for equation in rules.equations]
    orders = [
        order.comparison(training.columns)
        for order in rules.orders  # that a part is less than its total goes without saying
        if not any({order.first, order.second} <= terms for terms in sums)
    ]
    declared = training.schema.layout.declared
    return list(dict.fromkeys([*declared, *rules.equations, *rules.checks, *orders]))


def without_breaches(notes: PoolNotes, keys: Collection[str]) -> PoolNotes:
    """For rows that have since lost those which repeat one of `keys`, or break a declared rule."""
    mended = set(map(_no_repeats, keys))
    rules = (
        replace(rule, broken_rows=0) if rule.declared or rule.text in mended else rule
        for rule in notes.rules
    )
    return replace(notes, rules=tuple(rules))


def _no_repeats(name: str) -> str:
    return f"nobody has the same {name} twice"


def _breaches(
    training: TrainingSet, table: Table, names: list[str], units: np.ndarray
) -> Iterator[tuple[set[int], KeptRule, bool]]:
    """Each rule's columns, how the synthetic rows keep it, and whether it determines a column."""
    columns, layout, rules = training.columns, training.schema.layout, training.schema.rules
    amounts = dict(enumerate(table.amounts.T))
    for rule in comparisons(training):
        kept = KeptRule(rule.text(names), rule in layout.declared, int(rule.broken(amounts).sum()))
        yield set(rule.inputs), kept, rule.relation == "="
    for link in rules.dependences:
        source, target = link.source, link.target
        is_known = bool({source, target} & {*layout.known})
        whole = link.learnt(columns, training.people, least=1) if is_known else link
        codes = whole(columns, table.column(source))
        n_broken = int(
            np.sum((codes >= 0) & (codes != columns[target].encode(table.column(target))))
        )
        # Below a half, too few people share a value for it to be looked up.
        if np.mean(codes >= 0) > 0.5 and not {source, target} & {*layout.lags}:
            text = f"{names[source]} determines {names[target]}"
            yield {source, target}, KeptRule(text, False, n_broken), True
    for shared in rules.shared:
        leader, follower = names[shared.leader], names[shared.follower]
        when = f"within each {leader}" if shared.is_flag else f"for as long as {leader} does"
        yield {shared.follower}, KeptRule(f"{follower} stays the same {when}", False, 0), False
    for j in (j for j in rules.unique if j not in training.schema.reserves):
        cells = pd.DataFrame(dict(enumerate(table.column(j))))
        is_repeat = cells.assign(person=units).duplicated() & ~columns[j].is_blank(table.column(j))
        is_repeat &= table.column(j).words != len(columns[j].words)  # OTHER stands for many
        yield (
            {j},
            KeptRule(_no_repeats(names[j]), False, int(is_repeat.sum())),
            False,
        )
