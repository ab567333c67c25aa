import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image

from attrveil.io import images
from attrveil.io.images import BadImageError, read_rgb, read_square


@pytest.mark.parametrize(
    ("name", "mode", "colour", "expected"),
    [
        ("grey.png", "L", 90, (90, 90, 90)),
        ("UPPER.JPG", "RGB", (200, 30, 60), (200, 30, 60)),
        ("print.jpg", "CMYK", (255, 0, 0, 0), (0, 255, 255)),
        ("web.webp", "RGB", (200, 30, 60), (200, 30, 60)),
        ("deep.png", "I;16", 90 * 257, (90, 90, 90)),
        ("deep.tiff", "I;16B", 90 * 257, (90, 90, 90)),
        ("float.tiff", "F", 0.2, (51, 51, 51)),
        ("clear.png", "RGBA", (10, 20, 30, 0), (255, 255, 255)),
        ("half.png", "LA", (0, 128), (127, 127, 127)),
        ("palette.gif", "P", (200, 30, 60), (200, 30, 60)),
        ("bilevel.bmp", "1", 1, (255, 255, 255)),
    ],
)
def test_every_mode_gives_the_colour_that_a_viewer_shows(tmp_path, name, mode, colour, expected):
    Image.new(mode, (30, 20), colour).save(tmp_path / name)
    pixels = read_square(str(tmp_path / name), 16)
    assert (pixels.shape, pixels.dtype) == ((3, 16, 16), np.uint8)
    np.testing.assert_allclose(pixels.mean(axis=(1, 2)), expected, atol=3)


def test_exif_rotation_is_undone(tmp_path):
    upright = np.random.default_rng(0).integers(256, size=(20, 12, 3), dtype=np.uint8)
    exif = Image.Exif()
    exif[0x0112] = 6
    Image.fromarray(np.rot90(upright)).save(tmp_path / "turned.png", exif=exif)
    np.testing.assert_array_equal(read_rgb(str(tmp_path / "turned.png")), upright)


@given(side=st.integers(8, 40), margin=st.integers(0, 30), wide=st.booleans())
def test_the_square_is_central_and_not_squashed(tmp_path_factory, side, margin, wide):
    centre = np.random.default_rng(side).integers(256, size=(side, side, 3), dtype=np.uint8)
    padding = [(0, 0)] * 3
    padding[wide] = (margin, margin)
    path = tmp_path_factory.mktemp("square") / "padded.png"
    Image.fromarray(np.pad(centre, padding)).save(path)
    np.testing.assert_allclose(read_square(str(path), side), centre.transpose(2, 0, 1), atol=1)


def test_a_large_jpeg_is_shrunk_while_decoding_and_looks_the_same(tmp_path):
    gradient = Image.radial_gradient("L").resize((1600, 1200))
    gradient.save(tmp_path / "photo.jpg")
    gradient.save(tmp_path / "photo.png")
    assert read_rgb(str(tmp_path / "photo.jpg"), at_least=128).size == (200, 150)
    fast, exact = (read_square(str(tmp_path / f"photo.{end}"), 64) for end in ("jpg", "png"))
    np.testing.assert_allclose(fast, exact, atol=4)


def test_an_oversized_image_is_refused_from_its_header(tmp_path):
    (tmp_path / "huge.ppm").write_bytes(b"P5 20000 20000 255\n")
    with pytest.raises(BadImageError, match=r"huge\.ppm .*100,000,000 pixels"):
        read_rgb(str(tmp_path / "huge.ppm"))


def test_the_limit_is_attrveils_own(tmp_path, monkeypatch):
    monkeypatch.setattr(images, "MAX_IMAGE_PIXELS", 100)
    Image.new("L", (10, 10)).save(tmp_path / "at.png")
    Image.new("L", (10, 11)).save(tmp_path / "over.png")
    assert read_rgb(str(tmp_path / "at.png")).size == (10, 10)
    with pytest.raises(BadImageError, match="limit of 100 pixels"):
        read_rgb(str(tmp_path / "over.png"))


def test_values_of_unknown_range_are_refused_rather_than_clipped(tmp_path):
    Image.new("F", (4, 4), 900.0).save(tmp_path / "scan.tiff")
    with pytest.raises(BadImageError, match="outside 0 to 1"):
        read_rgb(str(tmp_path / "scan.tiff"))
