"""Each claim of the paper beside our figure. The rules were fixed before the trials were read."""

import math

from evidence import MEASURES, PAIR, change, mean_correlation, mean_of

from attrveil.selection.diagnosis import advise_lambda

HOLDS, FAILS, UNDECIDED = "holds", "fails", "undecided"
MARGIN = 0.05  # a change in M_u, M_p or T that is smaller counts as none
WIDEST = 0.4  # a wider interval on FR would agree with almost any claim

CORRELATIONS = {"M_u": -0.63, "M_p": 0.58, "T": 0.68}
NONE, FALL, RISE = (-MARGIN, MARGIN), (-math.inf, -MARGIN), (MARGIN, math.inf)
NEGATIVE, POSITIVE = (-math.inf, 0), (0, math.inf)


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
        yield f"FR(Heavy_Makeup, Male), {data.name}", claimed, f"{ours:.2f}", agrees(ours, claimed)
        for pair in (("Smiling", "Heavy_Makeup"), ("Heavy_Makeup", "Smiling")):
            ours = data.fr(*pair)
            verdict = within(ours, 0.6, math.inf)
            yield f"FR({', '.join(pair)}), {data.name}", "above 0.6", f"{ours:.2f}", verdict


def correlations(trials):
    for measure, claimed in CORRELATIONS.items():
        ours = mean_correlation(trials, measure)
        yield f"{ours:+.2f}: {as_strong(ours, claimed)}"


def sr_claims(grids):
    """A column for each grid of SR and lambda."""

    def row(claim, measure, before, after, claimed, only="seed == 0", axis="imposed_sr"):
        cells = [
            judged(change(rows, measure, axis, before, after), *claimed) if len(rows) else ""
            for rows in (each.query(only) for each in grids)
        ]
        name = "SR" if axis == "imposed_sr" else "lambda"
        return claim, f"{measure}, {name} {before} to {after}", *cells

    def lambdas(where):
        return {"only": f"seed == 0 and {where}", "axis": "setting"}

    yield row("Up to SR 0.3, utility does not change", "M_u", 0, 0.25, NONE)
    yield row("Up to SR 0.3, the trade-off does not change", "T", 0, 0.25, NONE)
    low = lambdas("imposed_sr <= 0.3")
    yield row("Up to SR 0.3, a larger lambda leaks less", "M_p", 0.3, 0.7, NEGATIVE, **low)
    yield row("Past 0.4, utility falls", "M_u", 0.25, 0.51, FALL)
    yield row("Past 0.4, leakage rises", "M_p", 0.25, 0.51, RISE)
    for end in (0.64, 1):
        yield row("Past 0.6, utility falls further", "M_u", 0.51, end, FALL)
    strongest = "seed == 0 and setting == 0.7"
    yield row("Past 0.6, leakage falls at lambda 0.7", "M_p", 0.51, 0.64, NEGATIVE, strongest)
    middle = lambdas("imposed_sr == 0.51 and fr < 0.5")
    yield row("At SR 0.4 to 0.6, lambda 0.7 trades worse", "T", 0.5, 0.7, POSITIVE, **middle)
    high = lambdas("imposed_sr == 0.64 and fr < 0.5")
    yield row("Past 0.6, lambda 0.7 leaks less", "M_p", 0.5, 0.7, NEGATIVE, **high)
    for keep in ("Heavy_Makeup", "Attractive"):
        pair, claim = f"keep == '{keep}' and hide == 'Male'", f"{keep} x Male: SR"
        yield row(f"{claim} costs no utility", "M_u", 0, 0.64, (-MARGIN, math.inf), pair)
        yield row(f"{claim} adds no leakage", "M_p", 0, 0.64, (-math.inf, MARGIN), pair)


def rule_claims(grid):
    """The rule against lambdas that ignore SR and FR.

    SR 1 is left out: there the two attributes are one, and T is often undefined.
    """
    rows = grid.query("imposed_sr < 1 and seed == 0").set_index([*PAIR, "imposed_sr", "seed"])
    for prefer, aim, claimed, blind in (
        ("privacy", "M_p", NEGATIVE, 0.7),
        ("utility", "M_u", POSITIVE, 0.3),
    ):
        advised = [
            advise_lambda(sr, sr**0.5, fr, prefer).lambda_
            for sr, fr in zip(rows.index.get_level_values("imposed_sr"), rows["fr"], strict=True)
        ]
        for fixed in (0.5, blind):
            ours, theirs = (rows[rows["setting"] == each][MEASURES] for each in (advised, fixed))
            for measure, better in ((aim, claimed), ("T", NEGATIVE)):
                gain = mean_of((ours - theirs)[measure])
                yield prefer, fixed, measure, f"{gain:+.3f}", within(gain, *better)
