"""Run the paper's experiments, then draw its figures and judge its claims. Run again to resume."""

# ruff: noqa: T201
import argparse
import os
import time
from pathlib import Path

from claims import claim_tables
from figures import draw_figures
from lfw_table import lfw_table
from matrices import measure_fr
from tables import pair_table, pixel_table, strict_table

from attrveil import run_study
from attrveil.data.sink import write_rows

HERE = Path(__file__).parent


def arguments():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--celeba", type=Path, required=True, help="the CelebA folder")
    parser.add_argument("--lfw", type=Path, required=True, help="the LFW folder")
    parser.add_argument("--out", type=Path, required=True, help="a folder for all that is written")
    parser.add_argument(
        "--celeba-embeddings",
        type=Path,
        help="a folder with labels.csv and embeddings.npy, to use in place of embedding CelebA",
    )
    parser.add_argument("--workers", type=int)
    parser.add_argument("--scheduler")
    parser.add_argument("--device", default="auto")
    return parser.parse_args()


def set_paths(options):
    """Give the specs their variables."""
    table, ready = options.out / "lfw.csv", options.celeba_embeddings
    write_rows(table, [lfw_table(options.lfw)], overwrite=True)
    paths = {
        "CELEBA_FOLDER": options.celeba,
        "CELEBA": ready / "labels.csv" if ready else options.celeba,
        "CELEBA_FEATURES": ready and ready / "embeddings.npy",
        "LFW_TABLE": table,
        "LFW_IMAGES": options.lfw,
    }
    os.environ.update({name: str(path.resolve()) if path else "" for name, path in paths.items()})


def run(name, options):
    print(f"Running {name}.toml ...", flush=True)
    started = time.monotonic()
    result = run_study(
        HERE / f"{name}.toml",
        options.out / name,
        workers=options.workers,
        scheduler=options.scheduler,
        device=options.device,
    )
    print(
        f"{result.trials} trials, {result.reused} reused: {result.cpu_seconds:.0f} s of CPU in "
        f"trials, {time.monotonic() - started:.0f} s on the clock in this run"
    )
    if result.failed:
        raise SystemExit(result.warnings[0])
    return result.table()


def main():
    options = arguments()
    set_paths(options)
    grid, pixels, strict = (run(name, options) for name in ("grid", "pixels", "strict"))
    fr = measure_fr(HERE / "grid.toml")
    draw_figures(grid, fr, options.out)
    tables = {
        **claim_tables(grid, fr),
        "Each pair at SR 0": pair_table(grid),
        "From pixels": pixel_table(pixels, grid),
        "The strict audit": strict_table(strict, grid),
    }
    text = "\n\n".join(f"## {title}\n\n{table}" for title, table in tables.items())
    (options.out / "tables.md").write_text(text + "\n", encoding="utf-8")
    print(f"Wrote tables.md and three figures in {options.out}")


if __name__ == "__main__":
    main()
