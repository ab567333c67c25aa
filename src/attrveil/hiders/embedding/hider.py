"""The embedding hider, and what its strength means."""

from collections.abc import Sequence
from numbers import Integral
from typing import Any

import numpy as np

from attrveil.core.errors import InputError
from attrveil.core.limits import MAX_DIM
from attrveil.core.progress import progress
from attrveil.hiders.base import Candidate, Hider, Task
from attrveil.hiders.embedding.codebook import fit_codebook
from attrveil.hiders.embedding.grid import fit_grid
from attrveil.hiders.embedding.release import Codebook, Embedding, Grid
from attrveil.hiders.embedding.summary import fit_summary
from attrveil.hiders.embedding.transport import fit_transport
from attrveil.nn.device import resolve_device

_CODEBOOK_FROM = 0.6  # the strength at which a codebook takes over from the grid
_MOST_CELLS, _FEWEST_CELLS = 128, 8
_DESCRIBED_ROWS = 20_000


class EmbeddingHider(Hider):
    """A vector of `dim` values that keeps what it can of the inputs, less the hidden attributes."""

    name = "embedding"
    setting_name = "strength"
    ladder = (0.0, 0.25, 0.37, 0.48, 0.6, 0.8, 1.0)
    needs_target = False
    good_for = "A general-purpose vector, for tasks that are not known in advance."

    def __init__(
        self, dim: int = 32, strength: float = 0.37, random_state: int = 0, device: str = "auto"
    ) -> None:
        self.dim = dim
        self.strength = strength
        self.random_state = random_state
        self.device = device

    def candidates(self, task: Task, settings: Sequence[float]) -> list[Candidate]:
        self._check(settings)
        seed, dim = self.random_state, self.dim
        summary, sample = fit_summary(task, dim, seed, resolve_device(self.device))
        width = sample.coordinates.shape[1]
        on_grid = [each for each in settings if each < _CODEBOOK_FROM and width]
        transport = fit_transport(sample, seed) if on_grid else None
        found = []
        with progress("Rounding the embedding", len(settings)) as advance:
            for strength in settings:
                head: Grid | Codebook
                if transport is not None and strength in on_grid:
                    head = fit_grid(sample, transport, _grid_bits(strength, width), dim)
                else:
                    head = fit_codebook(sample, _cells(strength), dim, seed)
                release = Embedding(summary, head)
                found.append(Candidate(strength, release, _details(release, task.x)))
                advance(1)
        return found

    def _check(self, settings: Sequence[float]) -> None:
        if not isinstance(self.dim, Integral) or not 1 <= self.dim <= MAX_DIM:
            raise InputError(f"dim is {self.dim!r}. Use a whole number from 1 to {MAX_DIM}.")
        for strength in settings:
            if not 0 <= strength <= 1:
                raise InputError(f"strength is {strength!r}. Use a number from 0 to 1.")


def _grid_bits(strength: float, width: int) -> float:
    """From 3 bits a coordinate down, geometrically, to a little more than a codebook holds."""
    most, fewest = 8 + 3 * width, 8 + min(width, 32) / 3
    return most * (fewest / most) ** (strength / _CODEBOOK_FROM)


def _cells(strength: float) -> int:
    past = max(0.0, strength - _CODEBOOK_FROM) / (1 - _CODEBOOK_FROM)
    return round(_MOST_CELLS * (_FEWEST_CELLS / _MOST_CELLS) ** past)


def _details(release: Embedding, x: np.ndarray) -> dict[str, Any]:
    """How much of its width the output really uses, on a spread of the fit rows."""
    distinct = np.unique(release.apply(x[:: 1 + len(x) // _DESCRIBED_ROWS]), axis=0)
    spreads = np.linalg.svd(distinct - distinct.mean(0, dtype=np.float64), compute_uv=False)
    return {
        "form": release.form,
        "rank": int((spreads > 1e-4 * spreads[0]).sum()),
        "distinct_outputs": len(distinct),
    }
