"""How much work goes into a code: all of it for `fit`, and a rough probe for the forecast."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Effort:
    folds: int
    tries_every_model: bool  # if not, narrow inputs get trees and wide ones a network
    network_epochs: int
    tree_rate: float
    regions: int
    corrections: int


THOROUGH = Effort(5, True, network_epochs=8, tree_rate=0.1, regions=600, corrections=5)
QUICK = Effort(3, False, network_epochs=4, tree_rate=0.45, regions=250, corrections=2)
