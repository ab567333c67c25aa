"""Linkage attacks: find a person in the file by their values, and read the secret from the rest.

They do not depend on the permutation, so a pool is attacked before any key is drawn.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import combinations as pairs
from typing import NamedTuple

import numpy as np
import pandas as pd
from scipy import linalg, sparse

from attrveil.auditing.problem import overall
from attrveil.auditing.score import HeldOut
from attrveil.core.dataset import MISSING, Attribute, balancing_weights
from attrveil.core.runtime import progress, without_spinning
from attrveil.core.sampling import child_rng, stratified_split
from attrveil.core.threads import in_threads
from attrveil.releasing.assignment.distances import VectorSpace
from attrveil.releasing.assignment.level_trees import LevelTrees
from attrveil.releasing.assignment.matching import nearest
from attrveil.releasing.assignment.rows import Rows
from attrveil.releasing.assignment.table_rows import TableRows
from attrveil.releasing.assignment.vector_rows import VectorRows
from attrveil.releasing.attacks.attackers import (
    AttackedPeople,
    Gain,
    class_guesses,
    compare,
    fit_attacking_trees,
    most_exposed_class,
    with_combination,
)
from attrveil.releasing.population.association import agreement_by_chance, members, revealing_power

_ATTACKED_ROWS, _LEAST_A_CLASS = 12_000, 200
_FOLDS = 3
_WINDOW, _NEIGHBOURS = 16, 16  # rows on each side of a place in the sorted file; and rows read
_FILE_ROWS = 30_000  # from which the recipient learns a regression
_RIDGE_ROWS = 5
_WITHHELD = 3  # the most revealing columns, each of which is in turn the only unknown one


@dataclass(frozen=True)
class LinkageAttack:
    pool: str
    searches: tuple[Gain, ...]  # the largest gain first
    unique_rows: int  # people with a row that no one else shares
    copied_rows: int  # those of them whose whole row is in the file
    coincidences: int = 0  # how many would be in a file of other real people


class Found(NamedTuple):
    """For each query, the nearest rows first."""

    rows: np.ndarray
    distances: np.ndarray

    def averages(self, chances: np.ndarray) -> list[np.ndarray]:
        """Over the exact matches, the closest rows, the nearest four, and all that were found."""
        said, distances = chances.take(self.rows.T, axis=0), self.distances.T
        ties = np.equal(distances, distances[0], order="C").astype(np.float32)
        closest = np.einsum("nq,nqk->qk", ties / ties.sum(0), said)
        exact = np.where(distances[0, :, None] == 0, closest, closest.mean(0))
        return [exact, closest, said[:4].mean(0), said.mean(0)]

    def average(self, chances: np.ndarray) -> np.ndarray:
        return chances.take(self.rows.T, axis=0).mean(0)


def attack_pool(rows: Rows, pool_name: str, sample: AttackedPeople) -> LinkageAttack:
    # In the pool's own order, a tie would go to an earlier row's stratum.
    file = rows.synthetic[child_rng(sample.seed, "file").permutation(len(rows.synthetic))]
    hide = with_combination(rows.labels.hide, sample)
    if isinstance(rows, TableRows):
        with without_spinning("openmp"):
            searches = [g for hidden in hide for g in _search_table(rows, file, hidden, sample)]
    else:
        searches = list(_search_vectors(rows, file, hide, sample))
    searches.sort(key=lambda search: -search.gain.value)
    return LinkageAttack(pool_name, tuple(searches), *count_copies(rows))


def count_copies(rows: Rows) -> tuple[int, int, int]:
    """The people with a row that no one else shares, and those of them with it in the pool.

    Last comes the Good-Turing estimate of how many would have it among as many other people.
    """
    true_rows, synthetic = (_hashes(side) for side in (rows.items, rows.synthetic))
    held = pd.DataFrame({"row": true_rows, "person": rows.labels.people}).drop_duplicates()
    own = held[~held.row.duplicated(keep=False)]
    pairs = int((held.row.value_counts() == 2).sum())
    return own.person.nunique(), own.person[own.row.isin(synthetic)].nunique(), 2 * pairs


def _hashes(items: np.ndarray) -> pd.Series:
    return pd.util.hash_pandas_object(pd.DataFrame(items, copy=False), index=False)


def _search_vectors(
    rows: VectorRows, file: np.ndarray, hide: list[Attribute], sample: AttackedPeople
) -> Iterator[Gain]:
    """Directions that identify a person and reveal little stand for any way of finding them."""
    principal, taught = rows.geometry.principal, rows.geometry.sample
    coordinates, people = rows.items[taught] @ principal, rows.items[sample.rows]
    quartiles = coordinates.argsort(0).argsort(0) * 4 // len(coordinates)
    powers = [
        max(revealing_power(levels, hidden.codes[taught]) for hidden in rows.labels.hide)
        for levels in quartiles.T
    ]
    if len(powers) < 2:
        return
    halves = np.split(np.argsort(powers, kind="stable"), [len(powers) // 2])
    seen, rest = (VectorSpace(principal[:, np.sort(half)]) for half in halves)
    known, found = seen.coordinates(people), file[nearest(seen, people, file)]
    # How well the search went can tell a class too, if the pool favours the large ones.
    miss = np.linalg.norm(seen.coordinates(found) - known, axis=1)
    read, name = (
        np.column_stack([rest.coordinates(found), miss]),
        "the least revealing half of the directions",
    )
    for hidden in hide:
        yield sample.gain(hidden, name, known, read, ("linear", "network"))


def lookups(rows: TableRows) -> dict[tuple[int, ...], str]:
    """What a recipient may know of a person: sets of columns, each with its description."""
    names, known = [column.name for column in rows.columns], rows.known
    free = [int(j) for j in np.argsort(rows.powers, kind="stable") if j not in known]
    finest = sorted(free[:-1], key=lambda j: agreement_by_chance(rows.items[:, j]))[:3]
    choices = {
        **{
            f"every column but '{names[j]}'": [other for other in free if other != j]
            for j in free[: -_WITHHELD - 1 : -1]
        },
        **{" and ".join(names[j] for j in pair): pair for pair in pairs(finest, 2)},
        "the three most detailed columns": finest,
        "the columns of categories": [j for j in free[:-1] if rows.is_nominal[j]],
        "the columns of numbers and dates": [j for j in free[:-1] if not rows.is_nominal[j]],
        "the least revealing half of the columns": free[: (len(free) + 1) // 2],
        "the least revealing three quarters of the columns": free[: len(free) * 3 // 4],
        "every column but the two most revealing": free[:-2],
        "half of the columns": free[::-1][1::2],
    }
    found: dict[tuple[int, ...], str] = {(j,): name for j, name in enumerate(names)}
    for name, places in {"the known columns": [], **choices}.items():
        found.setdefault(tuple(sorted([*places, *known])), name)
    return {places: name for places, name in found.items() if 0 < len(places) < len(names)}


def _search_table(
    rows: TableRows, file: np.ndarray, hidden: Attribute, sample: AttackedPeople
) -> Iterator[Gain]:
    """Each fold of people is attacked with what the other folds teach.

    Every search is also made among those other people. What that tells is no gain from the file.
    """
    attacked = _attacked_rows(hidden, sample)
    people, hidden, groups = (
        rows.items[attacked],
        hidden.take(attacked),
        rows.labels.people[attacked],
    )
    test = HeldOut(overall(hidden), np.arange(len(attacked)), groups)
    folds = members(stratified_split(hidden.codes, groups, [1] * _FOLDS, sample.seed))
    index, found = _Index(rows), lookups(rows)
    readers = list(in_threads(lambda asked: _Reader(index, people, hidden, asked, file), folds))
    said, x = (
        np.hstack([reader.of_file[:_FILE_ROWS] for reader in readers]),
        index.indicators(people),
    )
    on_file = _Ridge(index.indicators(file[:_FILE_ROWS]), said, np.ones(len(said)))
    order, weights = np.argsort(np.concatenate(folds)), balancing_weights(test.labels)
    unaided = {frozenset[int](): np.zeros(len(people), dtype=np.int64)}  # by what is known

    def scores(places: tuple[int, ...]) -> list[np.ndarray]:
        known, in_file = sorted({*places, *rows.known}), index.nearest(people, file, places)
        regressed = np.hsplit(on_file.predict(x, index.indicators_of(known)), len(readers))
        by_fold = [
            reader.readings(places, known, in_file, own)
            for reader, own in zip(readers, regressed, strict=True)
        ]
        without, from_file = (np.hstack(side).take(order, 1) for side in zip(*by_fold, strict=True))
        return [_scores(without[0], side, weights) for side in (from_file, without)]

    by_size = sorted(found, key=len)
    with progress("Searching the pool for people", len(found)) as advance:
        for places, (with_file, without_file) in zip(
            by_size, in_threads(scores, by_size), strict=True
        ):
            name, known = found[places], frozenset([*places, *rows.known])
            guesses = with_file.argmax(2)
            right, aided = (guesses == test.labels) * weights, np.empty_like(order)
            for asked in folds:  # the attack is chosen on the other folds
                aided[asked] = guesses[np.argmax(right.sum(1) - right[:, asked].sum(1)), asked]
            # The best in hindsight, also with fewer columns, so no poor start passes for a gain.
            fewer = [best for columns, best in unaided.items() if columns <= known]
            guesses = np.vstack([without_file.argmax(2), *fewer])
            unaided[known] = guesses[np.argmax((guesses == test.labels) @ weights)]
            by_class = class_guesses(without_file, test), class_guesses(with_file, test, folds)
            worst_class = most_exposed_class(hidden, *by_class, test)
            yield compare(hidden.name, name, unaided[known], aided, test, worst_class)
            advance(1)


def _attacked_rows(hidden: Attribute, sample: AttackedPeople) -> np.ndarray:
    rng = child_rng(sample.seed, "linkage")
    rows = rng.permutation(sample.rows[hidden.codes[sample.rows] != MISSING])
    if len(rows) <= _ATTACKED_ROWS:
        return rows
    most = max(_LEAST_A_CLASS, _ATTACKED_ROWS // hidden.n_classes)
    return rng.permutation(
        rows[np.concatenate([own[:most] for own in members(hidden.codes[rows])])]
    )


def _scores(prior: np.ndarray, readings: np.ndarray, weights: np.ndarray) -> np.ndarray:
    """Of the classes, by each reading alone, and together with what the known values say."""
    scores = np.array([reading + times * prior for reading in readings for times in range(3)])
    return scores - (weights / weights.sum() @ scores)[:, None]


class _Index:
    """Finds the rows that are nearest in some columns, by the sorted-neighbourhood method."""

    def __init__(self, rows: TableRows) -> None:
        self.rows = rows
        self._ranks = [column.ranks().astype(np.float32) for column in rows.columns]
        self._agreements = [agreement_by_chance(codes) for codes in rows.items[rows.sample].T]
        self._levels = [column.levels(12 if len(column.amounts) else 48) for column in rows.columns]
        self._starts = np.cumsum([0, *(levels.max() + 1 for levels in self._levels)])

    def nearest(self, queries: np.ndarray, among: np.ndarray, places: Sequence[int]) -> Found:
        """Exact matches are always found. A near one lies beside the query in one of the orders."""
        finest, half = tuple(sorted(places, key=self._agreements.__getitem__)), len(places) // 2
        windows = []
        for order in dict.fromkeys([finest, finest[::-1], finest[half:] + finest[:half]]):
            keys, wanted = (self._sort_keys(side, order) for side in (among, queries))
            ordered = np.argsort(keys, kind="stable")
            first, end = (keys[ordered].searchsorted(wanted + step) for step in (0, 1))
            start = ((first + end) // 2 - _WINDOW).clip(0, max(0, len(among) - 2 * _WINDOW))
            windows.append(ordered[start[:, None] + np.arange(min(2 * _WINDOW, len(among)))])
        candidates = np.sort(np.hstack(windows))
        distances = np.zeros(candidates.shape, dtype=np.float32)
        distances[:, 1:][candidates[:, 1:] == candidates[:, :-1]] = 1e6  # seen in two orders
        for j in places:
            own, theirs = queries[:, j, None], among[:, j].take(candidates)
            if len(self.rows.columns[j].amounts):
                gaps = self._ranks[j][among[:, j]].take(candidates)
                gaps -= self._ranks[j][own]
                distances += 3 * np.abs(gaps, out=gaps)
                distances += np.float32(0.2) * (own != theirs)
            else:
                distances += own != theirs
        best = np.argsort(distances, axis=1)[:, :_NEIGHBOURS]
        return Found(*(np.take_along_axis(found, best, 1) for found in (candidates, distances)))

    def indicators(self, items: np.ndarray) -> sparse.csr_array:
        levels = np.column_stack([own[items[:, j]] for j, own in enumerate(self._levels)])
        row_starts = np.arange(len(items) + 1) * items.shape[1]
        cells = np.ones(levels.size, np.float32), (levels + self._starts[:-1]).ravel(), row_starts
        return sparse.csr_array(cells, shape=(len(items), self._starts[-1]))

    def indicators_of(self, places: Sequence[int]) -> np.ndarray:
        return np.concatenate([np.arange(*self._starts[j : j + 2]) for j in places])

    def _sort_keys(self, items: np.ndarray, order: Sequence[int]) -> np.ndarray:
        keys, capacity = np.zeros(len(items), dtype=np.int64), 2**62
        for j in order:
            if not (capacity := capacity // self.rows.columns[j].n_codes):
                break
            keys = keys * self.rows.columns[j].n_codes + items[:, j]
        return keys


class _Ridge:
    """Regressions on any of some indicators, from the sums that they all share."""

    def __init__(self, x: sparse.csr_array, targets: np.ndarray, weights: np.ndarray) -> None:
        self._moments = x.T @ (weights[:, None] * (targets - np.average(targets, 0, weights)))
        self._gram = ((x.T * weights.astype(np.float32)) @ x).toarray()

    def predict(self, x: sparse.csr_array, used: np.ndarray) -> np.ndarray:
        gram = self._gram[used].take(used, axis=1)
        gram[np.diag_indices(len(used))] += _RIDGE_ROWS
        factor = linalg.cho_factor(gram.T, overwrite_a=True, check_finite=False)
        slopes = np.zeros(self._moments.shape, dtype=np.float32)
        moments = self._moments[used].astype(np.float32)
        slopes[used] = linalg.cho_solve(factor, moments, check_finite=False)
        return x @ slopes


class _Reader:
    """A model of the secret, learnt on everyone but the `asked`, that reads rows for them."""

    def __init__(
        self,
        index: _Index,
        people: np.ndarray,
        hidden: Attribute,
        asked: np.ndarray,
        file: np.ndarray,
    ) -> None:
        self._index, self._asked, self._file, self._k = index, asked, file, hidden.n_classes
        self._people = people
        self._others, labels = np.delete(people, asked, axis=0), np.delete(hidden.codes, asked)
        weights, classes = balancing_weights(labels), np.eye(self._k, dtype=np.float32)[labels]
        settings = {"min_samples_leaf": 10, "categorical_features": index.rows.is_nominal}
        inputs = index.rows.tree_inputs(self._others)
        model = fit_attacking_trees(inputs, labels, self._k, learning_rate=0.25, **settings)
        self._trees = LevelTrees(model)
        self._of_others, self.of_file = self._read(self._others), self._read(file)
        self._classes = classes * weights[:, None].astype(np.float32)
        self._x = index.indicators(people[asked])
        targets = np.hstack([self._of_others, classes])
        people_a_row = (index.rows.labels.people.max() + 1) / len(index.rows.items)
        self._from_others = _Ridge(index.indicators(self._others), targets, weights * people_a_row)

    def readings(
        self, places: Sequence[int], known: list[int], in_file: Found, regressed: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray]:
        """Chances of the classes, in several ways: from the other people, and from the file.

        `regressed` is what a regression on the file makes of everyone's known values.
        """
        near = self._index.nearest(self._people[self._asked], self._others, places)
        found, used = (
            Found(*(part[self._asked] for part in in_file)),
            self._index.indicators_of(known),
        )
        without = [
            *np.split(self._from_others.predict(self._x, used), 2, axis=1),
            *near.averages(self._of_others)[1:],
            near.average(self._classes),
        ]
        from_file = [
            *found.averages(self.of_file),
            regressed[self._asked],
            self._by_distance(in_file.distances[:, 0]),
        ]
        if len(known) > 1:
            without.append(self._completed(known, self._others[near.rows[:, :2]]))
            from_file.append(self._completed(known, self._file[found.rows[:, :1]]))
        return np.array(without, dtype=np.float32), np.array(from_file, dtype=np.float32)

    def _by_distance(self, distances: np.ndarray) -> np.ndarray:
        """How well the search went can tell a class too, if the pool favours the large ones."""
        bins = np.searchsorted(np.quantile(distances, [0, 0.25, 0.5, 0.75]), distances)
        mass = np.full((5, self._k), float(_RIDGE_ROWS))
        np.add.at(mass, np.delete(bins, self._asked), self._classes)
        return (mass / mass.sum(1, keepdims=True))[bins[self._asked]]

    def _completed(self, known: list[int], neighbours: np.ndarray) -> np.ndarray:
        """Of a person's known values, with the rest taken from each neighbour in turn."""
        neighbours[:, :, known] = self._people[self._asked][:, None, known]
        return self._read(np.concatenate(neighbours)).reshape(*neighbours.shape[:2], -1).mean(1)

    def _read(self, items: np.ndarray) -> np.ndarray:
        return self._trees.chances(self._index.rows.tree_inputs(items), self._k)
