"""What the hiders keep within a budget, on the test rows of Adult and the CelebA embeddings."""

from dataclasses import replace
from functools import partial

import numpy as np
import pandas as pd
from journal import headline, run_cases
from real_data import CELEBA, CELEBA_LABELS, CELEBA_PAIRS
from sklearn.ensemble import HistGradientBoostingClassifier
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import balanced_accuracy_score
from sklearn.preprocessing import StandardScaler

import attrveil
from attrveil.core.attribute import balancing_weights
from attrveil.workflows.fit import fit_in
from attrveil.workflows.method import Request
from attrveil.workflows.workspace import open_workspace

UNSEEN = ("Eyeglasses", "Young", "Black_Hair", "Wearing_Hat", "Bangs", "Mouth_Slightly_Open")
ADULT = {"keep": "income", "hide": "sex", "split": "split"}


def adult_code(metric):
    return headline(attrveil.fit(attrveil.adult(), metric=metric, **ADULT))


def adult_adversarial():
    """The audit's attacker beside boosted trees that are trained apart, on all training rows."""
    rows = attrveil.adult()
    result = attrveil.fit(rows, privacy_weight=0.5, **ADULT)
    z, train = result.transform(rows), rows.split == "train"
    outsider = HistGradientBoostingClassifier(class_weight="balanced", random_state=0)
    guesses = outsider.fit(z[train], rows.sex[train]).predict(z[~train])
    separate = balanced_accuracy_score(rows.sex[~train], guesses)
    return {**headline(result), **result.details, "separate_attacker_accuracy": separate}


def celeba_code(keep, hide, view):
    workspace = open_workspace(CELEBA_LABELS, keep, hide, {**CELEBA, "view": view})
    workspace.settings = replace(workspace.settings, views=(view,))  # the other is not reported
    return headline(fit_in(workspace, Request(), with_forecast=False))


def celeba_embedding():
    result = attrveil.fit(
        CELEBA_LABELS, keep="Smiling", hide="Male", dim=32, max_advantage=0.15, **CELEBA
    )
    labels, x = pd.read_csv(CELEBA_LABELS), np.load(CELEBA["features"]).astype(np.float32)
    z = result.transform(x)
    unseen = {name: probe(z, labels, name) / probe(x, labels, name) for name in UNSEEN}
    mean = np.mean(list(unseen.values()))
    return {**headline(result), "strength": result.setting, "unseen": unseen, "unseen_mean": mean}


def probe(x, labels, name):
    """A linear probe's accuracy above chance, with the cells of `name` x Male weighing equally."""
    train, cells = (labels.split == "train").to_numpy(), (2 * labels[name] + labels.Male).to_numpy()
    x, y = StandardScaler().fit(x[train]).transform(x), labels[name].to_numpy()
    model = LogisticRegression(C=0.01, max_iter=300)
    model.fit(x[train], y[train], sample_weight=balancing_weights(cells[train]))
    return model.score(x[~train], y[~train], sample_weight=balancing_weights(cells[~train])) - 0.5


def planted(leak):
    rng = np.random.default_rng(0)
    z, p = rng.normal(size=(10_000, 16)), rng.integers(2, size=10_000)
    if leak:
        z[:, 0] = np.abs(z[:, 0]) * np.sign(z[:, 1]) * (2 * p - 1)
    return {"advantage": attrveil.audit({"p": p}, hide="p", released=z).overall.advantage}


def summarise(done):
    return {
        f"celeba {view} means": {
            figure: np.mean(
                [done[f"celeba {view} {y} x {p}"][figure]["value"] for y, p in CELEBA_PAIRS]
            )
            for figure in ("utility", "advantage")
        }
        for view in ("overall", "beyond_target")
    }


CASES = {
    "planted xor": partial(planted, True),
    "planted noise": partial(planted, False),
    "adult code balanced": partial(adult_code, "balanced"),
    "adult code accuracy": partial(adult_code, "accuracy"),
    "adult adversarial": adult_adversarial,
    **{
        f"celeba {view} {keep} x {hide}": partial(celeba_code, keep, hide, view)
        for view in ("overall", "beyond_target")
        for keep, hide in CELEBA_PAIRS
    },
    "celeba embedding": celeba_embedding,
}

if __name__ == "__main__":
    run_cases(__doc__, CASES, summarise)
