"""Images embedded per second, beside a plain transformers loop, and peak memory at 10x the images.

    python benchmarks/embedding_throughput.py [--images 320] [--repeats 3] [--json]

Both sides use the default backbone on CelebA images, with the same input size, batch size and
threads. attrveil's time includes hashing the files and writing an empty cache. Not for Windows.
"""

import argparse
import json
import os
import resource
import statistics
import sys
import tempfile
import time
import zipfile
from concurrent.futures import ProcessPoolExecutor
from multiprocessing import get_context
from pathlib import Path

import numpy as np
import torch
from PIL import Image
from real_data import DATA
from transformers import AutoImageProcessor, AutoModel

from attrveil.inputs.backbone import BackboneOptions, choose_backbone, fetch
from attrveil.inputs.embedding import BATCH, embed
from attrveil.nn.device import resolve_device


def unpack(folder, count):
    with zipfile.ZipFile(DATA / "celeba" / "celeba.zip") as archive:
        names = sorted(name for name in archive.namelist() if name.endswith(".jpg"))
        if count > len(names):
            sys.exit(f"This needs {count:,} images, and there are {len(names):,}. Lower --images.")
        return [archive.extract(name, folder) for name in names[:count]]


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


def new_cache(scratch):
    os.environ["ATTRVEIL_CACHE"] = tempfile.mkdtemp(dir=scratch)


def throughput(backbone, paths, device, scratch, repeats):
    def ours(paths):
        return embed(backbone, paths, device, store=True).vectors

    # The cached run comes after the uncached one, whose cache it reads.
    runs = {"plain": plain_loop(backbone, device), "attrveil": ours, "attrveil_cached": ours}
    new_cache(scratch)
    for run in runs.values():
        run(paths[:BATCH])  # loading and warming up are not timed
    rates, vectors = {name: [] for name in runs}, {}
    for _ in range(repeats):  # in turns, so that a busy moment does not fall on one side
        new_cache(scratch)
        for name, run in runs.items():
            start = time.perf_counter()
            vectors[name] = run(paths)
            rates[name].append(len(paths) / (time.perf_counter() - start))
    cosines = torch.cosine_similarity(
        *(torch.from_numpy(vectors[n]) for n in ("plain", "attrveil"))
    )
    return {
        "images_per_second": {name: statistics.median(each) for name, each in rates.items()},
        "every_repeat": rates,
        "lowest_cosine_with_plain": cosines.min().item(),
    }


def peak_megabytes(backbone, paths, device, scratch):
    new_cache(scratch)
    embed(backbone, paths, device, store=True)
    unit = 1 if sys.platform == "darwin" else 1024
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * unit / 1e6


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--images", type=int, default=320)
    parser.add_argument("--repeats", type=int, default=3)
    parser.add_argument("--device", default="cpu")
    parser.add_argument("--json", action="store_true")
    args = parser.parse_args()
    backbone, device = choose_backbone("images", BackboneOptions()), resolve_device(args.device)
    with tempfile.TemporaryDirectory() as scratch:
        paths, peaks = unpack(Path(scratch), 10 * args.images), {}
        # Memory first: on Linux a child's peak starts from its parent's, which is still small here.
        for count in (args.images, len(paths)):
            with ProcessPoolExecutor(1, get_context("spawn")) as fresh:
                task = fresh.submit(peak_megabytes, backbone, paths[:count], device, scratch)
                peaks[count] = task.result()
        result = {
            "backbone": backbone.name,
            "input_size": backbone.input_size,
            "device": str(device),
            "threads": torch.get_num_threads(),
            **throughput(backbone, paths[: args.images], device, scratch, args.repeats),
            "peak_megabytes_by_images": peaks,
        }
    if args.json:
        print(json.dumps(result, indent=2))
        return
    for name, rate in result["images_per_second"].items():
        print(f"{name:16} {rate:10,.1f} images a second")
    for count, peak in peaks.items():
        print(f"{count:9,} images {peak:10,.0f} MB at the peak")
    print(f"Lowest cosine between the two sides' vectors: {result['lowest_cosine_with_plain']:.3f}")


if __name__ == "__main__":
    main()
