"""May this be released? Every sentence of the decision on a judged release.

`auditing.verdict` decides, and this module only finds the words, from JSON. `explain` and
`cost_of_budget` give the sentences that a result stores. `decide` builds on those for the terminal
and the page, so it also serves a result that was saved long ago.
"""

import math
from collections.abc import Sequence
from typing import NamedTuple

from attrveil.report import recipient
from attrveil.report.decision import (
    Decision,
    Gauge,
    Json,
    Tone,
    accuracy_gauge,
    asked_for,
    bound,
    figure,
    hidden_worst_first,
    listed,
    passes,
)

_REFUSALS = {
    "exceeded": "No: the budget is exceeded. This is not private.",
    "inconclusive": "Not yet: the audit is inconclusive. Do not treat this as private.",
    None: "Not judged: no budget was set, so there is no verdict.",
}
_SIDES = {"exceeded": "over", "inconclusive": "which reaches past"}  # of the budget
_RELEASE = "Release these values and nothing beside them."
_APPLY = "Apply the model with `attrveil transform`. Hand over its output, never the model."
_WATCH = "Audit again when the data changes."
_WORTH_A_REFIT = 0.03  # of the utility
_CLEARLY_READABLE = 0.05  # an advantage that deserves a word even with no budget


def decide(result: Json) -> Decision:
    """Of an audit or a fit. Every field that format 1 lacks is optional."""
    fitted = result["command"] != "audit"
    shortcomings = recipient.shortcomings(result)
    tone, headline, reasons = _answer(result, shortcomings)
    steps = tuple(result.get("next_steps", ()))
    if passes(result["verdict"]) and not shortcomings:
        steps += (_APPLY if fitted else _RELEASE, _WATCH)
    if not steps or result["verdict"] == "exceeded":
        steps += _remedies(result)
    return Decision(
        tone=tone,
        headline=headline,
        reasons=reasons,
        budget=(*_budgets(result), *_further_budgets(result)),
        recipient=(*recipient.gets(result), *([recipient.output(result)] if fitted else [])),
        attacker=_attacker_gets(result),
        not_covered=_not_covered(result),
        next_steps=steps,
        gauges=(*recipient.gauges(result), *_attacker_gauges(result)),
    )


# What a result stores


class Explanation(NamedTuple):
    reasons: tuple[str, ...]  # why each attribute that did not clear its budget failed to
    next_steps: tuple[str, ...]  # what would settle that
    not_covered: tuple[str, ...]  # particular to these rows; the threat model has the rest
    warnings: tuple[str, ...]


def explain(assessed: Sequence[Json], gaps: Sequence[str], terms: Json, n_test: int) -> Explanation:
    """From the audit's assessment of each hidden attribute, and its settings as `terms`."""
    reasons: list[str] = []
    steps: list[str] = []
    uncovered, warnings = list(gaps), []
    exceeded = any(each["finding"]["verdict"] == "exceeded" for each in assessed)
    failure = "exceeded" if exceeded else "inconclusive"
    for each in assessed:
        hidden, budget = each["finding"], each["finding"]["budget"]
        uncovered += _measured_but_not_judged(hidden, terms)
        warnings += [doubt["reason"] for doubt in each["set_aside"]]
        warnings += _leaks_outside_budget(hidden, terms)
        if budget is None or hidden["verdict"] != failure:
            continue
        if not exceeded or each["inside_bins"]:
            reasons += [doubt["reason"] for doubt in each["doubts"]]
            steps += [doubt["remedy"] for doubt in each["doubts"] if doubt["remedy"]]
        for subject, advantage, certificate, *_ in each["deciding"]:
            reasons.append(
                f"The advantage on {subject} is {figure(advantage)}, {_SIDES[failure]} the budget "
                f"of {budget:g}."
            )
            if exceeded:
                steps.append("Do not release it at this budget.")
            elif terms["chosen_for_budget"]:  # at another budget it would be another release
                steps.append(f"Fit on more rows, which narrow the interval for {subject}.")
            else:
                steps.append(_to_settle(subject, advantage, certificate, budget, n_test))
        steps += () if exceeded else each["shortcuts"]
    parts = (reasons, steps, uncovered, warnings)
    return Explanation(*(tuple(dict.fromkeys(each)) for each in parts))


