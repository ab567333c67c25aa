"""Amounts, cut into classes."""

import math
from collections.abc import Sequence
from dataclasses import replace
from itertools import pairwise

import numpy as np

from attrveil.core.attribute import MISSING, Attribute
from attrveil.core.errors import InputError
from attrveil.core.limits import MAX_CLASSES, MIN_PEOPLE

Bins = int | Sequence[float]  # how many quantile bins (0 for none), or the edges between bins


def binned(
    amounts: np.ndarray, name: str, bins: Bins, groups: np.ndarray | None = None
) -> Attribute:
    if isinstance(bins, int | np.integer):
        edges = _quantile_edges(amounts, name, bins, groups)
        return without_small_bins(_cut(amounts, name, edges), 1)
    edges = np.asarray(bins, dtype=np.float64).ravel()
    if not (0 < len(edges) < MAX_CLASSES and np.isfinite(edges).all() and all(np.diff(edges) > 0)):
        raise InputError(
            f"The bin edges of '{name}' must be 1 to {MAX_CLASSES - 1} finite numbers "
            "in rising order, such as 30, 50."
        )
    return _cut(amounts, name, edges)


def without_small_bins(
    attribute: Attribute, least: int, groups: np.ndarray | None = None
) -> Attribute:
    """A bin with fewer than `least` people joins its neighbour, as long as two bins remain."""
    while len(attribute.bin_edges) > 1 and (people := attribute.people(groups)).min() < least:
        assert attribute.amounts is not None
        edges = np.delete(attribute.bin_edges, min(int(people.argmin()), len(people) - 2))
        wider = _cut(attribute.amounts, attribute.name, edges)
        attribute = replace(wider, binned_unasked=attribute.binned_unasked)
    return attribute


def binning_warning(attribute: Attribute) -> str:
    bins = attribute.classes[: len(attribute.bin_edges) + 1]
    return f"'{attribute.name}' was binned into {len(bins)} classes: {'; '.join(bins)}."


def _quantile_edges(
    amounts: np.ndarray, name: str, bins: int, groups: np.ndarray | None
) -> np.ndarray:
    if not 2 <= bins <= MAX_CLASSES:
        raise InputError(
            f"'{name}' cannot have {bins} bin(s). Ask for 2 to {MAX_CLASSES}, or 0 for none."
        )
    known = amounts[~np.isnan(amounts)]
    distinct = np.unique(known)
    below_top = distinct[: max(len(distinct) - 1, 1)]  # the top value would end the last bin
    edges = np.quantile(known, np.arange(1, bins) / bins, method="lower").clip(max=below_top[-1])
    for index, edge in enumerate(edges):
        # Edges are saved, so a value that few people hold must not become one.
        holders = np.flatnonzero(amounts == edge)
        if len(holders if groups is None else np.unique(groups[holders])) < MIN_PEOPLE:
            place = distinct.searchsorted(edge)
            low, high = distinct[max(place - 2, 0)], distinct[min(place + 3, len(distinct) - 1)]
            edges[index] = _roundest(float(low), float(high))
    return np.unique(edges)


def _roundest(low: float, high: float) -> float:
    """The number with the fewest digits that lies strictly between these two."""
    middle = low / 2 + high / 2
    first = -math.ceil(math.log10(max(abs(low), abs(high), 1e-300))) - 1
    rounded = (round(middle, digits) + 0.0 for digits in range(first, first + 18))
    return next((each for each in rounded if low < each < high), low)


def _cut(amounts: np.ndarray, name: str, edges: np.ndarray) -> Attribute:
    shown = [f"{edge:.6g}" for edge in edges]
    if len(set(shown)) < len(shown) or np.abs(edges).max() >= 1e6:
        shown = [repr(float(edge)).removesuffix(".0") for edge in edges]
    classes = (
        f"up to {shown[0]}",
        *(f"over {low} up to {high}" for low, high in pairwise(shown)),
        f"over {shown[-1]}",
    )
    codes = np.where(np.isnan(amounts), MISSING, np.searchsorted(edges, amounts))
    return Attribute(name, codes, classes, tuple(edges.tolist()), amounts)
