"""The trials that a spec stands for, grouped into the jobs that run them."""

import itertools
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

from attrveil.study.pairs import AttributePair, digest
from attrveil.study.spec import Options, Ratio, Spec
from attrveil.study.store import TRIAL_FORMAT
from attrveil.workflows.options import OPTIONS, Request


@dataclass(frozen=True)
class TrialConfig:
    """All that defines a trial, but for its data."""

    method: str
    protocol: str
    ratio: Ratio
    seed: int
    measure_fr: bool
    dim: int | None = None
    privacy_weight: float | None = None
    budget: float | None = None
    options: Options = ()

    @property
    def request(self) -> Request:
        return Request(
            method=self.method,
            max_advantage=self.budget,
            privacy_weight=self.privacy_weight,
            dim=self.dim,
            impose_sr=self.ratio if isinstance(self.ratio, float) else None,
            cell_ratio=self.ratio if isinstance(self.ratio, tuple) else None,
            **{name: value for name, value in self.options if name in OPTIONS},
        )


@dataclass(frozen=True, eq=False)
class Trial:
    pair: AttributePair
    config: TrialConfig

    @cached_property
    def key(self) -> str:
        """The paper's own experiment has no verdict, and has not changed since format 1."""
        papers = self.config.protocol == "paper" and self.config.privacy_weight is not None
        return self.key_in_format(1 if papers else TRIAL_FORMAT)

    def key_in_format(self, number: int) -> str:
        config = dict(vars(self.config))
        config.update(config.pop("options"))
        return digest(number, self.pair.digest, config)

    @property
    def columns(self) -> dict[str, Any]:
        """Its place in the grid, as results.csv shows it."""
        config, request = self.config, self.config.request
        return {
            "dataset": self.pair.dataset,
            "keep": self.pair.keep,
            "hide": self.pair.hide,
            "method": config.method,
            "protocol": config.protocol,
            "setting": config.privacy_weight,
            "budget": config.budget,
            "dim": config.dim,
            **dict(config.options),
            "imposed_sr": request.impose_sr,
            "cell_ratio": request.cell_ratio and ":".join(f"{n:g}" for n in request.cell_ratio),
            "seed": config.seed,
        }

    def __str__(self) -> str:
        return ", ".join(f"{k} {v}" for k, v in self.columns.items() if v is not None)


def expand(spec: Spec, pairs: Sequence[AttributePair]) -> Iterator[list[Trial]]:
    """Trials job by job: a pair's lambdas are one job, and any other trial is its own.

    Jobs that share features, FR and baselines follow one another, since a worker keeps the last.
    """
    axes = (pairs, spec.seeds, spec.protocols, spec.ratios, spec.hiders)
    for pair, seed, protocol, ratio, hider in itertools.product(*axes):
        config = TrialConfig(
            hider.method, protocol, ratio, seed, spec.measure_fr, hider.dim, options=hider.options
        )
        if hider.lambdas:
            yield [Trial(pair, replace(config, privacy_weight=each)) for each in hider.lambdas]
        else:
            for budget in hider.budgets or (None,):
                yield [Trial(pair, replace(config, budget=budget))]
