"""An audit, a fit or the demo: the decision, the chart, and how the release was made."""

from attrveil.report.frontier import plots
from attrveil.report.verdict import decide
from attrveil.report.wording import Json

__all__ = ["decide", "method", "plots"]


def method(result: Json) -> list[str]:
    """How the release was made."""
    sentences = [result["reason"], result["good_for"]]
    if symbols := result["details"].get("symbols"):
        meanings = (f"{n} for class '{name}'" for n, name in enumerate(symbols))
        sentences.append(f"The symbols are {', '.join(meanings)}.")
    if result.get("hidden_known"):
        sentences.append("The model reads the hidden columns too, and refuses rows without them.")
    if calibration := result.get("calibration"):
        sentences.append(
            "The test rows chose it from a family that was fixed beforehand. The certificate "
            "covers that choice, but the utility on those rows is slightly flattered."
        )
        if diluted := calibration["diluted"]:
            sentences.append(
                f"To be certified on so few rows, it gives at least {diluted:.0%} of them the "
                "commonest answer."
            )
    else:
        sentences.append(f"Its {result['setting_name']} is {result['setting']:.3g}.")
    sentences += [result["price"]["explanation"]] if result.get("price") else []
    return sentences + ([result["advice"]["reason"]] if result["advice"] else [])
