"""What an attacker gains from one more piece of information, and whether that is just luck."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import torch

from attrveil.auditing.measures import Best, best_attacker
from attrveil.auditing.panel import Predictions, train_panel
from attrveil.auditing.problem import Problem, overall
from attrveil.auditing.representation import Representation
from attrveil.auditing.score import HeldOut, Score, row_shares
from attrveil.core.attribute import Attribute
from attrveil.core.estimate import Estimate
from attrveil.core.seeds import child_rng
from attrveil.core.split import Split
from attrveil.exact.luck import p_value


@dataclass(frozen=True)
class Gain:
    """Advantages of an attacker who knows something true of a person."""

    hidden: str
    knows: str
    alone: Estimate
    with_release: Estimate
    gain: Estimate
    p_value: float  # before any correction for the number of attacks


@dataclass(frozen=True, eq=False)
class Sample:
    """The people who are attacked, and which of them teach, tune and test the attackers."""

    rows: np.ndarray
    split: Split  # of positions in `rows`
    groups: np.ndarray | None
    seed: int
    device: torch.device

    @cached_property
    def parts(self) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        return self.split.attack, self.split.validation, self.split.test

    def predict(
        self,
        values: np.ndarray,
        problem: Problem,
        members: Sequence[str],
        parts: tuple[np.ndarray, np.ndarray, np.ndarray] | None = None,
    ) -> Predictions:
        parts = parts or self.parts
        z = Representation(values, np.concatenate(parts[:2]), self.device)
        found = train_panel(z, problem, parts, members, self.seed)
        if found.failures:  # an attack that did not run must not count as one that failed
            raise RuntimeError(found.failures[0])
        return found

    def gain(
        self,
        hidden: Attribute,
        knows: str,
        known: np.ndarray,
        read: np.ndarray,
        members: Sequence[str],
    ) -> Gain:
        problem = overall(hidden.take(self.rows))
        validation, test = (
            HeldOut(problem, problem.labelled(each), self.groups) for each in self.parts[1:]
        )
        alone, together = (
            best_attacker(self.predict(each, problem, members), validation, test)
            for each in (known, np.hstack([known, read]))
        )
        before, after = (each.score.above(problem.chance) for each in (alone, together))
        gain = Score(
            after.value - before.value,
            after.influence - before.influence,
            after.extra_variance,
            after.degrees_of_freedom,
        )
        first, then, gained = (each.estimate(most=1) for each in (before, after, gain))
        return Gain(hidden.name, knows, first, then, gained, self._swap_test(alone, together, test))

    def _swap_test(self, alone: Best, together: Best, test: HeldOut) -> float:
        """If nothing is gained, each person's two guesses could as well be swapped."""
        better = (together.guesses == test.labels).astype(float) - (alone.guesses == test.labels)
        gains = np.bincount(test.groups, better * row_shares(test.cells))
        gains, rng = gains[gains != 0], child_rng(self.seed, "swaps")
        return p_value(gains.sum(), lambda count: rng.choice((-1, 1), (count, len(gains))) @ gains)
