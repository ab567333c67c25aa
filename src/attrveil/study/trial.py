"""The function that runs trials, in this process or on a worker."""

import platform
import time
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cache, partial
from importlib.metadata import version
from typing import Any

import numpy as np
import torch
from threadpoolctl import threadpool_limits

from attrveil.auditing.auditor import Auditor
from attrveil.auditing.findings import Findings, View
from attrveil.core.attribute import cell_counts, combine
from attrveil.core.dataset import Inputs
from attrveil.core.estimate import Estimate
from attrveil.core.jsonable import jsonable
from attrveil.correlation.statistical import association, statistical_reliability
from attrveil.hiders.base import Candidate, Task
from attrveil.study.bench import Bench, bench_for
from attrveil.study.grid import Recipe
from attrveil.study.store import Outcome
from attrveil.study.subjects import Labels
from attrveil.workflows.fit import checked, fit_in, set_up
from attrveil.workflows.learning import impose
from attrveil.workflows.method import build_hider
from attrveil.workflows.sweep import measures
from attrveil.workflows.workspace import FOR_AUDIT

_LANES = 8  # floats in a vector instruction
_SEEN_ROWS = (
    "These attackers learnt from rows that the encoder was fitted on. What they find is real, but "
    "they cannot show that a budget is met."
)

Audited = tuple[Findings, float, dict[str, Any]]  # with the hider's setting and its details


@dataclass(frozen=True)
class Job:
    """Trials that differ at most in lambda. Those not `wanted` are there to complete the stack."""

    recipes: tuple[Recipe, ...]
    wanted: tuple[int, ...]
    device: str


def run_job(job: Job, labels: Labels, inputs: Inputs) -> list[Outcome]:
    """An outcome for each wanted trial. A trial that fails does not stop the others."""
    started = time.process_time()
    # Sums are rounded differently on more threads, and training magnifies the difference.
    torch.set_num_threads(1)
    threadpool_limits(1)
    first = job.recipes[0]
    try:
        bench = bench_for(labels, inputs, first.seed, job.device)
        shared = _relation(bench, first)
        audits = _stacked(bench, job) if first.privacy_weight is not None else _fitted(bench, first)
        outcomes = [_outcome(audit, shared) for audit in audits]
    except Exception as error:
        outcomes = [Outcome.failure(error)] * len(job.wanted)
    seconds = (time.process_time() - started) / len(outcomes)
    return [replace(each, versions=versions(), cpu_seconds=seconds) for each in outcomes]


@cache
def versions() -> dict[str, str]:
    packages = ("attrveil", "torch", "numpy", "scipy", "scikit-learn", "pandas")
    return {"python": platform.python_version(), **{name: version(name) for name in packages}}


def _fitted(bench: Bench, recipe: Recipe) -> Iterator[Callable[[], Audited]]:
    """Exactly what `fit` does."""

    def audit() -> Audited:
        result = fit_in(bench.under(recipe.protocol), recipe.request, with_forecast=False)
        return result, result.setting, result.details

    yield audit


def _stacked(bench: Bench, job: Job) -> Iterator[Callable[[], Audited]]:
    first = job.recipes[0]
    workspace = bench.under(first.protocol)
    hider = build_hider(first.method, first.request, workspace)
    auditor, learnt = set_up(workspace, first.request, hider, searching=False)
    doubts = list(workspace.doubts)
    if first.protocol == "paper_then_strict":
        auditor = bench.workspace.auditor(workspace.split(FOR_AUDIT), hider_was_trained=True)
        doubts.append(_SEEN_ROWS)
    workspace.share_baselines(auditor)
    width = _stack_width(learnt.task, hider.get_params()["dim"])
    for start in range(0, len(job.recipes), width):
        if wanted := [each - start for each in job.wanted if start <= each < start + width]:
            lambdas = [each.privacy_weight or 0.0 for each in job.recipes[start : start + width]]
            candidates = hider.candidates(learnt.task, lambdas)
            for index in wanted:
                yield partial(
                    _audit, auditor, candidates[index], learnt.x, doubts, workspace.warnings
                )


def _stack_width(task: Task, dim: int) -> int:
    """How many members can share a stack and each get the very weights that it would get alone.

    Adam rounds whole vectors of floats one way and the remainder another. So each of a member's
    arrays must be whole vectors, or, as with the output biases, all remainder.
    """
    classes = max(each.n_classes for each in (*task.keep, *task.hide))
    return 1 if dim % (2 * _LANES) else max(1, (_LANES - 1) // classes)


def _audit(
    auditor: Auditor,
    candidate: Candidate,
    x: np.ndarray,
    doubts: Sequence[str],
    warnings: Sequence[str],
) -> Audited:
    findings = auditor.audit(checked(candidate.release.apply(x)), {}, doubts)
    findings = replace(findings, warnings=(*findings.warnings, *candidate.warnings, *warnings))
    return findings, candidate.setting, candidate.details


def _relation(bench: Bench, recipe: Recipe) -> dict[str, Any]:
    """SR and the association of the training rows at the imposed ratio, and their FR."""
    data, request = bench.workspace.data, recipe.request
    rows = impose(bench.workspace, bench.train, request.impose_sr, request.cell_ratio)
    counts = cell_counts(combine(data.keep).take(rows), combine(data.hide).take(rows))
    return {
        "sr": statistical_reliability(counts),
        "association": association(counts),
        **_ends("fr", bench.fr if recipe.measure_fr else None),
    }


def _outcome(audit: Callable[[], Audited], shared: dict[str, Any]) -> Outcome:
    try:
        findings, setting, details = audit()
    except Exception as error:
        return Outcome.failure(error)
    certificate = findings.certificate
    figures = {
        "setting": setting,
        **shared,
        "verdict": findings.verdict,
        "certified_advantage": certificate.advantage if certificate else None,
        "own_adversary_accuracy": max(
            details.get("own_adversary_accuracy", {}).values(), default=None
        ),
        **_view(findings.overall),
        **{f"beyond_target_{name}": value for name, value in _view(findings.beyond_target).items()},
    }
    return Outcome(jsonable(figures), list(findings.warnings))


def _view(view: View) -> dict[str, Any]:
    kept = next((each for each in view.kept if each.utility == view.utility), None)
    hidden = next((each for each in view.hidden if each.advantage == view.advantage), None)
    return {
        **measures(view),
        **_ends("baseline_target_accuracy", kept.baseline_accuracy if kept else None),
        **_ends("baseline_attacker_accuracy", hidden.baseline_accuracy if hidden else None),
        "attacker": hidden.attacker if hidden else None,
        "in_doubt": bool(view.doubts),
    }


def _ends(name: str, estimate: Estimate | None) -> dict[str, float | None]:
    ends = (("", "value"), ("_low", "low"), ("_high", "high"))
    return {name + suffix: getattr(estimate, end, None) for suffix, end in ends}
