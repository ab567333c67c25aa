"""The frozen embedding: a summary of each row, then either a grid or a codebook."""

from dataclasses import dataclass, fields

import numpy as np
import torch
from torch import Tensor, nn

from attrveil.core.stage import State
from attrveil.nn.network import run_module

_BATCH = 512  # rows; each is compared with every grid line


@dataclass(eq=False)
class Frozen(nn.Module):
    """A module whose dataclass fields are its tensors."""

    def __post_init__(self) -> None:
        tensors = {field.name: getattr(self, field.name) for field in fields(self)}
        vars(self).clear()
        nn.Module.__init__(self)
        for name, tensor in tensors.items():
            # In float64, so that a row's output does not depend on the batch that it came in.
            self.register_buffer(name, tensor.detach().cpu().double().contiguous())


def chances_of(logits: Tensor, siblings: Tensor) -> Tensor:
    """A softmax within each attribute. `siblings` marks the pairs of classes that share one."""
    odds = logits.clamp(-40, 40).exp()
    return odds / (odds @ siblings)


@dataclass(eq=False)
class Summary(Frozen):
    """Rows to their white coordinates, and to the chance of each hidden class."""

    centre: Tensor
    basis: Tensor
    first: Tensor
    first_bias: Tensor
    second: Tensor
    second_bias: Tensor
    siblings: Tensor
    hidden: Tensor  # picks the hidden classes out of all the classes
    projection: Tensor  # from [components, all chances] to the coordinates
    offset: Tensor

    def forward(self, x: Tensor) -> tuple[Tensor, Tensor]:
        components = (x - self.centre) @ self.basis
        logits = (components @ self.first + self.first_bias).relu() @ self.second + self.second_bias
        chances = chances_of(logits, self.siblings)
        coordinates = torch.cat([components, chances], 1) @ self.projection + self.offset
        return coordinates, chances @ self.hidden


def transported(
    coordinates: Tensor, chances: Tensor, first: Tensor, bias: Tensor, gain: Tensor, second: Tensor
) -> Tensor:
    """Each hidden class has its own bias and gain on the units, and so its own displacement."""
    units = (coordinates @ first + chances @ bias).relu() * (chances @ gain)
    return coordinates + units @ second


@dataclass(eq=False)
class Grid(Frozen):
    """Moves the coordinates, and counts the grid lines that each has passed."""

    first: Tensor
    bias: Tensor
    gain: Tensor
    second: Tensor
    lines: Tensor  # hidden classes x coordinates x grid lines
    output: Tensor  # from levels to outputs
    output_bias: Tensor

    def forward(self, coordinates: Tensor, chances: Tensor) -> Tensor:
        moved = transported(coordinates, chances, self.first, self.bias, self.gain, self.second)
        lines = (chances @ self.lines.flatten(1)).unflatten(1, self.lines.shape[1:])
        levels = (moved[:, :, None] > lines).double().sum(2)
        return levels @ self.output + self.output_bias


@dataclass(eq=False)
class Codebook(Frozen):
    """Gives each row the vector of the cell that scores highest for it."""

    affinity: Tensor  # coordinates x cells
    prices: Tensor  # hidden classes x cells
    vectors: Tensor  # cells x outputs

    def forward(self, coordinates: Tensor, chances: Tensor) -> Tensor:
        return self.vectors[(coordinates @ self.affinity - chances @ self.prices).argmax(1)]


_HEADS = {"grid": Grid, "codebook": Codebook}


class _Encoder(nn.Module):
    def __init__(self, summary: Summary, head: Grid | Codebook) -> None:
        super().__init__()
        self.summary, self.head = summary, head

    def forward(self, x: Tensor) -> Tensor:
        return self.head(*self.summary(x.double())).float()


class Embedding:
    """The stage that the embedding hider fits."""

    def __init__(self, summary: Summary, head: Grid | Codebook) -> None:
        self.module = _Encoder(summary, head).eval()

    @property
    def form(self) -> str:
        return type(self.module.head).__name__.lower()

    def apply(self, x: np.ndarray) -> np.ndarray:
        starts = range(0, max(len(x), 1), _BATCH)
        return np.concatenate([run_module(self.module, x[i : i + _BATCH]) for i in starts])

    def state(self) -> State:
        tensors = {name: value.numpy() for name, value in self.module.state_dict().items()}
        return State("embedding", {"form": self.form}, tensors)

    @classmethod
    def from_state(cls, state: State) -> "Embedding":
        parts: dict[str, dict[str, Tensor]] = {"summary": {}, "head": {}}
        for key, value in state.tensors.items():
            part, name = key.split(".")
            parts[part][name] = torch.tensor(value)
        return cls(Summary(**parts["summary"]), _HEADS[state.config["form"]](**parts["head"]))
