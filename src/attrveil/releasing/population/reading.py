"""Reading a population from a table, and settling which of its columns are released."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from attrveil.core.cells import listed, typed_texts
from attrveil.core.dataset import BLANK, Attribute
from attrveil.core.errors import InputError
from attrveil.core.limits import MAX_PERSON_ROWS, MIN_PEOPLE
from attrveil.core.runtime import progress
from attrveil.core.sampling import child_rng
from attrveil.inputs.labels import (
    check_combinations,
    merged_spelling_warnings,
    require_two_classes,
    with_blank_classes,
)
from attrveil.inputs.offsets import Zone
from attrveil.inputs.origin import Origin, open_origin
from attrveil.inputs.personal_names import are_names
from attrveil.inputs.source import named_attribute
from attrveil.io.options import SourceOptions
from attrveil.releasing.population.association import combinations
from attrveil.releasing.population.columns import Column, Spelling
from attrveil.releasing.population.histories import Histories
from attrveil.releasing.population.lists import items_of
from attrveil.releasing.population.people import (
    People,
    find_people,
    may_name_people,
    names_households,
)
from attrveil.releasing.population.population import MAX_TABLE_COLUMNS, Population
from attrveil.releasing.population.rewrites import Rewrites
from attrveil.releasing.population.roles import Roles
from attrveil.releasing.population.strata import permuted_classes
from attrveil.releasing.population.undeclared import undeclared_rows


def open_with_roles(data: Any, roles: Roles, options: SourceOptions) -> Origin:
    labels = [*roles.keep, *roles.hide, *roles.known, *roles.carry]
    return open_origin(data, options, need_images=False, labels=labels)


def read_population(
    data: Any,
    roles: Roles,
    options: SourceOptions,
    repeats: str = "auto",
    undeclared: Sequence[str] = (),
    has_pool: bool = False,
    seed: int = 0,
    has_children: bool = False,
) -> Population:
    """`data` may be open already. `undeclared` are further hidden values that declare nothing."""
    origin = data if isinstance(data, Origin) else open_with_roles(data, roles, options)
    roles, (cells, vectors, warnings) = roles.found_in(origin), origin.read()
    columns, unused = _columns_in_use(origin, cells, roles, vectors is not None)
    found = _people(origin, cells, [*columns.values(), *unused.values()], roles, repeats)
    people = np.arange(len(cells)) if found is None else found.codes
    if found is not None and origin.group is None:
        warnings.append(_grouping_warning(found))
    hide, keep = (
        tuple(_classes(origin, cells, name, people, warnings) for name in names)
        for names in (roles.hide, roles.keep)
    )
    check_combinations(keep, "kept")
    columns = _recognised(columns, origin, roles, people, warnings)
    person = [*(found.columns if found and found.by_id else ()), *filter(None, [roles.id])]
    is_whole = vectors is None and _is_whole(origin.group, roles, has_pool, hide, people, warnings)
    fixed = {*roles.released, *person, *origin.categorical}
    free = [name for name in columns if name not in fixed and vectors is None]
    rewrites = Rewrites.find(columns, free, people, is_whole)
    left_out = [
        name
        for name, column in columns.items()
        if (column.identifies or name in person) and name not in (*roles.released, *rewrites.names)
    ]
    pooled = [n for n in columns if n not in (*left_out, *roles.carry) and vectors is None]
    if vectors is None:
        _require_something_to_change(
            columns, [n for n in pooled if n not in roles.released], has_children
        )
        warnings += _checked_dates([columns[name] for name in pooled], cells)
        helpers = filter(None, (origin.group, origin.split))
        left_out += [name for name in helpers if name not in (*roles.released, *roles.hide)]
    said = [name for name in left_out if not (has_children or (is_whole and name == origin.group))]
    warnings += _left_out_warnings(said)
    ids = [n for n in left_out if n in person or (n in columns and columns[n].kind == "id")]
    ids += [name for name, column in unused.items() if column.recognised(people).kind == "id"]
    if roles.id:  # a kept label may be blank in a ledger's later rows
        columns |= {name: columns[name].blanked(np.empty(0, int)) for name in roles.keep}
    units = Histories.of_single_rows(len(cells))
    if is_whole:
        units = rewrites.histories(people, [columns[name] for name in pooled], cells.__getitem__)
    spellings = rewrites.spellings(rewrites.apart(cells.__getitem__, units))
    columns |= {name: spelling.column for name, spelling in spellings.items()}
    return Population(
        origin=origin,
        cells=cells,
        vectors=vectors,
        columns=columns,
        pooled=tuple(part for name in pooled for part in rewrites.parts_of(name)),
        keep=keep,
        known=tuple(roles.known),
        bin_edges=_known_bins(origin, cells, columns, roles, people),
        carry=tuple(roles.carry),
        left_out=tuple(left_out),
        ids=tuple(dict.fromkeys([*ids, *filter(None, [roles.id]), *rewrites.orders])),
        hide=hide,
        attacked=hide,
        permuted=combinations(*(permuted_classes(hidden)[0] for hidden in hide)),
        undeclared=_undeclared(origin, cells, hide, undeclared, warnings),
        people=people,
        positions=units.positions,
        person_column=origin.group if is_whole else None,
        grouped_by=found.columns if found and people.max() + 1 < len(people) else (),
        rewrites=rewrites,
        spellings=spellings,
        warnings=tuple(warnings),
        seed=seed,
        for_ledger=roles.id is not None,
    )


class Values(NamedTuple):
    spellings: dict[str, Spelling]  # of the columns to draw
    rewrites: Rewrites
    left_out: list[str]
    units: Histories


def read_values(
    origin: Origin, people: np.ndarray, parents: np.ndarray, warnings: list[str]
) -> Values:
    """Of a table whose columns have no roles, and whose rows hang from these parents."""
    cells, roles = origin.read()[0], Roles((), (), (), (), None)
    read = _read_columns(origin, cells, list(cells))
    columns = _recognised(read, origin, roles, people, warnings)
    for name, column in read.items():  # a product's id, which many people share, is a category
        filled = column.counts() * ~column.blanks()
        is_shared = 2 * (filled @ (column.people(people) >= MIN_PEOPLE)) > filled.sum()
        if columns[name].kind == "id" and is_shared:
            columns[name] = column
    free = [name for name in columns if name not in origin.categorical]
    rewrites = Rewrites.find(columns, free, people, is_whole=True)
    left_out = [n for n, column in columns.items() if column.identifies and n not in rewrites.names]
    drawn = [column for name, column in columns.items() if name not in left_out]
    warnings += _checked_dates(drawn, cells)
    units = rewrites.histories(parents, drawn, cells.__getitem__)
    own = {column.name: Spelling(column, cells[column.name], None) for column in drawn}
    return Values(
        own | rewrites.spellings(rewrites.apart(cells.__getitem__, units)),
        rewrites,
        left_out,
        units,
    )


def _columns_in_use(
    origin: Origin, cells: pd.DataFrame, roles: Roles, has_vectors: bool
) -> tuple[dict[str, Column], dict[str, Column]]:
    """Those that may be released, and those of the rest that may say who is who."""
    if has_vectors and (roles.carry or roles.id):
        raise InputError(
            "Vectors take no --ledger, and an array has no room for carried columns. Join results "
            "back with --keys, and name columns that the recipient already has with --known."
        )
    others = [name for name in cells if name not in origin.reserved and name not in roles.hide]
    wanted = {*roles.known} if has_vectors else {*others, *roles.released}
    columns = _read_columns(origin, cells, [name for name in cells if name in wanted])
    unread = [
        n for n in cells if n not in (*columns, *roles.hide, origin.group) and may_name_people(n)
    ]
    unused = _read_columns(origin, cells, [n for n in unread if n not in origin.table.faults])
    return columns, unused


def _recognised(
    columns: Mapping[str, Column],
    origin: Origin,
    roles: Roles,
    people: np.ndarray,
    warnings: list[str],
) -> dict[str, Column]:
    """With ids, names, free text and households' numbers marked, unless the owner insists."""
    insisted, found = {*origin.categorical, *roles.known}, {}
    for name, column in columns.items():
        found[name] = column if name in insisted else column.recognised(people)
        if name in insisted | roles.released:
            continue
        if found[name].kind == "category" and are_names(name, items_of(column.words)):
            found[name] = replace(found[name], kind="text")
        elif names_households(found[name]):
            found[name] = replace(found[name], kind="id")
            warnings.append(
                f"'{name}' seems to number households, whose members may differ in what you hide. "
                "Their rows are released apart, and without that number."
            )
    _refuse_known_ids([found[name] for name in roles.known if name not in roles.keep], people)
    return found


