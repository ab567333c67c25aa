"""The steps of a release that make its rows: read, synthesise, check, and stage."""

from dataclasses import replace
from pathlib import Path
from typing import NamedTuple, cast

import numpy as np

from attrveil.api.config import refuse
from attrveil.api.job import Job
from attrveil.api.release.blocks import Large, if_divisible, lost_events, may_divide, may_stream
from attrveil.api.release.checks import roles_of, unknown_columns
from attrveil.api.release.database_checks import writes_database
from attrveil.auditing.decision import Flaw
from attrveil.core.cells import find_column
from attrveil.core.errors import InputError
from attrveil.core.records import Estimate
from attrveil.core.sampling import child_rng
from attrveil.core.table import Table
from attrveil.inputs.family import Family
from attrveil.inputs.origin import Origin
from attrveil.io.databases import read_database
from attrveil.io.options import as_names
from attrveil.releasing.assignment.entropy import secret_rng
from attrveil.releasing.assignment.permutation import Key
from attrveil.releasing.assignment.rows import Rows, paired
from attrveil.releasing.attacks.attackers import (
    AttackedPeople,
    of_declared,
    sample_people,
    scorable,
)
from attrveil.releasing.attacks.linkage import LinkageAttack
from attrveil.releasing.attacks.pool_check import first_sound_pool
from attrveil.releasing.blocks.in_memory import LargePopulation
from attrveil.releasing.blocks.partition import of_a_sample
from attrveil.releasing.blocks.streamed import LargeFile
from attrveil.releasing.faithfulness.aspects import Side
from attrveil.releasing.faithfulness.flaws import check_pool
from attrveil.releasing.ledger.batches import (
    Arrivals,
    examples_from,
    file_from,
    record_batch,
    sort_out,
)
from attrveil.releasing.ledger.design import Design, start_ledger
from attrveil.releasing.ledger.later_rows import read_later
from attrveil.releasing.ledger.store import Ledger
from attrveil.releasing.output.files import Released, check_formats, check_key_column, released_by
from attrveil.releasing.output.linked import ReleasedDatabase, released_people
from attrveil.releasing.population.linked.database import read_family
from attrveil.releasing.population.linked.flat import with_new_row_counts
from attrveil.releasing.population.pool import Pool
from attrveil.releasing.population.population import Population
from attrveil.releasing.population.reading import open_with_roles, read_population
from attrveil.releasing.rules.declared import with_rules
from attrveil.releasing.synthesis.attempts import most_faithful
from attrveil.releasing.synthesis.folds import FoldGenerators
from attrveil.releasing.synthesis.kinds.generated import Generated
from attrveil.releasing.synthesis.kinds.own_pool import read_pool
from attrveil.releasing.synthesis.synthesiser import Synthesiser


class Past(NamedTuple):
    ledger: Ledger
    design: Design | None  # none if the ledger was empty when this run began


class CheckedPool(NamedTuple):
    synthesiser: Synthesiser
    pool: Pool
    rows: Rows
    linkage: LinkageAttack | None  # the searches; a ledger has those of its generator
    flaws: tuple[Flaw, ...] = ()
    mended: tuple[Flaw, ...] = ()  # those of earlier pools, with which this one was drawn
    real_or_fake: Estimate | None = None  # by the check


class Draw(NamedTuple):
    checked: CheckedPool
    key: Key

    @property
    def released(self) -> np.ndarray:
        """Each real row's stand-in."""
        return self.checked.rows.synthetic[self.key.match_of_row]


class Reading(NamedTuple):
    population: Population  # of a large table, the sample
    large: Large | None = None


def read(job: Job, past: Past) -> tuple[Reading, Arrivals]:
    """Everyone in the table, and those of them who need rows."""
    (ledger, design), large = past, None
    try:
        if design is None:
            population, large = read_afresh(job)
        else:
            design.check(job.ledger_settings())
            population = read_later(
                job.data, str(job.id), job.source, job.undeclared, job.seed, ledger, design
            )
    except InputError:
        if len(unknown := unknown_columns(job)) > 1:
            refuse(unknown)
        raise
    if not writes_database(job):
        check_formats(cast(Path | None, job.out), None, is_array=population.vectors is not None)
    elif population.vectors is not None:
        raise InputError("Vectors cannot be written to a database. End --out in .npy or .parquet.")
    check_key_column(population.cells, population.vectors is not None, job.key_column)
    if job.id is None:
        return Reading(population, large), Arrivals(population)
    return Reading(population), sort_out(
        population, job.id, ledger, design, job.refresh, job.repeats == "people"
    )


