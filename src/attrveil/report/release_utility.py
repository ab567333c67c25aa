"""What the recipient of a release gets, in words and measures."""

from collections.abc import Iterator

import numpy as np

from attrveil.report.decision import Detail, Json, Measure, counted, listed, quantity, quoted

_WIDE_MARGIN = 0.1
_POOR_AUC = 0.8
_USES = {
    "joined_back": ("Scores joined back", "The recipient's scores for your people keep"),
    "on_raw_rows": ("Model on real rows", "Applied to real rows, the recipient's model keeps"),
}


def given(scope: Json) -> str:
    """What a released row shares with its person by design."""
    found = [*known_values(scope), *unchanged_facts(scope)]
    return listed(found) if found else ""


def known_values(scope: Json) -> list[str]:
    return [f"the bin of {n}" if n in scope["binned_known"] else n for n in scope["known"]]


def unchanged_facts(scope: Json) -> list[str]:
    found = [f"which rows have a blank '{name}'" for name in scope["blanks"]]
    found += ["the number of a person's rows"] * scope["sizes_differ"]
    return found + ["the batch that a ticket came in"] * scope["in_batches"]


def utility_measures(result: Json) -> Iterator[Measure]:
    for kept in result["utility"] if result["trial"] else ():
        for use, (label, when) in _USES.items():
            if kept[use]["utility"] is None:
                meaning = f"Even your real rows hardly predict {kept['name']}"
                yield Measure("recipient", label, "unknown", meaning)
            else:
                meaning = (
                    f"{when} about this share of real data's power to predict '{kept['name']}'"
                )
                if (margin := _margin(kept)) > _WIDE_MARGIN and use == "joined_back":
                    meaning += f". With so few people, it may be {100 * margin:.0f} points off"
                yield Measure("recipient", label, _share(kept[use]), meaning)
    if auc := _real_or_fake(result):
        meaning = (
            "The AUC of a classifier that tells synthetic rows from real ones. 0.5 is best, "
            "and 1 is worst"
        )
        yield Measure("recipient", "Real or synthetic", auc, meaning)
    if (analyses := (result["table"] or {}).get("analyses")) and analyses["overlap"] is not None:
        meaning = (
            "How far a regression's confidence intervals overlap those from your table. 1 is "
            "best, and anything above 0.7 is good"
        )
        yield Measure("recipient", "Interval overlap", f"{analyses['overlap']:z.2f}", meaning)
    if vectors := result["vectors"]:
        meaning = "The share of a vector's ten nearest neighbours that stay so. 100% is best"
        yield Measure(
            "recipient", "Neighbours kept", f"{vectors['neighbour_recall']['value']:.0%}", meaning
        )


def utility_in_words(result: Json) -> Iterator[str]:
    """The main ones of those measures, as sentences."""
    for kept in result["utility"] if result["trial"] else ():
        if None in (kept[use]["utility"] for use in _USES):
            yield f"Even your real rows hardly predict {kept['name']}, so its utility is unknown."
        else:
            unsure = ""
            if (margin := _margin(kept)) > _WIDE_MARGIN:
                low = max(min(kept["joined_back"]["utility"], 1) - margin, 0)
                unsure = f" With so few people, it could be as low as {low:.0%}."
            yield (
                f"Scores that you join back keep {_share(kept['joined_back'])} of real data's "
                f"power to predict {kept['name']}.{unsure} The recipient's model keeps "
                f"{_share(kept['on_raw_rows'])} if you run it on real rows."
            )
    # A known label's blanks are not counted apart from its other values.
    exempt = {*result["scope"]["blanks"], *result["scope"]["known"]}
    if filled := [kept["name"] for kept in result["utility"] if kept["name"] not in exempt]:
        yield f"Blank {quoted(filled)} for anyone to be scored, or scores will look too good."
    if auc := _real_or_fake(result):
        poor = " That is poor." * (float(auc) > _POOR_AUC)
        yield f"A classifier tells the rows from real ones with AUC {auc} (0.5 is best).{poor}"
    if vectors := result["vectors"]:
        yield f"A vector keeps {vectors['neighbour_recall']['value']:.0%} of its ten neighbours."


def _share(use: Json) -> str:
    return f"{min(max(use['utility'], 0), 1):.0%}"


def _margin(kept: Json) -> float:
    """Half of the interval of the share that is kept when scores are joined back."""
    measure, chance = ("r2", 0.0) if kept.get("raw_r2") else ("auc", 0.5)
    own, raw = kept["joined_back"][measure], kept[f"raw_{measure}"]
    return min((own["high"] - own["low"]) / 2 / (raw["value"] - chance), 1.0)


def _real_or_fake(result: Json) -> str | None:
    auc = result["trial"] and result["trial"]["real_or_fake"]
    return f"{max(auc['value'], 0.5):.2f}" if auc else None


def recipient_gets(result: Json) -> tuple[str, ...]:
    """The first sentence says what the release is."""
    is_ordered = "the row order" in result["scope"]["side_information"]
    is_own = result["attacks"]["linkage"]["pool"] == "own"
    noun = "rows" if result["table"] else "vectors"
    opening = (
        f"The release has {result['released_rows']:,} "
        + (f"{noun} from your pool" if is_own else f"synthetic {noun}")
        + (", in your order." if is_ordered else ", shuffled.")
    )
    if not result["table"]:
        rest = [Detail("They lie in the same space as yours."), *_cost_of_known(result)]
    elif result["scope"]["new_row_counts"]:
        opening, rest = _about_people(result), list(_about_table(result))
    elif result["batch"] and not result["batch"]["is_first"]:
        rest = list(_about_batch(result))
    else:
        shared = f"{result['table']['unchanged']:.0%}"
        opening += f" On average, {shared} of a row's values equal those of its real row."
        rest = list(_about_table(result))
    return (opening, *_about_blocks(result), *_cost_of_undeclared(result), *rest)


