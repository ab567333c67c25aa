"""The last step of a release: its result, and the only place from which rows leave."""

from dataclasses import replace
from typing import Any

import numpy as np

from attrveil.api.job import Job
from attrveil.api.release.attacking import ReleaseAssessment
from attrveil.api.release.blocks import AnyRelease, Large
from attrveil.api.release.database_checks import sources_of
from attrveil.api.release.drawing import Reading
from attrveil.api.release.result import InBlocks, ReleaseResult, write_files
from attrveil.api.release.ways_forward import ways_forward
from attrveil.api.result import Run, describe_run
from attrveil.auditing.decision import Decision, Evidence, decide
from attrveil.auditing.findings import Findings
from attrveil.core.dataset import Dataset, Inputs
from attrveil.releasing.assignment.vector_rows import VectorRows
from attrveil.releasing.blocks.spooled_release import SpooledRelease
from attrveil.releasing.blocks.streamed import LargeFile
from attrveil.releasing.evidence import further_value_alarms
from attrveil.releasing.ledger.earlier_releases import Fingerprint
from attrveil.releasing.ledger.store import Ledger
from attrveil.releasing.measures.fidelity import vector_fidelity
from attrveil.releasing.output.linked import ReleasedDatabase, digest_of_tables
from attrveil.releasing.population.population import Population
from attrveil.report.commands.release import next_steps
from attrveil.report.reasons import worded
from attrveil.report.release_limits import (
    against,
    batch_warnings,
    block_warnings,
    drift_warnings,
    not_covered,
    pool_warnings,
)


def commit(
    job: Job,
    reading: Reading,
    released: AnyRelease,
    assessment: ReleaseAssessment,
    decision: Decision,
    ledger: Ledger,
) -> ReleaseResult:
    """Rows are recorded before any file appears, so that none is ever unrecorded."""
    population, large = reading
    result = _result(job, population, released.n_rows, assessment, worded(decision))
    if isinstance(released, ReleasedDatabase):
        result, released = (
            replace(result, tables=released.outlines),
            replace(released, source=sources_of(job)),
        )
        result = result.warned(*released.database.notes)
    else:
        result = replace(result, released_columns=released.column_names)
    result = result.warned(*_warnings(reading, assessment, ledger))
    if large:
        result = _of_the_whole(result, job, large, assessment.device)
    if not job.gives_rows(decision.send):
        return write_files(result, None, None, job.report, job.overwrite)

    def record() -> None:
        if assessment.recipient.identified:
            replaced = assessment.earlier[-1:] if job.replaces_unsent else []
            Fingerprint(population).remember(ledger.identity, replaced)
            ledger.save("identified", True)
        ledger.commit()

    result = replace(result, _released=released)
    if job.out is None and isinstance(released, ReleasedDatabase):
        digests = result.run.digests | {"release": digest_of_tables(released.database)}
        result = replace(result, run=replace(result.run, digests=digests))
    elif job.out is None and not isinstance(released, SpooledRelease):
        result = replace(result, run=result.run.with_digest("release", result.released))
    elif job.out and job.keys is None and not (job.keep_order or job.carry):
        result = result.warned("Without --keys, nobody can join this release back to your rows.")
    return write_files(result, job.out, job.keys, job.report, job.overwrite, record)


def _of_the_whole(result: ReleaseResult, job: Job, large: Large, device: str) -> ReleaseResult:
    """So far, the result describes the sample."""
    if isinstance(large, LargeFile):
        run = replace(result.run, rows=large.blocks.rows, labels_digest=large.labels_digest[:16])
    else:
        run = _run(job, large.whole, device)
    blocks = InBlocks(large.blocks.count, result.scope.people, large.lost_values)
    if not job.gives_rows(result.holds):  # no block was drawn, so the real numbers must do
        tables = tuple(replace(table, released_rows=table.real_rows) for table in result.tables)
        n_rows = sum(table.real_rows for table in tables if table.role != "public")
        result = replace(result, tables=tables, released_rows=n_rows or run.rows)
    result = replace(result, run=run, blocks=blocks)
    return result.warned(*block_warnings(large.lost_values))


