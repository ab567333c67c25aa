"""What an output may replace: never an input, and only what attrveil wrote.

The exception is a table or an array that the user names outright, which has no place for a mark.
"""

import hashlib
import os
import re
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

from attrveil.core.errors import InputError

# A call's arguments by name, such as {"data": data, **options}. Those that name files are inputs.
Arguments = Mapping[str, Any]

DRAFT_PREFIX = ".draft-attrveil-"
CHECKSUMS = ".attrveil.sha256"  # in each output folder, as `sha256sum` would write it

_READ_FROM = ("data", "features", "released", "model", "images", "backbone")
_DOCUMENTS = {".html", ".htm", ".onnx"}
_ROWS = {".csv", ".tsv", ".parquet", ".npy", ".npz"}
_REPORT = rb"<!doctype html>.*<title>attrveil "
_GRAPH = rb"\x08.\x12\x08attrveil"  # ONNX begins with its version and its producer's name
# Version 0.1.0 wrote no checksums, so its files are known by how they begin.
_OPENINGS = {
    "result.json": rb'\{\s*"command": "\w+",\s*"format": \d',
    "report.html": _REPORT,
    "manifest.json": rb'\{\s*"format": \d+,\s*"about": \{\s*"method": ',
    "tensors.safetensors": rb'.{8}\{"(features|encoder|release|sketch)/',
    "sweep.csv": rb"[^,]+,seed,view,utility,utility_low,",
}


def check_file(path: Path, overwrite: bool, inputs: Arguments, draft: Path | None = None) -> None:
    """The `draft`, once there is one, shows a report or a graph that has an unusual name."""
    real = path.resolve()
    if not real.exists():
        return
    if not real.is_file():
        kind = "a folder" if real.is_dir() else "a device or a pipe"
        raise InputError(f"{path} is {kind}. Name a file to write.")
    for name, source in _input_paths(inputs):
        # Outputs are often kept beside a model or images; a folder of data is read for its tables.
        unread = _DOCUMENTS if name == "data" else _DOCUMENTS | _ROWS
        if real.samefile(source) or (_within(real, source) and real.suffix.lower() not in unread):
            raise InputError(f"{path} is an input, and is never replaced. Choose another name.")
    is_document = path.suffix.lower() in _DOCUMENTS or (draft and _begins(draft, _REPORT, _GRAPH))
    if is_document and real.stat().st_size and not _begins(real, _REPORT, _GRAPH):
        raise InputError(
            f"{path} already exists, and is not a report or a graph that attrveil wrote. "
            "Move it away, or choose another name."
        )
    if not overwrite:
        raise InputError(f"{path} already exists. Choose another name, or pass --overwrite.")
    _check_not_read_only(path)


def check_folder(path: Path, overwrite: bool, inputs: Arguments) -> None:
    real = path.resolve()
    if not real.exists():
        return
    if not real.is_dir():
        raise InputError(f"{path} is a file. Name a folder to write.")
    for _, source in _input_paths(inputs):
        if _within(source, real):
            raise InputError(
                f"Replacing {path} would delete the input {source}. Choose another folder."
            )
    if foreign := next(_foreign(real, real, _read_checksums(real)), None):
        raise InputError(
            f"{path} holds '{foreign}', which attrveil did not write there or which has changed "
            "since, and replacing the folder would delete it. Move it away, or choose another "
            "folder."
        )
    if contents(real) and not overwrite:
        raise InputError(f"{path} is not empty. Choose another folder, or pass --overwrite.")
    _check_not_read_only(path)


def contents(folder: Path) -> list[Path]:
    """A folder's entries, without drafts."""
    return sorted(each for each in folder.iterdir() if not each.name.startswith(DRAFT_PREFIX))


def write_checksums(folder: Path) -> None:
    files = sorted(each for each in folder.rglob("*") if each.is_file())
    lines = (f"{_sha256(each)}  {each.relative_to(folder).as_posix()}\n" for each in files)
    (folder / CHECKSUMS).write_bytes("".join(lines).encode())


def _read_checksums(folder: Path) -> dict[str, str] | None:
    if not (folder / CHECKSUMS).is_file():
        return None
    lines = (folder / CHECKSUMS).read_text(encoding="utf-8", errors="replace").splitlines()
    return {name: digest for digest, _, name in (line.partition("  ") for line in lines)}


def _foreign(root: Path, folder: Path, checksums: dict[str, str] | None) -> Iterator[str]:
    for entry in contents(folder):
        name = entry.relative_to(root).as_posix()
        if entry.is_symlink():
            yield name
        elif entry.is_dir() and any(each.startswith(f"{name}/") for each in checksums or ()):
            yield from _foreign(root, entry, checksums)
        elif not (entry.is_file() and _is_ours(entry, name, checksums)):
            yield name


def _is_ours(file: Path, name: str, checksums: dict[str, str] | None) -> bool:
    if checksums is not None:
        return name == CHECKSUMS or (name in checksums and checksums[name] == _sha256(file))
    return name in _OPENINGS and _begins(file, _OPENINGS[name])


def _begins(file: Path, *openings: bytes) -> bool:
    with file.open("rb") as handle:
        return bool(re.match(b"|".join(openings), handle.read(1024), re.DOTALL))


def _sha256(file: Path) -> str:
    with file.open("rb") as handle:
        return hashlib.file_digest(handle, "sha256").hexdigest()


def _input_paths(inputs: Arguments) -> Iterator[tuple[str, Path]]:
    for name in _READ_FROM:
        if isinstance(value := inputs.get(name), str | os.PathLike):
            for path in (os.fspath(value), os.fspath(value).rpartition(":")[0]):  # or FILE:NAME
                if path and Path(path).exists():
                    yield name, Path(path)
                    break


def _within(path: Path, folder: Path) -> bool:
    """Compares the files themselves, which sees through links and letter case."""
    return any(each.samefile(folder) for each in (path, *path.resolve().parents))


def _check_not_read_only(path: Path) -> None:
    if not os.access(path.resolve(), os.W_OK):
        raise InputError(f"{path} is read-only. Choose another name, or make it writable.")
