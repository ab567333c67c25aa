"""Keep people, and copies of a row, from being on both sides of the split."""

from dataclasses import dataclass, replace

import numpy as np
from scipy import sparse
from scipy.sparse.csgraph import connected_components

from attrveil.auditing.doubts import Doubt
from attrveil.core.attribute import combine
from attrveil.core.dataset import Dataset, Gap, Inputs
from attrveil.data.repeats import find_repeats


@dataclass(frozen=True, eq=False)
class Separated:
    data: Dataset
    straddles: Doubt | None  # why the test rows are still not new, if they are not


def separate(data: Dataset, repeats: str = "auto", release: Inputs | None = None) -> Separated:
    """`repeats` may be "copies" or "people". Without inputs, copies show only in the `release`."""
    warnings, groups, gaps = list(data.warnings), data.groups, data.gaps
    if (shown := data.inputs or release) is not None and repeats != "people":
        labels = combine([each.with_missing_class() for each in (*data.keep, *data.hide)]).codes
        copies, alike = find_repeats(shown, labels, repeats == "copies", shown is release)
        if copies is not None:
            warnings.append(
                f"{len(copies) - len(np.unique(copies)):,} row(s) repeat the inputs of another. "
                "Copies are kept on one side of the split, and count as one in the intervals."
                + (" If they are different people, pass --repeats people." * (repeats == "auto"))
            )
            groups = copies if groups is None else _merged(groups, copies)
        elif alike > 0.5 and groups is None and repeats == "auto" and shown is data.inputs:
            sentence = (
                f"{alike:.0%} of the rows equal an earlier one, and were taken for different "
                "people. If they are copies, pass --repeats copies or --group."
            )
            gaps = (*gaps, Gap("", sentence))
    data = replace(data, groups=groups, warnings=tuple(warnings), gaps=gaps)
    if groups is None or data.is_test is None:
        return Separated(data, None)
    both = np.isin(groups, groups[data.is_test]) & ~data.is_test
    if not both.any():
        return Separated(data, None)
    count = len(np.unique(groups[both]))
    who = "1 person or repeated row is" if count == 1 else f"{count:,} people or repeated rows are"
    found = f"{who} on both sides of the split"
    if both.sum() > np.sum(~data.is_test) / 2:
        reason = f"{found}, so the figures say nothing of new people."
        return Separated(data, Doubt(reason, "Split by person, or leave out --split."))
    warnings.append(f"{found}. Their {both.sum():,} training rows are left out.")
    return Separated(replace(data.take(np.flatnonzero(~both)), warnings=tuple(warnings)), None)


def _merged(groups: np.ndarray, copies: np.ndarray) -> np.ndarray:
    """People who share a copied row become one group."""
    offset = groups.max() + 1
    size = offset + copies.max() + 1
    links = sparse.coo_array((np.ones(len(groups)), (groups, offset + copies)), shape=(size, size))
    return connected_components(links, directed=False)[1][groups].astype(np.int64)
