"""A taxonomy of attributes from FR, the groups to learn together, and a check by training them."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal

import numpy as np
import torch
from scipy.cluster.hierarchy import linkage
from scipy.spatial.distance import squareform
from scipy.special import stdtrit

from attrveil.core.attribute import Attribute
from attrveil.core.errors import InputError
from attrveil.core.estimate import Estimate
from attrveil.core.seeds import child_rng, child_seed
from attrveil.correlation.multitask import train_groups

Names = tuple[str, ...]


@dataclass(frozen=True)
class Merge:
    """One joint of the taxonomy. `fr` is the mean two-way FR between its sides."""

    left: Names
    right: Names
    fr: float


@dataclass(frozen=True)
class GroupCheck:
    """Held-out balanced accuracy, averaged over attributes. Intervals are over the repeats."""

    proposed: Estimate
    random: Estimate  # random groups of the same sizes, drawn afresh for each repeat
    gain: Estimate
    winner: Literal["proposed", "random", "neither"]
    repeats: int
    width: int  # of each group's trunk


@dataclass(frozen=True)
class TaskGroups:
    groups: tuple[Names, ...]
    taxonomy: tuple[Merge, ...]  # closest first; the last one lists every name in tree order
    check: GroupCheck | None = None


def propose_groups(names: Sequence[str], fr: np.ndarray, n_groups: int | None = None) -> TaskGroups:
    """Cluster by FR, and cut the tree into `n_groups`: by default, the square root of the count."""
    n_groups = round(math.sqrt(len(names))) if n_groups is None else n_groups
    if len(names) < 2 or not 1 <= n_groups <= len(names):
        raise InputError(
            f"Cannot make {n_groups} groups of {len(names)} attributes. Give at least two "
            "attributes, and no more groups than attributes."
        )
    # For two classes each, this is the absolute cosine between the two heads.
    similarity = np.nan_to_num(np.sqrt(fr * fr.T))
    distances = squareform(np.sqrt(1 - similarity.clip(max=1)), checks=False)
    clusters = {index: [index] for index in range(len(names))}
    cut, taxonomy = list(clusters.values()), []

    def named(members: list[int]) -> Names:
        return tuple(names[each] for each in members)

    # Ward's linkage, because average linkage tends to give one huge group and some lone attributes.
    for step, joint in enumerate(linkage(distances, "ward")):
        left, right = clusters.pop(int(joint[0])), clusters.pop(int(joint[1]))
        clusters[len(names) + step] = left + right
        between = float(similarity[np.ix_(left, right)].mean())
        taxonomy.append(Merge(named(left), named(right), between))
        if len(clusters) == n_groups:
            cut = list(clusters.values())
    groups = tuple(named(each) for each in sorted(cut, key=len, reverse=True))
    return TaskGroups(groups, tuple(taxonomy))


def check_groups(
    x: np.ndarray,
    attributes: Sequence[Attribute],
    groups: Sequence[Names],
    *,
    held_out: np.ndarray,
    seed: int,
    device: torch.device,
    repeats: int = 5,
) -> GroupCheck:
    """Train the groups and random ones alike. `held_out` marks rows that FR did not see."""
    if repeats < 2:
        raise InputError("An interval over repeats needs at least two. Raise `repeats`.")
    position = {each.name: index for index, each in enumerate(attributes)}
    proposed = [[position[name] for name in group] for group in groups]
    members, ends = np.concatenate(proposed), np.cumsum([len(group) for group in groups])
    # Half of what an average group needs: grouping matters only when attributes must share.
    width = math.ceil(sum(attributes[each].n_classes - 1 for each in members) / len(groups) / 2)
    means = np.empty((repeats, 2))
    for repeat in range(repeats):
        shuffled = child_rng(seed, "random groups", repeat).permutation(members)
        random = [part.tolist() for part in np.split(shuffled, ends[:-1])]
        scores = train_groups(
            x,
            attributes,
            proposed + random,
            held_out=held_out,
            width=width,
            seed=child_seed(seed, "check", repeat),
            device=device,
        )
        means[repeat] = np.nanmean(np.concatenate(scores).reshape(2, -1), axis=1)
    gain = _mean(means[:, 0] - means[:, 1])
    return GroupCheck(
        _mean(means[:, 0]),
        _mean(means[:, 1]),
        gain,
        "proposed" if gain.low > 0 else "random" if gain.high < 0 else "neither",
        repeats,
        width,
    )


def _mean(values: np.ndarray) -> Estimate:
    mean = float(values.mean())
    margin = float(stdtrit(len(values) - 1, 0.975) * values.std(ddof=1) / math.sqrt(len(values)))
    return Estimate(mean, mean - margin, mean + margin)
