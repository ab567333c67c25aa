"""A table as the inputs of a graph: one for each column."""

from dataclasses import dataclass

import numpy as np
import pandas as pd

from attrveil.core.cells import MISSING_WORDS
from attrveil.core.dataset import Inputs
from attrveil.features.table import TableEncoder
from attrveil.features.table_columns import AmountColumn, CategoryColumn
from attrveil.model.onnx.graph import ROWS, Port
from attrveil.model.onnx.inputs import (
    ODD,
    UNVALIDATED,
    InputForm,
    Probes,
    deviations,
    probe_rows,
    standardised,
)
from attrveil.model.onnx.patterns import category_pattern, exact_pattern, missing_pattern
from attrveil.stages.release import Graph

_COLUMNS = {
    "number": ("float64", "a number, with NaN for missing"),
    "date": ("float64", "days since 1970-01-01 00:00 UTC, with fractions, and NaN for missing"),
    "category": ("string", "a category, with the empty string for missing"),
}
_SPELLINGS = (
    "Categories match whatever their case, spacing and final full stop, and numerals whatever "
    "their leading and trailing zeros, as in transform, unless the column declared categories "
    "that differ only so. Two rare spellings that transform also "
    "matches count as unseen, unless the fitted category is spelt that way: numerals with an "
    "exponent (1e3), and Unicode forms that need more than a change of case or a fully composed or "
    "decomposed accent (full-width letters, ligatures, sharp s for ss)."
)
_MOST_DAYS = 100_000  # from 1970: within what pandas can hold in nanoseconds
_SECONDS_A_DAY = 86_400


@dataclass(frozen=True)
class TableForm(InputForm):
    table: TableEncoder

    @property
    def ports(self) -> list[Port]:
        kinds = [(part.name, *_COLUMNS[part.type]) for part in self.table.parts]
        return [Port(name, type_, (ROWS,), meaning) for name, type_, meaning in kinds]

    @property
    def differences(self) -> list[str]:
        if all(part.type != "category" for part in self.table.parts):
            return [UNVALIDATED.format("")]
        unseen = ", and takes numbers in a column of words as unseen"
        return [UNVALIDATED.format(unseen), _SPELLINGS]

    def add_features(self, graph: Graph) -> str:
        blocks = []
        for part in self.table.parts:
            cells = graph.op("Unsqueeze", part.name, graph.integers(1))
            if isinstance(part, AmountColumn):
                missing = graph.op("IsNaN", cells)
                values = standardised(graph, cells, part.centre, part.scale)
                blocks.append(graph.op("Where", missing, graph.constant(0, np.float32), values))
            else:
                found, missing = _match(graph, cells, part)
                blocks.append(graph.cast(found, np.float32))
            if part.missing_indicator:
                blocks.append(graph.cast(missing, np.float32))
        return graph.op("Concat", *blocks, axis=1)

    def probes(self, rng: np.random.Generator, wild: bool) -> Probes:
        parts, rows = self.table.parts, probe_rows(self.table.width)
        feeds, cells = {}, {}
        for part, z in zip(parts, deviations(rows, len(parts), wild, rng).T, strict=True):
            if isinstance(part, AmountColumn):
                feeds[part.name], cells[part.name] = _amounts(part, z, rng)
            else:
                feeds[part.name] = cells[part.name] = _categories(part, rows, rng)
        return Probes(feeds, self.table.apply(Inputs("table", pd.DataFrame(cells))))


def _match(graph: Graph, cells: str, column: CategoryColumn) -> tuple[str, str]:
    """From rows x 1 strings: whether each is each category, and whether it is missing."""
    missing = graph.op("RegexFullMatch", cells, pattern=missing_pattern())
    pattern = exact_pattern if column.exact_spelling else category_pattern
    matches = [graph.op("RegexFullMatch", cells, pattern=pattern(c)) for c in column.categories]
    # "NA" is missing even where "N A" is a category.
    return graph.op("And", graph.op("Concat", *matches, axis=1), graph.op("Not", missing)), missing


def _amounts(
    column: AmountColumn, z: np.ndarray, rng: np.random.Generator
) -> tuple[np.ndarray, np.ndarray]:
    """The same values as the graph takes them, and as a table holds them."""
    values = np.where(rng.random(len(z)) < ODD, np.nan, column.centre + column.scale * z)
    if column.type == "number":
        return values, values
    seconds = np.round(values.clip(-_MOST_DAYS, _MOST_DAYS) * _SECONDS_A_DAY)
    return seconds / _SECONDS_A_DAY, pd.to_datetime(seconds, unit="s").to_numpy()


def _categories(column: CategoryColumn, rows: int, rng: np.random.Generator) -> np.ndarray:
    usual = np.array(column.categories, dtype=object)
    cells = rng.permutation(np.resize(rng.permutation(usual), rows))
    for row in np.flatnonzero(rng.random(rows) < 3 * ODD):
        respelt = f" {cells[row].encode().swapcase().decode()} ".replace(" ", "  ")
        missing = MISSING_WORDS[rng.integers(len(MISSING_WORDS))].upper()
        cells[row] = (respelt, missing, f"not {cells[row]}")[rng.integers(3)]
    return cells
