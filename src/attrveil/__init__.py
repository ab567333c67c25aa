"""Keep one attribute, hide another, and measure what a fresh attacker can still infer.

The names here and in `attrveil.extend` are the whole public API. Each is imported on first use,
because PyTorch is slow to load.
"""

import importlib
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from attrveil.core.errors import InputError
    from attrveil.core.records import Estimate
    from attrveil.hiders.adversarial import AdversarialHider, defender_loss
    from attrveil.hiders.code.hider import CodeHider, ScoreHider
    from attrveil.hiders.embedding import EmbeddingHider
    from attrveil.hiders.linear import LinearHider
    from attrveil.io.opening import adult
    from attrveil.model.model import Model, load
    from attrveil.study.runner import run_study
    from attrveil.workflows.audit import attack, audit
    from attrveil.workflows.certify import certify
    from attrveil.workflows.diagnose import diagnose
    from attrveil.workflows.fit import fit
    from attrveil.workflows.release import release
    from attrveil.workflows.scan import affinity, sample_weights, scan
    from attrveil.workflows.sweep import sweep

__version__ = "0.3.0"
__all__ = [
    "AdversarialHider",
    "CodeHider",
    "EmbeddingHider",
    "Estimate",
    "InputError",
    "LinearHider",
    "Model",
    "ScoreHider",
    "adult",
    "affinity",
    "attack",
    "audit",
    "certify",
    "defender_loss",
    "diagnose",
    "fit",
    "load",
    "release",
    "run_study",
    "sample_weights",
    "scan",
    "sweep",
]

_HOMES = {
    "AdversarialHider": "hiders.adversarial",
    "CodeHider": "hiders.code.hider",
    "EmbeddingHider": "hiders.embedding",
    "Estimate": "core.records",
    "InputError": "core.errors",
    "LinearHider": "hiders.linear",
    "Model": "model.model",
    "ScoreHider": "hiders.code.hider",
    "adult": "io.opening",
    "affinity": "workflows.scan",
    "attack": "workflows.audit",
    "audit": "workflows.audit",
    "certify": "workflows.certify",
    "defender_loss": "hiders.adversarial",
    "diagnose": "workflows.diagnose",
    "fit": "workflows.fit",
    "load": "model.model",
    "release": "workflows.release",
    "run_study": "study.runner",
    "sample_weights": "workflows.scan",
    "scan": "workflows.scan",
    "sweep": "workflows.sweep",
}


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module 'attrveil' has no attribute '{name}'")
    return getattr(importlib.import_module(f"attrveil.{_HOMES[name]}"), name)


def __dir__() -> list[str]:
    return __all__
