"""How far a verdict reaches: whether it is proved, and what it leaves out."""

from attrveil.report.wording import Json, figure


def assurance(result: Json) -> tuple[str, str]:
    """A label, and the sentences that explain it."""
    verdict, certificate = result["verdict"], result["certificate"]
    rows = f"{result['rows']['test']:,} test rows"
    if verdict == "certified":
        return "Proved", (
            f"A statistical bound from {rows}, with {certificate['confidence']:.0%} confidence. It "
            "holds for every attacker of one released row, under the certificate's assumptions."
        )
    if verdict == "met":
        return "Measured only", (
            f"Fresh attackers were scored on {rows}. That they failed does not prove that all will."
        )
    if verdict == "exceeded":
        return "Leak measured", (
            f"On {rows}, an attacker is over the budget by more than sampling error explains."
        )
    if verdict == "inconclusive":
        why = (
            "The audit has doubts, which the warnings give."
            if result[result["view"]]["doubts"]
            else f"On {rows}, the advantage could lie on either side of the budget."
        )
        return "Not shown", why
    return "Not judged", f"The figures come from {rows}. Set a budget to get a verdict."


def pooled_excesses(result: Json) -> list[str]:
    """Leaks over the budget that a passing verdict did not count."""
    return [
        f"Someone who holds all of a person's released rows goes over the budget for "
        f"{each['name']}: advantage {figure(each['pooled_advantage'])}."
        for each in result[result["view"]]["hidden"]
        if each["verdict"] in ("certified", "met")
        and each["pooled_advantage"]
        and each["pooled_advantage"]["value"] > each["budget"]
    ]


def not_covered(result: Json) -> dict[str, str]:
    limits = {}
    if result["view"] == "beyond_target":
        limits["What the kept attribute gives away"] = (
            "Only what leaks on top of it is counted. Where the two go together, a recipient "
            "still learns about the hidden one."
        )
    elif informed := result["beyond_target"]["advantage"]:
        limits["Someone who knows the kept attribute"] = (
            f"On top of its true value, the release gives an advantage of {figure(informed)}."
        )
    if result["verdict"] != "certified":
        limits["Stronger attackers"] = "A better model, or one with more rows, may learn more."
    pooling = "Combining one person's rows can reveal more than one row does."
    if not any(each["pooled_advantage"] for each in result[result["view"]]["hidden"]):
        limits["Several rows of a person"] = f"{pooling} This was not measured."
    elif not result["run"]["arguments"].get("budget_covers_pooling"):
        limits["Several rows of a person"] = f"{pooling} It was measured, but not judged."
    else:
        limits["More rows of a person"] = "Pooling was judged only for as many rows as these have."
    return limits | {
        "Other attributes": "Anything not named as hidden may be readable, identity included.",
        "Side information": "An attacker may join the release to other facts about a person.",
        "Drift": "The figures hold for rows like the test rows. Audit again when the data changes.",
        "Each individual": "Advantage is an average. Some people may be more exposed than others.",
    }