def cost_of_budget(fit: Json) -> tuple[list[str], list[str]]:
    """Warnings that the budget has left little of a fitted release, and what would mend it."""
    price, calibration, utility = fit["price"], fit["calibration"], fit[fit["view"]]["utility"]
    warnings, steps = recipient.coarseness(fit), []
    if fit.get("cut_off_advantage") is not None and not passes(fit["verdict"]):
        steps.append("Leave out --levels 0: a score in levels can be certified on these rows.")
    little = utility and utility["value"] < recipient.NEXT_TO_NOTHING
    if calibration and (calibration["constant"] or little):
        warnings.append("This release keeps next to nothing, so it is not worth deploying.")
        if price and price["utility_with_more_rows"] < 2 * recipient.NEXT_TO_NOTHING:
            other_view = ", or use --view beyond-target" if fit["view"] == "overall" else ""
            steps.append(
                "More rows would not help: what is kept itself gives the secret away. Loosen the "
                f"budget{other_view}."
            )
    return warnings, steps + _to_keep_more(fit)


def _to_keep_more(fit: Json) -> list[str]:
    """Each remedy of the price that should beat what this fit has reached."""
    outlooks = (fit["price"] or {}).get("outlooks", ())
    reached = min(recipient.shares_kept(fit).values(), default=0.0) * passes(fit["verdict"])
    ways = [
        f"about {each['rows']:,} rows should keep {each['utility']:.0%}"
        if each["budget"] == outlooks[0]["budget"]
        else f"a budget of {each['budget']:g} should keep {each['utility']:.0%}"
        for each in outlooks[1:]
        if each["utility"] > reached + _WORTH_A_REFIT
    ]
    if not ways:
        return []
    opening = f"This keeps {max(reached, 0):.0%} of the utility" if reached else "To do better"
    return [f"{opening}: {', and '.join(ways)}."]


def _to_settle(
    subject: str, advantage: Json, certificate: Json | None, budget: float, n_test: int
) -> str:
    accept = f"accept a budget of {math.ceil(_upper_bound(advantage, certificate) * 100) / 100:g}"
    if advantage["value"] >= budget:
        return f"More rows would probably show that {subject} leaks. Hide more, or {accept}."
    # An interval narrows with the square root of the rows.
    times = ((advantage["high"] - advantage["value"]) / (budget - advantage["value"])) ** 2
    needed = certificate["rows_needed"] if certificate else None
    needed = needed or int(float(f"{n_test * max(1.2, 1.1 * times):.2g}"))
    return f"Audit {subject} on about {needed:,} test rows instead of {n_test:,}, or {accept}."


def _measured_but_not_judged(hidden: Json, terms: Json) -> list[str]:
    name, sentences = hidden["name"], []
    one = None if terms["budget_covers_each_class"] else hidden["worst_class"]
    if one and one["advantage"]["high"] > (hidden["budget"] or 0.0):
        sentences.append(
            f"The budget is for the average over the classes of {name}. On '{one['name']}' alone, "
            f"the advantage is {figure(one['advantage'])}."
        )
    if hidden["pooled_advantage"] and not terms["budget_covers_pooling"]:
        sentences.append(
            f"The budget is for one row. From all the rows of a person, the advantage on {name} "
            f"is {figure(hidden['pooled_advantage'])}."
        )
    if side := hidden["side_information"]:
        sentences.append(
            f"A recipient who has the side information has an advantage on {name} of "
            f"{side['alone']['value']:.2f}, and of {side['with_release']['value']:.2f} with the "
            "release."
        )
    return sentences


