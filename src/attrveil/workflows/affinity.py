"""The measures of task relatedness that the paper sets FR against."""

from collections.abc import Sequence
from typing import Any, Unpack

import numpy as np
import pandas as pd

from attrveil.core.errors import InputError
from attrveil.correlation import rivals
from attrveil.data.source import SourceOptions, load_labels
from attrveil.features.featuriser import BackboneOptions, featurise
from attrveil.nn.device import resolve_device
from attrveil.workflows.options import one_of

_OF_LABELS = ("cramers_v", "pearson")
_OF_INPUTS = ("gradient_affinity", "transfer_affinity", "pairwise_gain")


def affinity(
    data: Any,
    measure: str,
    *,
    columns: Sequence[str] | None = None,
    seed: int = 0,
    device: str = "auto",
    **source: Unpack[SourceOptions],
) -> pd.DataFrame:
    """One measure for every pair of `columns`, on the training rows, laid out like FR's matrix."""
    measure = one_of("measure", measure, _OF_LABELS + _OF_INPUTS)
    dataset = load_labels(data, columns, with_inputs=measure in _OF_INPUTS, **source)
    if dataset.is_test is not None:
        dataset = dataset.take(np.flatnonzero(~dataset.is_test))
    if measure in _OF_LABELS:
        matrix = getattr(rivals, measure)(dataset.expose)
    elif dataset.inputs is None or dataset.inputs.kind == "windows":
        raise InputError(f"{measure} needs inputs. Give a table, vectors, text or images.")
    else:
        on = resolve_device(device)
        _, x = featurise(dataset.inputs, np.arange(len(dataset)), BackboneOptions(), on)
        held_out_by = {} if measure == "gradient_affinity" else {"groups": dataset.groups}
        matrix = getattr(rivals, measure)(x, dataset.expose, seed, on, **held_out_by)
    names = [each.name for each in dataset.expose]
    return pd.DataFrame(matrix, index=names, columns=names)
