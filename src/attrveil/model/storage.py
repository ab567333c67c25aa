"""The saved model: manifest.json and tensors.safetensors. docs/formats.md describes both."""

import hashlib
import json
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import safetensors.numpy

from attrveil.core.errors import InputError
from attrveil.core.stage import State

MODEL_FORMAT = 3
MANIFEST, TENSORS = "manifest.json", "tensors.safetensors"


@dataclass(frozen=True)
class SavedModel:
    manifest: dict[str, Any]  # without its checksum
    tensors: bytes

    @property
    def checksum(self) -> str:
        manifest = json.dumps(self.manifest, sort_keys=True).encode()
        return hashlib.sha256(manifest + self.tensors).hexdigest()

    def states(self) -> dict[str, State]:
        tensors: dict[str, dict[str, np.ndarray]] = {name: {} for name in self.manifest["stages"]}
        for key, value in safetensors.numpy.load(self.tensors).items():
            name, _, within = key.partition("/")
            tensors[name][within] = value
        stages = self.manifest["stages"].items()
        return {name: State(s["kind"], s["config"], tensors[name]) for name, s in stages}

    def write_into(self, folder: Path) -> None:
        manifest = json.dumps({**self.manifest, "checksum": self.checksum}, indent=1)
        (folder / TENSORS).write_bytes(self.tensors)
        (folder / MANIFEST).write_text(manifest, encoding="utf-8")


def pack_model(about: dict[str, Any], states: dict[str, State]) -> SavedModel:
    tensors = {
        f"{name}/{key}": np.asarray(value, order="C")
        for name, state in states.items()
        for key, value in state.tensors.items()
    }
    stages = {name: {"kind": s.kind, "config": s.config} for name, s in states.items()}
    manifest = json.dumps({"format": MODEL_FORMAT, "about": about, "stages": stages})
    return SavedModel(json.loads(manifest), safetensors.numpy.save(tensors))  # as read back


def read_model(folder: Path) -> SavedModel:
    if not (folder / MANIFEST).is_file():
        raise InputError(f"{folder} has no {MANIFEST}. Name a folder that `attrveil fit` wrote.")
    damaged = InputError(
        f"The model in {folder} is truncated or has been altered. Copy it again, or refit it."
    )
    try:
        manifest = json.loads((folder / MANIFEST).read_bytes())
        newer = manifest["format"] > MODEL_FORMAT
        tensors = b"" if newer else (folder / TENSORS).read_bytes()
    except (FileNotFoundError, KeyError, TypeError, ValueError) as error:
        raise damaged from error
    if newer:
        raise InputError(
            f"The model in {folder} has format version {manifest['format']}, which is newer than "
            f"this attrveil reads ({MODEL_FORMAT}). Upgrade attrveil."
        )
    checksum = manifest.pop("checksum", None)
    saved = SavedModel(manifest, tensors)
    if saved.checksum != checksum:
        raise damaged
    return saved
