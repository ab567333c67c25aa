"""The owner's rules and a database's checks, each put on the table that it names."""

import re
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import replace

from attrveil.core.errors import InputError
from attrveil.releasing.population.columns import Column, columns_of
from attrveil.releasing.population.population import Population
from attrveil.releasing.rules.expressions import Comparison, parse_rule
from attrveil.releasing.rules.finding import declared_rules

_DOTTED = re.compile(r"`[^`]*`|\b([^\W\d]\w*\.[^\W\d]\w*)")


def with_rules(population: Population, texts: Sequence[str]) -> Population:
    if (linking := population.linking) is None:
        return replace(
            population, rules=tuple(declared_rules(texts, population.named(population.pooled)))
        )
    own = population.named(population.pooled[: -len(linking.summaries) or None])
    tables = [own, *(columns_of(child.table) for child in linking.children)]
    rules: list[list[Comparison]] = [[] for _ in tables]

    def quoted(name: re.Match[str]) -> str:
        return f"`{population.own_name(name[1] or name[0].strip('`'))}`"

    for text in (_DOTTED.sub(quoted, text) for text in texts):
        place = _table_of(text, tables)
        rules[place] += declared_rules([text], tables[place])
    if family := linking.family:
        names = [family.people, *(child.name for child in linking.children)]
        for name, columns, found in zip(names, tables, rules, strict=True):
            plain = [
                replace(column, name=column.name.removeprefix(f"{name}.")) for column in columns
            ]
            found += _comparisons_in(family.database.tables[name].checks, plain)
    children = (
        replace(c, rules=tuple(r)) for c, r in zip(linking.children, rules[1:], strict=True)
    )
    return replace(
        population, rules=tuple(rules[0]), linking=replace(linking, children=tuple(children))
    )


def _table_of(text: str, tables: Sequence[Sequence[Column]]) -> int:
    # Read with every table's columns first, so that a wrong name gets the right suggestions.
    parse_rule(text, [column for columns in tables for column in columns])
    for place, columns in enumerate(tables):
        with suppress(InputError):
            parse_rule(text, columns)
            return place
    raise InputError(
        f"The rule '{text}' uses columns of several tables, but a rule can use only one."
    )


def _comparisons_in(checks: Sequence[str], columns: Sequence[Column]) -> Iterator[Comparison]:
    """A check of another form, such as a list of words, is enforced only when rows are written."""
    for check in (check for check in checks if not re.search(r"(?i)\b(or|not|between)\b", check)):
        for part in re.split(r"(?i)\band\b", re.sub(r"::[a-z ]+?(?=\W|$)", "", check)):
            text = part.replace("<>", "!=").replace('"', "`").strip()
            unmatched = text.count("(") - text.count(")")
            text = "(" * -unmatched + text + ")" * unmatched
            with suppress(InputError):
                yield from (
                    declared_rules([text], columns) if columns and len(columns[0].codes) else ()
                )
