"""The processor time of a whole release, beside an earlier commit and beside other tools.

Every command runs in a process of its own, with one thread, and its start-up counts. Real or fake
compares what it made with other rows of the same kind. Every release draws a new key, so figures
move a little from run to run.
"""

import io
import json
import os
import subprocess
import sys
import tarfile
import tempfile
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd
from costs import cost, cost_of
from detector import real_or_fake
from journal import run_cases
from pages import ROOT
from real_data import CELEBA, CELEBA_LABELS, adult
from release import many_adults

EARLIER = "f28a3fb"  # version 0.3.0
PEERS_PYTHON = os.environ.get("ATTRVEIL_TIMED_PEERS", ROOT / ".venv/timed-peers/bin/python")
PEER_SECONDS = 100
PEERS = {
    "adversarial random forest (arfpy)": "adversarial_forest",
    "SDV's TVAE": "tvae",
    "MOSTLY AI's TabularARGN": "mostly_ai",
}
YARDSTICKS = {
    "`GradientBoostingClassifier`": "classic_boosting",
    "`HistGradientBoostingClassifier`": "histogram_boosting",
}
ONE_THREAD = {"OMP_NUM_THREADS": "1", "OPENBLAS_NUM_THREADS": "1", "HF_HUB_OFFLINE": "1"}
RELEASE = "release in.csv --keep income --hide sex --out out.csv --keys k.csv --json"
VECTORS, N_VECTORS = "CelebA's vectors", 20_000


def people_with_traits(rng, n, n_traits):
    """The first trait reveals `sex`, and the second predicts `income`."""
    traits, is_male = rng.normal(size=(n, n_traits)), rng.random(n) < 0.5
    traits[:, 0] += is_male
    is_rich = traits[:, 1] + traits[:, 0] / 2 + rng.logistic(0, 0.5, n) > 0.7
    labels = {
        "sex": np.where(is_male, "male", "female"),
        "income": np.where(is_rich, "high", "low"),
    }
    return traits, labels


def tied_amounts(n):
    """Thirty measurements, of which five traits explain 96% of the variance."""
    rng = np.random.default_rng(0)
    loadings = rng.normal(size=(5, 30))
    traits, labels = people_with_traits(rng, n, 5)
    logs = traits @ (loadings / np.linalg.norm(loadings, axis=0)) + rng.normal(0, 0.2, (n, 30))
    return pd.DataFrame((100 * np.exp(logs / 3)).round(2)).add_prefix("amount_").assign(**labels)


def questionnaire(n_columns, n):
    """Amounts, counts and answers in turn, each of which loosely follows one of eight traits."""
    rng = np.random.default_rng(0)
    traits, columns = people_with_traits(rng, n, 8)
    for j in range(n_columns - len(columns)):
        level = rng.normal(traits[:, j % 8])
        columns[f"q{j}"] = (
            (50 + 10 * level).round(1),
            rng.poisson(np.exp(1 + level / 3)),
            np.array(list("abcde"))[np.digitize(level, [-1.5, -0.5, 0.5, 1.5])],
        )[j % 3]
    return pd.DataFrame(columns)


def some_adults(n):
    return adult().sample(n, random_state=0)


# How each is made, and its rows. Twice as many are made, and the second half is never released.
TABLES = {
    "Adult": (some_adults, 6_000),
    "30 tied amounts": (tied_amounts, 6_000),
    "120 columns": (partial(questionnaire, 120), 1_500),
    "12 columns": (partial(questionnaire, 12), 1_500),
    "Adult, ten times as long": (many_adults, 60_000),
}
COMPARED = ("Adult", "30 tied amounts", "120 columns")


def halves(name):
    make, n = TABLES[name]
    table = make(2 * n)
    return table[:n], table[n:]


def told_apart(name, folder):
    if name not in COMPARED or not (folder / "out.csv").exists():
        return None
    unseen, fake = halves(name)[1], pd.read_csv(folder / "out.csv")
    words = dict.fromkeys(unseen.select_dtypes(exclude="number"), "?")
    return real_or_fake(unseen.fillna(words), fake.fillna(words))


