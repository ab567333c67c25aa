"""What a fresh classifier is asked to predict, and how the rows weigh."""

from dataclasses import dataclass, replace
from typing import Literal

import numpy as np

from attrveil.core.attribute import MISSING, Attribute, cell_codes

ViewName = Literal["overall", "beyond_target"]
Metric = Literal["balanced", "accuracy"]


@dataclass(frozen=True, eq=False)
class Question:
    attribute: Attribute
    cells: np.ndarray  # every cell weighs the same, in training and in scoring
    chance: float
    given: Attribute | None = None  # a label that the classifier is told

    @property
    def labels(self) -> np.ndarray:
        return self.attribute.codes

    @property
    def n_classes(self) -> int:
        return self.attribute.n_classes

    def labelled(self, rows: np.ndarray) -> np.ndarray:
        return rows[self.labels[rows] != MISSING]


def overall(attribute: Attribute, metric: Metric = "balanced") -> Question:
    """On the data's own mix. For plain accuracy, chance is naming the commonest class."""
    if metric == "balanced":
        return Question(attribute, attribute.codes, 1 / attribute.n_classes)
    counts = attribute.counts()
    return Question(attribute, np.zeros_like(attribute.codes), counts.max() / counts.sum())


def cell_balanced(attribute: Attribute, other: Attribute) -> Question:
    """On a mix in which the two attributes are independent, as in the paper's test set."""
    return Question(attribute, cell_codes(other, attribute), 1 / attribute.n_classes)


def beyond_target(hidden: Attribute, kept: Attribute) -> Question:
    """The attacker is told the kept label, or a release of `kept XOR hidden` would pass."""
    return replace(cell_balanced(hidden, kept), given=kept)
