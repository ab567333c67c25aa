"""How often the certificate covers the best attacker, on distributions where it is known."""

import argparse
import json

import numpy as np

from attrveil.auditing.bounds import Secret
from attrveil.auditing.certificate import certify_symbols

# name: (classes, symbols, the most rows in a group)
CASES = {
    "2 classes": (2, 2, 1),
    "2 classes, groups of 1 to 9": (2, 3, 9),
    "3 classes": (3, 3, 1),
    "4 classes, groups of 1 to 5": (4, 2, 5),
    "5 classes, 8 symbols": (5, 8, 1),
}
LARGE = 20  # rows in each of the groups that leak


def trial(classes, n_symbols, largest, rng):
    """The certified advantage, less the true one. Most of a group's rows share one symbol."""
    chances = rng.dirichlet(np.full(n_symbols, rng.choice([2, 20, 2_000])), size=classes)
    n_groups = rng.choice([400, 2_000, 8_000])
    groups = np.repeat(np.arange(n_groups), rng.integers(1, largest + 1, n_groups))
    labels = rng.choice(classes, n_groups, p=rng.dirichlet(np.full(classes, 12)))[groups]
    draws = np.where(
        rng.random(len(groups)) < 0.8, rng.random(n_groups)[groups], rng.random(len(groups))
    )
    symbols = (draws[:, None] > chances[labels].cumsum(1)[:, :-1]).sum(1)
    return bound(symbols, labels, classes, groups) - (chances.max(0).sum() - 1) / (classes - 1)


def trial_with_large_groups(rng):
    """Of 14 symbols, two give the class away, and only the few large groups get them."""
    n_groups, share = rng.choice([400, 2_000, 8_000]), rng.choice([0.01, 0.03, 0.1])
    labels, large = rng.integers(2, size=n_groups), rng.random(n_groups) < share
    symbols = np.where(large, 12 + labels, rng.integers(12, size=n_groups))
    groups = np.repeat(np.arange(n_groups), np.where(large, LARGE, 1))
    truth = share * LARGE / (share * LARGE + 1 - share)
    return bound(symbols[groups], labels[groups], 2, groups) - truth


def bound(symbols, labels, classes, groups):
    tunes = groups < groups.max() // 3
    secret = Secret.of(labels, classes, groups=groups)
    return certify_symbols(symbols, secret, np.flatnonzero(tunes), np.flatnonzero(~tunes)).advantage


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--trials", type=int, default=1_000)
    parser.add_argument("--json", action="store_true")
    arguments = parser.parse_args()
    rng, trials = np.random.default_rng(0), range(arguments.trials)
    slacks = {name: [trial(*case, rng) for _ in trials] for name, case in CASES.items()}
    slacks["14 symbols, only large groups leak"] = [trial_with_large_groups(rng) for _ in trials]
    figures = {
        name: {"coverage": np.mean(np.array(slack) >= 0), "median_slack": np.median(slack)}
        for name, slack in slacks.items()
    }
    print(json.dumps(figures, indent=None if arguments.json else 1))


if __name__ == "__main__":
    main()
