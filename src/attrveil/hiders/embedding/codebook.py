"""k-means in which every cell holds the same share of each hidden class."""

import torch
from torch import Tensor
from torch.nn.functional import one_hot, pad

from attrveil.hiders.embedding.release import Codebook
from attrveil.hiders.embedding.summary import Sample
from attrveil.nn.stack import seeded

_ROUNDS = 150
_HOT, _COLD = 0.3, 0.02
_KEPT_SHARE = 0.4
_STEP = 1.0
_SETTLE = 0.7


def fit_codebook(sample: Sample, n_cells: int, dim: int, seed: int) -> Codebook:
    """A row goes to its nearest centre, after paying each cell's price for its likely class."""
    scale = _scale(sample)
    points, chances = sample.coordinates * scale, sample.chances
    members = one_hot(sample.labels, chances.shape[1]).float()
    counts = members.sum(0)[:, None].clamp_min(1)
    chosen = torch.randperm(len(points), generator=seeded(seed, "centres"))[:n_cells]
    centres = points[chosen.to(points.device)]
    prices = points.new_zeros(chances.shape[1], len(centres))
    inputs = torch.cat([points, chances], 1)

    def tolls() -> Tensor:
        return prices + centres.square().sum(1)  # chances sum to 1, so this is a bias too

    for step in range(_ROUNDS):
        done = min(1.0, step / (_SETTLE * _ROUNDS))
        temperature = _HOT * (_COLD / _HOT) ** done / n_cells ** 0.25
        scores = inputs @ (torch.cat([2 * centres.T, -tolls()]) / temperature)
        shares = scores.sub_(scores.amax(1, keepdim=True)).clamp_(min=-30).softmax(1)
        if done < 1:
            centres = (shares.T @ points + 1e-3 * centres) / (shares.sum(0)[:, None] + 1e-3)
        excess = (members.T @ shares / counts + 0.1 / n_cells).log()
        prices += _STEP * temperature * (excess - excess.mean(0))

    affinity = 2 * scale[:, None] * centres.T
    cells = (sample.coordinates @ affinity - chances @ tolls()).argmax(1)
    used, cells = cells.unique(return_inverse=True)
    held = one_hot(cells).float()
    vectors = held.T @ sample.coordinates / held.sum(0)[:, None]
    return Codebook(affinity[:, used], tolls()[:, used], pad(vectors, (0, dim - len(scale))))


def _scale(sample: Sample) -> Tensor:
    """How much each coordinate counts in a distance; the total variance is at most 1."""
    kept, rest = sample.variances[: sample.n_kept], sample.variances[sample.n_kept :]
    shares = torch.cat([_KEPT_SHARE * kept / kept.sum(), (1 - _KEPT_SHARE) * rest / rest.sum()])
    return (shares / shares.sum()).sqrt()
