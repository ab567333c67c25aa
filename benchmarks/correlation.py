"""On CelebA: where SR misleads, how far the latent is independent, and what FR's groups gain."""

import numpy as np
import pandas as pd
from journal import run_cases
from real_data import CELEBA, CELEBA_LABELS, unpacked
from scipy.stats import spearmanr
from sklearn.linear_model import RidgeClassifier
from sklearn.metrics import balanced_accuracy_score

from attrveil import scan


def labels():
    pairs = scan(unpacked("celeba")).pairs
    high = [each for each in pairs if each.sr >= 0.6]
    return {
        "Pairs for which SR misleads": f"{sum(e.sr_misleads for e in pairs)} of {len(pairs)}",
        "Pairs with SR from 0.6 whose association is under 0.1": (
            f"{sum(each.association < 0.1 for each in high)} of {len(high)}"
        ),
    }


def probe(x, y, train):
    model = RidgeClassifier(class_weight="balanced").fit(x[train], y[train])
    return balanced_accuracy_score(y[~train], model.predict(x[~train]))


def erasure_costs(hide, names):
    """The balanced accuracy that each attribute's probe loses to linear erasure of `hide`."""
    table, x = pd.read_csv(CELEBA_LABELS), np.load(CELEBA["features"]).astype(np.float64)
    train = (table["split"] == "train").to_numpy()
    x -= x[train].mean(0)
    covariance = x[train].T @ table[hide][train].to_numpy()
    reader = np.linalg.lstsq(np.cov(x[train].T), covariance, rcond=1e-8)[0]
    erased = x - np.outer(x @ reader, covariance / (reader @ covariance))
    return [probe(x, table[n], train) - probe(erased, table[n], train) for n in names]


def features():
    result = scan(CELEBA_LABELS, hide="Male", check_groups=True, device="cpu", **CELEBA)
    ranking, latent = result.hiding_cost, result.fr.dependence
    costs = erasure_costs(result.hide, [each.name for each in ranking])
    ranked = (
        spearmanr([getattr(each, key) for each in ranking], costs).statistic
        for key in ("score", "association", "fr")
    )
    return {
        "The latent's dependence: before, after, floor": (
            f"{latent.before:.4f}, {latent.after:.4f}, {latent.floor:.4f}"
        ),
        "Accuracy that FR's task groups gain on random ones": result.task_groups.check.gain,
        "Rank correlation with the cost of erasing Male: `hiding_cost`, association, FR": (
            ", ".join(f"{each:.2f}" for each in ranked)
        ),
    }


def tables(done):
    figures = (item for case in done.values() for item in case.items() if item[0] != "seconds")
    return {"correlation": [{"on CelebA": name, "figure": each} for name, each in figures]}


if __name__ == "__main__":
    run_cases(__doc__, {"labels": labels, "features": features}, tables)
