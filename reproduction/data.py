"""The data sets as arrays: CelebA, LFW, and made-up ones whose shared features are known."""

from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path

import numpy as np
import pandas as pd
import torch

from attrveil.core.dataset import Attribute
from attrveil.core.sampling import TEST_SHARE, child_rng, stratified_split
from attrveil.correlation.autoencoder import disentangle
from attrveil.correlation.feature_reliability import feature_reliability
from attrveil.inputs.backbone import BackboneOptions
from attrveil.inputs.kinds import featurise
from attrveil.inputs.source import load_labels
from attrveil.io.images import read_face_folder

CPU = torch.device("cpu")
ATTRIBUTES = ["Smiling", "Heavy_Makeup", "Male", "White", "Young"]  # of LFW
LFW_SIZE = 84  # of the backbone's sizes, the nearest to our 80-pixel crops


@dataclass(frozen=True, eq=False)
class Data:
    name: str
    x: np.ndarray  # standardised on the training rows
    labels: dict[str, Attribute]
    people: np.ndarray
    train: np.ndarray
    test: np.ndarray

    @cached_property
    def latent(self):
        return disentangle(self.x[self.train], seed=0, device=CPU).values

    def fr(self, keep, hide):
        kept, hidden = (self.labels[each].take(self.train) for each in (keep, hide))
        groups = self.people[self.train]
        return feature_reliability(self.latent, kept, hidden, groups=groups).fr

    def without_test_rows(self):
        """The training people, divided afresh, to make choices on."""
        strata = np.zeros(len(self.train), np.int64)
        part = stratified_split(
            strata, self.people[self.train], (1 - TEST_SHARE, TEST_SHARE), seed=0
        )
        return replace(self, train=self.train[part == 0], test=self.train[part == 1])


def celeba(folder: Path, embeddings: Path | None) -> Data:
    if embeddings is None:
        return _read("CelebA", folder, BackboneOptions())
    columns = {"features": embeddings / "embeddings.npy", "group": "person", "split": "split"}
    return _read("CelebA", embeddings / "labels.csv", BackboneOptions(), **columns)


def lfw(folder: Path) -> Data:
    columns = {"images": folder, "image_column": "image", "group": "person", "split": "split"}
    return _read("LFW", lfw_table(folder), BackboneOptions(input_size=LFW_SIZE), **columns)


def _read(name, source, backbone, **columns):
    data = load_labels(source, with_inputs=True, **columns)
    train, test = np.flatnonzero(~data.is_test), np.flatnonzero(data.is_test)
    x = featurise(data.inputs, train, backbone, CPU)[1]
    people = np.arange(len(x)) if data.groups is None else data.groups
    return Data(name, x, {each.name: each for each in data.expose}, people, train, test)


def planted(sharing: float, seed: int, rows: int = 6_000, width: int = 64) -> Data:
    """Two independent labels, each of which moves the inputs along one direction.

    `sharing` is the cosine between the two directions.
    """
    rng = child_rng(seed, "planted", sharing)
    codes = rng.integers(2, size=(2, rows))
    first, second = np.linalg.qr(rng.normal(size=(width, 2))).Q.T
    directions = np.stack([first, sharing * first + np.sqrt(1 - sharing**2) * second])
    x = rng.normal(size=(rows, width)) + (2 * codes.T - 1) @ directions
    x = (x / x.std(0)).astype(np.float32)
    labels = {
        name: Attribute(name, each, ("0", "1")) for name, each in zip("yp", codes, strict=True)
    }
    everyone = np.arange(rows)
    return Data(f"{sharing} {seed}", x, labels, everyone, *np.split(everyone, 2))


def lfw_table(folder: Path) -> pd.DataFrame:
    """From our two label files if the folder has them, and else from the published scores."""
    if (folder / "lfwa_5attrs.csv").exists():
        makeup = pd.read_csv(folder / "lfw_kumar_confident_binary.csv")[["path", "Heavy Makeup"]]
        table = pd.read_csv(folder / "lfwa_5attrs.csv").merge(makeup, validate="one_to_one")
        table["image"] = "lfw-deepfunneled/" + table["path"]
        table["person"] = table["path"].str.split("/").str[0]
    else:
        table = read_face_folder(folder).table.rename(columns={"Youth": "Young"})
    table = table.rename(columns={"Heavy Makeup": "Heavy_Makeup"})
    # One split for all pairs lets them share an auto-encoder. Men with makeup are the rarest cell.
    strata = (2 * table["Heavy_Makeup"] + table["Male"]).to_numpy(np.int64)
    part = stratified_split(
        strata, pd.factorize(table["person"])[0], (1 - TEST_SHARE, TEST_SHARE), seed=0
    )
    table["split"] = np.where(part == 1, "test", "train")
    return table[["image", "person", "split", *ATTRIBUTES]]
