"""A trained network as a stage: applied in batches, and saved as a list of known layers."""

from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from attrveil.core.stage import State

_VALUES_PER_BATCH = 1 << 21


class Rescale(nn.Module):
    """x * scale + shift."""

    def __init__(self, scale: float, shift: float) -> None:
        super().__init__()
        self.scale, self.shift = scale, shift

    def forward(self, x: Tensor) -> Tensor:
        return x * self.scale + self.shift


_CONVOLUTION = ("in_channels", "out_channels", "kernel_size", "stride", "padding")
# The only layers that a saved model may name, each with the arguments that rebuild it.
_LAYERS: dict[type[nn.Module], tuple[str, ...]] = {
    nn.Linear: ("in_features", "out_features"),
    nn.Conv1d: _CONVOLUTION,
    nn.Conv2d: _CONVOLUTION,
    nn.BatchNorm1d: ("num_features",),
    nn.BatchNorm2d: ("num_features",),
    nn.AdaptiveAvgPool1d: ("output_size",),
    nn.Flatten: (),
    nn.ReLU: (),
    nn.Tanh: (),
    Rescale: ("scale", "shift"),
}


@torch.no_grad()
def run_module(module: nn.Module, x: np.ndarray, device: torch.device | None = None) -> np.ndarray:
    """Apply a module, which is on `device`, to rows of any numeric type, a batch at a time."""
    module.eval()
    size = max(1, _VALUES_PER_BATCH // int(np.prod(x.shape[1:])))
    outputs = [
        module(torch.tensor(x[start : start + size], device=device).float()).cpu().numpy()
        for start in range(0, max(len(x), 1), size)
    ]
    return np.concatenate(outputs)


class Network:
    """A sequence of known layers, on the CPU."""

    def __init__(self, module: nn.Sequential) -> None:
        self.module = module.cpu().eval().requires_grad_(False)

    def apply(self, x: np.ndarray) -> np.ndarray:
        return run_module(self.module, x)

    def state(self) -> State:
        layers = [_describe(layer) for layer in self.module]
        return State("network", {"layers": layers}, _tensors(self.module))

    @classmethod
    def from_state(cls, state: State) -> "Network":
        by_name = {layer.__name__: layer for layer in _LAYERS}
        with torch.device("meta"):
            layers = [by_name[each["type"]](**each["arguments"]) for each in state.config["layers"]]
        module = nn.Sequential(*layers)
        module.load_state_dict({k: torch.tensor(v) for k, v in state.tensors.items()}, assign=True)
        return cls(module)


class CustomNetwork(Network):
    """The user's own encoder. Its weights are saved; its code must be supplied again to load."""

    def state(self) -> State:
        return State("custom", {"class": type(self.module[0]).__name__}, _tensors(self.module))


def _describe(layer: nn.Module) -> dict[str, Any]:
    arguments = {name: getattr(layer, name) for name in _LAYERS[type(layer)]}
    return {"type": type(layer).__name__, "arguments": arguments}


def _tensors(module: nn.Module) -> dict[str, np.ndarray]:
    return {name: value.contiguous().numpy() for name, value in module.state_dict().items()}
