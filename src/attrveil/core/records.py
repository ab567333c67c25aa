"""The plain values that results and saved models are made of, and their form as JSON."""

import dataclasses
import json
import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import PurePath
from types import NoneType, UnionType
from typing import Any, get_args, get_origin, get_type_hints

import numpy as np

NOT_IN_JSON = {"json": False}  # field metadata


@dataclass(frozen=True)
class Estimate:
    """A measured value and its interval, which is 95% two-sided unless stated otherwise."""

    value: float
    low: float
    high: float

    def __format__(self, spec: str) -> str:
        spec = spec or ".3f"
        return f"{self.value:{spec}} ({self.low:{spec}} to {self.high:{spec}})"


@dataclass(frozen=True, eq=False)
class State:
    """A stage as JSON values and numeric arrays, so that saving it needs no pickle."""

    kind: str
    config: dict[str, Any] = field(default_factory=dict)
    tensors: dict[str, np.ndarray] = field(default_factory=dict)

    def tensors_of(self, part: str) -> dict[str, np.ndarray]:
        """The inverse of `prefixed`."""
        keys = [key for key in self.tensors if key.startswith(f"{part}.")]
        return {key.removeprefix(f"{part}."): self.tensors[key] for key in keys}


def prefixed(part: str, tensors: Mapping[str, np.ndarray]) -> dict[str, np.ndarray]:
    """One part's tensors, named to stand beside those of other parts."""
    return {f"{part}.{name}": value for name, value in tensors.items()}


def json_text(result: Mapping[str, Any]) -> str:
    """Indented, unless it holds a list so long that indenting it would take minutes."""
    huge = any(isinstance(each, list) and len(each) > 10_000 for each in result.values())
    return json.dumps(result, indent=None if huge else 1, allow_nan=False)


def jsonable(value: Any) -> Any:
    """Dataclasses become objects, and numbers that JSON cannot hold become null.

    A trailing underscore, which a field needs when its name is a Python keyword, is dropped.
    """
    if dataclasses.is_dataclass(value) and not isinstance(value, type):
        return {
            field.name.rstrip("_"): jsonable(getattr(value, field.name))
            for field in dataclasses.fields(value)
            if field.metadata.get("json", True)
        }
    if isinstance(value, Mapping):
        return {str(key): jsonable(item) for key, item in value.items()}
    if isinstance(value, np.ndarray | np.generic):
        return jsonable(value.tolist())
    if isinstance(value, list | tuple):
        return [jsonable(item) for item in value]
    if isinstance(value, float) and not math.isfinite(value):
        return None
    return str(value) if isinstance(value, PurePath) else value


def flattened(value: Any, tensors: dict[str, np.ndarray]) -> Any:
    """Dataclasses as JSON that `restored` reads back exactly. Arrays move to `tensors`."""
    if dataclasses.is_dataclass(value):
        names = (each.name for each in dataclasses.fields(value))
        return {name: flattened(getattr(value, name), tensors) for name in names}
    if isinstance(value, np.ndarray):
        name = next((n for n, each in tensors.items() if each is value), str(len(tensors)))
        tensors[name] = np.ascontiguousarray(value)
        return name
    if isinstance(value, Mapping):
        return [flattened(each, tensors) for each in value.items()]
    if isinstance(value, list | tuple):
        return [flattened(each, tensors) for each in value]
    if hasattr(value, "columns"):  # a DataFrame of numbers
        return {name: flattened(each.to_numpy(), tensors) for name, each in value.items()}
    return value.item() if isinstance(value, np.generic) else value


def restored(kind: Any, value: Any, tensors: Mapping[str, np.ndarray]) -> Any:
    """The annotations of `kind` say what is built. The stored value cannot name a class."""
    container, parts = get_origin(kind), get_args(kind)
    if container is UnionType:
        (kind,) = {*parts} - {NoneType}
        return None if value is None else restored(kind, value, tensors)
    if isinstance(kind, type) and dataclasses.is_dataclass(kind):
        hints = get_type_hints(kind)
        return kind(**{name: restored(hints[name], e, tensors) for name, e in value.items()})
    if container is dict:
        return {restored(parts[0], k, tensors): restored(parts[1], e, tensors) for k, e in value}
    if container in (list, tuple, Sequence):
        kinds = parts if container is tuple and ... not in parts else parts[:1] * len(value)
        found = [restored(*each, tensors) for each in zip(kinds, value, strict=True)]
        return tuple(found) if container is tuple else found
    if hasattr(kind, "columns"):
        return kind({name: tensors[each] for name, each in value.items()})
    return tensors[value] if kind is np.ndarray else value
