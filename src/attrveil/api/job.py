"""What one run of `release` is asked to do, whether by flags, by Python or by a TOML file.

A field with an `Option` is a flag and a key of that file. `--help` reads this module, so it imports
nothing that is slow to load.
"""

import json
import os
import shlex
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, fields, replace
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, cast

from attrveil.api.options import (
    DEFAULT_BUDGET,
    OPTIONS,
    Budget,
    Option,
    Panel,
    budgets_by_name,
    declared_in,
)
from attrveil.io.options import SourceOptions
from attrveil.io.urls import is_url, table_name, without_password

if TYPE_CHECKING:
    from attrveil.auditing.problem import ViewName

_LEDGER_SETTINGS = ("hide", "keep", "known", "view", "id", "group", "bins", "rule", "undeclared")
_OF_THE_RUN = (
    *("data", "tables", "config", "source"),
    *("out", "keys", "report", "overwrite", "dry_run", "device", "workers", "scheduler"),
)
_FOR_RAW_INPUTS = ("text", "images", "image_column", "skip_bad_images")


@dataclass(frozen=True, eq=False)
class Job:
    # `data`, `out` and `tables` are left out of the repr, since a URL may hold a password.
    data: Annotated[Any, Option("path", "A table, a database, or a CelebA or LFW folder.")] = field(
        default=None, repr=False
    )
    hide: Annotated[
        Sequence[str],
        Option("texts", "The column to hide. Repeat the flag to hide several.", metavar="COL"),
    ] = ()
    keep: Annotated[
        Sequence[str],
        Option(
            "texts",
            "The column that the recipient will predict. Leave it blank for the people whom they "
            "should score. Repeat the flag for several.",
            metavar="COL",
        ),
    ] = ()
    out: Annotated[
        Path | str | None,  # a str is a URL
        Option(
            "path",
            "Where to write the release: a .csv, .tsv, .parquet or .npy file, or a database. "
            "Without it, you get the answer but no rows.",
            metavar="FILE",
        ),
    ] = field(default=None, repr=False)
    keys: Annotated[
        Path | None,
        Option(
            "path",
            "Where to write your private list of which released row stands for which of yours. "
            "You need it to join results back.",
            metavar="FILE",
        ),
    ] = None
    key_column: Annotated[
        str | None,
        Option(
            "text",
            "Add a column of this name, with a random id for each row, to the release and to the "
            "keys.",
            metavar="NAME",
        ),
    ] = None
    report: Annotated[
        Path | None, Option("path", "Write the full report to this HTML file.", metavar="FILE.html")
    ] = None
    people: Annotated[
        str | None,
        Option(
            "text",
            "Release a whole database. This is its table with one row for each person.",
            Panel.DATABASES,
            metavar="TABLE",
        ),
    ] = None
    public: Annotated[
        Sequence[str],
        Option(
            "names",
            "Tables that hold no personal data. They are copied unchanged.",
            Panel.DATABASES,
            metavar="A,B",
        ),
    ] = ()
    tables: Annotated[
        Mapping[str, Mapping[str, Any]] | None,
        Option("tables", "Each table's `data`, `key` and `references`."),
    ] = field(default=None, repr=False)
    new_row_counts: Annotated[
        bool,
        Option(
            "switch", "With --group, also generate how many rows each person has.", Panel.SYNTHESIS
        ),
    ] = False
    identified: Annotated[
        bool,
        Option(
            "switch",
            "The recipient can tell whose row is whose, for example because they get the keys.",
            Panel.RECIPIENT,
        ),
    ] = False
    known: Annotated[
        Sequence[str],
        Option(
            "names",
            "Columns that the recipient already has. Their true values are released.",
            Panel.RECIPIENT,
            metavar="A,B",
        ),
    ] = ()
    knows_nothing_else: Annotated[
        bool,
        Option(
            "switch",
            "You state that the recipient neither has nor will get any true value beyond the "
            "known columns.",
            Panel.RECIPIENT,
        ),
    ] = False
    replaces_unsent: Annotated[
        bool,
        Option(
            "switch",
            "For an identified recipient only: you state that your earlier release of these "
            "people was never sent.",
            Panel.RECIPIENT,
        ),
    ] = False
    view: Annotated[
        "ViewName",
        Option(
            "text",
            "With 'overall', the default, some values of the column to predict are changed, so "
            "that it does not reveal the hidden column. 'beyond-target' sends its true values.",
            Panel.RECIPIENT,
        ),
    ] = "overall"
    keep_order: Annotated[
        bool,
        Option(
            "switch", "Keep the rows in your order. The proof does not cover this.", Panel.RECIPIENT
        ),
    ] = False
    carry: Annotated[
        Sequence[str],
        Option(
            "names",
            "Columns to copy unchanged, such as an id. The proof does not cover them.",
            Panel.RECIPIENT,
            metavar="A,B",
        ),
    ] = ()
    undeclared: Annotated[
        Sequence[str],
        Option(
            "texts",
            "A value of the hidden column that means 'no answer'. Repeat the flag for several.",
            Panel.COLUMNS,
            metavar="VALUE",
        ),
    ] = ()
    rule: Annotated[
        Sequence[str],
        Option(
            "texts",
            "A rule that every row must obey, such as 'total = price * quantity'.",
            Panel.SYNTHESIS,
            metavar="EXPRESSION",
        ),
    ] = ()
    approximate: Annotated[
        Sequence[str],
        Option(
            "names",
            "You state that you will tell the recipient not to rely on these columns.",
            Panel.SYNTHESIS,
            metavar="A,B",
        ),
    ] = ()
    pool: Annotated[
        Any,
        Option(
            "path",
            "Use these synthetic rows, from a tool that you trust, in place of attrveil's.",
            Panel.SYNTHESIS,
            metavar="FILE",
        ),
    ] = None
    ledger: Annotated[
        Path | None,
        Option(
            "path",
            "A private folder that records what was sent, so that a person gets the same row in "
            "every batch.",
            Panel.BATCHES,
            metavar="DIR",
        ),
    ] = None
    id: Annotated[
        str | None,
        Option(
            "text",
            "The column that identifies a person in every batch.",
            Panel.BATCHES,
            metavar="COL",
        ),
    ] = None
    refresh: Annotated[
        bool,
        Option(
            "switch",
            "Give new rows to people whose values changed. The proof does not cover this.",
            Panel.BATCHES,
        ),
    ] = False
    max_advantage: Annotated[Budget | None, OPTIONS["max_advantage"]] = None
    repeats: Annotated[str, OPTIONS["repeats"]] = "auto"
    seed: Annotated[
        int,
        Option(
            "integer",
            "The random seed of the attacks. The released rows differ in every run, whatever the "
            "seed.",
            Panel.RUNNING,
        ),
    ] = 0
    ignore_verdict: Annotated[
        bool, Option("switch", "Write the output even if the answer is no.", Panel.RUNNING)
    ] = False
    overwrite: Annotated[bool, Option("switch", "Replace an earlier output.", Panel.RUNNING)] = (
        False
    )
    device: Annotated[str, OPTIONS["device"]] = "auto"
    workers: Annotated[
        int | None,
        Option("integer", "Release the blocks on this many local Dask workers.", Panel.LARGE),
    ] = None
    scheduler: Annotated[
        str | None,
        Option(
            "text",
            "Release the blocks on this Dask cluster. Its workers see your raw rows.",
            Panel.LARGE,
            metavar="ADDRESS",
        ),
    ] = None
    block_size: Annotated[
        int | None,
        Option(
            "integer",
            "The number of people in a block, and in the generator's sample.",
            Panel.LARGE,
        ),
    ] = None
    dry_run: Annotated[
        bool,
        Option(
            "switch", "Give the answer but write no rows, even if --out is given.", Panel.RUNNING
        ),
    ] = False
    source: SourceOptions = field(default_factory=SourceOptions)
    config: Path | None = None  # the job file, which a command needs for its `tables`

    @property
    def table_name(self) -> str:
        return table_name(self.data, self.source.get("table"))

    @property
    def arguments(self) -> dict[str, Any]:
        """The options that shape the release, where they differ from their defaults."""
        own = {
            option.name: getattr(self, option.name)
            for option in fields(self)
            if option.name not in _OF_THE_RUN and not _is_default(self, option)
        }
        return {"keep": [], **own, **{n: v for n, v in self.source.items() if v is not None}}

    def changed(self, changes: Mapping[str, Any]) -> "Job":
        of_source = {n: v for n, v in changes.items() if n in SourceOptions.__annotations__}
        own = {name: value for name, value in changes.items() if name not in of_source}
        return replace(self, source=cast(SourceOptions, {**self.source, **of_source}), **own)

    def gives_rows(self, is_yes: bool) -> bool:
        return not self.dry_run and (is_yes or self.ignore_verdict)

    def budgets(self, hidden: Sequence[str]) -> dict[str, float]:
        given = self.max_advantage
        return budgets_by_name(DEFAULT_BUDGET if given is None else given, hidden)

    def ledger_settings(self) -> dict[str, Any]:
        """What every run with one ledger must agree on, whatever its order and letter case."""
        given = self.arguments | {"view": self.view, "hide": self.hide}
        plain = {name: given.get(name) or None for name in _LEDGER_SETTINGS}
        plain["keep"] = list(self.keep)
        plain["rule"] = ["".join(rule.split()) for rule in self.rule]
        folded = json.loads(json.dumps(plain, default=lambda numbers: numbers.tolist()).lower())
        return {n: sorted(v) if isinstance(v, list) else v for n, v in folded.items()}

    def command(self) -> str:
        """The same job on the command line, to be run from the current folder.

        A URL lacks its password, which PostgreSQL's client then takes from PGPASSWORD.
        """
        words = ["attrveil", "release"]
        if self.data is not None:
            words.append(_typed("data", self.data))
        if self.tables:  # they have no flag
            words += ["--config", _typed("config", self.config) if self.config else "JOB.toml"]
        outputs: dict[str, Any] = {"out": self.out, "keys": self.keys, "report": self.report}
        outputs |= {"workers": self.workers, "scheduler": self.scheduler}
        # A refused run has left its report.
        overwrite = {"overwrite": self.overwrite or self.report is not None}
        for name, value in (self.arguments | outputs | overwrite).items():
            if value is not None and value is not False:
                flag = f"--{name.replace('_', '-')}"
                for text in [None] if value is True else _flag_values(name, value):
                    words += [flag] if text is None else [flag, text]
        return shlex.join(words)


