"""Convolutional encoders for pixels (3 x height x width) and windows (channels x time)."""

import math
from collections.abc import Callable

import torch
from torch import nn

from attrveil.nn.network import Rescale
from attrveil.nn.stack import seeded

_IMAGE_WIDTHS = (16, 32, 64, 64)
_WINDOW_WIDTHS = (32, 64, 96)


def initialised(build: Callable[[], nn.Sequential], seed: int) -> nn.Sequential:
    """Build a network whose first weights come from `seed`, not from the global generator."""
    with torch.device("meta"):
        network = build()
    network.to_empty(device="cpu")
    generator = seeded(seed, "weights")
    for layer in network.modules():
        if isinstance(layer, nn.BatchNorm1d | nn.BatchNorm2d):
            layer.reset_parameters()
        elif isinstance(weight := getattr(layer, "weight", None), nn.Parameter):
            bound = 1 / math.sqrt(weight[0].numel())
            for parameter in layer.parameters():
                nn.init.uniform_(parameter, -bound, bound, generator=generator)
    return network


def conv_encoder(shape: tuple[int, ...], dim: int, seed: int) -> nn.Sequential:
    """An encoder from rows of this shape to `dim` values. Pixels come in as 0 to 255."""
    layers = _image_layers if len(shape) == 3 else _window_layers
    return initialised(lambda: nn.Sequential(*layers(shape, dim)), seed)


def _image_layers(shape: tuple[int, ...], dim: int) -> list[nn.Module]:
    channels, height, width = shape
    layers: list[nn.Module] = [Rescale(1 / 64, -2.0)]
    for out in _IMAGE_WIDTHS:
        layers += [nn.Conv2d(channels, out, 3, 2, 1), nn.BatchNorm2d(out), nn.ReLU()]
        channels, height, width = out, (height + 1) // 2, (width + 1) // 2
    # Flattened, not pooled: in aligned faces, where a pattern is matters.
    return [*layers, nn.Flatten(), nn.Linear(channels * height * width, dim)]


def _window_layers(shape: tuple[int, ...], dim: int) -> list[nn.Module]:
    channels = shape[0]
    layers: list[nn.Module] = []
    for out in _WINDOW_WIDTHS:
        layers += [nn.Conv1d(channels, out, 7, 2, 3), nn.BatchNorm1d(out), nn.ReLU()]
        channels = out
    # Pooled, because a window starts at an arbitrary moment.
    return [*layers, nn.AdaptiveAvgPool1d(1), nn.Flatten(), nn.Linear(channels, dim)]
