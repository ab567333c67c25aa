"""Outputs that appear whole or not at all, and never replace anything unasked."""

import ctypes
import os
import shutil
import uuid
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from attrveil.core.errors import InputError

RESULT_FILE = "result.json"  # marks a folder as one that attrveil wrote
_OWN_FILES = {RESULT_FILE, "report.html", "manifest.json", "tensors.safetensors", "sweep.csv"}
_AT_FDCWD, _RENAME_EXCHANGE = -100, 2


def check_file_target(path: Path, overwrite: bool) -> None:
    """Call this before long work too, so that a refusal comes at once."""
    if path.is_dir():
        raise InputError(f"{path} is a folder. Name a file to write.")
    if path.exists() and not overwrite:
        raise InputError(f"{path} already exists. Choose another name, or pass --overwrite.")


def check_folder_target(path: Path, overwrite: bool) -> None:
    """Call this before long work too, so that a refusal comes at once."""
    if not path.exists():
        return
    if not path.is_dir():
        raise InputError(f"{path} is a file. Name a folder to write.")
    names = {entry.name for entry in path.iterdir()}
    if names and not overwrite:
        raise InputError(f"{path} is not empty. Choose another folder, or pass --overwrite.")
    if foreign := sorted(names - _OWN_FILES):
        raise InputError(
            f"{path} holds '{foreign[0]}', which replacing the folder would delete. "
            "Move it away, or choose another folder."
        )


@contextmanager
def atomic_file(path: Path, overwrite: bool = False) -> Iterator[Path]:
    """Yield a draft path with the same suffix; it becomes `path` if the block succeeds."""
    check_file_target(path, overwrite)
    draft = _draft_beside(path)
    try:
        yield draft
        _flush(draft)
        check_file_target(path, overwrite)
        draft.replace(path)
    finally:
        draft.unlink(missing_ok=True)


@contextmanager
def atomic_folder(path: Path, overwrite: bool = False) -> Iterator[Path]:
    """Yield an empty draft folder; it becomes `path` if the block succeeds."""
    path = path.resolve()
    check_folder_target(path, overwrite)
    draft = _draft_beside(path)
    draft.mkdir()
    try:
        yield draft
        for file in draft.iterdir():
            _flush(file)
        check_folder_target(path, overwrite)
        if path.exists():
            _exchange(draft, path)
        else:
            draft.rename(path)
    finally:
        shutil.rmtree(draft, ignore_errors=True)


def _draft_beside(path: Path) -> Path:
    path.parent.mkdir(parents=True, exist_ok=True)
    return path.with_name(f".draft-{uuid.uuid4().hex[:8]}-{path.name}")


def _flush(file: Path) -> None:
    with file.open("rb+") as handle:
        os.fsync(handle.fileno())


def _exchange(draft: Path, path: Path) -> None:
    """Swap two folders: in one step on Linux; elsewhere a kill leaves the old one beside `path`."""
    swap = getattr(ctypes.CDLL(None), "renameat2", None) if os.name == "posix" else None
    if swap and swap(_AT_FDCWD, bytes(draft), _AT_FDCWD, bytes(path), _RENAME_EXCHANGE) == 0:
        return
    aside = path.with_name(f"{path.name}.previous-{uuid.uuid4().hex[:8]}")
    try:
        path.rename(aside)
        draft.rename(path)
    finally:
        if aside.exists():
            aside.rename(draft if path.exists() else path)
