"""Raw features and simple erasers, through the same audit on the same test rows.

Each learns from the hider's share of the training rows.
"""

import itertools
from functools import cache, partial

import numpy as np
import torch
from journal import headline, run_cases, value
from real_data import CELEBA, CELEBA_LABELS
from sklearn.metrics import balanced_accuracy_score

from attrveil import LinearHider
from attrveil.api.workspace import FOR_VECTORS, open_workspace
from attrveil.io.opening import ADULT_PATH

# name: (source, keep, hide, options)
DATA_SETS = {
    "Adult": (ADULT_PATH, "income", "sex", {"split": "split"}),
    "CelebA": (CELEBA_LABELS, "Smiling", "Male", CELEBA),
}
BUDGET = 0.05


def fit_rows(workspace):
    rows, data = workspace.split(FOR_VECTORS).fit, workspace.data
    return workspace.x[rows], data.keep[0].codes[rows], data.hide[0].codes[rows]


def linear(workspace):
    x, _, p = fit_rows(workspace)
    return LinearHider().fit(x, private=p).transform(workspace.x)


def leace(workspace):
    from concept_erasure import LeaceEraser

    x, _, p = fit_rows(workspace)
    return LeaceEraser.fit(torch.tensor(x), torch.tensor(p))(torch.tensor(workspace.x)).numpy()


def correlation_remover(workspace):
    """It needs the hidden attribute at transform time too, and is given it."""
    from fairlearn.preprocessing import CorrelationRemover

    x, _, p = fit_rows(workspace)
    remover = CorrelationRemover(sensitive_feature_ids=[0]).fit(np.column_stack([p, x]))
    return remover.transform(np.column_stack([workspace.data.hide[0].codes, workspace.x]))


def fairlearn_adversarial(workspace):
    """It releases its predicted class. Its alpha is chosen on validation rows."""
    from fairlearn.adversarial import AdversarialFairnessClassifier

    x, y, p = fit_rows(workspace)
    held_out = workspace.data.take(rows := workspace.split(FOR_VECTORS).validation)

    def release(alpha):
        model = AdversarialFairnessClassifier(
            backend="torch",
            predictor_model=[50, "leaky_relu"],
            adversary_model=[3, "leaky_relu"],
            alpha=alpha,
            batch_size=256,
            epochs=10,
            shuffle=True,
            random_state=0,
        )
        return model.fit(x, y, sensitive_features=p).predict(workspace.x).astype(int)

    def lead(guesses):
        kept, hidden = (
            balanced_accuracy_score(each[0].codes, guesses[rows], adjusted=True)
            for each in (held_out.keep, held_out.hide)
        )
        return kept - abs(hidden)

    return max(map(release, (0.03, 0.1, 0.3, 1.0)), key=lead)[:, None]


CONTENDERS = {
    "raw features": lambda workspace: workspace.x,
    "`--method linear`": linear,
    "LEACE": leace,
    "CorrelationRemover": correlation_remover,
    "fairlearn adversarial": fairlearn_adversarial,
}


@cache
def workspace_of(data_set):
    workspace = open_workspace(*DATA_SETS[data_set])
    return workspace.with_settings(views=("overall",), groups_are_people=False)


def audited(data_set, name):
    workspace = workspace_of(data_set)
    auditor = workspace.auditor(workspace.split(FOR_VECTORS))
    budgets = {workspace.data.hide[0].name: BUDGET}
    return headline(auditor.audit(CONTENDERS[name](workspace), budgets))


CASES = {f"{data}: {n}": partial(audited, data, n) for data in DATA_SETS for n in CONTENDERS}


def tables(done):
    columns = list(itertools.product(DATA_SETS, ("utility", "advantage")))
    return {
        "erasers": [
            {"release": name} | {f"{d}: {e}": value(done[f"{d}: {name}"][e]) for d, e in columns}
            for name in CONTENDERS
        ]
    }


if __name__ == "__main__":
    run_cases(__doc__, CASES, tables)
