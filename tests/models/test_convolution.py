import jax
import jax.numpy as jnp
import numpy as np
import optax
import pytest
from jax import lax

from tests.marks import slow_except
from transts_jax.models import MODELS
from transts_jax.models.layers import convolve
from transts_jax.training.devices import AXIS
from transts_jax.training.network import Network, start, whole_batch

# Height, width, inputs, outputs, size, stride, padding.
AS_MATRIX_PRODUCTS = {
    "pointwise": (5, 6, 3, 7, 1, 1, 0),
    "strided pointwise": (7, 6, 3, 7, 1, 2, 0),
    "strided": (7, 8, 5, 64, 3, 2, 1),
    "winograd with partial tiles": (7, 9, 64, 65, 3, 1, 1),
    "winograd without padding": (6, 8, 64, 64, 3, 1, 0),
}


def native(x, kernel, stride, padding):
    layout = ("NHWC", "HWIO", "NHWC")
    return lax.conv_general_dilated(
        x, kernel, (stride,) * 2, [(padding,) * 2] * 2, None, None, layout, precision="highest"
    )


def problem(case):
    height, width, inputs, outputs, size, stride, padding = AS_MATRIX_PRODUCTS[case]
    rng = np.random.default_rng(0)
    x = rng.standard_normal((2, height, width, inputs), np.float32)
    kernel = rng.standard_normal((size, size, inputs, outputs), np.float32) / (size * inputs**0.5)
    return x, kernel, stride, padding


def relative_error(actual, expected):
    assert actual.shape == expected.shape
    return np.linalg.norm(np.float32(actual) - np.float32(expected)) / np.linalg.norm(expected)


@pytest.mark.parametrize("case", AS_MATRIX_PRODUCTS)
def test_values_and_two_orders_of_gradients_match_the_native_convolution(case):
    x, kernel, *geometry = problem(case)

    def derivatives(function, x, kernel):
        gradients = jax.grad(lambda *pair: jnp.sin(function(*pair, *geometry)).sum(), (0, 1))
        second = jax.grad(lambda *pair: jnp.square(gradients(*pair)[1]).sum(), (0, 1))
        return function(x, kernel, *geometry), *gradients(x, kernel), *second(x, kernel)

    compiled = jax.jit(derivatives, static_argnums=0)
    with jax.default_matmul_precision("highest"):
        pairs = zip(compiled(convolve, x, kernel), compiled(native, x, kernel), strict=True)
    assert max(relative_error(*pair) for pair in pairs) < 1e-5


@pytest.mark.parametrize("case", ["strided", "winograd with partial tiles"])
def test_bfloat16_loses_only_its_own_rounding(case):
    x, kernel, *geometry = problem(case)
    y = convolve(x.astype(jnp.bfloat16), kernel.astype(jnp.bfloat16), *geometry)
    assert y.dtype == jnp.bfloat16
    assert relative_error(y, native(x, kernel, *geometry)) < 5e-3


@pytest.mark.parametrize("backend", ["cpu", "gpu", "tpu"])
@pytest.mark.parametrize("case", AS_MATRIX_PRODUCTS)
def test_only_a_cpu_replaces_the_native_convolution(case, backend, monkeypatch):
    x, kernel, *geometry = problem(case)
    monkeypatch.setattr(jax, "default_backend", lambda: backend)
    program = jax.make_jaxpr(lambda *pair: convolve(*pair, *geometry))(x, kernel)
    assert ("conv_general_dilated" in str(program)) == (backend != "cpu")


# Between them they have every kind of layer that a CPU replaces, padded and not.
NETWORKS = {
    "resnet18": ({"blocks_per_stage": (1, 1)}, 4),
    "resnet50": ({"blocks_per_stage": (1, 1)}, 4),
    "npc_cifar": ({"width": 32}, 32),
}


@pytest.mark.parametrize("name", slow_except(NETWORKS, "resnet18"))
def test_a_network_has_the_same_values_gradients_and_step_on_an_accelerators_path(
    name, monkeypatch
):
    options, side = NETWORKS[name]
    network = Network(MODELS[name](3, axis_name=AXIS, **options), optax.sgd(0.1, momentum=0.9))
    rng, key = np.random.default_rng(0), jax.random.key(0)
    images, labels = rng.standard_normal((4, side, side, 3), np.float32), np.int32([0, 1, 2, 0])
    # Drawn with NumPy, which saves compiling the initialisers.
    shapes = jax.eval_shape(network.init, key, images)
    params = jax.tree.map(lambda x: rng.normal(0, 0.1, x.shape).astype("f4"), shapes.params)
    statistics = jax.tree.map(lambda x: np.ones(x.shape, "f4"), shapes.batch_stats)
    state = start(network.optimizer, params, statistics)

    def step_on(backend):
        def step(state, images, labels):
            def loss(logits):
                losses = optax.softmax_cross_entropy_with_integer_labels
                return losses(logits, whole_batch(labels)).mean()

            return network.update(state, images, key, loss)

        arguments = state, images[None], labels[None]
        with monkeypatch.context() as patch, jax.default_matmul_precision("highest"):
            patch.setattr(jax, "default_backend", lambda: backend)
            lowered = jax.pmap(step, AXIS, in_axes=(None, 0, 0)).lower(*arguments)
            after, loss, logits = jax.device_get(lowered.compile()(*arguments))
        # After the first step, the momentum is the gradient.
        parts = logits, loss, after.optimizer_state, after.params, after.batch_stats
        joined = [np.concatenate([x.ravel() for x in jax.tree.leaves(part)]) for part in parts]
        return lowered.as_text().count("stablehlo.convolution"), joined

    (on_cpu, found), (on_gpu, expected) = step_on("cpu"), step_on("gpu")
    assert on_cpu < on_gpu
    assert max(map(relative_error, found, expected)) < 1e-4
