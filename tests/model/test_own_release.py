"""A kind of release from outside the package is saved, loaded and exported once registered."""

from dataclasses import dataclass

import numpy as np
import pytest

import attrveil
from attrveil import InputError
from attrveil.core.records import State
from attrveil.stages import release
from attrveil.stages.network import Network


@dataclass(frozen=True, eq=False)
class Chance(release.Release):
    weights: np.ndarray
    kind, outputs, meaning = "chance", ("chance_of_yes",), "the chance of yes"

    def apply(self, x):
        return 1 / (1 + np.exp(-x @ self.weights))

    def to_onnx(self, graph, x):
        return graph.op("Sigmoid", graph.op("MatMul", x, graph.constant(self.weights, np.float32)))

    def state(self):
        return State(self.kind, {}, {"weights": self.weights})

    @classmethod
    def from_state(cls, state):
        return cls(state.tensors["weights"])


def test_it_needs_registering_and_nothing_else(unaudited, staff, tmp_path, monkeypatch):
    model = unaudited(staff(200), release=Chance(np.float32([[1], [0], [2], [-1]])))
    model.save(tmp_path / "m")
    with pytest.raises(InputError, match="unknown kind 'chance'"):
        attrveil.load(tmp_path / "m")
    monkeypatch.setattr(release, "_KINDS", dict(release._KINDS))
    release.register(Chance)
    loaded, new = attrveil.load(tmp_path / "m"), staff(20, seed=1)
    np.testing.assert_array_equal(loaded.transform(new), model.transform(new))
    assert loaded.checksum == model.checksum
    loaded.transform_to(new, tmp_path / "z.csv")
    assert (tmp_path / "z.csv").read_text().startswith("chance_of_yes\n0.")
    (output,) = loaded.export_onnx(tmp_path / "m.onnx")["outputs"]
    assert (output["type"], output["meaning"]) == ("float32", "the chance of yes")


def test_a_kind_cannot_be_taken_over():
    with pytest.raises(InputError, match="already belongs to Network"):
        release.register(type("Other", (Chance,), {"kind": Network.kind}))
