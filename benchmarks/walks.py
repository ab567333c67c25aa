"""How often does each kind of walk end over its budget, on 1,000 simulated test sets?

A real family is fitted once. Test sets are then drawn, with replacement, from a population of known
rows, so each release's true advantage is exact. Where the walks are of several kinds, each is also
given all of the error, which is its worst case.
"""

from functools import cache, partial
from types import SimpleNamespace

import numpy as np
from journal import run_cases
from true_advantage import best_advantage

from attrveil import CodeHider, ScoreHider
from attrveil.auditing.bounds import Secret
from attrveil.core.dataset import Attribute
from attrveil.hiders.base import Task
from attrveil.selection.calibrate import calibrate
from attrveil.selection.sequences import FixedSequences, Walk
from attrveil.selection.targets import Target

TEST_SETS, POPULATION, FITTING, BUDGET, ERROR = 1_000, 100_000, 1_500, 0.08, 0.05


def population(classes, tie):
    """The kept class follows the first two features. `tie` is what the first says of the secret."""
    rng, p = np.random.default_rng(0), np.arange(POPULATION + FITTING) % classes
    x = rng.normal(size=(len(p), 3)) + np.outer(p / (classes - 1) - 0.5, [tie, 0, 2])
    y = x[:, 0] + x[:, 1] + rng.normal(size=len(p)) > 0
    return x.astype(np.float32), y.astype(int), p


def own_walks(sequences):
    return sequences.walks(ERROR)


def signed(size, sequences):
    return [sequences._across(sequences._plan(0.0, size), ERROR)]


def rising(size, sequences):
    return [Walk(sequences._loosening(size), ERROR)]


def plain(sequences):
    return [Walk([sequences._plain(size) for size in sequences.family.sizes], ERROR)]


def simulate(walks_of, hider=ScoreHider, classes=2, tie=1.0, people=3_000, rows=1, monotone=None):
    x, y, p = population(classes, tie)
    labels = [
        (Attribute(name, codes[:FITTING], tuple(map(str, range(codes.max() + 1)))),)
        for name, codes in (("y", y), ("p", p))
    ]
    family = hider(device="cpu").prepare(Task(x[:FITTING], *labels, monotone=monotone), ())
    # A person's rows are all alike, which is the worst dependence.
    person = np.arange(FITTING + people).repeat(np.repeat([1, rows], [FITTING, people]))
    secret = Secret.of(person % classes, classes, groups=person)
    target = Target("p", "row", secret, BUDGET)
    sequences = FixedSequences.of(family, [target.on(np.arange(FITTING))], people / FITTING)
    walks, symbols = walks_of(sequences), cache(family.reader(x[FITTING:]))
    by_row_number = SimpleNamespace(
        cross_fitted=cache(family.cross_fitted),
        reader=lambda numbers: lambda plan: symbols(plan)[numbers],
        freeze=lambda plan: plan,
        dilutes=True,
    )
    fixed = SimpleNamespace(
        family=by_row_number, constant=sequences.constant, walks=lambda error: walks
    )
    truth = cache(lambda plan: best_advantage(symbols(plan), p[FITTING:]))
    rng, truths = np.random.default_rng(1), []
    for _ in range(TEST_SETS):
        drawn = (
            rng.integers(POPULATION // classes, size=people) * classes + np.arange(people) % classes
        )
        truths.append(truth(calibrate(fixed, [target], drawn.repeat(rows), ERROR).candidate))
    return {"over": np.mean(np.array(truths) > BUDGET), "used": np.mean(truths) / BUDGET}


def tables(done):
    return {
        "walks": [
            {"walk": name, "share over the budget": each["over"], "share of it used": each["used"]}
            for name, each in done.items()
        ]
    }


CASES = {
    "rising, 2 symbols": partial(simulate, partial(rising, 2), CodeHider),
    "rising, 4 levels": partial(simulate, partial(rising, 4)),
    "rising, 3 hidden classes": partial(simulate, own_walks, CodeHider, classes=3),
    "rising, 3 rows a person": partial(simulate, partial(rising, 2), CodeHider, rows=3),
    "signed, 2 symbols": partial(simulate, partial(signed, 2), CodeHider),
    "signed, 3 levels": partial(simulate, partial(signed, 3)),
    "plain, near the budget": partial(simulate, plain, tie=0.31),
    "a score's own walks": partial(simulate, own_walks, people=1_500),
    "a monotone score's own walks": partial(simulate, own_walks, monotone=np.array([1, 0, 0])),
}

if __name__ == "__main__":
    run_cases(__doc__, CASES, tables)
