"""Two workers against one on real trials, and what scheduling and storing a trial costs."""

import argparse
import json
import tempfile
import time
from contextlib import contextmanager
from pathlib import Path

from real_data import CELEBA, CELEBA_LABELS

from attrveil import run_study
from attrveil.core.runtime import listening
from attrveil.study import runner
from attrveil.study.store import Outcome

REAL = """
protocols = ["paper"]
measure_fr = false
imposed_sr = {srs}
hiders = [{{method = "adversarial", lambdas = [0.3, 0.5, 0.7]}}]

[[datasets]]
data = '{labels}'
features = '{features}'
group = "person"
split = "split"
keep = "Smiling"
hide = "Male"
"""
TRIVIAL = """
seeds = {seeds}
hiders = [{{method = "linear"}}]
datasets = [{{data = "adult", keep = "income", hide = "sex"}}]
"""


def timed(spec, folder, workers):
    """The result, and the seconds of the whole run and of the part in which trials run."""
    seconds = {}

    @contextmanager
    def listener(label, total):
        started, cpu = time.perf_counter(), time.process_time()
        yield lambda steps: None
        if label.startswith("Running"):
            seconds["trials"] = time.perf_counter() - started
            seconds["coordinator_cpu"] = time.process_time() - cpu

    folder.mkdir()
    (folder / "spec.toml").write_text(spec)
    started = time.perf_counter()
    with listening(listener):
        result = run_study(folder / "spec.toml", folder / "out", workers=workers, device="cpu")
    if result.failed:
        raise SystemExit(result.warnings[0])
    return result, {**seconds, "whole": time.perf_counter() - started}


def real_trials(folder, jobs):
    srs = [round(0.64 * number / jobs, 4) for number in range(jobs)]
    spec = REAL.format(
        srs=srs, labels=CELEBA_LABELS.resolve(), features=CELEBA["features"].resolve()
    )
    (one, alone), (two, together) = (timed(spec, folder / str(n), n) for n in (1, 2))
    return one, {
        "trials": one.trials,
        "one_worker_s": alone,
        "two_workers_s": together,
        "speed_up": alone["trials"] / together["trials"],
        "speed_up_with_start": alone["whole"] / together["whole"],
        "same_table": one.rows == two.rows,
        "job_s": alone["trials"] / jobs,
    }


def trivial_trials(folder, count, row):
    """The whole runner, one trial a job, with a trial function that returns `row` at once."""
    outcome = Outcome({name: value for name, value in row.items() if name != "key"})
    runner.run_job = lambda job, labels, inputs: [outcome]
    _, seconds = timed(TRIVIAL.format(seeds=list(range(count))), folder / "trivial", 2)
    return {
        "trials": count,
        "ms_per_trial": 1000 * seconds["trials"] / count,
        "coordinator_cpu_ms_per_trial": 1000 * seconds["coordinator_cpu"] / count,
    }


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--json", action="store_true")
    parser.add_argument("--jobs", type=int, default=10, help="real jobs, of three trials each")
    parser.add_argument("--trivial", type=int, default=10_000)
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as name:
        result, real = real_trials(Path(name), options.jobs)
        trivial = trivial_trials(Path(name), options.trivial, result.rows[0])
    # A real job stores three trials. Charging it three trivial jobs errs on the low side.
    busy = int(1000 * real["job_s"] / (3 * trivial["ms_per_trial"]))
    if options.json:
        print(json.dumps({"real": real, "trivial": trivial, "workers_kept_busy": busy}))
        return
    print(
        f"{real['trials']} real trials: {real['one_worker_s']['trials']:.1f} s on one worker, "
        f"{real['two_workers_s']['trials']:.1f} s on two: {real['speed_up']:.2f} times as fast "
        f"({real['speed_up_with_start']:.2f} with starting up). Same table: {real['same_table']}\n"
        f"{trivial['trials']:,} trivial trials: {trivial['ms_per_trial']:.2f} ms each\n"
        f"With jobs of {real['job_s']:.1f} s, one study can keep about {busy} workers busy"
    )


if __name__ == "__main__":
    main()
