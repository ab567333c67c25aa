"""Images embedded per second, beside a plain transformers loop.

Both sides use the default backbone on CelebA images, with the same input size, batch size and
threads. attrveil's time includes hashing the files and writing an empty cache.
"""

import os
import statistics
import tempfile
import time

import numpy as np
import torch
from journal import run_cases
from PIL import Image
from real_data import unpacked
from transformers import AutoImageProcessor, AutoModel

from attrveil.inputs.backbone import BackboneOptions, choose_backbone, fetch
from attrveil.inputs.embedding import BATCH, embed
from attrveil.nn.device import resolve_device

IMAGES, REPEATS = 192, 3


def plain_loop(backbone, device):
    folder, size = fetch(backbone.name, backbone.revision), backbone.input_size
    processor = AutoImageProcessor.from_pretrained(
        folder, size={"shortest_edge": size}, crop_size={"height": size, "width": size}
    )
    model = AutoModel.from_pretrained(folder).to(device).eval()

    @torch.inference_mode()
    def run(paths):
        vectors = []
        for start in range(0, len(paths), BATCH):
            images = [Image.open(path).convert("RGB") for path in paths[start : start + BATCH]]
            batch = processor(images, return_tensors="pt").to(device)
            vectors.append(model(**batch).last_hidden_state[:, 1:].mean(dim=1).cpu().numpy())
        return np.concatenate(vectors)

    return run


def throughput():
    backbone, device = choose_backbone("images", BackboneOptions()), resolve_device("auto")
    paths = sorted(map(str, unpacked("celeba").rglob("*.jpg")))[:IMAGES]

    def ours(paths):
        return embed(backbone, paths, device, store=True).vectors

    # The cached run comes after the uncached one, whose cache it reads.
    runs = {"a plain loop": plain_loop(backbone, device), "attrveil": ours, "from its cache": ours}
    rates = {name: [] for name in runs}
    for _ in range(1 + REPEATS):  # in turns, so that a busy moment does not fall on one side
        with tempfile.TemporaryDirectory() as os.environ["ATTRVEIL_CACHE"]:
            for name, run in runs.items():
                start = time.perf_counter()
                run(paths)
                rates[name].append(len(paths) / (time.perf_counter() - start))
    medians = {name: statistics.median(each[1:]) for name, each in rates.items()}  # once warm
    return {"row": {"device": device.type, **medians}}


if __name__ == "__main__":
    run_cases(__doc__, {"images": throughput}, lambda done: {"images": [done["images"]["row"]]})
