"""May this be released? The first screen of a fit or an audit, in words.

`auditing.decision` decides. This module reads that answer from a result's JSON, and sets out the
figures around it for the terminal and the page.
"""

from attrveil.core.limits import NEXT_TO_NOTHING
from attrveil.report import recipient
from attrveil.report.decision import (
    SCALE,
    Detail,
    FirstScreen,
    Gauge,
    Json,
    Tone,
    accuracy_gauge,
    as_accuracy,
    asked_for,
    bound,
    details,
    hidden_worst_first,
    listed,
    with_interval,
)

_REFUSALS = {
    "exceeded": "No. This is not private: an attacker learns more than your budget allows.",
    "inconclusive": "No. The audit could not show that this is within your budget.",
}
_STATEMENTS = {
    "rows_unlinked": "cannot tell which rows are one person's",
    "knows_nothing_else": "has nothing from which to estimate the raw score",
}
_RELEASE = "Release these values, and send no other columns with them."
_APPLY = "Apply the model to new rows with `attrveil transform`. Send its output, never the model."
_WATCH = Detail("Audit again when the data changes.")
_TWO_BOUNDS = "That limit is one-sided, so the two-sided interval can end higher."
_WORTH_A_REFIT = 0.03  # of the utility
_CLEARLY_READABLE = 0.05  # an advantage that deserves a word even with no budget


def decide(result: Json) -> FirstScreen:
    fitted = result["command"] != "audit"
    tone, headline, reasons = _answer(result)
    steps = tuple(result["next_steps"])
    if result["decision"] is None:
        steps += ("To get a yes or a no, set a budget, such as `--max-advantage 0.05`.",)
    elif _is_yes(result):
        steps += (_APPLY if fitted else _RELEASE, _WATCH)
    return FirstScreen(
        tone=tone,
        headline=headline,
        reasons=reasons,
        budget=(*_budgets(result), *(_further_budgets(result) if fitted else ())),
        recipient=(*recipient.gets(result), *(recipient.output(result) if fitted else ())),
        attacker=_attacker_gets(result),
        not_covered=_not_covered(result),
        next_steps=steps,
        gauges=(*recipient.gauges(result), *_attacker_gauges(result)),
        assumptions=tuple(
            f"You stated that the recipient {statement}."
            for flag, statement in _STATEMENTS.items()
            if asked_for(result, flag)
        ),
    )


def _is_yes(result: Json) -> bool:
    return bool(result["decision"] and result["decision"]["send"])


def steps_to_keep_more(fit: Json) -> list[str]:
    """What would mend a fitted release of which the budget has left little."""
    price, steps = fit["price"], []
    if fit["cut_off_advantage"] is not None and fit["verdict"] in _REFUSALS:
        steps.append("Leave out --levels 0: a score in levels can be certified on these rows.")
    codes = [reason["code"] for reason in fit["decision"]["reasons"]] if fit["decision"] else []
    hopeless = price and price["utility_with_more_rows"] < 2 * NEXT_TO_NOTHING
    if hopeless and "keeps_too_little" in codes:
        other_view = ", or use --view beyond-target" if fit["view"] == "overall" else ""
        steps.append(
            "More rows would not help, because the kept attribute itself reveals the hidden one. "
            f"Raise --max-advantage{other_view}."
        )
    return steps + _outlooks(fit)


def _outlooks(fit: Json) -> list[str]:
    """Each remedy of the price that should beat what this fit has reached."""
    outlooks = (fit["price"] or {}).get("outlooks", ())
    reached = min(fit["shares_kept"].values(), default=0.0) * (fit["verdict"] not in _REFUSALS)
    ways = [
        f"about {outlook['rows']:,} rows should keep {outlook['utility']:.0%}"
        if outlook["budget"] == outlooks[0]["budget"]
        else f"a budget of {outlook['budget']:g} should keep {outlook['utility']:.0%}"
        for outlook in outlooks[1:]
        if outlook["utility"] > reached + _WORTH_A_REFIT
    ]
    if not ways:
        return []
    opening = "Another fit could keep more of the unprotected utility"
    if reached:
        opening = f"This model keeps {max(reached, 0):.0%} of the unprotected utility"
    return [f"{opening}; {', and '.join(ways)}."]


