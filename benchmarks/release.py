"""Exact releases of real data: what they keep, how peers compare, and how the time grows.

    python benchmarks/release.py adult tables celeba peers scaling

Every release draws a new key, so figures move a little from run to run.
"""

import argparse
import json
import os
import subprocess
import sys
import tempfile
import time
from functools import cache
from pathlib import Path

import numpy as np
import pandas as pd
from real_data import DATA
from sklearn.ensemble import HistGradientBoostingClassifier
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import roc_auc_score
from sklearn.model_selection import StratifiedKFold, cross_val_score

import attrveil
from attrveil.auditing.usefulness import column_usefulness

UNSEEN = ("Eyeglasses", "Young", "Black_Hair", "Wearing_Hat", "Bangs", "Mouth_Slightly_Open")


def load(name):
    """The table, and the columns to keep and to hide."""
    if name.startswith("adult"):
        table = attrveil.adult().drop(columns="split")
        table = table.sample(5_000 if name == "adult-5000" else len(table), random_state=0)
        return table.reset_index(drop=True), "income", "sex"
    if name == "bank":
        return pd.read_csv(DATA / "tables/bank.csv", sep=";"), "y", "marital"
    table = pd.read_csv(DATA / "tables/student-por.csv", sep=";")
    return table.assign(G3=table.G3 >= 12), "G3", "sex"


@cache
def released_table(name, view):
    """The result, and its processor time."""
    table, keep, hide = load(name)
    start = time.process_time()
    result = attrveil.release(table, keep=keep, hide=hide, view=view)
    return result, time.process_time() - start


def in_own_order(result):
    released = result.released
    places = result.keys.released_row.to_numpy()
    return released[places] if isinstance(released, np.ndarray) else released.iloc[places]


def one_hot(table):
    return pd.get_dummies(table).to_numpy(float)