def _about_blocks(result: Json) -> Iterator[str]:
    if blocks := result["blocks"]:
        yield (
            f"The generator and every figure here come from a sample of "
            f"{blocks['sampled_people']:,} people. Tell the recipient that estimates are less "
            "precise than the number of rows suggests."
        )


def _of_sample(result: Json) -> str:
    return " of the sample" * bool(result["blocks"])


def _about_people(result: Json) -> str:
    tables = [table for table in result["tables"] if table["role"] != "public"]
    public = [table["name"] for table in result["tables"] if table["role"] == "public"]
    where = f" in {len(tables)} tables" * (len(tables) > 1)
    people = f"{result['scope']['people']:,} synthetic people"
    if result["blocks"]:
        people = "a synthetic person for each of yours"
    return f"The release has {people}, with {result['released_rows']:,} rows{where}." + (
        f" It copies {listed(public)} unchanged." if public else ""
    )


def _cost_of_undeclared(result: Json) -> Iterator[str]:
    if count := result["scope"]["undeclared"]:
        yield (
            f"{count:,} people{_of_sample(result)} gave no answer for "
            f"{quoted(result['budgets'], 'or')}. They get random rows, which protects them but "
            "makes their results useless. The keys mark them in the column at_random. If a blank "
            "stands for a real category, fill that category in."
        )


def _about_table(result: Json) -> Iterator[str]:
    table, scope = result["table"], result["scope"]
    changed = {column["name"]: column["changed"] for column in table["columns"]}
    for name in (kept["name"] for kept in result["utility"]):
        if changed.get(name):
            where = counted(changed[name], "row") + _of_sample(result)
            hidden = listed(result["budgets"])
            yield f"To hide {hidden}, {where} got a different '{name}' from the true one."
            yield Detail(
                f"Tell the recipient that '{name}' was changed, since their model learns from it. "
                f"To send the true values, which reveal something about {hidden}, pass "
                "`--view beyond-target`."
            )
        else:
            yield Detail(f"Every value of '{name}' is unchanged.")
    if scope["new_row_counts"]:
        yield Detail(
            "Each synthetic person stands for one of yours, under a new key. Their number of rows "
            "is generated too."
        )
    elif scope["whole_people"]:
        yield "Each person has a new id, and as many rows as the real person."
    yield from _cost_of_known(result)
    if analyses := table["analyses"]:
        yield Detail(_moved_most(analyses))
    if rules := scope["rules"]:
        worst = max(rules, key=lambda rule: rule["broken_rows"])
        rows = counted(worst["broken_rows"], "released row") + _of_sample(result)
        yield Detail(
            f"The rule {worst['text']} is broken in {rows}. All rules are listed below."
            if worst["broken_rows"]
            else f"The {'sample' if result['blocks'] else 'release'} obeys every rule that was "
            "found between your columns, or declared."
        )


def _about_batch(result: Json) -> Iterator[str]:
    batch = result["batch"]
    sent = "new" if batch["refreshed"] else "their old"
    yield (
        f"Of your people, {batch['new']:,} are new, {batch['unchanged']:,} are unchanged and get "
        f"the same rows again, and {batch['changed']:,} have changed"
        + f" and get {sent} rows" * bool(batch["changed"])
        + f". The ledger now holds {batch['people_in_ledger']:,} people."
    )
    if absent := result["released_rows"] - result["run"]["rows"]:
        yield (
            f"{absent:,} earlier rows that are no longer in your table are sent again, since "
            "leaving them out would show who has left. The keys list only the current rows."
        )
    yield "The utility, the searches and the risks were measured on the ledger's first release."
    if (share := batch["unchanged_cells"]) is not None:
        yield (
            f"The new rows share {share:.0%} of their values with the real ones, against "
            f"{result['table']['unchanged']:.0%} in the first release. A small batch gets worse "
            "matches."
        )


def statistic(analysis: Json, side: str) -> str:
    if analysis["is_date"]:
        return str(np.datetime64(round(analysis[side]), "D"))
    return quantity(analysis[side])


def _moved_most(analyses: Json) -> str:
    most = analyses["moved_most"][0]
    opening = f"Of {analyses['count']:,} statistics that were compared with your table's"
    if most["moved"] < 0.01:
        return f"{opening}, none changed."
    return (
        f"{opening}, {most['what']} changed most, from {statistic(most, 'before')} to "
        f"{statistic(most, 'after')}. The change is {most['moved'] / 1.96:.1f} times the "
        "margin of error."
    )


def _cost_of_known(result: Json) -> Iterator[str]:
    table = result["table"] or {}
    if result["scope"]["known"] and table.get("unchanged_without_strata") is not None:
        yield Detail(
            f"Because the release keeps {given(result['scope'])}, "
            f"{table['unchanged_beyond_known']:.0%} of the other values are unchanged. If "
            f"it kept none of that, {table['unchanged_without_strata']:.0%} would be."
        )
    if alone := result["scope"]["alone"]:
        yield (
            f"{alone:,} people{_of_sample(result)} share their known values with nobody else. "
            "Their rows depend on those values only, so results that you join back say nothing "
            "more about them."
        )
