"""ARFF, as Weka and OpenML write it: declared columns above delimited rows."""

import re
from collections.abc import Iterable, Iterator

import pandas as pd
import pyarrow as pa

from attrveil.core.errors import InputError
from attrveil.data.formats.delimited import DelimitedRows, read_head
from attrveil.data.formats.dialect import Dialect
from attrveil.data.formats.file import File
from attrveil.data.formats.names import trimmed_names
from attrveil.data.formats.request import Request
from attrveil.data.grid import Grid
from attrveil.data.tables import Table

_ATTRIBUTE = re.compile(r"""(?i)\s*@attribute\s+(?:'(.*?)(?<!\\)'|"(.*?)"|([^\s{]+))\s*(.*)""")
_QUOTED = r"""'(?:\\.|[^'\\])*'|"(?:\\.|[^"\\])*""" + '"'
_ESCAPES = {"n": "\n", "r": "\r", "t": "\t"}
# From Java's letters to those of strptime.
_DATE_PARTS = {
    **{"yyyy": "%Y", "yy": "%y", "MMMM": "%B", "MMM": "%b", "MM": "%m", "M": "%m", "dd": "%d"},
    **{"d": "%d", "HH": "%H", "H": "%H", "hh": "%I", "h": "%I", "mm": "%M", "ss": "%S"},
    **{"SSS": "%f", "a": "%p", "EEE": "%a", "EEEE": "%A", "Z": "%z", "XXX": "%z", "z": "%Z"},
}


class _WekaDialect(Dialect):
    """The csv module knows neither two kinds of quote nor a comment after the cells."""

    def rows(self, lines: Iterable[str]) -> Iterator[list[str]]:
        mark, gap = self.separator, " " if self.separator == "\t" else " \t"
        in_quotes, plain = f"({_QUOTED})[{gap}]*(?![^{mark}%])", f"(?![{gap}'\"])([^{mark}%]*)"
        cell = re.compile(f"{mark}[{gap}]*(?:{in_quotes}|{plain})(?:%.*)?")
        for line in lines:
            found = cell.findall(mark + line.rstrip("\r\n"))
            yield [_unquoted(quoted) if quoted else bare.strip() for quoted, bare in found]


def open_arff(file: File, request: Request) -> Table:
    # SciPy's reader takes neither strings nor accents, and holds every row in memory.
    head, name = read_head(file, request), file.path.name
    marks = [line.partition("%")[0].strip().lower() for line in head.lines]
    above = marks.index("@data") + 1 if "@data" in marks else 0
    declared = [found for line in head.lines[:above] if (found := _ATTRIBUTE.match(line))]
    if not declared:
        raise InputError(
            f"{file.path} has no @attribute lines above an @data line, as ARFF has. "
            "Check that its extension fits its content."
        )
    rows = "".join(line for line in head.lines[above:] if not line.startswith("%"))
    kinds = [found[4].lower() for found in declared]
    if rows.lstrip().startswith("{") or any(kind.startswith("relational") for kind in kinds):
        raise InputError(
            f"{file.path} is sparse or relational ARFF, which attrveil does not read. "
            "Save it as dense ARFF or as CSV."
        )
    if re.search(r"(?m)[,\t] *\{[0-9.eE+-]+\}\s*$", rows):
        raise InputError(
            f"{file.path} gives its rows weights, as in {{2}}, and attrveil does not take sample "
            "weights. Save it without them."
        )
    names = trimmed_names(found[1] or found[2] or found[3] for found in declared)
    dialect = _WekaDialect("\t" if rows.count("\t") > rows.count(",") else ",")
    numeric = [kind.startswith(("numeric", "real", "integer")) for kind in kinds]
    nominal = [name for name, kind in zip(names, kinds, strict=True) if kind.startswith("{")]
    forms = {at: form for at, found in enumerate(declared) if (form := _date_form(found[4]))}
    as_written = DelimitedRows(file, head.encoding, dialect, above, numeric)

    def batches(notes: list[str]) -> Iterator[pa.Table]:
        for batch in as_written(notes):
            for at, form in forms.items():
                batch = batch.set_column(at, str(at), _iso_dates(batch[at], form, names[at]))
            yield batch

    return Table(
        name,
        names,
        batches,
        Grid(name, above + 1, (), notes_blank_lines=False),
        categorical=frozenset(nominal),
        warnings=head.warnings,
    )


def _unquoted(text: str) -> str:
    return re.sub(r"\\(.)", lambda found: _ESCAPES.get(found[1], found[1]), text[1:-1])


def _date_form(kind: str) -> str | None:
    """The declared format for strptime, if it names a day. Other columns stay as written."""
    if not (found := re.match(rf"(?i)date\s+(?:({_QUOTED})|([^\s%]+))", kind)):
        return None
    java = found[2] or _unquoted(found[1])
    parts = [each[0] for each in re.finditer(r"'[^']*'|([A-Za-z])\1*|.", java)]
    if any(part.isalpha() and part not in _DATE_PARTS for part in parts) or "d" not in java:
        return None
    return (
        "".join(_DATE_PARTS.get(part, part.strip("'")) for part in parts) if "y" in java else None
    )


def _iso_dates(cells: pa.ChunkedArray, form: str, name: str) -> pa.Array:
    texts = cells.to_pandas()
    dates = pd.to_datetime(texts, format=form, errors="coerce", utc=True).dt.tz_localize(None)
    if len(unread := texts[dates.isna() & texts.notna() & ~texts.isin(["", "?"])]):
        raise InputError(
            f"Column '{name}' holds {unread.iloc[0]!r}, which is not a date in its declared "
            "format. Mend the cell or the @attribute line."
        )
    clock = " %H:%M:%S" * bool(re.search("%[HI]", form)) + ".%f" * ("%f" in form)
    iso = dates.dt.strftime("%Y-%m-%d" + clock)
    return pa.array(iso.astype(object).where(dates.notna(), texts), pa.string(), from_pandas=True)
