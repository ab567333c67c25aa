"""The frozen code: inputs -> posterior -> nearest region -> symbol."""

from dataclasses import dataclass, fields

import numpy as np
import torch

from attrveil.core.stage import State
from attrveil.hiders.code.forest import Forest
from attrveil.hiders.code.posterior import Posterior, cell_log_chances
from attrveil.nn.network import Network

# Square roots tell unsure rows apart; logarithms rank the sure ones, which a budget may need split.
LOG_SCALE = 0.04
LOG_FLOOR = -30.0
_CHUNK = 8_192  # rows; with more, the network's hidden layer falls out of the processor's cache


def coordinates(log_chances: np.ndarray, emphasis: np.ndarray) -> np.ndarray:
    """Where each row lies in the space that the regions divide. `emphasis` lifts rare cells."""
    lifted = (torch.from_numpy(log_chances + emphasis).T).log_softmax(0).clamp(min=LOG_FLOOR).T
    return ((lifted / 2).exp() + LOG_SCALE * lifted).numpy()


def nearest(points: np.ndarray, centres: np.ndarray) -> np.ndarray:
    half_norms = np.square(centres).sum(1) / 2
    chunks = np.array_split(points, 1 + len(points) // 256)
    return np.concatenate([(chunk @ centres.T - half_norms).argmax(1) for chunk in chunks])


@dataclass(frozen=True, eq=False)
class Codebook:
    posterior: Posterior
    emphasis: np.ndarray  # (cells,)
    centres: np.ndarray  # (regions, cells)
    symbols: np.ndarray  # (regions,)
    meanings: tuple[str, ...]  # the kept class that each symbol stands for

    def apply(self, x: np.ndarray) -> np.ndarray:
        """One column of symbol numbers."""
        chunks = np.array_split(x, 1 + len(x) // _CHUNK)
        return np.concatenate([self._symbols_of(chunk) for chunk in chunks])

    def _symbols_of(self, x: np.ndarray) -> np.ndarray:
        log_chances = cell_log_chances(self.posterior.logits(x), len(self.meanings))
        return self.symbols[nearest(coordinates(log_chances, self.emphasis), self.centres), None]

    def state(self) -> State:
        tensors = {"emphasis": self.emphasis, "centres": self.centres, "symbols": self.symbols}
        networks = {}
        for name in ("linear", "network"):
            if network := getattr(self.posterior, name):
                state = network.state()
                networks[name] = state.config
                tensors |= {f"{name}.{key}": value for key, value in state.tensors.items()}
        if forest := self.posterior.forest:
            tensors |= {
                f"forest.{each.name}": getattr(forest, each.name) for each in fields(forest)
            }
        return State("code", {"meanings": list(self.meanings), "networks": networks}, tensors)

    @classmethod
    def from_state(cls, state: State) -> "Codebook":
        def part(name: str) -> dict[str, np.ndarray]:
            keys = [key for key in state.tensors if key.startswith(f"{name}.")]
            return {key.removeprefix(f"{name}."): state.tensors[key] for key in keys}

        networks = {
            name: Network.from_state(State("network", config, part(name)))
            for name, config in state.config["networks"].items()
        }
        forest = Forest(**part("forest")) if part("forest") else None
        return cls(
            Posterior(networks["linear"], networks.get("network"), forest),
            state.tensors["emphasis"],
            state.tensors["centres"],
            state.tensors["symbols"],
            tuple(state.config["meanings"]),
        )
