"""The calibration error of every class's probability."""

import jax.numpy as jnp
from jax import lax
from jaxtyping import Array, Float, Int

from transts_jax.core.binning import NUM_BINS, equal_width_bins
from transts_jax.core.rows import blank_masked
from transts_jax.metrics.sums import Rows, Sums, label_targets, mean_gap, relative

# Few enough to stay in cache while every bin is visited, and to add up without losing digits.
_BLOCK_ROWS = 512


def _sum_block(
    probs: Float[Array, "n k"], targets: Float[Array, "n k"], weights: Rows, num_bins: int
) -> Float[Array, "bins k"]:
    residuals, bins = probs - targets, equal_width_bins(probs, num_bins)

    # Written as a product so that many resampled weights share one pass over the scores.
    def of_bin(index: Array) -> Array:
        return jnp.dot(weights, jnp.where(bins == index, residuals, 0), precision="highest")

    return lax.map(of_bin, jnp.arange(num_bins))


def classwise_sums(
    probs: Float[Array, "n k"],
    labels: Int[Array, " n"],
    weights: Rows,
    num_bins: int,
    unmixing: Array | None = None,
) -> Sums:
    """Sums residuals by bin and class. Rows of weight 0 must be finite."""
    num_rows, num_classes = probs.shape
    size = min(num_rows, _BLOCK_ROWS)

    def add_block(index: Array, carry: tuple[Array, Array]) -> tuple[Array, Array]:
        # The last block steps back to fit, since padding would copy the scores.
        start = jnp.minimum(index * size, num_rows - size)
        unseen = start + jnp.arange(size) >= index * size
        block_probs, block_labels, block_weights = (
            lax.dynamic_slice_in_dim(array, start, size) for array in (probs, labels, weights)
        )
        targets = label_targets(block_labels, num_classes, unmixing)
        term = _sum_block(block_probs, targets, jnp.where(unseen, block_weights, 0), num_bins)
        # Kahan's summation: `excess` is what rounding has added to the total.
        total, excess = carry
        term -= excess
        return total + term, (total + term - total) - term

    # Made from the scores, so that under `shard_map` it varies over the same devices.
    zeros = jnp.zeros_like(probs, shape=(num_bins, num_classes))
    total, _ = lax.fori_loop(0, -(-num_rows // size), add_block, (zeros, zeros))
    return Sums(total, weights.sum() * num_classes)


def classwise_ece(
    probs: Float[Array, "n k"], labels: Int[Array, " n"], weights: Rows, num_bins: int = NUM_BINS
) -> Array:
    """The mean over classes of the ECE of that class's probability (Kull et al., 2019)."""
    probs = blank_masked(jnp.asarray(probs, jnp.float32), weights)
    return mean_gap(classwise_sums(probs, labels, relative(weights), num_bins))
