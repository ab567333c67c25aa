"""The result of `release`, and the one place that writes it."""

import warnings
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from os import PathLike
from pathlib import Path
from typing import ClassVar

import numpy as np
import pandas as pd

from attrveil.api.release.blocks import AnyRelease
from attrveil.api.release.ways_forward import WayForward
from attrveil.api.result import Result, Run
from attrveil.auditing.decision import Decision, Flaw
from attrveil.auditing.findings import Findings
from attrveil.auditing.usefulness import VectorUsefulness
from attrveil.core.atomic import atomic_files, check_file_targets, file_sha256
from attrveil.core.errors import RefusedError
from attrveil.core.records import NOT_IN_JSON
from attrveil.io.databases import check_target, database_draft, is_database_target
from attrveil.io.sink import write_rows
from attrveil.io.urls import path_or_url, without_password
from attrveil.releasing.attacks.exposure import Exposure
from attrveil.releasing.attacks.recipient import Recipient
from attrveil.releasing.blocks.rare_values import LostValues
from attrveil.releasing.evidence import Attacks
from attrveil.releasing.ledger.batches import Batch
from attrveil.releasing.measures.fidelity import TableFidelity
from attrveil.releasing.measures.scope import Scope
from attrveil.releasing.measures.trial import KeptUtility, Trial
from attrveil.releasing.output.files import check_formats
from attrveil.releasing.output.linked import ReleasedDatabase, TableOutline, digest_of_tables

FilePath = str | PathLike[str]


@dataclass(frozen=True)
class WrittenFile:
    role: str  # release or keys
    name: str
    sha256: str
    is_of_tables: bool = False  # as CSV, since a folder or a server has no one file


@dataclass(frozen=True)
class InBlocks:
    """A large table's release. Its attacks, its measures and its `scope` are of the sample."""

    count: int
    sampled_people: int
    lost_values: tuple[LostValues, ...]


@dataclass(frozen=True, kw_only=True, repr=False, eq=False)
class ReleaseResult(Findings, Result):
    """What `attrveil.release` returns.

    Its JSON and its report hold only aggregate figures. The rows and the keys are in `released` and
    `keys`.

    Attributes:
        decision: Whether the release may be sent, and the reasons, each with a `code` and a `text`.
        ways_forward: After a no, other commands that could get a yes.
        utility: How well each kept column can be predicted from the release.
        not_covered: The risks that the answer does not cover.
        warnings: What you should look at before you send it.

    Example:
        This continues the example of `attrveil.release`.

        >>> result.decision.send, result.released_rows
        (True, 1000)
    """

    command: ClassVar[str] = "release"

    decision: Decision
    recipient: Recipient
    against: str  # the same recipient, in words
    scope: Scope
    attacks: Attacks
    given_away: tuple[Exposure, ...]  # to whoever knows one true value; in a table only
    undone_by: tuple[str, ...]  # true values that take an identified recipient past the budget
    ways_forward: tuple[WayForward, ...] = ()  # after a no
    table: TableFidelity | None
    flaws: tuple[Flaw, ...]  # ways in which the rows would mislead; each gives a no
    vectors: VectorUsefulness | None
    utility: tuple[KeptUtility, ...]
    trial: Trial | None  # none for a table of very few people
    batch: Batch | None  # with a ledger
    tables: tuple[TableOutline, ...] = ()  # of a database
    blocks: InBlocks | None = None
    budgets: dict[str, float]
    released_rows: int
    released_columns: tuple[str, ...] = ()  # of a table; a database's are in `tables`
    dry_run: bool
    files: tuple[WrittenFile, ...] = ()
    run: Run
    _released: AnyRelease | None = field(default=None, metadata=NOT_IN_JSON)

    @property
    def holds(self) -> bool:
        """Whether the release may be sent."""
        return self.decision.send

    @property
    def released(self) -> pd.DataFrame | np.ndarray | dict[str, pd.DataFrame]:
        """The release: a DataFrame, an array of vectors, or a database's tables by name.

        Raises:
            RefusedError: The answer was no, or this was a trial run.
        """
        return self._rows().rows

    @property
    def keys(self) -> pd.DataFrame:
        """Private: `released_row` is the position of each of your rows in the release.

        With `people` or `new_row_counts`, it has each person's real key and their released one.
        """
        return self._rows().keys

    def write(
        self,
        out: FilePath | None,
        keys: FilePath | None = None,
        report: FilePath | None = None,
        *,
        overwrite: bool = False,
    ) -> "ReleaseResult":
        """Write the release, its keys and its report. Either all of them appear, or none does.

        Args:
            out: Where to write the release: a file, a folder, or a database or its URL.
            keys: Where to write the keys. Only you can read that file.
            report: Where to write the HTML report.
            overwrite: Replace an earlier output.

        Returns:
            The same result, whose `files` has the name and the SHA-256 of the release and the keys.

        Raises:
            RefusedError: The answer was no, or this was a trial run.

        Example:
            This continues the example of `attrveil.release`.

            >>> written = result.write("shared.csv", "keys.csv")
            >>> [file.name for file in written.files]
            ['shared.csv', 'keys.csv']
        """
        target = None if out is None else path_or_url(out)
        files = [*[out] * (not _is_for_database(self, target)), keys, report]
        source = self._rows().source
        for data in source if isinstance(source, list) else [source]:
            check_file_targets(files, overwrite, {"data": data})
        if target is not None and _is_for_database(self, target):
            check_target(target, self._rows().as_database().tables, overwrite, source)
        written = write_files(self, target, as_path(keys), as_path(report), overwrite)
        for note in written.warnings[len(self.warnings) :]:
            warnings.warn(note, stacklevel=2)
        return written

    def _rows(self) -> AnyRelease:
        if self._released is not None:
            return self._released
        if self.dry_run:
            raise RefusedError("A trial run gives no rows. Leave out dry_run.")
        reasons = " ".join(reason.text for reason in self.decision.reasons)
        raise RefusedError(f"The answer is no, so there are no rows. {reasons}")

    def __repr__(self) -> str:
        return f"ReleaseResult(send={self.holds}, reasons={list(map(str, self.decision.codes))})"


