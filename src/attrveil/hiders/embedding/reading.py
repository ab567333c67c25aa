"""The inputs' principal components, and a cross-fitted network that reads the attributes there."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import torch
from sklearn.decomposition import PCA
from torch import Tensor

from attrveil.core.attribute import Attribute, balancing_weights, combine
from attrveil.core.seeds import child_seed
from attrveil.core.split import deal
from attrveil.hiders.base import Task
from attrveil.nn.classifier import stacked_cross_entropy, train_stack
from attrveil.nn.stack import StackedMLP

_COMPONENTS = 512
_FOLDS = 5
_UNITS = 48
_COMMON = 5  # copies of a row


class Reader(NamedTuple):
    """The mean of the folds' networks, as one network from components to logits."""

    first: Tensor
    first_bias: Tensor
    second: Tensor
    second_bias: Tensor

    def logits(self, components: Tensor) -> Tensor:
        return (components @ self.first + self.first_bias).relu() @ self.second + self.second_bias


@dataclass(frozen=True, eq=False)
class Reading:
    """What every strength starts from."""

    centre: Tensor
    basis: Tensor
    network: Reader
    sizes: tuple[int, ...]  # classes of the combined hidden attribute, then of each kept one
    components: Tensor  # of the fit rows
    logits: Tensor  # of the fit rows, as good as those of new rows and no better
    labels: Tensor  # the true hidden class


def fit_reading(task: Task, dim: int, seed: int, device: torch.device) -> Reading:
    attributes = [combine(task.hide), *task.keep]
    centre, basis, components = _principal(task.x, max(dim, _COMPONENTS), seed)
    components = components.to(device)
    network, logits = _cross_fit(components, attributes, task.groups, seed)
    # A common row will itself come again, so it is taken just as it will be released.
    common = torch.as_tensor(_copies(task.x) >= _COMMON, device=device)
    logits[common] = network.logits(components[common])
    sizes = tuple(each.n_classes for each in attributes)
    labels = torch.tensor(attributes[0].codes, device=device).long()
    return Reading(centre, basis, network, sizes, components, logits, labels)


def _principal(x: np.ndarray, count: int, seed: int) -> tuple[Tensor, Tensor, Tensor]:
    """The centre, the basis and the scores of the standardised features' leading components."""
    centre, low, high = x.mean(0, dtype=np.float64), x.min(0), x.max(0)
    # Standardising a rare category's indicator would make it outweigh the common ones.
    two_valued = ((x == low) | (x == high)).all(0)
    spread = np.where(two_valued, high / 2.0 - low / 2.0, x.std(0, dtype=np.float64))
    scale = np.divide(1.0, spread, out=np.zeros_like(centre), where=high > low)
    scaled = np.multiply(x - centre, scale, out=np.empty(x.shape, dtype=np.float32))
    pca = PCA(min(count, *x.shape), random_state=child_seed(seed, "components"))
    with np.errstate(invalid="ignore"):  # constant features explain 0 / 0 of the variance
        axes = np.ascontiguousarray(pca.fit(scaled).components_.T)
    return torch.tensor(centre), torch.tensor(scale[:, None] * axes), torch.tensor(scaled @ axes)


def _cross_fit(
    components: Tensor, attributes: Sequence[Attribute], groups: np.ndarray | None, seed: int
) -> tuple[Reader, Tensor]:
    """The reader, and each row's logits from the fold's network that did not learn from it."""
    device = components.device
    damping = (components.square().mean(0) + 1).rsqrt()
    x = components * damping
    fold = torch.as_tensor(deal(attributes[0].codes, groups, [1] * _FOLDS, seed), device=device)
    members = torch.arange(_FOLDS, device=device)[:, None]
    sizes = [each.n_classes for each in attributes]
    labels = [torch.tensor(each.codes, device=device).long() for each in attributes]
    weights = [x.new_tensor(balancing_weights(each.codes)) for each in attributes]
    seeds = [child_seed(seed, "reader", member) for member in range(_FOLDS)]
    stack = StackedMLP([x.shape[1], _UNITS, sum(sizes)], seeds).to(device)

    def batch_loss(rows: Tensor) -> Tensor:
        heads = zip(stack(x[rows]).split(sizes, 2), labels, weights, strict=True)
        losses = [stacked_cross_entropy(s, label[rows]) * w[rows] for s, label, w in heads]
        return torch.stack(losses).sum(0) * (fold[rows] != members)

    min_steps = min(300, 10 + len(x) // 3)
    train_stack(stack, batch_loss, len(x), seeds, epochs=8, min_steps=min_steps, weight_decay=1.0)
    stack.requires_grad_(False)
    (first, first_bias), (second, second_bias) = stack.layers
    reader = Reader(
        damping[:, None] * first.transpose(0, 1).flatten(1),
        first_bias.flatten(),
        second.flatten(0, 1) / _FOLDS,
        second_bias.mean(0)[0],
    )
    return reader, stack(x)[fold, torch.arange(len(x), device=device)]


def _copies(x: np.ndarray) -> np.ndarray:
    rows = np.ascontiguousarray(x).view(f"V{x.shape[1] * x.itemsize}").ravel()
    _, kind, counts = np.unique(rows, return_inverse=True, return_counts=True)
    return counts[kind]
