"""Run the paper's experiments, then draw its figures and judge its claims. Run again to resume."""

# ruff: noqa: T201
import argparse
import itertools
import os
import re
import time
from functools import cached_property
from pathlib import Path

import claims
import data
import figures
import pairs
import pandas as pd
import torch
import trials
from evidence import MEASURES, PAIR, fixed_baselines, foreseen, mean_correlation, unsigned
from foresight import label_trials
from scipy.stats import pearsonr
from threadpoolctl import threadpool_limits
from trials import Case, with_measures

from attrveil import Estimate, run_study
from attrveil.correlation.feature_reliability import fr_matrix

HERE = Path(__file__).parent
SEEDS = (0, 1, 2)
IMPOSED = (0.25, 0.51, 0.64, 1)
EQUAL_SAMPLE, NATURAL_SAMPLE = 4 * pairs.CELL, 3_000
TRAININGS = {
    "undamped": {"damped": False, "adversary_steps": 1},
    "undamped, 8 outputs, 5 steps": {"damped": False, "adversary_steps": 5, "dim": 8},
    "32 outputs": {},
    "8 outputs": {"dim": 8},
    "4 outputs": {"dim": 4},  # it has the lowest mean T in the part `tuning`
}


class Experiments:
    """Each part yields (name, header, rows). Finished trials are kept under `--out`."""

    def __init__(self, options):
        self.options, self.folder, self._fr = options, options.out / "trials", {}

    @cached_property
    def celeba(self):
        return data.celeba(self.options.celeba, self.options.celeba_embeddings)

    @cached_property
    def lfw(self):
        return data.lfw(self.options.lfw)

    @cached_property
    def chosen(self):
        return pairs.choose(pairs.eligible(self.celeba))

    def run(self, cases, training="4 outputs", lambdas=trials.LAMBDAS):
        table = with_measures(trials.run(cases, self.folder, lambdas, **TRAININGS[training]))
        for each in cases:
            if (pair := (each.data.name, each.keep, each.hide)) not in self._fr:
                self._fr[pair] = each.data.fr(each.keep, each.hide).value
        return table.assign(fr=[self._fr[each] for each in table[PAIR].itertuples(index=False)])

    def wide(self, imposed=(0,), seeds=SEEDS, size=EQUAL_SAMPLE):
        axes = itertools.product(seeds, imposed, self.chosen[0])
        return [Case(self.celeba, *pair, sr, seed, size) for seed, sr, pair in axes]

    def papers(self, faces, imposed=(0,), seeds=SEEDS):
        axes = itertools.product(seeds, imposed, pairs.PAPERS[faces.name])
        return [Case(faces, *pair, sr, seed, len(faces.train)) for seed, sr, pair in axes]

    def tuning(self):
        faces, rows = self.celeba.without_test_rows(), []
        for name, training in TRAININGS.items():
            tables = [
                trials.run(
                    [Case(faces, *p, 0, 0, n) for p in self.chosen[1]], self.folder, **training
                )
                for n in (EQUAL_SAMPLE, 10_000)
            ]
            rows.append((name, *with_measures(pd.concat(tables))[MEASURES].mean()))
        yield "paper-tuning", ["training", *MEASURES], rows

    def claims(self):
        both, by_training = (self.celeba, self.lfw), {}
        for name in ("32 outputs", "4 outputs"):
            papers = pd.concat(self.run(self.papers(each), name) for each in both)
            by_training[name] = papers, self.run(self.wide(), name)
        grids = self.sr_grids()
        signed = grids["12 pairs"], grids["80 pairs"]
        rows = [
            *((1, *row) for row in claims.fr_values(both)),
            *((2 if "M_u" in row[0] else 3, *row) for row in claims.fr_claims(by_training)),
            *((4, *row) for row in claims.lambda_claims(by_training)),
            *((5, *row) for row in claims.sr_claims(list(map(unsigned, signed)))),
            *((6, *row) for row in claims.rule_claims(list(map(unsigned, signed)))),
        ]
        header = ["claim", "quantity", "the paper says"]
        header += ["ours, on the paper's pairs", "ours, on 80 pairs"]
        yield "paper-claims", header, [(*row, "")[: len(header)] for row in rows]
        yield (
            "paper-checks",
            ["quantity", "the paper says", *grids],
            [
                (claim, said, *(each.split(": ")[-1] for each in cells))
                for judge in (claims.sr_claims, claims.rule_claims)
                for claim, said, *cells in judge(grids.values())
            ],
        )
        yield (
            "paper-sets",
            ["r of FR, 4 outputs", *MEASURES],
            [
                (name, *(mean_correlation(table, each).value for each in MEASURES))
                for name, table in by_training["4 outputs"][0].groupby("dataset")
            ],
        )
        self.save(figures.fr_matrices({each.name: _matrix(each) for each in both}), "fr-matrix")
        papers, wide = by_training["4 outputs"]
        shown = dict(list(papers.groupby("dataset"))[::-1])
        shown |= {"CelebA, 80 pairs": wide, "Planted": self.planted_trials}
        self.save(figures.by_fr(shown), "fr-effect")
        self.save(figures.by_sr({n: e.query("seed == 0") for n, e in grids.items()}), "sr-effect")

    def sr_grids(self):
        wide = self.run(self.wide((0, *IMPOSED), SEEDS[:1]))
        named = [  # the paper singles out two pairs, whose intervals need more seeds
            each
            for each in self.papers(self.celeba, IMPOSED, SEEDS[1:])
            if each.keep in ("Heavy_Makeup", "Attractive") and each.hide == "Male"
        ]
        cases = [*self.papers(self.celeba), *self.papers(self.celeba, IMPOSED, SEEDS[:1]), *named]
        papers = self.run(cases)
        return {
            "12 pairs": papers,
            "12 pairs, fixed baselines": fixed_baselines(papers),
            "80 pairs": wide,
            "80 pairs, fixed baselines": fixed_baselines(wide),
        }

    def lambdas(self):
        rows = []
        for pairs_name, name, cases in (
            ("80", "undamped", self.wide(seeds=SEEDS[:1])),
            *(("80", each, self.wide()) for each in ("32 outputs", "4 outputs")),
            *(("12", each, self.papers(self.celeba)) for each in ("32 outputs", "4 outputs")),
        ):
            means = self.run(cases, name).groupby("setting")[["M_u", "M_p"]].mean().T.to_numpy()
            rows.append((pairs_name, name, *map(_listed, means)))
        wide = unsigned(self.sr_grids()["80 pairs"].query("0 < imposed_sr < 1"))
        for sr, table in wide.groupby("imposed_sr"):
            means = table.groupby("setting")[["M_u", "M_p"]].mean().T.to_numpy()
            rows.append((f"80, SR {sr}", "4 outputs", *map(_listed, means)))
        measures = (f"{name} at lambda 0.3, 0.5, 0.7" for name in ("M_u", "M_p"))
        yield "paper-lambdas", ["pairs", "training", *measures], rows

    @cached_property
    def planted_trials(self):
        sets = {data.planted(n / 10, seed): n / 10 for n in range(10) for seed in SEEDS}
        table = self.run([Case(each, "y", "p", 0, 0, len(each.train)) for each in sets])
        return table.assign(sharing=table["dataset"].map({d.name: s for d, s in sets.items()}))

    def planted(self):
        means = self.planted_trials.groupby("dataset")[["sharing", "fr", *MEASURES]].mean()
        names = ["sharing", *MEASURES]
        found = (pearsonr(means["fr"], means[each]) for each in names)  # the sets are independent
        cells = (f"{Estimate(e.statistic, *e.confidence_interval()):+.2f}" for e in found)
        yield "paper-planted", [f"r of FR and {each}" for each in names], [tuple(cells)]

    def foresight(self):
        cases = self.wide((None,), SEEDS[:1], NATURAL_SAMPLE)
        ours = pd.concat([trials.stored(self.folder, [c], "label", label_trials) for c in cases])
        table = self.run(cases, lambdas=(0.7,)).merge(ours, on=PAIR)
        table["advantage"] = 2 * table["attacker"] - 1
        outcomes, rows = ["M_u", "advantage", "label_utility"], []
        for predictors in (
            *([], ["sr"], ["fr"], ["sr", "fr"]),
            *(["association"], ["association", "fr"], ["forecast"]),
        ):
            cells = (_foresight(table, predictors, each) for each in outcomes)
            rows.append(
                (
                    re.sub(
                        r"\b.r\b", lambda m: m[0].upper(), " and ".join(predictors) or "nothing"
                    ),
                    *cells,
                )
            )
        header = [
            "predicted from",
            "paper's method: utility",
            "paper's method: advantage",
            "our default method: utility",
        ]
        yield "paper-foresight", header, rows

    def strict(self):
        columns = {"beyond_target_utility": "M_u", "beyond_target_leakage": "M_p"}
        columns |= {"advantage": "overall advantage"}
        yield "paper-strict", *self.study("strict", ["keep", "protocol"], columns)

    def pixels(self):
        columns = {"beyond_target_utility": "M_u", "beyond_target_leakage": "M_p"}
        yield "paper-pixels", *self.study("pixels", ["setting"], columns)

    def study(self, name, place, columns):
        folder, ready = self.options.celeba.resolve(), self.options.celeba_embeddings
        os.environ["CELEBA_FOLDER"] = str(folder)
        os.environ["CELEBA"] = str(ready.resolve() / "labels.csv" if ready else folder)
        os.environ["CELEBA_FEATURES"] = str(ready.resolve() / "embeddings.npy") if ready else ""
        result = run_study(HERE / f"{name}.toml", self.options.out / name, device="cpu")
        if result.failed:
            raise SystemExit(result.failures[0].error)
        rows = [
            (
                *(str(row[n]) for n in place),
                row["own_adversary_accuracy"],
                *_estimates(row, columns),
            )
            for row in result.rows
        ]
        return [
            *(n.replace("setting", "lambda") for n in place),
            "own adversary",
            *columns.values(),
        ], rows

    def tables(self, part):
        """The part's tables by name, each a list of rows."""
        self.options.out.mkdir(parents=True, exist_ok=True)
        return {
            name: [dict(zip(header, row, strict=True)) for row in rows]
            for name, header, rows in getattr(self, part)()
        }

    def save(self, figure, name):
        figure.savefig(self.options.out / f"reproduction-{name}.png", dpi=80)


