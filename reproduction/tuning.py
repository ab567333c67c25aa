"""Score tuning.toml's candidates on the training people alone, divided afresh."""

from dataclasses import replace

import numpy as np
import pandas as pd
import torch

from attrveil.study.executors import InProcessExecutor
from attrveil.study.grid import expand, read_pairs
from attrveil.study.spec import read_spec
from attrveil.study.trial import Job, run_job


def run_tuning(path):
    spec, rows, executor = read_spec(path), [], InProcessExecutor(torch.device("cpu"))
    for (trial,) in expand(spec, [without_test_rows(each) for each in read_pairs(spec)]):
        inputs, _ = trial.pair.inputs.as_arrays(executor.device, None)
        call = (Job((trial.config,), (0,), "cpu"), trial.pair.labels, inputs)
        ((_, (outcome,)),) = executor.run(run_job, [call])
        if outcome.error:
            raise SystemExit(outcome.error)
        rows.append({**trial.columns, **outcome.figures})
    return pd.DataFrame(rows)


def without_test_rows(pair):
    rows = np.flatnonzero(~pair.labels.data.is_test)
    labels = replace(pair.labels, data=replace(pair.labels.data.take(rows), is_test=None))
    return replace(pair, labels=labels, inputs=replace(pair.inputs, raw=pair.inputs.raw.take(rows)))
