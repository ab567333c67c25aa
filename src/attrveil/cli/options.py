"""The flags that several commands share, and how their text becomes Python arguments."""

import functools
import inspect
import itertools
import warnings
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import Annotated, Any

import typer

from attrveil.api.job import JOB_OPTIONS
from attrveil.api.options import OPTIONS, Kind, Option, Options, Panel
from attrveil.core.errors import InputError
from attrveil.io.options import SourceOptions
from attrveil.io.urls import path_or_url

_USUAL_BINS = 16  # a larger number is more likely meant as an edge, such as an age
# What Typer collects for each kind of option. A list may repeat.
_TYPES: dict[Kind, Any] = {
    "text": str,
    "path": str,  # or a URL
    "switch": bool,
    "integer": int,
    "number": float,
    "names": list[str],
    "texts": list[str],
    "numbers": str,
    "ratio": str,
    "bins": list[str],
    "budget": list[str],
    "pairs": list[str],
}

# DATA is text, since a Path would spoil a URL.
_DATA_HELP = (
    "Your data: a table such as a CSV file, a database or its URL, or a CelebA or LFW folder."
)
Data = Annotated[str, typer.Argument(metavar="DATA", help=_DATA_HELP)]
DataOrConfig = Annotated[str | None, typer.Argument(metavar="DATA", help=_DATA_HELP)]
Config = Annotated[
    Path | None,
    typer.Option(
        metavar="JOB.toml",
        help="Read the options from this file. Flags override it.",
        rich_help_panel=Panel.RUNNING,
    ),
]
ModelFolder = Annotated[
    Path, typer.Argument(metavar="DIR", help="The model's folder, which attrveil fit wrote.")
]
Keep = Annotated[list[str] | None, typer.Option(metavar="COL", help=JOB_OPTIONS["keep"].help)]
Hide = Annotated[list[str] | None, typer.Option(metavar="COL", help=JOB_OPTIONS["hide"].help)]
OutFolder = Annotated[
    Path, typer.Option("--out", metavar="DIR", help="The folder for the results and the report.")
]
Report = Annotated[Path | None, typer.Option(metavar="FILE.html", help=JOB_OPTIONS["report"].help)]
Overwrite = Annotated[
    bool,
    typer.Option("--overwrite", help=JOB_OPTIONS["overwrite"].help, rich_help_panel=Panel.RUNNING),
]
IgnoreVerdict = Annotated[
    bool,
    typer.Option(
        "--ignore-verdict",
        help="Use the model even if its fit got a no.",
        rich_help_panel=Panel.RUNNING,
    ),
]
Json = Annotated[
    bool,
    typer.Option(
        "--json", help="Print the result as one JSON object.", rich_help_panel=Panel.RUNNING
    ),
]
Device = Annotated[str, typer.Option(help=OPTIONS["device"].help, rich_help_panel=Panel.RUNNING)]
MaxAdvantage = Annotated[
    list[str] | None,
    typer.Option(metavar=OPTIONS["max_advantage"].metavar, help=OPTIONS["max_advantage"].help),
]


def flag(declared: Option) -> inspect.Parameter:
    """A declared option, as a parameter that Typer turns into its flag."""
    option = typer.Option(
        _spelling(declared),
        help=declared.help,
        metavar=declared.metavar,
        rich_help_panel=declared.panel,
    )
    kind = _TYPES[declared.kind]
    return inspect.Parameter(
        declared.name,
        inspect.Parameter.KEYWORD_ONLY,
        default=False if kind is bool else None,
        annotation=Annotated[kind if kind is bool else kind | None, option],
    )


def flags(*names: str) -> tuple[inspect.Parameter, ...]:
    return tuple(flag(OPTIONS[name]) for name in names)


def with_flags(*groups: Sequence[Any]) -> Callable[[Callable[..., None]], Callable[..., None]]:
    """Show Typer these flags in place of a command's **flags, before its keyword-only ones."""

    def decorate(command: Callable[..., None]) -> Callable[..., None]:
        own = list(inspect.signature(command).parameters.values())[:-1]
        last = [parameter for parameter in own if parameter.kind is parameter.KEYWORD_ONLY]
        shown = [*own[: len(own) - len(last)], *itertools.chain(*groups), *last]

        @functools.wraps(command)
        def run(**given: Any) -> None:
            command(**given)

        run.__signature__ = inspect.Signature(shown)  # type: ignore[attr-defined]
        return run

    return decorate


