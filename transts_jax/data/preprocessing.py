"""Augmentation and normalisation of uint8 pixels, in pure JAX so that they run on the device."""

import dataclasses
import math

import jax
import jax.numpy as jnp
import numpy as np
from jax.typing import ArrayLike


@dataclasses.dataclass(frozen=True)
class Preprocessing:
    """Turns uint8 pixels (batch, height, width, channels) into a network's float32 input.

    Attributes:
        mean: Subtracted from pixels scaled to [0, 1]. One entry, or one per channel.
        std: What they are then divided by. One entry, or one per channel.
        pad: The width of the black border added before a random crop.
        crop: The side of the square that the network sees. None keeps the image's size.
        flip: Whether to mirror half of the training images, left to right.
    """

    mean: tuple[float, ...]
    std: tuple[float, ...]
    pad: int = 0
    crop: int | None = None
    flip: bool = False

    def __post_init__(self) -> None:
        for name in ("mean", "std"):
            given = getattr(self, name)
            values = tuple(float(value) for value in np.ravel(given))
            if not values or not all(map(math.isfinite, values)):
                raise ValueError(f"{name} needs one finite entry or one per channel, not {given}.")
            # Tuples keep the object hashable, as a static argument of jit or pmap must be.
            object.__setattr__(self, name, values)
        if min(self.std) <= 0:
            raise ValueError(f"std must be positive, not {self.std}.")
        if self.pad < 0:
            raise ValueError(f"pad must be 0 or more, not {self.pad}.")
        if self.crop is not None and self.crop < 1:
            raise ValueError(f"crop must be positive or None, not {self.crop}.")

    def for_training(self, key: jax.Array, pixels: ArrayLike, indices: ArrayLike) -> jax.Array:
        """Pads, crops and flips at random, then normalises.

        Args:
            key: The same on every device, and new in every epoch or step.
            pixels: A batch of images.
            indices: Each image's row in the data set. Its randomness depends on that and `key`
                alone, so not on how the batch is divided among devices.
        """
        pixels = jnp.asarray(pixels)
        height, width = self._output_size(pixels.shape)
        spare_rows = pixels.shape[1] + 2 * self.pad - height
        spare_columns = pixels.shape[2] + 2 * self.pad - width
        if not (spare_rows or spare_columns or self.flip):
            return self._normalise(pixels)

        def augment(image: jax.Array, index: jax.Array) -> jax.Array:
            choices = np.array([spare_rows + 1, spare_columns + 1, 2], np.uint32)
            draws = jax.random.bits(jax.random.fold_in(key, index), (3,), jnp.uint32)
            top, left, mirrored = draws % choices
            if spare_rows or spare_columns:
                image = jnp.pad(image, ((self.pad, self.pad), (self.pad, self.pad), (0, 0)))
                corner = (top, left, jnp.uint32(0))
                image = jax.lax.dynamic_slice(image, corner, (height, width, image.shape[-1]))
            return jnp.where(mirrored == 1, image[:, ::-1], image) if self.flip else image

        return self._normalise(jax.vmap(augment)(pixels, jnp.asarray(indices)))

    def for_evaluation(self, pixels: ArrayLike) -> jax.Array:
        """Takes the central crop and normalises it."""
        pixels = jnp.asarray(pixels)
        height, width = self._output_size(pixels.shape)
        top, left = (pixels.shape[1] - height) // 2, (pixels.shape[2] - width) // 2
        return self._normalise(pixels[:, top : top + height, left : left + width])

    def intensities(self, images: jax.Array) -> jax.Array:
        """Undoes the normalisation, for values from 0 to 1."""
        mean, std = (np.array(x, np.float32).reshape(1, 1, 1, -1) for x in (self.mean, self.std))
        return images * std + mean

    def _output_size(self, shape: tuple[int, ...]) -> tuple[int, int]:
        if len(shape) != 4:
            raise ValueError(f"Pixels must be (batch, height, width, channels), not {shape}.")
        _, height, width, channels = shape
        for name, values in (("mean", self.mean), ("std", self.std)):
            if len(values) not in (1, channels):
                raise ValueError(
                    f"{name} has {len(values)} entries, but the images have {channels} "
                    f"channel{'s' * (channels != 1)}. Give one entry, or one per channel."
                )
        if self.crop is None:
            return height, width
        if self.crop > min(height, width):
            raise ValueError(
                f"A crop of {self.crop} is larger than the {height}×{width} images. "
                "Lower the crop, or raise data.image_size."
            )
        return self.crop, self.crop

    def _normalise(self, pixels: jax.Array) -> jax.Array:
        if pixels.dtype != jnp.uint8:
            raise ValueError(f"Pixels must be uint8, not {pixels.dtype}.")
        # Shaped in full, so that this also runs where implicit rank promotion is an error.
        mean, std = (np.reshape(values, (1, 1, 1, -1)) for values in (self.mean, self.std))
        offset, scale = (255 * mean).astype(np.float32), (1 / (255 * std)).astype(np.float32)
        return (pixels.astype(jnp.float32) - offset) * scale


@dataclasses.dataclass(frozen=True)
class NoPreprocessing:
    """Stands in for `Preprocessing` where the rows are features, standardised beforehand."""

    def for_training(self, key: jax.Array, features: ArrayLike, indices: ArrayLike) -> jax.Array:
        """Features are never augmented."""
        return self.for_evaluation(features)

    def for_evaluation(self, features: ArrayLike) -> jax.Array:
        """Returns them as float32."""
        return jnp.asarray(features, jnp.float32)

    def intensities(self, features: jax.Array) -> jax.Array:
        """Features have no range to return to, so they stay as they are."""
        return features


AnyPreprocessing = Preprocessing | NoPreprocessing
