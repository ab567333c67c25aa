"""A small table, a spec for it, and the results of an unbroken run in this process."""

import numpy as np
import pandas as pd
import pytest

from attrveil.study.runner import run_study

SPEC = """
protocols = ["paper"]
imposed_sr = [0, 0.64]
seeds = [0, 1]

[[datasets]]
data = "people.csv"
split = "split"
keep = "y"
hide = "p"

[[hiders]]
method = "adversarial"
lambdas = [0.3, 0.7]
"""


@pytest.fixture(scope="session")
def folder(tmp_path_factory):
    folder, rng = tmp_path_factory.mktemp("study"), np.random.default_rng(0)
    y, p, q = rng.integers(2, size=(3, 900))
    inputs = rng.normal(size=(900, 4)) + 2 * np.stack([y, p, q, y - p], axis=1)
    table = pd.DataFrame(inputs, columns=list("abcd")).assign(y=y, p=p, q=q)
    table["split"] = np.where(np.arange(900) < 600, "train", "test")
    table.to_csv(folder / "people.csv", index=False)
    (folder / "spec.toml").write_text(SPEC)
    return folder


@pytest.fixture
def spec_with(folder, tmp_path):
    """Write the spec with some of its text replaced, beside a copy of the table."""

    def write(*changes):
        text = SPEC
        for old, new in changes:
            assert old in text
            text = text.replace(old, new)
        if not (tmp_path / "people.csv").exists():
            (tmp_path / "people.csv").write_bytes((folder / "people.csv").read_bytes())
        (tmp_path / "spec.toml").write_text(text)
        return tmp_path / "spec.toml"

    return write


@pytest.fixture(scope="session")
def unbroken(folder):
    return run_study(folder / "spec.toml", folder / "unbroken", device="cpu")
