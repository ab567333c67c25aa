import json
import shutil
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
import torch

from attrveil.core.dataset import Inputs
from attrveil.core.errors import InputError
from attrveil.inputs import embedding
from attrveil.inputs.backbone import BackboneOptions
from attrveil.inputs.kinds import featurise, restore_featuriser
from attrveil.io.images import read_square

CPU = torch.device("cpu")
TRAIN = np.arange(40)


def texts(*values):
    return Inputs("text", np.array(values, dtype=object))


@pytest.fixture(autouse=True)
def cache(tmp_path, monkeypatch):
    monkeypatch.setenv("ATTRVEIL_CACHE", str(tmp_path / "cache"))
    return tmp_path / "cache"


@pytest.fixture
def cases(tiny_models, pictures):
    rng = np.random.default_rng(0)
    table = pd.DataFrame({"age": rng.normal(size=70), "job": rng.choice(["a", "b"], 70)})
    sentences = texts(*(" ".join(rng.choice(list("abcdefgh"), 5)) for _ in range(70)))
    return {
        "table": (Inputs("table", table), BackboneOptions()),
        "vectors": (Inputs("vectors", rng.normal(size=(70, 3))), BackboneOptions()),
        "windows": (Inputs("windows", rng.normal(size=(70, 8, 2))), BackboneOptions("none")),
        "pixels": (Inputs("images", pictures), BackboneOptions("none")),
        "images": (Inputs("images", pictures), BackboneOptions(str(tiny_models["vit"]), 16)),
        "text": (sentences, BackboneOptions(str(tiny_models["bert"]))),
    }


@pytest.mark.parametrize("case", ["table", "vectors", "windows", "pixels", "images", "text"])
def test_it_learns_from_training_rows_alone_and_survives_saving(cases, case):
    inputs, options = cases[case]
    featuriser, array = featurise(inputs, TRAIN, options, CPU)
    assert len(array) == 70
    np.testing.assert_array_equal(featurise(inputs.take(TRAIN), TRAIN, options, CPU)[1], array[:40])
    state = featuriser.state()
    restored = restore_featuriser(replace(state, config=json.loads(json.dumps(state.config))))
    np.testing.assert_array_equal(restored.apply(inputs), array)
    assert restored.apply(inputs.take(slice(0))).shape == (0, *array.shape[1:])


def test_pixels_are_uint8_squares_in_row_order(cases, pictures):
    _, array = featurise(Inputs("images", np.tile(pictures, 5)), TRAIN, cases["pixels"][1], CPU)
    assert (array.shape, array.dtype) == ((350, 3, 64, 64), np.uint8)
    np.testing.assert_array_equal(array[-1], read_square(pictures[-1], 64))


def test_empty_and_truncated_texts_are_reported_on_a_cached_run_too(cases):
    inputs = texts("a b", "", " \n", "c " * 30, "c " * 30, "c " * 40)
    fresh, cached = (featurise(inputs, np.arange(6), cases["text"][1], CPU)[0] for _ in range(2))
    assert fresh.warnings == cached.warnings
    assert fresh.warnings[0].startswith("2 of 6 texts are empty")
    assert fresh.warnings[1].startswith("3 of 6 texts were truncated")
    (warning,) = fresh.read(texts("d", "e " * 30)).warnings
    assert warning.startswith("1 of 2 texts were truncated")


def test_new_rows_leave_no_trace_in_the_cache(cases, cache):
    featuriser, array = featurise(cases["text"][0], TRAIN, cases["text"][1], CPU)
    shutil.rmtree(cache)
    np.testing.assert_allclose(
        featuriser.apply(cases["text"][0].take(TRAIN)), array[:40], atol=1e-3
    )
    assert not [file for file in cache.rglob("*") if file.is_file()]


def test_a_changed_backbone_folder_is_refused(cases, tiny_models, tmp_path):
    folder = shutil.copytree(tiny_models["bert"], tmp_path / "bert")
    state = featurise(cases["text"][0], TRAIN, BackboneOptions(str(folder)), CPU)[0].state()
    assert state.config["name"] == str(folder) and state.config["revision"].startswith("sha256:")
    embedding._load_encoder.cache_clear()
    weights = folder / "model.safetensors"
    weights.write_bytes(weights.read_bytes()[:-4] + b"\1\2\3\4")
    with pytest.raises(InputError, match="files have changed"):
        restore_featuriser(state).apply(texts("z"))


def test_a_hub_revision_that_is_gone_is_not_replaced(cases, monkeypatch):
    def gone(name, revision, **options):
        raise OSError(f"no revision {revision}")

    monkeypatch.setattr("huggingface_hub.snapshot_download", gone)
    state = featurise(cases["text"][0], TRAIN, cases["text"][1], CPU)[0].state()
    pinned = replace(state, config=state.config | {"name": "some/model", "revision": "f" * 40})
    with pytest.raises(InputError, match=f"no revision {'f' * 40}"):
        restore_featuriser(pinned).apply(texts("z"))
    with pytest.raises(InputError, match="prepared its inputs differently"):
        restore_featuriser(replace(state, config=state.config | {"preprocessing_version": 99}))


@pytest.mark.parametrize(
    ("case", "options", "message"),
    [
        ("table", BackboneOptions("some/model"), "for images and text"),
        ("vectors", BackboneOptions(input_size=64), "for images and text"),
        ("text", BackboneOptions("none"), "needs a pretrained backbone"),
        ("pixels", BackboneOptions("none", pooling="cls"), "--pooling"),
        ("pixels", BackboneOptions("none", 0), "--input-size is 0"),
    ],
)
def test_options_that_cannot_apply_are_refused(cases, case, options, message):
    with pytest.raises(InputError, match=message):
        featurise(cases[case][0], TRAIN, options, CPU)


@pytest.mark.parametrize("case", ["pixels", "images"])
def test_the_wrong_kind_of_input_is_refused(cases, case):
    featuriser, _ = featurise(cases[case][0], TRAIN, cases[case][1], CPU)
    with pytest.raises(InputError, match="--image-column"):
        featuriser.apply(texts("a"))
