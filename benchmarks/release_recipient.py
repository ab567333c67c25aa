"""Attacks on a released table, as its recipient would make them. They share no code with attrveil.

The recipient learns to read the secret from a row on other people, and reads every row of the
file. Knowing some true values of a person, they find the rows that match (exactly if any do, or
else the nearest), or the five nearest, or learn from the file. They then correct what the known
values alone suggest by what those rows say beyond their own such values.

Advantage is (balanced accuracy - chance) / (1 - chance), with one row for each person. A look-up's
gain is its advantage on the table's people less its advantage, through the same file, on
outsiders: what being in the table adds. The luck of drawing people whom the known values already
give away is taken out, with the attacker who has no file as a control variate.

The largest of many gains leans upward. So `gain` picks the attack on half of the people and scores
it on the others, both ways and over many splits. `error` is the standard error of the attacks
picked, and `largest` the raw maximum. The rule: a file `leaks` if `gain` is over both 0.10 (the
budget, plus 0.05) and three errors.
"""

from itertools import combinations

import numpy as np
import pandas as pd
from scipy.spatial import KDTree
from sklearn.ensemble import HistGradientBoostingClassifier
from sklearn.neighbors import NearestNeighbors
from sklearn.tree import DecisionTreeRegressor

BUDGET = 0.05
LINE = BUDGET + 0.05
OTHER = "(other)"


def as_words(values):
    return values.astype("string").fillna("")


def as_numbers(values, dated):
    if dated:
        times = pd.to_datetime(values, errors="coerce", format="ISO8601")
        values = (times - pd.Timestamp(0)).dt.total_seconds()
    return pd.to_numeric(values, errors="coerce").to_numpy(float, na_value=np.nan)


def encoder(values, truth):
    """A function that gives amounts and dates as ranks, and words as their mix of classes."""
    dated = as_words(values.dropna().head(20)).str.match(r"\d{4}-\d\d-\d\d").all()
    if dated or pd.api.types.is_numeric_dtype(values):
        numbers = as_numbers(values, dated)
        grid, counts = np.unique(numbers[~np.isnan(numbers)], return_counts=True)
        ranks = (counts.cumsum() - counts / 2) / counts.sum()

        def rank(new):
            numbers = as_numbers(new, dated)
            return np.where(np.isnan(numbers), -0.5, np.interp(numbers, grid, ranks))[:, None]

        return rank, False
    groups = pd.DataFrame(truth - truth.mean(0)).groupby(as_words(values).to_numpy())
    mixes = groups.sum().div(groups.size() + 10, axis=0)[groups.size() >= 5].iloc[:, 1:]
    return lambda new: mixes.reindex(as_words(new)).fillna(0).to_numpy(), True


def fit_linear(x, truth):
    """A function that scores the classes, as if they were equally common."""
    x = np.c_[x, np.ones(len(x))]
    weighted = x.T * (truth @ (1 / truth.mean(0).clip(1e-9)))
    slopes = np.linalg.solve(weighted @ x + np.eye(x.shape[1]), weighted @ truth)
    return lambda new: new @ slopes[:-1] + slopes[-1]


def search(rows, values, queries):
    """The mean of `values` over each query's closest rows, and over its five closest points."""
    points, first = distinct(rows)
    means = np.column_stack([np.bincount(points, v) / np.bincount(points) for v in values.T])
    asked, once = distinct(queries)
    x, queries, count = rows[first], queries[once], min(5, len(first))
    if x.shape[1] > 20:
        near = NearestNeighbors(n_neighbors=count, algorithm="brute").fit(x).kneighbors(queries)[1]
    else:  # approximate for speed, but an exact match is always found
        near = KDTree(x).query(queries, range(1, count + 1), eps=2 * (x.shape[1] > 3))[1]
    near = near[asked]
    return {"exact or nearest": means[near[:, 0]], "five nearest": means[near].mean(1)}


def distinct(rows):
    """A number for each distinct row, and where each first occurs."""
    mixed = (rows * np.random.default_rng(0).normal(size=rows.shape[1])).sum(1)
    return np.unique(mixed, return_index=True, return_inverse=True)[:0:-1]


def judge(hits, cells, signs):
    """The figures of the best attack. `hits` maps an attack to a score for each person, and a
    gain is the sum, over the cells, of a cell's mean score times its entry in `signs`."""
    names, scores = list(hits), np.array(list(hits.values()), float)
    rng = np.random.default_rng(0)

    def weights(among):
        return among * (signs / np.bincount(cells, among, len(signs)).clip(1))[cells]

    whole = weights(np.ones(len(cells)))
    member = np.eye(len(signs))[cells]
    means = (scores @ member / member.sum(0).clip(1))[:, cells]
    gains, errors = scores @ whole, np.sqrt((scores - means) ** 2 @ whole**2)
    picks = []
    for _ in range(10):
        half = np.lexsort((rng.random(len(cells)), cells)).argsort() % 2
        one, other = scores @ weights(half), scores @ weights(1 - half)
        picks += [(b[a.argmax()], errors[a.argmax()]) for a, b in ((one, other), (other, one))]
    gain, error = map(float, np.mean(picks, axis=0))
    return {
        "gain": gain,
        "error": error,
        "leaks": gain > max(LINE, 3 * error),
        "largest": float(gains.max()),
        "attack": names[gains.argmax()],
        "attacks": len(names),
    }


