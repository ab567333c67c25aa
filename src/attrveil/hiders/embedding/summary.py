"""What every strength starts from: the directions worth keeping, and who is likely to be whom."""

from dataclasses import dataclass

import numpy as np
import torch
from sklearn.decomposition import PCA
from torch import Tensor

from attrveil.core.attribute import combine
from attrveil.core.seeds import child_seed
from attrveil.hiders.base import Task
from attrveil.hiders.embedding.reader import fit_reader
from attrveil.hiders.embedding.release import Summary

_READER_COMPONENTS = 512
_FAINT = 1e-2  # a direction with less variance than this, in standardised features, is dropped
_KEPT_LEAD = 100.0  # puts the kept logits ahead of every other direction
_COMMON = 5  # copies of a row
_SHARP = 1.0
_OOF = True


@dataclass(frozen=True, eq=False)
class Sample:
    """The fit rows, summarised as new rows will be."""

    coordinates: Tensor  # white; those of the kept attributes first, then the strongest first
    variances: Tensor  # of the standardised features along each coordinate
    n_kept: int  # how many coordinates belong to the kept attributes
    chances: Tensor  # of each hidden class
    labels: Tensor  # the true hidden class


def fit_summary(task: Task, dim: int, seed: int, device: torch.device) -> tuple[Summary, Sample]:
    """There are at most `dim` coordinates, and fewer if the features do not fill them."""
    hidden = combine(task.hide)
    centre, basis, components = _principal(task.x, max(dim, _READER_COMPONENTS), seed)
    components = components.to(device)
    damping = (components.square().mean(0) + 1).rsqrt()
    reader = fit_reader(components * damping, [hidden, *task.keep], task.groups, seed)

    # The networks know their own rows too well, so held-out logits stand in for new rows'.
    # A common row will itself come again, and is taken as it will be released.
    _, kind, copies = np.unique(task.x, axis=0, return_inverse=True, return_counts=True)
    common = torch.as_tensor(copies[kind.ravel()] >= (_COMMON if _OOF else 0), device=device)
    logits = torch.where(common[:, None], reader.logits(components * damping), reader.held_out)
    k = hidden.n_classes
    chances = (logits[:, :k] * _SHARP).softmax(1)
    contrasts = torch.block_diag(
        torch.zeros(0, 0), *(torch.eye(each.n_classes) - 1 / each.n_classes for each in task.keep)
    ).to(device)
    kept = (logits[:, k:] - reader.second_bias[k:]) @ contrasts

    described = torch.cat([components, kept, chances], 1).double()
    projection, variances, n_kept = _coordinates(described, components.shape[1], k, dim)
    offset = -described.mean(0) @ projection
    summary = Summary(
        centre,
        basis,
        damping[:, None] * reader.first,
        reader.first_bias,
        reader.second[:, :k] * _SHARP,
        reader.second_bias[:k] * _SHARP,
        reader.second[:, k:] @ contrasts,
        projection,
        offset,
    )
    coordinates = (described @ projection + offset).float()
    labels = torch.as_tensor(hidden.codes, device=device).long()
    return summary, Sample(coordinates, variances.float(), n_kept, chances, labels)


def _principal(x: np.ndarray, count: int, seed: int) -> tuple[Tensor, Tensor, Tensor]:
    """The centre, the basis and the scores of the standardised features' leading components."""
    centre, low, high = x.mean(0, dtype=np.float64), x.min(0), x.max(0)
    # Standardising a rare category's indicator would make it outweigh the common ones.
    two_valued = ((x == low) | (x == high)).all(0)
    spread = np.where(two_valued, high / 2.0 - low / 2.0, x.std(0, dtype=np.float64))
    scale = np.divide(1.0, spread, out=np.zeros_like(centre), where=high > low)
    scaled = ((x - centre) * scale).astype(np.float32)
    pca = PCA(min(count, *x.shape), random_state=child_seed(seed, "components"))
    with np.errstate(invalid="ignore"):  # constant features explain 0 / 0 of the variance
        axes = pca.fit(scaled).components_.T
    return torch.tensor(centre), torch.tensor(scale[:, None] * axes), torch.tensor(scaled @ axes)


def _coordinates(
    described: Tensor, n_components: int, n_classes: int, dim: int
) -> tuple[Tensor, Tensor, int]:
    """The map from [components, kept logits, chances] to white coordinates.

    The chances are regressed out first. The kept logits give the leading coordinates, and the
    principal directions of what they leave give the rest.
    """
    covariance = described.T.cov(correction=0)
    identity = torch.eye(len(covariance), dtype=covariance.dtype, device=covariance.device)

    def without(known: Tensor, maps: Tensor) -> Tensor:
        inverse = torch.linalg.pinv(known.T @ covariance @ known, atol=1e-6, hermitian=True)
        return maps - known @ inverse @ known.T @ covariance @ maps

    def whitened(maps: Tensor) -> tuple[Tensor, Tensor]:
        variances, axes = torch.linalg.eigh(maps.T @ covariance @ maps)
        strong = variances > _FAINT
        return (maps @ axes[:, strong] / variances[strong].sqrt()).flip(1), variances[strong].flip(0)

    residuals = without(identity[:, -n_classes:], identity[:, :-n_classes])
    kept, kept_variances = whitened(residuals[:, n_components:])
    rest, variances = whitened(without(kept, residuals[:, :n_components]))
    variances = torch.cat([kept_variances, variances])
    return torch.cat([kept, rest], 1)[:, :dim], variances[:dim], min(kept.shape[1], dim)
