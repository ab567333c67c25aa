"""The paper's protocol (section 3.3) for many pairs at once, each network as one of a stack.

A study runs the same protocol pair by pair, with intervals that are not needed here.
"""

import time
from typing import NamedTuple

import numpy as np
import pandas as pd
import torch

from attrveil.auditing.measures import TRADEOFF_DELTA
from attrveil.core.dataset import Attribute, balancing_weights, cell_codes
from attrveil.core.sampling import child_rng, child_seed
from attrveil.correlation.statistical import cell_ratio_for_sr, resample_rows
from attrveil.hiders.adversarial import AdversarialHider
from attrveil.hiders.base import Task
from attrveil.io.sink import write_rows
from attrveil.nn.stack import StackedMLP, stacked_cross_entropy, train_stack
from attrveil.study.grid import digest

LAMBDAS = (0.3, 0.5, 0.7)
_STACK = 12  # encoders; more would fall out of the processor's cache


class Case(NamedTuple):
    data: object
    keep: str
    hide: str
    imposed_sr: float | None  # None leaves the labels as they come
    seed: int
    size: int  # of the training sample

    @property
    def place(self):
        return {"dataset": self.data.name, **dict(zip(self._fields[1:], self[1:], strict=True))}

    @property
    def attributes(self):
        return self.data.labels[self.keep], self.data.labels[self.hide]

    def sample(self):
        train = self.data.train
        if self.imposed_sr is None:
            return child_rng(self.seed, "sample").permutation(train)[: self.size]
        kept, hidden = (each.take(train) for each in self.attributes)
        ratio = cell_ratio_for_sr(self.imposed_sr)
        return train[resample_rows(kept, hidden, ratio, self.seed, self.size)]

    def accuracy(self, role, guesses):
        """On the test rows. Cells weigh equally if an SR is imposed, and otherwise classes do."""
        labels = [each.take(self.data.test) for each in self.attributes]
        cells = labels[role].codes if self.imposed_sr is None else cell_codes(*labels)
        return np.mean(balancing_weights(cells) * (guesses == labels[role].codes))


def run(cases, folder, lambdas=LAMBDAS, **training):
    """A row for each case and lambda. The cases are of one size. Finished stacks are reused."""
    hider, step = AdversarialHider(device="cpu", **training), _STACK // len(lambdas)
    stacks = [cases[start : start + step] for start in range(0, len(cases), step)]
    settings = (lambdas, hider.get_params())
    return pd.concat(
        [stored(folder, each, settings, _adversarial, hider, lambdas) for each in stacks],
        ignore_index=True,
    )


def stored(folder, cases, settings, measure, *arguments):
    """What `measure` makes of these cases, from a file if it has been made before."""
    contents = [
        digest(
            each.place,
            each.data.x[:10].tolist(),
            each.data.train,
            *(a.codes for a in each.attributes),
        )
        for each in cases
    ]
    path = folder / f"{digest(contents, settings)}.csv"
    if not path.exists():
        started, table = time.process_time(), measure(cases, *arguments)
        table["cpu_seconds"] = (time.process_time() - started) / len(table)
        folder.mkdir(parents=True, exist_ok=True)
        write_rows(path, [table], overwrite=True)
    return pd.read_csv(path)


def _adversarial(cases, hider, lambdas):
    samples = [each.sample() for each in cases]
    x = np.stack([case.data.x[rows] for case, rows in zip(cases, samples, strict=True)])
    labels = np.array(
        [
            [a.codes[rows] for a in case.attributes]
            for case, rows in zip(cases, samples, strict=True)
        ]
    )
    keep, hide = ((Attribute(n, labels[:, i].ravel(), ("0", "1")),) for i, n in enumerate("yp"))
    of = np.repeat(np.arange(len(cases)), len(lambdas))  # each member's case
    seeds = [child_seed(each.seed, each.keep, each.hide) for each in cases]
    members = hider.train(
        Task(x.reshape(-1, x.shape[2]), keep, hide),
        lambdas * len(cases),
        [seeds[n] for n in of],
        np.arange(labels[:, 0].size).reshape(len(cases), -1)[of],
    )
    tests = [each.data.x[each.data.test] for each in cases]
    baselines = _guesses(x, labels, tests, seeds)
    half = x.shape[1] // 2  # a sample is shuffled, so its first half is a random one
    fresh = _guesses(
        np.stack([each.release.apply(x[n, :half]) for each, n in zip(members, of, strict=True)]),
        labels[of, :, :half],
        [each.release.apply(tests[n]) for each, n in zip(members, of, strict=True)],
        [seeds[n] for n in of],
    )
    return pd.DataFrame(
        {
            **cases[n].place,
            "setting": member.setting,
            "own_adversary": member.details["own_adversary_accuracy"]["p"],
            "target": cases[n].accuracy(0, guesses[0]),
            "attacker": cases[n].accuracy(1, guesses[1]),
            "baseline_target": cases[n].accuracy(0, baselines[n][0]),
            "baseline_attacker": cases[n].accuracy(1, baselines[n][1]),
        }
        for member, guesses, n in zip(members, fresh, of, strict=True)
    )


def _guesses(x, labels, tests, seeds):
    """For each sample, the test guesses of two networks like those of `--protocol paper`."""
    centre, spread = x.mean(1, keepdims=True), x.std(1, keepdims=True) + 1e-12
    flat = torch.from_numpy((x - centre) / spread).flatten(0, 1)
    starts = torch.arange(len(x)).repeat_interleave(2)[:, None] * x.shape[1]
    labels = labels.reshape(len(starts), -1)
    # An imposed SR leaves the classes equal, so these weights act only on natural samples.
    weights = torch.tensor(np.array(list(map(balancing_weights, labels))), dtype=torch.float32)
    truth = torch.from_numpy(labels)
    seeds = [child_seed(seed, role) for seed in seeds for role in (0, 1)]
    mlp = StackedMLP([x.shape[2], 64, 2], seeds)

    def loss(rows):
        batch = flat.index_select(0, (starts + rows).flatten()).unflatten(0, rows.shape)
        return stacked_cross_entropy(mlp(batch), truth.gather(1, rows)) * weights.gather(1, rows)

    train_stack(mlp, loss, x.shape[1], seeds, epochs=6, min_steps=200, weight_decay=0.1)
    scaled = (torch.from_numpy((each - centre[n]) / spread[n]) for n, each in enumerate(tests))
    with torch.no_grad():
        return [
            [mlp.member(2 * n + role)(each).argmax(1).numpy() for role in (0, 1)]
            for n, each in enumerate(scaled)
        ]


def with_measures(table):
    """Eq. 5 to 7. T is undefined where no utility is left."""
    utility = (table["target"] - 0.5) / (table["baseline_target"] - 0.5)
    leakage = (table["attacker"] - 0.5) / (table["baseline_attacker"] - 0.5)
    tradeoff = (leakage / (TRADEOFF_DELTA + utility)).where(utility > 0)
    return table.assign(M_u=utility, M_p=leakage, T=tradeoff)
