"""The saved model: manifest.json and tensors.safetensors. docs/formats.md describes both."""

import hashlib
import json
from pathlib import Path
from typing import Any

import numpy as np
import safetensors.numpy

from attrveil.core.errors import InputError
from attrveil.core.stage import State

MODEL_FORMAT = 1
MANIFEST, TENSORS = "manifest.json", "tensors.safetensors"


def write_model(folder: Path, about: dict[str, Any], states: dict[str, State]) -> None:
    tensors = safetensors.numpy.save(
        {
            f"{name}/{key}": np.asarray(value, order="C")
            for name, state in states.items()
            for key, value in state.tensors.items()
        }
    )
    manifest = {
        "format": MODEL_FORMAT,
        "about": about,
        "stages": {name: {"kind": s.kind, "config": s.config} for name, s in states.items()},
    }
    manifest = json.loads(json.dumps(manifest))  # as it will be read back
    manifest["checksum"] = _checksum(manifest, tensors)
    (folder / TENSORS).write_bytes(tensors)
    (folder / MANIFEST).write_text(json.dumps(manifest, indent=1), encoding="utf-8")


def read_model(folder: Path) -> tuple[dict[str, Any], dict[str, State]]:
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
    if manifest.pop("checksum", None) != _checksum(manifest, tensors):
        raise damaged
    states = {name: State(s["kind"], s["config"]) for name, s in manifest["stages"].items()}
    for key, value in safetensors.numpy.load(tensors).items():
        name, _, within = key.partition("/")
        states[name].tensors[within] = value
    return manifest["about"], states


def _checksum(manifest: dict[str, Any], tensors: bytes) -> str:
    return hashlib.sha256(json.dumps(manifest, sort_keys=True).encode() + tensors).hexdigest()