def read_afresh(job: Job) -> Reading:
    source = _read_source(job)
    if isinstance(source, Population) and may_divide(job) and source.vectors is None:
        source = if_divisible(job, LargePopulation.of(source, job.block_size)) or source
    if isinstance(source, Population):
        return Reading(_prepared(job, source))
    with of_a_sample(len(source.sample)):
        return Reading(_prepared(job, source.sample), source)


def _read_source(job: Job) -> Population | Large:
    roles = roles_of(job)
    if job.people is not None:
        database = read_database(job.data, job.tables, job.source)
        family = Family.of(database, job.people, job.public, as_names(job.source.get("drop")))
        return read_family(family, roles, job.source, job.undeclared, job.seed)

    def read_rows(rows: Origin) -> Population:
        has_pool = job.pool is not None
        return read_population(
            rows, roles, job.source, job.repeats, job.undeclared, has_pool, job.seed
        )

    origin = open_with_roles(job.data, roles, job.source)
    if may_divide(job) and may_stream(job, origin):
        file = LargeFile.open(origin, job.block_size, roles, job.undeclared, read_rows)
        if large := if_divisible(job, file):
            return large
    population = read_rows(origin)
    return with_new_row_counts(population) if job.new_row_counts else population


def _prepared(job: Job, population: Population) -> Population:
    has_pool = job.pool is not None
    if population.vectors is not None and (job.rule or has_pool):
        raise InputError("--rule and --pool are for a table, and not for vectors.")
    sample = attacked_people(job, population)
    declared = (of_declared(hidden, population.undeclared) for hidden in population.hide)
    attacked = tuple(scorable(hidden, sample) for hidden in declared)
    population = with_rules(replace(population, attacked=attacked), job.rule)
    return replace(population, own_pool=read_pool(job.pool, population)) if has_pool else population


def attacked_people(job: Job, population: Population) -> AttackedPeople:
    return sample_people(population.hide, population.groups, job.seed, job.device)


def sound_pool(job: Job, population: Population, past: Past, large: Large | None) -> CheckedPool:
    """Synthesise and check. A new synthesiser's pool must be faithful, and give nobody away."""
    if past.design is not None:
        return _ledger_pool(job, population, past.ledger, past.design)
    attempt = most_faithful(population, approximate_columns(job, population), secret_rng)
    budgets = job.budgets([hidden.name for hidden in population.hide])
    sound = first_sound_pool(population, attempt.pools, attacked_people(job, population), budgets)
    flaws = attempt.flaws + (lost_events(large, population) if large else ())
    return CheckedPool(attempt.synthesiser, *sound, flaws, attempt.mended, attempt.real_or_fake)


def approximate_columns(job: Job, population: Population) -> list[str]:
    """With the parts of each."""
    parts = population.drawn_names()
    owners = [*dict.fromkeys([*parts.values(), *population.cells])]
    named = [find_column(population.own_name(name), owners) for name in job.approximate]
    return [part for part, owner in parts.items() if owner in named]


def _ledger_pool(job: Job, population: Population, ledger: Ledger, design: Design) -> CheckedPool:
    """A ledger keeps its first generator, so its pool is only compared with the batch."""
    synthesiser = Generated(FoldGenerators([design.generator.for_many_draws()], [secret_rng()]))
    pool, rng = next(synthesiser.draw(population)), child_rng(job.seed, "batch", ledger.n_batches)
    assert isinstance(pool.rows, Table)
    rows = paired(population, pool, examples_from(ledger, design, rng))
    real, drawn = (
        Side(design.generator.schema.as_drawn(table), population.people, population.units)
        for table in (population.table(), pool.rows)
    )
    check = check_pool(real, drawn, rng, approximate_columns(job, population), is_from_others=True)
    return CheckedPool(synthesiser, pool, rows, None, check.flaws)


def stage(
    job: Job, population: Population, arrivals: Arrivals, draw: Draw | None, past: Past
) -> Released | ReleasedDatabase:
    """The file as it would go out. The ledger holds its new rows, but has not committed them."""
    ledger, design = past
    if draw is not None and population.linking is not None:
        return released_people(population, draw.checked.pool, draw.key)
    if draw is not None and arrivals.unsent is not None:
        released = released_by(arrivals.unsent, draw.checked.pool, draw.key, job.key_column)
        if ledger.folder and isinstance(draw.checked.synthesiser, Generated):
            generator = draw.checked.synthesiser.folds.generators[-1]
            if design is None:
                start_ledger(ledger, population, generator, job.ledger_settings())
            record_batch(ledger, arrivals, released, generator.schema.layout.released)
    return (
        released
        if design is None
        else file_from(ledger, design, population, arrivals, job.key_column, job.undeclared)
    )
