"""Blank labels and rare classes. No row is left out for either, because it will be released."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
import pandas as pd

from attrveil.core.attribute import BLANK, MISSING, RARE, Attribute, combine
from attrveil.core.cells import is_categorical, is_missing_word, typed_texts
from attrveil.core.column_names import listed
from attrveil.core.dataset import Gap
from attrveil.core.errors import InputError
from attrveil.core.limits import MAX_CLASSES, MIN_CLASS_ROWS, RARE_PEOPLE
from attrveil.data.bins import without_small_bins

_ALWAYS_A_CLASS = 50  # blank rows; fewer are one if they are a hundredth of all rows


def kept_classes(attribute: Attribute) -> tuple[Attribute, list[str]]:
    """The classes that are large enough to learn, and warnings."""
    attribute, name = without_small_bins(attribute, MIN_CLASS_ROWS), attribute.name
    _require_two_large_classes(attribute)
    counts, warnings = attribute.counts(), []
    if missing := np.count_nonzero(attribute.codes == MISSING):
        warnings.append(f"{missing:,} row(s) have no label for '{name}'.")
    if rows := counts[counts < MIN_CLASS_ROWS].sum():
        warnings.append(
            f"{rows:,} row(s) are in classes of '{name}' with fewer than {MIN_CLASS_ROWS} rows."
        )
    ending = " They are attacked like the others, but play no part in the utility."
    return attribute.only(counts >= MIN_CLASS_ROWS), [each + ending for each in warnings]


def hidden_classes(
    attribute: Attribute,
    column: pd.Series,
    groups: np.ndarray | None = None,
    *,
    unknown: bool = False,
    merge_rare: bool = False,
) -> tuple[Attribute, list[Gap], list[str]]:
    """The classes to attack, what they leave out, and warnings.

    `unknown` is the user's word that a blank in `column` says nothing about the person.
    """
    name, gaps, warnings = attribute.name, [], []
    attribute = without_small_bins(attribute, RARE_PEOPLE if merge_rare else MIN_CLASS_ROWS, groups)
    blank = np.count_nonzero(attribute.codes == MISSING)
    enough = max(MIN_CLASS_ROWS, min(_ALWAYS_A_CLASS, len(column) / 100))
    if blank and unknown:
        sentence = (
            f"As declared with --unknown, a blank {name} says nothing about a person, so "
            f"{blank:,} row(s) were not attacked on it."
        )
        gaps.append(Gap(name, sentence, "assumed"))
    elif blank >= (RARE_PEOPLE if merge_rare and attribute.bin_edges else enough):
        known, attribute = attribute.n_classes, with_blank_classes(attribute, column)
        warnings.append(
            f"In '{name}', {listed(attribute.classes[known:])} counts as a class ({blank:,} rows), "
            f"since it may be a name or a refusal to answer. If it only means unknown, pass "
            f"--unknown {name}."
        )
    elif blank:
        gaps.append(Gap(name, f"{blank:,} row(s) have no label for {name}, too few to attack."))
    if not attribute.bin_edges:
        attribute = _pool_rare(attribute, groups, merge_rare, gaps)
    _require_two_large_classes(attribute)
    return attribute, gaps, warnings + [each.sentence for each in gaps if each.kind == "named"]


def with_blank_classes(attribute: Attribute, column: pd.Series) -> Attribute:
    """Every row gets a class. A common word such as NA is its own, apart from other blanks."""
    missing = attribute.codes == MISSING
    places, spellings = typed_texts(column)
    codes, classes = attribute.codes.copy(), list(attribute.classes)
    counts = np.bincount(places[missing], minlength=len(spellings))
    least = MIN_CLASS_ROWS if is_categorical(column) else RARE_PEOPLE
    words = [at for at in np.flatnonzero(counts >= least) if spellings[at]]
    for place in sorted(words, key=spellings.__getitem__):
        if is_missing_word(spellings[place]):
            codes[places == place] = len(classes)
            classes.append(spellings[place])
    if len(classes) > attribute.n_classes and np.sum(codes == MISSING) < least:
        codes[codes == MISSING] = len(classes) - 1  # too few to stand alone
    return replace(attribute, codes=codes, classes=tuple(classes)).with_missing_class(BLANK)


def require_two_classes(attribute: Attribute) -> None:
    present = [attribute.classes[code] for code in np.flatnonzero(attribute.counts())]
    if len(present) < 2:
        found = f"only 1 class ('{present[0]}')" if present else "no labels"
        raise InputError(
            f"'{attribute.name}' has {found}, so there is nothing to predict. "
            "Choose a column with at least two classes, or add rows of another class."
        )


def check_combinations(attributes: Sequence[Attribute], role: str) -> None:
    if len(attributes) > 1 and (count := combine(attributes).n_classes) > MAX_CLASSES:
        raise InputError(
            f"The {role} attributes {listed(each.name for each in attributes)} form {count:,} "
            f"combinations, and the limit is {MAX_CLASSES}. Name fewer, or merge their classes."
        )


def _pool_rare(
    attribute: Attribute, groups: np.ndarray | None, merge_rare: bool, gaps: list[Gap]
) -> Attribute:
    """Tiny classes are always pooled. They go unnamed, since a name may be one person's value."""
    attribute = attribute.only(attribute.counts() > 0)
    counts, people, name = attribute.counts(), attribute.people(groups), attribute.name
    merging = merge_rare and len(counts) > 2 and people.max() >= RARE_PEOPLE
    rare = people < RARE_PEOPLE if merging else counts < MIN_CLASS_ROWS
    if not rare.any() or rare.all() or len(counts) == 2:
        return attribute
    found, pool = f"{rare.sum()} rare class(es) of {name} ({counts[rare].sum():,} rows)", RARE
    if merging and people[rare].sum() < RARE_PEOPLE and np.sum(~rare) > 1:
        smallest = np.where(rare, np.inf, people).argmin()
        rare[smallest], pool = True, f"{attribute.classes[smallest]} or {RARE}"
    if counts[rare].sum() < MIN_CLASS_ROWS:
        gaps.append(Gap(name, f"{found} had too few rows to attack.", "unjudged"))
        return attribute.only(~rare)
    gaps.append(Gap(name, f"Nothing is measured within '{pool}', which pools {found}."))
    return attribute.pooled(rare, pool)


def _require_two_large_classes(attribute: Attribute) -> None:
    require_two_classes(attribute)
    counts = attribute.counts()
    if np.count_nonzero(counts >= MIN_CLASS_ROWS) < 2:
        sizes = ", ".join(
            f"'{attribute.classes[code]}' has {counts[code]:,}" for code in np.argsort(-counts)[:4]
        )
        raise InputError(
            f"'{attribute.name}' needs two classes with at least {MIN_CLASS_ROWS} usable rows "
            f"each, but {sizes}. Add rows, merge classes, or choose another column."
        )
