import numpy as np
import pytest
import torch

from attrveil.nn.network import conv_encoder, freeze, run_module
from attrveil.stages.release import restore


@pytest.mark.parametrize("shape", [(3, 21), (1, 8), (3, 18, 18), (3, 9, 14)])
def test_a_frozen_network_equals_its_module(shape):
    x = np.random.default_rng(0).integers(256, size=(30, *shape), dtype=np.uint8)
    module = conv_encoder(shape, 5, seed=0).append(torch.nn.Tanh())
    for _ in range(20):  # gives batch normalisation its moments
        module(torch.tensor(x).float())
    network, expected = restore(freeze(module).state()), run_module(module, x)
    assert expected.std(0).min() > 0.01
    assert network.outputs == ("z0", "z1", "z2", "z3", "z4")
    assert network.apply(x).dtype == np.float32
    np.testing.assert_allclose(network.apply(x), expected, atol=1e-5)
    assert network.apply(x[:0]).shape == (0, 5)
