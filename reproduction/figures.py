"""Our versions of the paper's Figures 1, 2 and 3."""

import numpy as np
from evidence import MEASURES, PAIR
from matplotlib.figure import Figure

COLOURS = {0.3: "#0072b2", 0.5: "#009e73", 0.7: "#d55e00"}
TITLES = {"M_u": "Utility $M_u$", "M_p": "Leakage $M_p$", "T": "Trade-off $T$ (lower is better)"}


def fr_matrices(matrices):
    figure = Figure((11, 5.2), layout="constrained")
    panels = figure.subplots(1, 2, width_ratios=[len(each) for each in matrices.values()])
    for axes, (name, kept_down) in zip(panels, matrices.items(), strict=True):
        matrix = kept_down.T  # the paper puts the kept attribute across
        axes.imshow(matrix, cmap="Blues", vmin=0, vmax=1)
        for (row, column), value in np.ndenumerate(matrix):
            ink = "white" if value > 0.55 else "black"
            axes.text(column, row, f"{value:.2f}", ha="center", va="center", color=ink)
        axes.set_xticks(range(len(matrix)), matrix.columns, rotation=35, ha="right")
        axes.set_yticks(range(len(matrix)), matrix.index)
        axes.set(title=f"FR on {name}", xlabel="kept", ylabel="hidden")
    return figure


def by_fr(tables):
    """A point is a pair's mean over the seeds, and the dashed line is the trend of them all."""
    figure, panels = _panels(tables)
    for axes, trials, measure in panels:
        points = trials.groupby([*PAIR, "setting"])[["fr", measure]].mean().dropna()
        for weight, each in points.groupby("setting"):
            style = {"color": COLOURS[weight], "label": f"$\\lambda$ {weight}", "alpha": 0.7}
            axes.plot(each["fr"], each[measure], "o", ms=4, mew=0, **style)
        ends = np.array([points["fr"].min(), points["fr"].max()])
        axes.plot(ends, np.polyval(np.polyfit(points["fr"], points[measure], 1), ends), "k--", lw=1)
        axes.set_xlabel("FR")
    figure.axes[0].legend(fontsize="small")
    return figure


def by_sr(tables):
    """Lines are medians over the pairs, and bands hold the middle half."""
    figure, panels = _panels(tables)
    for axes, trials, measure in panels:
        for weight, each in trials.groupby("setting"):
            pairs = each.pivot_table(measure, "imposed_sr", PAIR)
            low, middle, high = pairs.quantile([0.25, 0.5, 0.75], axis=1).to_numpy()
            colour = COLOURS[weight]
            axes.plot(pairs.index, middle, "o-", color=colour, label=f"$\\lambda$ {weight}")
            axes.fill_between(pairs.index, low, high, color=colour, alpha=0.12, lw=0)
        axes.set_xlabel("imposed SR")
    figure.axes[0].legend(fontsize="small")
    return figure


def _panels(tables):
    """A row for each table of trials, and a column for each measure."""
    figure, panels = Figure((12, 2.8 * len(tables)), layout="constrained"), []
    for line, (name, trials) in zip(figure.subplots(len(tables), 3), tables.items(), strict=True):
        line[0].set_ylabel(name, fontsize="large")
        panels += [(axes, trials, measure) for axes, measure in zip(line, MEASURES, strict=True)]
    for axes, _, measure in panels[:3]:
        axes.set_title(TITLES[measure])
    return figure, panels
