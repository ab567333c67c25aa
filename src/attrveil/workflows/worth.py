"""What a fitted release is worth to its recipient, on the test rows."""

from dataclasses import dataclass

from attrveil.auditing import usefulness as measure
from attrveil.core.column_names import find_model_columns
from attrveil.workflows.fitting import Audited, Fitting


@dataclass(frozen=True)
class Usefulness:
    """The parts that suit the output are filled. A `raw` one is the same model, hiding nothing."""

    score: measure.ScoreUsefulness | None = None
    raw_score: measure.ScoreUsefulness | None = None
    amount: measure.AmountUsefulness | None = None
    raw_amount: measure.AmountUsefulness | None = None
    vector: measure.VectorUsefulness | None = None
    columns: tuple[measure.ColumnUsefulness, ...] = ()


def usefulness_of(fitting: Fitting, audited: Audited) -> Usefulness | None:
    """A label has none of its own: the audit's accuracy says it all."""
    measured = {"score": _of_scores, "vector": _of_vectors}.get(fitting.hider.output)
    return measured(fitting, audited) if measured else None


def _of_scores(fitting: Fitting, audited: Audited) -> Usefulness | None:
    data, test = fitting.workspace.data, fitting.auditor.split.test
    if len(data.keep) != 1:
        return None
    if (raw := audited.side_information) is None:
        raw = fitting.raw_scores(audited.selected.family)
    kept, groups = data.keep[0].take(test), None if data.groups is None else data.groups[test]
    both = [each[test].squeeze() for each in (audited.release, raw)]
    if kept.amounts is not None:
        amount, raw_amount = (
            measure.amount_usefulness(each, kept.amounts, groups) for each in both
        )
        return Usefulness(amount=amount, raw_amount=raw_amount)
    score, raw_score = (measure.score_usefulness(each, kept.codes, groups) for each in both)
    return Usefulness(score, raw_score)


def _of_vectors(fitting: Fitting, audited: Audited) -> Usefulness | None:
    workspace, split, release = fitting.workspace, fitting.auditor.split, audited.release
    named = {each.name: each for each in workspace.data.expose}
    columns = [named[each] for each in find_model_columns(fitting.request.useful_for or (), named)]
    if workspace.x.ndim > 2:  # distances between raw pixels or windows mean little
        return None
    x = workspace.inputs.values if workspace.inputs.kind == "vectors" else workspace.x
    rows, groups, seed = (split.train, split.test), workspace.data.groups, workspace.settings.seed
    found = [
        measure.column_usefulness(
            each.name,
            each.codes if each.amounts is None else each.amounts,
            x,
            release,
            *rows,
            groups,
            seed=seed,
        )
        for each in columns
    ]
    return Usefulness(
        vector=measure.vector_usefulness(x, release, *rows, groups, seed),
        columns=tuple(filter(None, found)),
    )
