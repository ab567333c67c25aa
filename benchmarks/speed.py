"""Wall time and peak memory of whole commands, start-up included. Run it on a quiet machine."""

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

from attrveil.data.bundled import ADULT_PATH

ADULT = [ADULT_PATH, "--keep", "income", "--hide", "sex", "--split", "split"]
FACES = [CELEBA_LABELS, "--keep", "Smiling", "--hide", "Male"]
FACES += [each for name, value in CELEBA.items() for each in (f"--{name}", value)]


def timed(*arguments):
    with tempfile.TemporaryDirectory() as folder:
        start = time.perf_counter()
        command = [sys.executable, "-m", "attrveil", *map(str, arguments)]
        process = subprocess.Popen(command, cwd=folder, stdout=subprocess.DEVNULL)
        _, status, usage = os.wait4(process.pid, 0)
        seconds = time.perf_counter() - start
    if os.waitstatus_to_exitcode(status) not in (0, 3):
        raise RuntimeError(f"{command} failed")
    return {"wall_seconds": seconds, "peak_megabytes": usage.ru_maxrss / 1024}


def diagnose_and_fit(source):
    timed("diagnose", *source)  # caches the auto-encoder
    diagnose, fit = timed("diagnose", *source), timed("fit", *source, "--out", "model")
    return {
        "diagnose": diagnose,
        "fit": fit,
        "ratio": diagnose["wall_seconds"] / fit["wall_seconds"],
    }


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
    return {**figures, "ratio": figures[300_000]["wall_seconds"] / figures[30_000]["wall_seconds"]}


CASES = {
    "demo": partial(timed, "demo"),
    "scan": scan,
    "adult": partial(diagnose_and_fit, ADULT),
    "celeba": partial(diagnose_and_fit, FACES),
    "scale": scale,
}

if __name__ == "__main__":
    run_cases(__doc__, CASES)
