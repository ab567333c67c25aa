"""Each claim of the paper beside our figure. The rules were fixed before the grid was read."""

import math

from evidence import (
    MEASURES,
    PAIR,
    change,
    fixed_baselines,
    mean_correlation,
    mean_of,
    own_baselines,
    without_highest_fr,
)
from tables import markdown

from attrveil.selection.diagnosis import advise_lambda

HOLDS, FAILS, UNDECIDED = "holds", "does not hold", "undecided"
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


def fr_claim_tables(trainings, fr):
    """`trainings` maps the name of each way to train the encoder to its trials at SR 0."""
    return {
        "Claims about FR": markdown(["claim", "paper", "ours", "verdict"], _fr_claims(fr)),
        "FR and the trade-off": markdown(
            ["claim", "paper", *trainings], _correlation_claims(trainings)
        ),
    }


def sr_claim_tables(grid):
    return {
        "Claims about SR": markdown(
            ["claim", "change measured", "CelebA", "CelebA, fixed baselines", "LFW"],
            _sr_claims(grid),
        ),
        "The lambda rule": markdown(
            ["preference", "claim", "rule minus 0.5", "verdict"], _rule_claims(grid)
        ),
    }


def _fr_claims(fr):
    for name, claimed in (("CelebA", 0.67), ("LFW", 0.70)):
        ours = fr[name].claimed["Heavy_Makeup", "Male"]
        yield (
            f"FR(Heavy_Makeup, Male), {name}",
            f"{claimed:.2f}",
            f"{ours:.2f}",
            agrees(ours, claimed),
        )
    for pair in (("Smiling", "Heavy_Makeup"), ("Heavy_Makeup", "Smiling")):
        for name, found in fr.items():
            ours = found.claimed[pair]
            verdict = within(ours, 0.6, math.inf)
            yield f"FR({', '.join(pair)}), {name}", "above 0.6", f"{ours:.2f}", verdict


def _correlation_claims(trainings):
    for note, select in {
        "both data sets": lambda rows: rows,
        "without the pair of highest FR in each": without_highest_fr,
        "CelebA alone": lambda rows: rows[rows["dataset"] == "CelebA"],
        "LFW alone": lambda rows: rows[rows["dataset"] == "LFW"],
    }.items():
        for measure, claimed in CORRELATIONS.items():
            ours = [mean_correlation(select(own_baselines(t)), measure) for t in trainings.values()]
            cells = (f"{each:.2f}: {as_strong(each, claimed)}" for each in ours)
            yield f"r(FR, {measure}), {note}", claimed, *cells


def _sr_claims(grid):
    celeba, lfw = (grid[grid["dataset"] == name] for name in ("CelebA", "LFW"))
    tables = (own_baselines(celeba), fixed_baselines(celeba), own_baselines(lfw))

    def row(claim, measure, before, after, claimed, only="seed >= 0", unit=PAIR, axis="imposed_sr"):
        cells = []
        for table in tables:
            if len(rows := table.query(only)):
                ours = change(rows, measure, axis, before, after, unit)
                cells.append(f"{ours:+.2f}: {within(ours, *claimed)}")
            else:
                cells.append("no such pair")
        name = "SR" if axis == "imposed_sr" else "lambda"
        return claim, f"{measure}, {name} {before} to {after}", *cells

    yield row("Up to SR 0.3, utility does not change", "M_u", 0, 0.25, NONE)
    yield row("Up to SR 0.3, the trade-off does not change", "T", 0, 0.25, NONE)
    low = {"only": "imposed_sr <= 0.3", "axis": "setting"}
    yield row("Up to SR 0.3, a larger lambda leaks less", "M_p", 0.3, 0.7, NEGATIVE, **low)
    yield row("Past 0.4, utility falls", "M_u", 0.25, 0.51, FALL)
    yield row("Past 0.4, leakage rises", "M_p", 0.25, 0.51, RISE)
    for end in (0.64, 1):
        yield row("Past 0.6, utility falls further", "M_u", 0.51, end, FALL)
    for end in (0.64, 1):
        claim = "Past 0.6, leakage falls at lambda 0.7"
        yield row(claim, "M_p", 0.51, end, NEGATIVE, "setting == 0.7")
    for keep in ("Heavy_Makeup", "Attractive"):
        pair = {"only": f"keep == '{keep}' and hide == 'Male'", "unit": ["seed"]}
        claim = f"{keep} x Male: SR"
        yield row(f"{claim} costs no utility", "M_u", 0, 0.64, (-MARGIN, math.inf), **pair)
        yield row(f"{claim} adds no leakage", "M_p", 0, 0.64, (-math.inf, MARGIN), **pair)


def _rule_claims(grid):
    """SR 1 is left out: there the two attributes are one, and T is often undefined."""
    rows = own_baselines(grid[grid["imposed_sr"] < 1])
    case = [*PAIR, "imposed_sr", "seed"]
    fixed = rows[rows["setting"] == 0.5].set_index(case)[MEASURES]
    for prefer, own_claim in (
        ("privacy", ("it leaks less", "M_p", NEGATIVE)),
        ("utility", ("it keeps more", "M_u", POSITIVE)),
    ):
        advised = [
            advise_lambda(each.sr, each.association, each.fr, prefer).lambda_
            for each in rows.itertuples()
        ]
        gains = rows[rows["setting"] == advised].set_index(case)[MEASURES] - fixed
        for claim, measure, claimed in (own_claim, ("its trade-off is better", "T", NEGATIVE)):
            ours = mean_of(gains[measure].groupby(PAIR).mean())
            yield prefer, f"{claim} ({measure})", f"{ours:+.3f}", within(ours, *claimed)
