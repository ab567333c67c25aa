"""The hidden columns as further inputs, for a model that is told each row's hidden class."""

from dataclasses import replace

import numpy as np
import pandas as pd

from attrveil.core.attribute import MISSING, Attribute
from attrveil.model.known import KnownColumn, KnownLabels
from attrveil.model.onnx.graph import ROWS, Port
from attrveil.model.onnx.patterns import category_pattern, exact_pattern, missing_pattern
from attrveil.stages.release import Graph


def label_ports(known: KnownLabels) -> list[Port]:
    meaning = "a hidden column; a row of no known class makes the run fail"
    return [
        Port(each.name, "float64" if each.bin_edges else "string", (ROWS,), meaning)
        for each in known.columns
    ]


def add_labels(graph: Graph, known: KnownLabels, x: str) -> str:
    return graph.op("Concat", x, *(_one_hot(graph, each) for each in known.columns), axis=1)


def _one_hot(graph: Graph, column: KnownColumn) -> str:
    """ONNX cannot raise an error, but an index out of range is one. An unknown class gets that."""
    cells, n_classes = column.name, len(column.classes)

    def index(code: int) -> str:
        return graph.integers(n_classes if code == MISSING else code)

    def matches(pattern: str) -> str:
        return graph.op("RegexFullMatch", cells, pattern=pattern)

    if column.bin_edges:
        edges = graph.constant(np.c_[column.bin_edges], np.float64)
        above = graph.cast(graph.op("Greater", cells, edges), np.int64)
        codes = graph.op("ReduceSum", above, graph.integers(0), keepdims=0)
        rules = [(graph.op("IsNaN", cells), column.blank), (graph.op("IsInf", cells), MISSING)]
    else:
        codes = index(column.rare)
        rules = [  # a later one wins
            *((matches(category_pattern(text)), code) for text, code in column.spellings.items()),
            (matches(missing_pattern()), column.blank),
            *((matches(exact_pattern(text)), code) for code, text in enumerate(column.classes)),
        ]
    for applies, code in rules:
        codes = graph.op("Where", applies, index(code), codes)
    name = f"every row needs a known class of '{column.name}'"  # the error shows it
    return graph.op("Gather", graph.constant(np.eye(n_classes), np.float32), codes, name=name)


def label_probes(
    known: KnownLabels | None, rows: int, rng: np.random.Generator
) -> tuple[dict[str, np.ndarray], list[Attribute]]:
    """Made-up cells for the graph, and what `transform` makes of them."""
    if known is None:
        return {}, []
    cells = {each.name: rng.choice(_examples(each), rows) for each in known.columns}
    # Probes are spread evenly over the classes, so the pooled one is no longer rare.
    lenient = KnownLabels(tuple(replace(each, rare_share=1.0) for each in known.columns))
    return cells, lenient.read(pd.DataFrame(cells))


def _examples(column: KnownColumn) -> np.ndarray:
    blank = column.blank != MISSING
    if column.bin_edges:
        return np.r_[column.bin_edges, np.nextafter(column.bin_edges, np.inf), [np.nan] * blank]
    return np.array([*column.classes, *column.spellings, *[""] * blank], dtype=object)
