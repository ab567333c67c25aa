"""On Adult: what `transform` costs, its false alarms, and the ONNX export where there is no torch.

    python benchmarks/deployment.py [start] [stream] [shift] [onnx] [--model DIR] [--json]

`onnx` installs onnxruntime with pip into a new virtual environment, and `stream` needs about 120
bytes of temporary disk space a row. Not for Windows.
"""

import argparse
import json
import os
import subprocess
import sys
import tempfile
import venv
import warnings
from dataclasses import replace
from importlib.metadata import version
from pathlib import Path

import numpy as np
import pandas as pd

import attrveil
from attrveil.core.dataset import Inputs
from attrveil.hiders.registry import HIDERS
from attrveil.io.opening import ADULT_PATH, adult

SINGLE_ROWS = 2_000
STARTS = 7
BATCH_SIZES, BATCHES = (1, 3, 10, 100, 1_000, 10_000), 200

RUN_GRAPH = """
import importlib.util, sys, time
import numpy as np, onnxruntime

graph, columns, out, single_rows = sys.argv[1:]
if importlib.util.find_spec("torch"):
    sys.exit("torch can be imported, so this environment is not a bare one.")
options = onnxruntime.SessionOptions()
options.intra_op_num_threads = 1
session = onnxruntime.InferenceSession(graph, options)
feeds = {k: v.astype(object) if v.dtype.kind == "U" else v for k, v in np.load(columns).items()}
singly, seconds = [], []
for row in range(int(single_rows)):
    one = {name: values[row : row + 1] for name, values in feeds.items()}
    start = time.process_time()
    singly.append(session.run(None, one)[0][0])
    seconds.append(time.process_time() - start)
np.savez(out, together=session.run(None, feeds)[0], singly=singly, seconds=seconds)
"""

# A child's peak starts at its parent's size, so a small parent stands between it and this process.
MEASURE = """
import resource, subprocess, sys

subprocess.run(sys.argv[1:], check=True, stdout=subprocess.DEVNULL)
used = resource.getrusage(resource.RUSAGE_CHILDREN)
print(used.ru_utime + used.ru_stime, used.ru_maxrss)
"""


def bare_python(folder):
    venv.create(folder, with_pip=True, symlinks=True)
    python = folder / "bin" / "python"
    install = ["-I", "-m", "pip", "install", "--quiet", "--disable-pip-version-check"]
    subprocess.run([python, *install, f"onnxruntime=={version('onnxruntime')}"], check=True)
    return python


def with_hider(model, method, table, fit_rows):
    """The same preprocessing before another hider. It needs no audit to be exported."""
    rows = table[table["split"] == "train"][:fit_rows]
    x = model.featuriser.apply(Inputs("table", rows))
    hider = HIDERS[method]().fit(x, rows["income"], private=rows["sex"])
    about = replace(model.about, method=method, outputs=list(hider.get_feature_names_out()))
    return replace(model, about=about, release=hider.release_)


def export_one(model, table, python, folder):
    graph, columns, out = folder / "model.onnx", folder / "columns.npz", folder / "out.npz"
    described = model.export_onnx(graph, overwrite=True)
    feeds = {}
    for port in described["inputs"]:
        column, is_text = table[port["name"]], port["type"] == "string"
        cells = column.astype(object).fillna("") if is_text else column
        feeds[port["name"]] = np.array(cells.tolist(), dtype=str if is_text else np.float64)
    np.savez(columns, **feeds)
    command = [python, "-I", "-c", RUN_GRAPH, graph, columns, out, str(SINGLE_ROWS)]
    subprocess.run(command, check=True, env=os.environ | {"ORT_DISABLE_TELEMETRY": "1"})
    ran, expected = np.load(out), model.transform(table)
    together = np.abs(ran["together"] - expected).max(1)
    singly = np.abs(ran["singly"] - expected[:SINGLE_ROWS]).max(1)
    return {
        "rows": len(together),
        "share_agreeing": float(np.mean(together <= 1e-4)),
        "share_agreeing_singly": float(np.mean(singly <= 1e-4)),
        "largest_difference": float(max(together.max(), singly.max())),
        "one_row_ms_median": float(np.median(ran["seconds"]) * 1e3),
        "one_row_ms_99th": float(np.quantile(ran["seconds"], 0.99) * 1e3),
        "file_mb": described["bytes"] / 1e6,
    }


