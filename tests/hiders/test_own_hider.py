"""A hider and its release, defined here and nowhere else."""

from dataclasses import dataclass

import numpy as np
import onnxruntime
import pytest
from synthetic import labelled_vectors

import attrveil
from attrveil import extend
from attrveil.hiders import registry


@extend.register_release
@dataclass(frozen=True, eq=False)
class Masked(extend.Release):
    mask: np.ndarray
    kind = "masked"

    @property
    def outputs(self):
        return tuple(f"kept{index}" for index in range(len(self.mask)))

    def apply(self, x):
        return x * self.mask + 0  # the audit would read the sign of a negative zero

    def to_onnx(self, graph, x):
        return graph.op("Mul", x, graph.constant(self.mask, np.float32))

    def state(self):
        return extend.State(self.kind, {}, {"mask": self.mask})

    @classmethod
    def from_state(cls, state):
        return cls(state.tensors["mask"])


class Dropper(extend.Hider):
    name, setting_name, ladder, needs_target = "drop", "columns", (0, 1, 2, 3, 4), False
    good_for = "The output is the inputs, less the columns that say most of the secret."

    def __init__(self, columns=1):
        self.columns = columns

    def prepare(self, task, knobs):
        codes = task.hide[0].codes
        gaps = np.abs(task.x[codes == 0].mean(0) - task.x[codes == 1].mean(0))
        rank = np.argsort(np.argsort(-gaps))
        return extend.Trained(extend.Candidate(n, Masked(np.float32(rank >= n))) for n in knobs)


@pytest.mark.usefixtures("quick_hiders")
def test_registering_is_enough_to_fit_audit_save_load_and_export(tmp_path, monkeypatch):
    monkeypatch.setitem(registry.HIDERS, "drop", Dropper)  # so that it is forgotten afterwards
    extend.register_hider(Dropper)
    x, labels = labelled_vectors(3000, agreement=0.5, width=5)
    roles = {"features": x, "keep": "y", "hide": "p", "max_advantage": 0.3}
    result = attrveil.fit(labels, method="drop", out=tmp_path / "m", **roles)
    assert (result.method, result.setting, result.verdict) == ("drop", 2, "met")

    model, (new, new_labels) = (
        attrveil.load(tmp_path / "m"),
        labelled_vectors(2000, 0.5, width=5, seed=1),
    )
    z = model.transform(new)
    np.testing.assert_array_equal(z, result.transform(new))
    assert np.flatnonzero(~z.any(0)).tolist() == [2, 3]
    assert attrveil.audit(new_labels, model=model, **roles | {"features": new}).holds

    model.export_onnx(tmp_path / "m.onnx")
    session = onnxruntime.InferenceSession(tmp_path / "m.onnx")
    np.testing.assert_allclose(session.run(None, {"features": new.astype(float)})[0], z, atol=1e-5)
