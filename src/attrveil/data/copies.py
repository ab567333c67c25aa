"""Input columns that merely repeat a label."""

from collections.abc import Sequence

import numpy as np
import pandas as pd

from attrveil.core.attribute import MISSING, Attribute, cell_counts
from attrveil.core.cells import distinct_texts, read_categories

_GLANCE_ROWS = 2_000
_CONSEQUENCE = {
    "hidden": "It gives the secret away; drop it unless it will be there in real use.",
    "kept": "The utility will look perfect; drop it unless it will be there in real use.",
}


def copy_warnings(
    inputs: pd.DataFrame, labels: pd.DataFrame, keep: Sequence[Attribute], hide: Sequence[Attribute]
) -> list[str]:
    """Warn of each input that recodes a kept or hidden column one to one."""
    roles = [("hidden", each) for each in hide] + [("kept", each) for each in keep]
    most_classes = max((each.n_classes for _, each in roles), default=0)
    warnings = []
    for name, column in inputs.items():
        # Most columns show at a glance that they have too many values, however spelled.
        few_values = column.iloc[:_GLANCE_ROWS].nunique() <= 5 * most_classes
        codes, classes = read_categories(column) if few_values else (np.empty(0), [])
        candidate = Attribute(str(name), codes, tuple(classes))
        for role, label in roles:
            if _recodes(candidate, label) or (
                label.bin_edges and _same_partition(column, labels[label.name])
            ):
                warnings.append(
                    f"The input column '{name}' is a copy of the {role} column '{label.name}'. "
                    + _CONSEQUENCE[role]
                )
    return warnings


def _recodes(candidate: Attribute, label: Attribute) -> bool:
    if candidate.n_classes != label.n_classes or np.mean(candidate.codes == MISSING) > 0.5:
        return False
    met = cell_counts(candidate, label) > 0
    return bool((met.sum(axis=0) == 1).all() and (met.sum(axis=1) == 1).all())


def _same_partition(column: pd.Series, amounts: pd.Series) -> bool:
    """Distinct values are numbered as they first appear, so a recoding gets the same numbers."""
    places, texts = distinct_texts(amounts)
    if len(texts) > len(amounts) / 2:  # any two columns of unique values would match
        return column.equals(amounts)
    return np.array_equal(distinct_texts(column)[0], places)
