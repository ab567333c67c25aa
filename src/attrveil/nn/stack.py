"""Many small networks of one shape, trained at once with batched matrix products.

Each member draws its weights and its batches from its own seed, and Adam treats every weight on
its own, so a member learns the same whoever else is in the stack.
"""

import itertools
import math
from collections.abc import Iterable, Iterator, Sequence

import torch
from torch import Tensor, nn

from attrveil.core.seeds import child_seed


def seeded(seed: int, *purpose: object) -> torch.Generator:
    return torch.Generator().manual_seed(child_seed(seed, *purpose))


def linear_layer(weight: Tensor, bias: Tensor) -> nn.Linear:
    """The layer x @ weight + bias, made without touching the global generator."""
    layer = nn.Linear(weight.shape[0], weight.shape[1], device="meta")
    layer.weight = nn.Parameter(weight.detach().T.contiguous().cpu().float().clone())
    layer.bias = nn.Parameter(bias.detach().flatten().cpu().float().clone())
    return layer


class StackedMLP(nn.Module):
    """One ReLU network for each seed: (members, rows, sizes[0]) -> (members, rows, sizes[-1])."""

    def __init__(self, sizes: Sequence[int], seeds: Sequence[int], purpose: str = "mlp") -> None:
        super().__init__()
        generators = [seeded(seed, purpose) for seed in seeds]
        self.weights, self.biases = nn.ParameterList(), nn.ParameterList()
        for fan_in, fan_out in itertools.pairwise(sizes):
            draws = [torch.rand(fan_in + 1, fan_out, generator=each) for each in generators]
            values = (2 * torch.stack(draws) - 1) / math.sqrt(fan_in)
            self.weights.append(nn.Parameter(values[:, 1:].clone()))
            self.biases.append(nn.Parameter(values[:, :1].clone()))
        # Indexing a ParameterList costs as much as a small matrix product.
        self.layers = list(zip(self.weights, self.biases, strict=True))

    def forward(self, x: Tensor, frozen: bool = False) -> Tensor:
        """Rows of shape (rows, features) go to every member. `frozen` spares weight gradients."""
        if x.dim() == 2:
            x = x.expand(len(self.layers[0][0]), -1, -1)
        for depth, (weight, bias) in enumerate(self.layers):
            if frozen:
                weight, bias = weight.detach(), bias.detach()
            x = torch.baddbmm(bias, x.relu_() if depth else x, weight)
        return x

    def member(self, index: int) -> nn.Sequential:
        """A copy of one member, as an ordinary module on the CPU."""
        layers: list[nn.Module] = []
        for weight, bias in self.layers:
            layers += [linear_layer(weight[index], bias[index]), nn.ReLU()]
        return nn.Sequential(*layers[:-1])


def batches(
    n_rows: int, batch_size: int, steps: int, seeds: Sequence[int], device: torch.device
) -> Iterator[Tensor]:
    """`steps` batches of row numbers, each (members, rows), reshuffled every epoch."""
    batch_size = min(batch_size, n_rows)
    generators = {seed: seeded(seed, "batches") for seed in seeds}

    def epochs() -> Iterator[Tensor]:
        while True:
            orders = {s: torch.randperm(n_rows, generator=g) for s, g in generators.items()}
            order = torch.stack([orders[seed] for seed in seeds]).to(device)
            yield from order.split(batch_size, dim=1)[: n_rows // batch_size]

    return itertools.islice(epochs(), steps)


def adam(
    parameters: Iterable[Tensor], learning_rate: float, weight_decay: float = 0.0
) -> torch.optim.Optimizer:
    return torch.optim.AdamW(parameters, lr=learning_rate, weight_decay=weight_decay, fused=True)


def anneal(optimiser: torch.optim.Optimizer, step: int, steps: int) -> None:
    """Set this step's learning rate: a short warm-up, then a cosine down to zero."""
    warm_up = min(1.0, (step + 1) / (0.05 * steps + 1))
    factor = warm_up * (1 + math.cos(math.pi * step / steps)) / 2
    for group in optimiser.param_groups:
        group["lr"] = optimiser.defaults["lr"] * factor