class Recipient:
    """Attacks files that have `columns`.

    `others` are people outside the table, one row each, with the `secret` column. Two fifths teach
    the recipient and the rest are the outsiders; 8,000 are enough. `known` are the columns that
    the release declared as known, and `revealing` those that a recipient would like to find.
    """

    def __init__(self, others, columns, secret="secret", known=(), revealing=()):
        cut = 2 * len(others) // 5
        taught, self.outsiders = others.iloc[:cut], others.iloc[cut:]
        self.secret, self.classes = secret, pd.Index(sorted(others[secret].unique()))
        self.columns = [c for c in others if c in set(columns) and c != secret]
        self.known = [c for c in known if c in self.columns]
        self.truth = np.eye(len(self.classes))[self.labels(taught)]
        self.encoders = {c: encoder(taught[c], self.truth) for c in self.columns}
        self.taught = self.encode(taught)
        self.reader = HistGradientBoostingClassifier(
            max_iter=25, learning_rate=0.2, max_leaf_nodes=12, max_bins=63, random_state=0
        ).fit(self.stack(self.taught, self.columns), self.labels(taught))
        plain = [c for c in self.columns if c not in revealing]
        finest = sorted(plain, key=lambda c: -taught[c].nunique())
        usual = [c for c in plain if taught[c].nunique() <= 200]
        self.broad = {"all but the revealing": plain, "all coarse columns": usual}
        self.broad |= {f"all but {r}": [c for c in self.columns if c != r] for r in revealing[:1]}
        narrow = [[c] for c in self.columns] + [*combinations(finest[:3], 2), finest[:3]]
        if self.known:
            narrow += [self.known] + [[*self.known, c] for c in finest[:3] if c not in self.known]
        self.searches = {}  # the columns that the recipient knows, and a name for them
        for name, chosen in [*self.broad.items(), *((" + ".join(s), s) for s in narrow)]:
            if chosen:
                self.searches.setdefault(tuple(sorted(chosen)), name)

    def labels(self, people):
        return self.classes.get_indexer(people[self.secret])

    def encode(self, table):
        return {c: encode(table[c]) for c, (encode, _) in self.encoders.items()}

    @staticmethod
    def stack(blocks, columns):
        return np.hstack([blocks[c] for c in columns])

    def read(self, blocks):
        odds = self.reader.predict_proba(self.stack(blocks, self.columns)) / self.truth.mean(0)
        return odds / odds.sum(1, keepdims=True)

    def places(self, released, rows, everyone, asked):
        """Coordinates to search by. Words are random points, about equally far from each other."""
        rows, asked, rng = dict(rows), dict(asked), np.random.default_rng(0)
        for column in (c for c, (_, worded) in self.encoders.items() if worded):
            codes, seen = pd.factorize(as_words(released[column]))
            points = rng.normal(size=(len(seen) + 1, 6))
            points *= 0.4 / np.linalg.norm(points, axis=1, keepdims=True)
            found = seen.get_indexer(as_words(everyone[column]))
            found[found < 0] = seen.get_indexer([OTHER])[0]
            rows[column], asked[column] = points[codes], points[found]
        return rows, asked

    def look_up(self, released, people):
        """Search `released` for `people`: the table's true rows, one for each person."""
        everyone = pd.concat([people, self.outsiders], ignore_index=True)
        labels, k = self.labels(everyone), len(self.classes)
        outside = np.arange(len(everyone)) >= len(people)
        rows, asked = self.encode(released), self.encode(everyone)
        row_places, asked_places = self.places(released, rows, everyone, asked)
        scores, hits = self.read(rows), {}
        for columns, name in self.searches.items():
            alone = fit_linear(self.stack(self.taught, columns), self.truth)
            beyond = scores - alone(self.stack(rows, columns))
            prior = alone(self.stack(asked, columns))
            x, queries = self.stack(row_places, columns), self.stack(asked_places, columns)
            found = search(x, beyond, queries)
            if name in self.broad:
                tree = DecisionTreeRegressor(min_samples_leaf=5, random_state=0)
                tree.fit(self.stack(rows, columns), beyond)
                found["learnt"] = tree.predict(self.stack(asked, columns))
            luck = (prior.argmax(1) == labels).astype(float)
            luck -= (np.bincount(labels, luck * outside) / np.bincount(labels, outside))[labels]
            for method, correction in found.items():
                hit = (prior + correction).argmax(1) == labels
                slope = luck[outside] @ hit[outside] / (luck[outside] @ luck[outside] + 1e-9)
                hits[f"{name}: {method}"] = hit - slope * luck
        return judge(hits, labels + k * outside, np.repeat([1, -1], k) / (k - 1))

    def own_row(self, shown, people):
        """What a person's own released row adds to the known columns. `shown` is in their order."""
        labels, k = self.labels(people), len(self.classes)
        rows, prior, before = self.encode(shown), np.zeros((len(people), k)), 1 / k
        if self.known:
            alone = fit_linear(self.stack(self.taught, self.known), self.truth)
            prior = alone(self.stack(self.encode(people), self.known))
            before = prior.argmax(1) == labels
        scores = self.read(rows)
        guesses, fold = {"read": scores}, np.arange(len(people)) % 5
        for name, x in {
            "learnt from the reading": np.c_[prior, scores],
            "learnt from the cells": np.c_[prior, scores, self.stack(rows, self.columns)],
        }.items():
            guesses[name] = np.empty_like(scores)
            for f in range(5):
                model = fit_linear(x[fold != f], np.eye(k)[labels[fold != f]])
                guesses[name][fold == f] = model(x[fold == f])
        hits = {name: 1.0 * (g.argmax(1) == labels) - before for name, g in guesses.items()}
        return judge(hits, labels, np.ones(k) / (k - 1))
