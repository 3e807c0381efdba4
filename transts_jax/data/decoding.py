"""From an image file, as people save it, to RGB pixels of a given size."""

import contextlib
from collections.abc import Iterator
from pathlib import Path

import numpy as np
from numpy.typing import NDArray
from PIL import ExifTags, Image, ImageOps

_FORMATS = [
    name
    for name in ("JPEG", "PNG", "BMP", "GIF", "TIFF", "WEBP", "PPM", "JPEG2000", "AVIF")
    if name in Image.registered_extensions().values()
]
_QUARTER_TURNS = (5, 6, 7, 8)  # The EXIF orientations that swap height and width.


def upright_size(path: Path) -> tuple[int, int]:
    """Returns the height and width that a viewer would show."""
    with _opened(path) as image:
        orientation = image.getexif().get(ExifTags.Base.Orientation)
        # Pillow reports a TIFF's size already turned.
        turned = orientation in _QUARTER_TURNS and image.format != "TIFF"
        return (image.width, image.height) if turned else (image.height, image.width)


def decode(path: Path, height: int, width: int) -> NDArray[np.uint8]:
    """Turns the image upright, scales it to cover the size, and cuts out the centre."""
    with _opened(path) as image:
        # JPEG can decode at 1/2, 1/4 or 1/8 of its size for much less work.
        image.draft("RGB", (max(height, width),) * 2)
        ImageOps.exif_transpose(image, in_place=True)
        rgb = _to_rgb(image)
        if rgb.size != (width, height):
            rgb = ImageOps.fit(rgb, (width, height), Image.Resampling.BILINEAR)
        return np.asarray(rgb)


@contextlib.contextmanager
def _opened(path: Path) -> Iterator[Image.Image]:
    try:
        # Pillow goes by content, and would hand PostScript named .jpg to Ghostscript to run.
        with Image.open(path, formats=_FORMATS) as image:
            yield image
    except (OSError, SyntaxError, ValueError, EOFError, Image.DecompressionBombError) as error:
        raise ValueError(
            f"Cannot read the image {path} ({error}). Replace it or remove it."
        ) from error


def _to_rgb(image: Image.Image) -> Image.Image:
    if image.mode.startswith("I") or image.mode == "F":
        # Pillow would clip these at 255, which turns a 16-bit image white and a float one black.
        values = np.nan_to_num(np.asarray(image, np.float32))
        scale = 1 / 257 if image.mode != "F" else 255 if values.max() <= 1 else 1
        image = Image.fromarray(np.clip(np.rint(values * scale), 0, 255).astype(np.uint8))
    if image.has_transparency_data:
        # The colour stored under a transparent pixel is arbitrary, so show what a viewer shows.
        white = Image.new("RGBA", image.size, "white")
        image = Image.alpha_composite(white, image.convert("RGBA"))
    return image if image.mode == "RGB" else image.convert("RGB")
