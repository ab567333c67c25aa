"""Noticing that a table has several rows for a person, when nobody has said so."""

import re
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from sklearn.tree import DecisionTreeRegressor

from attrveil.exact.association import combinations
from attrveil.exact.columns import Column, recognised
from attrveil.inputs.column_types import named_like_an_id

_PERSON = re.compile(
    r"(?i)(person|people|cust(omer)?|client|patient|user|member|employee|emp|staff|worker|student"
    r"|pupil|subject|participant|respondent|individual|donor|driver|player|applicant)"
    r"[\W_]?(id|no|nr|num|number|key|code|ref|name)?"
)
_STARTS = 6  # the finest columns, from each of which a search begins
_MOST_KEY_COLUMNS = 10
_CONSTANT, _LEAST_AGREEMENT = 0.93, 0.005  # beyond chance, from 0 to 1
_EVIDENCE = 7  # nats, for one column: a chance of 0.001
_FEWEST_PEOPLE = 15
_TREE_PEOPLE = 4_000


@dataclass(frozen=True, eq=False)
class People:
    codes: np.ndarray
    columns: tuple[str, ...]  # rows that agree on these are one person's
    by_id: bool


def may_name_people(name: str) -> bool:
    return bool(_PERSON.fullmatch(name)) or named_like_an_id(name)


def find_people(
    columns: Sequence[Column], hidden: np.ndarray, rng: np.random.Generator
) -> People | None:
    """By an id, or else by a profile that recurs. `hidden` is each row's hidden class.

    Taking several people for one costs utility. Taking one for several gives them away.
    """
    n = len(hidden)
    search = _Search(columns, np.column_stack([*(each.codes for each in columns), hidden]), rng)
    finest = [j for j in np.argsort(search.by_chance[:-1], kind="stable") if search.repeats(j)]
    ids = [j for j in finest if recognised(columns[j], np.arange(n)).identifies]
    named = [j for j in finest if _PERSON.fullmatch(columns[j].name)]
    for j in dict.fromkeys(named + ids):
        key = search.key(j)
        keeps_class = search.agreement(key)[0][-1] >= _CONSTANT
        # A person's class may change, but an id that is not named for a person may be a store's.
        if key.max() + 1 >= _FEWEST_PEOPLE and (keeps_class or (j in named and j in ids)):
            return People(key, (columns[j].name,), by_id=True)
    for start in finest[:_STARTS]:
        if found := search.profile(start):
            return found
    return None


class _Search:
    """Rows of one person agree on many columns, which other people's rows cannot foretell."""

    def __init__(self, columns: Sequence[Column], codes: np.ndarray, rng: np.random.Generator):
        self.columns, self.codes, self.rng = columns, codes, rng
        self.shuffled = rng.permutation(len(codes))
        self.by_chance = np.array([np.sum((np.bincount(c) / len(c)) ** 2) for c in codes.T])

    def key(self, j: int) -> np.ndarray:
        """Column j, in which no two blanks agree."""
        column = self.columns[j]
        own = column.n_codes + np.arange(len(column.codes))
        return combinations(np.where(column.blanks()[column.codes], own, column.codes))

    def repeats(self, j: int) -> bool:
        return bool(np.any(self.columns[j].counts()[~self.columns[j].blanks()] > 1))

    def agreement(self, key: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Among pairs of rows with one key: Cohen's kappa of each column, and each pair's key."""
        order = self.shuffled[np.argsort(key[self.shuffled], kind="stable")]
        firsts = np.flatnonzero(np.diff(key[order]) == 0)
        same = self.codes[order[firsts]] == self.codes[order[firsts + 1]]
        beyond_chance = same.sum(0) / max(1, len(firsts)) - self.by_chance
        return beyond_chance / (1 - self.by_chance).clip(1e-9), key[order[firsts]]

    def profile(self, start: int) -> People | None:
        """Add the column that agrees best, until the rows that agree are clearly one person's."""
        used, key = [start], self.key(start)
        while len(used) <= _MOST_KEY_COLUMNS:
            kappa, pairs = self.agreement(key)
            if not len(pairs):
                return None
            constant = [
                j for j in np.flatnonzero(kappa[:-1] >= _CONSTANT).tolist() if j not in used
            ]
            if kappa[-1] >= _CONSTANT and self._are_people(key, pairs, used, constant):
                exact = [j for j in constant if kappa[j] >= 0.97]
                key = combinations(key, *(self.codes[:, j] for j in exact))
                names = tuple(self.columns[j].name for j in sorted(used + exact))
                return People(key, names, by_id=False)
            noise = np.sqrt(self.by_chance / (1 - self.by_chance).clip(1e-9) / len(pairs))
            useful = (kappa > np.maximum(_LEAST_AGREEMENT, 3 * noise)) & (kappa < 0.999)
            useful[[*used, -1]] = False
            if not useful.any():
                return None
            used.append(int(np.argmax(useful * kappa / noise.clip(1e-9))))
            key = combinations(key, self.codes[:, used[-1]])
        return None

    def _are_people(
        self, key: np.ndarray, pairs: np.ndarray, used: list[int], constant: list[int]
    ) -> bool:
        """Whether two more columns, which other keys' rows do not predict, stay the same."""
        if key.max() + 1 < _FEWEST_PEOPLE:
            return False
        rows = self.rng.permutation(np.unique(key, return_index=True)[1])
        repeated = np.isin(key[rows], pairs)
        asked = rows[repeated][: min(_TREE_PEOPLE, len(rows) // 2)]
        taught = rows[~np.isin(rows, asked)][:_TREE_PEOPLE]
        witnesses = 0
        for j in (-1, *constant[:20]):
            x, y = self.codes[:, [each for each in used + constant if each != j]], self.codes[:, j]
            if any(np.array_equal(_first_seen(y[rows]), _first_seen(each)) for each in x[rows].T):
                continue  # a code's description
            tree = DecisionTreeRegressor(random_state=0).fit(x[taught], y[taught])
            hits = np.sum(tree.predict(x[asked]) == y[asked])
            foretold = max(self.by_chance[j], (hits + self.by_chance[j]) / (len(asked) + 1))
            witnesses += foretold < 0.75 and -np.log(foretold) * len(pairs) >= _EVIDENCE
        return witnesses >= 2


def _first_seen(codes: np.ndarray) -> np.ndarray:
    """The same for two columns that name the same sets of rows."""
    _, firsts, places = np.unique(codes, return_index=True, return_inverse=True)
    return firsts[places]