PARTS = ("tuning", "claims", "lambdas", "planted", "foresight", "strict", "pixels")


def _listed(values):
    return ", ".join(f"{each:.2f}" for each in values)


def _matrix(faces):
    names = list(dict.fromkeys(pair[n] for n in (0, 1) for pair in pairs.PAPERS[faces.name]))
    labels = [faces.labels[each].take(faces.train) for each in names]
    return pd.DataFrame(fr_matrix(faces.latent, labels), names, names)


def _foresight(table, predictors, outcome):
    errors = foreseen(table, predictors, outcome) - table[outcome]
    explained = 1 - errors.pow(2).mean() / table[outcome].var(ddof=0)
    return f"{errors.abs().mean():.3f} (R²={explained:.2f})"


def _estimates(row, columns):
    for name in columns:
        ends = [row[name + end] for end in ("", "_low", "_high")]
        yield "undefined" if None in ends else f"{Estimate(*ends):.2f}"


def markdown(title, header, rows):
    lines = [
        "|".join(f"{cell:.2f}" if isinstance(cell, float) else str(cell) for cell in line)
        for line in (header, ["---"] * len(header), *rows)
    ]
    return "\n".join([f"## {title}\n", *lines, "\n"])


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
    parser.add_argument("--only", nargs="+", choices=PARTS, default=PARTS, help="the parts to run")
    return parser.parse_args()


def main():
    options = arguments()
    torch.set_num_threads(1)  # sums are rounded differently on more, and training magnifies that
    threadpool_limits(1)
    options.out.mkdir(parents=True, exist_ok=True)
    experiments = Experiments(options)
    for name in options.only:
        started = time.process_time()
        text = "".join(markdown(*each) for each in getattr(experiments, name)())
        (options.out / f"{name}.md").write_text(text, encoding="utf-8")
        print(f"{text}{name}: {time.process_time() - started:.0f} processor-seconds\n", flush=True)


if __name__ == "__main__":
    main()
