"""The classes that are dealt, and the people and classes that are attacked."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
import torch

from attrveil.core.dataset import Attribute
from attrveil.core.errors import InputError
from attrveil.core.limits import MAX_CLASSES, MIN_CLASS_ROWS
from attrveil.core.sampling import child_rng, deal, make_split
from attrveil.exact.association import combinations
from attrveil.exact.gain import Sample
from attrveil.exact.matching import members
from attrveil.inputs.labels import binned

ATTACKED_ROWS = 30_000
_ROWS_A_VALUE = 25  # an amount is dealt value by value if it has this many rows for each
_ROWS_A_BIN = 250
_MOST_BINS = 16
_LEAST_SAMPLED = 200  # people of each hidden class, where it has as many


def dealt_classes(hidden: Attribute) -> tuple[np.ndarray, int | None]:
    """Each row's class in the deal; and the number of bins, if only they are hidden.

    An amount that was binned unasked may hold codes, so it is dealt as finely as its rows allow.
    """
    if hidden.amounts is None:
        return hidden.codes, None
    if not hidden.binned_unasked:
        return hidden.codes, len(hidden.bin_edges) + 1
    known = ~np.isnan(hidden.amounts)
    values, places = np.unique(np.where(known, hidden.amounts, np.inf), return_inverse=True)
    if len(values) <= min(MAX_CLASSES, len(places) // _ROWS_A_VALUE):
        return combinations(hidden.codes, places), None
    n_bins = len(hidden.bin_edges) + 1
    finer = n_bins * max(1, min(_MOST_BINS, len(places) // _ROWS_A_BIN) // n_bins)
    codes = combinations(hidden.codes, binned(hidden.amounts, hidden.name, max(2, finer)).codes)
    return codes, len(np.unique(codes[known]))


def sample_people(
    hide: Sequence[Attribute], groups: np.ndarray | None, seed: int, device: torch.device
) -> Sample:
    """Whole groups at random, topped up with rows of the rare classes. Half of them are scored."""
    n, rng = len(hide[0].codes), child_rng(seed, "attacked")
    people = np.arange(n) if groups is None else groups
    chosen = (rng.random(people.max() + 1) < ATTACKED_ROWS / n)[people]
    for rows in (rows for each in hide for rows in members(each.codes)):
        if len(np.unique(people[rows[chosen[rows]]])) < _LEAST_SAMPLED:
            chosen[rng.permutation(rows)[:_LEAST_SAMPLED]] = True
    rows = np.flatnonzero(chosen)
    groups = None if groups is None else combinations(groups[rows])
    strata = combinations(*(each.codes[rows] for each in hide))
    is_test = deal(strata, groups, (1, 1), seed) == 1
    return Sample(
        rows, make_split(strata, groups, is_test, (0, 0.8, 0.2), seed), groups, seed, device
    )


def scorable(attribute: Attribute, sample: Sample) -> Attribute:
    """Without the classes that have too few people to learn and to score."""
    taken = attribute.take(sample.rows)
    groups = np.arange(len(sample.rows)) if sample.groups is None else sample.groups
    parts = np.array([taken.take(each).people(groups[each]) for each in sample.parts])
    enough = (parts.sum(0) >= MIN_CLASS_ROWS) & (parts[0] > 1) & (parts[2] > 1)
    if enough.sum() < 2 or np.count_nonzero(parts[1][enough]) < 2:
        raise InputError(
            f"'{attribute.name}' needs two classes with at least {2 * MIN_CLASS_ROWS} people "
            "each, so that the release can be checked. Add people, or merge classes."
        )
    return replace(attribute.only(enough), binned_unasked=False)
