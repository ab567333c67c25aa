"""The auto-encoder's networks, and what they reconstruct, for vectors, pixels and windows."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
import torch
from sklearn.utils.extmath import randomized_svd
from torch import Tensor, nn
from torch.nn import functional

from attrveil.core.seeds import child_seed
from attrveil.nn.conv import conv_encoder, initialised

_HIDDEN = 128
_MAX_DIMS = 64
_ROWS_PER_DIM = 10
_MAX_SPECTRUM_BINS = 64


@dataclass(frozen=True)
class Schedule:
    batch_size: int
    max_steps: int
    learning_rate: float
    penalty: float  # the weight of the dependence, beside a reconstruction error of about 1


# An encoder that starts untrained gets a weak penalty: under a strong one it learns dimensions
# that are independent and say little.
_VECTORS = Schedule(batch_size=256, max_steps=600, learning_rate=1e-3, penalty=10.0)
_PIXELS = Schedule(batch_size=64, max_steps=800, learning_rate=3e-3, penalty=0.1)
_WINDOWS = Schedule(batch_size=128, max_steps=600, learning_rate=3e-3, penalty=0.01)


@dataclass(frozen=True, eq=False)
class Architecture:
    """An untrained auto-encoder, with the schedule that suits it."""

    encoder: nn.Module
    decoder: nn.Module
    target: Callable[[Tensor], Tensor]  # what the decoder must give back, as rows x values
    dims: int
    schedule: Schedule


class Residual(nn.Module):
    """A linear map plus a one-layer correction, which starts at zero."""

    def __init__(self, inputs: int, outputs: int, seed: int) -> None:
        super().__init__()
        self.weight = nn.Parameter(torch.zeros(inputs, outputs))
        self.correction = _mlp(inputs, outputs, seed)
        for parameter in self.correction[-1].parameters():
            nn.init.zeros_(parameter)

    def forward(self, x: Tensor) -> Tensor:
        return x @ self.weight + self.correction(x)


def encoder_for(shape: tuple[int, ...], dims: int, seed: int) -> nn.Module:
    return Residual(shape[0], dims, seed) if len(shape) == 1 else conv_encoder(shape, dims, seed)


def architecture_for(sample: np.ndarray, seed: int) -> Architecture:
    """Build for rows like these: rows x features, rows x channels x time, or pixels."""
    dims = int(np.clip(len(sample) // _ROWS_PER_DIM, 2, _MAX_DIMS))
    build = {2: _for_vectors, 3: _for_windows, 4: _for_pixels}[sample.ndim]
    return build(sample, dims, seed)


def _for_vectors(sample: np.ndarray, dims: int, seed: int) -> Architecture:
    """Start from the principal components: seeds then agree, and the steps go on independence."""
    mean = sample.mean(0, dtype=np.float64).astype(np.float32)
    _, singular, axes = randomized_svd(
        sample - mean, min(dims, sample.shape[1]), random_state=child_seed(seed, "components")
    )
    real = singular > 1e-3 * singular[0]  # constant and duplicated columns add no dimension
    spread = torch.tensor(singular[real] / np.sqrt(len(sample)), dtype=torch.float32)
    components, centre = torch.tensor(axes[real], dtype=torch.float32), torch.tensor(mean)
    encoder = Residual(sample.shape[1], len(spread), seed)
    decoder = Residual(len(spread), sample.shape[1], child_seed(seed, "decoder"))
    encoder.weight.data = (components.T / spread).contiguous()
    decoder.weight.data = (components * spread[:, None]).contiguous()
    encoder.state_dict()["correction.2.bias"].copy_(-centre @ encoder.weight.data)
    return Architecture(encoder, decoder, lambda x: x - centre.to(x.device), len(spread), _VECTORS)


def _for_windows(sample: np.ndarray, dims: int, seed: int) -> Architecture:
    """The encoder pools over time and so drops the phase: it reconstructs the spectrum."""
    dims = min(dims, _MAX_DIMS // 2)
    spectra = _spectrum(torch.tensor(sample, dtype=torch.float32))
    mean, spread = spectra.mean(0), spectra.std(0).clamp(min=1e-3)

    def target(x: Tensor) -> Tensor:
        return (_spectrum(x) - mean.to(x.device)) / spread.to(x.device)

    decoder = _mlp(dims, len(mean), child_seed(seed, "decoder"))
    encoder = conv_encoder(sample.shape[1:], dims, seed)
    return Architecture(encoder, decoder, target, dims, _WINDOWS)


def _spectrum(windows: Tensor) -> Tensor:
    """Each channel's mean and log amplitudes."""
    amplitude = torch.fft.rfft(windows, norm="ortho").abs()
    amplitude = functional.adaptive_avg_pool1d(
        amplitude, min(amplitude.shape[2], _MAX_SPECTRUM_BINS)
    )
    return torch.cat([windows.mean(2), torch.log(amplitude + 0.01).flatten(1)], dim=1)


def _for_pixels(sample: np.ndarray, dims: int, seed: int) -> Architecture:
    """Reconstruct at half size, since 64 values cannot hold finer detail anyway."""
    channels = sample.shape[1]
    height, width = (max(1, side // 8) for side in sample.shape[2:])

    def layers() -> nn.Sequential:
        return nn.Sequential(
            nn.Linear(dims, 32 * height * width),
            nn.Unflatten(1, (32, height, width)),
            nn.ReLU(),
            nn.ConvTranspose2d(32, 16, 4, 2, 1),
            nn.ReLU(),
            nn.ConvTranspose2d(16, channels, 4, 2, 1),
            nn.Flatten(),
        )

    def target(x: Tensor) -> Tensor:
        return functional.adaptive_avg_pool2d(x, (4 * height, 4 * width)).flatten(1) / 64 - 2

    decoder = initialised(layers, child_seed(seed, "decoder"))
    encoder = conv_encoder(sample.shape[1:], dims, seed)
    return Architecture(encoder, decoder, target, dims, _PIXELS)


def _mlp(inputs: int, outputs: int, seed: int) -> nn.Sequential:
    return initialised(
        lambda: nn.Sequential(nn.Linear(inputs, _HIDDEN), nn.ReLU(), nn.Linear(_HIDDEN, outputs)),
        seed,
    )
