"""Which pairs are tested. The rule reads no trained encoder, and of the test rows only counts."""

import itertools
from collections import Counter

import numpy as np
import pandas as pd

from attrveil.core.dataset import cell_counts
from attrveil.correlation.feature_reliability import fit_heads, heads_for, with_intercept

_TARGETS = ("Smiling", "Wavy_Hair", "Blond_Hair", "Heavy_Makeup", "Eyeglasses", "Attractive")
PAPERS = {
    "CelebA": list(itertools.product(_TARGETS, ("Male", "Young"))),
    "LFW": [
        (keep, hide)
        for keep in ("Smiling", "Heavy_Makeup", "Male")
        for hide in ("White", "Male", "Young")
        if keep != hide
    ],
}

CELL, TEST_CELL = 500, 190  # the fewest training and test rows in any cell
LEARNABLE = 0.68  # the least accuracy of each attribute's linear head, with equal cells
WIDE, TUNING = 80, 8  # pairs
MOST_USES = 10  # of one attribute, so that none carries the result


def eligible(data):
    """The ordered pairs with adequate cells and two learnable attributes, and their FR."""
    design, found = with_intercept(data.latent), []
    train, test = (
        {name: each.take(rows) for name, each in data.labels.items()}
        for rows in (data.train, data.test)
    )
    for a, b in itertools.combinations(sorted(train), 2):
        thinnest = cell_counts(train[a], train[b]).min()
        if thinnest < CELL or cell_counts(test[a], test[b]).min() < TEST_CELL:
            continue
        (of_a, right_a), (of_b, right_b) = (
            _head(design, train[one], train[other]) for one, other in ((a, b), (b, a))
        )
        if min(right_a, right_b) >= LEARNABLE:
            overlap = abs(of_a @ of_b)
            found += [(a, b, overlap / (of_a @ of_a), thinnest)]
            found += [(b, a, overlap / (of_b @ of_b), thinnest)]
    return pd.DataFrame(found, columns=["keep", "hide", "fr", "thinnest"])


def _head(design, attribute, other):
    heads = heads_for(attribute, other)
    (coefficients,) = fit_heads(design, heads)
    right = (design @ coefficients > 0) == heads.targets[0]
    return coefficients[:-1], heads.row_weights[0] @ right


def spanning(candidates, count, taken):
    """The pair nearest to each of `count` evenly spaced values of FR, from the highest down.

    No pair is used twice in either order, and none that is `taken`.
    """
    chosen, uses, used = [], Counter(), set(map(frozenset, taken))
    for aim in np.linspace(candidates["fr"].max(), 0, count):
        nearest = candidates.iloc[np.argsort((candidates["fr"] - aim).abs(), kind="stable")]
        for pair in zip(nearest["keep"], nearest["hide"], strict=True):
            if frozenset(pair) not in used and max(uses[each] for each in pair) < MOST_USES:
                chosen.append(pair)
                used.add(frozenset(pair))
                uses.update(pair)
                break
        else:
            raise SystemExit(f"Only {len(chosen)} of {count} pairs are eligible. Use more faces.")
    return chosen


def choose(candidates):
    """The pairs of the wide test, and others on which to choose the training."""
    wide = spanning(candidates, WIDE, PAPERS["CelebA"])
    # These must still fill their cells once 30% of the training people are set aside.
    roomy = candidates[candidates["thinnest"] >= 1.5 * CELL]
    return wide, spanning(roomy, TUNING, [*PAPERS["CelebA"], *wide])
