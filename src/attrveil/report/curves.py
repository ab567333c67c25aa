"""The charts of each kind of result: the frontier, and the curves over a hider's setting."""

from collections.abc import Callable
from statistics import mean

from attrveil.report.plot import Plot, Series, series
from attrveil.report.trials import study_plots
from attrveil.report.wording import Json

_ADVANTAGE = "Attacker's advantage"
_WORST_FIRST = ("exceeded", "inconclusive", "met", "certified", None)
_READING = "Up is more useful, and left is more private. Whiskers are 95% intervals."


def plots(result: Json) -> dict[str, Plot]:
    found = _PLOTS[result["command"]](result)
    return {name: plot for name, plot in found.items() if any(s.points for s in plot.series)}


def _audit_plots(result: Json) -> dict[str, Plot]:
    view = result[result["view"]]
    # The largest advantage may be within its budget while a smaller one is over a tighter budget.
    hidden = min(
        view["hidden"],
        key=lambda each: (
            _WORST_FIRST.index(each["verdict"]),
            (each["budget"] or 0) - each["advantage"]["value"],
        ),
    )
    tried, several = result.get("frontier", ()), ""
    if len(view["hidden"]) > 1:
        several = f" Of the hidden attributes, {hidden['name']} stands worst and is shown."
        several += " Validation points take the largest advantage of any." if tried else ""
    if not view["kept"]:
        return {"settings": _search_plot(result, hidden, several)} if tried else {}
    kept = _worst_kept(view)
    outlook = _outlook(result, len(view["kept"]))
    rivals = [
        series(each["name"], "rival", (each["overall"]["advantage"], _accuracy(each["overall"])))
        for each in result.get("comparison", ())
        if each["own_adversary_accuracy"] is not None
    ]
    frontier = Plot(
        f"Accuracy on {kept['name']} against an attacker's advantage on {hidden['name']}",
        _READING + _explained(outlook) + several + _several_kept(view, kept),
        _ADVANTAGE,
        _accuracy_label(result),
        [
            series("This release, test rows", "release", (hidden["advantage"], _accuracy(kept))),
            _unprotected(hidden, kept),
            *rivals,
            series(
                "Tried, validation rows",
                "tried",
                *((each["advantage"]["value"], _value(_accuracy(each))) for each in tried),
            ),
            *outlook,
        ],
        x_budget=hidden["budget"],
        chance=kept["chance"],
        y_is_percent=True,
    )
    return {"frontier": frontier}


def _search_plot(result: Json, hidden: Json, several: str) -> Plot:
    tried = [(each["setting"], each["advantage"]) for each in result["frontier"]]
    return Plot(
        f"An attacker's advantage on {hidden['name']} at each setting tried",
        f"Lower is more private. Whiskers are 95% intervals.{several}",
        result["setting_name"].capitalize(),
        _ADVANTAGE,
        [
            series("This release, test rows", "release", (result["setting"], hidden["advantage"])),
            series("Tried, validation rows", "tried", *tried),
            _level("Unprotected inputs", hidden["baseline_advantage"], [x for x, _ in tried]),
        ],
        y_budget=hidden["budget"],
    )


