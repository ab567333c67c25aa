"""Weigh the posterior's models by their held-out loss. This calibrates them too."""

from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from attrveil.core.attribute import Attribute, cell_codes
from attrveil.hiders.code.posterior import log_factors


class Blend(NamedTuple):
    weights: dict[str, np.ndarray]  # for each model, one weight a logit, equal within a factor
    bias: np.ndarray
    loss: float


def blend(
    parts: dict[str, np.ndarray], kept: Attribute, hidden: Attribute, rows: np.ndarray
) -> Blend:
    n_kept, n_logits = kept.n_classes, kept.n_classes * (1 + hidden.n_classes)
    rows = rows[:: 1 + len(rows) * n_logits // 1_000_000]
    logits = torch.tensor(np.stack([part[rows].T for part in parts.values()]))
    cells, labels = (
        torch.tensor(each[rows])[None] for each in (cell_codes(kept, hidden), kept.codes)
    )
    factor = (torch.arange(n_logits) >= n_kept).long()
    roots = torch.full((len(parts), 2), len(parts) ** -0.5, requires_grad=True)
    bias = torch.zeros(n_logits, requires_grad=True)
    optimiser = torch.optim.LBFGS([roots, bias], max_iter=30, line_search_fn="strong_wolfe")

    @torch.enable_grad()
    def loss() -> Tensor:
        optimiser.zero_grad()
        blended = (logits * roots.square()[:, factor, None]).sum(0) + bias[:, None]
        of_kept, of_hidden = log_factors(blended, n_kept)
        fit = of_kept.gather(0, labels).mean() + of_hidden.flatten(0, 1).gather(0, cells).mean()
        # The penalty keeps separable data from driving the weights to infinity.
        value = (roots.pow(4).sum() + 0.1 * bias.square().sum()) / len(rows) - fit
        value.backward()
        return value.detach()

    optimiser.step(loss)
    weights = roots.detach().square()[:, factor].numpy()
    return Blend(dict(zip(parts, weights, strict=True)), bias.detach().numpy(), float(loss()))
