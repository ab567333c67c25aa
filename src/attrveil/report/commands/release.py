"""The decision on an exact release."""

from attrveil.report.decision import Decision, Gauge, Json, Tone, figure, listed, passes
from attrveil.report.plot import Plot, series
from attrveil.report.recipient import NEXT_TO_NOTHING

AttackRow = tuple[str, str, Json | None, Json, float]  # who, what, alone, gain and p-value

_LITTLE_UTILITY = 0.5


def decide(result: Json) -> Decision:
    tone, headline = _answer(result)
    return Decision(
        tone=tone,
        headline=headline,
        reasons=(*result["reasons"], *_qualifications(result)),
        budget=_budget(result),
        recipient=_recipient(result),
        attacker=_attacker(result),
        not_covered=tuple(result["not_covered"]),
        next_steps=(*result["next_steps"], *_remedies(result)),
        gauges=(*_recipient_gauges(result), *_attacker_gauges(result)),
    )


def reason(claim: Json, hidden: str, budget: float) -> str:
    """Why a claim does not pass."""
    gain = claim["advantage"]
    side = "over" if gain["low"] > budget else "not shown to be within"
    found = f"From {claim['subject']}, an attacker gains {figure(gain)} on {hidden}, which is "
    return " ".join([f"{found}{side} the budget."] * (gain["high"] > budget) + claim["doubts"])


def plots(result: Json) -> dict[str, Plot]:
    relations = result["table"]["relations"] if result["table"] else []
    if not relations:
        return {}
    top = max(max(each["before"], each["after"]) for each in relations)
    dots = [(each["before"], each["after"]) for each in relations]
    return {
        "relations": Plot(
            "Relations between columns",
            "Each dot is a pair of columns. Cramér's V is 0 for unrelated columns, and 1 where one "
            "settles the other. A pair on the line is as closely related as before.",
            "Cramér's V in your table",
            "Cramér's V in the release",
            [series("Unchanged", "ceiling", (0, 0), (top, top)), series("A pair", "dots", *dots)],
        )
    }


def attack_rows(result: Json, searches: int = 20) -> list[AttackRow]:
    """With only the searches that gained most."""
    attacks, beside = result["attacks"], result["scope"]["beside"]
    who = "Sees a person's row" + (f" with {listed(beside)}" if beside else "")
    rows: list[AttackRow] = [
        (who, each["hidden"], None, each["gain"], each["p_value"]) for each in attacks["stand_ins"]
    ]
    for opening, found in (
        ("Searches the file by", attacks["donors"]["searches"][:searches]),
        ("Knows the true", attacks["known_values"]),
    ):
        rows += [
            (
                f"{opening} {each['knows']}",
                each["hidden"],
                each["alone"],
                each["gain"],
                each["p_value"],
            )
            for each in found
        ]
    return rows


def _answer(result: Json) -> tuple[Tone, str]:
    hidden, verdict = listed(result["budgets"]), result["verdict"]
    if verdict == "exceeded":
        return verdict, f"No. The budget is exceeded: this release gives away too much of {hidden}."
    if verdict == "inconclusive":
        return verdict, f"Not yet. It is inconclusive whether this release hides {hidden}."
    if _poorly_kept(result, NEXT_TO_NOTHING):
        return "qualified", "Not as it stands: it keeps too little to be of use."
    told = any(
        (each["known_alone"] or 0) > result["budgets"][each["name"]]
        for each in result["scope"]["hidden"]
    )
    tone: Tone = "qualified" if told or _poorly_kept(result) or _dangerous(result) else verdict
    if verdict == "met":
        return (
            tone,
            f"Yes, on the evidence of attacks: the budget is met against {result['against']}.",
        )
    return tone, f"Yes. Hiding {hidden} is certified against {result['against']}."


def _poorly_kept(result: Json, least: float = _LITTLE_UTILITY) -> list[str]:
    shares = {each["name"]: each["joined_back"]["utility"] for each in result["utility"]}
    return [name for name, share in shares.items() if share is not None and share < least]


def _dangerous(result: Json) -> list[Json]:
    """The true values that would take a recipient past the budget, the most dangerous first."""
    return [
        each
        for each in result["attacks"]["known_values"]
        if each["gain"]["value"] > result["budgets"][each["hidden"]] and each["gain"]["low"] > 0
    ]


def _knowing(attack: Json) -> str:
    return (
        f"an advantage of {attack['with_release']['value']:z.2f} on {attack['hidden']} with the "
        f"release, and {attack['alone']['value']:z.2f} without"
    )


def _qualifications(result: Json) -> list[str]:
    if not passes(result["verdict"]):
        return []
    found = [
        f"Not against one who knows a person's true {each['knows']}: that gives {_knowing(each)}."
        for each in _dangerous(result)[:1]
    ]
    found += [
        f"By itself, {_given(result)} gives an advantage of {each['known_alone']:.2f} on "
        f"{each['name']}, and it is released unchanged."
        for each in result["scope"]["hidden"]
        if each["known_alone"] is not None
    ]
    if poor := _poorly_kept(result):
        found.insert(0, f"Less than half of what predicts {listed(poor)} is left.")
    return found


def _given(result: Json) -> str:
    """What a released row shares with its person by design. Older results have no `blanks`."""
    scope = result["scope"]
    binned = scope["binned_known"] if "blanks" in scope else ()
    given = [f"the bin of {name}" if name in binned else name for name in scope["known"]]
    given += [f"whether {name} is blank" for name in scope.get("blanks", ())]
    return listed(given) if given else ""


