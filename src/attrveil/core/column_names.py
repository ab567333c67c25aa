"""Finding columns by name."""

from collections.abc import Collection, Iterable

from attrveil.core.cells import fold
from attrveil.core.errors import InputError, unknown_name


def match_column(name: str, columns: Collection[str]) -> str | None:
    """The column of that name, or else the only one that differs from it in case or spacing."""
    if name in columns:
        return name
    alike = [column for column in columns if fold(str(column)) == fold(str(name))]
    return alike[0] if len(alike) == 1 else None


def find_column(name: str, columns: Collection[str]) -> str:
    found = match_column(name, columns)
    if found is None:
        raise unknown_name("column", name, columns)
    return found


def find_model_columns(needed: Collection[str], columns: Collection[str]) -> list[str]:
    """The columns that a fitted model needs, as this table spells them."""
    found = {name: match_column(name, columns) for name in needed}
    if absent := [name for name, column in found.items() if column is None]:
        raise InputError(
            f"The model needs the column(s) {listed(absent)}, which this table lacks. "
            f"Add or rename them. The table has {listed(columns)}."
        )
    return [column for column in found.values() if column is not None]


def listed(names: Iterable[str], most: int = 12) -> str:
    quoted = [f"'{name}'" for name in names]
    rest = f" and {len(quoted) - most:,} more" if len(quoted) > most else ""
    return ", ".join(quoted[:most]) + rest
