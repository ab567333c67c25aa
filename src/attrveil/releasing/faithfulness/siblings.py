"""Two tables of one person that refer to one public table, as appeals and gifts do to campaigns.

Each is drawn without the other, so how often they agree must be checked.
"""

from collections.abc import Collection, Iterator, Sequence
from itertools import permutations

import numpy as np

from attrveil.auditing.decision import Aspect, Flaw
from attrveil.releasing.faithfulness.flaws import misleading_shares
from attrveil.releasing.population.linked.children import ChildRows
from attrveil.releasing.population.linked.linking import Linking
from attrveil.releasing.population.linked.public import drawn_links, reference_name


def sibling_flaws(
    linking: Linking, drawn: Sequence[ChildRows], approximate: Collection[str]
) -> Iterator[Flaw]:
    """At most one for each pair of references."""
    if (family := linking.family) is None:
        return
    references = [
        (place, reference_name(child.name, link), link.parent)
        for place, child in enumerate(linking.children)
        for link in drawn_links(family, child.name)
    ]
    reported: set[frozenset[str]] = set()
    for (a, own, public), (b, other, theirs) in permutations(references, 2):
        names = frozenset([own, other])
        if a == b or public != theirs or names in reported or not names.isdisjoint(approximate):
            continue
        sides = (_agreements(side[a], own, side[b], other) for side in (linking.children, drawn))
        if shares := misleading_shares(*sides):
            reported.add(names)
            yield Flaw(Aspect.SIBLINGS, (own, other), *shares)


def _agreements(
    child: ChildRows, name: str, sibling: ChildRows, other: str
) -> tuple[np.ndarray, np.ndarray]:
    """For each filled reference: whether its person has it in the sibling too, and that person."""
    own, theirs = (
        rows.table.words[:, [column.name for column in rows.table.types].index(named)]
        for rows, named in ((child, name), (sibling, other))
    )
    n_rows = next(reference.n_rows for reference in child.references if reference.column == name)
    keys = (rows.person.astype(np.int64) * (n_rows + 2) for rows in (child, sibling))
    agrees = np.isin(next(keys) + own, next(keys) + theirs)
    return agrees[own < n_rows], child.person[own < n_rows]
