"""The paper's protocol (section 3.3): one ordinary network for each attribute, with no weights."""

from collections.abc import Sequence

import numpy as np
import torch

from attrveil.auditing.panel import Answers
from attrveil.auditing.representation import Representation
from attrveil.core.attribute import MISSING, Attribute
from attrveil.core.seeds import child_seed
from attrveil.nn.classifier import stacked_cross_entropy, train_stack
from attrveil.nn.stack import StackedMLP


def paper_answers(
    zs: Sequence[Representation],
    attributes: Sequence[Attribute],
    train: np.ndarray,
    test: np.ndarray,
    seed: int,
) -> list[dict[str, Answers]]:
    """For each representation, the answers by attribute name. All train as one stack."""
    device, n_classes = zs[0].device, max(each.n_classes for each in attributes)
    x = torch.stack([z.standardised for z in zs])
    source = torch.arange(len(zs), device=device).repeat_interleave(len(attributes))[:, None]
    labels = torch.as_tensor(np.stack([each.codes for each in attributes] * len(zs)), device=device)
    seeds = [child_seed(seed, "paper", each.name) for each in attributes] * len(zs)
    mlp = StackedMLP([x.shape[2], 64, n_classes], seeds).to(device)
    train_rows = torch.as_tensor(train, device=device)

    def batch_loss(positions: torch.Tensor) -> torch.Tensor:
        rows = train_rows[positions]
        truth = labels.gather(1, rows)
        return stacked_cross_entropy(mlp(x[source, rows]), truth.clamp(min=0)) * (truth != MISSING)

    train_stack(mlp, batch_loss, len(train), seeds, epochs=6, min_steps=200, weight_decay=0.1)
    with torch.no_grad():
        logits = mlp(x[source, torch.as_tensor(test, device=device)]).cpu().numpy()
    by_representation = []
    for members in logits.reshape(len(zs), len(attributes), len(test), n_classes):
        by_name = {each.name: Answers() for each in attributes}
        for each, member in zip(attributes, members, strict=True):
            by_name[each.name].add("network", member[each.codes[test] >= 0, : each.n_classes], 0)
        by_representation.append(by_name)
    return by_representation
