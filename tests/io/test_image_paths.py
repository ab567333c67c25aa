import unicodedata

import numpy as np
import pandas as pd
import pytest
from PIL import Image

from attrveil.core.errors import InputError
from attrveil.io.images import locate_images


def save(path):
    path.parent.mkdir(exist_ok=True)
    noise = np.random.default_rng(0).integers(256, size=(64, 64, 3), dtype=np.uint8)
    Image.fromarray(noise).save(path)
    return path


def test_names_from_other_systems_find_their_files(tmp_path):
    composed, decomposed = (unicodedata.normalize(form, "é") for form in ("NFC", "NFD"))
    files = [f"a{composed}.png", f"b{decomposed}.png", "sub/c.JPG", "写真.webp"]
    expected = [save(tmp_path / name) for name in files]
    names = pd.Series([f"a{decomposed}.png", f"b{composed}.png", "sub\\c.JPG", " 写真.webp "])
    paths, usable, warnings = locate_images(names, tmp_path, skip_bad=False)
    assert all(file.samefile(path) for file, path in zip(expected, paths, strict=True))
    assert (paths.dtype, usable.all(), warnings) == (object, True, [])


def test_absolute_paths_need_no_folder(tmp_path):
    path = str(save(tmp_path / "a.png"))
    assert locate_images(pd.Series([path]), None, skip_bad=False)[0].tolist() == [path]


@pytest.fixture
def mixed(tmp_path):
    for name in ("cut.jpg", "cut.png"):
        whole = save(tmp_path / name).read_bytes()
        (tmp_path / name).write_bytes(whole[: len(whole) * 3 // 4])
    (tmp_path / "text.jpg").write_text("not a picture")
    save(tmp_path / "first.jpg")
    save(tmp_path / "last.jpg")
    names = ["first.jpg", "cut.jpg", "gone.jpg", None, "text.jpg", "cut.png", "last.jpg"]
    return pd.Series(names, index=range(100, 107))


def test_bad_files_are_named_with_the_flag(tmp_path, mixed):
    with pytest.raises(InputError) as refusal:
        locate_images(mixed, tmp_path, skip_bad=False)
    for part in ("5 of 7", "cut.jpg (corrupt", "cut.png (corrupt", "gone.jpg (missing)", "row 4"):
        assert part in str(refusal.value)
    assert "--skip-bad-images" in str(refusal.value)


def test_skipping_keeps_rows_in_place(tmp_path, mixed):
    paths, usable, (warning,) = locate_images(mixed, tmp_path, skip_bad=True)
    assert np.flatnonzero(usable).tolist() == [0, 6]
    assert paths[usable].tolist() == [str(tmp_path / "first.jpg"), str(tmp_path / "last.jpg")]
    assert "5 of 7" in warning and "text.jpg" in warning


@pytest.mark.parametrize("name", ["gone.jpg", "long" * 200, "nul\0.jpg", "."])
def test_skipping_every_row_is_refused(tmp_path, name):
    with pytest.raises(InputError, match="No row has a usable image"):
        locate_images(pd.Series([name]), tmp_path, skip_bad=True)


def test_an_absent_folder_is_named(tmp_path):
    with pytest.raises(InputError, match="nowhere does not exist"):
        locate_images(pd.Series(["a.jpg"]), tmp_path / "nowhere", skip_bad=True)
