"""Figures over pairs, with intervals that allow for pairs that share an attribute."""

import numpy as np
import pandas as pd
from scipy import stats
from trials import with_measures

from attrveil import Estimate

PAIR = ["dataset", "keep", "hide"]
MEASURES = ["M_u", "M_p", "T"]


def fixed_baselines(table):
    """Each trial against its pair's baselines at SR 0, so that the yardstick stays put."""
    names, place = ["baseline_target", "baseline_attacker"], [*PAIR, "seed"]
    at_zero = table[table["imposed_sr"] == 0].groupby(place)[names].first()
    return with_measures(table.drop(columns=names).join(at_zero, on=place))


def unsigned(table):
    """An attacker who is below chance need only be turned round, so that is a leak too."""
    return table.assign(M_p=table["M_p"].abs(), T=table["T"].abs())


def jackknife(table, statistic):
    """The 95% interval comes from leaving out each attribute in turn, with all its pairs.

    Every pair is left out twice, which errs on the wide side unless the attributes are few.
    """
    names = np.unique(table[["keep", "hide"]])
    without = [statistic(table[(table["keep"] != n) & (table["hide"] != n)]) for n in names]
    margin = stats.t.ppf(0.975, len(names) - 1) * np.sqrt((len(names) - 1) * np.var(without))
    value = statistic(table)
    return Estimate(value, value - margin, value + margin)


def mean_of(values):
    """`values` is indexed by pair, and by seed too if there is only one pair."""
    values = values.dropna()
    pairs = values.groupby(PAIR).mean().rename("value").reset_index()
    if len(pairs) > 1:
        return jackknife(pairs, lambda rows: rows["value"].mean())
    seeds = values.groupby("seed").mean()
    margin = stats.t.ppf(0.975, len(seeds) - 1) * stats.sem(seeds)
    return Estimate(seeds.mean(), seeds.mean() - margin, seeds.mean() + margin)


def change(table, measure, axis, before, after):
    """The mean change of a measure between two values of an axis, all else being equal."""
    wide = table.set_index([*PAIR, "seed", "setting", "imposed_sr"])[measure].unstack(axis)
    return mean_of(wide[after] - wide[before])


def mean_correlation(table, measure):
    """Pearson's r of FR with a measure over a data set's pairs, averaged over sets and lambdas.

    Seeds are averaged first. The interval is taken on Fisher's scale, and is never narrower than
    if the pairs were independent.
    """

    def fisher(rows):
        groups = rows.groupby(["dataset", "setting"])
        return np.arctanh(np.mean([each["fr"].corr(each[measure]) for _, each in groups]))

    pairs = table.groupby([*PAIR, "setting"])[["fr", measure]].mean().reset_index()
    found = jackknife(pairs, fisher)
    sizes = pairs.drop_duplicates(PAIR).groupby("dataset").size()
    margin = max(found.high - found.value, 1.96 * np.sqrt((1 / (sizes - 3)).sum()) / len(sizes))
    return Estimate(*np.tanh(found.value + np.array([0, -margin, margin])))


def foreseen(pairs, predictors, outcome):
    """Each pair's outcome by least squares on the pairs that share neither attribute with it."""
    design = np.column_stack([np.ones(len(pairs)), pairs[predictors]])
    names, truth = pairs[["keep", "hide"]].to_numpy(), pairs[outcome].to_numpy()
    guesses = []
    for row, pair in zip(design, names, strict=True):
        others = ~np.isin(names, pair).any(1)
        guesses.append(row @ np.linalg.lstsq(design[others], truth[others])[0])
    return pd.Series(guesses, pairs.index)
