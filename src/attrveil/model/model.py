"""A fitted model: transform new rows, save, load and export."""

import warnings
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import asdict, dataclass
from os import PathLike
from pathlib import Path
from typing import TYPE_CHECKING, Any, Self, Unpack

import numpy as np
import pandas as pd

from attrveil.core.atomic import atomic_folder, check_file_target
from attrveil.core.cells import fold
from attrveil.core.column_names import listed
from attrveil.core.dataset import Inputs
from attrveil.core.digests import array_digests, input_digests
from attrveil.core.errors import InputError
from attrveil.core.split import Split
from attrveil.core.stage import State
from attrveil.data.options import Names, SourceOptions, as_names
from attrveil.data.sink import write_rows
from attrveil.data.stream import stream_inputs
from attrveil.features.base import Batch, Featuriser
from attrveil.features.restoring import restore_featuriser
from attrveil.model.about import About
from attrveil.model.known import KnownLabels
from attrveil.model.parts import Parts
from attrveil.model.profile import Counts, Profile, count
from attrveil.model.scikit_learn import FittedStep
from attrveil.model.shift import count_sentinels, find_shift
from attrveil.model.sketch import RowSketch
from attrveil.model.storage import SavedModel, pack_model, read_model
from attrveil.stages.network import Network
from attrveil.stages.release import Release, restore

if TYPE_CHECKING:
    from torch import nn

__all__ = ["About", "Model", "Transformed", "load", "row_digests"]

_PROFILED_VALUES, _PROFILED_ROWS = 20_000_000, 5_000  # whichever allows more rows


@dataclass(frozen=True)
class Transformed:
    rows: int
    warnings: tuple[str, ...]
    not_covered: tuple[str, ...] = ()  # what the output holds that no audit has seen


