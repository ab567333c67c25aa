"""The recipient who knows one true value of a person, and compares it with the released row."""

from collections.abc import Iterator, Sequence

import numpy as np

from attrveil.core.runtime import progress
from attrveil.exact.association import combinations
from attrveil.exact.gain import Gain, Sample
from attrveil.exact.table_rows import TableRows
from attrveil.exact.task import Labels, Rows

_SUSPECTS = 3  # columns that are attacked in full, beside the kept ones

Knowledge = tuple[str, np.ndarray, np.ndarray]  # a column's name, its truth, and the comparison


def attack_known_values(
    rows: Rows, released: np.ndarray, labels: Labels, declared: Sequence[str], sample: Sample
) -> list[Gain]:
    """The largest gain first. `released` holds every person's slot."""
    if isinstance(rows, TableRows):
        knowledge = list(_suspect_columns(rows, released, sample.rows))
    else:
        knowledge = [
            (each.name, np.eye(each.n_classes)[each.codes[sample.rows]], released[sample.rows, :0])
            for each in labels.keep
            if each.name not in declared
        ]
    features, gains = rows.features(released[sample.rows]), []
    with progress("Comparing true values with the release", len(knowledge)) as advance:
        for name, truth, comparison in knowledge:
            read = np.hstack([comparison, features])
            gains += [sample.gain(each, name, truth, read, rows.attackers) for each in labels.hide]
            advance(1)
    return sorted(gains, key=lambda each: -each.gain.value)


def _suspect_columns(
    rows: TableRows, released: np.ndarray, people: np.ndarray
) -> Iterator[Knowledge]:
    """A column is suspect if its true and released values together reveal more than its truth."""
    free = [j for j in range(len(rows.columns)) if j not in rows.known]
    added = {
        j: np.sqrt(rows.power(combinations(rows.levels(rows.items, j), rows.levels(released, j))))
        - np.sqrt(rows.powers[j])
        for j in free
    }
    suspects = sorted((j for j in free if j not in rows.kept), key=lambda j: -added[j])
    truth, released = rows.items[people], released[people]
    for j in [j for j in rows.kept if j in free] + suspects[:_SUSPECTS]:
        ranks = rows.columns[j].ranks()
        comparison = [truth[:, j] != released[:, j], ranks[released[:, j]] - ranks[truth[:, j]]]
        known = rows.space.only([j, *rows.known]).coordinates(truth)
        yield rows.columns[j].name, known, np.column_stack(comparison)
