import tracemalloc

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays

from attrveil.core.dataset import Inputs
from attrveil.core.errors import InputError
from attrveil.inputs.features import Standardiser

NOISE = np.random.default_rng(0).normal(size=(1000, 4))


def standardised(x, kind="vectors"):
    state = Standardiser.fit(Inputs(kind, x)).state()
    return Standardiser.from_state(state).apply(Inputs(kind, x))


def test_every_scale_gives_the_same_scores():
    z = standardised(NOISE * [1e-200, 1e200, 1e-3, 0] + [0, 0, 1e6, 7])
    expected = (NOISE - NOISE.mean(axis=0)) / NOISE.std(axis=0) * [1, 1, 1, 0]
    assert z.dtype == np.float32
    np.testing.assert_allclose(z, expected, atol=1e-5)


@pytest.mark.parametrize("n_wild", [1, 100])
def test_wild_values_do_not_flatten_the_rest(n_wild):
    x = NOISE[:, :1].copy()
    x[:n_wild] = 1e15
    rest = standardised(x)[n_wild:, 0].astype(float)
    assert np.corrcoef(rest, x[n_wild:, 0])[0, 1] > 0.9999


@given(arrays(np.float64, (6, 2), elements=st.floats(allow_nan=False, allow_infinity=False)))
def test_output_is_finite_and_keeps_order(x):
    z = standardised(x)
    assert np.isfinite(z).all()
    assert (np.diff(np.take_along_axis(z, np.argsort(x, axis=0), axis=0), axis=0) >= 0).all()


def test_windows_are_scaled_by_channel_and_transposed():
    x = NOISE.reshape(100, 20, 2) * [1, 50] + [3, -3]
    expected = (x - x.mean(axis=(0, 1))) / x.std(axis=(0, 1))
    np.testing.assert_allclose(standardised(x, "windows"), expected.transpose(0, 2, 1), atol=1e-5)


def test_no_float64_copy_is_made():
    x = np.tile(NOISE.astype(np.float32), (30, 100))
    tracemalloc.start()
    standardised(x)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 1.7 * x.nbytes


def test_a_wrong_width_is_named():
    with pytest.raises(InputError, match="takes 4 features a row, but this array has 3"):
        Standardiser.fit(Inputs("vectors", NOISE)).apply(Inputs("vectors", NOISE[:, :3]))