# No dataclass itself, so that its parts stay frozen while a pipeline may note things on it.
class Model(Parts, FittedStep):
    """Made by `attrveil.fit` or `attrveil.load`. It can be a step of a scikit-learn pipeline."""

    @classmethod
    def assemble(
        cls,
        about: About,
        featuriser: Featuriser,
        encoder: Network | None,
        release: Release,
        *,
        known: KnownLabels | None = None,
        inputs: Inputs,
        features: np.ndarray,
        split: Split,
        groups: np.ndarray | None,
    ) -> Self:
        """Add what the model remembers of its training rows. The arrays are of all the rows."""
        digests = row_digests(inputs, features)
        sketch = RowSketch.of(digests[split.train], digests[split.test])
        rows = np.unique(split.train)
        most = max(_PROFILED_ROWS, _PROFILED_VALUES // features[0].size)
        rows = rows[np.linspace(0, len(rows) - 1, min(most, len(rows)), dtype=int)]
        # Features alone do not show which of a table's cells were blank.
        batch = featuriser.read(inputs.take(rows)) if featuriser.columns else Batch(features[rows])
        profile = Profile.of(featuriser, batch, None if groups is None else groups[rows])
        return cls(about, featuriser, encoder, release, sketch, profile, known=known)

    def __repr__(self) -> str:
        about = self.about
        return f"Model(method={about.method!r}, keep={about.keep}, hide={about.hide})"

    @property
    def checksum(self) -> str:
        """The `checksum` in its manifest."""
        return self.loaded_checksum or self._packed().checksum

    def get_feature_names_out(self, input_features: Any = None) -> np.ndarray:
        return np.array(self.about.outputs, dtype=object)

    def transform(
        self, data: Any, *, accept_shift: bool = False, **source: Unpack[SourceOptions]
    ) -> np.ndarray:
        """The release of each row: a symbol, a score or a vector.

        Rows that are clearly unlike the training rows give a warning. A column that the model can
        no longer read is an error, or with `accept_shift` a warning.
        """
        notes: list[str] = []
        chunks = self._stream(data, (), accept_shift, source, notes)
        release = np.concatenate([z for z, _ in chunks])
        for note in dict.fromkeys(notes):
            warnings.warn(note, stacklevel=2)
        return self._contained(release, data)

    def transform_to(
        self,
        data: Any,
        out: str | PathLike[str],
        *,
        carry: Names | None = None,
        overwrite: bool = False,
        accept_shift: bool = False,
        **source: Unpack[SourceOptions],
    ) -> Transformed:
        """Stream the release to .csv, .tsv, .parquet or .npy.

        The `carry` columns, such as ids, are copied beside it. No verdict covers them.
        """
        check_file_target(Path(out), overwrite, {"data": data, **source})
        notes: list[str] = []
        carried = as_names(carry)
        chunks = (
            pd.concat(
                [ids.reset_index(drop=True), pd.DataFrame(z, columns=self.about.outputs)], axis=1
            )
            for z, ids in self._stream(data, carried, accept_shift, source, notes)
        )
        rows = write_rows(Path(out), chunks, overwrite, notes=notes)
        outside = (
            f"The carried column(s) {listed(carried)} are outside the audit and its certificate. "
            "To attack them with the release, run `attrveil audit --model DIR --carry A,B`."
        )
        return Transformed(rows, tuple(dict.fromkeys(notes)), (outside,) if carried else ())

    def save(self, folder: str | PathLike[str], *, overwrite: bool = False) -> None:
        with atomic_folder(Path(folder), overwrite) as draft:
            self.write_into(draft)

    def export_onnx(self, path: str | PathLike[str], *, overwrite: bool = False) -> dict[str, Any]:
        """Write an ONNX graph, once it has been checked against onnxruntime, and describe it."""
        from attrveil.model.onnx import export_onnx  # needs the onnx extra

        return export_onnx(self, Path(path), overwrite)

    def write_into(self, folder: Path) -> None:
        self._packed().write_into(folder)

    def _packed(self) -> SavedModel:
        parts = {
            "features": self.featuriser,
            "encoder": self.encoder,
            "known": self.known,
            "release": self.release,
            "sketch": self.sketch,
            "profile": self.profile,
        }
        states = {name: part.state() for name, part in parts.items() if part is not None}
        return pack_model(asdict(self.about), states)

    def _stream(
        self,
        data: Any,
        carry: Sequence[str],
        accept_shift: bool,
        source: SourceOptions,
        notes: list[str],
    ) -> Iterator[tuple[np.ndarray, pd.DataFrame]]:
        """Each chunk's release and carried columns. The rows are judged once all are seen."""
        about, known = self.about, self.known.names if self.known else []
        notes += about.warnings
        if secret := [name for name in carry if fold(name) in map(fold, about.hide)]:
            raise InputError(f"'{secret[0]}' is hidden, so it cannot be carried. Leave it out.")
        chunks = stream_inputs(
            data,
            kind=about.input_kind,
            columns=self.featuriser.columns,
            column=about.input_column,
            carry=carry,
            labels=known,
            reading=about.reading,
            notes=notes,
            **source,
        )
        counts: Counts | None = None
        sentinels: Counter[tuple[int, int]] = Counter()
        for inputs, beside in chunks:
            batch = self.featuriser.read(inputs)
            notes += [*batch.warnings, *_accepted(batch.faults, accept_shift)]
            sentinels += count_sentinels(self.featuriser, inputs, batch)
            counted = count(self.featuriser, batch)
            counts = counted if counts is None else counts + counted
            labels = self.known.read(beside) if self.known else []
            for column, each in zip(self.known.columns if self.known else (), labels, strict=True):
                notes += column.spelling_warnings(beside[column.name], each)
            yield self.from_features(batch.features, labels), beside.drop(columns=known)
        if counts is not None:
            profile = self.profile or Profile.implied_by(self.featuriser)
            shift = find_shift(
                self.featuriser, profile, counts, sentinels if self.profile else None
            )
            notes += [*_accepted(shift.unreadable, accept_shift), *shift.warnings]


def _accepted(unreadable: Sequence[str], accept_shift: bool) -> list[str]:
    if unreadable and not accept_shift:
        raise InputError(
            f"{' '.join(unreadable)} Without it the budget may not hold, so nothing was released. "
            "Give the same kind of values as for fitting, fit again, or pass --accept-shift."
        )
    return [f"{each} The budget may not hold." for each in unreadable]


def row_digests(inputs: Inputs, features: np.ndarray) -> np.ndarray:
    """Features ignore how a table was written, but a backbone's vary in their last bits."""
    return input_digests(inputs) if inputs.kind in ("images", "text") else array_digests(features)


def load(
    folder: str | PathLike[str], *, encoder: "nn.Module | None" = None, device: str = "auto"
) -> Model:
    """Open a saved model. One fitted with your own `encoder` needs that module again.

    `device` is for a pretrained backbone. Everything else runs on the CPU.
    """
    saved = read_model(Path(folder))
    states = saved.states()
    featuriser = restore_featuriser(states["features"], device)
    return Model(
        About(**saved.manifest["about"]),
        featuriser,
        Network.from_state(states["encoder"]) if "encoder" in states else None,
        _restore_release(states["release"], encoder, featuriser),
        RowSketch.from_state(states["sketch"]),
        Profile.from_state(states["profile"]) if "profile" in states else None,
        known=KnownLabels.from_state(states["known"]) if "known" in states else None,
        loaded_checksum=saved.checksum,
    )


def _restore_release(state: State, encoder: "nn.Module | None", featuriser: Featuriser) -> Release:
    if state.kind != "custom":
        return restore(state)
    from attrveil.nn.custom import CustomNetwork  # the user's own code needs torch

    return CustomNetwork.from_state(state, encoder, featuriser.row_shape)
