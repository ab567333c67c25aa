"""Exact releases: of vectors, beside tools that remove an attribute, and as the rows grow.

    python benchmarks/release.py celeba peers scaling

Every release draws a new key, so figures move a little from run to run.
"""

import argparse
import json
import os
import re
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
import pandas as pd
from real_data import DATA
from release_utility import in_own_order, sample_of
from sklearn.ensemble import HistGradientBoostingClassifier
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import roc_auc_score

import attrveil
from attrveil.auditing.usefulness import column_usefulness

UNSEEN = ("Eyeglasses", "Young", "Black_Hair", "Wearing_Hat", "Bangs", "Mouth_Slightly_Open")


def one_hot(table):
    return pd.get_dummies(table).to_numpy(float)


def auc(x, labels, model=None):
    """Of a fresh model on the last third of the rows; each class against the rest."""
    train = np.random.default_rng(0).permutation(len(x)) < min(2 * len(x) // 3, 15_000)
    model = model or HistGradientBoostingClassifier(max_iter=50, max_leaf_nodes=15, random_state=0)
    chances = model.fit(x[train], labels[train]).predict_proba(x[~train])
    chances = chances[:, 1] if chances.shape[1] == 2 else chances
    return roc_auc_score(labels[~train], chances, multi_class="ovr")


def attacks(result):
    donors, known = result.attacks.donors, result.attacks.known_values[0]
    fresh = result.attacks.stand_ins[0]
    return (
        f"{result.verdict}; attacker {fresh.gain} (p {fresh.p_value:.2f}); "
        f"search {donors.searches[0].gain} ({donors.pool} pool, "
        f"{donors.copied_rows / result.run.rows:.1%} copied); knowing {known.knows} "
        f"{known.alone.value:.2f} -> {known.with_release.value:.2f}"
    )


def neighbour_recall(x, z, queries=3_000):
    """Among all the rows."""

    def nearest(points):
        distances = np.square(points).sum(1) - 2 * points[:queries] @ points.T
        np.fill_diagonal(distances, np.inf)
        return np.argpartition(distances, 10)[:, :10]

    return np.mean([np.isin(a, b).mean() for a, b in zip(nearest(x), nearest(z), strict=True)])


def celeba(options):
    labels = pd.read_csv(DATA / "celeba/labels.csv")[: options.faces]
    x = np.load(DATA / "celeba/embeddings.npy")[: options.faces].astype(np.float32)
    start = time.process_time()
    result = attrveil.release(labels, features=x, keep="Smiling", hide="Male", group="person")
    seconds = time.process_time() - start
    z, people = in_own_order(result), pd.factorize(labels.person)[0]
    parts = (np.flatnonzero(people % 3 > 0), np.flatnonzero(people % 3 == 0))
    kept = {
        name: column_usefulness(
            name, labels[name].to_numpy(), x, z, *parts, people, labels.Male.to_numpy()
        ).utility.value
        for name in ("Smiling", *UNSEEN)
    }
    print(
        f"celeba: Smiling {kept['Smiling']:.2f} (AUC gain "
        f"{result.utility[0].joined_back.utility:.2f}); unseen "
        f"{np.mean([kept[name] for name in UNSEEN]):.2f}; recall {neighbour_recall(x, z):.3f}; "
        f"{attacks(result)}; {seconds:.0f} s"
    )


def disparate_impact_remover(x, classes):
    """Full repair, written from Feldman et al. (2015): the median of the classes' quantiles."""
    repaired = np.empty_like(x)
    for j, column in enumerate(x.T):
        by_class = [column[classes == each] for each in np.unique(classes)]
        ranks = pd.Series(column).groupby(classes).rank(pct=True).to_numpy()
        quantiles = np.sort([np.quantile(each, ranks, method="lower") for each in by_class], axis=0)
        repaired[:, j] = quantiles[(len(by_class) - 1) // 2]
    return repaired


def peers(options):
    from fairlearn.preprocessing import CorrelationRemover

    for name in ("adult", "bank"):
        table, _, keep, hide = sample_of(name, 0)
        y, p = (pd.factorize(table[each])[0] for each in (keep, hide))
        x, indicators = one_hot(table.drop(columns=[keep, hide])), np.eye(p.max() + 1)[p, 1:]
        remover = CorrelationRemover(sensitive_feature_ids=range(indicators.shape[1]))
        released = in_own_order(attrveil.release(table, keep=keep, hide=hide))
        for method, z in {
            "drop the column": x,
            "CorrelationRemover": remover.fit_transform(np.hstack([indicators, x])),
            "DisparateImpactRemover": disparate_impact_remover(x, p),
            "attrveil release": one_hot(released.drop(columns=keep)),
        }.items():
            standard = (z - z.mean(0)) / (z.std(0) + 1e-9)
            print(
                f"{name}, {method}: AUC for {keep} {auc(z, y):.3f}; for {hide}, linear "
                f"{auc(standard, p, LogisticRegression(max_iter=300)):.3f}, trees {auc(z, p):.3f}"
            )


def many_adults(n):
    """Adult's rows drawn again and again, with their amounts jittered so that few repeat."""
    rng = np.random.default_rng(0)
    table = attrveil.adult().drop(columns="split").sample(n, replace=True, random_state=0)
    for name in ("age", "hours-per-week"):
        table[name] = (table[name] + rng.integers(-3, 4, n)).clip(lower=1)
    return table.assign(fnlwgt=rng.lognormal(12, 0.6, n).astype(int))


def timed_release(table, folder, flags=""):
    """From the command line, in a process of its own."""
    table.to_csv(folder / "in.csv", index=False)
    command = f"attrveil release in.csv --keep income --hide sex --out out.csv --keys k.csv {flags}"
    start = time.perf_counter()
    with (folder / "result.json").open("w") as file:
        arguments = [sys.executable, "-m", *command.split(), "--json"]
        child = subprocess.Popen(arguments, cwd=folder, stdout=file)
        peak = 0  # ru_maxrss would count this process's memory, which the child starts from
        while not (ended := os.wait4(child.pid, os.WNOHANG))[0]:
            status = Path(f"/proc/{child.pid}/status").read_text()
            peak = max([peak, *map(int, re.findall(r"VmHWM:\s*(\d+)", status))])
            time.sleep(0.1)
    result = json.loads((folder / "result.json").read_text())
    return {
        "processor seconds": round(ended[2].ru_utime + ended[2].ru_stime),
        "seconds": round(time.perf_counter() - start),
        "GB": round(peak / 2**20, 2),
        "verdict": result["verdict"],
        "cells unchanged": round(result["table"]["unchanged"], 3),
    }


def scaling(options):
    for n in options.rows:
        with tempfile.TemporaryDirectory() as name:
            print(f"{n:,} rows: {timed_release(many_adults(n), Path(name))}")


if __name__ == "__main__":
    parts = {each.__name__: each for each in (celeba, peers, scaling)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("parts", nargs="+", choices=parts)
    parser.add_argument("--faces", type=int, default=12_000)
    parser.add_argument("--rows", nargs="+", type=int, default=[10_000, 100_000, 1_000_000])
    chosen = parser.parse_args()
    for each in chosen.parts:
        parts[each](chosen)
