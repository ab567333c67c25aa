"""What is needed to repeat a run. Files are named without their folders."""

import hashlib
import os
import platform
from collections.abc import Mapping
from dataclasses import dataclass
from importlib.metadata import version
from pathlib import Path
from typing import Any

from attrveil.core.dataset import Dataset
from attrveil.core.jsonable import jsonable

_SOURCES = ("features", "images", "released", "model", "encoder", "backbone")


@dataclass(frozen=True)
class Run:
    data: str
    rows: int
    labels_digest: str  # the same for the same labels in the same order
    arguments: dict[str, Any]
    device: str
    versions: dict[str, str]


def describe_run(source: Any, data: Dataset, arguments: Mapping[str, Any], device: str) -> Run:
    labels = (*data.keep, *data.hide, *data.expose)
    digest = hashlib.sha256(b"".join(each.codes.tobytes() for each in labels))
    packages = ("attrveil", "torch", "numpy", "scipy", "scikit-learn", "pandas")
    return Run(
        data=_described(source),
        rows=len(data),
        labels_digest=digest.hexdigest()[:16],
        arguments={
            name: _described(value) if name in _SOURCES else jsonable(value)
            for name, value in {"seed": 0, **arguments}.items()
            if value is not None and value is not False
        },
        device=device,
        versions={
            "python": platform.python_version(),
            **{name: version(name) for name in packages},
        },
    )


def _described(source: Any) -> str:
    if isinstance(source, str | os.PathLike):
        return Path(source).name if Path(source).exists() else str(source)  # a hub name stays whole
    return f"{type(source).__name__} in memory"