def measure_onnx(saved, table, folder, options):
    model, python = attrveil.load(saved), bare_python(folder / "venv")
    models = {model.about.method: model}
    for method in sorted({"adversarial", "embedding", "linear"} - models.keys()):
        models[method] = with_hider(model, method, table, options.fit_rows)
    return [{"hider": name, **export_one(m, table, python, folder)} for name, m in models.items()]


def cost(*arguments):
    """The processor seconds and the peak megabytes of a Python process."""
    used = subprocess.check_output([sys.executable, "-c", MEASURE, sys.executable, *arguments])
    seconds, peak = map(float, used.split())
    return seconds, peak * (1 if sys.platform == "darwin" else 1024) / 1e6


def transform_cost(saved, table, rows, folder):
    """The whole command, from starting Python to a finished CSV file."""
    source, out = folder / "rows.csv", folder / "released.csv"
    header, *lines = table[:rows].to_csv(index=False).encode().splitlines(keepends=True)
    with source.open("wb") as file:
        file.write(header)
        for start in range(0, rows, len(lines)):
            file.writelines(lines[: rows - start])
    used = cost("-m", "attrveil", "transform", saved, source, "--out", out, "--overwrite")
    with out.open("rb") as file:
        if (written := sum(1 for _ in file) - 1) != rows:
            sys.exit(f"transform wrote {written:,} rows for {rows:,}.")
    return used


def measure_start(saved, table, folder, options):
    """Medians of runs that take turns."""
    runs = [
        (*transform_cost(saved, table, 100, folder), *cost("-c", "import pandas"))
        for _ in range(STARTS)
    ]
    seconds, peak, pandas, _ = np.median(runs, axis=0)
    return [
        {
            "rows": 100,
            "seconds": seconds,
            "import_pandas": pandas,
            "ratio": seconds / pandas,
            "peak_mb": peak,
        }
    ]


def measure_stream(saved, table, folder, options):
    costs = {rows: transform_cost(saved, table, rows, folder) for rows in options.rows}
    return [
        {"rows": rows, "rows_a_processor_second": rows / seconds, "peak_mb": peak}
        for rows, (seconds, peak) in costs.items()
    ]


def measure_shift(saved, table, folder, options):
    """The share of batches of test rows that raise a warning or an error."""
    model, rng = attrveil.load(saved), np.random.default_rng(0)
    new = table[table["split"] == "test"]
    changes = {
        "unchanged": new,
        "hours_a_month": new.assign(**{"hours-per-week": new["hours-per-week"] * 4.3}),
        "respelt": new.assign(occupation=new["occupation"].astype(str).str[:3]),
    }

    def alarm(rows):
        with warnings.catch_warnings(record=True, action="always") as caught:
            model.transform(rows, accept_shift=True)
        return len(caught) > len(model.about.warnings)

    def rate(rows, size, batches):
        return np.mean([alarm(rows.sample(size, random_state=rng)) for _ in range(batches)])

    return [
        {"rows": size}
        | {
            name: rate(rows, size, BATCHES if rows is new else BATCHES // 10)
            for name, rows in changes.items()
        }
        for size in BATCH_SIZES
    ]


PARTS = {
    "start": measure_start,
    "stream": measure_stream,
    "shift": measure_shift,
    "onnx": measure_onnx,
}


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("parts", nargs="*", help=f"of {', '.join(PARTS)}; default: all")
    parser.add_argument("--json", action="store_true")
    parser.add_argument("--model", type=Path, help="a code fitted on Adult; default: fit one")
    parser.add_argument("--rows", type=int, nargs="+", default=(500_000, 5_000_000))
    parser.add_argument("--fit-rows", type=int, default=10_000, help="for the vector hiders")
    options = parser.parse_args()
    table = adult()
    with tempfile.TemporaryDirectory() as temporary:
        folder = Path(temporary)
        saved = options.model or folder / "model"
        if options.model is None:
            attrveil.fit(ADULT_PATH, keep="income", hide="sex", split="split").model.save(saved)
        result = {
            name: PARTS[name](saved, table, folder, options) for name in options.parts or PARTS
        }
    if options.json:
        print(json.dumps(result))
        return
    for name, rows in result.items():
        print(f"{name}\n{pd.DataFrame(rows).to_string(index=False)}\n")


if __name__ == "__main__":
    main()
