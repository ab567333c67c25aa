"""What an attacker gets from a release, in words and in one number."""

from collections.abc import Iterator
from typing import NamedTuple

from attrveil.core.limits import MIN_PEOPLE
from attrveil.report.decision import Detail, Gauge, Json, counted, listed, quoted
from attrveil.report.release_utility import unchanged_facts

_CHANCE = 0.05  # a gain that chance gives more often, over all attacks of its kind, shows as none
_NOTABLE_RISK = 0.01
_SHOWN_COLUMNS = 4
_UNCHANGED = {
    "row_count_reveals_secret": "counts a person's rows",
    "blank_labels_reveal_secret": "sees whose {} is blank",
    "batch_reveals_secret": "sees in which batch a ticket came",
}


class AttackRow(NamedTuple):
    who: str  # it follows "An attacker who"
    hidden: str
    alone: Json | None
    gain: Json
    is_clear: bool  # whether it is more than sampling error
    counts: bool  # whether the assumed recipient can make this attack
    is_proved: bool = False


def attack_rows(result: Json, most_searches: int = 20) -> list[AttackRow]:
    """With only the searches that gained most."""
    attacks, scope = result["attacks"], result["scope"]
    seen = "all of a person's released rows" if scope["whole_people"] else "a person's released row"
    seen += f" with {listed(scope['side_information'])}" if scope["side_information"] else ""

    def row(who: str, attack: Json, among: int, counts: bool = True) -> AttackRow:
        is_clear = attack["gain"]["low"] > 0 and attack["p_value"] * among <= _CHANCE
        return AttackRow(
            who, attack["hidden"], attack.get("alone"), attack["gain"], is_clear, counts
        )

    rows = [row(f"sees {seen}", attack, 1) for attack in attacks["matched_rows"]]
    if result["certificate"]:  # under the proof, they have nothing but sampling error
        rows = [attack._replace(is_clear=False, is_proved=True) for attack in rows]
    searches, further = attacks["linkage"]["searches"], attacks["further_values"]
    rows += [
        row(f"searches the file by {search['knows']}", search, len(searches))
        for search in searches[:most_searches]
    ]
    rows += [
        row(_UNCHANGED[fact["code"]].format(fact["attack"]["knows"]), fact["attack"], 1)
        for fact in attacks["unchanged"]
    ]
    rows += [row("compares refreshed people's rows", attack, 1) for attack in attacks["refreshed"]]
    for attack in further:
        who = f"knows whose row is whose, and the true '{attack['knows']}'"
        rows.append(row(who, attack, len(further), _may_learn_more(result)))
    return rows


class _Leak(NamedTuple):
    hidden: str
    size: float
    label: str
    sentence: str
    is_share: bool = False  # of the people, and not an advantage


def _largest_leak(result: Json) -> _Leak:
    """The largest clear gain of the assumed recipient, against its budget."""
    budgets = result["budgets"]
    leaks = [
        _Leak(
            row.hidden,
            row.gain["value"],
            f"advantage on {row.hidden} that the file adds, in the best attack",
            f"The file helps most an attacker who {row.who}. Their advantage on {row.hidden} "
            f"rises by {max(row.gain['value'], 0):.2f}.",
        )
        for row in attack_rows(result)
        if row.counts
        and (row.is_clear or (row.who.startswith("sees a") and result["scope"]["side_information"]))
    ]
    leaks += [
        _Leak(
            named["hidden"],
            named["share"],
            f"of the people would have their {named['hidden']} exposed",
            f"Someone who knows each person's true '{named['knows']}' could use the file to name "
            f"the {named['hidden']} of {named['share']:.1%} of the people.",
            is_share=True,
        )
        for named in result["given_away"]
        if _may_learn_more(result)
    ]
    none = _Leak(
        next(iter(budgets)),
        0.0,
        f"advantage on {listed(budgets)}, "
        + ("by the proof" if result["certificate"] else "in that no attack had a clear gain"),
        "No attack that this recipient could make did better than luck."
        if result["decision"]["send"]
        else "Averaged over all people, no attack in the table below had a clear gain.",
    )
    return max(
        leaks,
        key=lambda leak: leak.size - budgets.get(leak.hidden, max(budgets.values())),
        default=none,
    )


def attacker_gauges(result: Json) -> list[Gauge]:
    hidden, size, label, _, is_share = _largest_leak(result)
    budget = result["budgets"].get(hidden)
    if is_share:
        ends = "nobody", "everyone"
        return [Gauge("attacker", label, f"{size:.1%}", size, budget=budget, ends=ends)]
    before = {h["name"]: h["baseline_advantage"] for h in result[result["view"]]["hidden"]}
    # The unprotected rows are a yardstick only for an attacker who has no true value.
    raw = None if _may_learn_more(result) else (before.get(hidden) or {}).get("value")
    shown = None if raw is None else f"{raw:z.2f}"
    return [Gauge("attacker", label, f"{max(size, 0):.2f}", size, shown, raw, budget)]


