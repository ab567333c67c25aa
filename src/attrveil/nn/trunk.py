"""A convolutional encoder trained from pixels or windows on labels, with no privacy goal."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import torch
from torch import nn
from torch.nn.functional import cross_entropy

from attrveil.core.progress import progress
from attrveil.nn.conv import conv_encoder, initialised
from attrveil.nn.stack import adam, anneal, batches

_WIDTH, _BATCH, _MIN_STEPS = 128, 64, 150
_IMAGE_EPOCHS, _WINDOW_EPOCHS = 10, 30


@dataclass(frozen=True, eq=False)
class Head:
    """One set of labels to learn. Rows of weight zero are ignored."""

    labels: np.ndarray
    n_classes: int
    weights: np.ndarray


def train_trunk(
    x: np.ndarray, heads: Sequence[Head], seed: int, device: torch.device
) -> tuple[nn.Sequential, nn.Sequential]:
    """Return the shared encoder, and the layer that gives all heads' logits side by side."""
    sizes = [head.n_classes for head in heads]
    trunk = conv_encoder(x.shape[1:], _WIDTH, seed).to(device)
    top = initialised(lambda: nn.Sequential(nn.ReLU(), nn.Linear(_WIDTH, sum(sizes))), seed + 1)
    top.to(device)
    inputs = torch.as_tensor(x, device=device)
    labels = [torch.as_tensor(head.labels, device=device) for head in heads]
    weights = [torch.as_tensor(head.weights, device=device).float() for head in heads]
    optimiser = adam([*trunk.parameters(), *top.parameters()], 3e-3, weight_decay=0.05)
    epochs = _IMAGE_EPOCHS if x.ndim == 4 else _WINDOW_EPOCHS
    steps = max(_MIN_STEPS, epochs * len(x) // _BATCH)
    with progress("Training a convolutional network", steps) as advance:
        for step, (rows,) in enumerate(batches(len(x), _BATCH, steps, [seed], device)):
            anneal(optimiser, step, steps)
            optimiser.zero_grad()
            logits = top(trunk(inputs[rows].float())).split(sizes, dim=1)
            losses = [
                (cross_entropy(each, label[rows], reduction="none") * weight[rows]).mean()
                for each, label, weight in zip(logits, labels, weights, strict=True)
            ]
            torch.stack(losses).sum().backward()
            optimiser.step()
            advance(1)
    return trunk.eval(), top.eval()
