"""2×2 pooling. An odd last row or column is dropped, as in PyTorch."""

from jaxtyping import Array, Float


def _windows(x: Float[Array, "n height width channels"]) -> Array:
    rows, height, width, channels = x.shape
    even = x[:, : height // 2 * 2, : width // 2 * 2]
    return even.reshape(rows, height // 2, 2, width // 2, 2, channels)


def halve_by_max(x: Float[Array, "n height width channels"]) -> Array:
    """Max pooling. On a CPU its gradient is several times faster than `nn.max_pool`'s."""
    return _windows(x).max(axis=(2, 4))


def halve_by_mean(x: Float[Array, "n height width channels"]) -> Array:
    """Average pooling."""
    return _windows(x).mean(axis=(2, 4))
