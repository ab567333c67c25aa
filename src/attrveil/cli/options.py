"""The flags that several commands share, and how their text becomes Python arguments."""

import inspect
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Annotated, Any

import typer

from attrveil.core.errors import InputError

Data = Annotated[Path, typer.Argument(metavar="DATA", help="A table, or a CelebA or LFW folder.")]
ModelFolder = Annotated[Path, typer.Argument(metavar="DIR", help="A folder that `fit` wrote.")]
Keep = Annotated[list[str] | None, typer.Option(metavar="COL", help="What to keep. May repeat.")]
Hide = Annotated[list[str] | None, typer.Option(metavar="COL", help="What to hide. May repeat.")]
OutFolder = Annotated[Path, typer.Option("--out", metavar="DIR", help="The folder to write.")]
Report = Annotated[Path | None, typer.Option(metavar="FILE.html", help="Also write a report.")]
Overwrite = Annotated[bool, typer.Option("--overwrite", help="Replace an earlier output.")]
Json = Annotated[bool, typer.Option("--json", help="Print one JSON object and nothing else.")]
Device = Annotated[str, typer.Option(help="auto, cpu, cuda or cuda:N.")]
Prefer = Annotated[str, typer.Option(metavar="privacy|utility", help="Steers the advised lambda.")]
Dim = Annotated[int | None, typer.Option(metavar="N", help="The width of a released vector.")]
MaxAdvantage = Annotated[
    list[str] | None,
    typer.Option(
        metavar="A|COL=A",
        help="The leak budget: 0 is chance and 1 is always right. COL=A sets one attribute's.",
    ),
]
ImposeSr = Annotated[float | None, typer.Option(help="Resample the hider's rows to this SR.")]
CellRatio = Annotated[
    str | None, typer.Option(metavar="1:3:3:1", help="Resample the hider's rows to this ratio.")
]


def _flag(name: str, kind: Any, text: str, panel: str, metavar: str | None = None) -> Any:
    option = typer.Option(
        f"--{name.replace('_', '-')}", help=text, metavar=metavar, rich_help_panel=panel
    )
    return inspect.Parameter(
        name,
        inspect.Parameter.KEYWORD_ONLY,
        default=False if kind is bool else None,
        annotation=Annotated[kind if kind is bool else kind | None, option],
    )


INPUTS = (
    _flag("features", Path, "Vectors or sensor windows, one for each row.", "Inputs", "X.npy"),
    _flag("text", str, "A column of texts.", "Inputs", "COL"),
    _flag("images", Path, "The folder that image paths start from.", "Inputs", "DIR"),
    _flag("image_column", str, "A column of image paths.", "Inputs", "COL"),
    _flag("skip_bad_images", bool, "Leave out rows whose image cannot be read.", "Inputs"),
    _flag("drop", list[str], "Columns that are not inputs.", "Inputs", "A,B"),
    _flag("group", str, "Rows with one value here are one person's.", "Rows", "COL"),
    _flag("split", str, "A column that says train or test.", "Rows", "COL"),
    _flag("names", str, "Column names, for a file with no header.", "Reading", "A,B"),
    _flag("bins", list[str], "Bins for amounts: N, COL=N or COL=EDGE,EDGE.", "Reading", "SPEC"),
    _flag("lfw_threshold", float, "The LFW score above which an attribute is present.", "Reading"),
    _flag("separator", str, "The separator, if the file is ambiguous.", "Reading"),
    _flag("decimal", str, "The decimal mark, if the file is ambiguous.", "Reading"),
    _flag("encoding", str, "The text encoding, if the file is ambiguous.", "Reading"),
    _flag("sheet", str, "The sheet of a workbook that has several.", "Reading"),
    _flag("device", str, "auto (the default), cpu, cuda or cuda:N.", "Running"),
)
LEARNING = (
    _flag("backbone", str, "A pretrained model, or none to train from pixels.", "Inputs", "NAME"),
    _flag("input_size", int, "Pixels a side, or tokens a text.", "Inputs"),
    _flag("pooling", str, "How a backbone's tokens become one vector.", "Inputs"),
    _flag("seed", int, "The seed of everything random (default 0).", "Running"),
)
JUDGING = (
    _flag("view", str, "What the budget applies to: overall (default) or beyond-target.", "Audit"),
    _flag("metric", str, "For the kept attribute: balanced (default) or accuracy.", "Audit"),
    _flag("protocol", str, "strict (default) or paper.", "Audit"),
    _flag("expose", list[str], "Further columns whose exposure to measure.", "Audit", "A,B"),
    _flag("budget_covers_pooling", bool, "Hold all of a person's rows to the budget.", "Audit"),
)


def with_flags(*groups: Sequence[Any]) -> Callable[[Callable[..., None]], Callable[..., None]]:
    """Show Typer these flags in place of a command's **flags."""

    def decorate(command: Callable[..., None]) -> Callable[..., None]:
        own = list(inspect.signature(command).parameters.values())[:-1]
        shared = [flag for group in groups for flag in group]
        command.__signature__ = inspect.Signature(own + shared)  # type: ignore[attr-defined]
        return command

    return decorate


def python_options(flags: dict[str, Any]) -> dict[str, Any]:
    options = {name: value for name, value in flags.items() if value is not None}
    for name in options.keys() & {"drop", "expose", "names"}:
        options[name] = names(options[name])
    if "bins" in options:
        options["bins"] = _bins(options["bins"])
    return options


def names(texts: str | Sequence[str] | None) -> list[str] | None:
    if texts is None:
        return None
    joined = texts if isinstance(texts, str) else ",".join(texts)
    return [name.strip() for name in joined.split(",") if name.strip()]


def numbers(text: str | None, flag: str, separator: str = ",") -> list[float] | None:
    return None if text is None else [_number(each, flag) for each in text.split(separator)]


def budget(texts: Sequence[str] | None) -> Any:
    """One number for all hidden attributes, with COL=A for those that differ."""
    pairs = [text.rpartition("=") for text in texts or ()]
    given = {name.strip() or "*": _number(value, "--max-advantage") for name, _, value in pairs}
    if len(given) < len(pairs):
        raise InputError("--max-advantage is given twice for one attribute. Write COL=A for each.")
    return given["*"] if list(given) == ["*"] else given or None


def _bins(texts: Sequence[str]) -> Any:
    by_column: dict[str, Any] = {}
    for name, _, value in (text.rpartition("=") for text in texts):
        by_column[name] = int(value) if value.strip().isdigit() else numbers(value, "--bins")
    if "" in by_column and (len(by_column) > 1 or not isinstance(by_column[""], int)):
        raise InputError("Give --bins one whole number, or COL=N or COL=EDGE,EDGE for each column.")
    return by_column.get("", by_column)


def _number(text: str, flag: str) -> float:
    try:
        return float(text)
    except ValueError:
        raise InputError(f"{flag} needs a number such as 0.05, not '{text}'.") from None
