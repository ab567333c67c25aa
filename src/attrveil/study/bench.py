"""What the trials of one pair and seed share: features, FR and baselines."""

from dataclasses import dataclass, replace
from functools import cached_property, lru_cache

import numpy as np
import torch

from attrveil.core.attribute import combine
from attrveil.core.dataset import Inputs
from attrveil.core.estimate import Estimate
from attrveil.core.seeds import child_seed
from attrveil.correlation.autoencoder import disentangle
from attrveil.correlation.feature_reliability import feature_reliability
from attrveil.features.pixels import Pixels
from attrveil.nn.device import resolve_device
from attrveil.study.subjects import Labels
from attrveil.workflows.workspace import FOR_AUDIT, Workspace


@dataclass(eq=False)
class Bench:
    workspace: Workspace

    def under(self, protocol: str) -> Workspace:
        """The same features and store of baselines, under this protocol."""
        strict = self.workspace
        if protocol == "strict":
            return strict
        paper = replace(strict, settings=replace(strict.settings, protocol="paper"))
        paper.featurised = strict.featurised
        return paper

    @cached_property
    def train(self) -> np.ndarray:
        return self.workspace.split(FOR_AUDIT).train

    @cached_property
    def fr(self) -> Estimate:
        data, seed = self.workspace.data, self.workspace.settings.seed
        kept, hidden = (combine(each).take(self.train) for each in (data.keep, data.hide))
        groups = None if data.groups is None else data.groups[self.train]
        latent = study_latent(self.workspace.x[self.train], seed, self.workspace.device)
        return feature_reliability(latent, kept, hidden, groups=groups, seed=seed).fr


def study_latent(x: np.ndarray, seed: int, device: torch.device) -> np.ndarray:
    """Its own seed keeps out the auto-encoders that other commands cached, on more threads."""
    return disentangle(x, seed=child_seed(seed, "study", device.type), device=device).values


@lru_cache(maxsize=1)
def bench_for(labels: Labels, inputs: Inputs, seed: int, device: str) -> Bench:
    data, settings = replace(labels.data, inputs=inputs), replace(labels.settings, seed=seed)
    workspace = Workspace(None, {}, data, settings, resolve_device(device), labels.doubts)
    if inputs.kind == "vectors" and inputs.values.ndim == 4:
        workspace.featurised = (Pixels(inputs.values.shape[-1]), inputs.values)
    return Bench(workspace)


def forget_bench() -> None:
    """Free the data that the last trial used."""
    bench_for.cache_clear()
