"""The decision on a release, in words for someone who has to sign it."""

from attrveil.report.decision import (
    SCALE,
    Detail,
    FirstScreen,
    Json,
    Step,
    as_accuracy,
    details,
    listed,
)
from attrveil.report.plot import Plot, series
from attrveil.report.release_attacks import attack_rows, attacker_gauges, attacker_gets
from attrveil.report.release_contents import contents
from attrveil.report.release_limits import STANDING_LIMITS
from attrveil.report.release_utility import (
    given,
    known_values,
    recipient_gets,
    statistic,
    utility_in_words,
    utility_measures,
)
from attrveil.report.schema_drawing import draw_schema
from attrveil.report.ways_forward import way_in_words

__all__ = ["attack_rows", "decide", "draw_schema", "given", "next_steps", "plots", "statistic"]

_MOST_WORDS = 695
_AGAIN = Detail(
    "You may release the same people again on a schedule, such as monthly. Do not make a new "
    "release after each small change, because comparing two files could expose the few people who "
    "changed. Do not rerun to get a better report."
)
_REPLACED = Detail(
    "A command with --overwrite replaces this report, so copy it if you need a record."
)
_UNCHECKED = Detail(
    "attrveil cannot check that assumption. It is false if the recipient gets the keys file, or "
    "anything else that links rows to people. Knowing your people only lets them guess, and "
    "attrveil tested such guesses."
)
_ONLY_TESTED = (
    "Because of that proof, the verdict is called 'certified'. The proof does not cover someone "
    "who already knows other facts about a person, so attrveil simulated such attackers. {}"
)
_NEED_KEYS = "None was clearly over the budget without the keys, which link rows to people."
_FAILED = "None was clearly over the budget."
_IDENTIFIED_BY = {
    "--identified": "you passed --identified",
    "--carry": "carried columns go with the rows",
    "--keep-order": "the rows keep their order",
    "--known": "the unchanged columns single people out",
    "--refresh": "a refresh shows which tickets are those of the people who changed",
    "--ledger": "an earlier file from this ledger went to such a recipient",
}


def decide(result: Json) -> FirstScreen:
    send = result["decision"]["send"]
    reasons = [reason["text"] for reason in result["decision"]["reasons"]]
    limits = (Detail(text) if text in STANDING_LIMITS else text for text in result["not_covered"])
    # After a no there is no file to describe, so the terminal keeps to the reasons and remedies.
    has_rows = send or bool(result["run"]["arguments"].get("ignore_verdict"))
    of_the_file = tuple if has_rows else details
    may_repeat = send and not (result["recipient"]["identified"] or result["batch"])
    return FirstScreen(
        assumptions=_assumptions(result),
        tone=result["verdict"] if send or result["verdict"] == "inconclusive" else "exceeded",
        headline=_headline(result),
        reasons=tuple(_what_a_yes_means(result) if send else reasons),
        contents=contents(result),
        budget=_budget(result),
        recipient=of_the_file(recipient_gets(result)),
        attacker=of_the_file(attacker_gets(result)),
        not_covered=of_the_file(limits),
        measures_in_words=of_the_file(utility_in_words(result)),
        next_steps=(*result["next_steps"], *[_AGAIN] * may_repeat),
        steps=tuple(Step(way_in_words(way), way["command"]) for way in result["ways_forward"]),
        gauges=tuple(attacker_gauges(result)),
        measures=tuple(utility_measures(result)),
        most_words=_MOST_WORDS,
    )


def next_steps(result: Json) -> tuple[str, ...]:
    ledger = " The ledger is unchanged." * bool(result["batch"])
    if not result["decision"]["send"]:
        if result["run"]["arguments"].get("ignore_verdict") and not result["dry_run"]:
            return ("You got the rows only because of --ignore-verdict. Do not send them.",)
        ways = "Run the command below that fits your case. It will be judged afresh."
        if result["dry_run"]:
            ways += " It is a trial run too, until you give it --out and --keys."
        if not result["ways_forward"]:
            ways = "Fix the cause above and run this again, or try `attrveil fit`."
        return (
            f"No rows were written.{ledger} {ways}",
            *[_REPLACED] * bool(result["ways_forward"]),
        )
    if result["dry_run"]:
        return (
            f"This trial run wrote no rows.{ledger} To make the release, give --out and --keys, "
            "without --dry-run. It will be drawn and judged again.",
        )
    rough = result["run"]["arguments"].get("approximate")
    warning = [f"Tell the recipient not to rely on {listed(rough)}."] if rough else []
    if result["batch"]:
        return (
            "Send the release. Keep the keys and the ledger private, and back the ledger up.",
            *warning,
        )
    again = " Send no other release of these people." * result["recipient"]["identified"]
    return (f"Send the release, and keep the keys private.{again}", *warning)


