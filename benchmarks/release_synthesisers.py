"""Released tables beside two synthesisers, scored by SDMetrics and by Anonymeter.

release_utility.py runs it on a folder of three tables. It has an environment of its own, which
`make figures` builds, since Anonymeter needs NumPy 1.

The synthesisers get the same rows as attrveil releases, so none of them sees the hidden column.
"""

import contextlib
import io
import json
import sys
import warnings
from pathlib import Path

import numpy as np
import pandas as pd
from anonymeter.evaluators import InferenceEvaluator, LinkabilityEvaluator, SinglingOutEvaluator
from sdmetrics.reports import QualityReport
from sdv.metadata import Metadata
from sdv.single_table import GaussianCopulaSynthesizer
from synthpop import Synthpop

ATTACKS = 500


def described(table):
    kinds = {"i": "numerical", "f": "numerical"}
    columns = {n: {"sdtype": kinds.get(e.dtype.kind, "categorical")} for n, e in table.items()}
    return {"tables": {"rows": {"columns": columns}}}


def gaussian_copula(real):
    model = GaussianCopulaSynthesizer(Metadata.load_from_dict(described(real)))
    model.fit({"rows": real})
    return model.sample(len(real))["rows"]


def sequential_trees(real):
    pd.Series.iteritems = pd.Series.items  # py-synthpop was written for pandas 1
    kinds = {n: {"i": "int", "f": "float"}.get(e.dtype.kind, "category") for n, e in real.items()}
    model = Synthpop(seed=0)
    model.fit(real.astype(kinds), kinds)
    return model.generate(len(real)).astype(real.dtypes)


def fidelity(real, synthetic):
    report = QualityReport()
    report.generate({"rows": real}, {"rows": synthetic}, described(real), verbose=False)
    return dict(report.get_properties().to_numpy()) | {"Quality": report.get_score()}


def risks(real, synthetic, control):
    """With equally many real and control rows, so that Anonymeter need not correct for size."""
    names, n = list(real), min(ATTACKS, len(control))
    tables = {"ori": real[: len(control)], "syn": synthetic, "control": control, "n_attacks": n}
    singling = SinglingOutEvaluator(**tables, n_cols=4, max_attempts=20_000, seed=0).evaluate()
    linking = LinkabilityEvaluator(**tables, aux_cols=(names[::2], names[1::2]), n_neighbors=10)
    inferring = [
        InferenceEvaluator(**tables, aux_cols=[e for e in names if e != name], secret=name)
        for name in names
    ]
    inferred = [each.evaluate(n_jobs=1).results() for each in inferring]
    return {
        "singling out": singling.risk().value,
        "linkability": linking.evaluate(n_jobs=1).risk().value,
        "inference": np.mean([each.risk().value for each in inferred]),
        # That risk is cut off at 0, so luck adds up over the columns. This difference is not.
        "inference gap": np.mean([e.attack_rate.value - e.control_rate.value for e in inferred]),
    }


def compare(folder):
    real, control, ours = (pd.read_csv(folder / f"{e}.csv") for e in ("real", "unseen", "attrveil"))
    words = dict.fromkeys(real.select_dtypes(object), "?")
    real, control, ours = (each.fillna(words) for each in (real, control, ours))
    np.random.seed(0)  # noqa: NPY002, as the peers draw from the global generator
    tables = {
        "attrveil": ours,
        "Gaussian copula": gaussian_copula(real),
        "sequential trees": sequential_trees(real),
    }
    return {name: fidelity(real, e) | risks(real, e, control) for name, e in tables.items()}


if __name__ == "__main__":
    warnings.simplefilter("ignore")
    with contextlib.redirect_stdout(io.StringIO()):
        found = compare(Path(sys.argv[1]))
    print(json.dumps(pd.DataFrame(found).to_dict()))
