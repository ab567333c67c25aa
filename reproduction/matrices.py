"""FR between all the attributes of each data set, on the auto-encoders that its study used."""

from dataclasses import dataclass, replace

import numpy as np
import pandas as pd
import torch
from threadpoolctl import threadpool_limits

from attrveil import Estimate
from attrveil.api.workspace import FOR_AUDIT
from attrveil.correlation.feature_reliability import feature_reliability, fr_matrix
from attrveil.study.grid import read_pairs
from attrveil.study.spec import read_spec
from attrveil.study.trial import training_latent, workspace_for

CLAIMED = [("Heavy_Makeup", "Male"), ("Smiling", "Heavy_Makeup"), ("Heavy_Makeup", "Smiling")]


@dataclass(frozen=True)
class FR:
    matrix: pd.DataFrame  # rows are kept and columns hidden; the mean over the seeds
    claimed: dict[tuple[str, str], Estimate]  # each interval spans those of all the seeds


def measure_fr(path):
    spec = read_spec(path)
    with threadpool_limits(1):
        return {dataset.name: _measure(spec, dataset) for dataset in spec.datasets}


def _measure(spec, dataset):
    names = list(dict.fromkeys(pair[role][0] for role in (0, 1) for pair in dataset.pairs))
    one_pair = replace(
        dataset, pairs=dataset.pairs[:1], options={**dataset.options, "expose": names}
    )
    (pair,) = read_pairs(replace(spec, datasets=(one_pair,)))
    data, cpu = pair.labels.data, torch.device("cpu")
    inputs, _ = pair.inputs.as_arrays(cpu, None)
    matrices, estimates = [], {pair: [] for pair in CLAIMED}
    for seed in spec.seeds:
        workspace = workspace_for(pair.labels, inputs, seed, "cpu")
        latent, train = training_latent(workspace), workspace.split(FOR_AUDIT).train
        labels = {each.name: each.take(train) for each in data.expose}
        matrices.append(fr_matrix(latent, [labels[name] for name in names]))
        groups = data.groups[train]
        for keep, hide in CLAIMED:
            found = feature_reliability(
                latent, labels[keep], labels[hide], groups=groups, seed=seed
            )
            estimates[keep, hide].append(found.fr)
    return FR(
        pd.DataFrame(np.mean(matrices, axis=0), names, names),
        {pair: _spanning(each) for pair, each in estimates.items()},
    )


def _spanning(estimates):
    values, lows, highs = zip(*((e.value, e.low, e.high) for e in estimates), strict=True)
    return Estimate(np.mean(values), min(lows), max(highs))