def _leaks_outside_budget(hidden: Json, terms: Json) -> list[str]:
    """Warnings of leaks that the budget was not asked to cover."""
    name, budget, warnings = hidden["name"], hidden["budget"], []
    if budget is None or hidden["verdict"] == "exceeded":
        return []
    if one := _exposed_class(hidden):
        warnings.append(
            f"The class {name} = {one['name']} is exposed far more than the average: its own "
            f"advantage is {figure(one['advantage'])}. Pass --budget-covers-each-class to hold it "
            "to the budget."
        )
    if (pooled := _pooling_leak(hidden, terms)) and hidden["advantage"]["value"] <= budget:
        warnings.append(
            f"Someone who holds all the released rows of a person learns more of {name} than the "
            f"budget: advantage {figure(pooled)}. Release one row a person, or pass "
            "--budget-covers-pooling."
        )
    if side := _linkage_leak(hidden):
        warnings.append(
            f"With the side information, the release gives {name} away: the advantage rises from "
            f"{side['alone']['value']:.2f} to {side['with_release']['value']:.2f}."
        )
    return warnings


def _exposed_class(hidden: Json) -> Json | None:
    one = hidden.get("worst_class")
    return one if one and one["advantage"]["low"] > hidden["budget"] else None


def _pooling_leak(hidden: Json, terms: Json) -> Json | None:
    pooled = None if terms.get("budget_covers_pooling") else hidden["pooled_advantage"]
    return pooled if pooled and pooled["value"] > hidden["budget"] else None


def _linkage_leak(hidden: Json) -> Json | None:
    """The attack with side information, if the release adds more than the budget to it."""
    if not (side := hidden.get("side_information")):
        return None
    allowed = max(side["alone"]["value"], 0) + hidden["budget"]
    return side if side["with_release"]["low"] > allowed else None


def _upper_bound(advantage: Json, certificate: Json | None) -> float:
    return min(advantage["high"], certificate["advantage"] if certificate else 1.0)


# The headline and its reasons


def _answer(result: Json, shortcomings: tuple[str, ...]) -> tuple[Tone, str, tuple[str, ...]]:
    """The tone, the headline and its reasons. `shortcomings` say why it is of little use."""
    verdict = result["verdict"]
    if not passes(verdict):
        return verdict or "unjudged", _REFUSALS[verdict], (*shortcomings, *_why_not(result))
    claim, caveats = _claim(result), _caveats(result)
    if shortcomings:
        headline = "Not as it stands: it keeps too little to be of use."
        return "qualified", headline, (*shortcomings, f"It is {claim}.", *caveats)
    if caveats:
        return "qualified", f"Only with care: {claim}, but a leak lies outside the budget.", caveats
    return verdict, f"Yes: {claim}.", _how_sure(result)


def _fails_by_pooling(result: Json, hidden: Json) -> bool:
    """Whether one row would have fared better than all of a person's rows did."""
    pooled = hidden["pooled_advantage"]
    return asked_for(result, "budget_covers_pooling") and _decides(pooled, hidden)


def _claim(result: Json) -> str:
    if result["verdict"] == "met":
        return "met against the attackers that were tried"
    whole_people = asked_for(result, "budget_covers_pooling") and all(
        each.get("pooled_certificate") for each in result[result["view"]]["hidden"]
    )
    seen = "all of a person's released rows" if whole_people else "only one released row"
    return f"certified against any attacker who sees {seen}"


def _how_sure(result: Json) -> tuple[str, ...]:
    rows, certificate = f"{result['rows']['test']:,} test rows", result["certificate"]
    if result["verdict"] == "certified":
        return (f"This is proved from {rows}, with {certificate['confidence']:.0%} confidence.",)
    reasons = [f"This is measured on {rows}, and not proved: a stronger attacker may learn more."]
    if asked_for(result, "budget_covers_pooling") and all(
        each["certificate"] and each["certificate"]["advantage"] <= each["budget"]
        for each in _budgeted(result)
    ):
        reasons.append("One row alone is certified. All of a person's rows are only measured.")
    return tuple(reasons)


def _caveats(result: Json) -> tuple[str, ...]:
    """Leaks over the budget that a passing verdict did not count."""
    caveats = []
    if result["view"] == "beyond_target":
        caveats.append(
            "This covers only what leaks on top of the kept attribute. Counting what that gives "
            f"away, the attacker's advantage is {figure(result['overall']['advantage'])}."
        )
    for each in _budgeted(result):
        name = each["name"]
        if one := _exposed_class(each):
            caveats.append(
                f"The class '{one['name']}' of {name} is exposed: its own advantage is "
                f"{figure(one['advantage'])}."
            )
        if pooled := _pooling_leak(each, result["run"]["arguments"]):
            caveats.append(
                f"Someone who holds all of a person's released rows goes over the budget for "
                f"{name}: advantage {figure(pooled)}."
            )
        if side := _linkage_leak(each):
            caveats.append(
                f"Whoever {_side_information(result)} learns more of {name}: the release raises "
                f"their advantage from {side['alone']['value']:.2f} to "
                f"{side['with_release']['value']:.2f}."
            )
    return tuple(caveats)


