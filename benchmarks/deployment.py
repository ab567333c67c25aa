"""On Adult: the ONNX export where there is no torch, and the speed and memory of `transform`.

    python benchmarks/deployment.py [--model DIR] [--rows 500000 5000000] [--fit-rows N] [--json]

It installs onnxruntime with pip into a new virtual environment, and needs about 120 bytes of
temporary disk space a row. Not for Windows.
"""

import argparse
import json
import os
import subprocess
import sys
import tempfile
import time
import venv
from dataclasses import replace
from importlib.metadata import version
from pathlib import Path

import numpy as np

import attrveil
from attrveil.core.dataset import Inputs
from attrveil.data.bundled import ADULT_PATH, adult
from attrveil.hiders.registry import HIDERS

SINGLE_ROWS = 2_000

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
    start = time.perf_counter()
    singly.append(session.run(None, one)[0][0])
    seconds.append(time.perf_counter() - start)
np.savez(out, together=session.run(None, feeds)[0], singly=singly, seconds=seconds)
"""

# A child's peak starts at its parent's size, so a small parent stands between it and this process.
MEASURE_PEAK = """
import resource, subprocess, sys

subprocess.run(sys.argv[1:], check=True, stdout=subprocess.DEVNULL)
print(resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss)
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


def measure_export(model, table, python, folder):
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


def measure_transform(model_folder, table, rows, folder):
    """The whole command, from starting Python to a finished CSV file."""
    source, out = folder / "rows.csv", folder / "released.csv"
    header, *lines = table.to_csv(index=False).encode().splitlines(keepends=True)
    with source.open("wb") as file:
        file.write(header)
        for start in range(0, rows, len(lines)):
            file.writelines(lines[: rows - start])
    command = ["-m", "attrveil", "transform", model_folder, source, "--out", out, "--overwrite"]
    start = time.perf_counter()
    peak = subprocess.check_output([sys.executable, "-c", MEASURE_PEAK, sys.executable, *command])
    seconds = time.perf_counter() - start
    with out.open("rb") as file:
        if (written := sum(1 for _ in file) - 1) != rows:
            sys.exit(f"transform wrote {written:,} rows for {rows:,}.")
    peak_mb = int(peak) * (1 if sys.platform == "darwin" else 1024) / 1e6
    return {"rows": rows, "seconds": seconds, "rows_a_second": rows / seconds, "peak_mb": peak_mb}


def show(result):
    print(f"onnxruntime {result['onnxruntime']} on one thread, with no torch")
    for method, each in result["onnx"].items():
        print(
            f"{method:12} {each['share_agreeing']:.4%} of {each['rows']:,} rows agree (largest "
            f"difference {each['largest_difference']:.1e}); one row takes "
            f"{each['one_row_ms_median']:.2f} ms (99th percentile {each['one_row_ms_99th']:.2f})"
        )
    print(f"\nattrveil transform, CSV to CSV, on {result['cores']} cores")
    for each in result["transform"]:
        print(
            f"{each['rows']:>12,} rows: {each['rows_a_second']:,.0f} rows a second, "
            f"peak {each['peak_mb']:,.0f} MB"
        )
    print(f"peak memory ratio {result['peak_ratio']:.2f}")


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--json", action="store_true")
    parser.add_argument("--model", type=Path, help="a code fitted on Adult; default: fit one")
    parser.add_argument("--rows", type=int, nargs=2, default=(500_000, 5_000_000))
    parser.add_argument("--fit-rows", type=int, default=10_000, help="for the vector hiders")
    options = parser.parse_args()
    table = adult()
    with tempfile.TemporaryDirectory() as temporary:
        folder = Path(temporary)
        python, saved = bare_python(folder / "venv"), options.model or folder / "model"
        if options.model is None:
            attrveil.fit(ADULT_PATH, keep="income", hide="sex", split="split").model.save(saved)
        model = attrveil.load(saved)
        models = {model.about.method: model}
        for method in sorted(HIDERS.keys() - models.keys()):
            models[method] = with_hider(model, method, table, options.fit_rows)
        exports = {name: measure_export(m, table, python, folder) for name, m in models.items()}
        small, large = (measure_transform(saved, table, rows, folder) for rows in options.rows)
    result = {
        "onnxruntime": version("onnxruntime"),
        "onnx": exports,
        "cores": os.cpu_count(),
        "transform": [small, large],
        "peak_ratio": large["peak_mb"] / small["peak_mb"],
    }
    if options.json:
        print(json.dumps(result))
    else:
        show(result)


if __name__ == "__main__":
    main()
