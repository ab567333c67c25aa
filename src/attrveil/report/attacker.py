"""What an attacker may get, and what the attackers did get."""

from attrveil.report.decision import Gauge, accuracy_gauge
from attrveil.report.wording import Json, asked_for, bound, figure, hidden_worst_first, listed


def budgets(result: Json) -> tuple[str, ...]:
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


def gets(result: Json) -> tuple[str, ...]:
    return tuple(line for each in hidden_worst_first(result) for line in _gets(result, each))


def gauges(result: Json) -> list[Gauge]:
    return [
        accuracy_gauge("attacker", each, each["attacker_accuracy"])
        for each in hidden_worst_first(result)
    ]


def _gets(result: Json, hidden: Json) -> list[str]:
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
