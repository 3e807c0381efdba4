"""From arrays of images, as people save them, to uint8 pixels with channels last."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

_USUAL_CHANNELS = (1, 3, 4)
# Resizing in floating point overshoots the range a little.
_OVERSHOOT = 0.01
# Fractions that peak between 1 and this fit neither [0, 1] nor [0, 255].
_DARKEST_PEAK = 32


def as_pixels(images: NDArray[Any], origin: str) -> NDArray[np.uint8]:
    """Returns uint8 (N, height, width, channels). `origin` names the array in errors."""
    if images.ndim not in (3, 4) or not images.size:
        raise ValueError(
            f"{origin} has the shape {images.shape}. Save images as (N, height, width) or "
            "(N, height, width, channels). To train on rows of numbers, name them features."
        )
    images = images[..., None] if images.ndim == 3 else _channels_last(images, origin)
    return np.ascontiguousarray(images if images.dtype == np.uint8 else _as_bytes(images, origin))


def _channels_last(images: NDArray[Any], origin: str) -> NDArray[Any]:
    _, first, middle, last = images.shape
    for is_first, is_last in (
        (first in _USUAL_CHANNELS, last in _USUAL_CHANNELS),
        (middle == last, first == middle),  # The two equal axes are a square image.
    ):
        if is_first != is_last:
            return np.moveaxis(images, 1, -1) if is_first else images
    raise ValueError(
        f"{origin} has the shape {images.shape}, so its channels could be first or last. "
        "Save square images, or images with 1 or 3 channels."
    )


def _as_bytes(images: NDArray[Any], origin: str) -> NDArray[np.uint8]:
    if images.dtype.kind not in "biuf":
        raise ValueError(f"{origin} holds {images.dtype}, not numbers.")
    low, high = float(images.min()), float(images.max())
    if not np.isfinite([low, high]).all():
        raise ValueError(f"{origin} holds NaN or infinite pixels.")
    integers = images.dtype.kind in "iu"
    white = 1 if not integers and high <= 1 + _OVERSHOOT else 255
    slack = 0 if integers else white * _OVERSHOOT
    fits_neither = white == 255 and high < _DARKEST_PEAK and bool(np.any(images % 1))
    if low < -slack or high > white + slack or fits_neither:
        raise ValueError(
            f"{origin} has pixels from {low:g} to {high:g}, so its scale is unclear. Save them "
            "before normalising, in [0, 1] or [0, 255]."
        )
    scaled = np.multiply(images, 255 / white, dtype=np.float32)
    return np.rint(scaled, out=scaled).clip(0, 255, out=scaled).astype(np.uint8)
