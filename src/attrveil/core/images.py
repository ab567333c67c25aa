"""Image files as upright 8-bit RGB pictures."""

from typing import TYPE_CHECKING

import numpy as np

from attrveil.core.errors import InputError, require
from attrveil.core.limits import MAX_IMAGE_PIXELS

if TYPE_CHECKING:
    from PIL.Image import Image

# Pillow reads many more, but some of them, such as EPS, by running another program.
FORMATS = ("JPEG", "PNG", "WEBP", "BMP", "GIF", "TIFF", "PPM", "AVIF")


class BadImageError(InputError):
    """A file that cannot be used as an image. The message is 'PATH (reason)'."""


def read_rgb(path: str, at_least: int | None = None) -> "Image":
    """Decode a whole file. A large JPEG may come back shrunk, with no side below `at_least`."""
    pil, operations = require("PIL.Image", "backbones"), require("PIL.ImageOps", "backbones")
    too_large = f"more than the limit of {MAX_IMAGE_PIXELS:,} pixels"
    try:
        with pil.open(path, formats=FORMATS) as image:
            if image.width * image.height > MAX_IMAGE_PIXELS:
                raise pil.DecompressionBombError
            if at_least:
                image.draft(None, (at_least, at_least))
            image.load()
            operations.exif_transpose(image, in_place=True)
            return _as_rgb(image)
    except FileNotFoundError:
        reason = "missing"
    except pil.DecompressionBombError:
        reason = too_large
    except pil.UnidentifiedImageError:
        reason = "corrupt, or not a supported kind of image"
    except (OSError, ValueError, SyntaxError, EOFError) as error:
        reason = f"corrupt or unreadable: {error}"
    raise BadImageError(f"{path} ({reason})")


def read_square(path: str, size: int) -> np.ndarray:
    """The largest central square, resized to 3 x size x size uint8."""
    # The JPEG decoder shrinks fast but coarsely, so the last halving is left to a bicubic filter.
    image = read_rgb(path, at_least=2 * size)
    square = require("PIL.ImageOps", "backbones").fit(image, (size, size))
    return np.asarray(square).transpose(2, 0, 1)


def _as_rgb(image: "Image") -> "Image":
    pil = require("PIL.Image", "backbones")
    if image.mode.startswith("I") or image.mode == "F":
        # Pillow's own conversion clips at 255, which would turn a 16-bit picture white.
        values = np.nan_to_num(np.asarray(image, dtype=np.float32))
        white = 1 if image.mode == "F" else 65_535
        if values.min() < 0 or values.max() > white:
            raise ValueError(f"its values lie outside 0 to {white:,}")
        image = pil.fromarray(np.rint(values * (255 / white)).astype(np.uint8))
    if image.has_transparency_data:
        # Dropping the alpha channel would expose pixels that no viewer shows.
        image = pil.alpha_composite(pil.new("RGBA", image.size, "white"), image.convert("RGBA"))
    return image.convert("RGB")
