"""The featuriser for each kind of input, fitted or restored. Only a backbone needs torch."""

from concurrent.futures import Executor
from typing import TYPE_CHECKING

import numpy as np

from attrveil.core.dataset import Inputs
from attrveil.core.errors import InputError
from attrveil.core.records import State
from attrveil.inputs.backbone import (
    DEFAULT_BACKBONES,
    BackboneOptions,
    check_input_size,
    choose_backbone,
)
from attrveil.inputs.features import DEFAULT_SIZE, Featuriser, Pixels, Standardiser
from attrveil.inputs.table import TableEncoder

if TYPE_CHECKING:
    import torch


def _pixels(options: BackboneOptions) -> Pixels:
    if options.pooling is not None:
        raise InputError("--pooling is for a pretrained backbone. Leave it or --backbone none out.")
    size = DEFAULT_SIZE if options.input_size is None else options.input_size
    check_input_size("images", size)
    return Pixels(size)


def featurise(
    inputs: Inputs,
    train_rows: np.ndarray,
    options: BackboneOptions,
    device: "torch.device",
    executor: Executor | None = None,
    groups: np.ndarray | None = None,
    for_attack: bool = False,
) -> tuple[Featuriser, np.ndarray]:
    """Fit on `train_rows` alone, and return the featuriser with its array for all the rows.

    An `executor` shares out the embedding. Its workers must see the images at the same paths.
    `groups` says whose each row is, so that the featuriser keeps no value of a few people's.
    Features `for_attack` go into no model, so they include what can be read of ids and free text.
    """
    if inputs.kind in DEFAULT_BACKBONES and options.backbone != "none":
        from attrveil.inputs.embedding import FrozenBackbone

        backbone = choose_backbone(inputs.kind, options)
        return FrozenBackbone.fit_apply(backbone, inputs, train_rows, device, executor)
    people = None if groups is None else groups[train_rows]
    featuriser: Featuriser
    if inputs.kind == "text":
        raise InputError("Text needs a pretrained backbone. Leave out --backbone none.")
    if inputs.kind == "images":
        featuriser = _pixels(options)
    elif options not in (BackboneOptions(), BackboneOptions("none")):  # which these get anyway
        raise InputError(
            "--backbone, --input-size and --pooling are for images and text. "
            "Leave them out, or name the inputs with --images or --text."
        )
    elif inputs.kind == "table":
        featuriser = TableEncoder.fit(inputs.take(train_rows), people, for_attack)
    else:
        featuriser = Standardiser.fit(inputs.take(train_rows), people)
    return featuriser, featuriser.apply(inputs)


def restore_featuriser(state: State, device: str = "cpu") -> Featuriser:
    """The inverse of `Featuriser.state`. A backbone runs on `device`."""
    match state.kind:
        case "table":
            return TableEncoder.from_state(state)
        case "standardiser":
            return Standardiser.from_state(state)
        case "pixels":
            return Pixels.from_state(state)
        case "backbone":
            from attrveil.inputs.embedding import FrozenBackbone

            return FrozenBackbone.from_state(state, device)
    raise InputError(
        f"This model's inputs are of the unknown kind '{state.kind}'. Upgrade attrveil."
    )
