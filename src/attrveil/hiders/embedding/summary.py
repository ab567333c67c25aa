"""What every strength starts from: the directions worth keeping, and each row's likely class."""

from dataclasses import dataclass

import numpy as np
import torch
from sklearn.decomposition import PCA
from torch import Tensor

from attrveil.core.attribute import combine
from attrveil.core.seeds import child_seed
from attrveil.hiders.base import Task
from attrveil.hiders.embedding.reader import fit_reader
from attrveil.hiders.embedding.release import Summary, chances_of

_READER_COMPONENTS = 512
_FAINT = 1e-2  # a direction with less variance, in standardised features, is not blown up
_FAINT_CHANCES = 1e-3  # over the number of classes; chances that vary less tell nothing
_KEPT_SHARE = 0.45  # of the importance of all the coordinates
_COMMON = 5  # copies of a row


@dataclass(frozen=True, eq=False)
class Sample:
    """The fit rows, summarised as new rows will be."""

    coordinates: Tensor  # white; those of the kept attributes first, then the strongest first
    importance: Tensor  # a scale for each coordinate; the squares sum to 1
    chances: Tensor  # of each hidden class
    labels: Tensor  # the true hidden class


def fit_summary(task: Task, dim: int, seed: int, device: torch.device) -> tuple[Summary, Sample]:
    """There are at most `dim` coordinates, and fewer if the features do not fill them."""
    hidden = combine(task.hide)
    attributes = [hidden, *task.keep]
    centre, basis, components = _principal(task.x, max(dim, _READER_COMPONENTS), seed)
    components = components.to(device)
    damping = (components.square().mean(0) + 1).rsqrt()
    reader = fit_reader(components * damping, attributes, task.groups, seed)

    # The networks know their own rows too well, so held-out logits stand in for new rows'.
    # A common row will itself come again, so it is taken as it will be released.
    logits = reader.held_out.clone()
    common = torch.as_tensor(_copies(task.x) >= _COMMON, device=device)
    logits[common] = reader.logits(components[common] * damping)
    siblings = torch.block_diag(*(logits.new_ones(a.n_classes, a.n_classes) for a in attributes))
    chances = chances_of(logits, siblings)

    described = torch.cat([components, chances], 1)
    covariance = described.T.cov(correction=0).double()
    if not covariance.isfinite().all():
        raise FloatingPointError("The embedding hider's classifier diverged.")
    projection, importance = _coordinates(covariance, components.shape[1], hidden.n_classes, dim)
    coordinates = described @ projection
    summary = Summary(
        centre,
        basis,
        damping[:, None] * reader.first,
        reader.first_bias,
        reader.second,
        reader.second_bias,
        siblings,
        torch.eye(len(siblings), hidden.n_classes),
        projection,
        -coordinates.mean(0),
    )
    labels = torch.tensor(hidden.codes, device=device).long()
    hidden_chances = chances[:, : hidden.n_classes]
    return summary, Sample(coordinates - coordinates.mean(0), importance, hidden_chances, labels)


def _copies(x: np.ndarray) -> np.ndarray:
    rows = np.ascontiguousarray(x).view(f"V{x.shape[1] * x.itemsize}").ravel()
    _, kind, counts = np.unique(rows, return_inverse=True, return_counts=True)
    return counts[kind]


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


def _coordinates(
    covariance: Tensor, n_components: int, n_hidden: int, dim: int
) -> tuple[Tensor, Tensor]:
    """The map from [components, hidden chances, kept chances] to coordinates; their importance.

    The hidden chances are regressed out first. The kept chances give the leading coordinates,
    and the principal directions of what they leave give the rest.
    """
    identity = torch.eye(len(covariance), dtype=covariance.dtype, device=covariance.device)
    n_kept = len(covariance) - n_components - n_hidden
    components, hidden, kept = identity.split([n_components, n_hidden, n_kept], 1)

    def whitened(maps: Tensor, faint: float, without: Tensor) -> tuple[Tensor, Tensor]:
        maps = maps - without @ (without.T @ covariance @ maps)
        variances, axes = torch.linalg.eigh(maps.T @ covariance @ maps)
        strong = variances > faint
        variances, axes = variances[strong].flip(0), axes[:, strong].flip(1)
        return maps @ axes / variances.sqrt(), variances

    hidden, _ = whitened(hidden, _FAINT_CHANCES / n_hidden, identity[:, :0])
    kept, kept_variances = whitened(kept, _FAINT_CHANCES / max(n_kept, 1), hidden)
    rest, variances = whitened(components, _FAINT, torch.cat([hidden, kept], 1))
    variances = variances[: max(0, dim - len(kept_variances))]
    shares = torch.cat(
        [
            _KEPT_SHARE * kept_variances / kept_variances.sum(),
            (1 - _KEPT_SHARE) * variances / variances.sum(),
        ]
    )[:dim]
    return torch.cat([kept, rest], 1)[:, :dim].float(), (shares / shares.sum()).sqrt().float()
