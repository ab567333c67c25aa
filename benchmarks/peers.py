"""Raw features, every hider and the peers, through the same audit on the same test rows.

Each learns from the hider's share of the training rows. Our label and our vectors are those of
`fit`. With ATTRVEIL_CHART=FILE.png, it also draws the frontier.
"""

import os
import time
from functools import cache, partial

import numpy as np
import torch
from journal import headline, run_cases
from matplotlib.figure import Figure
from real_data import CELEBA, CELEBA_LABELS
from sklearn.metrics import balanced_accuracy_score

from attrveil import AdversarialHider, LinearHider, fit
from attrveil.api.workspace import FOR_VECTORS, open_workspace
from attrveil.io.opening import ADULT_PATH

# name: (source, keep, hide, options)
DATA_SETS = {
    "Adult": (ADULT_PATH, "income", "sex", {"split": "split"}),
    "CelebA": (CELEBA_LABELS, "Smiling", "Male", CELEBA),
}
BUDGET = 0.05
FITS = {"label, budget 0.05": ("label", BUDGET), "vector, budget 0.15": ("vector", 0.15)}


def fit_rows(workspace):
    rows, data = workspace.split(FOR_VECTORS).fit, workspace.data
    return workspace.x[rows], data.keep[0].codes[rows], data.hide[0].codes[rows]


def adversarial(workspace):
    x, y, p = fit_rows(workspace)
    return AdversarialHider(0.5).fit(x, y, private=p).transform(workspace.x)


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
    "adversarial, lambda 0.5": adversarial,
    "linear": linear,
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
    _ = workspace.x  # so that reading is not timed
    started = time.process_time()
    release = CONTENDERS[name](workspace)
    seconds = time.process_time() - started
    auditor = workspace.auditor(workspace.split(FOR_VECTORS))
    findings = auditor.audit(release, {workspace.data.hide[0].name: BUDGET})
    return {**headline(findings), "fit_cpu_seconds": seconds}


def fitted(data_set, name):
    """Its time includes its search and its own audit."""
    (source, keep, hide, options), (output, budget) = DATA_SETS[data_set], FITS[name]
    started = time.process_time()
    result = fit(source, keep=keep, hide=hide, output=output, max_advantage=budget, **options)
    return {**headline(result), "fit_cpu_seconds": time.process_time() - started}


def chart(cases, path):
    figure = Figure(figsize=(10, 4.2), layout="constrained")
    for axes, data_set in zip(figure.subplots(1, 2), DATA_SETS, strict=True):
        axes.axvspan(-0.03, BUDGET, color="0.92")
        for name, marker in zip([*FITS, *CONTENDERS], "*DX^svPo", strict=True):
            x, y = (cases[f"{data_set}: {name}"][each] for each in ("advantage", "utility"))
            errors = [[[e["value"] - e["low"]], [e["high"] - e["value"]]] for e in (x, y)]
            axes.errorbar(
                x["value"], y["value"], errors[1], errors[0], marker, ms=9, alpha=0.8, label=name
            )
        _, keep, hide, *_ = DATA_SETS[data_set]
        axes.set(xlim=(-0.03, 1.03), ylabel=f"Utility for {keep}", title=data_set)
        axes.set_xlabel(f"Attacker's advantage on {hide} (shaded: within 0.05)")
    figure.legend(*axes.get_legend_handles_labels(), loc="outside lower center", ncols=4)
    figure.savefig(path, dpi=110)


def main():
    cases = {
        f"{data_set}: {name}": partial(fitted if name in FITS else audited, data_set, name)
        for data_set in DATA_SETS
        for name in (*CONTENDERS, *FITS)
    }
    figures = run_cases(__doc__, cases)
    if path := os.environ.get("ATTRVEIL_CHART"):
        chart(figures["cases"], path)


if __name__ == "__main__":
    main()
