"""How often does `release` say yes to a file that gives people away, or no to one that does not?

The attackers of release_recipient.py judge each release, by a rule that was fixed beforehand:

- A false assurance is `certified` or `met` where the look-up's gain, chosen and scored on
  different people, is over 0.10 (the budget, plus 0.05) and over three standard errors.
- A false alarm is `exceeded` or `inconclusive` where that gain, and the gain from the person's own
  released row, are both within the budget. Its rate is among the tables that were not refused.

One gain has a standard error of 0.02 to 0.06, so the same people are also looked up in a harmless
file: a fresh sample from the same maker. That is the noise floor. Gains over 0.10 are also counted
whatever their error, and a small steady leak shows in a kind's mean gain.
"""

from collections import Counter, defaultdict
from functools import partial

import numpy as np
from journal import run_cases
from release_recipient import BUDGET, LINE, Recipient
from release_tables import KINDS

import attrveil
from attrveil.core.sampling import child_rng

SEED = 2_000
RUNS = 18
OTHERS = 8_000


def draw(name, run):
    """A kind's table, a harmless file like it, and other people."""
    kind, rng = KINDS[name], child_rng(SEED, name, run)
    size = kind.sizes[run % len(kind.sizes)]
    table, harmless, others = (kind.make(rng, n) for n in (size, size, OTHERS))
    return table, harmless, others.drop_duplicates("person")


def measure(name, run):
    kind = KINDS[name]
    table, harmless, others = draw(name, run)
    given = table if kind.has_id else table.drop(columns="person")
    first = ~table.person.duplicated().to_numpy()
    case = {"kind": name, "rows": len(table), "people": int(first.sum())}
    try:
        result = attrveil.release(given, hide="secret", keep="outcome", seed=run, **kind.options)
    except attrveil.InputError as error:
        return case | {"verdict": "refused", "reason": str(error)}
    released, people = result.released, table[first]
    shown = released.iloc[np.asarray(result.keys.released_row)[first]]
    recipient = Recipient(others, released.columns, known=kind.known, revealing=kind.revealing)
    return case | {
        "verdict": result.verdict,
        "look_up": recipient.look_up(released, people),
        "own_row": recipient.own_row(shown, people),
        "harmless": recipient.look_up(harmless, people),
    }


def spread(attacks):
    gains = np.array([attack["gain"] for attack in attacks])
    return {
        "leaks": sum(attack["leaks"] for attack in attacks),
        "over_the_line": int((gains > LINE).sum()),
        "mean_gain": gains.mean(),
        "error_of_mean": gains.std(ddof=1) / len(gains) ** 0.5 if len(gains) > 1 else None,
        "largest_gain": gains.max(),
        "largest_raw_gain": max(attack["largest"] for attack in attacks),
    }


def tally(cases):
    figures = {"tables": len(cases), "verdicts": dict(Counter(c["verdict"] for c in cases))}
    judged = [c for c in cases if c["verdict"] != "refused"]
    if not judged:
        return figures
    assured = [c for c in judged if c["verdict"] in ("certified", "met")]
    alarms = [c for c in judged if c["verdict"] in ("exceeded", "inconclusive")]
    false_alarms = sum(max(c["look_up"]["gain"], c["own_row"]["gain"]) <= BUDGET for c in alarms)
    return figures | {
        "false_assurances": sum(c["look_up"]["leaks"] for c in assured),
        "assured_over_the_line": sum(c["look_up"]["gain"] > LINE for c in assured),
        "false_alarms": false_alarms,
        "false_alarm_rate": false_alarms / len(judged),
        **{part: spread([c[part] for c in judged]) for part in ("look_up", "own_row", "harmless")},
    }


def summarise(done):
    kinds = defaultdict(list)
    for case in done.values():
        kinds[case["kind"]].append(case)
    return {
        "kinds": {name: tally(cases) for name, cases in kinds.items()},
        "all": tally(list(done.values())),
    }


if __name__ == "__main__":
    cases = {
        f"{name}: run {run:02}": partial(measure, name, run)
        for run in range(RUNS)
        for name in KINDS
    }
    run_cases(__doc__, cases, summarise)
