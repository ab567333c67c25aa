import pickle
import shutil
import sqlite3
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, contextmanager
from dataclasses import replace

import numpy as np
import pytest
import torch

from attrveil.core.runtime import listening
from attrveil.inputs import embedding
from attrveil.inputs.backbone import BackboneOptions, choose_backbone
from attrveil.inputs.embedding import BATCH, EmbeddingCache, embed

CPU = torch.device("cpu")


@pytest.fixture(autouse=True)
def cache(tmp_path, monkeypatch):
    monkeypatch.setenv("ATTRVEIL_CACHE", str(tmp_path / "cache"))
    return tmp_path / "cache"


@pytest.fixture
def backbone(tiny_models):
    return choose_backbone("images", BackboneOptions(str(tiny_models["vit"])))


def counted(backbone, paths, store=True, executor=None):
    """The vectors, and how many of them had to be computed."""
    steps = []

    @contextmanager
    def listener(label, total):
        yield steps.append

    with listening(listener):
        return embed(backbone, list(paths), CPU, store, executor).vectors, sum(steps)


def test_a_second_run_is_identical_and_loads_no_model(backbone, pictures, monkeypatch):
    fresh, computed = counted(backbone, pictures)
    assert computed == 70
    monkeypatch.setattr(embedding, "_load_encoder", lambda *_: pytest.fail("loaded the model"))
    order = np.random.default_rng(0).integers(70, size=200)
    np.testing.assert_array_equal(counted(backbone, pictures[order])[0], fresh[order])


def test_the_key_is_the_content_not_the_name(backbone, pictures, tmp_path):
    copy = str(shutil.copy(pictures[0], tmp_path / "copy.png"))
    first, computed = counted(backbone, [pictures[0], copy])
    assert computed == 1
    np.testing.assert_array_equal(first[0], first[1])
    shutil.copy(pictures[1], copy)
    second, computed = counted(backbone, [copy])
    assert computed == 1 and not np.allclose(second[0], first[0])


@pytest.mark.parametrize(
    "change",
    [{"revision": "0" * 40}, {"input_size": 16}, {"pooling": "cls"}, {"preprocessing_version": 2}],
)
def test_another_recipe_shares_nothing(backbone, change):
    EmbeddingCache(backbone).write([(b"key", np.ones(3), False)])
    assert len(list(EmbeddingCache(backbone).read([b"key"]))) == 1
    assert not list(EmbeddingCache(replace(backbone, **change)).read([b"key"]))


def test_an_interrupted_run_resumes_to_the_same_values(backbone, pictures):
    expected, _ = counted(backbone, pictures, store=False)

    def interrupt(steps):
        raise KeyboardInterrupt

    @contextmanager
    def listener(label, total):
        yield interrupt

    with pytest.raises(KeyboardInterrupt), listening(listener):
        embed(backbone, list(pictures), CPU, store=True)
    resumed, computed = counted(backbone, pictures)
    assert computed == 70 - BATCH
    np.testing.assert_array_equal(resumed, expected)


def test_a_damaged_entry_alone_is_recomputed(backbone, pictures, cache):
    fresh, _ = counted(backbone, pictures)
    with closing(sqlite3.connect(next(cache.rglob("*.sqlite")))) as database, database:
        database.execute("UPDATE embeddings SET vector = zeroblob(64) WHERE rowid = 3")
    mended, computed = counted(backbone, pictures)
    assert (computed, counted(backbone, pictures)[1]) == (1, 0)
    np.testing.assert_allclose(mended, fresh, atol=1e-5)


@pytest.mark.parametrize("damage", [lambda old: old[: len(old) // 2], lambda old: b"junk" * 500])
def test_a_damaged_file_is_rebuilt(backbone, pictures, cache, damage):
    fresh, _ = counted(backbone, pictures)
    file = next(cache.rglob("*.sqlite"))
    file.write_bytes(damage(file.read_bytes()))
    np.testing.assert_array_equal(counted(backbone, pictures)[0], fresh)
    assert counted(backbone, pictures)[1] == 0


def test_an_unusable_cache_costs_no_result(backbone, pictures, cache):
    cache.write_text("a file where the folder should be")
    embedded = embed(backbone, list(pictures[:3]), CPU, store=True)
    assert embedded.vectors.shape == (3, 16) and embedded.cache_fault


def test_writers_with_their_own_connections_lose_nothing(backbone):
    def write(writer):
        cache = EmbeddingCache(backbone)
        for number in range(20):
            cache.write([(bytes([writer, number]), np.full(4, number), False)])
        return cache.fault

    with ThreadPoolExecutor(3) as pool:
        assert list(pool.map(write, range(3))) == [None] * 3
    keys = [bytes([writer, number]) for writer in range(3) for number in range(20)]
    found = {key: vector[0] for key, vector, _ in EmbeddingCache(backbone).read(keys)}
    assert found == {key: key[1] for key in keys}


def test_an_executor_gives_the_same_values_and_fills_this_cache(backbone, pictures, monkeypatch):
    tasks = []

    class Remote(ThreadPoolExecutor):
        def submit(self, function, *args):
            tasks.append(pickle.dumps((function, args)))
            function, args = pickle.loads(tasks[-1])
            return super().submit(function, *args)

    monkeypatch.setattr(embedding, "CHUNK", BATCH)
    expected, _ = counted(backbone, pictures, store=False)
    with Remote(2) as executor:
        np.testing.assert_array_equal(counted(backbone, pictures, True, executor)[0], expected)
    assert (len(tasks), counted(backbone, pictures)[1]) == (-(-70 // BATCH), 0)
