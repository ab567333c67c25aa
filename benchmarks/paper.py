"""The experiments of reproduction/, on our copies of CelebA and LFW."""

import os
import sys
from argparse import Namespace
from functools import cache, partial
from pathlib import Path

from journal import run_cases
from pages import ROOT
from real_data import DATA, unpacked

sys.path.append(str(ROOT / "reproduction"))
from reproduce import PARTS, Experiments

OUT = Path(os.environ.get("FIGURES_FOLDER", ROOT / "out")) / "paper"


@cache
def experiments():
    folders = {name: unpacked(name) for name in ("celeba", "lfw")}
    return Experiments(Namespace(**folders, celeba_embeddings=DATA / "celeba", out=OUT))


def part(name):
    return {"tables": experiments().tables(name)}


def tables(done):
    return {name: rows for each in done.values() for name, rows in each["tables"].items()}


if __name__ == "__main__":
    run_cases(__doc__, {name: partial(part, name) for name in PARTS}, tables)
