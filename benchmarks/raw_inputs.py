"""Fits from images, text and sensor windows. Archives are unpacked to a temporary folder."""

import shutil
import tempfile
from functools import cache, partial
from pathlib import Path

import numpy as np
import pandas as pd
from journal import headline, run_cases
from real_data import CELEBA, CELEBA_LABELS, DATA

import attrveil
from attrveil.io.images import read_face_folder

FACES = {"keep": "Smiling", "hide": "Male"}
SCRATCH = tempfile.TemporaryDirectory()


@cache
def unpacked(name):
    shutil.unpack_archive(DATA / name / f"{name}.zip", SCRATCH.name)
    return Path(SCRATCH.name) / name


def celeba(**arguments):
    return headline(attrveil.fit(unpacked("celeba"), **FACES, **arguments))


def celeba_vectors():
    """The folder's faces and people, with the backbone's vectors computed beforehand."""
    faces = read_face_folder(unpacked("celeba"))
    names = [Path(each).name for each in faces.table[faces.image_column]]
    rows = pd.Index(pd.read_csv(CELEBA_LABELS).image).get_indexer(names)
    assert rows.min() >= 0
    source = {"features": np.load(CELEBA["features"])[rows], "group": faces.group}
    return headline(attrveil.fit(faces.table, **source, **FACES))


def lfw_folder():
    return headline(attrveil.fit(unpacked("lfw"), **FACES))


def lfw_table():
    labels = pd.read_csv(unpacked("lfw") / "lfwa_5attrs.csv")
    labels["person"] = labels.path.str.split("/").str[0]
    images = {"images": unpacked("lfw") / "lfw-deepfunneled", "image_column": "path"}
    return headline(attrveil.fit(labels, group="person", **images, **FACES))


def happydb():
    moments = DATA / "happydb" / "moments.csv.gz"
    return headline(attrveil.fit(moments, text="moment", keep="social", hide="parenthood"))


def motionsense(hide):
    labels = pd.read_csv(DATA / "motionsense" / "labels.csv")
    labels["split"] = np.where(labels.trial <= 9, "train", "test")
    windows = {"features": DATA / "motionsense" / "windows.npy", "split": "split"}
    return headline(attrveil.fit(labels, keep="activity", hide=hide, max_advantage=0.1, **windows))


CASES = {
    "happydb": happydb,
    "lfw table": lfw_table,
    "lfw folder": lfw_folder,
    "celeba vectors": celeba_vectors,
    "celeba backbone": celeba,
    "motionsense gender": partial(motionsense, "gender"),
    "motionsense subject": partial(motionsense, "subject"),
    "celeba pixels adversarial": partial(celeba, backbone="none", method="adversarial"),
    "celeba pixels code": partial(celeba, backbone="none"),
}

if __name__ == "__main__":
    run_cases(__doc__, CASES)
