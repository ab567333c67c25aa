"""The frozen embedding: a summary of each row, then either a transport or a codebook."""

from dataclasses import dataclass, fields

import numpy as np
import torch
from torch import Tensor, nn

from attrveil.core.stage import State
from attrveil.nn.network import run_module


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


@dataclass(eq=False)
class Summary(Frozen):
    """Rows to their whitened coordinates, and to the chance of each hidden class."""

    centre: Tensor
    basis: Tensor
    reader_weight: Tensor
    reader_bias: Tensor
    hidden_weight: Tensor
    hidden_bias: Tensor
    kept_weight: Tensor
    projection: Tensor  # from [components, kept logits, chances] to the coordinates
    offset: Tensor

    def forward(self, x: Tensor) -> tuple[Tensor, Tensor]:
        components = (x - self.centre) @ self.basis
        units = (components @ self.reader_weight + self.reader_bias).relu()
        chances = (units @ self.hidden_weight + self.hidden_bias).softmax(1)
        described = torch.cat([components, units @ self.kept_weight, chances], 1)
        return described @ self.projection + self.offset, chances


def transported(
    coordinates: Tensor, chances: Tensor, first: Tensor, bias: Tensor, gain: Tensor, second: Tensor
) -> Tensor:
    """Each hidden class has its own bias and gain on the units, and so its own displacement."""
    units = torch.addmm(chances @ bias, coordinates, first).relu() * (chances @ gain)
    return torch.addmm(coordinates, units, second)


@dataclass(eq=False)
class Transport(Frozen):
    """Moves the leading coordinates, and fills any further outputs with zeros."""

    first: Tensor
    bias: Tensor
    gain: Tensor
    second: Tensor
    output_weight: Tensor
    output_bias: Tensor

    def forward(self, coordinates: Tensor, chances: Tensor) -> Tensor:
        leading = coordinates[:, : self.first.shape[0]]
        moved = transported(leading, chances, self.first, self.bias, self.gain, self.second)
        return moved @ self.output_weight + self.output_bias


@dataclass(eq=False)
class Codebook(Frozen):
    """Gives each row the vector of the cell that scores highest for it."""

    affinity: Tensor  # coordinates x cells
    prices: Tensor  # hidden classes x cells
    vectors: Tensor  # cells x outputs

    def forward(self, coordinates: Tensor, chances: Tensor) -> Tensor:
        return self.vectors[(coordinates @ self.affinity - chances @ self.prices).argmax(1)]


_HEADS = {"transport": Transport, "codebook": Codebook}


class _Encoder(nn.Module):
    def __init__(self, summary: Summary, head: Transport | Codebook) -> None:
        super().__init__()
        self.summary, self.head = summary, head

    def forward(self, x: Tensor) -> Tensor:
        return self.head(*self.summary(x.double())).float()


class Embedding:
    """The stage that the embedding hider fits."""

    def __init__(self, summary: Summary, head: Transport | Codebook) -> None:
        self.module = _Encoder(summary, head).eval()

    @property
    def form(self) -> str:
        return type(self.module.head).__name__.lower()

    def apply(self, x: np.ndarray) -> np.ndarray:
        return run_module(self.module, x)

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
