"""The defender's loss of Zhang et al. (2023), for use in any PyTorch loop."""

from collections.abc import Sequence

import torch
from torch import Tensor


def defender_loss(
    target_logits: Tensor | Sequence[Tensor],
    target: Tensor | Sequence[Tensor],
    adversary_logits: Tensor | Sequence[Tensor],
    private: Tensor | Sequence[Tensor],
    *,
    privacy_weight: float | Tensor = 0.5,
    alpha: float = 1.0,
) -> Tensor:
    """Eq. 4: lambda (-L_A - alpha H) + (1 - lambda) L_u, where `privacy_weight` is lambda.

    Logits are (rows, classes) and labels (rows,). A leading axis gives one loss for each model.
    Lists stand for several attributes, whose terms are averaged. Step only the encoder and the
    target head with it; the adversary minimises its plain cross-entropy (Eq. 1) in turn.
    """
    utility = [
        _cross_entropy(_log_chances(logits), labels)
        for logits, labels in zip(_listed(target_logits), _listed(target), strict=True)
    ]
    privacy = []
    for logits, labels in zip(_listed(adversary_logits), _listed(private), strict=True):
        log_chances = _log_chances(logits)
        entropy = -(log_chances.exp() * log_chances).sum(-2).mean(-1)
        privacy.append(-_cross_entropy(log_chances, labels) - alpha * entropy)
    privacy_loss, utility_loss = torch.stack(privacy).mean(0), torch.stack(utility).mean(0)
    return privacy_weight * privacy_loss + (1 - privacy_weight) * utility_loss


def _log_chances(logits: Tensor) -> Tensor:
    """As (classes, rows): softmax over a short last axis is several times slower."""
    return logits.transpose(-1, -2).log_softmax(-2)


def _cross_entropy(log_chances: Tensor, labels: Tensor) -> Tensor:
    return -log_chances.gather(-2, labels.unsqueeze(-2)).mean((-2, -1))


def _listed(values: Tensor | Sequence[Tensor]) -> Sequence[Tensor]:
    return [values] if isinstance(values, Tensor) else values
