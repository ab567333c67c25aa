"""Tell whether a body of rows was fitted on, without keeping the rows.

Each row adds +1 or -1 to a bucket that it shares with about 16 others. One row cannot be picked
out reliably, but thousands of fitted rows agree with their buckets more often than chance.
"""

import math
from dataclasses import dataclass

import numpy as np

from attrveil.core.stage import State

_ROWS_PER_BUCKET = 16


@dataclass(frozen=True, eq=False)
class RowSketch:
    buckets: np.ndarray
    usual_overlap: float  # in a coarse table, new rows often equal fitted ones

    @classmethod
    def of(cls, fitted: np.ndarray, held_out: np.ndarray) -> "RowSketch":
        """Both are row digests."""
        distinct = np.unique(fitted)
        size = max(1, len(distinct) // _ROWS_PER_BUCKET)
        bucket, sign = _place(distinct, size)
        usual = float(np.isin(np.unique(held_out), distinct).mean())
        return cls(np.bincount(bucket, sign, size).astype(np.int32), usual)

    def overlap(self, digests: np.ndarray) -> float | None:
        """The share of these rows that were fitted on, or None if it is not clearly any."""
        bucket, sign = _place(np.unique(digests), len(self.buckets))
        share = float(np.mean(self.buckets[bucket] * sign))
        error = math.sqrt(np.mean(self.buckets**2.0) / len(bucket))
        if share - self.usual_overlap < 0.02 + 3 * error:
            return None
        return min(1.0, (share - self.usual_overlap) / max(1 - self.usual_overlap, 1e-9))

    def state(self) -> State:
        return State("sketch", {"usual_overlap": self.usual_overlap}, {"buckets": self.buckets})

    @classmethod
    def from_state(cls, state: State) -> "RowSketch":
        return cls(state.tensors["buckets"], state.config["usual_overlap"])


def _place(digests: np.ndarray, size: int) -> tuple[np.ndarray, np.ndarray]:
    return ((digests >> 1) % size).astype(np.int64), np.where(digests & 1, 1, -1)