def auc(x, labels, model=None):
    """Of a fresh model on the last third of the rows; each class against the rest."""
    train = np.random.default_rng(0).permutation(len(x)) < min(2 * len(x) // 3, 15_000)
    model = model or HistGradientBoostingClassifier(max_iter=50, max_leaf_nodes=15, random_state=0)
    chances = model.fit(x[train], labels[train]).predict_proba(x[~train])
    chances = chances[:, 1] if chances.shape[1] == 2 else chances
    return roc_auc_score(labels[~train], chances, multi_class="ovr")


def never_named(raw, released):
    """Each column's true value, cut in two, from the other columns: the mean share of AUC gain."""
    raw, released, shares = raw[:10_000], released[:10_000], []
    for name, column in raw.items():
        cut = column > column.median() if column.dtype.kind in "if" else column == column.mode()[0]
        if 0.1 < cut.mean() < 0.9:
            before = auc(one_hot(raw.drop(columns=name)), cut.to_numpy())
            if before > 0.6:
                after = auc(one_hot(released.drop(columns=name)), cut.to_numpy())
                shares.append((after - 0.5) / (before - 0.5))
    return np.mean(shares)


KNOWN = ["age", "education", "race", "hours-per-week"]


def boosted():
    return HistGradientBoostingClassifier(max_iter=100, max_leaf_nodes=15, random_state=0)


def stacked(*tables):
    """One table after the other, with their words as categories."""
    rows = pd.concat(tables, ignore_index=True).drop(columns="sex", errors="ignore")
    words = [name for name in rows if rows[name].dtype.kind not in "if"]
    return rows.fillna(dict.fromkeys(words, "?")).astype(dict.fromkeys(words, "category"))


def income_gain(learnt, scored, truth):
    """The gain in AUC over guessing, of a model that is trained on one table and scores another."""
    rows, n = stacked(learnt, scored), len(learnt)
    x = rows.drop(columns="income")
    model = boosted().fit(x[:n], rows.income[:n] == ">50K")
    return roc_auc_score(truth == ">50K", model.predict_proba(x[n:])[:, 1]) - 0.5


def cross_validated_auc(x, labels):
    folds = StratifiedKFold(3, shuffle=True, random_state=0)
    return cross_val_score(boosted(), x, labels, cv=folds, scoring="roc_auc").mean()


def real_or_fake(released, unseen):
    return cross_validated_auc(
        stacked(released, unseen), np.repeat([0, 1], [len(released), len(unseen)])
    )


def overlap(raw, released):
    """Of the 95% intervals of a logistic regression's coefficients (Karr et al., 2006).

    It regresses income on the amounts, and on the words that 2% of the rows have.
    """
    rows, n = stacked(raw, released), len(raw)
    x = pd.get_dummies(rows.drop(columns=["income", "education"])).astype(float)
    commonest = [f"{name}_{rows[name][:n].mode()[0]}" for name in rows.select_dtypes("category")]
    x = x.loc[:, ((x[:n] != 0).mean() >= 0.02) & ~x.columns.isin([*commonest, "occupation_?"])]
    x, y = ((x - x.mean()) / x.std()).to_numpy(), (rows.income == ">50K").to_numpy()
    ends = []
    for part in (slice(n), slice(n, None)):
        model = LogisticRegression(C=1e6, solver="newton-cholesky").fit(x[part], y[part])
        design = np.column_stack([np.ones(len(x[part])), x[part]])
        weights = model.predict_proba(x[part]).prod(1)
        errors = np.sqrt(np.linalg.inv(design.T * weights @ design).diagonal())[1:]
        ends.append((model.coef_[0] - 1.96 * errors, model.coef_[0] + 1.96 * errors))
    (low, high), (other_low, other_high) = ends
    shared = np.minimum(high, other_high) - np.maximum(low, other_low)
    return np.mean(shared / (high - low) + shared / (other_high - other_low)) / 2


def joined_back(table, **options):
    """A third of the rows go in with a blank income. The owner checks the recipient's scores."""
    blank = np.arange(len(table)) % 3 == 0
    given = table.assign(income=table.income.mask(blank))
    result = attrveil.release(given, keep="income", hide="sex", **options)
    own, truth = in_own_order(result), table.income[blank]
    share = income_gain(own[~blank], own[blank], truth)
    return result, share / income_gain(table[~blank], table[blank], truth)


def adult(options):
    """The four measures of a release of 6,000 rows, and the same with four known columns."""
    figures = []
    for seed in options.seeds:
        everyone = attrveil.adult().drop(columns="split").sample(frac=1, random_state=seed)
        table, unseen = everyone[:6_000].reset_index(drop=True), everyone[6_000:12_000]
        start = time.process_time()
        result = attrveil.release(table, keep="income", hide="sex")
        seconds, released = time.process_time() - start, result.released
        rare = unseen["native-country"].notna()
        rare &= ~unseen["native-country"].isin(released["native-country"])
        merged = unseen.assign(**{"native-country": unseen["native-country"].mask(rare, "(other)")})
        with_blanks, share = joined_back(table)
        with_known, known_share = joined_back(table, known=KNOWN)
        theirs = cross_validated_auc(stacked(table[KNOWN]), table.sex)
        figures.append(
            {
                "certified, of 3": sum(
                    e.verdict == "certified" for e in (result, with_blanks, with_known)
                ),
                "joined back": share,
                "trained on": income_gain(released, unseen, unseen.income)
                / income_gain(table, unseen, unseen.income),
                "real or fake": real_or_fake(released, unseen),
                "the same, rare words merged in both": real_or_fake(released, merged),
                "overlap": overlap(table, released),
                "cells unchanged": result.table.unchanged,
                "best search": result.attacks.donors.searches[0].gain.value,
                "known: joined back": known_share,
                "known: AUC for sex": theirs,
                "known: AUC added": cross_validated_auc(
                    stacked(in_own_order(with_known)), table.sex
                )
                - theirs,
                "known: people alone": with_known.scope.alone,
                "seconds": seconds,
            }
        )
        print(seed, {name: round(float(each), 3) for name, each in figures[-1].items()}, flush=True)
    print(pd.DataFrame(figures).agg(["mean", "min", "max"]).T.round(3))


def attacks(result):
    donors, known = result.attacks.donors, result.attacks.known_values[0]
    fresh = result.attacks.stand_ins[0]
    return (
        f"{result.verdict}; attacker {fresh.gain} (p {fresh.p_value:.2f}); "
        f"search {donors.searches[0].gain} ({donors.pool} pool, "
        f"{donors.copied_rows / result.run.rows:.1%} copied); knowing {known.knows} "
        f"{known.alone.value:.2f} -> {known.with_release.value:.2f}"
    )


def tables(options):
    for name in options.tables:
        table, keep, hide = load(name)
        for view in options.views:
            result, seconds = released_table(name, view)
            (kept,) = result.utility
            uses = (kept.within_release, kept.joined_back, kept.on_raw_rows)
            changed = next(each.changed for each in result.table.columns if each.name == keep)
            released = in_own_order(result).drop(columns=keep)
            others = never_named(table.drop(columns=[keep, hide]), released)
            print(
                f"{name}, {view}: utility within/joined/raw "
                f"{'/'.join(f'{each.utility:.2f}' for each in uses)}; "
                f"unchanged {result.table.unchanged:.3f}; kept changed {changed / len(table):.3f}; "
                f"never named {others:.2f}; {attacks(result)}; {seconds:.0f} s"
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

    for name in ("adult-5000", "bank"):
        table, keep, hide = load(name)
        y, p = (pd.factorize(table[each])[0] for each in (keep, hide))
        x, indicators = one_hot(table.drop(columns=[keep, hide])), np.eye(p.max() + 1)[p, 1:]
        remover = CorrelationRemover(sensitive_feature_ids=range(indicators.shape[1]))
        released = in_own_order(released_table(name, "overall")[0])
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


def scaling(options):
    for n in options.rows:
        with tempfile.TemporaryDirectory() as name:
            folder = Path(name)
            many_adults(n).to_csv(folder / "in.csv", index=False)
            command = "attrveil release in.csv --keep income --hide sex --out out.csv --keys k.csv"
            start = time.perf_counter()
            with (folder / "result.json").open("w") as file:
                arguments = [sys.executable, "-m", *command.split(), "--json"]
                child = subprocess.Popen(arguments, cwd=folder, stdout=file)
                usage = os.wait4(child.pid, 0)[2]
            result = json.loads((folder / "result.json").read_text())
        print(
            f"{n:,} rows: {usage.ru_utime + usage.ru_stime:.0f} s of processor time, "
            f"{time.perf_counter() - start:.0f} s in all, {usage.ru_maxrss / 2**20:.2f} GB; "
            f"{result['verdict']}, {result['attacks']['donors']['pool']} pool, "
            f"unchanged {result['table']['unchanged']:.3f}"
        )


if __name__ == "__main__":
    parts = {each.__name__: each for each in (adult, tables, celeba, peers, scaling)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("parts", nargs="+", choices=parts)
    parser.add_argument("--tables", nargs="+", default=["adult-5000", "adult", "bank", "student"])
    parser.add_argument("--views", nargs="+", default=["overall", "beyond-target"])
    parser.add_argument("--seeds", nargs="+", type=int, default=[0, 1, 2])
    parser.add_argument("--faces", type=int, default=12_000)
    parser.add_argument("--rows", nargs="+", type=int, default=[10_000, 100_000, 1_000_000])
    chosen = parser.parse_args()
    for each in chosen.parts:
        parts[each](chosen)
