"""A sentence for each coded reason of a decision."""

import calendar
import re
from dataclasses import replace

from attrveil.auditing.decision import Aspect, Bound, Code, Decision, Fault, Flaw, Measured, Reason

_YES = {
    Code.CERTIFIED: "The budget is proved to hold.",
    Code.MET: "The budget held against every attacker that was tried, but it is not proved.",
}
# Each is completed by "an advantage of ... on ...".
_ATTACKERS = {
    Code.ROW: "An attacker who sees a person's released row gains",
    Code.ROW_WITH_EXTRAS: "An attacker who sees a person's released row with {subject} gains",
    Code.CLASS: "An attacker who tells the class '{subject}' from all the others gains",
    Code.POOLED_ROWS: "An attacker who combines all of a person's released rows gains",
    Code.SIDE_INFORMATION: "An attacker who already has {subject} gains",
    Code.SEARCH: "An attacker who searches the file for a person by {subject} gains",
    Code.FURTHER_VALUE: "An attacker who learns a person's true '{subject}' gains",
    Code.ROW_COUNT: "An attacker who counts a person's rows in the file gains",
    Code.BLANK_LABELS: "An attacker who sees whose {subject} is blank gains",
    Code.BATCH: "An attacker who sees in which batch a person arrived gains",
    Code.REFRESH: "An attacker who compares the old and new rows of refreshed people gains",
}
_FAULTS = {
    Code.RELEASED_BEFORE: (
        "Some of these people were released to an identified recipient on {subject}. Two rows of "
        "one person can be compared, and then reveal more than either."
    ),
    Code.IDS_CHANGED: (
        "Rows with a new id are identical to rows of an earlier batch ({count:,} in all). If those "
        "are the same people, each would get a second row, which the proof does not cover."
    ),
    Code.POOL_COPIES: "Your pool holds exact copies of the real rows of {count:,} people.",
    Code.KEEPS_TOO_LITTLE: "The release keeps almost none of the power to predict {subject}.",
}

_BOTH = "{real_share} of your rows, and {synthetic_share} of the synthetic ones"
_LOWEST = "{synthetic_share} of the synthetic ones are as low as the lowest {real_share} of yours"
_LOST_VALUE = "A value of {column} that many of your people have is in no synthetic row"
_FLAWS = {
    Aspect.BLANKS: "{column} is blank in " + _BOTH,
    Aspect.WORDS: "One value of {column} is in " + _BOTH,
    Aspect.AMOUNTS: "The values of {column} are too {side}: " + _LOWEST,
    Aspect.RANGE: "{synthetic_share} of the synthetic values of {column} lie outside your table's",
    Aspect.TOTAL: "{column} averages {real:.4g} in your table, but {synthetic:.4g} in the "
    "synthetic one",
    Aspect.ROUNDNESS: "{column} is not a round number (at one step size) in " + _BOTH,
    Aspect.WEEKDAYS: "{column} falls {when} in " + _BOTH,
    Aspect.DAYS_OF_MONTH: "{column} falls {when} in " + _BOTH,
    Aspect.MONTHS: "{column} falls {when} in " + _BOTH,
    Aspect.HOURS: "{column} falls {when} in " + _BOTH,
    Aspect.GAPS: "The times from {other} to {column} are too {length}: {synthetic_share} of the "
    "synthetic ones are as short as the shortest {real_share} of yours",
    Aspect.COMBINATIONS: "In {synthetic_share} of the synthetic rows, {column} and {other} have a "
    "pair of values that never goes together in your data",
    Aspect.CHANGES: "{column} is the same as in the person's previous row in {real_rest} of your "
    "rows, and {synthetic_rest} of the synthetic ones",
    Aspect.REPEATS: "{column} repeats an earlier value of the person's in " + _BOTH,
    Aspect.STEPS: "The rises in {column} from a person's previous row are too {side}: " + _LOWEST,
    Aspect.OWN_LEVELS: "People's means of {column} are too {side}: " + _LOWEST,
    Aspect.LAST_ROWS: "Some values of {column} belong only in a person's last row, or only before "
    "it, and {synthetic_share} of the synthetic rows break that",
    Aspect.RUNNING_TOTAL: "{column} changes by exactly {other} from one row to the next in "
    + _BOTH,
    Aspect.SIBLINGS: "A person's {column} is also among their {other} in " + _BOTH,
    Aspect.UNSAMPLED: "At least {real:,.0f} people have a value of {column} that the generator's "
    "sample holds too seldom, so no synthetic row would have it. A larger --block-size gives a "
    "larger sample",
    Aspect.ALL: "A model tells the synthetic rows from real ones with an AUC of {synthetic:.2f} "
    "(0.5 is best), mostly by {column} and {other}",
}


