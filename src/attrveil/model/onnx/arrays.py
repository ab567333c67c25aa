"""Vectors, windows, pixels and a backbone's vectors as the one input of a graph."""

import math
from dataclasses import dataclass
from pathlib import PureWindowsPath
from typing import TYPE_CHECKING

import numpy as np

from attrveil.core.dataset import Inputs
from attrveil.features.pixels import Pixels
from attrveil.features.scaling import Standardiser
from attrveil.model.onnx.graph import ROWS, Port
from attrveil.model.onnx.inputs import (
    UNVALIDATED,
    InputForm,
    Probes,
    deviations,
    probe_rows,
    standardised,
)
from attrveil.stages.release import Graph

if TYPE_CHECKING:
    from attrveil.features.backbone import Backbone
    from attrveil.features.frozen import FrozenBackbone


@dataclass(frozen=True)
class ScaledForm(InputForm):
    scaling: Standardiser
    port: Port

    @classmethod
    def of_array(cls, scaling: Standardiser) -> "ScaledForm":
        name, axes = ("features", "") if len(scaling.shape) == 1 else ("windows", ", steps first")
        meaning = f"as given to fit, unscaled{axes}"
        return cls(scaling, Port(name, "float64", (ROWS, *scaling.shape), meaning))

    @classmethod
    def of_backbone(cls, frozen: "FrozenBackbone") -> "ScaledForm":
        meaning = _backbone_output(frozen.backbone)
        return cls(frozen.standardiser, Port("embedding", "float32", (ROWS, frozen.width), meaning))

    @property
    def ports(self) -> list[Port]:
        return [self.port]

    @property
    def differences(self) -> list[str]:
        return [UNVALIDATED.format(", and its output for a row with a NaN means nothing")]

    def add_features(self, graph: Graph) -> str:
        scaling = self.scaling
        x = standardised(
            graph, graph.cast(self.port.name, np.float64), scaling.centre, scaling.scale
        )
        return graph.op("Transpose", x, perm=[0, 2, 1]) if len(scaling.shape) == 2 else x

    def probes(self, rng: np.random.Generator, wild: bool) -> Probes:
        scaling, width = self.scaling, math.prod(self.scaling.shape)
        z = deviations(probe_rows(width), width, wild, rng).reshape(-1, *scaling.shape)
        x = (scaling.centre + scaling.scale * z).astype(self.port.dtype)
        features = scaling.apply(Inputs("vectors" if x.ndim == 2 else "windows", x))
        return Probes({self.port.name: x}, features)


@dataclass(frozen=True)
class PixelForm(InputForm):
    pixels: Pixels

    @property
    def ports(self) -> list[Port]:
        meaning = f"RGB from 0 to 255, channels first, of {_square(self.pixels.size)}"
        return [Port("pixels", "uint8", (ROWS, *self.pixels.row_shape), meaning)]

    @property
    def differences(self) -> list[str]:
        return []

    def add_features(self, graph: Graph) -> str:
        return graph.cast("pixels", np.float32)

    def probes(self, rng: np.random.Generator, wild: bool) -> Probes:
        """Patches of colour with some grain. Pure noise all looks alike to an encoder."""
        size, row = self.pixels.size, self.pixels.row_shape
        shape = (probe_rows(math.prod(row)), *row)
        patch = np.arange(size) * 4 // size
        colours = rng.integers(224, size=(*shape[:2], 4, 4), dtype=np.uint8)
        pixels = colours[:, :, patch][..., patch] + rng.integers(33, size=shape, dtype=np.uint8)
        return Probes({"pixels": pixels}, pixels)


def _square(size: int) -> str:
    return f"the upright RGB picture's largest central square, resized (bicubic) to {size} x {size}"


def _backbone_output(backbone: "Backbone") -> str:
    name, size = backbone.name, backbone.input_size
    if backbone.revision.startswith("sha256:"):
        # The rest of the path is private. A Windows path splits at either kind of slash.
        name = f"in the local folder '{PureWindowsPath(name).name}'"
    if backbone.inputs == "text":
        length = size or (
            "max_seq_length (in sentence_bert_config.json; if absent, the model's own limit)"
        )
        prepared = (
            "the text, stripped of outer spaces (one space if that leaves nothing), with no "
            f"prompt, through its own tokenizer, truncated to {length} tokens"
        )
        mean = "the mean of all tokens but padding"
    else:
        prepared = (
            f"{_square(size)}, then rescaled and normalised by its own image processor with "
            "resizing and cropping off"
            if size
            else "the upright RGB picture, through its own image processor"
        ) + " (Pillow backend; interpolate_pos_encoding on, where the model has it)"
        mean = "the mean over patches or map positions, without class or register tokens"
    return (
        f"the output of the backbone {name} at revision {backbone.revision}, which is not in this "
        f"file. Give the backbone {prepared}. From its last_hidden_state take "
        f"{mean if backbone.pooling == 'mean' else 'the class token, which is the first'}, with "
        "no projection or normalisation"
    )
