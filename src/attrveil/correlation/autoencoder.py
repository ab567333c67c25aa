"""The StableNet auto-encoder, whose nearly independent latent FR is measured on."""

from collections.abc import Callable
from dataclasses import astuple, dataclass

import numpy as np
import torch

from attrveil.core.errors import InputError
from attrveil.core.progress import progress
from attrveil.core.seeds import child_rng
from attrveil.correlation.architectures import Architecture, architecture_for, encoder_for
from attrveil.correlation.encoder_cache import entry_for, read_entry, write_entry
from attrveil.correlation.stablenet import (
    StableNet,
    dependence_floor,
    measure_dependence,
    standardise,
)
from attrveil.nn.network import run_module
from attrveil.nn.stack import adam, anneal, batches

_EPOCHS = 20
_MIN_STEPS = 100
_SAMPLE_VALUES = 1 << 24  # the sample starts the networks and measures the dependence
_SAMPLE_ROWS = (2_000, 25_000)


@dataclass(frozen=True)
class Dependence:
    """Root-mean-square correlation between random Fourier features of different dimensions."""

    before: float  # at the start: principal components, or an untrained convolutional encoder
    after: float  # in the latent that the heads read, with no sample weights
    floor: float  # for independent dimensions, on as many rows
    weight_spread: float  # the standard deviation of the last sample weights, whose mean is 1


@dataclass(frozen=True, eq=False)
class Latent:
    values: np.ndarray  # rows x dimensions, standardised
    dependence: Dependence
    encode: Callable[[np.ndarray], np.ndarray]  # further rows into the same dimensions


def disentangle(x: np.ndarray, *, seed: int, device: torch.device) -> Latent:
    """Encode rows of features, pixels or windows. The encoder is cached by content and seed."""
    _check(x)
    entry = entry_for(x, seed)
    arrays = read_entry(entry)
    if arrays is None:
        arrays = _fit(x, seed, device)
        write_entry(entry, arrays)
    dependence = Dependence(*arrays.pop("dependence").tolist())
    encoder = encoder_for(x.shape[1:], arrays.pop("dims").item(), seed)
    encoder.load_state_dict({name: torch.tensor(value) for name, value in arrays.items()})
    raw = run_module(encoder.to(device), x, device)
    whiten = _whitener(raw)
    return Latent(whiten(raw), dependence, lambda rows: whiten(run_module(encoder, rows, device)))


def _check(x: np.ndarray) -> None:
    if x.ndim not in (2, 3, 4) or not x.size:
        raise InputError(
            f"FR cannot use inputs of shape {x.shape}. Give rows x features, "
            "rows x channels x time, or rows x 3 x height x width."
        )
    low, high = x.min(0), x.max(0)
    if not (np.isfinite(low).all() and np.isfinite(high).all()):
        raise InputError("The inputs have missing or infinite values. Remove or fill them.")
    if (low == high).all():
        raise InputError(
            "Every row has the same inputs, so FR is undefined. Give inputs that vary."
        )


def _fit(x: np.ndarray, seed: int, device: torch.device) -> dict[str, np.ndarray]:
    """Train, and return the encoder's weights with what was measured on the way."""
    sample = _sample(x, seed)
    networks = architecture_for(sample, seed)
    before = run_module(networks.encoder.to(device), sample, device)
    weight_spread = _train(networks, x, seed, device)
    raw = run_module(networks.encoder, sample, device)
    after = torch.tensor(_whitener(raw)(raw))
    dependence = Dependence(
        measure_dependence(torch.tensor(before), seed),
        measure_dependence(after, seed),
        dependence_floor(after, seed),
        weight_spread,
    )
    weights = {name: value.cpu().numpy() for name, value in networks.encoder.state_dict().items()}
    return {**weights, "dims": np.array(networks.dims), "dependence": np.array(astuple(dependence))}


def _sample(x: np.ndarray, seed: int) -> np.ndarray:
    size = np.clip(_SAMPLE_VALUES // x[0].size, *_SAMPLE_ROWS)
    sample = x[child_rng(seed, "sample").permutation(len(x))[:size]]
    return x if (sample == sample[0]).all() else sample  # it missed the few rows that differ


def _train(networks: Architecture, x: np.ndarray, seed: int, device: torch.device) -> float:
    """Minimise the weighted reconstruction error and the dependence; return the weights' spread."""
    encoder, decoder = networks.encoder.train(), networks.decoder.to(device).train()
    schedule = networks.schedule
    optimiser = adam([*encoder.parameters(), *decoder.parameters()], schedule.learning_rate)
    stablenet = StableNet(networks.dims, seed, device)
    steps = int(np.clip(_EPOCHS * len(x) // schedule.batch_size, _MIN_STEPS, schedule.max_steps))
    order = batches(len(x), schedule.batch_size, steps, [seed], torch.device("cpu"))
    with progress("Training the auto-encoder", steps) as advance, torch.enable_grad():
        for step, rows in enumerate(order):
            batch = torch.from_numpy(x[rows[0].numpy()]).to(device).float()
            latent = encoder(batch)
            weights, dependence = stablenet.step(standardise(latent))
            error = (decoder(latent) - networks.target(batch)).square().mean(1)
            optimiser.zero_grad()
            ((weights * error).mean() + schedule.penalty * dependence).backward()
            anneal(optimiser, step, steps)
            optimiser.step()
            advance(1)
    return float(stablenet.weights.std())


def _whitener(latent: np.ndarray) -> Callable[[np.ndarray], np.ndarray]:
    """Remove the linear correlation that is left, by the map that moves each dimension least."""
    mean, spread = latent.mean(0, dtype=np.float64), latent.std(0, dtype=np.float64) + 1e-12
    values = (latent - mean) / spread
    variances, axes = np.linalg.eigh(values.T @ values / len(values))
    # The floor keeps a direction that holds only rounding error from being blown up.
    matrix = axes / np.sqrt(variances.clip(min=1e-4)) @ axes.T
    matrix /= (values @ matrix).std(0) + 1e-12
    return lambda rows: ((rows - mean) / spread @ matrix).astype(np.float32)