def _sweep_plots(result: Json) -> dict[str, Plot]:
    name = result["setting_name"]
    points = sorted(result["points"], key=lambda point: point["setting"])
    views = [point[result["view"]] for point in points]
    by_setting: dict[float, list[Json]] = {}
    for point, view in zip(points, views, strict=True):
        by_setting.setdefault(point["setting"], []).append(view)

    def curve(label: str, measure: str) -> Series:
        over_seeds = [(x, _over_seeds(seeds, measure)) for x, seeds in by_setting.items()]
        return series(label, "line", *over_seeds)

    settings = Plot(
        f"Utility and advantage at each {name}",
        "On test rows. A good setting has high utility and a low advantage. Each point is the "
        "mean over seeds, and its whisker spans all their 95% intervals.",
        name.capitalize(),
        "Utility or advantage",
        [curve("Utility", "utility"), curve(_ADVANTAGE, "advantage")],
    )
    if not views[0]["kept"]:
        return {"settings": settings}
    kept = _worst_kept(views[0])
    hidden = max(views[0]["hidden"], key=lambda each: each["advantage"]["value"])
    outlook = _outlook(result, len(views[0]["kept"]))
    measured = [(view["advantage"], _accuracy(view)) for view in views]
    suggested = [
        each
        for each, point in zip(measured, points, strict=True)
        if point["setting"] == result["suggested"]
    ]
    frontier = Plot(
        "The recipient's accuracy against the attacker's advantage",
        "One point for each setting and seed, for its worst-kept and worst-hidden attribute. "
        + _READING
        + _explained(outlook),
        _ADVANTAGE,
        _accuracy_label(result),
        [
            series(f"Suggested {name}, test rows", "release", *suggested),
            series("Each setting, test rows", "tried", *measured),
            _unprotected(hidden, kept),
            *outlook,
        ],
        chance=kept["chance"],
        y_is_percent=True,
    )
    return {"frontier": frontier, "settings": settings}


def _diagnose_plots(result: Json) -> dict[str, Plot]:
    outlook = _outlook(result, len(result["run"]["arguments"]["keep"]))
    frontier = Plot(
        f"The accuracy to expect on {result['cells'][0]['keep']} at each budget",
        "Nothing here is measured on test rows." + _explained(outlook),
        "Budget for the attacker's advantage",
        _accuracy_label(result),
        outlook,
        y_is_percent=True,
    )
    return {"frontier": frontier}


def _outlook(result: Json, n_kept: int) -> list[Series]:
    """With several kept attributes, neither curve follows any one of them, so both are empty."""
    forecast, ceiling = (
        [(point["advantage"], _accuracy(point)) for point in result.get(key, ()) if n_kept == 1]
        for key in ("forecast", "ceiling")
    )
    return [
        series("Forecast for the code hider", "forecast", *forecast),
        series("Ceiling set by the labels", "ceiling", *ceiling),
    ]


def _explained(outlook: list[Series]) -> str:
    sentences = (
        " The forecast is what the code hider should keep when that advantage is its budget, with "
        "a 90% band.",
        " The ceiling is the most that any method could keep, given how the labels go together.",
    )
    return "".join(text for text, each in zip(sentences, outlook, strict=True) if each.points)


def _worst_kept(view: Json) -> Json:
    return next(each for each in view["kept"] if _accuracy(each) == _accuracy(view))


def _several_kept(view: Json, kept: Json) -> str:
    return f" Of the kept attributes, {kept['name']} fares worst." if len(view["kept"]) > 1 else ""


def _unprotected(hidden: Json, kept: Json) -> Series:
    point = (hidden["baseline_advantage"], kept["baseline_accuracy"])
    return series("Unprotected inputs", "unprotected", point)


def _level(label: str, height: Json | None, xs: list[float]) -> Series:
    return series(label, "ceiling", *((x, _value(height)) for x in (0.0, max(xs))))


def _over_seeds(views: list[Json], measure: str) -> Json | None:
    if not (found := [view[measure] for view in views if view[measure]]):
        return None
    ways: dict[str, Callable[[list[float]], float]] = {"value": mean, "low": min, "high": max}
    return {end: way([each[end] for each in found]) for end, way in ways.items()}


def _accuracy(finding: Json) -> Json:
    return finding["target_accuracy"]


def _value(estimate: Json | None) -> float | None:
    return estimate["value"] if estimate else None


def _accuracy_label(result: Json) -> str:
    return f"Recipient's {'balanced ' if result['metric'] == 'balanced' else ''}accuracy"


_PLOTS: dict[str, Callable[[Json], dict[str, Plot]]] = {
    "audit": _audit_plots,
    "demo": _audit_plots,
    "diagnose": _diagnose_plots,
    "fit": _audit_plots,
    "scan": lambda result: {},
    "study": study_plots,
    "sweep": _sweep_plots,
}
