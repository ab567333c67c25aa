"""Move each hidden class's rows, as little as possible, onto one shared distribution."""

import math

import torch
from torch import Tensor
from torch.nn.functional import cross_entropy

from attrveil.core.seeds import child_seed
from attrveil.hiders.embedding.release import Transport, transported
from attrveil.hiders.embedding.summary import Sample
from attrveil.nn.stack import StackedMLP, adam, anneal, seeded

_BATCH = 384
_MAX_STEPS = 800
_UNITS = 256
_CRITIC = (128,)
_CRITIC_STEPS = 2
_BLUR = 0.3
_PRESSURE = 2.0
_RATE = 4e-3
_DECAY = 0.01
_CRITIC_RATE = 1e-2
_CRITIC_DECAY = 0.1
_JITTER = 0.0
_KEPT_WEIGHT = 1.0


def fit_transport(sample: Sample, rank: int, dim: int, seed: int) -> Transport:
    """Train the displacement of the first `rank` coordinates against a critic."""
    start, chances, labels = sample.coordinates[:, :rank], sample.chances, sample.labels
    (n_rows, n_classes), device = chances.shape, chances.device
    generator = seeded(seed, "transport")

    def normal(*shape: int) -> Tensor:
        return torch.randn(shape, generator=generator).to(device)

    units = max(_UNITS, 2 * rank)
    owner = torch.arange(units) % n_classes == torch.arange(n_classes)[:, None]
    weights = [
        normal(rank, units) / math.sqrt(3 * rank),
        normal(n_classes, units) / math.sqrt(3 * rank),
        owner.float().to(device),
        start.new_zeros(units, rank),
    ]
    mover = adam([each.requires_grad_() for each in weights], _RATE, _DECAY)
    critic = StackedMLP([rank, *_CRITIC, n_classes], [child_seed(seed, "critic")]).to(device)
    learner = adam(critic.parameters(), _CRITIC_RATE, _CRITIC_DECAY)
    importance = start.new_ones(rank)
    importance[: sample.n_kept] = _KEPT_WEIGHT

    # Rare classes are drawn more often, so that no row carries a huge weight.
    counts = labels.bincount()
    boost = counts[labels].rsqrt()
    balance = boost * boost.sum() / counts.count_nonzero()
    steps, size = min(_MAX_STEPS, 20 + n_rows // 2), min(_BATCH, n_rows)
    draws = torch.multinomial(boost.cpu(), steps * size, replacement=True, generator=generator)
    for step, rows in enumerate(draws.to(device).split(size)):
        anneal(mover, step, steps)
        truth, weight, before = labels[rows], balance[rows], start[rows]
        if _JITTER:
            before = math.sqrt(1 - _JITTER**2) * before + _JITTER * normal(size, rank)
        moved = transported(before, chances[rows], *weights)
        # At unit variance, a coordinate cannot hide under the blur by shrinking.
        moved = (moved - moved.mean(0)) * (moved.var(0) + 1e-6).rsqrt()
        for _ in range(_CRITIC_STEPS):
            logits = critic(moved.detach() + _BLUR * normal(size, rank))[0]
            learner.zero_grad()
            (cross_entropy(logits, truth, reduction="none") * weight).mean().backward()
            learner.step()
        logits = critic(moved + _BLUR * normal(size, rank), frozen=True)[0]
        # Linear in the logits, so the push does not fade on rows that the critic is sure of.
        evidence = logits.gather(1, truth[:, None])[:, 0] - logits.mean(1)
        distortion = ((moved - before).square() * importance).mean()
        mover.zero_grad()
        (distortion + _PRESSURE * (evidence * weight).mean()).backward()
        mover.step()

    first, bias, gain, second = (each.detach() for each in weights)
    moved = transported(start, chances, first, bias, gain, second)
    if not moved.isfinite().all():
        raise FloatingPointError("The embedding hider's training diverged.")
    output = torch.eye(rank, dim, device=device) * (moved.var(0) + 1e-6).rsqrt()[:, None]
    return Transport(first, bias, gain, second, output, -moved.mean(0) @ output)
