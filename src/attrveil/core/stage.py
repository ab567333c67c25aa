"""The small frozen things that a model applies, and the plain data that they are saved as."""

from dataclasses import dataclass, field
from typing import Any, Protocol

import numpy as np


@dataclass(frozen=True, eq=False)
class State:
    """A stage as JSON values and numeric arrays, so that saving it needs no pickle."""

    kind: str
    config: dict[str, Any] = field(default_factory=dict)
    tensors: dict[str, np.ndarray] = field(default_factory=dict)


class Stage(Protocol):
    """A deterministic function of each row. Its class has `from_state`, the inverse of `state`."""

    def apply(self, x: np.ndarray, /) -> np.ndarray: ...

    def state(self) -> State: ...
