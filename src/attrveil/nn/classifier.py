"""Plain classifiers in torch: logistic regression, and a stack of small networks."""

from collections.abc import Callable, Sequence

import numpy as np
import torch
from torch import Tensor
from torch.nn.functional import cross_entropy

from attrveil.nn.stack import StackedMLP, adam, anneal, batches

_CHECKS = 8  # how often in a run `watch` is called


def whitening(x: Tensor, ridge: float) -> Tensor:
    """A matrix that whitens centred rows, strongest direction first.

    Directions whose variance is under `ridge` stay small. Those that hold only rounding error
    are dropped.
    """
    if x.shape[1] > len(x):  # the rows span less than the columns do, and are far quicker
        _, singular, axes = torch.linalg.svd(x.double(), full_matrices=False)
        variances, directions = singular.flip(0) ** 2 / len(x), axes.flip(0).T
    else:
        covariance = sum(chunk.double().T @ chunk.double() for chunk in x.split(16_384))
        variances, directions = torch.linalg.eigh(covariance / len(x))
    kept = variances > 1e-13 * variances[-1]
    kept[-1] = True
    return (directions[:, kept] / (variances[kept] + ridge).sqrt()).flip(1).float()


def fit_logistic(
    x: Tensor,
    labels: Tensor,
    weights: Tensor,
    n_classes: int,
    penalty: float,
    start: Tensor | None = None,
) -> Tensor:
    """Minimise weighted cross-entropy + penalty |W|^2 / 2. Row 0 of the result is the bias."""
    theta = x.new_zeros(x.shape[1] + 1, n_classes) if start is None else start.clone()
    optimiser = torch.optim.LBFGS(
        [theta], max_iter=40, history_size=10, tolerance_change=1e-6, line_search_fn="strong_wolfe"
    )
    share = weights / weights.sum()
    truth = torch.nn.functional.one_hot(labels, n_classes).T.to(x.dtype)

    def loss_and_gradient() -> Tensor:
        # Contiguous classes x rows: the product and the softmax are each several times faster.
        log_chances = (theta[1:].T.contiguous() @ x.T + theta[:1].T).log_softmax(0)
        residual = (log_chances.exp() - truth) * share
        theta.grad = torch.cat([residual.sum(1)[None], (residual @ x).T + penalty * theta[1:]])
        return penalty * theta[1:].square().sum() / 2 - ((log_chances * truth) @ share).sum()

    optimiser.step(loss_and_gradient)
    return theta.detach()


def stacked_cross_entropy(logits: Tensor, labels: Tensor) -> Tensor:
    """The loss of each row, from logits of shape (members, rows, classes)."""
    return cross_entropy(logits.transpose(1, 2), labels, reduction="none")


def train_stack(
    network: StackedMLP,
    batch_loss: Callable[[Tensor], Tensor],
    n_rows: int,
    seeds: Sequence[int],
    *,
    epochs: float,
    min_steps: int,
    weight_decay: float,
    learning_rate: float = 3e-3,
    watch: Callable[[], None] | None = None,
) -> None:
    """Minimise `batch_loss`, which gives a loss for each of the (members, rows) row numbers."""
    batch_size = 256 if n_rows < 50_000 else 512
    steps = max(min_steps, int(epochs * n_rows / batch_size))
    optimiser = adam(network.parameters(), learning_rate, weight_decay)
    checks = set(np.linspace(0, steps - 1, _CHECKS + 1).astype(int)[1:])
    device = network.layers[0][0].device
    for step, rows in enumerate(batches(n_rows, batch_size, steps, seeds, device)):
        anneal(optimiser, step, steps)
        optimiser.zero_grad()
        batch_loss(rows).mean(1).sum().backward()
        optimiser.step()
        if watch and step in checks:
            with torch.no_grad():
                watch()
