"""The paper's rule for choosing lambda (section 5.3)."""

from dataclasses import dataclass
from typing import Literal

from attrveil.core.errors import unknown_name
from attrveil.correlation.statistical import sr_misleads

Preference = Literal["privacy", "utility"]


@dataclass(frozen=True)
class Advice:
    lambda_: float
    prefer: Preference
    reason: str


def advise_lambda(sr: float, association: float, fr: float | None, prefer: Preference) -> Advice:
    """Where SR misleads, the squared association stands in: the two agree on balanced labels."""
    if prefer not in ("privacy", "utility"):
        raise unknown_name("preference", prefer, ("privacy", "utility"))
    misleads = sr_misleads(sr, association)
    tie = association**2 if misleads else sr
    figure = f"squared association {tie:.2f}, as SR misleads here" if misleads else f"SR {sr:.2f}"
    for_privacy = prefer == "privacy"
    if fr is not None and fr >= 0.5:
        value = 0.7 if for_privacy else 0.3
        why = f"the two attributes rest on the same features (FR {fr:.2f}), so one must give way"
    elif tie >= 0.6:
        value, why = 0.7, f"the labels nearly determine each other ({figure})"
    elif tie >= 0.4:
        value = 0.5 if for_privacy else 0.3
        why = f"the labels go together ({figure}), and more than 0.5 costs more than it hides"
    else:
        value = 0.7 if for_privacy else 0.3
        why = f"the labels are only loosely tied ({figure}), so it is a matter of preference"
    reason = f"With a preference for {prefer}, start at lambda {value}: {why}."
    return Advice(value, prefer, reason)
