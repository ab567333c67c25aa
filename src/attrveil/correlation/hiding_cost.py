"""Which attributes would suffer most if a private one were hidden."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal

import numpy as np

from attrveil.core.attribute import Attribute, cell_counts
from attrveil.correlation.statistical import association


@dataclass(frozen=True)
class HidingCost:
    """`score` orders the attributes. It is not a forecast of accuracy."""

    name: str
    score: float  # the larger of the next two
    association: float
    fr: float | None  # with this attribute kept
    cause: Literal["labels", "features"]


def hiding_costs(
    attributes: Sequence[Attribute], hidden: int, fr: np.ndarray | None
) -> tuple[HidingCost, ...]:
    """Every other attribute, costliest first. Either shared labels or shared features can cost."""
    costs = []
    for index, attribute in enumerate(attributes):
        counts = cell_counts(attribute, attributes[hidden])
        if index == hidden or not counts.any():
            continue
        labels = association(counts)
        features = None if fr is None or np.isnan(fr[index, hidden]) else float(fr[index, hidden])
        score = max(labels, features or 0.0)
        cause: Literal["labels", "features"] = "features" if score > labels else "labels"
        costs.append(HidingCost(attribute.name, score, labels, features, cause))
    return tuple(sorted(costs, key=lambda cost: -cost.score))
