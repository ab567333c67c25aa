"""SR on all the CelebA labels, the time to scan them, and FR on the embeddings for two seeds."""

import argparse
import json
import subprocess
import sys
import tempfile
import time
import zipfile
from pathlib import Path

import numpy as np
from real_data import CELEBA, CELEBA_LABELS, CELEBA_PAIRS, DATA

from attrveil.api.scan import scan
from attrveil.core.records import jsonable
from attrveil.correlation.autoencoder import disentangle
from attrveil.correlation.feature_reliability import feature_reliability
from attrveil.inputs.backbone import BackboneOptions
from attrveil.inputs.kinds import featurise
from attrveil.inputs.source import load_labels
from attrveil.nn.device import resolve_device

# Against Male, from a separate implementation of Eq. 8.
REFERENCE_SR = {
    "Heavy_Makeup": 0.363286,
    "Attractive": 0.154440,
    "Smiling": 0.016999,
    "Blond_Hair": 0.009018,
}
SCAN = "import sys; from attrveil.api.scan import scan; scan(sys.argv[1])"


def scan_labels():
    with tempfile.TemporaryDirectory() as scratch:
        with zipfile.ZipFile(DATA / "celeba" / "celeba.zip") as archive:
            archive.extractall(scratch, [n for n in archive.namelist() if n.endswith(".txt")])
        folder = next(Path(scratch).rglob("list_attr_celeba.txt")).parent
        started = time.perf_counter()  # a new process, so that imports and reading count
        subprocess.run([sys.executable, "-c", SCAN, folder], check=True)
        seconds = time.perf_counter() - started
        result = scan(folder)
    sr = {frozenset((pair.a, pair.b)): pair.sr for pair in result.pairs}
    against_male = {name: sr[frozenset((name, "Male"))] for name in REFERENCE_SR}
    high = [pair for pair in result.pairs if pair.sr >= 0.6]
    return {
        "rows": result.rows,
        "pairs": len(result.pairs),
        "seconds": seconds,
        "sr_against_male": against_male,
        "largest_gap_to_reference": max(abs(against_male[n] - v) for n, v in REFERENCE_SR.items()),
        "sr_at_least_0.6": len(high),
        "of_which_association_below_0.1": sum(pair.association < 0.1 for pair in high),
        "sr_misleads": sum(pair.sr_misleads for pair in result.pairs),
    }


def fr_by_seed(device):
    dataset = load_labels(CELEBA_LABELS, with_inputs=True, **CELEBA)
    train = np.flatnonzero(~dataset.is_test)
    x = featurise(dataset.inputs, train, BackboneOptions(), device)[1][train]
    labels, groups = {each.name: each.take(train) for each in dataset.expose}, dataset.groups[train]
    latents = {seed: disentangle(x, seed=seed, device=device) for seed in (0, 1)}
    table = {
        f"{keep} x {hide}": [
            feature_reliability(z.values, labels[keep], labels[hide], groups=groups, seed=seed).fr
            for seed, z in latents.items()
        ]
        for keep, hide in CELEBA_PAIRS
    }
    return {
        "dependence": [latent.dependence for latent in latents.values()],
        "fr": table,
        "largest_gap_between_seeds": max(abs(a.value - b.value) for a, b in table.values()),
    }


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--json", action="store_true")
    parser.add_argument("--device", default="cpu")
    options = parser.parse_args()
    labels, features = scan_labels(), fr_by_seed(resolve_device(options.device))
    if options.json:
        print(json.dumps(jsonable({"scan": labels, **features})))
        return
    for name, value in labels.items():
        print(f"{name}: {value}")
    print(*features["dependence"], sep="\n")
    for pair, (first, second) in features["fr"].items():
        print(f"FR {pair:22} seed 0: {first:.2f}   seed 1: {second:.2f}")
    print(f"largest gap between seeds: {features['largest_gap_between_seeds']:.3f}")


if __name__ == "__main__":
    main()