JOB_OPTIONS = declared_in(Job) | {
    name: option
    for name, option in OPTIONS.items()
    if name in SourceOptions.__annotations__ and name not in _FOR_RAW_INPUTS
}


def _is_default(job: Job, option: Any) -> bool:
    value = getattr(job, option.name)
    if isinstance(value, list | tuple):
        return not value
    return value is None or (isinstance(value, str | int) and value == option.default)


def _flag_values(name: str, value: Any) -> list[str]:
    if name in ("pool", "features") or isinstance(value, os.PathLike) or is_url(value):
        return [_typed(name, value)]
    if isinstance(value, Mapping):
        return [f"{key}=".removeprefix("*=") + _flag_values("", v)[0] for key, v in value.items()]
    if isinstance(value, list | tuple):
        texts = list(map(str, value))
        return (
            texts
            if not texts or (name and JOB_OPTIONS[name].kind == "texts")
            else [",".join(texts)]
        )
    return [str(value)]


def _typed(name: str, source: Any) -> str:
    """A path from the current folder, or a placeholder for what was given in memory."""
    if is_url(source):
        return without_password(source)
    return os.path.relpath(source) if isinstance(source, str | os.PathLike) else name.upper()


FIT_OPTIONS = OPTIONS | {
    name: JOB_OPTIONS[name]
    for name in ("data", "hide", "keep", "out", "overwrite", "ignore_verdict")
}
