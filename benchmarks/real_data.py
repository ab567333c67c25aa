"""Where the benchmarks find the real data."""

import os
from pathlib import Path

DATA = Path(os.environ.get("ATTRVEIL_DATA", Path(__file__).parents[2] / "shared" / "data"))

CELEBA_TARGETS = ("Smiling", "Wavy_Hair", "Blond_Hair", "Heavy_Makeup", "Eyeglasses", "Attractive")
CELEBA_PAIRS = [(keep, hide) for hide in ("Male", "Young") for keep in CELEBA_TARGETS]
CELEBA_LABELS = DATA / "celeba" / "labels.csv"
CELEBA = {"features": DATA / "celeba" / "embeddings.npy", "group": "person", "split": "split"}