def source_of(commit, folder):
    if commit is None:
        return ROOT / "src"
    archive = subprocess.check_output(["git", "archive", commit, "src"], cwd=ROOT)
    with tarfile.open(fileobj=io.BytesIO(archive)) as files:
        files.extractall(folder / commit, filter="data")
    subprocess.run([sys.executable, "-m", "compileall", "-q", folder / commit], check=True)
    return folder / commit / "src"


def write_input(name, folder):
    """Returns the command that releases it."""
    if name != VECTORS:
        halves(name)[0].to_csv(folder / "in.csv", index=False)
        return RELEASE
    labels = pd.read_csv(CELEBA_LABELS)[:N_VECTORS]
    labels[["Smiling", "Male", "person"]].to_csv(folder / "in.csv", index=False)
    np.save(folder / "in.npy", np.load(CELEBA["features"])[:N_VECTORS])
    return (
        "release in.csv --features in.npy --keep Smiling --hide Male --group person "
        "--out out.npy --keys k.csv --json"
    )


def release(name, commit=None):
    with tempfile.TemporaryDirectory() as scratch:
        folder = Path(scratch)
        path = os.pathsep.join(map(str, [source_of(commit, folder), ROOT / ".venv" / "tables"]))
        environment = os.environ | ONE_THREAD | {"PYTHONPATH": path}
        used = cost(folder, *write_input(name, folder).split(), environment=environment)
        verdict = json.loads((folder / "stdout").read_text())["verdict"]
        return {"verdict": verdict, **used, "real or fake": told_apart(name, folder)}


def run_tool(python, tool, table, folder):
    table.drop(columns="sex").to_csv(folder / "in.csv", index=False)
    command = [python, ROOT / "benchmarks" / "timed_peers.py", tool, "in.csv", "out.csv"]
    return cost_of(command, folder, os.environ | ONE_THREAD | {"PYTHONPATH": ""}, PEER_SECONDS)


def peer(name, tool):
    with tempfile.TemporaryDirectory() as scratch:
        used = run_tool(PEERS_PYTHON, tool, halves(name)[0], Path(scratch))
        return {**used, "real or fake": told_apart(name, Path(scratch))}


def yardstick(tool):
    with tempfile.TemporaryDirectory() as scratch:
        return run_tool(sys.executable, tool, adult(), Path(scratch))


CASES = {
    **{f"earlier: {name}": partial(release, name, EARLIER) for name in (*COMPARED, VECTORS)},
    **{f"yardstick: {name}": partial(yardstick, tool) for name, tool in YARDSTICKS.items()},
    **{
        f"peer: {who}, {name}": partial(peer, name, tool)
        for name in COMPARED
        for who, tool in PEERS.items()
    },
    **{f"ours: {name}": partial(release, name) for name in (*TABLES, VECTORS)},
}


def own_row(name, done):
    ours, earlier = done[f"ours: {name}"], done.get(f"earlier: {name}")
    before = earlier and earlier["processor seconds"]
    return {
        "input": name,
        "rows": TABLES[name][1] if name in TABLES else N_VECTORS,
        **{key: ours[key] for key in ("verdict", "processor seconds", "peak MB")},
        "seconds in 0.3.0": before,
        "times as fast": before and before / ours["processor seconds"],
    }


def beside_peers(name, done):
    cases = {"`attrveil release`, with every check": done[f"ours: {name}"]}
    cases |= {who: done[f"peer: {who}, {name}"] for who in PEERS}
    for who, case in cases.items():
        was_stopped = who in PEERS and case["real or fake"] is None
        seconds = f"over {PEER_SECONDS}" if was_stopped else f"{case['processor seconds']:.0f}"
        yield {"table": name, "tool": who, "seconds": seconds, "real or fake": case["real or fake"]}


def tables(done):
    return {
        "release-time": [own_row(name, done) for name in (*TABLES, VECTORS)],
        "release-time-peers": [row for name in COMPARED for row in beside_peers(name, done)],
        "release-time-yardsticks": [
            {
                "300 trees on all of Adult": name,
                "processor seconds": done[f"yardstick: {name}"]["processor seconds"],
            }
            for name in YARDSTICKS
        ],
    }


if __name__ == "__main__":
    run_cases(__doc__, CASES, tables)
