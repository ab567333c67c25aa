import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from sklearn.metrics import balanced_accuracy_score

from attrveil.auditing.certificate import Certificate
from attrveil.auditing.score import accuracy
from attrveil.auditing.verdict import judge, worst
from attrveil.core.records import Estimate


@given(st.integers(0, 1000), st.integers(2, 5))
def test_accuracy_is_balanced_accuracy(seed, classes):
    rng = np.random.default_rng(seed)
    labels, guesses = np.arange(200) % classes, rng.integers(classes, size=200)
    labels[:80] = 0
    score = accuracy(guesses == labels, labels, np.arange(200))
    assert score.value == pytest.approx(balanced_accuracy_score(labels, guesses))


@pytest.mark.parametrize("rows_per_group", [1, 8])
def test_intervals_cover_accuracies_and_their_ratios(rows_per_group):
    rng = np.random.default_rng(0)
    groups = np.repeat(np.arange(150), rows_per_group)
    covered = []
    for _ in range(600):
        labels, ease = (rng.random(150) < 0.3).astype(int)[groups], rng.random(150)[groups]
        weak, strong = (accuracy(ease < level, labels, groups) for level in (0.7, 0.9))
        ratio = weak.above(0.5).over(strong.above(0.5)).estimate()
        covered.append(
            [weak.estimate().low < 0.7 < weak.estimate().high, ratio.low < 0.5 < ratio.high]
        )
    assert np.mean(covered, axis=0) == pytest.approx([0.955, 0.955], abs=0.03)


def test_a_small_faultless_cell_is_not_certain():
    score = accuracy(np.ones(8, dtype=bool), np.zeros(8, dtype=int), np.arange(8))
    assert score.estimate().low < 0.75


@pytest.mark.parametrize(
    ("low", "high", "bound", "in_doubt", "verdict"),
    [
        (0.0, 0.06, 0.05, False, "certified"),
        (0.0, 0.05, 0.06, False, "met"),
        (0.0, 0.06, 0.07, False, "inconclusive"),
        (0.0, 0.01, 0.02, True, "inconclusive"),
        (0.06, 0.1, 0.11, True, "exceeded"),
    ],
)
def test_verdicts(low, high, bound, in_doubt, verdict):
    advantage, certificate = Estimate(low, low, high), Certificate(bound, 0.95, 2, 1, None)
    assert judge(0.05, advantage, certificate, in_doubt) == verdict
    assert judge(None, advantage, certificate, in_doubt) is None
    assert worst(["certified", verdict, None]) == verdict
