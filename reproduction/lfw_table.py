"""One table of LFW's labels, with a person column and a split by person."""

from pathlib import Path

import numpy as np
import pandas as pd

from attrveil.core.sampling import TEST_SHARE, deal
from attrveil.io.images import read_face_folder

ATTRIBUTES = ["Smiling", "Heavy_Makeup", "Male", "White", "Young"]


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
    part = deal(strata, pd.factorize(table["person"])[0], (1 - TEST_SHARE, TEST_SHARE), seed=0)
    table["split"] = np.where(part == 1, "test", "train")
    return table[["image", "person", "split", *ATTRIBUTES]]