def attacker_gets(result: Json) -> tuple[str, ...]:
    found = [_largest_leak(result).sentence, _with_a_true_value(result)]
    if not _may_learn_more(result):  # otherwise the first sentence has said it
        found += [_exposed(named) for named in result["given_away"][:1]]
    found += [*_finding_own_row(result), *_outside_the_proof(result)]
    found += [
        f"The known columns by themselves give an advantage of {hidden['known_alone']:.2f} on "
        f"{hidden['name']}. It does not count, because you stated that the recipient has them."
        for hidden in result["scope"]["hidden"]
        if result["scope"]["known"] and (hidden["known_alone"] or 0) > hidden["sampling_error"]
    ]
    risks = result["trial"]["risks"] if result["trial"] else []
    if raised := [
        r["name"] for r in risks if r["excess"]["low"] > 0 and r["excess"]["value"] >= _NOTABLE_RISK
    ]:
        found.append(f"Being in your table raises a person's risk of {listed(raised)}.")
        found.append(Detail(f"The answer covers only {listed(result['budgets'])}, and not that."))
    return (*found, *_copies(result))


def _exposed(named: Json) -> Detail:
    hidden, column = named["hidden"], f"'{named['knows']}'"
    return Detail(
        f"If the keys leaked to someone who knew everyone's true {column}, the file would give "
        f"away the {hidden} of {named['share']:.1%} of the people. The answer assumes that this "
        "does not happen."
    )


def _outside_the_proof(result: Json) -> Iterator[str]:
    if result["certificate"] and (facts := unchanged_facts(result["scope"])):
        yield (
            f"The file shows {listed(facts)}. A test found no sign that this reveals "
            f"{listed(result['budgets'], 'or')}."
        )


def _finding_own_row(result: Json) -> Iterator[str]:
    share = result["trial"] and result["trial"]["own_row_nearest"]
    if share is not None and not result["recipient"]["identified"]:
        yield Detail(
            "Someone who knows a person's true values and picks the most similar row finds that "
            f"person's own row about {share:.0%} of the time. A cleverer search may do better."
        )


def _copies(result: Json) -> Iterator[str]:
    pool = result["attacks"]["linkage"]
    if not pool["copied_rows"]:
        return
    people = counted(pool["copied_rows"], "real person", "real people")
    people += " in the sample" * bool(result["blocks"])
    if pool["pool"] == "own":
        yield f"Your pool holds exact copies of the rows of {people}."
        return
    expected = f"about {pool['coincidences']:,}" if pool["coincidences"] else "hardly any"
    sentence = (
        f"The file matches the unique row of {people}, and coincidence would match {expected}."
    )
    if pool["copied_rows"] <= pool["coincidences"]:
        sentence += " So there is no sign of copying."
    is_ordinary = pool["copied_rows"] <= 1.5 * pool["coincidences"] + MIN_PEOPLE
    yield Detail(sentence) if is_ordinary else sentence


def _may_learn_more(result: Json) -> bool:
    return result["recipient"]["identified"] and not result["recipient"]["knows_nothing_else"]


def _with_a_true_value(result: Json) -> str:
    """What someone would learn who knew whose row is whose, and one true value as well."""
    hidden, undoing = listed(result["budgets"]), result["undone_by"]
    is_identified = result["recipient"]["identified"]
    if not undoing and is_identified:
        return "No single true value of a person was found to add more than the budget."
    budgets = result["budgets"]
    doubtful = (
        attack
        for attack in result["attacks"]["further_values"]  # the largest gain is first
        if attack["gain"]["value"] > budgets.get(attack["hidden"], max(budgets.values()))
    )
    if not undoing and (worst := next(doubtful, None)):
        return (
            f"If the keys leaked, someone who knew people's true '{worst['knows']}' might gain "
            f"{worst['gain']['value']:.2f}, though that figure could be luck."
        )
    if not undoing:
        return (
            "Even with the keys file and one real column, no test attack went over the "
            "budget. Several columns together might reveal more."
        )
    names = quoted(undoing, "or")
    if len(undoing) > _SHOWN_COLUMNS:  # the tables of attacks have them all
        names = f"'{undoing[0]}' or one of {len(undoing) - 1} other columns"
    who = "A recipient who learns" if is_identified else "Someone with the keys file and"
    return f"{who} people's true {names} could infer {hidden} for some of them."
