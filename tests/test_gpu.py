import numpy as np
import pytest
import torch
from synthetic import labelled_vectors, task

import attrveil

pytestmark = pytest.mark.skipif(not torch.cuda.is_available(), reason="there is no GPU")


def test_the_stack_learns_the_same_on_both_devices():
    data = task(n=1500)
    cpu, gpu = (
        attrveil.AdversarialHider(device=device).train(data, [0.1, 0.3], [0, 1])[1].release
        for device in ("cpu", "cuda")
    )
    np.testing.assert_allclose(cpu.apply(data.x), gpu.apply(data.x), atol=0.02)


@pytest.mark.parametrize("method", ["code", "embedding", "adversarial", "linear"])
def test_a_model_fitted_on_the_gpu_is_audited_there_and_runs_on_the_cpu(method, tmp_path):
    x, labels = labelled_vectors(4000)
    labels["person"] = np.arange(4000) // 2
    result = attrveil.fit(
        labels, features=x, keep="y", hide="p", group="person", method=method, device="cuda"
    )
    assert result.run.device == "cuda"
    assert not any("crashed" in each for each in result.warnings)
    assert result.overall.hidden[0].baseline_accuracy.value > 0.9
    result.model.save(tmp_path / "m")
    on_cpu = attrveil.load(tmp_path / "m", device="cpu")
    np.testing.assert_array_equal(on_cpu.transform(x), result.transform(x))
