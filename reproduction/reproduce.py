"""Run the paper's experiments, then draw its figures and judge its claims. Run again to resume."""

# ruff: noqa: T201
import argparse
import os
from pathlib import Path

from claims import fr_claim_tables, sr_claim_tables
from evidence import by_training
from figures import by_fr, by_sr, fr_matrices
from lfw_table import lfw_table
from matrices import measure_fr
from tables import pair_table, pixel_table, strict_table, tuning_table
from tuning import run_tuning

from attrveil import run_study
from attrveil.io.sink import write_rows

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
    parser.add_argument("--only", nargs="+", choices=PARTS, default=PARTS, help="the specs to run")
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
    result = run_study(
        HERE / f"{name}.toml",
        options.out / name,
        workers=options.workers,
        scheduler=options.scheduler,
        device=options.device,
    )
    print(f"{result.trials} trials, {result.reused} reused: {result.cpu_seconds:.0f} CPU-seconds")
    if result.failed:
        raise SystemExit(result.warnings[0])
    return result.table()


def tuning(options):
    return {"Choosing the training": tuning_table(run_tuning(HERE / "tuning.toml"))}


def strong(options):
    trials, fr = run("strong", options), measure_fr(HERE / "strong.toml")
    save(fr_matrices(fr), "fr-matrix", options)
    save(by_fr(trials), "fr-effect", options)
    trainings = by_training(trials)
    pairs = {f"Each pair, {name}": pair_table(trials) for name, trials in trainings.items()}
    return fr_claim_tables(trainings, fr) | pairs


def strict(options):
    trials = by_training(run("strong", options))["strong training"]
    return {"The strict audit": strict_table(run("strict", options), trials)}


def grid(options):
    trials = run("grid", options)
    save(by_sr(trials), "sr-effect", options)
    return sr_claim_tables(trials)


def pixels(options):
    return {"From pixels": pixel_table(run("pixels", options), run("grid", options))}


PARTS = {each.__name__: each for each in (tuning, strong, strict, grid, pixels)}


def save(figure, name, options):
    figure.savefig(options.out / f"reproduction-{name}.png", dpi=80)


def main():
    options, text = arguments(), ""
    set_paths(options)
    for name in options.only:
        for title, table in PARTS[name](options).items():
            text += f"## {name}.toml: {title}\n\n{table}\n\n"
    (options.out / "tables.md").write_text(text, encoding="utf-8")
    print(f"Wrote tables.md and the figures in {options.out}")


if __name__ == "__main__":
    main()