def _warnings(reading: Reading, assessment: ReleaseAssessment, ledger: Ledger) -> list[str]:
    """The run that made the newest batch may have crashed before anyone read its warnings."""
    batch, record = assessment.batch, f"warnings of batch {ledger.n_batches}"
    found = list(reading.population.warnings)
    found += (
        drift_warnings(batch)
        if batch and not batch.is_first
        else pool_warnings(assessment.first.scope, reading.large is not None)
    )
    if (stored := ledger.load(record)) is None:
        ledger.save(record, found)
    found += [*(stored or ()), *(batch_warnings(batch) if batch else ())]
    if assessment.earlier and not assessment.recipient.identified:
        found.append(
            "Some of these people were released to an identified recipient before. This answer "
            "holds only if the recipient of this file cannot tell whose row is whose."
        )
    return list(dict.fromkeys(found))


def _result(
    job: Job, population: Population, n_rows: int, assessment: ReleaseAssessment, decision: Decision
) -> ReleaseResult:
    first, target, recipient = assessment.first, assessment.target, assessment.recipient
    findings = _judged(assessment.findings, assessment.evidence, decision)
    limits = tuple(not_covered(first.scope, target.terms, recipient, target.budgets))
    undoing = further_value_alarms(
        first.attacks.further_values, assessment.given_away, target.budgets
    )
    rows, is_refused = target.rows, not (decision.send or job.ignore_verdict)
    result = ReleaseResult(
        **vars(replace(findings, not_covered=limits, warnings=())),
        **vars(first),
        decision=decision,
        recipient=recipient,
        against=against(first.scope, recipient),
        given_away=assessment.given_away,
        undone_by=tuple(alarm.subject for alarm in undoing),
        ways_forward=ways_forward(job, assessment, decision) if is_refused else (),
        vectors=vector_fidelity(rows, target.released, target.sample)
        if isinstance(rows, VectorRows)
        else None,
        batch=assessment.batch,
        budgets=dict(target.budgets),
        released_rows=n_rows,
        dry_run=job.dry_run,
        run=_run(job, population, assessment.device),
    )
    return replace(result, next_steps=next_steps(result.to_dict()))


def _judged(findings: Findings, evidence: Evidence, decision: Decision) -> Findings:
    """The audit's figures, with the decision's verdict on each hidden attribute."""
    proof = evidence.bounds[0].certificate if decision.verdict == "certified" else None
    hidden = []
    for finding in findings.judged.hidden:
        bounds = tuple(bound for bound in evidence.bounds if bound.hidden == finding.name)
        alarms = tuple(alarm for alarm in evidence.alarms if alarm.hidden == finding.name)
        verdict = decide(Evidence(bounds, alarms, evidence.faults)).verdict
        doubts = tuple(doubt for bound in bounds for doubt in bound.doubts)
        hidden.append(replace(finding, verdict=verdict, certificate=proof, doubts=doubts))
    view: dict[str, Any] = {findings.view: replace(findings.judged, hidden=tuple(hidden))}
    return replace(
        findings,
        **view,
        verdict=decision.verdict,
        certificate=proof,
        reasons=() if decision.send else tuple(reason.text for reason in decision.reasons),
    )


def _run(job: Job, population: Population, device: str) -> Run:
    n, vectors = len(population), population.vectors
    inputs = Inputs("table", population.cells.filter(list(population.columns)))
    inputs = inputs if vectors is None else Inputs("vectors", vectors)
    data = Dataset(
        inputs, population.keep, population.hide, (), population.groups, None, np.arange(n), n
    )
    roles = {"keep": job.keep, "hide": job.hide, "known": job.known, "carry": job.carry}
    named = {role: population.origin.find(names) for role, names in roles.items() if names}
    return describe_run(
        job.data, replace(data, columns=population.described()), job.arguments | named, device
    )
