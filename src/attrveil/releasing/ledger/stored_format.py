"""The keys under which a ledger stores its records, and the migration from earlier formats.

No other module knows a stored key, so the code's own names can change. docs/formats.md describes
the result.
"""

import dataclasses
import json
from collections.abc import Mapping, Sequence
from types import NoneType, UnionType
from typing import Any, Union, get_args, get_origin, get_type_hints

import numpy as np
import pandas as pd
import safetensors.numpy

LEDGER_FORMAT = 2

Tensors = dict[str, np.ndarray]

# Each stored class, by its name, and its keys. Never change a key: once an attribute has another
# name, write `key=attribute`. A new field needs a default, which older ledgers get. A key that is
# taken out is ignored in them. Any other change needs a new format, and a step in `migrated`.
_KEYS = {
    # The record `design`
    "Design": "settings names ids is_text reading notations hidden known whole_people generator "
    "rewrites",
    "Rewrites": "lists codes orders",
    "ItemList": "name separator items alone",
    "Notation": "mark unit",
    "HiddenClasses": "name exact_spelling permuted_edges attacked_edges",
    "Generator": "schema models",
    "Schema": "request=layout columns marginals rules order splits reserves",
    "Layout": "columns known kept binned untested declared n_unreleased constant position lags "
    "rows_left occasion",
    "ColumnType": "name kind amounts words",
    "Marginal": "column bins edges word_levels rare grid calendar heaps",
    "Heaps": "ending shares",
    "AmountGrid": "step origin decimals",
    "Calendar": "first_day cumulative clock",
    "Rules": "equations formulas checks dependences orders shared unique",
    "Comparison": "left relation right tolerance",
    "Expression": "operator operands number place",
    "Formula": "target expression",
    "Dependence": "source target by edges codes",
    "Order": "first second gap",
    "Shared": "leader follower is_flag",
    "Splits": "shifted clocked elapsed grouped running states owners",
    "Shifted": "prediction operator residual start",
    "Clocked": "day clock",
    "Elapsed": "anchor days start calendar clock wait hours",
    "Landing": "first width weights",
    "Grouped": "by category groups centres marginals rank parts",
    "Running": "previous terms move step start",
    "ColumnModel": "parents forbidden conditional reuse_rates",
    "Conditional": "contrasts terms theta pull_weights",
    # The records `measured` and `given_away`
    "FirstRelease": "scope attacks table utility trial flaws",
    "Flaw": "aspect columns real synthetic when",
    "Scope": "proved beside=side_information hidden known strata strata_luck=strata_error "
    "binned_known group copies thin_rows "
    "people alone blanks left_out merged broken rules derived whole_people "
    "sizes_differ in_batches new_row_counts undeclared",
    "HiddenScope": "name luck=sampling_error bins unattacked_rows known_alone "
    "rare_classes least_shown_gain classes",
    "KeptRule": "text declared broken_rows",
    "Attacks": "stand_ins=matched_rows donors=linkage known_values=further_values unchanged "
    "refreshed",
    "UnchangedFact": "code attack",
    "ClassGain": "name gain p_value",
    "MatchedRowAttack": "hidden attacker gain p_value doubts pooled worst_class",
    "LinkageAttack": "pool searches unique_rows copied_rows coincidences",
    "Gain": "hidden knows alone with_release gain p_value worst_class",
    "Estimate": "value low high",
    "TableFidelity": "unchanged columns classes relations bundles generator analyses "
    "unchanged_beyond_known unchanged_without_strata",
    "ColumnFidelity": "name kind changed unchanged distribution",
    "Share": "label before after",
    "ClassFidelity": "hidden label unchanged",
    "Relation": "columns before after",
    "Analyses": "count within_three_errors moved_most regressed overlap",
    "Analysis": "what before after moved is_date",
    "KeptUtility": "name raw_auc within_release joined_back on_raw_rows raw_r2",
    "Use": "auc utility r2",
    "Trial": "people left_out real_or_fake risks own_row_nearest",
    "Risk": "name in_pool left_out excess",
    "Exposure": "hidden knows share",
}


def attributes_by_key(kind: type) -> dict[str, str]:
    entries = _KEYS.get(kind.__name__, "").split()
    attributes = {entry.partition("=")[0]: entry.rpartition("=")[2] for entry in entries}
    if differing := {*attributes.values()} ^ {field.name for field in dataclasses.fields(kind)}:
        raise TypeError(f"{kind.__name__} and stored_format.py differ in {sorted(differing)}")
    return attributes


def encoded(record: Any) -> tuple[str, bytes]:
    """As JSON, and the arrays that it names as safetensors."""
    tensors: Tensors = {}

    def stored(value: Any) -> Any:
        if isinstance(value, np.ndarray):
            name = next((n for n, array in tensors.items() if array is value), str(len(tensors)))
            tensors[name] = np.ascontiguousarray(value)
            return name
        if isinstance(value, pd.DataFrame):
            return {name: column.to_numpy() for name, column in value.items()}
        if isinstance(value, np.generic):
            return value.item()
        return {key: getattr(value, name) for key, name in attributes_by_key(type(value)).items()}

    def plain(value: Any) -> Any:
        if isinstance(value, Mapping):
            return {str(key): plain(item) for key, item in value.items()}
        if isinstance(value, list | tuple):
            return [plain(item) for item in value]
        return value if isinstance(value, str | int | float | None) else plain(stored(value))

    return json.dumps(plain(record)), safetensors.numpy.save(tensors)


def decoded(kind: Any, text: str, tensors: bytes) -> Any:
    """The annotations of `kind` say what is built. A stored value cannot name a class."""
    return _built(kind, json.loads(text), safetensors.numpy.load(tensors))


def _built(kind: Any, value: Any, tensors: Tensors) -> Any:
    container, parts = get_origin(kind), get_args(kind)
    if container in (UnionType, Union):
        kind = next(part for part in parts if part is not NoneType)
        return None if value is None else _built(kind, value, tensors)
    if container in (dict, Mapping):
        as_key = int if parts[0] is int else str
        return {as_key(key): _built(parts[1], item, tensors) for key, item in value.items()}
    if container in (list, tuple, Sequence):
        kinds = parts if container is tuple and ... not in parts else parts[:1] * len(value)
        items = [_built(*pair, tensors) for pair in zip(kinds, value, strict=True)]
        return tuple(items) if container is tuple else items
    if isinstance(kind, type) and dataclasses.is_dataclass(kind):
        hints = get_type_hints(kind)
        found = {name: value[key] for key, name in attributes_by_key(kind).items() if key in value}
        fields = {name: _built(hints[name], item, tensors) for name, item in found.items()}
        return kind(**fields)
    if kind is pd.DataFrame:
        return pd.DataFrame({name: tensors[tensor] for name, tensor in value.items()})
    return tensors[value] if kind is np.ndarray else value


def migrated(text: str, tensors: bytes) -> tuple[str, bytes]:
    """A record of format 1, which kept mappings as lists of pairs, and an empty array for rows."""
    arrays = safetensors.numpy.load(tensors)
    mappings = "notations models forbidden residuals binned untested lags merged rare_in_pool"

    def updated(stored: dict[str, Any]) -> dict[str, Any]:
        for key, rows in (("words", "codes"), ("n_unreleased", "people")):  # a column; the request
            if key in stored:
                arrays.pop(stored.pop(rows, ""), None)
        stored.pop("unclear_dates", None)
        return stored | {key: dict(stored[key]) for key in mappings.split() if key in stored}

    return json.dumps(json.loads(text, object_hook=updated)), safetensors.numpy.save(arrays)