# The headline and its reasons


def _answer(result: Json) -> tuple[Tone, str, tuple[str, ...]]:
    """The tone, the headline and its reasons."""
    verdict = result["verdict"]
    if result["decision"] is None:
        readable = tuple(
            f"An attacker can infer {hidden['name']} clearly better than by guessing."
            for hidden in hidden_worst_first(result)
            if hidden["advantage"]["low"] > _CLEARLY_READABLE
        )
        return "unjudged", "Not judged. You set no budget, so there is no yes or no.", readable
    if _is_yes(result):
        what = "This output" if result["command"] == "audit" else "The model's output"
        return verdict, f"Yes. {what} may be released.", _what_a_yes_means(result)
    reasons = tuple(dict.fromkeys(reason["text"] for reason in result["decision"]["reasons"]))
    if verdict in _REFUSALS:
        return verdict, _REFUSALS[verdict], reasons
    return "inconclusive", "No. The output keeps too little to be of use.", reasons


def _what_a_yes_means(result: Json) -> tuple[str, ...]:
    hidden, rows = result[result["view"]]["hidden"], f"{result['rows']['test']:,} test rows"
    covers_pooling = asked_for(result, "budget_covers_pooling")
    if result["verdict"] == "certified":
        whole_people = covers_pooling and all(finding["pooled_certificate"] for finding in hidden)
        seen = "all of a person's released rows" if whole_people else "only one released row"
        sentences = [
            f"The budget is certified against any attacker who sees {seen}. This is proved from "
            f"{rows}, with {result['certificate']['confidence']:.0%} confidence."
        ]
    else:
        sentences = [
            f"The budget was met against the attackers that were tried on {rows}. That is not a "
            "proof: a stronger attacker may learn more."
        ]
        if covers_pooling and all(
            finding["certificate"] and finding["certificate"]["advantage"] <= finding["budget"]
            for finding in hidden
        ):
            sentences.append(
                "The budget is certified for one row, but only measured for all of a person's rows."
            )
    if result["view"] == "beyond_target":
        sentences.append("The answer covers only what leaks on top of the kept attribute.")
    return tuple(sentences)


# The sections below it


