"""Image files to vectors through a pretrained vision model."""

import inspect
from collections.abc import Sequence

import numpy as np
import torch

from attrveil.core.errors import InputError
from attrveil.core.images import read_rgb, read_square
from attrveil.features.backbone import Backbone
from attrveil.features.checkpoint import fetch, load_model, load_part


class ImageEncoder:
    def __init__(self, backbone: Backbone, device: torch.device) -> None:
        folder = fetch(backbone.name, backbone.revision)
        self._backbone, self._device = backbone, device
        # Naming the backend keeps the vectors the same whether or not torchvision is installed.
        self._processor = load_part("AutoImageProcessor", folder, backend="pil")
        model = load_model(folder, device)
        self._model = getattr(model, "vision_model", model)  # CLIP and its kin have two towers
        if getattr(self._model.config, "is_encoder_decoder", False):
            raise InputError(f"'{backbone.name}' is not a plain image encoder. Choose another.")
        resizable = "interpolate_pos_encoding" in inspect.signature(self._model.forward).parameters
        self._options = {"interpolate_pos_encoding": True} if resizable else {}
        self._patch = getattr(self._model.config, "patch_size", None)
        if isinstance(self._patch, int) and (backbone.input_size or self._patch) % self._patch:
            # The model would silently ignore the right and bottom edges.
            raise InputError(
                f"'{backbone.name}' cuts images into patches of {self._patch} pixels. "
                f"Choose an --input-size that is a multiple of {self._patch}."
            )

    def prepare(self, paths: Sequence[str]) -> tuple[torch.Tensor, np.ndarray]:
        """The model's input, and which items were truncated: never an image."""
        if size := self._backbone.input_size:
            batch = self._processor(
                [read_square(path, size) for path in paths],
                do_resize=False,
                do_center_crop=False,
                input_data_format="channels_first",
            )["pixel_values"]
        else:  # one at a time, so that a batch of large photographs is never in memory
            batch = [self._processor(read_rgb(path))["pixel_values"][0] for path in paths]
        if len({pixels.shape for pixels in batch}) > 1:
            raise InputError(
                f"'{self._backbone.name}' leaves images at different sizes. Pass --input-size."
            )
        return torch.from_numpy(np.stack(batch)).float(), np.zeros(len(paths), dtype=bool)

    def encode(self, pixels: torch.Tensor) -> torch.Tensor:
        output = self._model(pixel_values=pixels.to(self._device), **self._options)
        hidden = output.last_hidden_state
        if hidden.ndim == 4:  # a convolutional map: batch x channels x height x width
            hidden, leading = hidden.flatten(2).transpose(1, 2), 0
        else:
            leading = self._leading_tokens(hidden.shape[1], *pixels.shape[2:])
        if self._backbone.pooling == "mean":
            return hidden[:, leading:].mean(dim=1)
        if not leading:
            raise InputError(f"'{self._backbone.name}' has no class token. Use --pooling mean.")
        return hidden[:, 0]

    def _leading_tokens(self, tokens: int, height: int, width: int) -> int:
        """Class, distillation and register tokens come before the patches."""
        patch = self._patch
        if not isinstance(patch, int):
            return 0
        return max(0, tokens - (height // patch) * (width // patch))  # Swin merges its patches
