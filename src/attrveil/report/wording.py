"""A verdict in plain words, for the terminal and the report alike."""

import math
from typing import Any

Json = dict[str, Any]

_HEADLINES = {
    "certified": "Certified: no attacker who sees one released row can exceed the budget.",
    "met": "Met: the attackers that were tried stay within the budget. Measured, not proved.",
    "exceeded": "Exceeded: an attacker learns more than the budget allows. This is not private.",
    "inconclusive": "Inconclusive: the budget is not shown to be met. Do not treat it as private.",
    None: "No budget was set, so there is no verdict.",
}


def figure(value: Json | float | None) -> str:
    """A number, or an estimate with its interval."""
    if value is None:
        return "-"
    if not isinstance(value, dict):
        return f"{value:.3f}"
    return f"{figure(value['value'])} ({figure(value['low'])} to {figure(value['high'])})"


def verdict_sentences(result: Json) -> list[str]:
    """The headline, then what is kept, what an attacker gets, and how sure that is."""
    view = result[result["view"]]
    sentences = [_HEADLINES[result["verdict"]]]
    if result["view"] == "beyond_target":
        sentences.append(
            "This covers only what leaks on top of the kept attribute. Counting what that gives "
            f"away, the attacker's advantage is {figure(result['overall']['advantage'])}."
        )
    sentences += [_kept(each, result["metric"]) for each in view["kept"]]
    for each in view["hidden"]:
        sentences += _hidden(each, trusted=not view["doubts"])
    if result["verdict"] == "inconclusive" and view["doubts"]:
        sentences.append(f"Why: {view['doubts'][0]}")
    return sentences


def _kept(kept: Json, metric: str) -> str:
    kind = "balanced accuracy" if metric == "balanced" else "accuracy"
    before = kept["baseline_accuracy"]
    against = f", against {before['value']:.1%} from the unprotected inputs" if before else ""
    reached = kept["target_accuracy"]["value"]
    return f"A recipient predicts {kept['name']} with {reached:.1%} {kind}{against}."


def _hidden(hidden: Json, trusted: bool) -> list[str]:
    budget, before, pooled = (
        hidden["budget"],
        hidden["baseline_accuracy"],
        hidden["pooled_advantage"],
    )
    against = f"; unprotected, {before['value']:.1%}" if before else ""
    limit = "" if budget is None else f", for a budget of {budget:g}"
    sentences = [
        f"The strongest attacker guesses {hidden['name']} with "
        f"{hidden['attacker_accuracy']['value']:.1%} balanced accuracy (chance is "
        f"{hidden['chance']:.1%}{against}): an advantage of {figure(hidden['advantage'])}{limit}."
    ]
    if hidden["advantage"]["value"] < 0:
        sentences[0] += " Below chance is no safer than chance, so go by the interval's upper end."
    if budget is None and hidden["advantage"]["low"] > 0.05:
        sentences.append(f"So {hidden['name']} is not hidden.")
    if (certificate := hidden["certificate"]) and trusted:
        bound = math.ceil(certificate["advantage"] * 1000) / 1000  # a bound is never rounded down
        sentences.append(
            f"With {certificate['confidence']:.0%} confidence, no possible attacker has an "
            f"advantage over {bound:.3f}."
        )
        if needed := certificate["rows_needed"]:
            sentences[-1] += (
                f" Certifying the budget would take about {needed:,} test rows; there are "
                f"{certificate['rows']:,}."
            )
    if pooled:
        sentences.append(
            f"With all the released rows of a person, the advantage is {figure(pooled)}."
        )
    return sentences
