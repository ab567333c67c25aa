from contextlib import contextmanager

import numpy as np
import pytest
import torch

from attrveil.core.errors import InputError
from attrveil.core.runtime import listening
from attrveil.correlation.autoencoder import (
    StableNet,
    dependence_floor,
    disentangle,
    entry_for,
    measure_dependence,
    standardise,
)

CPU = torch.device("cpu")


def standardised(x):
    return ((x - x.mean(0)) / (x.std(0) + 1e-9)).astype(np.float32)


def explained(latent, values):
    """The share of the variance of `values` that a linear map of the latent recovers."""
    residual = np.linalg.lstsq(latent, values - values.mean(0))[1]
    return 1 - residual.sum() / (len(values) * values.var(0).sum())


def run(x, seed=0):
    """The latent, and whether anything was trained for it."""
    announced = []

    @contextmanager
    def listener(label, total):
        announced.append(label)
        yield lambda steps: None

    with listening(listener):
        return disentangle(x, seed=seed, device=CPU), bool(announced)


def test_the_measure_sees_dependence_that_correlation_misses():
    z = torch.randn(4000, 2, generator=torch.Generator().manual_seed(0))
    curved = torch.stack([z[:, 0], z[:, 0] ** 2], 1)
    assert abs(torch.corrcoef(curved.T)[0, 1]) < 0.1
    assert measure_dependence(curved, 0) > 10 * dependence_floor(curved, 0)
    assert measure_dependence(z, 0) < 3 * dependence_floor(z, 0)


def test_the_sample_weights_reduce_dependence_and_are_remembered():
    z = torch.randn(8, 256, 2, generator=torch.Generator().manual_seed(0))
    z[..., 1] += 0.5 * z[..., 0]
    stablenet = StableNet(2, 0, CPU)
    last = [stablenet.step(standardise(batch))[0] for batch in z][-1]
    assert last.min() > 0
    assert float(last.mean()) == pytest.approx(1, abs=1e-5)
    assert len(stablenet.latents) == len(stablenet.weights) > 256
    plain = torch.cov(stablenet.latents.T)[0, 1]
    assert torch.cov(stablenet.latents.T, aweights=stablenet.weights)[0, 1] < 0.7 * plain


def test_it_is_more_independent_than_principal_components_and_keeps_the_information():
    rng = np.random.default_rng(0)
    sources = rng.laplace(size=(6000, 4))
    state = torch.get_rng_state()
    latent, _ = run(standardised(sources @ rng.normal(size=(4, 12))))
    assert torch.equal(state, torch.get_rng_state())
    assert latent.values.mean(0) == pytest.approx(0, abs=1e-4)
    assert np.cov(latent.values.T) == pytest.approx(np.eye(4), abs=1e-3)
    assert latent.dependence.after < 0.9 * latent.dependence.before
    assert latent.dependence.weight_spread > 0.1
    assert explained(latent.values, sources) > 0.8


def test_the_cache_goes_by_content_and_seed_and_mends_itself():
    x = standardised(np.random.default_rng(1).normal(size=(60, 3)))
    first, trained = run(x)
    again, trained_again = run(np.asfortranarray(x))
    assert trained and not trained_again
    assert again.values == pytest.approx(first.values, abs=1e-5)
    assert again.dependence == first.dependence
    assert len({entry_for(x, 0), entry_for(x, 1), entry_for(x[::-1], 0)}) == 3
    good = entry_for(x, 0).read_bytes()
    for damaged in (good[:100], good[:-200] + bytes([good[-200] ^ 1]) + good[-199:]):
        entry_for(x, 0).write_bytes(damaged)
        mended, trained = run(x)
        assert trained
        assert np.array_equal(mended.values, first.values)


@pytest.mark.parametrize(("rows", "columns", "dims"), [(200, 1, 1), (200, 3, 3), (3, 50, 2)])
def test_constant_and_duplicated_columns_add_no_dimension(rows, columns, dims):
    x = np.random.default_rng(2).normal(size=(rows, columns))
    x = standardised(np.column_stack([x, x, np.ones(rows)]))
    latent, _ = run(x)
    assert latent.values.shape == (rows, dims)
    assert latent.values.std(0) == pytest.approx(1, abs=1e-3)
    assert latent.encode(x[:2]) == pytest.approx(latent.values[:2], abs=1e-3)


def test_pixels_keep_what_varies_between_images():
    rng = np.random.default_rng(3)
    shades = rng.integers(0, 200, (80, 2))
    x = rng.integers(0, 50, (80, 3, 13, 10)).astype(np.uint8)
    x[:, 0, :6] += shades[:, :1, None].astype(np.uint8)
    x[:, 2, 6:] += shades[:, 1:, None].astype(np.uint8)
    latent, _ = run(x)
    assert explained(latent.values, shades) > 0.8
    assert latent.dependence.after < latent.dependence.before


def test_windows_keep_the_frequency_whatever_the_phase():
    rng = np.random.default_rng(4)
    fast = rng.random(100) < 0.5
    angle = np.where(fast, 1.2, 0.4)[:, None, None] * np.arange(32) + 7 * rng.random((100, 2, 1))
    latent, _ = run((np.sin(angle) + 0.1 * rng.normal(size=angle.shape)).astype(np.float32))
    assert explained(latent.values, fast[:, None].astype(float)) > 0.8


@pytest.mark.parametrize(
    ("x", "message"),
    [(np.ones((9, 3)), "same"), (np.ones(9), "shape"), ([[0, 1], [np.inf, 2]], "infinite")],
)
def test_unusable_inputs_are_refused(x, message):
    with pytest.raises(InputError, match=message):
        run(np.array(x, dtype=np.float32))
