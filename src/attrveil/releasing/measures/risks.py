"""The three risks that the Article 29 Working Party names, each beside a control.

They follow Giomi et al. (Anonymeter, 2023). Every attack is made on people whom the pool was learnt
from, and on people who were left out. What works on both is knowledge of the population.
"""

from dataclasses import dataclass

import numpy as np
from scipy.stats import rankdata

from attrveil.auditing.score import mean_of
from attrveil.core.records import Estimate
from attrveil.core.table import Table

_TARGETS = 1_000  # rows on each side
_DESCRIPTIONS, _DESCRIBED_COLUMNS = 3_000, (1, 2, 3, 4)
_NEIGHBOURS = 5
_MOST_COLUMNS = 24
_CLOSE_RANK = 0.025  # an amount is inferred if the guess is this near, in rank
_CHUNK_ROWS = 16  # so that their gaps stay in the processor's cache


@dataclass(frozen=True)
class Risk:
    """How often an attack succeeds."""

    name: str
    in_pool: float
    left_out: float
    excess: Estimate  # the interval holds for all three risks at once


def measure_risks(
    file: Table, members: Table, control: Table, people: np.ndarray, rng: np.random.Generator
) -> tuple[tuple[Risk, ...], float]:
    """The risks, and the share of the members whose most similar row is their own.

    Row i of `file` stands for row i of `members`. `people` are those of the members' rows, and then
    of the control's.
    """
    real, n_members = members.followed_by(control), len(members)
    used = rng.permutation(real.words.shape[1])[:_MOST_COLUMNS]
    both = real.followed_by(file)
    # Every cell as one number: an amount's rank, from 0 to 1, or 2 and more for a word.
    ranks = rankdata(both.amounts[:, used], axis=0, nan_policy="omit")
    ranks /= np.isfinite(ranks).sum(0).clip(1)
    points = np.where(np.isnan(ranks), 2 + both.words[:, used], ranks).astype(np.float32)
    true_rows, file_rows = points[: len(real)], points[len(real) :]
    sides = [rng.permutation(side) for side in np.split(np.arange(len(real)), [n_members])]
    targets = np.concatenate([side[:_TARGETS] for side in sides])
    order = rng.permutation(len(file_rows))  # so that no tie goes to a person's own row
    linked, inferred, nearest = _looked_up(true_rows[targets], file_rows[order])
    is_own = (people[order[nearest]] == people[targets])[targets < n_members]
    attacks = {
        "singling out": (np.arange(len(real)), _singled_out(true_rows, people, file_rows, rng)),
        "linkability": (targets, linked),
        "inference": (targets, inferred),
    }
    risks = tuple(
        _risk(name, successes, rows < n_members, people[rows])
        for name, (rows, successes) in attacks.items()
    )
    return risks, float(is_own.mean())


def _risk(name: str, successes: np.ndarray, is_member: np.ndarray, people: np.ndarray) -> Risk:
    inside, outside = (
        mean_of(successes[side].astype(float), np.unique(people[side], return_inverse=True)[1])
        for side in (is_member, ~is_member)
    )
    # As if one more person on each side had gone the other way, so that no successes is no proof.
    spreads = [side.estimate(among=3).high - side.value for side in (inside, outside)]
    spreads += [2 / len(np.unique(people[side])) for side in (is_member, ~is_member)]
    excess, reach = inside.value - outside.value, float(np.linalg.norm(spreads))
    return Risk(name, inside.value, outside.value, Estimate(excess, excess - reach, excess + reach))


def _singled_out(
    real: np.ndarray, people: np.ndarray, file: np.ndarray, rng: np.random.Generator
) -> np.ndarray:
    """Whether a description that fits one row of the file fits this person, and nobody else."""
    found, lines = np.zeros(people.max() + 1, dtype=bool), np.vstack([file, real]).T.copy()
    for size in rng.choice(_DESCRIBED_COLUMNS, _DESCRIPTIONS):
        row, is_exact = rng.integers(len(file)), rng.random() < 0.5
        fits = np.ones(lines.shape[1], dtype=bool)
        for j in rng.permutation(len(lines))[:size]:
            line, value = lines[j], lines[j, row]
            if is_exact or value > 1:
                fits &= line == value
            else:  # as far out as this row, or further
                fits &= (line >= value) & (line <= 1) if value > 0.5 else line <= value
        if np.count_nonzero(fits[: len(file)]) == 1:
            matched = people[fits[len(file) :]]
            found[matched] |= len(matched) > 0 and bool(np.all(matched == matched[0]))
    return found[people]


def _looked_up(targets: np.ndarray, file: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """What each person's row leads to in the file.

    First comes whether its two halves lead to one row. Then comes the share of its columns that the
    row nearest in all the others gives away. Last comes the nearest row.
    """
    linked, inferred, nearest, lines = [], [], [], file.T.copy()
    reach = min(_NEIGHBOURS, len(file) - 1)
    for chunk in np.array_split(targets, 1 + len(targets) // _CHUNK_ROWS):
        gaps = chunk.T[:, :, None] - lines[:, None, :]
        np.minimum(np.abs(gaps, out=gaps), 1, out=gaps)
        halves = [gaps[start::2].sum(0) for start in (0, 1)]
        first, second = (np.argpartition(half, reach)[:, :reach] for half in halves)
        linked.append((first[:, :, None] == second[:, None, :]).any((1, 2)))
        total, rows = halves[0] + halves[1], np.arange(len(chunk))
        misses = [gap[rows, (total - gap).argmin(1)] for gap in gaps]
        inferred.append(np.mean(np.array(misses) <= _CLOSE_RANK, axis=0))
        nearest.append(total.argmin(1))
    return np.concatenate(linked), np.concatenate(inferred), np.concatenate(nearest)