def _side_information(result: Json) -> str:
    if asked_for(result, "hidden_known"):
        return "can estimate the raw score"
    return "has the side information"


def _why_not(result: Json) -> list[str]:
    if result["verdict"] is None:
        return [
            f"The release does not hide {each['name']}."
            for each in hidden_worst_first(result)
            if each["advantage"]["low"] > _CLEARLY_READABLE
        ]
    failing = [each for each in _budgeted(result) if each["verdict"] == result["verdict"]]
    reasons = []
    for each in failing:
        name, single, one = each["name"], figure(each["advantage"]), each.get("worst_class")
        if _fails_by_pooling(result, each):
            reasons.append(
                f"The verdict on {name} comes from pooling. One row gives an advantage of "
                f"{single}, but all of a person's rows give {figure(each['pooled_advantage'])}, "
                "and the budget covers those."
            )
        if (
            one
            and asked_for(result, "budget_covers_each_class")
            and _decides(one["advantage"], each)
        ):
            reasons.append(
                f"The verdict on {name} comes from its class '{one['name']}'. The average "
                f"advantage is {single}, but the budget covers each class."
            )
    if result.get("reasons"):
        return [*reasons, *result["reasons"]]
    if result["verdict"] == "inconclusive":
        reasons = [*result[result["view"]]["doubts"], *reasons]
    side = _SIDES[result["verdict"]]
    return reasons or [
        f"The advantage on {each['name']} is {figure(each['advantage'])}, {side} the budget."
        for each in failing
    ]


def _decides(other: Json | None, hidden: Json) -> bool:
    """Whether this other advantage gave the verdict, where that of one row would not have."""
    advantage, certificate, budget = hidden["advantage"], hidden["certificate"], hidden["budget"]
    if not other or budget is None:
        return False
    if hidden["verdict"] == "exceeded":
        return advantage["low"] <= budget < other["low"]
    single = _upper_bound(advantage, certificate)
    return hidden["verdict"] == "inconclusive" and single <= budget < other["high"]


def _budgeted(result: Json) -> list[Json]:
    return [each for each in hidden_worst_first(result) if each["budget"] is not None]


# The sections below it


def _budgets(result: Json) -> tuple[str, ...]:
    by_budget: dict[float, list[Json]] = {}
    for each in hidden_worst_first(result):
        if each["budget"] is not None:
            by_budget.setdefault(each["budget"], []).append(each)
    if not by_budget:
        return ("None was set.",)
    limits = [
        f"{budget:g} on {listed(each['name'] for each in hidden)}"
        for budget, hidden in by_budget.items()
    ]
    terms = {
        "on top of the kept attribute": result["view"] == "beyond_target",
        "even with all the rows of a person": asked_for(result, "budget_covers_pooling"),
        "for each class alone (but not within a merged class)": asked_for(
            result, "budget_covers_each_class"
        ),
    }
    held = ", ".join(["; ".join(limits), *(text for text, holds in terms.items() if holds)])
    return (
        f"An attacker's advantage may be at most {held}.",
        "An advantage of 0 is guessing, and 1 is always right.",
    )


def _further_budgets(result: Json) -> list[str]:
    return [
        f"At {each['budget']:g}, the release in {each['folder']}/ is {each['verdict']}"
        + (f" with a utility of {each['utility']['value']:.2f}." if each["utility"] else ".")
        for each in result.get("also_certified", ())
    ]


def _attacker_gets(result: Json) -> tuple[str, ...]:
    lines = [line for each in hidden_worst_first(result) for line in _on_attribute(result, each)]
    if (most := result.get("cut_off_advantage")) is not None:
        lines.append(
            "With 95% confidence, no one cut-off on the score has an advantage over "
            f"{bound(most)}. That covers far less than a certificate: each further cut-off can add "
            "as much again, and the exact values may give everything away."
        )
    return tuple(lines)


