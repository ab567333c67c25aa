"""Time and peak memory of whole commands, start-up included. Run it on a quiet machine."""

import json
import os
import shutil
import subprocess
import sys
import tempfile
import time
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd
from journal import run_cases
from real_data import CELEBA, CELEBA_LABELS, DATA

from attrveil.io.opening import ADULT_PATH

ADULT = [ADULT_PATH, "--keep", "income", "--hide", "sex", "--split", "split"]
FACES = [CELEBA_LABELS, "--keep", "Smiling", "--hide", "Male"]
FACES += [each for name, value in CELEBA.items() for each in (f"--{name}", value)]
FIRST_RELEASE = "d848bbf"


def timed(*arguments, **environment):
    with tempfile.TemporaryDirectory() as folder:
        start = time.perf_counter()
        command = [sys.executable, "-m", "attrveil", *map(str, arguments)]
        process = subprocess.Popen(
            command, cwd=folder, stdout=subprocess.DEVNULL, env=os.environ | environment
        )
        _, status, usage = os.wait4(process.pid, 0)
        seconds = time.perf_counter() - start
    if os.waitstatus_to_exitcode(status) not in (0, 3):
        raise RuntimeError(f"{command} failed")
    return {
        "wall_seconds": seconds,
        "processor_seconds": usage.ru_utime + usage.ru_stime,
        "peak_megabytes": usage.ru_maxrss / 1024,
    }


def against_the_first_release():
    """The same fit of Adult by both versions, with their modules compiled beforehand."""
    figures = {}
    with tempfile.TemporaryDirectory() as folder:
        old, root = Path(folder), Path(__file__).resolve().parents[1]
        archive = ["git", "archive", "--output", old / "old.zip", FIRST_RELEASE, "src"]
        subprocess.run(archive, cwd=root, check=True)
        shutil.unpack_archive(old / "old.zip", old)
        for name, source in {"then": old / "src", "now": root / "src"}.items():
            subprocess.run([sys.executable, "-m", "compileall", "-q", source], check=True)
            cost = timed("fit", *ADULT, "--out", old / name, PYTHONPATH=str(source))
            result = json.loads((old / name / "result.json").read_text())
            figures[name] = cost | {"verdict": result["verdict"]}
            figures[name] |= {key: result["overall"][key] for key in ("utility", "target_accuracy")}
    return {**figures, "ratio": _ratio(figures["now"], figures["then"])}


def _ratio(first, second):
    return first["processor_seconds"] / second["processor_seconds"]


def diagnose_and_fit(source):
    timed("diagnose", *source)  # caches the auto-encoder
    diagnose, fit = timed("diagnose", *source), timed("fit", *source, "--out", "model")
    return {"diagnose": diagnose, "fit": fit, "ratio": _ratio(diagnose, fit)}


def scan():
    with tempfile.TemporaryDirectory() as folder:
        shutil.unpack_archive(DATA / "celeba" / "celeba.zip", folder)
        return timed("scan", Path(folder) / "celeba", "--json")


def scale():
    """Synthetic rows of 384 features, of which a few carry the two labels."""
    figures = {}
    for rows in (30_000, 300_000):
        rng = np.random.default_rng(0)
        y = rng.integers(2, size=rows)
        p = y ^ (rng.random(rows) < 0.4)
        x = rng.standard_normal((rows, 384), dtype=np.float32)
        x[:, :16] += 0.6 * y[:, None]
        x[:, 8:24] += 0.6 * p[:, None]
        with tempfile.TemporaryDirectory() as folder:
            labels, features = Path(folder) / "labels.csv", Path(folder) / "x.npy"
            pd.DataFrame({"y": y, "p": p}).to_csv(labels, index=False)
            np.save(features, x)
            del x
            pair = ["--keep", "y", "--hide", "p"]
            figures[rows] = timed("fit", labels, "--features", features, *pair, "--out", "model")
    return {**figures, "ratio": _ratio(figures[300_000], figures[30_000])}


CASES = {
    "first release": against_the_first_release,
    "demo": partial(timed, "demo"),
    "scan": scan,
    "adult": partial(diagnose_and_fit, ADULT),
    "celeba": partial(diagnose_and_fit, FACES),
    "scale": scale,
}

if __name__ == "__main__":
    run_cases(__doc__, CASES)
