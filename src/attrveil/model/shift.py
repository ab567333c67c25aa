"""Tell, without labels, whether new rows are clearly unlike those that a model was fitted on.

A budget holds for rows like the training rows. A difference counts only if it is large, and if
chance cannot explain it, so neither a huge batch nor a tiny one raises a false alarm.
"""

import math
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from attrveil.core.cells import read_numbers
from attrveil.core.column_names import listed
from attrveil.core.dataset import Inputs
from attrveil.features.base import Batch, Featuriser
from attrveil.features.moments import standardise
from attrveil.features.table import TableEncoder
from attrveil.features.table_columns import AmountColumn
from attrveil.model.profile import BLANK, EDGES, FIRST_VALUE, NOT_SEEN, Counts, Profile, sizes

_WARNING_RISK, _ERROR_RISK = 5e-3, 1e-6  # of a false alarm, for a batch
_LARGE_GAP = 0.1  # in the share of rows that meet a condition
_LARGE_RATIO, _NOTICEABLE = 5, 0.02  # or a share that is both many times the old one, and this
_MOST_LOST = 0.5  # of a column's readable cells; past this it is unreadable
_MOST_NAMED = 5
_SENTINELS = np.array([sign * (10.0**digits - 1) for digits in range(1, 10) for sign in (-1, 1)])


@dataclass(frozen=True)
class Shift:
    unreadable: tuple[str, ...]  # a sentence for each column that the model can no longer read
    warnings: tuple[str, ...]


def find_shift(
    featuriser: Featuriser,
    profile: Profile,
    new: Counts,
    sentinels: Counter[tuple[int, int]] | None = None,
) -> Shift:
    if not new.rows:
        return Shift((), ())
    widths = sizes(featuriser)
    starts = np.cumsum([0, *widths[:-1]])
    condition = np.arange(sum(widths)) - np.repeat(starts, widths)
    then, now = profile.ceilings.astype(np.float64), new.meeting / new.rows
    # What no training row did needs no allowance for rows that share a person.
    shared = np.where(then == 0, 1, profile.rows_per_person)
    evidence = _evidence(now, np.maximum(new.rows / shared, 1), then, profile.rows / shared)

    of_values = condition >= FIRST_VALUE
    tests = np.where(of_values, len(condition), len(widths))
    lost = ~of_values & (now - then >= _MOST_LOST * (1 - then))
    large = (now - then >= _LARGE_GAP) | (now >= np.maximum(_LARGE_RATIO * then, _NOTICEABLE))
    shifted = (large | lost) & (evidence > np.log(tests / _WARNING_RISK))
    lost &= evidence > math.log(len(widths) / _ERROR_RISK)

    unreadable, changed = [], {}
    for column in np.flatnonzero(np.logical_or.reduceat(shifted, starts)):
        own = slice(starts[column], starts[column] + widths[column])
        # Lost cells are told first, then the widest gap, and of equal gaps the farthest edge.
        rank = np.where(shifted, (now - then).round(2) + 2 * lost + ~of_values, -1)[own]
        worst = _most_telling(np.flatnonzero(rank == rank.max()), featuriser, int(column))
        name, what = _describe(featuriser, int(column), worst)
        sentence = (
            f"{name} {what} in {_percent(now[own][worst])} of these rows, against "
            f"{_percent(then[own][worst], at_most=True)} of the training rows."
        )
        if lost[own][worst]:
            unreadable.append(sentence)
        else:
            changed[name] = (rank.max(), sentence)
    for name, sentence in _odd_sentinels(featuriser, profile, sentinels or Counter(), new.rows):
        size, earlier = changed.get(name, (_NOTICEABLE, ""))
        changed[name] = (size, f"{earlier} {sentence}".lstrip())
    return Shift(tuple(unreadable), _warnings(changed))


def count_sentinels(featuriser: Featuriser, rows: Inputs, batch: Batch) -> Counter[tuple[int, int]]:
    """The cells that hold all nines, such as -999, by the column's place and the value."""
    found: Counter[tuple[int, int]] = Counter()
    for place, part in enumerate(featuriser.parts if isinstance(featuriser, TableEncoder) else ()):
        if isinstance(part, AmountColumn) and part.type == "number":
            # Standardised cells are rounded and clipped, so they only show which to read again.
            suspects = np.isin(batch.cells[place], standardise(_SENTINELS, part.centre, part.scale))
            if suspects.any():
                values = read_numbers(rows.values[part.name][suspects])[0]
                found.update((place, int(each)) for each in values[np.isin(values, _SENTINELS)])
    return found


