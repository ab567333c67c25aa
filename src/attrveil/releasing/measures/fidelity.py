"""How like the real rows a release is: its cells, its columns and their relations.

Nothing here describes fewer than ten people.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from datetime import timedelta
from itertools import combinations as pairs

import numpy as np

from attrveil.auditing.usefulness import VectorUsefulness, vector_usefulness
from attrveil.core.cells import is_missing_word
from attrveil.core.dataset import Attribute
from attrveil.core.limits import MIN_CLASS_ROWS
from attrveil.core.sampling import child_rng
from attrveil.core.table import OTHER
from attrveil.inputs.column_types import count_people
from attrveil.inputs.dates import DAY
from attrveil.releasing.assignment.table_rows import TableRows
from attrveil.releasing.assignment.vector_rows import VectorRows
from attrveil.releasing.attacks.attackers import AttackedPeople
from attrveil.releasing.measures.analyses import Analyses, compare_analyses
from attrveil.releasing.population.association import cramers_v
from attrveil.releasing.population.columns import LEVELS, Column
from attrveil.releasing.population.pool import PoolNotes

_MOST_RELATED_COLUMNS = 40


@dataclass(frozen=True)
class Share:
    label: str
    before: float
    after: float


@dataclass(frozen=True)
class ColumnFidelity:
    name: str
    kind: str
    changed: int  # released cells that differ from their row's own
    unchanged: float
    distribution: tuple[Share, ...]


@dataclass(frozen=True)
class Relation:
    """Cramér's V of two columns."""

    columns: tuple[str, str]
    before: float
    after: float


@dataclass(frozen=True)
class ClassFidelity:
    hidden: str
    label: str
    unchanged: float


@dataclass(frozen=True)
class TableFidelity:
    unchanged: float  # the share of all cells, apart from carried ones
    columns: tuple[ColumnFidelity, ...]
    classes: tuple[ClassFidelity, ...]
    relations: tuple[Relation, ...]  # the strongest first
    bundles: tuple[tuple[str, ...], ...]  # columns that a rule ties together
    generator: str
    analyses: Analyses | None
    # With known columns: the share of the other cells that is unchanged, and the same in a trial
    # in which any row may be matched to any synthetic one.
    unchanged_beyond_known: float | None = None
    unchanged_without_strata: float | None = None


def vector_fidelity(
    rows: VectorRows, released: np.ndarray, sample: AttackedPeople
) -> VectorUsefulness | None:
    before, after = (
        rows.geometry.vectors[sample.rows],
        rows.geometry.as_given(released[sample.rows]),
    )
    split = sample.split
    return vector_usefulness(before, after, split.train, split.test, sample.groups, sample.seed)


def table_fidelity(
    rows: TableRows, released: np.ndarray, notes: PoolNotes, unshown: Sequence[int] = ()
) -> TableFidelity:
    """`released` holds every person's cells. The `unshown` columns are not described."""
    same, names = rows.items == released, [column.name for column in rows.columns]
    columns = tuple(
        ColumnFidelity(
            column.name,
            column.kind,
            int(np.sum(~same[:, j])),
            float(same[:, j].mean()),
            _distribution(column, released[:, j], rows.labels.people),
        )
        for j, column in enumerate(rows.columns)
        if j not in unshown
    )
    by_person = same.mean(1)
    related = [j for j in np.argsort(same.mean(0), kind="stable") if j not in unshown][
        :_MOST_RELATED_COLUMNS
    ]
    before, after = ({j: rows.levels(side, j) for j in related} for side in (rows.items, released))
    relations = [
        Relation(
            (names[a], names[b]), cramers_v(before[a], before[b]), cramers_v(after[a], after[b])
        )
        for a, b in pairs(sorted(related), 2)
    ]
    return TableFidelity(
        float(same.mean()),
        columns,
        tuple(share for hidden in rows.labels.hide for share in _by_class(hidden, by_person)),
        tuple(sorted(relations, key=lambda pair: -max(pair.before, pair.after))),
        notes.linked,
        notes.generator,
        compare_analyses(
            rows.columns,
            rows.table(rows.items[rows.sample]),
            rows.table(released[rows.sample]),
            rows.labels.people[rows.sample],
            rows.kept,
            unshown,
        ),
        *(
            _cost_of_strata(rows, same)
            if rows.labels.strata.max() and rows.labels.units.are_single_rows
            else ()
        ),
    )


def _cost_of_strata(rows: TableRows, same: np.ndarray) -> tuple[float, float]:
    """The trial's permutation is public, and its matching is never written."""
    permuted, rng = rows.labels.permuted, child_rng(rows.seed, "trial")
    free = np.setdiff1d(np.arange(len(rows.columns)), rows.known)
    synthetic = rows.match(permuted, rng.permutation(permuted), rng.permutation(len(permuted)))
    same_in_trial = rows.items == rows.synthetic[synthetic]
    return float(same[:, free].mean()), float(same_in_trial[:, free].mean())


def _by_class(hidden: Attribute, unchanged: np.ndarray) -> list[ClassFidelity]:
    return [
        ClassFidelity(hidden.name, label, float(unchanged[hidden.codes == code].mean()))
        for code, label in enumerate(hidden.classes)
    ]


def _distribution(column: Column, released: np.ndarray, groups: np.ndarray) -> tuple[Share, ...]:
    levels = column.levels(LEVELS)
    before = Attribute("", levels[column.codes], ("",) * (levels.max() + 1))
    counts, after = before.counts(), np.bincount(levels[released], minlength=before.n_classes)
    shown = np.bincount(released, minlength=column.n_codes) > 0  # so no label is a rare value
    is_common = count_people(column.codes, groups, column.n_codes) >= MIN_CLASS_ROWS
    totals: dict[str, np.ndarray] = {}
    for level, people in enumerate(before.people(groups)):
        codes = np.flatnonzero((levels == level) & shown)
        is_named = people >= MIN_CLASS_ROWS and len(codes)
        label = _label(column, codes, shown, is_common) if is_named else OTHER
        totals[label] = totals.get(label, 0) + np.array([counts[level], after[level]])
    order = sorted(totals, key=lambda label: label == OTHER)
    return tuple(Share(label, *(totals[label] / len(released)).tolist()) for label in order)


def _label(column: Column, codes: np.ndarray, shown: np.ndarray, is_common: np.ndarray) -> str:
    n_amounts = len(column.amounts)
    if codes[0] >= n_amounts:
        word = column.words[codes[0] - n_amounts]
        return OTHER if len(codes) > 1 else word or "(blank)" if is_missing_word(word) else word
    low, high = (_rounded(column, column.amounts[code]) for code in codes[[0, -1]])
    if len(codes) == 1:
        is_exact = column.kind == "number" and is_common[codes[0]]
        return f"{column.amounts[codes[0]]:.12g}" if is_exact else low
    # The smallest and the largest amount of a known column are each someone's own.
    if not shown[: codes[0]].any():
        return f"up to {high}"
    if shown[codes[-1] + 1 : n_amounts].any():
        return f"{low} to {high}"
    return f"{low} or {'more' if column.kind == 'number' else 'later'}"


def _rounded(column: Column, amount: float) -> str:
    if column.kind == "date":
        return str(np.datetime64(int(amount // DAY), "D"))
    if column.kind == "time":
        return str(timedelta(seconds=round(amount)))
    digits = 4 if amount % 1 == 0 and abs(amount) < 3_000 else 3  # a year stays whole
    return f"{float(f'{amount:.{digits}g}'):.12g}"