def write_files(
    result: ReleaseResult,
    out: Path | str | None,
    keys: Path | None,
    report: Path | None,
    overwrite: bool,
    before_they_appear: Callable[[], None] = lambda: None,
) -> ReleaseResult:
    """The release appears last, so it never stands without its keys and its report."""
    if out is None or not _is_for_database(result, out):
        return _write_files(result, as_path(out), keys, report, overwrite, before_they_appear)
    database = result._rows().as_database()
    with database_draft(out, database, overwrite) as publish:
        name = out.name if isinstance(out, Path) else without_password(out)
        digest = file_sha256(publish.file) if publish.file else digest_of_tables(database)
        written = WrittenFile("release", name, digest, is_of_tables=not publish.file)
        result = replace(result.warned(*publish.notes), files=(written,))
        result = _write_files(result, None, keys, report, overwrite, before_they_appear)
        publish()
    return result


def _is_for_database(result: ReleaseResult, out: Path | str | None) -> bool:
    return out is not None and (bool(result.tables) or is_database_target(out))


def _write_files(
    result: ReleaseResult,
    out: Path | None,
    keys: Path | None,
    report: Path | None,
    overwrite: bool,
    before_they_appear: Callable[[], None],
) -> ReleaseResult:
    paths = [path for path in (keys, report, out) if path]
    notes: list[str] = []
    files = [] if out else [file for file in result.files if file.role == "release"]
    with atomic_files(paths, overwrite, private=[keys] if keys else []) as drafts:
        draft = dict(zip(paths, drafts, strict=True))
        if out or keys:
            check_formats(out, keys, is_array=result.vectors is not None)
        if out and not isinstance(rows := result._rows(), ReleasedDatabase):
            rows.write_rows(draft[out], notes)
            files.append(WrittenFile("release", out.name, file_sha256(draft[out])))
        if files:
            digests = result.run.digests | {"release": files[0].sha256}
            result = replace(result, run=replace(result.run, digests=digests))
        if keys:
            write_rows(draft[keys], result._rows().key_chunks(), notes=notes)
            files.append(WrittenFile("keys", keys.name, file_sha256(draft[keys])))
        result = replace(result.warned(*notes), files=tuple(files))
        if report:
            draft[report].write_text(result.to_html(), encoding="utf-8")
        before_they_appear()
    return result


def as_path(name: FilePath | None) -> Path | None:
    return None if name is None else Path(name)
