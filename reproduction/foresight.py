"""What hiding costs our label when the labels come as they are, and what could foretell it."""

import numpy as np
import pandas as pd

from attrveil.api.forecasting import Probe
from attrveil.api.options import DEFAULT_BUDGET
from attrveil.api.workspace import open_workspace
from attrveil.core.dataset import cell_counts
from attrveil.correlation.statistical import association, statistical_reliability
from attrveil.hiders.base import Task
from attrveil.hiders.code.hider import CodeHider


def label_trials(cases):
    return pd.DataFrame(map(_label_trial, cases))


def _label_trial(case):
    data, rows = case.data, case.sample()
    kept, hidden = (each.take(rows) for each in case.attributes)
    task = Task(data.x[rows], (kept,), (hidden,), data.people[rows])
    # An advantage of 1 hides nothing, so that release is the baseline.
    hiding, free = (
        each.release.apply(data.x[data.test])[:, 0]
        for each in CodeHider(device="cpu").candidates(task, [DEFAULT_BUDGET, 1.0])
    )
    counts = cell_counts(kept, hidden)
    return {
        **case.place,
        "sr": statistical_reliability(counts),
        "association": association(counts),
        "forecast": _forecast(case, rows),
        "label_utility": (case.accuracy(0, hiding) - 0.5) / (case.accuracy(0, free) - 0.5),
        "label_advantage": abs(2 * case.accuracy(1, hiding) - 1),
    }


def _forecast(case, train):
    """What `diagnose` expects to be kept with enough rows. It reads the training rows alone."""
    data, rows = case.data, np.concatenate([train, case.data.test])
    table = {
        **{name: data.labels[name].codes[rows] for name in (case.keep, case.hide)},
        "person": data.people[rows],
        "split": np.where(np.arange(len(rows)) < len(train), "train", "test"),
    }
    options = {"features": data.x[rows], "group": "person", "split": "split", "device": "cpu"}
    workspace = open_workspace(table, case.keep, case.hide, options)
    probe = Probe.of(workspace, {case.hide: DEFAULT_BUDGET}, fresh_for_fit=True)
    return probe.utility_with_enough_rows("overall")