def worded(decision: Decision) -> Decision:
    reasons = (replace(reason, text=_sentence(reason)) for reason in decision.reasons)
    return replace(decision, reasons=tuple(reasons))


def _sentence(reason: Reason) -> str:
    cause = reason.cause
    if cause is None:
        return _YES[reason.code]
    if isinstance(cause, Fault) and cause.flaw:
        return _flaw(cause.flaw)
    if isinstance(cause, Fault):
        return _FAULTS[cause.code].format(subject=cause.subject, count=cause.count)
    if cause.code is Code.NAMED_PEOPLE:
        return (
            f"An attacker who learns each person's true '{cause.subject}' could use the file to "
            f"name the {cause.hidden} of {cause.advantage.value:.1%} of the people, and be right "
            f"at least nine times in ten. A budget of {cause.limit:g} allows that for "
            f"{100 * cause.limit:g}%."
        )
    doubts = cause.doubts if isinstance(cause, Bound) and cause.verdict != "exceeded" else ()
    return " ".join([*[_measured(cause)] * (cause.advantage.high > cause.limit), *doubts])


def _flaw(flaw: Flaw) -> str:
    column, other = (f"'{name}'" for name in (flaw.columns[0], flaw.columns[-1]))
    figures: dict[str, float | str] = {"real": flaw.real, "synthetic": flaw.synthetic}
    figures |= {"real_share": _share(flaw.real), "synthetic_share": _share(flaw.synthetic)}
    figures |= {"real_rest": _share(1 - flaw.real), "synthetic_rest": _share(1 - flaw.synthetic)}
    side, length = ("high", "long") if flaw.real > flaw.synthetic else ("low", "short")
    is_lost = flaw.aspect is Aspect.WORDS and not flaw.synthetic
    template = _LOST_VALUE if is_lost else _FLAWS[flaw.aspect]
    if not flaw.real:  # "the lowest 0% of yours" would be a riddle
        template = re.sub(r"as (\w+) as the \w+ \{real_share\} of", r"\1er than any of", template)
    found = template.format(
        column=column, other=other, side=side, length=length, when=_when(flaw), **figures
    )
    return f"The synthetic rows would mislead. {found}."


def _share(share: float) -> str:
    """A rare value's share must not look like none."""
    is_rare = 0 < share < 0.001
    return f"{100 * share:.5f}".rstrip("0") + "%" if is_rare else f"{share:.1%}"


def _when(flaw: Flaw) -> str:
    if (number := flaw.when) is None:
        return "at one particular time"
    if flaw.aspect is Aspect.HOURS:
        return f"between {number:02}:00 and {number:02}:59"
    if flaw.aspect is Aspect.WEEKDAYS:
        return f"on a {calendar.day_name[number]}"
    if flaw.aspect is Aspect.MONTHS:
        return f"in {calendar.month_name[number]}"
    return f"on day {number} of the month" if number else "on the last day of the month"


def _measured(cause: Measured) -> str:
    advantage = cause.advantage
    side = "is over" if advantage.low > cause.limit else "may be over"
    secret = f"the class '{cause.hidden_class}' of " * bool(cause.hidden_class) + cause.hidden
    return (
        f"{_ATTACKERS[cause.code].format(subject=cause.subject)} an advantage of "
        f"{advantage.value:z.3f} on {secret} (95% interval {advantage.low:z.3f} to "
        f"{advantage.high:z.3f}). That {side} the limit of {cause.limit:g}."
    )
