"""Image files: from scikit-learn's handwritten digits, keep "is odd" and hide "is 5 or more"."""

import tempfile
from pathlib import Path

import pandas as pd
from PIL import Image
from sklearn.datasets import load_digits

import attrveil

digits = load_digits()
labels = pd.DataFrame({"odd": digits.target % 2 == 1, "high": digits.target >= 5})
labels["file"] = [f"{row}.png" for row in labels.index]

with tempfile.TemporaryDirectory() as folder:
    for name, pixels in zip(labels.file, digits.images, strict=True):
        Image.fromarray((pixels * 15).astype("uint8")).save(Path(folder) / name)
    source = {"images": folder, "image_column": "file"}
    # Leave out backbone and input_size to use a pretrained backbone, which suits photographs.
    pixels = {"backbone": "none", "input_size": 16}
    result = attrveil.fit(labels, keep="odd", hide="high", max_advantage=0.2, **source, **pixels)
    print(result)
    print(result.transform(labels[["file"]].head(), **source))
