"""The test rows may choose the release, and the guarantee must still hold."""

import numpy as np
import pytest
from scipy import stats
from synthetic import attribute, best_lookup_advantage

from attrveil import CodeHider
from attrveil.auditing.bounds import Secret
from attrveil.hiders.base import Task
from attrveil.hiders.code.crossfit import QUICK
from attrveil.selection.calibrate import calibrate
from attrveil.selection.sequences import FixedSequences
from attrveil.selection.targets import Target, few_own_most_rows, share_to_certify

FITTING, BUDGET = 1500, 0.15


def population(n, classes, seed, tie=1.0):
    """The first feature predicts y, and `tie` sets how much it says of p."""
    rng = np.random.default_rng(seed)
    p = rng.integers(classes, size=n)
    x = rng.normal(size=(n, 2)) + np.outer(p / (classes - 1) - 0.5, [tie, 2])
    return x.astype(np.float32), (x[:, 0] + 0.3 * rng.normal(size=n) > 0).astype(int), p


@pytest.fixture(scope="module", params=[2, 3])
def calibrated(request):
    """From a seed and a tie of the test rows, to the true advantage of the chosen release."""
    classes = request.param
    x, y, p = population(FITTING, classes, seed=0)
    task = Task(x, (attribute("y", y),), (attribute("p", p),))
    family = CodeHider(device="cpu").prepare(task, (), QUICK)

    def targets(labels):
        return [Target("p", "row", Secret.of(labels, classes), BUDGET)]

    sequences = FixedSequences.of(family, targets(p), more=1.0)
    assert sequences.signed == (classes == 2)

    def run(seed, error, tie=1.0):
        test, _, labels = population(FITTING, classes, seed, tie)
        choice = calibrate(sequences, targets(np.append(p, labels)), test, error)
        new, _, truth = population(15_000, classes, 999, tie)
        return best_lookup_advantage(choice.candidate.release.apply(new), truth)

    return run


def test_the_chosen_release_is_over_the_budget_no_oftener_than_the_error(calibrated):
    error = 0.2  # large, so that a few runs can tell it from a procedure with no margin
    truths = np.array([calibrated(seed, error) for seed in range(1, 31)])
    assert stats.binomtest(int(np.sum(truths > BUDGET)), 30, error, "greater").pvalue > 0.05
    assert truths.mean() > 0.6 * BUDGET  # it does use the budget


@pytest.mark.parametrize("tie", [1.6, 0.0, -1.0])
def test_fitting_rows_that_mislead_cannot_break_the_budget(calibrated, tie):
    assert calibrated(1, 0.05, tie) <= BUDGET


def test_the_signed_walk_reaches_past_the_budget_on_the_useful_side():
    x, y, p = population(6000, 2, seed=0)
    family = CodeHider(device="cpu").prepare(
        Task(x, (attribute("y", y),), (attribute("p", p),)), (), QUICK
    )
    plans = FixedSequences.of(family, [Target("p", "row", Secret.of(p, 2), 0.25)], 1.0).across(0.02)
    assert [each.gap for each in plans] == pytest.approx([e.aim.gap for e in plans], abs=0.01)
    assert max(plans, key=lambda each: each.utility).gap > 0.25


def test_fewer_people_put_a_larger_share_to_certifying():
    shares = [share_to_certify([np.full(2, each)]) for each in (500, 2_000, 50_000)]
    assert 0.6 >= shares[0] > shares[1] > shares[2] >= 0.2


def test_people_weigh_the_same_only_if_a_few_own_most_rows():
    assert not few_own_most_rows(np.repeat(np.arange(500), np.arange(500) % 5 + 1))
    assert few_own_most_rows(np.append(np.arange(500), np.zeros(200, int)))
