"""StableNet (Zhang et al., CVPR 2021): sample weights that make latent dimensions independent.

Dependence is the cross-covariance between random Fourier features of different dimensions.
"""

import math

import torch
from torch import Tensor

from attrveil.nn.stack import seeded

_FEATURES_IN_TRAINING = 2  # for each dimension; they are drawn afresh for every batch
_FEATURES_IN_MEASURING = 5
_MEMORY_ROWS = 1_024
_WEIGHT_STEPS = 3
_WEIGHT_STEP_SIZE = 0.15  # the spread that one step adds to the logarithms of the weights
_MAX_LOG_WEIGHT = 1.5


class StableNet:
    """Learns each batch's weights against a running memory of earlier latents and weights."""

    def __init__(self, dims: int, seed: int, device: torch.device) -> None:
        self._generator = seeded(seed, "fourier")
        self._across = _across_dimensions(dims, _FEATURES_IN_TRAINING).to(device)
        self.latents = torch.empty(0, dims, device=device)
        self.weights = torch.empty(0, device=device)

    def step(self, latent: Tensor) -> tuple[Tensor, Tensor]:
        """For a standardised batch: its weights, of mean 1, and its dependence as a penalty.

        The penalty is unweighted, since the heads read the latent without these weights.
        """
        rows, dims = latent.shape
        joined = torch.cat([latent, self.latents])
        features = fourier_features(joined, _FEATURES_IN_TRAINING, self._generator)
        features = standardise(features)
        weights = self._learn_weights(features[:rows].detach(), features[rows:].detach())
        fourier = features.T @ features / len(joined) * self._across
        linear = (joined.T @ joined / len(joined)).triu(1)
        # Only the batch carries a gradient, so scale by its share of the rows.
        penalty = (fourier.square().sum() / 2 + linear.square().sum()) * len(joined) / rows / dims
        self.latents = joined.detach()[:_MEMORY_ROWS]
        self.weights = torch.cat([weights, self.weights])[:_MEMORY_ROWS]
        return weights, penalty

    def _learn_weights(self, batch: Tensor, memory: Tensor) -> Tensor:
        """Descend the squared weighted cross-covariance in the logarithms of the weights."""
        total = len(batch) + len(memory)
        remembered_sum, remembered_products = (
            self.weights @ memory,
            memory.T * self.weights @ memory,
        )
        logs = torch.zeros(len(batch), device=batch.device)
        weights = torch.ones_like(logs)
        for _ in range(_WEIGHT_STEPS):
            mean = (weights @ batch + remembered_sum) / total
            products = (batch.T * weights @ batch + remembered_products) / total
            covariance = (products - torch.outer(mean, mean)) * self._across
            slope = ((batch - mean) @ covariance * (batch - mean)).sum(1)
            slope = weights * (slope - (weights * slope).mean())
            # The slope's size depends on the latent's. With fixed step sizes the weights stay
            # uniform, so the step is normalised.
            logs -= _WEIGHT_STEP_SIZE * slope / (slope.square().mean().sqrt() + 1e-12)
            weights = len(batch) * logs.clamp(-_MAX_LOG_WEIGHT, _MAX_LOG_WEIGHT).softmax(0)
        return weights


def fourier_features(latent: Tensor, count: int, generator: torch.Generator) -> Tensor:
    """sqrt(2) cos(w z + b), `count` of them for each dimension, side by side."""
    shape = (count, latent.shape[1])
    frequency = torch.randn(shape, generator=generator).to(latent.device)
    phase = 2 * math.pi * torch.rand(shape, generator=generator).to(latent.device)
    return math.sqrt(2) * torch.cos(torch.addcmul(phase, latent[:, None], frequency)).flatten(1)


def standardise(latent: Tensor, least_variance: float = 1e-3) -> Tensor:
    centred = latent - latent.mean(0)
    return centred * torch.rsqrt(centred.square().mean(0) + least_variance)


def measure_dependence(latent: Tensor, seed: int) -> float:
    """The root-mean-square correlation between Fourier features of different dimensions."""
    dims = latent.shape[1]
    if dims < 2:
        return 0.0
    generator = seeded(seed, "measure")  # features that training never saw
    features = fourier_features(standardise(latent, 1e-12), _FEATURES_IN_MEASURING, generator)
    features = standardise(features, 1e-12)
    correlation = features.T @ features / len(features)
    return float(
        correlation[_across_dimensions(dims, _FEATURES_IN_MEASURING)].square().mean() ** 0.5
    )


def dependence_floor(latent: Tensor, seed: int) -> float:
    """What sampling alone gives: the dependence once each dimension is shuffled on its own."""
    order = torch.rand(latent.shape, generator=seeded(seed, "floor")).argsort(0)
    return measure_dependence(latent.gather(0, order), seed)


def _across_dimensions(dims: int, count: int) -> Tensor:
    """Which pairs of features come from different dimensions."""
    return ~torch.eye(dims, dtype=torch.bool).repeat(count, count)
