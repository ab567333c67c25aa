"""Cheap, real models, for tests of what is done with a result and not of how good it is."""

from contextlib import contextmanager

import pytest


@contextmanager
def small_hiders():
    """The forecast's rough code, and no forecast for a vector. The audit keeps its strength."""
    from attrveil.api import selecting
    from attrveil.hiders.code import crossfit, hider

    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(hider.CodeHider.prepare, "__defaults__", (crossfit.QUICK, None))
        patch.setattr(selecting, "quick_forecast", lambda workspace: ())
        yield


@contextmanager
def small_models():
    """Small hiders, and closed-form attackers.

    A test that asserts a passing verdict must not use this.
    """
    from attrveil.auditing import panel

    slow = ("linear", "whitened linear", "focused quadratic", "network", "boosted trees")
    with small_hiders(), pytest.MonkeyPatch.context() as patch:
        for name in slow:
            patch.setitem(panel.CLASSIFIERS, name, panel.CLASSIFIERS["quadratic"])
        yield
