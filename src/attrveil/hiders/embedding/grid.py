"""Round the moved coordinates, to discard the fine detail that no transport can match."""

import math

import torch
from scipy.optimize import brentq
from torch import Tensor

from attrveil.hiders.embedding.release import Grid, transported
from attrveil.hiders.embedding.summary import Sample
from attrveil.hiders.embedding.transport import Transport


def fit_grid(sample: Sample, transport: Transport, bits: float, dim: int) -> Grid:
    """A grid that passes about `bits` bits a row, most of them in the important coordinates."""
    batches = zip(sample.coordinates.split(8_192), sample.chances.split(8_192), strict=True)
    moved = torch.cat([transported(*batch, *transport) for batch in batches])
    if not moved.isfinite().all():
        raise FloatingPointError("The embedding hider's transport diverged.")
    steps = _steps(sample.importance.double().cpu(), bits)
    spacing = steps * moved.std(0).clamp_min(1e-3).cpu()
    return Grid(*transport, moved.mean(0), spacing, steps[:, None] * torch.eye(len(steps), dim))


def _steps(importance: Tensor, bits: float) -> Tensor:
    """Steps in standard deviations, inversely as the importance: the least error for the bits."""

    def surplus(log_step: float) -> float:
        # Close to the entropy of a rounded Gaussian.
        ratios = 2 * math.pi * math.e * (importance / math.exp(log_step)).square()
        return float((1 + ratios).log2().sum()) / 2 - bits

    return math.exp(brentq(surplus, -50, 50)) / importance