def python_options(
    given: dict[str, Any], declared: Mapping[str, Option] = OPTIONS
) -> dict[str, Any]:
    """The flags that were given, as keyword arguments. Bad text raises InputError."""
    return {
        name: _parsed(declared[name], text)
        for name, text in given.items()
        if text is not None and text is not False
    }


def names(texts: str | Sequence[str] | None) -> list[str] | None:
    if texts is None:
        return None
    joined = texts if isinstance(texts, str) else ",".join(texts)
    return [name.strip() for name in joined.split(",") if name.strip()]


def numbers(text: str | None, flag: str, separator: str = ",") -> list[float] | None:
    return None if text is None else [_number(number, flag) for number in text.split(separator)]


def budget(texts: Sequence[str] | None) -> Any:
    """One number for all hidden attributes, with COL=A for those that differ."""
    pairs = [text.rpartition("=") for text in texts or ()]
    given = {name.strip() or "*": _number(value, "--max-advantage") for name, _, value in pairs}
    if len(given) < len(pairs):
        raise InputError("--max-advantage is given twice for one attribute. Write COL=A for each.")
    return given["*"] if list(given) == ["*"] else given or None


def _spelling(option: Option) -> str:
    return option.flag or f"--{option.name.replace('_', '-')}"


def _parsed(option: Option, text: Any) -> Any:
    match option.kind:
        case "path":
            return path_or_url(text)
        case "names":
            return names(text)
        case "numbers":
            return numbers(text, _spelling(option))
        case "ratio":
            return numbers(text, _spelling(option), ":")
        case "bins":
            return _bins(text)
        case "budget":
            return budget(text)
        case "pairs":
            return _pairs(text, option)
    return text


def _pairs(texts: Sequence[str], option: Option) -> dict[str, str]:
    pairs = [pair.rpartition("=") for pair in names(texts) or ()]
    given = {name.strip(): value.strip() for name, _, value in pairs}
    if not given or "" in given or len(given) < len(pairs):
        raise InputError(f"Write {_spelling(option)} {option.metavar}, naming each column once.")
    return given


def _bins(texts: Sequence[str]) -> Any:
    by_column: dict[str, Any] = {}
    for name, _, value in (text.rpartition("=") for text in texts):
        by_column[name] = int(value) if value.strip().isdigit() else _edges(value)
        if name and value.strip().isdigit() and int(value) > _USUAL_BINS:
            warnings.warn(
                f"--bins {name}={value} asks for {value} bins. To cut at that value instead, write "
                f"{name}={value}.0.",
                stacklevel=1,
            )
    if "" in by_column and (len(by_column) > 1 or not isinstance(by_column[""], int)):
        raise InputError("Give --bins one whole number, or COL=N or COL=EDGE,EDGE for each column.")
    return by_column.get("", by_column)


def _edges(text: str) -> list[float]:
    try:
        return [float(edge) for edge in text.split(",")]
    except ValueError:
        raise InputError(
            f"--bins takes numbers, as in age=4 or age=30,50, and not '{text}'. To cut dates, add "
            "a column that says which side each date is on."
        ) from None


def _number(text: str, flag: str) -> float:
    try:
        return float(text)
    except ValueError:
        raise InputError(f"{flag} needs a number such as 0.05, not '{text}'.") from None


_SHARED = [name for name in OPTIONS if name in Options.__annotations__]
_READING = [name for name in _SHARED if name in SourceOptions.__annotations__ or name == "device"]
_JUDGING = [name for name in _SHARED if OPTIONS[name].panel is Panel.AUDIT]

INPUTS = flags(*_READING)
LEARNING = flags(*(name for name in _SHARED if name not in _READING + _JUDGING))
JUDGING = flags(*_JUDGING)
HIDING = flags(*(name for name in OPTIONS if name not in _SHARED))
