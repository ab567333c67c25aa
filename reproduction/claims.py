"""Each claim of the paper beside our figure. The rules were fixed before the trials were read."""

import math

from evidence import PAIR, change, mean_correlation, mean_of

from attrveil.selection.diagnosis import papers_rule

HOLDS, FAILS, UNDECIDED = "holds", "fails", "undecided"
MARGIN = 0.05  # a change in M_u, M_p or T that is smaller counts as none
WIDEST = 0.4  # a wider interval on FR would agree with almost any claim

CORRELATIONS = {"M_u": -0.63, "M_p": 0.58, "T": 0.68}
NONE, FALL, RISE = (-MARGIN, MARGIN), (-math.inf, -MARGIN), (MARGIN, math.inf)
NEGATIVE, POSITIVE = (-math.inf, 0), (0, math.inf)
NO_FALL, NO_RISE = (-MARGIN, math.inf), (-math.inf, MARGIN)
WORDS = {
    NONE: "no change",
    FALL: "falls much",
    RISE: "rises much",
    NEGATIVE: "falls",
    POSITIVE: "rises",
    NO_FALL: "no fall",
    NO_RISE: "no rise",
}


def within(estimate, low, high):
    """For a claim that the truth lies in a range."""
    if low <= estimate.low and estimate.high <= high:
        return HOLDS
    return FAILS if estimate.high < low or estimate.low > high else UNDECIDED


def agrees(estimate, claimed):
    """For a claim of one value."""
    if not estimate.low <= claimed <= estimate.high:
        return FAILS
    return HOLDS if estimate.high - estimate.low < WIDEST else UNDECIDED


def as_strong(estimate, claimed):
    """For a correlation: ours must have the claimed sign, and may be as strong as claimed."""
    weakest, strongest = sorted(
        end * math.copysign(1, claimed) for end in (estimate.low, estimate.high)
    )
    if strongest < abs(claimed):
        return FAILS
    return HOLDS if weakest > 0 else UNDECIDED


def judged(estimate, low, high):
    return f"{estimate:+.2f}: {within(estimate, low, high)}"


def fr_values(data_sets):
    for data, claimed in zip(data_sets, (0.67, 0.70), strict=True):
        ours = data.fr("Heavy_Makeup", "Male")
        verdict = f"{ours:.2f}: {agrees(ours, claimed)}"
        yield f"FR(Heavy_Makeup, Male), {data.name}", f"{claimed:.2f}", verdict
        pair = ("Smiling", "Heavy_Makeup")
        ours = max(data.fr(*pair), data.fr(*pair[::-1]), key=lambda each: each.value)
        verdict = f"{ours:.2f}: {within(ours, 0.6, math.inf)}"
        yield f"FR of Smiling and Heavy_Makeup, {data.name}", "above 0.6", verdict


def fr_claims(by_training):
    """Each training has a table of trials for each column."""
    for measure, claimed in CORRELATIONS.items():
        for training, tables in by_training.items():
            found = (mean_correlation(each, measure) for each in tables)
            cells = (f"{each:+.2f}: {as_strong(each, claimed)}" for each in found)
            yield f"r of FR and {measure}, with {training}", f"{claimed:+.2f}", *cells


def lambda_claims(by_training):
    for measure in ("M_p", "M_u"):
        for training, tables in by_training.items():
            found = (change(each, measure, "setting", 0.3, 0.7) for each in tables)
            claim = f"{measure} as lambda goes from 0.3 to 0.7, with {training}"
            yield claim, WORDS[NEGATIVE], *(judged(each, *NEGATIVE) for each in found)


def sr_claims(grids):
    """A column for each grid of SR and lambda."""

    def row(where, measure, before, after, claimed, only="seed == 0", axis="imposed_sr"):
        cells = [
            judged(change(rows, measure, axis, before, after), *claimed) if len(rows) else ""
            for rows in (each.query(only) for each in grids)
        ]
        name = "SR" if axis == "imposed_sr" else "lambda"
        return f"{measure} as {name} goes from {before} to {after}{where}", WORDS[claimed], *cells

    def lambdas(where):
        return {"only": f"seed == 0 and {where}", "axis": "setting"}

    yield row("", "M_u", 0, 0.25, NONE)
    yield row("", "T", 0, 0.25, NONE)
    yield row(", at SR 0 and 0.25", "M_p", 0.3, 0.7, NEGATIVE, **lambdas("imposed_sr <= 0.3"))
    yield row("", "M_u", 0.25, 0.51, FALL)
    yield row("", "M_p", 0.25, 0.51, RISE)
    for end in (0.64, 1):
        yield row("", "M_u", 0.51, end, FALL)
    yield row(", at lambda 0.7", "M_p", 0.51, 0.64, NEGATIVE, "seed == 0 and setting == 0.7")
    yield row(", at SR 0.51", "T", 0.5, 0.7, POSITIVE, **lambdas("imposed_sr == 0.51 and fr < 0.5"))
    yield row(
        ", at SR 0.64", "M_p", 0.5, 0.7, NEGATIVE, **lambdas("imposed_sr == 0.64 and fr < 0.5")
    )
    for keep in ("Heavy_Makeup", "Attractive"):
        pair = f"keep == '{keep}' and hide == 'Male'"
        yield row(f", for {keep} and Male", "M_u", 0, 0.64, NO_FALL, pair)
        yield row(f", for {keep} and Male", "M_p", 0, 0.64, NO_RISE, pair)


def rule_claims(grids):
    """The rule against lambdas that ignore SR and FR."""
    for prefer, aim, better, blind in (
        ("privacy", "M_p", NEGATIVE, 0.7),
        ("utility", "M_u", POSITIVE, 0.3),
    ):
        for measure, claimed in ((aim, better), ("T", NEGATIVE)):
            for fixed in (0.5, blind):
                gains = (_gain_of_rule(each, prefer, fixed, measure) for each in grids)
                claim = f"{measure} as lambda goes from {fixed} to the rule's choice for {prefer}"
                yield claim, WORDS[claimed], *(judged(each, *claimed) for each in gains)


def _gain_of_rule(grid, prefer, fixed, measure):
    """SR 1 is left out: there the two attributes are one."""
    rows = grid.query("imposed_sr < 1 and seed == 0").set_index([*PAIR, "imposed_sr", "seed"])
    advised = [
        papers_rule(sr, sr**0.5, fr, prefer)[0]
        for sr, fr in zip(rows.index.get_level_values("imposed_sr"), rows["fr"], strict=True)
    ]
    ruled, blind = (rows[rows["setting"] == each][measure] for each in (advised, fixed))
    return mean_of(ruled - blind)
