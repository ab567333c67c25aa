"""A cross-fitted network that reads the hidden and the kept attributes from the inputs."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor

from attrveil.core.attribute import Attribute, balancing_weights
from attrveil.core.seeds import child_seed
from attrveil.core.split import deal
from attrveil.nn.classifier import stacked_cross_entropy, train_stack
from attrveil.nn.stack import StackedMLP

_FOLDS = 5
_UNITS = 48
_EPOCHS = 8
_DECAY = 1.0
_RATE = 3e-3


@dataclass(frozen=True, eq=False)
class Reader:
    """The mean of the folds' networks, as one network. Logits run attribute by attribute."""

    first: Tensor
    first_bias: Tensor
    second: Tensor
    second_bias: Tensor
    held_out: Tensor  # each row's logits from the network that did not learn from it

    def logits(self, x: Tensor) -> Tensor:
        return (x @ self.first + self.first_bias).relu() @ self.second + self.second_bias


def fit_reader(
    x: Tensor, attributes: Sequence[Attribute], groups: np.ndarray | None, seed: int
) -> Reader:
    """Every class weighs the same. The folds are stratified by the first attribute."""
    device = x.device
    fold = torch.as_tensor(deal(attributes[0].codes, groups, [1] * _FOLDS, seed), device=device)
    members = torch.arange(_FOLDS, device=device)[:, None]
    sizes = [each.n_classes for each in attributes]
    labels = [torch.as_tensor(each.codes, device=device).long() for each in attributes]
    weights = [x.new_tensor(balancing_weights(each.codes)) for each in attributes]
    seeds = [child_seed(seed, "reader", member) for member in range(_FOLDS)]
    network = StackedMLP([x.shape[1], _UNITS, sum(sizes)], seeds).to(device)

    def batch_loss(rows: Tensor) -> Tensor:
        heads = zip(network(x[rows]).split(sizes, 2), labels, weights, strict=True)
        losses = [stacked_cross_entropy(s, label[rows]) * w[rows] for s, label, w in heads]
        return torch.stack(losses).sum(0) * (fold[rows] != members)

    train_stack(
        network,
        batch_loss,
        len(x),
        seeds,
        epochs=_EPOCHS,
        min_steps=min(300, 30 + len(x) // 4),
        weight_decay=_DECAY,
        learning_rate=_RATE,
    )
    network.requires_grad_(False)
    (first, first_bias), (second, second_bias) = network.layers
    return Reader(
        first.transpose(0, 1).flatten(1),
        first_bias.flatten(),
        second.flatten(0, 1) / _FOLDS,
        second_bias.mean(0)[0],
        network(x)[fold, torch.arange(len(x), device=device)],
    )
