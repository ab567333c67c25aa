"""Time and peak memory of whole commands."""

import tempfile
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd
from costs import cost
from journal import run_cases

from attrveil.io.opening import ADULT_PATH

ADULT = [ADULT_PATH, "--keep", "income", "--hide", "sex", "--split", "split"]


def timed(*arguments):
    with tempfile.TemporaryDirectory() as folder:
        return cost(folder, *arguments)


def wide_scan():
    rng = np.random.default_rng(0)
    values = rng.normal(size=(10_000, 1)) + rng.normal(size=(10_000, 1_000))
    with tempfile.TemporaryDirectory() as folder:
        pd.DataFrame(values.round(3)).add_prefix("c").to_parquet(Path(folder) / "wide.parquet")
        return cost(folder, "scan", "wide.parquet")


CASES = {
    "`diagnose` of Adult": partial(timed, "diagnose", *ADULT),
    "`fit` of Adult": partial(timed, "fit", *ADULT, "--out", "model"),
    "`scan` of 1,000 columns and 10,000 rows": wide_scan,
}


def tables(done):
    names = ("processor seconds", "peak MB")
    return {"speed": [{"command": n} | {k: each[k] for k in names} for n, each in done.items()]}


if __name__ == "__main__":
    run_cases(__doc__, CASES, tables)
