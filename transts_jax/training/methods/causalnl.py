"""CausalNL (Yao et al., 2021): Co-teaching, with a model of how a class causes image and label."""

import dataclasses
import functools
import math
from typing import Any, NamedTuple

import flax.linen as nn
import jax
import jax.numpy as jnp
from jaxtyping import Array

from transts_jax.models import Outputs
from transts_jax.models.base import Classifier
from transts_jax.options import Count
from transts_jax.training.losses.base import cross_entropy
from transts_jax.training.methods.two_networks import CoTeaching
from transts_jax.training.network import (
    Evaluated,
    NetworkState,
    descend,
    own_rows,
    start,
    whole_batch,
)
from transts_jax.training.options import NonNegative
from transts_jax.training.trainer import Batch

_MOST_LEVELS = 4


class Generated(NamedTuple):
    """The latent's posterior, the image drawn from it, and the logits of its noisy label."""

    mean: Array
    log_variance: Array
    images: Array
    label_logits: Array


class CausalVAE(Classifier):
    """An encoder, a decoder and a noise head. Images run from 0 to 1.

    Each has four levels of stride 2, from `width` channels up, or fewer for images under 17 pixels.
    """

    width: int = 32
    latent_size: int = 25

    @nn.compact
    def __call__(self, images: Array, classes: Array, normal: Array, *, train: bool) -> Generated:
        hidden = self._encode(images, classes, train, "encoder")
        mean, log_variance = jnp.split(
            self.dense(hidden, 2 * self.latent_size, name="latent"), 2, 1
        )
        latent = mean + jnp.exp(log_variance / 2) * normal
        drawn = self._decode(jnp.concatenate([latent, classes], axis=1), images.shape, train)
        hidden = self._encode(drawn, classes, train, "noise")
        return Generated(
            mean, log_variance, drawn, self.dense(hidden, self.num_classes, name="label")
        )

    @nn.nowrap
    def _channels(self, shape: tuple[int, ...]) -> list[int]:
        levels = min(max(math.ceil(math.log2(max(shape[1:3]))) - 1, 1), _MOST_LEVELS)
        return [self.width << level for level in range(levels)]

    @nn.nowrap
    def _activate(self, x: Array, train: bool, name: str) -> Array:
        return nn.leaky_relu(self.batch_norm(x, train=train, name=f"{name}_norm"))

    @nn.nowrap
    def _encode(self, images: Array, classes: Array, train: bool, name: str) -> Array:
        _, height, width, channels = images.shape
        plane = self.dense(classes, height * width, name=f"{name}_plane").reshape(
            -1, height, width, 1
        )
        x = jnp.concatenate([self.dense(images, channels, name=f"{name}_pixels"), plane], axis=-1)
        for level, count in enumerate(self._channels(images.shape)):
            x = self._activate(
                self.conv(x, count, 3, stride=2, name=f"{name}{level}"), train, f"{name}{level}"
            )
        return x.reshape(len(x), -1)

    @nn.nowrap
    def _decode(self, code: Array, shape: tuple[int, ...], train: bool) -> Array:
        *rising, widest = self._channels(shape)
        x = self.dense(code, 4 * widest, name="decoder_input").reshape(-1, 2, 2, widest)
        for level, count in enumerate([*reversed(rising), self.width]):
            x = self._activate(self._double(x, count, f"decoder{level}"), train, f"decoder{level}")
        x = self.conv(x, shape[3], 3, bias=True, name="decoder_output")
        return nn.sigmoid(jax.image.resize(x, shape, "linear"))

    @nn.nowrap
    def _double(self, x: Array, channels: int, name: str) -> Array:
        """A transposed convolution of stride 2 and size 4, without its products with zeros."""
        rows, height, width, _ = x.shape
        padded = jnp.pad(x, ((0, 0), (0, 1), (0, 1), (0, 0)))
        corners = [padded[:, i : i + height, j : j + width] for i in (0, 1) for j in (0, 1)]
        x = self.dense(jnp.concatenate(corners, axis=-1), 4 * channels, bias=False, name=name)
        x = x.reshape(rows, height, width, 2, 2, channels).swapaxes(2, 3)
        return x.reshape(rows, 2 * height, 2 * width, channels)


class DenseVAE(CausalVAE):
    """The same model for features. Each part has one hidden layer, of the widest level's size."""

    @nn.nowrap
    def _hidden(self, x: Array, train: bool, name: str) -> Array:
        units = self.width << (_MOST_LEVELS - 1)
        return self._activate(self.dense(x, units, bias=False, name=name), train, name)

    @nn.nowrap
    def _encode(self, images: Array, classes: Array, train: bool, name: str) -> Array:
        return self._hidden(jnp.concatenate([images, classes], axis=1), train, name)

    @nn.nowrap
    def _decode(self, code: Array, shape: tuple[int, ...], train: bool) -> Array:
        # Standardised features have no bounds, so there is no sigmoid.
        return self.dense(self._hidden(code, train, "decoder"), shape[1], name="decoder_output")


