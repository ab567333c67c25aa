"""Run a study, or what is left of it."""

from collections.abc import Sequence
from os import PathLike
from pathlib import Path

from attrveil.core.progress import progress
from attrveil.study.grid import Trial, expand
from attrveil.study.result import Failure, StudyResult, trial_warnings
from attrveil.study.spec import read_spec
from attrveil.study.store import Outcome, Store
from attrveil.study.subjects import read_subjects
from attrveil.study.trial import Job, run_job, versions
from attrveil.study.venues import Venue, check_venue, open_venue


def run_study(
    spec: str | PathLike[str],
    out: str | PathLike[str],
    *,
    workers: int | None = None,
    scheduler: str | None = None,
    device: str = "auto",
) -> StudyResult:
    """Run the trials of `spec` that `out` does not hold yet, and write the table of them all.

    They run in this process, on `workers` local processes, or on the Dask cluster at `scheduler`.
    """
    study = read_spec(Path(spec))
    check_venue(workers, scheduler, device)
    store = Store(Path(out))
    jobs = list(expand(study, read_subjects(study)))
    trials = [trial for job in jobs for trial in job]
    outcomes = {each.key: found for each in trials if (found := store.finished(each.key))}
    reused = sum(each.key in outcomes for each in trials)
    warnings = []
    if store.damaged:
        warnings.append(f"{len(store.damaged):,} stored trial(s) were damaged, and ran again.")
    if reused < len(trials):
        with open_venue(workers, scheduler, device) as venue:
            store.claim()
            warnings += [*venue.warnings, *_run_the_rest(jobs, outcomes, venue, store)]
    finished = [each for each in trials if outcomes[each.key].error is None]
    failures = [Failure(str(each), error) for each in trials if (error := outcomes[each.key].error)]
    if failures:
        warnings.append(
            f"{len(failures):,} trial(s) failed, and will be tried again on the next run. "
            f"The first ({failures[0].trial}): {failures[0].error}"
        )
    result = StudyResult(
        name=study.name,
        trials=len(trials),
        reused=reused,
        failed=len(failures),
        failures=tuple(failures),
        warnings=(*warnings, *trial_warnings(finished, outcomes)),
        versions=versions(),
        cpu_seconds=sum(outcomes[each.key].cpu_seconds for each in finished),
        spec=study.written,
        rows=tuple({**t.columns, **outcomes[t.key].figures, "key": t.key} for t in finished),
    )
    result.write_beside_trials(store.folder)
    return result


def _run_the_rest(
    jobs: Sequence[list[Trial]], outcomes: dict[str, Outcome], venue: Venue, store: Store
) -> list[str]:
    """Store each job's outcomes as they arrive, and add them to `outcomes`. Return warnings."""
    work = [
        (trials, wanted)
        for trials in jobs
        if (wanted := tuple(i for i, each in enumerate(trials) if each.key not in outcomes))
    ]
    sources = dict.fromkeys(trials[0].subject.source for trials, _ in work)
    portable = {each: each.portable(venue.device, venue.executor) for each in sources}
    calls = [
        (
            Job(tuple(each.recipe for each in trials), wanted, str(venue.device)),
            trials[0].subject.labels,
            portable[trials[0].subject.source][0],
        )
        for trials, wanted in work
    ]
    left, in_all = sum(len(wanted) for _, wanted in work), sum(map(len, jobs))
    with progress(f"Running {left:,} of {in_all:,} trials", left) as advance:
        for number, results in venue.run(run_job, calls):
            trials, wanted = work[number]
            if isinstance(results, BaseException):  # such as a job that kills every worker
                results = [Outcome.failure(results)] * len(wanted)
            for index, outcome in zip(wanted, results, strict=True):
                store.write(trials[index].key, trials[index].columns, outcome)
                outcomes[trials[index].key] = outcome
            advance(len(wanted))
    return [warning for _, warnings in portable.values() for warning in warnings]