def _cost_of_known(result: Json) -> list[str]:
    table, alone, found = result["table"] or {}, result["scope"].get("alone"), []
    if table.get("unchanged_without_strata") is not None:
        found.append(
            f"Keeping {_given(result)} leaves {table['unchanged_beyond_known']:.0%} of the other "
            f"cells unchanged; with nothing known, it would be "
            f"{table['unchanged_without_strata']:.0%}."
        )
    if alone:
        found.append(
            f"{alone:,} people are alone with their known values. Such a person's row depends on "
            "those values only, and says nothing more about them."
        )
    elif alone == 0 and _given(result):
        found.append("Nobody is alone with their known values.")
    return found


def _budget(result: Json) -> tuple[str, ...]:
    scope = result["scope"]
    budgets = listed(f"{budget:g} on {name}" for name, budget in result["budgets"].items())
    beyond = f" beyond {given}" if (given := _given(result)) else ""
    found = [f"An advantage of {budgets}{beyond}, where 0 is guessing and 1 is always right."]
    if result["certificate"]:
        luck = max(each["luck"] for each in scope["hidden"])
        found.append(
            f"By proof, every such attacker expects 0. On this one file, luck can give ±{luck:.3f}."
        )
    elif not scope["proved"]:
        found.append(f"The proof does not cover {listed(scope['beside'])}, so attacks must decide.")
    return tuple(found)


def _recipient(result: Json) -> tuple[str, ...]:
    order = "in your order" if "the row order" in result["scope"]["beside"] else "shuffled"
    table, found = result["table"], []
    rows = f"{result['run']['rows']:,} {'rows' if table else 'vectors'}, {order}"
    if table:
        found.append(f"{rows}, with {table['unchanged']:.0%} of each person's cells unchanged.")
    else:
        found.append(f"{rows}, in the same space as yours.")
    found += _cost_of_known(result)
    for each in result["utility"]:
        found += _kept_changes(result, each["name"])
        joined, moved = (each[use]["auc"]["value"] for use in ("joined_back", "on_raw_rows"))
        found.append(
            f"A model trained on the release predicts the true {each['name']} with an AUC of "
            f"{joined:.3f}, or {moved:.3f} on raw rows. Trained on raw rows, it gets "
            f"{each['raw_auc']['value']:.3f}."
        )
    return tuple(found)


def _kept_changes(result: Json, name: str) -> list[str]:
    columns = result["table"]["columns"] if result["table"] else []
    changed = sum(each["changed"] for each in columns if each["name"] == name)
    if not changed:
        return [f"Every cell of {name} is unchanged."] if columns else []
    attacks = [each for each in result["attacks"]["known_values"] if each["knows"] == name]
    return [
        f"{changed:,} cells of {name} changed; `--view beyond-target` changes none."
        + "".join(
            f" Whoever knows the true {name} sees whose cell changed, which can expose those "
            f"people for certain. Over everyone, they get {_knowing(each)}."
            for each in attacks[:1]
        )
    ]


def _attacker(result: Json) -> tuple[str, ...]:
    attacks, given = result["attacks"], _given(result)
    worst = max(attacks["stand_ins"], key=lambda each: each["gain"]["value"])
    beyond = f" beyond {given}" if given else ""
    found = [f"The best fresh attacker gains {figure(worst['gain'])} on {worst['hidden']}{beyond}."]
    if result["certificate"] and worst["gain"]["low"] > 0:
        found.append(f"Luck gives some attacker as much in {worst['p_value']:.1%} of releases.")
    donors = attacks["donors"]
    found += [
        f"Of {len(donors['searches'])} searches for a person in the file, the best adds "
        f"{figure(each['gain'])}, by {each['knows']}."
        for each in donors["searches"][:1]
    ]
    if donors["copied_rows"]:
        how = "by coincidence" if donors["pool"] == "generated" else "copied whole"
        found.append(
            f"{donors['copied_rows']:,} of the {donors['unique_rows']:,} people with a unique row "
            f"have it somewhere in the file, {how}."
        )
    if not _dangerous(result):
        found += [
            f"Of the true values tried, knowing {each['knows']} adds most: {figure(each['gain'])}."
            for each in attacks["known_values"][:1]
        ]
    return tuple(found)


def _remedies(result: Json) -> list[str]:
    if not passes(result["verdict"]):
        return []
    return [
        f"If the recipient has {each['knows']}, do not send this file: drop that column, or name "
        "it in `--known`."
        for each in _dangerous(result)[:1]
    ]


def _recipient_gauges(result: Json) -> list[Gauge]:
    found, ends = [], ("none", "all")
    if table := result["table"]:
        share = table["unchanged"]
        found.append(Gauge("recipient", "of cells unchanged", f"{share:.0%}", share, ends=ends))
    elif vectors := result["vectors"]:
        share = vectors["neighbour_recall"]["value"]
        found.append(Gauge("recipient", "of neighbours kept", f"{share:.0%}", share, ends=ends))
    for each in result["utility"]:
        after, before = each["joined_back"]["auc"]["value"], each["raw_auc"]["value"]
        label, lengths = f"AUC for {each['name']}", (2 * after - 1, 2 * before - 1)
        found.append(
            Gauge("recipient", label, f"{after:.2f}", lengths[0], f"{before:.2f}", lengths[1])
        )
    return found


def _attacker_gauges(result: Json) -> list[Gauge]:
    before = {each["name"]: each["baseline_advantage"] for each in result[result["view"]]["hidden"]}
    return [
        Gauge(
            "attacker",
            f"advantage on {each['hidden']}",
            f"{each['gain']['value']:z.2f}",
            each["gain"]["value"],
            f"{before[each['hidden']]['value']:z.2f}",
            before[each["hidden"]]["value"],
            result["budgets"].get(each["hidden"]),
        )
        for each in result["attacks"]["stand_ins"]
    ]
