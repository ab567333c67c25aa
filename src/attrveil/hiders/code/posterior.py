"""A model of Pr(kept, hidden | inputs), as Pr(kept | inputs) Pr(hidden | kept, inputs).

Its logits are one block for the kept classes, then a block of hidden classes for each kept class.
"""

from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor

from attrveil.hiders.code.forest import Forest
from attrveil.nn.network import Network


@dataclass(frozen=True, eq=False)
class Posterior:
    """The sum of a linear model, an optional network and optional trees, each already weighted."""

    linear: Network
    network: Network | None
    forest: Forest | None

    def logits(self, x: np.ndarray) -> np.ndarray:
        logits = self.linear.apply(x)
        if self.network:
            logits += self.network.apply(x)
        if self.forest:
            logits += self.forest.logits(x, logits.shape[1])
        return logits


def log_factors(logits: Tensor, n_kept: int) -> tuple[Tensor, Tensor]:
    """From (..., logits, rows): log Pr(kept) and log Pr(hidden | kept), with rows last."""
    kept, hidden = logits[..., :n_kept, :], logits[..., n_kept:, :]
    return kept.log_softmax(-2), hidden.unflatten(-2, (n_kept, -1)).log_softmax(-2)


def log_joint(logits: Tensor, n_kept: int) -> Tensor:
    """From (..., logits, rows) to (..., cells, rows), with cells in kept-major order."""
    kept, hidden = log_factors(logits, n_kept)
    return (kept.unsqueeze(-2) + hidden).flatten(-3, -2)


def cell_log_chances(logits: np.ndarray, n_kept: int) -> np.ndarray:
    """From (rows, logits) to (rows, cells)."""
    return log_joint(torch.from_numpy(logits).T, n_kept).T.numpy()
