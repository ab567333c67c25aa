"""From what the user asked for to a hider."""

import inspect
from collections.abc import Sequence
from dataclasses import dataclass

from torch import nn

from attrveil.advice.lambda_rule import Preference
from attrveil.core import limits
from attrveil.core.errors import InputError
from attrveil.hiders.base import Hider
from attrveil.hiders.registry import HIDERS
from attrveil.workflows.options import Budget, one_of
from attrveil.workflows.workspace import Workspace

DEFAULT_BUDGET = 0.05


@dataclass(frozen=True)
class Request:
    """The arguments of `fit` that concern the hider."""

    method: str = "auto"
    max_advantage: Budget | None = None
    privacy_weight: float | None = None
    dim: int | None = None
    prefer: Preference = "privacy"
    encoder: nn.Module | None = None
    impose_sr: float | None = None
    cell_ratio: Sequence[float] | None = None


def choose_method(request: Request, keeps: bool, protocol: str | None) -> tuple[str, str]:
    """The hider's name and why it was taken. Options that it cannot use are refused."""
    method, reason = one_of("method", request.method, ("auto", *HIDERS)), "you asked for it"
    papers = request.privacy_weight is not None or request.encoder is not None
    if method == "auto":
        if papers or protocol == "paper":
            method, reason = (
                "adversarial",
                "lambda, an encoder and the paper's protocol belong to it",
            )
        elif keeps and request.dim is None:
            method, reason = "code", "there is an attribute to keep, and no --dim was asked for"
        else:
            method = "embedding"
            reason = "a --dim was asked for" if keeps else "no attribute to keep was named"
    if papers and method != "adversarial":
        raise InputError(
            f"Only the adversarial hider has a lambda or an encoder. Give the {method} hider a "
            "budget with --max-advantage."
        )
    if HIDERS[method].needs_target and not keeps:
        raise InputError(
            f"The {method} hider needs an attribute to keep. Give --keep, or --method embedding."
        )
    if request.dim is not None and method in ("code", "linear"):
        raise InputError(f"The {method} hider sets its own width. Leave out --dim or --method.")
    if request.dim is not None and not 1 <= request.dim <= limits.MAX_DIM:
        raise InputError(f"--dim is {request.dim}. Give a number from 1 to {limits.MAX_DIM}.")
    if request.privacy_weight is not None and not 0 <= request.privacy_weight <= 1:
        raise InputError(f"--lambda is {request.privacy_weight}. Give a number from 0 to 1.")
    return method, f"The {method} hider was used because {reason}."


def build_hider(method: str, request: Request, workspace: Workspace) -> Hider:
    settings = workspace.settings
    offered = {
        "dim": request.dim,
        "encoder": request.encoder,
        "view": settings.view,
        "metric": settings.metric,
        "random_state": settings.seed,
        "device": str(workspace.device),
    }
    takes = inspect.signature(HIDERS[method]).parameters
    return HIDERS[method](**{k: v for k, v in offered.items() if k in takes and v is not None})
