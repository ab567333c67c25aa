"""Permutation tests. Under the proof any attack's success is luck, and these say how much."""

from collections.abc import Callable, Sequence

import numpy as np
from scipy.special import ndtr

from attrveil.auditing.score import HeldOut, row_shares
from attrveil.exact.dealing import deal

_BATCH, _MOST_DRAWS, _ENOUGH = 50, 10_000, 20


def p_value(observed: float, draw: Callable[[int], np.ndarray]) -> float:
    """The share of draws that reach `observed`. It stops once enough have (Besag and Clifford)."""
    reached = draws = 0
    while draws < _MOST_DRAWS and reached < _ENOUGH:
        reached += int(np.sum(draw(_BATCH) >= observed - 1e-12))
        draws += _BATCH
    return (reached + 1) / (draws + 1)


def sign_test(gains: np.ndarray, test: HeldOut) -> float:
    """If nothing is gained, each person's gain over their rows could as well have been a loss.

    The normal tail reaches the small chances that a correction for many attacks asks for.
    """
    by_person = np.bincount(test.groups, gains * row_shares(test.cells))
    spread = np.linalg.norm(by_person)
    return float(ndtr(-by_person.sum() / spread)) if spread else 1.0


def expected_accuracy(guesses: np.ndarray, test: HeldOut, strata: np.ndarray) -> float:
    """What these guesses score on average, if labels are dealt at random within the strata."""
    return float(_expected_shares(guesses, test, strata).sum())


def _expected_shares(guesses: np.ndarray, test: HeldOut, strata: np.ndarray) -> np.ndarray:
    mass = np.zeros((strata.max() + 1, test.problem.n_classes))
    np.add.at(mass, (strata, test.labels), row_shares(test.cells))
    return mass[strata, guesses] / np.bincount(strata)[strata]


def panel_p_value(
    panel: Sequence[np.ndarray], test: HeldOut, strata: np.ndarray, rng: np.random.Generator
) -> float:
    """How often a new deal takes some attacker as far from its expected score, either way.

    Taking the largest gap in each deal corrects for the number of attackers.
    """
    guesses, shares = np.array(panel, dtype=np.int16), row_shares(test.cells)
    expected = np.array([expected_accuracy(each, test, strata) for each in panel])
    rows = np.arange(len(strata))

    def largest_gap(order: np.ndarray) -> float:
        return float(np.abs((guesses == test.labels[order]) @ shares[order] - expected).max())

    by_rows = p_value(
        largest_gap(rows),
        lambda count: np.array(
            [largest_gap(deal(rows, strata, rng.permutation)) for _ in range(count)]
        ),
    )
    if test.groups.max() + 1 == len(rows):
        return by_rows
    # A person's rows take slots that are alike, so together they are one piece of evidence.
    surplus = (guesses == test.labels) - np.array(
        [_expected_shares(each, test, strata) / shares for each in panel]
    )
    by_people = min(sign_test(sign * each, test) for each in surplus for sign in (1, -1))
    return min(1.0, max(by_rows, 2 * len(panel) * by_people))