def _attacker_gauges(result: Json) -> list[Gauge]:
    return [
        accuracy_gauge("attacker", each, each["attacker_accuracy"])
        for each in hidden_worst_first(result)
    ]


def _on_attribute(result: Json, hidden: Json) -> list[str]:
    name, advantage = hidden["name"], hidden["advantage"]
    trusted = not hidden.get("doubts", result[result["view"]]["doubts"])
    sentences = [
        f"The strongest attacker guesses {name} with {hidden['attacker_accuracy']['value']:.1%} "
        f"balanced accuracy, where chance is {hidden['chance']:.1%}: an advantage of "
        f"{figure(advantage)}."
    ]
    if (certificate := hidden["certificate"]) and trusted:
        sentences.append(
            f"With {certificate['confidence']:.0%} confidence, no possible attacker's advantage on "
            f"{name} is over {bound(certificate['advantage'])}."
        )
    elif advantage["value"] < 0:
        sentences.append("Below chance is no safer than chance, so go by the interval's upper end.")
    if pooled := hidden["pooled_advantage"]:
        proof = hidden.get("pooled_certificate") if trusted else None
        sentences.append(f"With all of a person's rows, it is {figure(pooled)}{_at_most(proof)}.")
    if (one := hidden.get("worst_class")) and asked_for(result, "budget_covers_each_class"):
        sentences.append(
            f"On the most exposed class, '{one['name']}', it is {figure(one['advantage'])}"
            f"{_at_most(one['certificate'] if trusted else None)}."
        )
    return sentences


def _at_most(certificate: Json | None) -> str:
    return (
        f", and at most {bound(certificate['advantage'])} for any attacker" if certificate else ""
    )


def _not_covered(result: Json) -> tuple[str, ...]:
    """What is particular to this release comes before what holds of every one."""
    limits = list(result.get("not_covered", ()))
    if asked_for(result, "hidden_known") and not _measured_with_side_information(result):
        limits.append("Whoever can estimate the raw score reads the secret from the difference.")
    if result["view"] == "beyond_target":
        limits.append("Whatever the kept attribute itself gives away about the hidden one.")
    elif informed := result["beyond_target"]["advantage"]:
        limits.append(
            f"Someone who knows the kept attribute: the release adds an advantage of "
            f"{figure(informed)}."
        )
    if result["verdict"] != "certified":
        limits.append("Stronger attackers, with better models or more rows.")
    return (
        *limits,
        _pooling_limit(result),
        "Other attributes, identity included, and side information about a person.",
        "Any one individual: an advantage is an average.",
        "Drift: rows unlike those that were tested.",
    )


def _measured_with_side_information(result: Json) -> bool:
    return any(each.get("side_information") for each in result[result["view"]]["hidden"])


def _pooling_limit(result: Json) -> str:
    if not any(each["pooled_advantage"] for each in result[result["view"]]["hidden"]):
        return "Several rows or releases of one person, which reveal more than one."
    if not asked_for(result, "budget_covers_pooling"):
        return "Several rows or releases of one person. Rows were measured, but not judged."
    return "Further releases, and people with more rows than these have."


def _remedies(result: Json) -> tuple[str, ...]:
    if result["verdict"] is None:
        return ("Set a budget with `--max-advantage` to get a verdict.",)
    if result["verdict"] == "exceeded":
        if any(_fails_by_pooling(result, each) for each in result[result["view"]]["hidden"]):
            return ("Release one row of each person, or fit a release that leaks less.",)
        return ("Make a release within the budget, with `attrveil fit` or `attrveil release`.",)
    if passes(result["verdict"]):
        return ("Give more rows or a larger budget, or try `attrveil release`.",)
    if result[result["view"]]["doubts"]:
        return ("Remove the cause above, and run it again.",)
    certificate = result["certificate"]
    if certificate and (needed := certificate["rows_needed"]):
        return (
            f"Give more rows: certifying this budget takes about {needed:,} test rows, and there "
            f"are {certificate['rows']:,}.",
        )
    return ("Give more rows, which narrow the interval.",)
