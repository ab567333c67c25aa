"""Raw features, every hider and the peers, through the same audit on the same test rows.

Each contender runs in a process of its own, so that its fit time and peak memory are its own.
It learns from the hider's share of the training rows. Run with --chart FILE.png for the frontier.
"""

import argparse
import json
import re
import subprocess
import sys
import tempfile
import time
from dataclasses import replace
from pathlib import Path

import numpy as np
import torch
from journal import headline
from matplotlib.figure import Figure
from real_data import CELEBA, CELEBA_LABELS
from sklearn.metrics import balanced_accuracy_score

from attrveil import LinearHider
from attrveil.advice.search import search_code, search_ladder
from attrveil.core.jsonable import jsonable
from attrveil.data.bundled import ADULT_PATH
from attrveil.workflows.fit import set_up
from attrveil.workflows.method import Request, build_hider
from attrveil.workflows.workspace import FOR_SYMBOLS, FOR_VECTORS, open_workspace

# name: (source, keep, hide, options)
DATA_SETS = {
    "Adult": (ADULT_PATH, "income", "sex", {"split": "split"}),
    "CelebA": (CELEBA_LABELS, "Smiling", "Male", CELEBA),
}
BUDGET, EMBEDDING_BUDGET = 0.05, 0.15


def fit_rows(workspace):
    rows, data = workspace.split(FOR_VECTORS).fit, workspace.data
    return workspace.x[rows], data.keep[0].codes[rows], data.hide[0].codes[rows]


def ours(workspace, method, budget=None, setting=None):
    hider = build_hider(method, Request(), workspace)
    auditor, learnt = set_up(workspace, Request(), hider, searching=budget is not None)
    budgets = {workspace.data.hide[0].name: budget}
    if method == "code":
        choice = search_code(hider.design(learnt.task), learnt.rows, learnt.x, auditor, budgets)
    elif budget:
        choice = search_ladder(
            hider.candidates(learnt.task, hider.ladder), learnt.x, auditor, budgets
        )
    else:
        return hider.candidates(learnt.task, [setting])[0].release.apply(workspace.x)
    return choice.candidate.release.apply(workspace.x)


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
    "code, budget 0.05": lambda workspace: ours(workspace, "code", BUDGET),
    "embedding, budget 0.15": lambda workspace: ours(workspace, "embedding", EMBEDDING_BUDGET),
    "adversarial, lambda 0.5": lambda workspace: ours(workspace, "adversarial", setting=0.5),
    "linear": linear,
    "LEACE": leace,
    "CorrelationRemover": correlation_remover,
    "fairlearn adversarial": fairlearn_adversarial,
}


def workspace_of(data_set):
    workspace = open_workspace(*DATA_SETS[data_set])
    workspace.settings = replace(workspace.settings, views=("overall",), groups_are_people=False)
    return workspace


def release_one(data_set, name, out):
    workspace = workspace_of(data_set)
    _ = workspace.x  # so that reading is not timed
    start = time.perf_counter()
    np.save(out, CONTENDERS[name](workspace))
    # Linux only. getrusage would report the parent's peak, which a child inherits.
    peak = int(re.search(r"VmHWM:\s*(\d+)", Path("/proc/self/status").read_text())[1]) / 1024
    print(json.dumps({"fit_seconds": time.perf_counter() - start, "peak_megabytes": peak}))


def compare(data_set):
    workspace, table = workspace_of(data_set), {}
    for name in CONTENDERS:
        with tempfile.TemporaryDirectory() as folder:
            out = Path(folder) / "z.npy"
            command = [sys.executable, __file__, "--release", data_set, name, out]
            cost = json.loads(subprocess.run(command, stdout=subprocess.PIPE, check=True).stdout)
            release = np.load(out)
        # The code learnt from more rows, and attackers must not train on those.
        auditor = workspace.auditor(workspace.split(FOR_SYMBOLS if "code" in name else FOR_VECTORS))
        workspace.share_baselines(auditor)
        findings = auditor.audit(release, {workspace.data.hide[0].name: BUDGET})
        table[name] = jsonable({**headline(findings), **cost})
    return table


def chart(tables, path):
    figure = Figure(figsize=(10, 4.2), layout="constrained")
    for axes, (data_set, table) in zip(figure.subplots(1, 2), tables.items(), strict=True):
        axes.axvspan(-0.03, BUDGET, color="0.92")
        for (name, row), marker in zip(table.items(), "X*D^svPo", strict=True):
            x, y = row["advantage"], row["utility"]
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
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--release", nargs=3, help=argparse.SUPPRESS)
    parser.add_argument("--chart", type=Path)
    parser.add_argument("--json", action="store_true")
    arguments = parser.parse_args()
    if arguments.release:
        release_one(*arguments.release)
        return
    tables = {data_set: compare(data_set) for data_set in DATA_SETS}
    print(json.dumps(tables, indent=None if arguments.json else 1))
    if arguments.chart:
        chart(tables, arguments.chart)


if __name__ == "__main__":
    main()
