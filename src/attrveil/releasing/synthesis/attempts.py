"""A pool that is unlike the real rows is drawn again another way, before any key is drawn."""

from collections.abc import Callable, Collection, Iterable
from dataclasses import replace
from itertools import chain
from typing import NamedTuple

import numpy as np

from attrveil.auditing.decision import Aspect, Flaw
from attrveil.core.records import Estimate
from attrveil.core.sampling import child_rng
from attrveil.core.table import Table
from attrveil.releasing.faithfulness.aspects import Side
from attrveil.releasing.faithfulness.detection import least_flattering
from attrveil.releasing.faithfulness.flaws import PoolCheck, check_pool
from attrveil.releasing.faithfulness.siblings import sibling_flaws
from attrveil.releasing.population.pool import Pool
from attrveil.releasing.population.population import Population
from attrveil.releasing.synthesis.synthesiser import Synthesiser, kind_for

_ATTEMPTS = 3


class Attempt(NamedTuple):
    synthesiser: Synthesiser
    pools: Iterable[Pool]
    flaws: tuple[Flaw, ...]
    mended: tuple[Flaw, ...]  # those of earlier attempts, of which the synthesiser was told
    real_or_fake: Estimate | None = None


def _check(population: Population, pool: Pool, approximate: Collection[str]) -> PoolCheck:
    """Of linked people, each table is checked beside its parent's columns."""
    assert isinstance(pool.rows, Table)
    rng, tables = child_rng(population.seed, "flaws"), [population.table(), pool.rows]
    linking, n_columns = population.linking, len(population.pooled)
    if linking is not None:
        counts = [child.count_name for child in linking.children]
        summaries = range(n_columns - len(linking.summaries), n_columns)
        tables = [
            t.without([j for j in summaries if population.pooled[j] not in counts]) for t in tables
        ]
    real, drawn = (Side(table, population.people, population.units) for table in tables)
    checks = [check_pool(real, drawn, rng, approximate)]
    parents: dict[str | None, list[Table]] = {None: tables}
    for pair in zip(linking.children if linking else (), pool.children, strict=True):
        parents[pair[0].name] = [child.table for child in pair]
        if (len(pair[0]) and not len(pair[1])) or not pair[0].table.types:
            continue  # the number of its rows has been checked
        real, drawn = (
            Side(child.table.beside(parent.take(child.parent_rows)), child.person, child.units)
            for child, parent in zip(pair, parents[pair[0].parent], strict=True)
        )
        checks.append(check_pool(real, drawn, rng, approximate, n_judged=len(pair[0].table.types)))
    flaws = tuple(flaw for check in checks for flaw in check.flaws)
    flaws += tuple(sibling_flaws(linking, pool.children, approximate)) if linking else ()
    return PoolCheck(flaws, least_flattering(check.real_or_fake for check in checks))


def most_faithful(
    population: Population, approximate: Collection[str], new_rng: Callable[[], np.random.Generator]
) -> Attempt:
    """The first attempt without a flaw, or else the one with the fewest."""
    attempts: list[Attempt] = []
    for _ in range(_ATTEMPTS if population.own_pool is None else 1):
        synthesiser = kind_for(population).fit(population, new_rng())
        pools = synthesiser.draw(population)
        if not isinstance((pool := next(pools)).rows, Table):
            return Attempt(synthesiser, chain([pool], pools), (), ())
        flaws, real_or_fake = _check(population, pool, approximate)
        attempts.append(Attempt(synthesiser, [pool], flaws, population.flaws, real_or_fake))
        if all(flaw.aspect is Aspect.SIBLINGS for flaw in flaws):  # no other way would mend those
            break
        population = replace(population, flaws=population.flaws + flaws)
    return min(attempts, key=lambda attempt: len(attempt.flaws))
