"""Small data sets with a known structure."""

import numpy as np
import pandas as pd

from attrveil.core.dataset import Attribute
from attrveil.hiders.base import Task


def attribute(name, codes):
    return Attribute(name, np.asarray(codes), tuple(map(str, range(int(np.max(codes)) + 1))))


def labelled_vectors(n=3000, agreement=0.65, classes=(2, 2), strength=2.5, width=8, seed=0):
    """Each class of y and of p has a feature of its own; p copies y with some chance."""
    rng = np.random.default_rng(seed)
    y = rng.integers(classes[0], size=n)
    copied = rng.random(n) < 2 * agreement - 1
    p = np.where(copied, y % classes[1], rng.integers(classes[1], size=n))
    x = rng.normal(size=(n, max(width, sum(classes))))
    x[np.arange(n), y] += strength
    x[np.arange(n), classes[0] + p] += strength
    return x.astype(np.float32), pd.DataFrame({"y": y, "p": p})


def task(**arguments):
    x, labels = labelled_vectors(**arguments)
    return Task(x, (attribute("y", labels.y.to_numpy()),), (attribute("p", labels.p.to_numpy()),))


def table(n=3000, seed=0, **arguments):
    """A table of mixed types with missing cells."""
    x, labels = labelled_vectors(n, seed=seed, **arguments)
    rng = np.random.default_rng(seed + 1)
    frame = pd.DataFrame(x[:, :4].astype(float).round(4), columns=["a", "b", "c", "d"])
    frame["town"] = rng.choice(["Leeds", "York", "Hull", None], n)
    frame.loc[rng.random(n) < 0.03, "d"] = np.nan
    return frame.assign(y=np.where(labels.y, "yes", "no"), p=labels.p + 1)


def best_lookup_advantage(symbols, labels):
    """The advantage of the best attacker on these very rows."""
    shares = pd.crosstab(np.ravel(symbols), np.ravel(labels), normalize="columns").to_numpy()
    return (shares.max(1).sum() - 1) / (shares.shape[1] - 1)
