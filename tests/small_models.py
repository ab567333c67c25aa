"""Cheap, real models, for tests of what is done with a result and not of how good it is."""

from contextlib import contextmanager

import pytest


@contextmanager
def small_models():
    """Closed-form attackers, the forecast's rough code, and no forecast beside a vector.

    A test that takes the audit's word that a release is private must not use this.
    """
    from attrveil.auditing import panel
    from attrveil.hiders.code import crossfit, hider
    from attrveil.workflows import selecting

    slow = ("linear", "whitened linear", "focused quadratic", "network", "boosted trees")
    with pytest.MonkeyPatch.context() as patch:
        for name in slow:
            patch.setitem(panel.CLASSIFIERS, name, panel.CLASSIFIERS["quadratic"])
        patch.setattr(hider.CodeHider.prepare, "__defaults__", (crossfit.QUICK, None))
        patch.setattr(selecting, "quick_forecast", lambda workspace: ())
        yield
