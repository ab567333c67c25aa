"""On CelebA's embeddings: FR's task groups against random ones, and the hiding-cost ranking."""

import argparse
import json

import numpy as np
import pandas as pd
from real_data import CELEBA, CELEBA_LABELS
from scipy.stats import spearmanr
from sklearn.linear_model import RidgeClassifier
from sklearn.metrics import balanced_accuracy_score

from attrveil.api.scan import scan
from attrveil.core.records import jsonable


def probe(x, y, train):
    model = RidgeClassifier(class_weight="balanced").fit(x[train], y[train])
    return balanced_accuracy_score(y[~train], model.predict(x[~train]))


def erasure_costs(hide, names):
    """The balanced accuracy that each attribute's probe loses to linear erasure of `hide`."""
    labels, x = pd.read_csv(CELEBA_LABELS), np.load(CELEBA["features"]).astype(np.float64)
    train = (labels["split"] == "train").to_numpy()
    x -= x[train].mean(0)
    covariance = x[train].T @ labels[hide][train].to_numpy()
    reader = np.linalg.lstsq(np.cov(x[train].T), covariance, rcond=1e-8)[0]
    erased = x - np.outer(x @ reader, covariance / (reader @ covariance))
    return [probe(x, labels[n], train) - probe(erased, labels[n], train) for n in names]


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--json", action="store_true")
    parser.add_argument("--hide", default="Male")
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--device", default="cpu")
    options = parser.parse_args()
    result = scan(
        CELEBA_LABELS,
        hide=options.hide,
        check_groups=True,
        seed=options.seed,
        device=options.device,
        **CELEBA,
    )
    groups, check, ranking = result.task_groups.groups, result.task_groups.check, result.hiding_cost
    measured = erasure_costs(result.hide, [each.name for each in ranking])
    agreement = {
        key: float(spearmanr([getattr(each, key) for each in ranking], measured).statistic)
        for key in ("score", "association", "fr")
    }
    if options.json:
        print(json.dumps(jsonable({"groups": groups, "check": check, "hiding_cost": agreement})))
        return
    print(*(", ".join(group) for group in groups), sep="\n")
    print(f"\nBalanced accuracy over {check.repeats} seeds, with trunks {check.width} wide")
    print(f"FR groups {check.proposed}\nrandom    {check.random}\ngain      {check.gain}")
    print(f"winner: {check.winner}\n\nRank correlation with the cost of erasing {result.hide}")
    print(*(f"{key:12} {value:.2f}" for key, value in agreement.items()), sep="\n")


if __name__ == "__main__":
    main()