def plots(result: Json) -> dict[str, Plot]:
    relations = result["table"]["relations"] if result["table"] else []
    if not relations:
        return {}
    dots = [(pair["before"], pair["after"]) for pair in relations]
    top = max(map(max, dots))
    return {
        "relations": Plot(
            "Relations between columns",
            "Each dot is a pair of columns. Their association (Cramér's V) is 0 if they are "
            "unrelated, and 1 if one determines the other. Dots on the line are best: those pairs "
            "are as strongly related in the release as in your table.",
            "Association in your table",
            "Association in the release",
            [series("Unchanged", "ceiling", (0, 0), (top, top)), series("A pair", "dots", *dots)],
        )
    }


def _assumptions(result: Json) -> tuple[str, ...]:
    recipient = result["recipient"]
    sentences = [
        "The recipient cannot tell whose row is whose (an anonymous recipient). If they can, "
        "run this again with --identified.",
        _UNCHECKED,
    ]
    if recipient["identified"]:
        because = listed(_IDENTIFIED_BY[flag] for flag in recipient["identified_by"])
        sentences = [f"The recipient can tell whose row is whose, because {because}."]
        if not recipient["knows_nothing_else"]:
            sentences.append("They may also learn any one true value of a person.")
    if known := known_values(result["scope"]):
        sentences.append(f"You stated that they already have {listed(known)}.")
    if recipient["knows_nothing_else"]:
        other = "other " * bool(known)
        sentences.append(
            f"You stated that they neither have nor will get any {other}true value of anyone."
        )
    if recipient["replaces_unsent"]:
        sentences.append("You stated that the earlier release of these people was never sent.")
    if rough := result["run"]["arguments"].get("approximate"):
        sentences.append(f"You stated that you will tell them not to rely on {listed(rough)}.")
    if result["run"]["arguments"].get("repeats") == "people":
        sentences.append("You stated that identical rows belong to different people.")
    return tuple(sentences)


def _headline(result: Json) -> str:
    if not result["decision"]["send"]:
        return "No. This release must not be sent."
    return f"Yes. {'A release like this' if result['dry_run'] else 'This release'} may be sent."


def _what_a_yes_means(result: Json) -> list[str]:
    hidden = listed(result["budgets"])
    beyond = (
        f", beyond what follows from {unchanged}" if (unchanged := given(result["scope"])) else ""
    )
    if result["verdict"] == "met":
        outside = listed(result["scope"]["side_information"])
        return [
            f"The budget for {hidden} held against every attacker that was tried{beyond}. It is "
            f"not proved, because the proof does not cover {outside}."
        ]
    scope = result["scope"]
    seen = "rows together reveal" if scope["whole_people"] else "row by itself reveals"
    beyond = f" beyond what follows from {listed(known)}" if (known := known_values(scope)) else ""
    sentences = [
        f"It is proved that a person's released {seen} nothing about {hidden}{beyond}. The "
        f"same holds for any score that is computed from {'them' if 'rows' in seen else 'it'}."
    ]
    if result["scope"]["group"] and not result["scope"]["whole_people"]:
        sentences.append(
            "That holds for one row, and not for scores combined over a person's rows."
        )
    outcome = _NEED_KEYS if result["undone_by"] else _FAILED
    if result["recipient"]["identified"]:
        outcome = "None who knew only what is assumed below was clearly over the budget."
    return [*sentences, Detail(_ONLY_TESTED.format(outcome))]


def _budget(result: Json) -> tuple[str, ...]:
    budgets = listed(f"{budget:g} on {name}" for name, budget in result["budgets"].items())
    found = [f"Your budget allows an advantage of {budgets}, {SCALE}."]
    hidden = result["scope"]["hidden"]
    # With true values in the attacker's hands, the budget counts on top of what those reveal.
    if not (given(result["scope"]) or result["recipient"]["identified"]):
        found += [
            as_accuracy(name, result["budgets"][name], finding["chance"])
            for finding in result[result["view"]]["hidden"][:1]
            if (name := finding["name"]) in result["budgets"]
        ]
    if result["certificate"]:
        error = max(attribute["sampling_error"] for attribute in hidden)
        is_large = any(h["sampling_error"] > result["budgets"][h["name"]] for h in hidden)
        if is_large and result["decision"]["send"]:
            found[0] += f" With so few people, luck alone can add {error:.2f}."
    return tuple(found)
