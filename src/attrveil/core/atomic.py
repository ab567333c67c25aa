"""Outputs that appear whole or not at all, and keep the permissions of what they replace."""

import os
import shutil
import signal
import tempfile
import threading
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from attrveil.core.errors import InputError
from attrveil.core.overwrite import (
    DRAFT_PREFIX,
    Arguments,
    check_file,
    check_folder,
    contents,
    write_checksums,
)

RESULT_FILE = "result.json"


def check_file_target(path: Path, overwrite: bool, inputs: Arguments | None = None) -> None:
    """Call this before long work, so that a refusal comes at once. It leaves nothing behind."""
    with _explaining(path):
        check_file(path, overwrite, inputs or {})
        with _drafts(path.resolve().parent):
            pass


def check_file_targets(
    paths: Iterable[str | os.PathLike[str] | None], overwrite: bool, inputs: Arguments | None = None
) -> None:
    """Check each output that is not None, and that no two are one file."""
    given = [Path(path) for path in paths if path is not None]
    for number, path in enumerate(given):
        check_file_target(path, overwrite, inputs)
        if path.resolve() in (each.resolve() for each in given[:number]):
            raise InputError(f"{path} is named for two outputs. Give each its own file.")


def check_folder_target(path: Path, overwrite: bool, inputs: Arguments | None = None) -> None:
    """Call this before long work, so that a refusal comes at once. It leaves nothing behind."""
    with _explaining(path):
        check_folder(path, overwrite, inputs or {})
        real = path.resolve()
        with _drafts(real if _must_stay(real) else real.parent):
            pass


@contextmanager
def atomic_file(path: Path, overwrite: bool = False, private: bool = False) -> Iterator[Path]:
    """Yield a draft path of the same name; it becomes `path` if the block succeeds.

    A `private` file is readable by its owner alone, whatever it replaces.
    """
    check_file_target(path, overwrite)
    real = path.resolve()  # a link stays a link
    with _drafts(real.parent) as drafts:
        yield (draft := drafts / path.name)
        check_file(path, overwrite, {}, draft)
        _finish(draft, real)
        if private:
            draft.chmod(0o600)
        real.parent.mkdir(parents=True, exist_ok=True)
        draft.replace(real)


@contextmanager
def atomic_folder(path: Path, overwrite: bool = False) -> Iterator[Path]:
    """Yield an empty draft folder; it becomes `path`, subfolders and all, if the block succeeds."""
    check_folder_target(path, overwrite)
    real = path.resolve()
    stays = _must_stay(real)
    with _drafts(real if stays else real.parent) as drafts:
        new, old = drafts / "new", drafts / "old"
        new.mkdir()
        yield new
        write_checksums(new)
        check_folder(path, overwrite, {})
        for each in (*new.rglob("*"), new):
            _finish(each, real / each.relative_to(new))
        if stays:
            old.mkdir()
            away = [(each, old / each.name) for each in contents(real)]
            _rename_all(away + [(each, real / each.name) for each in contents(new)])
        else:
            real.parent.mkdir(parents=True, exist_ok=True)
            _rename_all([(real, old), (new, real)] if real.exists() else [(new, real)])


def _must_stay(folder: Path) -> bool:
    """A mounted volume cannot be renamed, and a shell would be left in the deleted folder."""
    return folder.is_dir() and (
        os.path.ismount(folder) or folder.samefile(".") or not os.access(folder.parent, os.W_OK)
    )


def _rename_all(moves: list[tuple[Path, Path]]) -> None:
    """All of the renames, or none. Only a kill between two leaves the old output among drafts."""
    started = []
    try:
        for source, target in moves:
            started.append((source, target))  # first, as an interrupt may land just after a rename
            source.rename(target)
    except BaseException:
        for source, target in reversed(started):
            if not source.exists():
                target.rename(source)
        raise


def _finish(draft: Path, replaced: Path) -> None:
    """Put the draft on the disk, with the owner and permissions of what it replaces."""
    if draft.is_file():
        with draft.open("rb+") as handle:
            os.fsync(handle.fileno())
    if not replaced.exists():
        return
    was = replaced.stat()
    shutil.copystat(replaced, draft)  # unlike copymode, this carries access control lists
    os.utime(draft)
    if os.name == "posix":
        with suppress(OSError):  # a user may choose among their groups; only root may give away
            os.chown(draft, -1, was.st_gid)
            os.chown(draft, was.st_uid, -1)
        if draft.stat().st_gid != was.st_gid:  # another group must not gain that one's rights
            draft.chmod(was.st_mode & 0o707)


@contextmanager
def _drafts(folder: Path) -> Iterator[Path]:
    """A private folder on the same disk, which is deleted however the block ends."""
    existing = next(each for each in (folder, *folder.parents) if each.exists())
    with _unwinding(), tempfile.TemporaryDirectory(prefix=DRAFT_PREFIX, dir=existing) as name:
        yield Path(name)


@contextmanager
def _unwinding() -> Iterator[None]:
    """Let SIGTERM and SIGHUP run the clean-up, as Ctrl-C does, before they end the process."""
    fatal = [
        each
        for each in signal.Signals
        if each.name in ("SIGTERM", "SIGHUP")
        and signal.getsignal(each) is signal.SIG_DFL  # a program's own handler is left alone
        and threading.current_thread() is threading.main_thread()
    ]
    received: list[int] = []

    def unwind(number: int, frame: object) -> None:
        received.append(number)
        if len(received) == 1:  # a second must not cut the clean-up short
            raise SystemExit(128 + number)

    try:
        for each in fatal:
            signal.signal(each, unwind)
        yield
    finally:
        for each in fatal:
            signal.signal(each, signal.SIG_DFL)
        if received:
            signal.raise_signal(received[0])


@contextmanager
def _explaining(path: Path) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise InputError(
            f"{path} cannot be written ({error.strerror}). Choose another place."
        ) from error
