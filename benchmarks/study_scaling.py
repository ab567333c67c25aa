"""A study on two workers against one. Run it on a quiet machine."""

import tempfile
import time
from pathlib import Path

from journal import run_cases
from real_data import CELEBA, CELEBA_LABELS

from attrveil import run_study

SPEC = f"""
protocols = ["paper"]
measure_fr = false
imposed_sr = [0, 0.1, 0.2, 0.3, 0.4, 0.5, 0.6, 0.7]
hiders = [{{method = "adversarial", lambdas = [0.3, 0.5, 0.7]}}]

[[datasets]]
data = '{CELEBA_LABELS.resolve()}'
features = '{CELEBA["features"].resolve()}'
group = "person"
split = "split"
keep = "Smiling"
hide = "Male"
"""


def timed(workers):
    with tempfile.TemporaryDirectory() as name:
        (spec := Path(name, "spec.toml")).write_text(SPEC)
        started = time.perf_counter()
        result = run_study(spec, Path(name, "out"), workers=workers, device="cpu")
    assert not result.failed, result.warnings
    return result, time.perf_counter() - started


def compare():
    (one, alone), (two, together) = timed(1), timed(2)
    assert one.rows == two.rows
    return {"row": {"trials": one.trials, "seconds on one worker": alone, "on two": together}}


if __name__ == "__main__":
    run_cases(__doc__, {"study": compare}, lambda done: {"study": [done["study"]["row"]]})
