"""Rules are counted as each table is drawn. A parent's column may be recomputed after that."""

from collections.abc import Collection, Iterator, Sequence
from contextlib import suppress
from dataclasses import replace

from attrveil.core.errors import InputError
from attrveil.core.table import Table
from attrveil.releasing.population.linked.children import ChildRows
from attrveil.releasing.population.pool import KeptRule
from attrveil.releasing.rules.expressions import parse_rule

_ROUNDING = 1e-9  # of the numbers in a rule's text


def recounted(
    rules: Sequence[KeptRule],
    changed: Collection[str],
    people: Table,
    children: Sequence[ChildRows],
) -> Iterator[KeptRule]:
    """An inequality on a `changed` column is counted afresh, or left out if it cannot be."""
    joined: dict[str | None, Table] = {None: people}
    for child in children if changed else ():
        joined[child.name] = child.table.beside(joined[child.parent].take(child.parent_rows))
    for rule in rules:
        if " <= " not in rule.text or not any(name in rule.text for name in changed):
            yield rule
            continue
        for table in joined.values():
            with suppress(InputError):
                (comparison,) = parse_rule(rule.text, table.types)
                broken = comparison.broken(dict(enumerate(table.amounts.T)), _ROUNDING)
                yield replace(rule, broken_rows=int(broken.sum()))
                break