class CausalState(NamedTuple):
    networks: tuple[NetworkState, ...]
    generators: tuple[NetworkState, ...]


@functools.partial(jax.jit, static_argnums=0)
def _init(vae: CausalVAE, key: Array, images: Array) -> Any:
    classes, normal = jnp.zeros((1, vae.num_classes)), jnp.zeros((1, vae.latent_size))
    return vae.init(key, images[:1], classes, normal, train=False)


@dataclasses.dataclass(frozen=True, eq=False)
class CausalNL(CoTeaching):
    """Two branches, each a classifier and a variational autoencoder. The first one predicts.

    Attributes:
        image_weight, label_weight: Of the errors in the rebuilt image and in its noisy label.
        latent_weight: Of the latent's KL divergence, which is summed over the batch.
        vae_side: Images are scaled to this for the autoencoders. None leaves them as they are.
    """

    image_weight: NonNegative = 0.1
    label_weight: NonNegative = 0.1
    latent_weight: NonNegative = 0.02
    latent_size: Count = 25
    vae_width: Count = 32
    vae_side: Count | None = None

    @property
    def plain_epochs(self) -> int:
        return 0

    @property
    def needs_images(self) -> str | None:
        return None if self.vae_side is None else "as long as method.vae_side is set"

    def vae_for(self, images: Array) -> CausalVAE:
        """Returns the autoencoder for a batch of images, or of features."""
        axis_name = self.network.model.axis_name
        return (DenseVAE if images.ndim == 2 else CausalVAE)(
            self.num_classes,
            jnp.float32,
            axis_name,
            width=self.vae_width,
            latent_size=self.latent_size,
        )

    def _scaled(self, images: Array) -> Array:
        if self.vae_side is None:
            return images
        shape = len(images), self.vae_side, self.vae_side, images.shape[3]
        return jax.image.resize(images, shape, "linear")

    def init(self, key: Array, images: Array, labels: Any) -> CausalState:
        scaled = self._scaled(images)
        vae = self.vae_for(scaled)
        drawn = [_init(vae, jax.random.fold_in(key, 2 + branch), scaled) for branch in (0, 1)]
        generators = (start(self.network.optimizer, x["params"], x["batch_stats"]) for x in drawn)
        return CausalState(super().init(key, images, labels).networks, tuple(generators))

    def generative_loss(
        self, generator: NetworkState, logits: Array, batch: Batch, key: Array
    ) -> tuple[Array, Any]:
        """One branch's loss, given its classifier's logits for the whole batch, and statistics."""
        gumbel_key, normal_key = jax.random.split(key)
        classes = jax.nn.softmax(logits + jax.random.gumbel(gumbel_key, logits.shape))
        normal = jax.random.normal(normal_key, (len(logits), self.latent_size))
        variables = {"params": generator.params, "batch_stats": generator.batch_stats}
        images = self._scaled(batch.intensities)
        inputs = images, own_rows(classes), own_rows(normal)
        vae = self.vae_for(images)
        made, changed = vae.apply(variables, *inputs, train=True, mutable="batch_stats")
        divergence = (jnp.exp(made.log_variance) + made.mean**2 - 1 - made.log_variance) / 2
        per_row = (
            self.image_weight * jnp.mean((made.images - images) ** 2, axis=range(1, images.ndim))
            + self.label_weight * cross_entropy(made.label_logits, batch.labels)
            + self.latent_weight * len(logits) * divergence.sum(axis=1)
        )
        return whole_batch(per_row).mean(), changed["batch_stats"]

    def step(self, state: Any, batch: Batch, key: Array) -> tuple[Any, dict[str, Array]]:
        def evaluate(*states: NetworkState) -> Evaluated:
            logits, batch_stats = self.forward(states[:2], batch.images, key)
            loss = self.objective(
                logits, whole_batch(batch.labels), self.dropped_share(batch.epoch)
            )
            for branch, generator in enumerate(states[2:]):
                branch_key = jax.random.fold_in(key, 2 + branch)
                value, changed = self.generative_loss(generator, logits[branch], batch, branch_key)
                loss, batch_stats = loss + value, [*batch_stats, changed]
            return Evaluated(loss, batch_stats)

        states = *state.networks, *state.generators
        states, found = descend([self.network.optimizer] * 4, states, evaluate)
        return CausalState(states[:2], states[2:]), {"loss": found.loss}

    def predict(self, state: CausalState, images: Array) -> Outputs:
        return self.network.predict(state.networks[0], images)
