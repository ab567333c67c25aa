"""Every shared option, declared once for Python, the command line and studies.

To add one, annotate a field of `Options` or `Request` with an `Option`. It is then a flag, a key
in a study's spec, and part of the record of a run. A field of `Options` reaches the field of
`AuditSettings` that has its name. A field of `Request` also needs its keyword in `fit`.

`--help` reads this module, so it imports nothing that is slow to load.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from enum import StrEnum
from typing import TYPE_CHECKING, Annotated, Any, Literal, cast

from attrveil.core.errors import InputError, unknown_name
from attrveil.io.options import Names, SourceOptions

if TYPE_CHECKING:
    from torch import nn

    from attrveil.selection.diagnosis import Preference

Budget = float | Mapping[str, float]
DEFAULT_BUDGET = 0.05
EVERY_OTHER = "*"  # in a mapping of budgets

# The command line and a study each know how to read a value of each kind.
Kind = Literal[
    "text",
    "path",
    "switch",
    "integer",
    "number",
    "names",
    "texts",  # one at a time, since they may hold commas
    "numbers",
    "ratio",
    "bins",
    "budget",
    "pairs",
    "tables",  # only in a job file and in Python
]
Place = Literal["study", "dataset", "hider"]


class Panel(StrEnum):
    """The groups of options in --help, in their order."""

    MAIN = "Main options"
    COLUMNS = "Columns"
    RECIPIENT = "What the recipient knows"
    DATABASES = "Databases"
    SYNTHESIS = "The synthetic rows"
    BATCHES = "Later batches"
    LARGE = "Large tables"
    METHOD = "The model"
    AUDIT = "How the output is judged"
    INPUTS = "Vectors, text and images"
    PAPER = "The paper's adversarial method"
    READING = "Reading the file"
    RUNNING = "Running"


@dataclass(frozen=True)
class Option:
    kind: Kind
    help: str
    panel: Panel = Panel.MAIN
    metavar: str | None = None
    choices: tuple[str, ...] = ()  # the first is the default
    study: Place | None = "dataset"  # the table of a spec that takes it, if any does
    flag: str | None = None  # if it is not the name with hyphens
    binds_model: bool = False  # a switch that a model records, and that its later audits keep
    for_hider: bool = False  # it goes to the hider's constructor, under its name
    name: str = ""  # that of the field that it annotates


# How to read the data. `SourceOptions` has their types, next to the code that reads files.
_SOURCE = {
    "features": Option(
        "path",
        "Vectors or sensor windows to use as the inputs: a file, or a column of lists.",
        Panel.INPUTS,
        "X.npy",
    ),
    "text": Option("text", "A column of texts to use as the inputs.", Panel.INPUTS, "COL"),
    "images": Option("path", "The folder that the image paths start from.", Panel.INPUTS, "DIR"),
    "image_column": Option("text", "A column of image paths.", Panel.INPUTS, "COL"),
    "skip_bad_images": Option("switch", "Leave out rows whose image cannot be read.", Panel.INPUTS),
    "drop": Option("names", "Columns to leave out, such as names and ids.", Panel.COLUMNS, "A,B"),
    "categorical": Option(
        "names", "Columns whose numbers are codes, and not amounts.", Panel.COLUMNS, "A,B"
    ),
    "group": Option(
        "text",
        "The column that identifies a person, if people have several rows.",
        Panel.COLUMNS,
        "COL",
    ),
    "split": Option("text", "A column that marks each row as train or test.", Panel.COLUMNS, "COL"),
    "names": Option("names", "The column names, if the file has no header.", Panel.READING, "A,B"),
    "bins": Option(
        "bins",
        "How to cut an amount into classes. age=4 makes four bins of equal size, age=30,50 cuts at "
        "those values, and age=65.0 cuts at that one.",
        Panel.COLUMNS,
        "SPEC",
    ),
    "lfw_threshold": Option(
        "number",
        "The score above which an attribute of the LFW faces counts as present.",
        Panel.INPUTS,
    ),
    "separator": Option(
        "text", "The character between columns, if it cannot be detected.", Panel.READING
    ),
    "decimal": Option(
        "text", "The decimal mark (. or ,), if it cannot be detected.", Panel.READING
    ),
    "day_first": Option(
        "names", "Columns in which 01/02/2024 is 1 February.", Panel.READING, "A,B"
    ),
    "month_first": Option(
        "names", "Columns in which 01/02/2024 is 2 January.", Panel.READING, "A,B"
    ),
    "encoding": Option("text", "The text encoding, if it is not UTF-8.", Panel.READING),
    "sheet": Option("text", "The sheet to read from a workbook.", Panel.READING),
    "table": Option("text", "The table or view to read from a database.", Panel.READING, "NAME"),
}


class Options(SourceOptions, total=False):
    """What diagnose, fit, sweep and audit share. An option that is None counts as not given."""

    device: Annotated[
        str,
        Option(
            "text",
            "Where to compute: auto (the default), cpu, cuda or cuda:N.",
            Panel.RUNNING,
            study=None,
        ),
    ]
    backbone: Annotated[
        str | None,
        Option(
            "text",
            "The pretrained model that turns images or texts into vectors, or none to train from "
            "pixels.",
            Panel.INPUTS,
            "NAME",
        ),
    ]
    input_size: Annotated[
        int | None,
        Option(
            "integer",
            "The side of an image in pixels, or the length of a text in tokens.",
            Panel.INPUTS,
        ),
    ]
    pooling: Annotated[
        str | None,
        Option("text", "How the backbone's tokens are combined into one vector.", Panel.INPUTS),
    ]
    seed: Annotated[
        int, Option("integer", "The random seed (default 0).", Panel.RUNNING, study=None)
    ]
    view: Annotated[
        str | None,
        Option(
            "text",
            "What counts against the budget: everything that leaks (overall, the default), or "
            "only what the kept column does not itself reveal (beyond-target).",
            Panel.AUDIT,
            choices=("overall", "beyond_target"),
            study="study",
        ),
    ]
    metric: Annotated[
        str | None,
        Option(
            "text",
            "How to score the kept column: balanced (the default), in which every class counts "
            "the same, or accuracy.",
            Panel.AUDIT,
            choices=("balanced", "accuracy"),
            study="study",
        ),
    ]
    protocol: Annotated[
        str | None,
        Option(
            "text",
            "Which attackers to train: all of them (strict, the default), or the single, weaker "
            "one of the paper (paper).",
            Panel.AUDIT,
            choices=("strict", "paper"),
            study=None,
        ),
    ]
    expose: Annotated[
        Names | None,
        Option(
            "names",
            "Other columns to check. The audit measures how well they can be inferred, but "
            "nothing hides them.",
            Panel.AUDIT,
            "A,B",
            study=None,
        ),
    ]
    budget_covers_pooling: Annotated[
        bool,
        Option(
            "switch",
            "With --group, apply the budget to all of a person's rows together.",
            Panel.AUDIT,
            binds_model=True,
        ),
    ]
    rows_unlinked: Annotated[
        bool,
        Option(
            "switch",
            "With --group, you state that the recipient cannot tell which rows belong to one "
            "person.",
            Panel.AUDIT,
            binds_model=True,
        ),
    ]
    budget_covers_each_class: Annotated[
        bool,
        Option(
            "switch",
            "Apply the budget to each hidden class, and not only to their average.",
            Panel.AUDIT,
            binds_model=True,
        ),
    ]
    merge_rare: Annotated[
        bool,
        Option(
            "switch",
            "Merge the hidden classes that have too few rows to be judged.",
            Panel.AUDIT,
            binds_model=True,
        ),
    ]
    unknown: Annotated[
        Names | None,
        Option(
            "names",
            "Hidden columns in which a blank only means that the value is unknown.",
            Panel.AUDIT,
            "A,B",
        ),
    ]
    repeats: Annotated[
        str | None,
        Option(
            "text",
            "Whether identical rows are copies of one record (copies) or different people "
            "(people). The default, auto, judges from the data.",
            Panel.AUDIT,
            choices=("auto", "copies", "people"),
        ),
    ]


@dataclass(frozen=True, kw_only=True)
class Request:
    """The arguments of `fit` that concern the hider. A study has axes for some of them."""

    method: Annotated[
        str,
        Option(
            "text",
            "The method: auto (the default), code, score, embedding, adversarial (the paper's) or "
            "linear.",
            Panel.METHOD,
            study="hider",
        ),
    ] = "auto"
    output: Annotated[
        str | None,
        Option(
            "text", "What the recipient gets for each row: label, score or vector.", study="hider"
        ),
    ] = None
    max_advantage: Annotated[
        Budget | None,
        Option(
            "budget",
            "The privacy budget: the largest advantage that an attacker may have, from 0 "
            "(guessing) to 1 (always right). COL=A sets it for one hidden column.",
            metavar="A|COL=A",
            study=None,
        ),
    ] = None
    also_certify: Annotated[
        Sequence[float] | None,
        Option(
            "numbers",
            "Further budgets to fit a model for. All share one 95% confidence.",
            Panel.METHOD,
            metavar="A,B",
            study=None,
        ),
    ] = None
    levels: Annotated[
        int | None,
        Option(
            "integer",
            "The number of distinct values of a score, or 0 for a continuous score.",
            Panel.METHOD,
            metavar="N",
            study="hider",
            for_hider=True,
        ),
    ] = None
    monotone: Annotated[
        Mapping[str, str] | None,
        Option(
            "pairs",
            "Make the score never fall (up) or never rise (down) as a column grows.",
            Panel.METHOD,
            metavar="COL=up|down,...",
            study=None,
        ),
    ] = None
    hidden_known: Annotated[
        bool,
        Option(
            "switch",
            "Let the model read the hidden column, which new rows must then have.",
            Panel.METHOD,
            study="hider",
        ),
    ] = False
    knows_nothing_else: Annotated[
        bool,
        Option(
            "switch",
            "With --hidden-known, you state that the recipient cannot estimate the unprotected "
            "score.",
            Panel.METHOD,
            study="hider",
        ),
    ] = False
    privacy_weight: Annotated[
        float | None,
        Option(
            "number",
            "The weight on privacy against utility, from 0 to 1.",
            Panel.PAPER,
            study=None,
            flag="--lambda",
        ),
    ] = None
    dim: Annotated[
        int | None,
        Option(
            "integer",
            "The number of dimensions of a released vector.",
            Panel.METHOD,
            metavar="N",
            study="hider",
            for_hider=True,
        ),
    ] = None
    prefer: Annotated[
        "Preference",
        Option(
            "text",
            "Whether the advised lambda should favour privacy (the default) or utility.",
            Panel.PAPER,
            metavar="privacy|utility",
            study=None,
        ),
    ] = "privacy"
    impose_sr: Annotated[
        float | None,
        Option(
            "number",
            "Resample the training rows until the kept and hidden labels have this statistical "
            "reliability (SR).",
            Panel.PAPER,
            study=None,
        ),
    ] = None
    cell_ratio: Annotated[
        Sequence[float] | None,
        Option(
            "ratio",
            "Resample the training rows to this ratio of the four combinations of kept and hidden "
            "class.",
            Panel.PAPER,
            metavar="1:3:3:1",
            study=None,
        ),
    ] = None
    useful_for: Annotated[
        Sequence[str] | None,
        Option(
            "names",
            "Other columns that the recipient will predict from a vector. The audit measures how "
            "well that works.",
            Panel.METHOD,
            "A,B",
        ),
    ] = None
    encoder: "nn.Module | None" = None  # only Python can give one


def declared_in(owner: type) -> dict[str, Option]:
    hints = owner.__annotations__.items()
    found = {name: hint.__metadata__[0] for name, hint in hints if hasattr(hint, "__metadata__")}
    return {name: replace(option, name=name) for name, option in found.items()}


OPTIONS = {
    name: replace(option, name=name)
    for name, option in (_SOURCE | declared_in(Options) | declared_in(Request)).items()
}
MODEL_TERMS = tuple(name for name, option in OPTIONS.items() if option.binds_model)


def value_of(name: str, given: Mapping[str, Any]) -> Any:
    """One of its choices, a switch as a bool, or else the value as it was given."""
    option, value = OPTIONS[name], given.get(name)
    if option.choices:
        return one_of(name, value, option.choices)
    return bool(value) if option.kind == "switch" else value


def source_options(options: Options) -> SourceOptions:
    for name in options:
        if name not in Options.__annotations__:
            raise unknown_name("option", name, Options.__annotations__)
    given = {key: value for key, value in options.items() if key in SourceOptions.__annotations__}
    return cast(SourceOptions, given)


def one_of(what: str, value: str | None, choices: Sequence[str]) -> Any:
    """The first choice is the default."""
    choice = choices[0] if value is None else str(value).strip().lower().replace("-", "_")
    if choice not in choices:
        raise unknown_name(what, str(value), choices)
    return choice


def signs_of(monotone: Mapping[str, str]) -> dict[str, int]:
    if not isinstance(monotone, Mapping):
        raise InputError('monotone maps columns to directions, as in {"age": "up"}.')
    signs = {"up": 1, "down": -1}
    return {
        str(name): signs[one_of("direction", str(way), tuple(signs))]
        for name, way in monotone.items()
    }


def budgets_by_name(budget: Budget | None, hidden: Sequence[str]) -> dict[str, float]:
    if budget is None:
        return {}
    given = dict(budget) if isinstance(budget, Mapping) else {EVERY_OTHER: budget}
    if EVERY_OTHER in given:
        given = dict.fromkeys(hidden, given.pop(EVERY_OTHER)) | given
    by_folded = {name.casefold(): name for name in hidden}
    budgets = {}
    for name, value in given.items():
        if name.casefold() not in by_folded:
            raise unknown_name("hidden attribute", name, hidden)
        if not 0 <= value <= 1:
            raise InputError(
                f"A budget of {value} is not an advantage. Give a number from 0 (chance) to 1 "
                "(always right), such as 0.05."
            )
        budgets[by_folded[name.casefold()]] = float(value)
    if missing := [name for name in hidden if name not in budgets]:
        raise InputError(f"'{missing[0]}' has no budget. Give one to each hidden attribute.")
    return budgets
