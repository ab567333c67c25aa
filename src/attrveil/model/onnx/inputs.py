"""What a kind of featuriser must supply to be exported."""

from abc import ABC, abstractmethod
from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike

from attrveil.features.moments import CLIP
from attrveil.model.onnx.graph import Port
from attrveil.stages.release import Graph

ODD = (
    0.03  # the share of probe cells that are missing, unseen or respelt, and of rows that are wild
)
UNVALIDATED = (
    "The graph does not check its inputs for a shift. Where transform would stop, it clips an "
    "infinite number{}."
)
_MOST_VALUES, _FEWEST_ROWS, _MOST_ROWS = 4_000_000, 16, 4_000


@dataclass(frozen=True, eq=False)
class Probes:
    """Made-up rows like those that a model was fitted on, drawn from its preprocessing alone."""

    feeds: dict[str, np.ndarray]  # the graph's inputs
    features: np.ndarray  # what `transform` makes of the same rows


class InputForm(ABC):
    @property
    @abstractmethod
    def ports(self) -> list[Port]: ...

    @property
    @abstractmethod
    def differences(self) -> list[str]:
        """Every way in which the graph is known to treat these otherwise than `transform`."""

    @abstractmethod
    def add_features(self, graph: Graph) -> str:
        """From the ports to what the featuriser gives, as float32."""

    @abstractmethod
    def probes(self, rng: np.random.Generator, wild: bool) -> Probes:
        """A few `wild` probes have a value so far out that the features clip it."""


def standardised(graph: Graph, x: str, centre: ArrayLike, scale: ArrayLike) -> str:
    """In float64 like `standardise`, so that the trees see the very same float32 values."""
    x = graph.op("Sub", x, graph.constant(centre, np.float64))
    x = graph.op("Div", x, graph.constant(scale, np.float64))
    x = graph.op("Clip", x, graph.constant(-CLIP, np.float64), graph.constant(CLIP, np.float64))
    return graph.cast(x, np.float32)


def probe_rows(values_a_row: int) -> int:
    return min(_MOST_ROWS, max(_FEWEST_ROWS, _MOST_VALUES // values_a_row))


def deviations(rows: int, width: int, wild: bool, rng: np.random.Generator) -> np.ndarray:
    z = rng.standard_normal((rows, width))
    if wild:
        odd = np.flatnonzero(rng.random(rows) < ODD)
        z[odd, rng.integers(width, size=len(odd))] = rng.choice([-200, 200], len(odd))
    return z
