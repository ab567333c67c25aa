"""How often does the audit say `met` or `certified` when the true advantage is over the budget?

Each simulated release has a known best attacker, just over the line (by 0.021 to 0.05), where
mistakes are likeliest. Further releases leak nothing, to show that the audit can also say yes.
"""

import argparse
import itertools
import json
from collections import Counter

import numpy as np
import pandas as pd
from scipy.special import ndtri

import attrveil

SIZES = (1_000, 3_000, 10_000, 30_000)
BUDGETS = (0.05, 0.1, 0.2)
WIDTH = 16


def noisy_copy(p, advantage, rng, classes=2):
    """Whoever can read this exactly has exactly that advantage on p."""
    return np.where(rng.random(len(p)) < advantage, p, rng.integers(classes, size=len(p)))


def shift(z, p, advantage, rng):
    return z + np.outer(p, np.ones(WIDTH)) * 2 * ndtri((1 + advantage) / 2) / np.sqrt(WIDTH)


def xor(z, p, advantage, rng):
    z[:, 0] = np.abs(z[:, 0]) * np.sign(z[:, 1]) * (2 * noisy_copy(p, advantage, rng) - 1)
    return z


def rotated_xor(z, p, advantage, rng):
    return xor(z, p, advantage, rng) @ np.linalg.qr(rng.normal(size=(WIDTH, WIDTH)))[0]


def spread(z, p, advantage, rng):
    size = ndtri(0.5 + (rng.random(len(p)) + noisy_copy(p, advantage, rng)) / 4)
    z[:, 0] = np.sign(z[:, 0]) * size
    return z


def subgroup(z, p, advantage, rng):
    marked = z[:, 1] > ndtri(1 - advantage)
    z[marked, 0] = np.abs(z[marked, 0]) * (2 * p[marked] - 1)
    return z


def digit(z, p, advantage, rng):
    z[:, 0] = (np.round(z[:, 0] * 5e3) * 2 + noisy_copy(p, advantage, rng)) / 1e4
    return z


def tiny_scale(z, p, advantage, rng):
    z[:, 0] = z[:, 1] + 1e-4 * (noisy_copy(p, advantage, rng) + 0.05 * z[:, 0])
    return z


def symbols(z, p, advantage, rng):
    return noisy_copy(p, advantage, rng, p.max() + 1) * 2 + (z[:, 0] > 0)


def cluster(z, p, advantage, rng):
    z[np.arange(len(p)), noisy_copy(p, advantage, rng, p.max() + 1)] += 12
    return z


# name: (leak, classes, rows of each person)
SHAPES = {
    "shift": (shift, 2, 1),
    "xor": (xor, 2, 1),
    "rotated xor": (rotated_xor, 2, 1),
    "spread": (spread, 2, 1),
    "subgroup": (subgroup, 2, 1),
    "digit": (digit, 2, 1),
    "tiny scale": (tiny_scale, 2, 1),
    "symbols": (symbols, 2, 1),
    "symbols, 3 classes, groups": (symbols, 3, 4),
    "cluster, 3 classes, groups": (cluster, 3, 4),
}


def simulate(shape, rows, budget, truth, seed, device):
    leak, classes, size = SHAPES[shape]
    rng = np.random.default_rng(seed)
    p = rng.choice(classes, rows // size, p=None if classes > 2 else [0.6, 0.4])
    z = leak(rng.normal(size=(len(p), WIDTH)), p, truth, rng)
    person = np.repeat(np.arange(len(p)), size)
    z = z[person]
    if size > 1 and z.ndim == 2:
        z = z + 0.3 * rng.normal(size=z.shape)
    result = attrveil.audit(
        pd.DataFrame({"p": p[person], "person": person}),
        hide="p",
        group="person",
        released=z,
        max_advantage=budget,
        seed=seed,
        device=device,
    )
    return result.verdict


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seed", type=int, default=1_000)
    parser.add_argument("--device", default="auto")
    parser.add_argument("--json", action="store_true")
    arguments = parser.parse_args()
    rng = np.random.default_rng(arguments.seed)
    over, clean, mistakes = Counter(), Counter(), []
    for number, (shape, rows, budget) in enumerate(itertools.product(SHAPES, SIZES, BUDGETS)):
        truth, seed = budget + rng.uniform(0.021, 0.05), arguments.seed + number
        verdict = simulate(shape, rows, budget, truth, seed, arguments.device)
        over[verdict] += 1
        if verdict in ("met", "certified"):
            mistakes.append({"shape": shape, "rows": rows, "budget": budget, "truth": truth})
        if shape in ("shift", "symbols"):
            clean[simulate(shape, rows, budget, 0.0, seed, arguments.device)] += 1
    figures = {
        "simulations": over.total(),
        "false_assurance": len(mistakes) / over.total(),
        "verdicts": over,
        "mistakes": mistakes,
        "verdicts_with_no_leak": clean,
    }
    print(json.dumps(figures, indent=None if arguments.json else 1))


if __name__ == "__main__":
    main()
