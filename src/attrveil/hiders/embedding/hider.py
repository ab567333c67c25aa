"""The embedding hider, and what its strength means."""

import math
from collections.abc import Sequence
from numbers import Integral

import numpy as np

from attrveil.core.errors import InputError
from attrveil.core.limits import MAX_DIM
from attrveil.core.progress import progress
from attrveil.hiders.base import Candidate, Hider, Task
from attrveil.hiders.embedding.codebook import fit_codebook
from attrveil.hiders.embedding.release import Codebook, Embedding, Transport
from attrveil.hiders.embedding.summary import Sample, fit_summary
from attrveil.hiders.embedding.transport import fit_transport
from attrveil.nn.device import resolve_device

_CODEBOOK_FROM = 0.5  # the strength at which the output becomes finite


class EmbeddingHider(Hider):
    """A vector of `dim` values that keeps what it can of the inputs, less the hidden attributes."""

    name = "embedding"
    setting_name = "strength"
    ladder = (0.0, 0.1, 0.2, 0.35, 0.5, 0.7, 1.0)
    needs_target = False
    good_for = "A general-purpose vector, for tasks that are not known in advance."

    def __init__(
        self, dim: int = 32, strength: float = 0.1, random_state: int = 0, device: str = "auto"
    ) -> None:
        self.dim = dim
        self.strength = strength
        self.random_state = random_state
        self.device = device

    def candidates(self, task: Task, settings: Sequence[float]) -> list[Candidate]:
        self._check(settings)
        device = resolve_device(self.device)
        found = []
        with progress("Fitting the embedding", 1 + len(settings)) as advance:
            summary, sample = fit_summary(task, self.dim, self.random_state, device)
            advance(1)
            for strength in settings:
                release = Embedding(summary, self._head(sample, strength))
                rank = int(np.linalg.matrix_rank(release.apply(task.x)))
                found.append(Candidate(strength, release, {"form": release.form, "rank": rank}))
                advance(1)
        return found

    def _head(self, sample: Sample, strength: float) -> Transport | Codebook:
        available = sample.coordinates.shape[1]
        if not available:
            return fit_codebook(sample, 1, self.dim, self.random_state)
        if strength >= _CODEBOOK_FROM:
            n_cells = round(2 ** (13 - 10 * strength))
            return fit_codebook(sample, n_cells, self.dim, self.random_state)
        fewest = min(available, 32) / 4
        rank = math.ceil(available * (fewest / available) ** (strength / _CODEBOOK_FROM))
        return fit_transport(sample, rank, self.dim, self.random_state)

    def _check(self, settings: Sequence[float]) -> None:
        if not isinstance(self.dim, Integral) or not 1 <= self.dim <= MAX_DIM:
            raise InputError(f"dim is {self.dim!r}. Use a whole number from 1 to {MAX_DIM}.")
        for strength in settings:
            if not 0 <= strength <= 1:
                raise InputError(f"strength is {strength!r}. Use a number from 0 to 1.")
