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
from attrveil.auditing.score import HeldOut, Score
from attrveil.core.dataset import Attribute
from attrveil.core.records import Estimate
from attrveil.core.sampling import Split
from attrveil.exact.luck import sign_test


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

    def advantage(self, hidden: Attribute, known: np.ndarray) -> float:
        """Of an attacker who has nothing but these values."""
        problem = overall(hidden.take(self.rows))
        best = self._best(known, problem, ("linear", "boosted trees"))
        return max(0.0, best.score.above(problem.chance).value)

    def gain(
        self,
        hidden: Attribute,
        knows: str,
        known: np.ndarray,
        read: np.ndarray,
        members: Sequence[str],
    ) -> Gain:
        problem = overall(hidden.take(self.rows))
        alone, together = (
            self._best(each, problem, members) for each in (known, np.hstack([known, read]))
        )
        test = self._held_out(problem, self.split.test)
        return compare(hidden.name, knows, alone.guesses, together.guesses, test)

    def _best(self, values: np.ndarray, problem: Problem, members: Sequence[str]) -> Best:
        validation, test = (self._held_out(problem, each) for each in self.parts[1:])
        return best_attacker(self.predict(values, problem, members), validation, test)

    def _held_out(self, problem: Problem, rows: np.ndarray) -> HeldOut:
        return HeldOut(problem, problem.labelled(rows), self.groups)


def compare(hidden: str, knows: str, alone: np.ndarray, aided: np.ndarray, test: HeldOut) -> Gain:
    """Two attackers' guesses on the same people."""
    before, after = (test.score(each).above(test.problem.chance) for each in (alone, aided))
    gain = Score(
        after.value - before.value,
        after.influence - before.influence,
        after.extra_variance,
        after.degrees_of_freedom,
    )
    better = (aided == test.labels).astype(float) - (alone == test.labels)
    first, then, gained = (each.estimate(most=1) for each in (before, after, gain))
    return Gain(hidden, knows, first, then, gained, sign_test(better, test))
