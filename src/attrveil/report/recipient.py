"""What the recipient of a release gets, in the recipient's terms."""

from collections.abc import Iterator

from attrveil.report.decision import Gauge, Json, accuracy_gauge, quantity

MEASURES = {"auc": "AUC", "r2": "R²"}
_SHOWN_LABELS = 4
_SCALES = {"auc": "0.5 is guessing and 1 is perfect", "r2": "0 is guessing and 1 is perfect"}


def coarseness(result: Json) -> list[str]:
    if not (coarse := result["coarseness"]):
        return []
    needed = coarse["budget_needed"]
    avoid = f" A budget of about {needed:g} would avoid that." if needed else ""
    return [
        f"To meet the budget, the vector takes only {coarse['distinct_values']} distinct values, "
        f"so it keeps little beyond the main features.{avoid}"
    ]


def output(result: Json) -> list[str]:
    return [*coarseness(result), _form(result)]


def _form(result: Json) -> str:
    if result["outputs"] == ["symbol"]:
        meanings = [
            f"{n} for '{name}'" for n, name in enumerate(result["details"].get("symbols", ()))
        ]
        key = f": {', '.join(meanings)}" * (0 < len(meanings) <= _SHOWN_LABELS)
        return f"Each row is released as one label{key}."
    if (levels := result["details"].get("levels")) is not None:
        score = f"a score with {levels} levels" if levels else "a continuous score"
        ways = result["run"]["arguments"].get("monotone") or {}
        promises = [
            f" It never {'falls' if 'up' in way.lower() else 'rises'} as {name} alone grows."
            for name, way in ways.items()
        ]
        return f"Each row is released as {score}.{''.join(promises)}"
    width = len(result["outputs"])
    return f"Each row is released as {'one number' if width == 1 else f'{width:,} numbers'}."


def gets(result: Json) -> tuple[str, ...]:
    sentences = tuple(sentence for _, sentence in _measures(result))
    return sentences or ("You named nothing with --keep, so no utility was measured.",)


def gauges(result: Json) -> list[Gauge]:
    return [gauge for gauge, _ in _measures(result) if gauge]


def usefulness(result: Json) -> Json:
    """With every part, whichever were measured. A score or an amount is of the one kept column."""
    found, names = result.get("usefulness") or {}, result["run"]["arguments"].get("keep", ())
    predictions = {
        f"{kind}s": [
            {"name": name, "released": found[kind], "raw": found[f"raw_{kind}"]}
            for name in names
            if found.get(kind)
        ]
        for kind in ("score", "amount")
    }
    return predictions | {"vector": found.get("vector"), "columns": found.get("columns", ())}


def _measures(result: Json) -> Iterator[tuple[Gauge | None, str]]:
    """A score or an amount is told by its own measure, in place of an accuracy."""
    found = usefulness(result)
    yield from map(_score, found["scores"])
    yield from map(_amount, found["amounts"])
    told = {finding["name"] for finding in (*found["scores"], *found["amounts"])}
    kept = [finding for finding in result[result["view"]]["kept"] if finding["name"] not in told]
    kept.sort(key=lambda label: label["utility"]["value"] if label["utility"] else 1)
    for label in kept:
        yield accuracy_gauge("recipient", label, label["target_accuracy"]), _label(label, result)
    if found["vector"]:
        yield _vector(found["vector"])
    for finding in found["columns"]:
        style = "{:.2f}" if finding["measure"] == "r2" else "{:.1%}"
        released, raw = (style.format(finding[key]["value"]) for key in ("released", "raw"))
        measure = finding["measure"].replace("r2", "R²")
        yield None, f"On {finding['name']}, the {measure} is {released}, against {raw} unprotected."


def _label(kept: Json, result: Json) -> str:
    kind = "balanced accuracy" if result["metric"] == "balanced" else "accuracy"
    before = kept["baseline_accuracy"]
    against = f", against {before['value']:.1%} unprotected" if before else ""
    return (
        f"The recipient predicts {kept['name']} with {kept['target_accuracy']['value']:.1%} {kind}"
        f"{against}. Chance is {kept['chance']:.1%}."
    )


def _score(score: Json) -> tuple[Gauge, str]:
    gauge, said = _against_raw(score, "auc", 0.5)
    error = score["released"]["calibration_error"]
    return gauge, (
        f"The score ranks {score['name']} with {said}. Its probabilities are off by "
        f"{100 * error:.1f} percentage points on average."
    )


def _amount(amount: Json) -> tuple[Gauge, str]:
    gauge, said = _against_raw(amount, "r2", 0.0)
    error, constant = (
        amount["released"][key]["value"] for key in ("mean_absolute_error", "constant_error")
    )
    return gauge, (
        f"The release predicts {amount['name']} with {said}. Its mean error is "
        f"{quantity(error)}, and that of a constant guess is {quantity(constant)}."
    )


def _against_raw(finding: Json, key: str, chance: float) -> tuple[Gauge, str]:
    measure, value = MEASURES[key], finding["released"][key]["value"]
    raw = finding["raw"][key]["value"] if finding["raw"] else None
    gauge = Gauge(
        "recipient",
        f"{measure}, {finding['name']}",
        f"{value:.3f}",
        (value - chance) / (1 - chance),
        None if raw is None else f"{raw:.3f}",
        None if raw is None else (raw - chance) / (1 - chance),
    )
    against = "" if raw is None else f", against {raw:.3f} unprotected"
    return gauge, f"an {measure} of {value:.3f}{against} ({_SCALES[key]})"


def _vector(vector: Json) -> tuple[Gauge, str]:
    variance, recall = vector["variance_kept"]["value"], vector["neighbour_recall"]["value"]
    return Gauge(
        "recipient", "of neighbours kept", f"{recall:.0%}", recall, ends=("none", "all")
    ), (
        f"The vectors keep {max(variance, 0):.0%} of the inputs' variance. On average, a row keeps "
        f"{recall:.0%} of its ten nearest neighbours, in a search of "
        f"{vector['searched_rows']:,} rows."
    )
