"""What a recipient learns of the secret from who is in a file, since no proof covers that.

Tickets stay the same, so they see who has come, gone or changed. Each such set of people is
compared with all the others in the ledger.
"""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass

import numpy as np
import pandas as pd

_FALSE_ALARMS = 0.01  # for all the sets of one run together
_DRAWS = 4_000


@dataclass(frozen=True)
class Mix:
    """How far some people's mix of hidden classes is from the others'."""

    people: str
    difference: float  # the advantage of someone who is told that mix, and who belongs to it
    luck: float  # a random set of as many people stays below this


def most_lopsided(
    sent: pd.DataFrame, written: pd.DataFrame, totals: Mapping[str, int], rng: np.random.Generator
) -> Mix | None:
    """`sent` are all the lines of a file's people, and `written` those in it, with `is_blank`.

    `totals` counts everyone in the ledger by the hidden class that they first had.
    """
    firsts = sent.drop_duplicates("person").set_index("person")
    everyone = np.array(list(totals.values()))
    sets = {name: each for name, each in _seen(firsts, sent, written) if each.sum() > 0}
    sets = {name: each for name, each in sets.items() if each.sum() < everyone.sum()}

    def difference(counts: np.ndarray) -> np.ndarray:
        own, rest = (each / each.sum(-1, keepdims=True) for each in (counts, everyone - counts))
        return np.abs(own - rest).sum(-1) / 2

    found = []
    for name, is_member in sets.items():
        counts = firsts.hidden[is_member].value_counts().reindex(list(totals), fill_value=0)
        draws = rng.multivariate_hypergeometric(everyone, counts.sum(), _DRAWS)
        luck = np.quantile(difference(draws), 1 - _FALSE_ALARMS / len(sets), method="higher")
        found.append(Mix(name, float(difference(counts.to_numpy())), float(luck)))
    return max(found, key=lambda each: each.difference - each.luck, default=None)


def _seen(
    firsts: pd.DataFrame, sent: pd.DataFrame, written: pd.DataFrame
) -> Iterator[tuple[str, pd.Series]]:
    people = written.groupby("person").agg(
        version=("version", "max"), rows=("line", "size"), is_blank=("is_blank", "any")
    )
    people = people.loc[firsts.index]
    yield "the people in this file", people.rows > 0
    for batch in np.setdiff1d(firsts.batch, [1]):
        yield f"the people who came in batch {batch}", firsts.batch == batch
    yield "the later people whose label is blank", people.is_blank & (firsts.batch > 1)
    yield "the people who got new rows", people.version > 0
    most = sent.groupby("person").position.max().loc[firsts.index] + 1
    yield "the people with fewer rows than before", people.rows < most
    at_first = sent[sent.version == 0].groupby("person").size().loc[firsts.index]
    yield "the people with more rows than at first", people.rows > at_first