def _checked_dates(columns: Sequence[Column], cells: pd.DataFrame) -> list[str]:
    """Refuse dates that would be drawn as mere words, and warn of offsets that cannot be kept."""
    warnings = []
    for column in columns:
        if column.unclear_dates:
            raise InputError(column.unclear_dates)
        if column.kind != "date" or cells[column.name].dtype.kind not in "OU":
            continue
        rows = np.flatnonzero(column.codes < len(column.amounts))
        rows = rows[:: 1 + len(rows) // 500]
        places, texts = typed_texts(cells[column.name].take(rows))
        zone = Zone.of([texts[place] for place in places], column.amounts[column.codes[rows]])
        if zone is not None and zone.share < 0.98:
            warnings.append(
                f"'{column.name}' holds times of several zones. Their local hours are kept, but "
                f"new times all get the offsets of one zone, which fits {zone.share:.0%} of the "
                "rows. Write them in UTC to keep the instants instead."
            )
    return warnings


def _left_out_warnings(names: Sequence[str]) -> list[str]:
    if not names:
        return []
    return [
        f"Left out {listed(names, len(names))}, because a column such as an id, a name or free "
        "text can identify a person. Join results back with --keys. If such a column really holds "
        "categories, name it in --categorical to send it."
    ]


def _known_bins(
    origin: Origin,
    cells: pd.DataFrame,
    columns: Mapping[str, Column],
    roles: Roles,
    people: np.ndarray,
) -> dict[str, np.ndarray]:
    bins = origin.options.get("bins")
    binned = origin.find(list(bins)) if isinstance(bins, Mapping) else []
    names = [name for name in roles.known if name not in roles.keep and name in binned]
    edges = {name: _classes(origin, cells, name, people, []).bin_edges for name in names}
    return {n: np.array(edges[n]) for n in names if edges[n] and columns[n].kind == "number"}


def _undeclared(
    origin: Origin,
    cells: pd.DataFrame,
    hide: Sequence[Attribute],
    further: Sequence[str],
    warnings: list[str],
) -> np.ndarray:
    columns = _read_columns(origin, cells, [hidden.name for hidden in hide])
    found = np.zeros(len(cells), dtype=bool)
    for hidden in hide:
        column = columns[hidden.name]
        found |= (own := undeclared_rows(column, further))
        if np.any(column.blanks()[column.codes] & ~own):
            warnings.append(
                f"'{hidden.name}' holds only one answer, so a blank is taken as the other class."
            )
    return found


def _is_whole(
    group: str | None,
    roles: Roles,
    has_pool: bool,
    hide: Sequence[Attribute],
    people: np.ndarray,
    warnings: list[str],
) -> bool:
    """Whether all of a person's rows can be released together."""
    if group is None or people.max() + 1 == len(people):
        return False
    histories = Histories.by(people, np.arange(len(people)))
    if varying := [hidden.name for hidden in hide if not histories.is_constant(hidden.codes, 0.95)]:
        cause = f"{listed(varying)} differs within them, as in a household, so their id is left out"
    elif histories.sizes.max() > MAX_PERSON_ROWS:
        cause = f"one has over {MAX_PERSON_ROWS:,} rows"
    elif has_pool:
        cause = "the rows of --pool belong to no people"
    elif group in (*roles.known, *roles.keep):
        cause = "that column is kept or known"
    elif roles.id not in (None, group):
        raise InputError(f"--id must be '{group}', which --group names.")
    else:
        return True
    warnings.append(
        f"The rows of each '{group}' are released apart, and not as a whole, because {cause}."
    )
    return False


def _people(
    origin: Origin, cells: pd.DataFrame, columns: list[Column], roles: Roles, repeats: str
) -> People | None:
    if origin.group is not None:
        return People(origin.groups(cells), (origin.group,), by_id=True)
    if repeats == "people" or not columns:
        return None
    hidden = [_classes(origin, cells, name, None, []) for name in roles.hide]
    if repeats == "copies":
        rows = np.arange(len(cells))
        alike = [column for column in columns if not column.recognised(rows).identifies]
        codes = combinations(
            *(secret.codes for secret in hidden), *(column.codes for column in alike)
        )
        return People(codes, tuple(column.name for column in alike), by_id=False)
    labelled = [
        secret.only(np.array([c != BLANK for c in secret.classes])).codes for secret in hidden
    ]
    # A ledger's id says who is who, so rows that merely look alike are different people.
    return find_people(columns, labelled, child_rng(0, "people"), by_profile=roles.id is None)


def _grouping_warning(found: People) -> str:
    return (
        f"Rows that agree on {listed(found.columns, 4)} seem to be one person's, so the "
        f"{len(found.codes):,} rows count as {found.codes.max() + 1:,} people. If that is wrong, "
        "name the person in --group, or pass --repeats people if every row is a different person."
    )


def _refuse_known_ids(known: list[Column], people: np.ndarray) -> None:
    ids = [column for column in known if column.kind == "category" or may_name_people(column.name)]
    if unique := [column.name for column in ids if column.people(people).max() < 2]:
        raise InputError(
            f"{listed(unique)} is different for everyone, so no released row could be like its "
            "person. Name it in --carry instead of --known."
        )


def _classes(
    origin: Origin, cells: pd.DataFrame, name: str, groups: np.ndarray | None, warnings: list[str]
) -> Attribute:
    column = origin.table.plain(cells, [name])[name]
    attribute = with_blank_classes(named_attribute(column, name, origin, groups), column)
    require_two_classes(attribute)
    warnings += merged_spelling_warnings(column, attribute)
    return attribute


def _read_columns(origin: Origin, cells: pd.DataFrame, names: list[str]) -> dict[str, Column]:
    if len(names) > MAX_TABLE_COLUMNS:
        raise InputError(
            f"The table has {len(names):,} columns to release, and the limit is "
            f"{MAX_TABLE_COLUMNS}. Drop some, or give numeric ones as vectors with --features."
        )
    columns = {}
    with progress("Reading the columns", len(names)) as advance:
        for name in names:
            columns[name] = Column.read(
                origin.table.plain(cells, [name])[name], name, origin.is_refined
            )
            advance(1)
    return columns


def _require_something_to_change(
    columns: Mapping[str, Column], free: list[str], has_children: bool
) -> None:
    if not has_children and not any(columns[name].n_codes > 1 for name in free):
        raise InputError(
            "No column is left to release: each is hidden, kept, known, carried, constant, an id "
            "or free text. Add columns that describe the rows, or give vectors with --features."
        )