def _odd_sentinels(
    featuriser: Featuriser, profile: Profile, found: Counter[tuple[int, int]], n_rows: int
) -> Iterator[tuple[str, str]]:
    """Codes for a missing value are too few to shift a column, but are read as real amounts."""
    if not isinstance(featuriser, TableEncoder):
        return
    starts = np.cumsum([0, *sizes(featuriser)]) + FIRST_VALUE
    people, trained = np.array([n_rows, profile.rows]) / profile.rows_per_person
    for (place, value), rows in sorted(found.items()):
        part = featuriser.parts[place]
        assert isinstance(part, AmountColumn)
        # The share of the training rows that lay between the same two edges as this value.
        below, above = profile.ceilings[starts[place] :][: 2 * len(EDGES)].reshape(2, -1)
        between = np.r_[below[0], np.diff(below), above[-1]].astype(np.float64)
        then = between[np.searchsorted(EDGES, (value - part.centre) / part.scale, "right")]
        now = np.array(rows / n_rows)
        is_sure = _evidence(now, people, then, trained) > -math.log(_WARNING_RISK)
        if is_sure and now >= max(_NOTICEABLE, 2 * then):
            name = f"Column '{part.name}'"
            sentence = (
                f"{name} holds {value} in {_percent(float(now))} of these rows, which is read as "
                "an amount. If it means missing, leave those cells empty."
            )
            yield name, sentence


def _evidence(
    now: np.ndarray, n_now: np.ndarray, then: np.ndarray, n_then: np.ndarray
) -> np.ndarray:
    """The log-likelihood ratio of two rates to one. Its chance of passing t is about e^-t."""
    pooled = ((n_now * now + n_then * then) / (n_now + n_then)).clip(1e-15, 1 - 1e-15)

    def divergence(p: np.ndarray) -> np.ndarray:
        p = p.clip(1e-15, 1 - 1e-15)
        return p * np.log(p / pooled) + (1 - p) * np.log((1 - p) / (1 - pooled))

    return np.where(now > then, n_now * divergence(now) + n_then * divergence(then), 0)


def _most_telling(conditions: np.ndarray, featuriser: Featuriser, column: int) -> int:
    above_an_edge = _is_amount(featuriser, column) and conditions[0] >= FIRST_VALUE + len(EDGES)
    return int(conditions[-1 if above_an_edge else 0])


def _is_amount(featuriser: Featuriser, column: int) -> bool:
    return not isinstance(featuriser, TableEncoder) or isinstance(
        featuriser.parts[column], AmountColumn
    )


def _describe(featuriser: Featuriser, column: int, condition: int) -> tuple[str, str]:
    part = featuriser.parts[column] if isinstance(featuriser, TableEncoder) else None
    axis = "Feature" if len(featuriser.row_shape) == 1 else "Channel"
    name = f"Column '{part.name}'" if part else f"{axis} {column}"
    if condition == BLANK:
        return name, "is blank"
    if condition == NOT_SEEN:
        return name, "holds a value that the model does not know"
    if part and not isinstance(part, AmountColumn):
        opposite, place = divmod(condition - FIRST_VALUE, len(part.categories))
        return name, f"is {'other than ' * opposite}'{part.categories[place]}'"
    above, place = divmod(condition - FIRST_VALUE, len(EDGES))
    if not isinstance(part, AmountColumn):
        return name, f"is {'higher' if above else 'lower'} than usual"
    edge = part.centre + part.scale * EDGES[place]
    if part.type == "date":
        return name, f"is {'after' if above else 'before'} {np.datetime64(round(edge), 'D')}"
    return name, f"is {'over' if above else 'under'} {_rounded(edge, part.scale)}"


def _rounded(value: float, scale: float) -> str:
    digits = 1 - math.floor(math.log10(scale))
    return f"{round(value, digits):,.{max(digits, 0)}f}"


def _percent(share: float, at_most: bool = False) -> str:
    if at_most:
        return f"at most {math.ceil(100 * share - 1e-3)}%" if share else "none"
    return f"{share:.0%}"


def _warnings(changed: dict[str, tuple[float, str]]) -> tuple[str, ...]:
    """One for each of the columns that changed most, and one for all the rest."""
    names = sorted(changed, key=lambda name: -changed[name][0])
    sentences = [changed[name][1] for name in names[:_MOST_NAMED]]
    if rest := [name.removeprefix("Column ").strip("'") for name in names[_MOST_NAMED:]]:
        sentences.append(f"These have changed too: {listed(rest)}.")
    if sentences:
        sentences[-1] += (
            " The budget was shown only for rows like the training rows: check units and "
            "spellings, then audit labelled rows with `attrveil audit --model`."
        )
    return tuple(sentences)
