"""A study's folder: one JSON file for each trial, written whole or not at all."""

import json
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import Any

from attrveil.core.atomic import atomic_file
from attrveil.core.errors import InputError

TRIAL_FORMAT = 1  # part of every key: raise it whenever the same trial would give other figures
_MARKER = "study.json"


@dataclass(frozen=True)
class Outcome:
    """What came of a trial: its figures, or an error."""

    figures: dict[str, Any] = field(default_factory=dict)
    warnings: list[str] = field(default_factory=list)
    versions: dict[str, str] = field(default_factory=dict)
    cpu_seconds: float = 0.0  # its share of its job's
    error: str | None = None

    @classmethod
    def failure(cls, error: BaseException) -> "Outcome":
        kind = "" if isinstance(error, InputError) else f"{type(error).__name__}: "
        return cls(error=f"{kind}{error}")


class Store:
    def __init__(self, folder: Path) -> None:
        """Refuse a folder that holds anything but a study. Nothing is written yet."""
        self.folder = folder
        self.damaged: set[str] = set()
        if folder.exists() and not folder.is_dir():
            raise InputError(f"{folder} is a file. Name a folder to write.")
        if not any(not each.name.startswith(".draft-") for each in folder.glob("*")):
            return
        match _read_json(folder / _MARKER):
            case {"attrveil_study": int(version)} if version > TRIAL_FORMAT:
                raise InputError(f"{folder} was written by a newer attrveil. Upgrade it.")
            case {"attrveil_study": int()}:
                return
        raise InputError(f"{folder} is not empty, and is not a study. Choose another folder.")

    def claim(self) -> None:
        _write_json(self.folder / _MARKER, {"attrveil_study": TRIAL_FORMAT})

    def finished(self, key: str) -> Outcome | None:
        """A stored trial's outcome, unless it is absent, failed or damaged."""
        if not self._path(key).exists():
            return None
        match _read_json(self._path(key)):
            case {"error": str()}:
                return None
            case {
                "format": version,
                "key": stored_key,
                "figures": dict(figures),
                "warnings": list(warnings),
                "versions": dict(versions),
                "cpu_seconds": float(seconds),
            } if (version, stored_key) == (TRIAL_FORMAT, key):
                return Outcome(figures, warnings, versions, seconds)
        self.damaged.add(key)
        return None

    def write(self, key: str, columns: dict[str, Any], outcome: Outcome) -> None:
        record = {"format": TRIAL_FORMAT, "key": key, "trial": columns, **asdict(outcome)}
        _write_json(self._path(key), record)

    def _path(self, key: str) -> Path:
        return self.folder / "trials" / f"{key}.json"


def _read_json(path: Path) -> Any:
    try:
        return json.loads(path.read_bytes())
    except (FileNotFoundError, ValueError):
        return None


def _write_json(path: Path, value: dict[str, Any]) -> None:
    with atomic_file(path, overwrite=True) as draft:
        draft.write_text(json.dumps(value, indent=1, allow_nan=False), encoding="utf-8")