def _budgets(result: Json) -> tuple[str, ...]:
    by_budget: dict[float, list[Json]] = {}
    for finding in hidden_worst_first(result):
        if finding["budget"] is not None:
            by_budget.setdefault(finding["budget"], []).append(finding)
    if not by_budget:
        return (f"You set no budget. A budget is the largest advantage that you allow, {SCALE}.",)
    limits = [
        f"{budget:g} on {listed(finding['name'] for finding in hidden)}"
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
    worst = hidden_worst_first(result)[0]
    example = as_accuracy(worst["name"], worst["budget"] or 0, worst["chance"])
    is_plain = result["view"] == "overall" and worst["budget"] is not None
    return (f"Your budget allows an advantage of {held}, {SCALE}.", *[example] * is_plain)


def _further_budgets(result: Json) -> list[str]:
    return [
        f"At a budget of {other['budget']:g}, the model in {other['folder']}/ "
        + (f"is {other['verdict']}" if other["holds"] else "got a no")
        + (
            f", and keeps {kept['value']:.0%} of the utility."
            if (kept := other["utility"])
            else "."
        )
        for other in result["also_certified"]
    ]


def _attacker_gets(result: Json) -> tuple[str, ...]:
    hidden = hidden_worst_first(result)
    lines = [line for finding in hidden for line in _on_attribute(result, finding)]
    if (most := result.get("cut_off_advantage")) is not None:
        lines.append(
            "With 95% confidence, an attacker who applies a single threshold to the score has an "
            f"advantage of at most {bound(most)}. That covers far less than a certificate: each "
            "further threshold can add as much again, and the exact scores may reveal everything."
        )
    lines += [
        f"'{column['name']}' is not hidden. It can be read from the output with "
        f"{column['target_accuracy']['value']:.1%} accuracy; chance is {column['chance']:.1%}."
        for column in result["exposed"]
    ]
    return tuple(lines)


def _attacker_gauges(result: Json) -> list[Gauge]:
    return [
        accuracy_gauge("attacker", finding, finding["attacker_accuracy"])
        for finding in hidden_worst_first(result)
    ]


def _on_attribute(result: Json, hidden: Json) -> list[str]:
    name, advantage = hidden["name"], hidden["advantage"]
    trusted = not hidden["doubts"] and hidden["verdict"] != "exceeded"
    before = hidden["baseline_accuracy"]
    against = f", against {before['value']:.1%} unprotected" if before else ""
    sentences = [
        f"The best attacker guesses {name} with {hidden['attacker_accuracy']['value']:.1%} "
        f"balanced accuracy{against}. Chance is {hidden['chance']:.1%}, so the advantage is "
        f"{with_interval(advantage)}."
    ]
    if (certificate := hidden["certificate"]) and trusted:
        sure = f"With {certificate['confidence']:.0%} confidence, no"
        sure = "No" if result["verdict"] == "certified" else sure  # a yes has just said so
        sentences.append(
            f"{sure} possible attacker's advantage on {name} is over "
            f"{bound(certificate['advantage'])}."
        )
        if advantage["high"] > certificate["advantage"]:
            sentences.append(_TWO_BOUNDS)
    elif advantage["value"] < 0:
        sentences.append("A negative advantage is no safer than 0. Go by the interval's upper end.")
    if pooled := hidden["pooled_advantage"]:
        proof = hidden["pooled_certificate"] if trusted else None
        sentences.append(
            f"With all of a person's rows, the advantage is {with_interval(pooled)}"
            f"{_at_most(proof)}."
        )
    if (one := hidden["worst_class"]) and asked_for(result, "budget_covers_each_class"):
        sentences.append(
            f"On the most exposed class, '{one['name']}', the advantage is "
            f"{with_interval(one['advantage'])}{_at_most(one['certificate'] if trusted else None)}."
        )
    return sentences


def _at_most(certificate: Json | None) -> str:
    return (
        f", and at most {bound(certificate['advantage'])} for any attacker" if certificate else ""
    )


def _not_covered(result: Json) -> tuple[str, ...]:
    """What is particular to this release comes before what holds of every one."""
    limits = list(result["not_covered"])
    kept = listed([finding["name"] for finding in result["overall"]["kept"]] or ["kept attribute"])
    if result["view"] == "beyond_target":
        limits.insert(
            0,
            f"The budget leaves out what {kept} itself reveals. Counting that, the attacker's "
            f"advantage is {with_interval(result['overall']['advantage'])}.",
        )
    elif informed := result["beyond_target"]["advantage"]:
        sentence = (
            f"An attacker who already knows a person's true {kept} gains an advantage of "
            f"{informed['value']:z.3f}."
        )
        sentence += " The budget does not cover that." * bool(result["budgets"])
        is_small = informed["high"] <= min(result["budgets"].values(), default=0)
        limits.append(Detail(sentence) if is_small else sentence)
    general = [
        _pooling_limit(result),
        "Other attributes and identity are not hidden, and an attacker with side information "
        "may learn more.",
        "An advantage is an average, so some individuals may be exposed.",
        "The answer holds only for rows like those that were tested.",
    ]
    if result["verdict"] != "certified":
        general.insert(0, Detail("Stronger attackers than those that were tried may learn more."))
    return (*limits, *(general if _is_yes(result) else details(general)))


def _pooling_limit(result: Json) -> str:
    if not any(finding["pooled_advantage"] for finding in result[result["view"]]["hidden"]):
        return "Several rows or releases of one person reveal more than one does."
    if asked_for(result, "rows_unlinked"):
        return "A recipient who links a person's rows, or gets a second release, learns more."
    return "A second release reveals more, and so do people with more rows than these have."
