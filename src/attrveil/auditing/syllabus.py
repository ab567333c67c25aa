"""Which questions an audit asks, and what in the labels makes their answers doubtful."""

from dataclasses import dataclass, replace
from typing import Literal, NamedTuple

import numpy as np

from attrveil.auditing import question
from attrveil.auditing.question import Metric, Question, ViewName
from attrveil.auditing.score import effective_groups
from attrveil.core.attribute import MISSING, Attribute, cell_counts, combine
from attrveil.core.dataset import Dataset
from attrveil.core.split import Split

MIN_SCORED = 10  # independent test rows in a cell; fewer say nothing about it


class Topic(NamedTuple):
    view: ViewName
    role: Literal["keep", "hide", "expose"]
    name: str


@dataclass(frozen=True, eq=False)
class Syllabus:
    questions: dict[Topic, Question]
    doubts: dict[ViewName, list[str]]
    warnings: list[str]


def make_syllabus(
    data: Dataset, split: Split, metric: Metric, views: tuple[ViewName, ...], strict: bool
) -> Syllabus:
    syllabus = Syllabus({}, {"overall": [], "beyond_target": []}, [])
    hidden = list(data.hide)
    if len(hidden) > 1:
        hidden += _common_classes(combine(data.hide), split, syllabus.warnings)
    if "overall" in views:
        for each in data.keep:
            syllabus.questions[Topic("overall", "keep", each.name)] = question.overall(each, metric)
        for each in hidden:
            syllabus.questions[Topic("overall", "hide", each.name)] = question.overall(each)
    if "beyond_target" in views and data.keep:
        _add_beyond_target(syllabus, data, split, hidden, strict)
    for named in data.expose:
        for each in _common_classes(named, split, syllabus.warnings):
            syllabus.questions[Topic("overall", "expose", each.name)] = question.overall(each)
    for topic, asked in syllabus.questions.items():
        if topic.role == "hide":
            syllabus.doubts[topic.view] += _thin_cells(asked, split, data.groups)
    return syllabus


def empty_cell(kept: Attribute, hidden: Attribute, rows: np.ndarray) -> str | None:
    """Name a cell of the table that none of these rows is in."""
    counts = cell_counts(kept.take(rows), hidden.take(rows))
    if counts.all():
        return None
    y, p = np.argwhere(counts == 0)[0]
    return f"{kept.name} = {kept.classes[y]} with {hidden.name} = {hidden.classes[p]}"


def _add_beyond_target(
    syllabus: Syllabus, data: Dataset, split: Split, hidden: list[Attribute], strict: bool
) -> None:
    all_kept, all_hidden = combine(data.keep), combine(data.hide)
    # The paper's classifiers are unweighted, and an imposed SR of 1 empties cells on purpose.
    parts = {"training": split.train, "test": split.test} if strict else {"test": split.test}
    for part, rows in parts.items():
        if cell := empty_cell(all_kept, all_hidden, rows):
            syllabus.doubts["beyond_target"].append(
                f"No {part} row has {cell}, so the beyond-target view is undefined. "
                "Collect such rows, or merge classes."
            )
            return
    for each in data.keep:
        asked = question.cell_balanced(each, all_hidden)
        syllabus.questions[Topic("beyond_target", "keep", each.name)] = asked
    ask = question.beyond_target if strict else question.cell_balanced
    for each in hidden:
        asked = ask(each, all_kept)
        cells = np.where(each.codes == MISSING, 0, asked.cells)
        syllabus.questions[Topic("beyond_target", "hide", each.name)] = replace(asked, cells=cells)


def _common_classes(attribute: Attribute, split: Split, warnings: list[str]) -> list[Attribute]:
    """The attribute without the classes that are too rare to score, unless too few remain."""
    tested, trained = (attribute.take(rows).counts() for rows in (split.test, split.train))
    common = (tested >= MIN_SCORED) & (trained > 0)
    if not common.all():
        warnings.append(
            f"{np.sum(~common)} of the {attribute.n_classes} classes of {attribute.name} have "
            f"under {MIN_SCORED} test rows, and are left out of its score."
        )
    if common.sum() < 2:
        return []
    renumbered = np.append(np.where(common, np.cumsum(common) - 1, MISSING), MISSING)
    classes = tuple(name for name, kept in zip(attribute.classes, common, strict=True) if kept)
    return [Attribute(attribute.name, renumbered[attribute.codes], classes)]


def _thin_cells(asked: Question, split: Split, groups: np.ndarray | None) -> list[str]:
    rows = asked.labelled(split.test)
    cells = np.unique(asked.cells[rows], return_inverse=True)[1]
    units = effective_groups(cells, np.arange(len(rows)) if groups is None else groups[rows])
    if units.min() >= MIN_SCORED:
        return []
    example = rows[cells == units.argmin()][0]
    cell = " with ".join(
        f"{each.name} = {each.classes[each.codes[example]]}"
        for each in (asked.attribute, asked.given)
        if each is not None
    )
    return [
        f"{cell} has only {units.min():.0f} independent test rows, too few to score. "
        "Collect more, or merge classes."
    ]
