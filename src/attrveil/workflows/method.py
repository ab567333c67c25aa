"""From what the user asked for to a hider."""

import inspect

from attrveil.core import limits
from attrveil.core.errors import InputError
from attrveil.hiders.base import Hider
from attrveil.hiders.registry import DEFAULTS, HIDERS, PAPERS
from attrveil.workflows.options import OPTIONS, Request, one_of
from attrveil.workflows.workspace import Workspace

MAX_FURTHER_BUDGETS = 9
LAMBDA = "privacy_weight"


def choose_method(request: Request, keeps: bool, protocol: str | None) -> tuple[str, str]:
    """The hider's name and why it was taken. Options that it cannot use are refused."""
    method = one_of("method", request.method, ("auto", *HIDERS))
    output = request.output and one_of("output", request.output, tuple(DEFAULTS))
    if method != "auto":
        hider, reason = HIDERS[method], "you asked for it"
    elif _sets_papers_options(request) or protocol == "paper":
        hider, reason = PAPERS, "lambda, an encoder and the paper's protocol belong to it"
    elif output:
        hider, reason = DEFAULTS[output], f"you asked for a {output}"
    elif keeps and request.dim is None:
        hider = DEFAULTS["label"]
        reason = "there is an attribute to keep, and no --dim was asked for"
    else:
        hider = DEFAULTS["vector"]
        reason = "a --dim was asked for" if keeps else "no attribute to keep was named"
    _check(hider, request, keeps, output)
    return hider.name, f"The {hider.name} hider was used because {reason}."


def build_hider(method: str, request: Request, workspace: Workspace) -> Hider:
    settings = workspace.settings
    offered = {
        **{name: getattr(request, name) for name, each in OPTIONS.items() if each.for_hider},
        "encoder": request.encoder,
        "view": settings.view,
        "metric": settings.metric,
        "random_state": settings.seed,
        "device": str(workspace.device),
    }
    hider = HIDERS[method]
    return hider(**{k: v for k, v in offered.items() if _takes(hider, k) and v is not None})


def knob_name(hider: Hider) -> str:
    """As the user knows it."""
    return "lambda" if hider.setting_name == LAMBDA else hider.setting_name


def _sets_papers_options(request: Request) -> bool:
    return request.privacy_weight is not None or request.encoder is not None


def _takes(hider: type[Hider], option: str) -> bool:
    return option in inspect.signature(hider).parameters


def _check(hider: type[Hider], request: Request, keeps: bool, output: str | None) -> None:
    name, vectors = hider.name, DEFAULTS["vector"].name
    if (request.privacy_weight is not None and hider.setting_name != LAMBDA) or (
        request.encoder is not None and not _takes(hider, "encoder")
    ):
        raise InputError(
            f"Only the {PAPERS.name} hider has a lambda or an encoder. Give the {name} hider a "
            "budget with --max-advantage."
        )
    if output and output != hider.output:
        raise InputError(
            f"The {name} hider releases a {hider.output}, not a {output}. Leave out --output, or "
            "the option that chose this hider."
        )
    if hider.needs_target and not keeps:
        raise InputError(
            f"The {name} hider needs an attribute to keep. Give --keep, or --method {vectors}."
        )
    if request.dim is not None and not _takes(hider, "dim"):
        chooser = "--output" if request.output else "--method"
        raise InputError(f"The {name} hider sets its own width. Leave out --dim or {chooser}.")
    if request.dim is not None and not 1 <= request.dim <= limits.MAX_DIM:
        raise InputError(f"--dim is {request.dim}. Give a number from 1 to {limits.MAX_DIM}.")
    if request.privacy_weight is not None and not 0 <= request.privacy_weight <= 1:
        raise InputError(f"--lambda is {request.privacy_weight}. Give a number from 0 to 1.")
    if request.hidden_known and not hider.can_use_hidden:
        raise InputError(
            f"The {name} hider cannot use the hidden column. Leave out --hidden-known or --method."
        )
    if request.also_certify and not hider.few_symbols:
        raise InputError("--also-certify is for a label or a score, which are certified.")
    if len(request.also_certify or ()) > MAX_FURTHER_BUDGETS:
        raise InputError(f"--also-certify takes at most {MAX_FURTHER_BUDGETS} budgets.")
    if request.useful_for and hider.output != "vector":
        raise InputError(
            f"--useful-for is for a vector. To see what a {hider.output} tells of other columns, "
            "name them in --expose."
        )
