"""Move each hidden class's rows, as little as possible, onto one shared distribution."""

import math
from typing import NamedTuple

import torch
from torch import Tensor
from torch.nn.functional import cross_entropy

from attrveil.core.progress import progress
from attrveil.core.seeds import child_seed
from attrveil.hiders.embedding.release import transported
from attrveil.hiders.embedding.summary import Sample
from attrveil.nn.stack import StackedMLP, anneal, seeded

_RUNS = 3
_MAX_STEPS = 2_000
_BATCH = 384
_UNITS = 256
_CRITIC_UNITS = 512  # in one layer: a deep critic fits the people in the sample, not the classes
_CRITIC_STEPS = 2
_BLUR = 0.3  # noise on what the critic sees, so that it cannot chase single rows
_PRESSURE = 2.0  # the weight of the critic's evidence against squared displacement


class Transport(NamedTuple):
    """The weights that `transported` takes."""

    first: Tensor
    bias: Tensor
    gain: Tensor
    second: Tensor


def fit_transport(sample: Sample, seed: int) -> Transport:
    """The mean displacement of a few runs, in which each run's own quirks cancel."""
    n_rows = len(sample.labels)
    steps = min(_MAX_STEPS, n_rows // 2, round(8 * math.sqrt(n_rows)))
    runs = []
    with progress("Matching the hidden classes", _RUNS) as advance:
        for run in range(_RUNS):
            runs.append(_train(sample, steps, child_seed(seed, "transport", run)))
            advance(1)
    first, bias, gain, second = zip(*runs, strict=True)
    return Transport(
        torch.cat(first, 1), torch.cat(bias, 1), torch.cat(gain, 1), torch.cat(second) / _RUNS
    )


def _train(sample: Sample, steps: int, seed: int) -> Transport:
    start, chances, labels = sample.coordinates, sample.chances, sample.labels
    (n_rows, width), n_classes, device = start.shape, chances.shape[1], start.device
    generator = seeded(seed, "draws")

    def normal(*shape: int) -> Tensor:
        return torch.randn(shape, generator=generator).to(device)

    units = max(_UNITS, 2 * width)
    owner = torch.arange(units) % n_classes == torch.arange(n_classes)[:, None]
    weights = Transport(
        normal(width, units) / math.sqrt(3 * width),
        normal(n_classes, units) / math.sqrt(3 * width),
        owner.float().to(device),
        start.new_zeros(units, width),
    )
    critic = StackedMLP([width, _CRITIC_UNITS, n_classes], [seed]).to(device)
    mover = _optimiser([each.requires_grad_() for each in weights], 4e-3, 0.01)
    learner = _optimiser(list(critic.parameters()), 1e-2, 0.4)
    stiffness = (sample.importance / sample.importance.median()).sqrt()

    # Rare classes are drawn more often, so that balancing them gives no row a huge weight.
    counts = labels.bincount()
    boost = counts[labels].rsqrt()
    balance = boost * boost.sum() / counts.count_nonzero()
    size = min(_BATCH, n_rows)
    draws = torch.multinomial(boost.cpu(), steps * size, replacement=True, generator=generator)
    for step, rows in enumerate(draws.to(device).split(size)):
        anneal(mover, step, steps)
        truth, weight, before = labels[rows], balance[rows], start[rows]
        moved = transported(before, chances[rows], *weights)
        # At unit variance, a coordinate cannot hide under the blur by shrinking.
        moved = moved - moved.mean(0)
        moved = moved * (moved.square().mean(0) + 1e-6).rsqrt()
        for _ in range(_CRITIC_STEPS):
            logits = critic(moved.detach() + _BLUR * normal(size, width))[0]
            learner.zero_grad()
            (cross_entropy(logits, truth, reduction="none") * weight).mean().backward()
            learner.step()
        logits = critic(moved + _BLUR * normal(size, width), frozen=True)[0]
        # Linear in the logits, so the push does not fade on rows that the critic is sure of.
        evidence = logits.gather(1, truth[:, None])[:, 0] - logits.mean(1)
        displacement = ((moved - before).square() * stiffness).mean()
        mover.zero_grad()
        (displacement + _PRESSURE * (evidence * weight).mean()).backward()
        mover.step()
    return Transport(*(each.detach() for each in weights))


def _optimiser(weights: list[Tensor], rate: float, decay: float) -> torch.optim.Optimizer:
    # With little momentum, the two players circle each other less.
    return torch.optim.AdamW(weights, rate, (0.5, 0.99), weight_decay=decay, fused=True)
