"""Made-up rows like those that a model was fitted on, drawn from its preprocessing alone."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import pandas as pd

from attrveil.core.cells import MISSING_WORDS
from attrveil.core.dataset import Inputs
from attrveil.features.featuriser import Featuriser
from attrveil.features.frozen import FrozenBackbone
from attrveil.features.moments import CLIP
from attrveil.features.scaling import Standardiser
from attrveil.features.table import TableEncoder
from attrveil.features.table_columns import AmountColumn, CategoryColumn
from attrveil.model.onnx.graph import Port

_MOST_VALUES, _FEWEST_ROWS, _MOST_ROWS = 4_000_000, 16, 4_000
_ODD = 0.03  # the share of cells that are missing, unseen or respelt, and of rows that are wild
_MOST_DAYS = 100_000  # from 1970: within what pandas can hold in nanoseconds
_SECONDS_A_DAY = 86_400


@dataclass(frozen=True, eq=False)
class Probes:
    feeds: dict[str, np.ndarray]  # the graph's inputs
    features: np.ndarray  # what `transform` makes of the same rows


def make_probes(featuriser: Featuriser, inputs: Sequence[Port], seed: int, wild: bool) -> Probes:
    """A few `wild` probes have a value so far out that the features clip it."""
    rng = np.random.default_rng(seed)
    if isinstance(featuriser, TableEncoder):
        return _table(featuriser, inputs, wild, rng)
    (port,) = inputs
    row = tuple(map(int, port.shape[1:]))
    shape = (_row_count(math.prod(row)), *row)
    scaling = featuriser.standardiser if isinstance(featuriser, FrozenBackbone) else featuriser
    if not isinstance(scaling, Standardiser):
        pixels = _pictures(shape, rng)
        return Probes({port.name: pixels}, pixels)
    x = (scaling.centre + scaling.scale * _deviations(shape, wild, rng)).astype(port.dtype)
    features = scaling.apply(Inputs("vectors" if x.ndim == 2 else "windows", x))
    return Probes({port.name: x}, features)


def _row_count(values_a_row: int) -> int:
    return min(_MOST_ROWS, max(_FEWEST_ROWS, _MOST_VALUES // values_a_row))


def _deviations(shape: tuple[int, ...], wild: bool, rng: np.random.Generator) -> np.ndarray:
    z = rng.standard_normal((shape[0], math.prod(shape[1:])))
    if wild:
        rows = np.flatnonzero(rng.random(len(z)) < _ODD)
        z[rows, rng.integers(z.shape[1], size=len(rows))] = rng.choice([-2, 2], len(rows)) * CLIP
    return z.reshape(shape)


def _pictures(shape: tuple[int, ...], rng: np.random.Generator) -> np.ndarray:
    """Patches of colour with some grain. Pure noise all looks alike to an encoder."""
    patch = np.arange(shape[-1]) * 4 // shape[-1]
    colours = rng.integers(224, size=(*shape[:2], 4, 4), dtype=np.uint8)
    return colours[:, :, patch][..., patch] + rng.integers(33, size=shape, dtype=np.uint8)


def _table(
    table: TableEncoder, inputs: Sequence[Port], wild: bool, rng: np.random.Generator
) -> Probes:
    rows = _row_count(table.width)
    deviations = _deviations((rows, len(inputs)), wild, rng).T
    feeds, cells = {}, {}
    for part, port, z in zip(table.parts, inputs, deviations, strict=True):
        if isinstance(part, AmountColumn):
            feeds[port.name], cells[part.name] = _amounts(part, z, rng)
        else:
            feeds[port.name] = cells[part.name] = _categories(part, rows, rng)
    return Probes(feeds, table.apply(Inputs("table", pd.DataFrame(cells))))


def _amounts(
    column: AmountColumn, z: np.ndarray, rng: np.random.Generator
) -> tuple[np.ndarray, np.ndarray]:
    """The same values as the graph takes them, and as a table holds them."""
    values = np.where(rng.random(len(z)) < _ODD, np.nan, column.centre + column.scale * z)
    if column.type == "number":
        return values, values
    seconds = np.round(values.clip(-_MOST_DAYS, _MOST_DAYS) * _SECONDS_A_DAY)
    return seconds / _SECONDS_A_DAY, pd.to_datetime(seconds, unit="s").to_numpy()


def _categories(column: CategoryColumn, rows: int, rng: np.random.Generator) -> np.ndarray:
    usual = np.array(column.categories, dtype=object)
    cells = rng.permutation(np.resize(rng.permutation(usual), rows))
    for row in np.flatnonzero(rng.random(rows) < 3 * _ODD):
        respelt = f" {cells[row].encode().swapcase().decode()} ".replace(" ", "  ")
        missing = MISSING_WORDS[rng.integers(len(MISSING_WORDS))].upper()
        cells[row] = (respelt, missing, f"not {cells[row]}")[rng.integers(3)]
    return cells
