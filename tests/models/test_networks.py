import functools
import hashlib

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from flax import traverse_util

from tests.marks import slow_except
from transts_jax.models import MODELS

# With 10 classes, and the embedding's length, which gives the count for any other number.
SIZES = {
    "linear": (30_730, 3072),
    "mlp": (855_050, 256),
    "cnn": (268_650, 128),
    "resnet18": (11_173_962, 512),
    "resnet34": (21_282_122, 512),
    "resnet50": (23_520_842, 2048),
    "resnet110": (45_864_522, 2048),
    "preact_resnet18": (11_172_170, 512),
    "wide_resnet26_10": (36_481_434, 640),
    "densenet121": (6_956_298, 1024),
    "vit": (9_523_722, 512),
    "npc_mnist": (10_040_074, 256),
    "npc_cifar": (4_434_570, 128),
    "resnet18_imagenet": (11_181_642, 512),
    "resnet50_imagenet": (23_528_522, 2048),
}

# Digests of the variables' names. If one changes, stored checkpoints no longer load.
NAME_DIGESTS = {
    "linear": "3be180f3",
    "mlp": "96e2839b",
    "cnn": "7b7d1598",
    "resnet18": "724fc812",
    "resnet34": "1e44b39e",
    "resnet50": "62b84189",
    "resnet110": "313f5087",
    "preact_resnet18": "a4269d26",
    "wide_resnet26_10": "621666e4",
    "densenet121": "611a4ca6",
    "vit": "efe7528b",
    "npc_mnist": "7a17cdfa",
    "npc_cifar": "dfaba74e",
    "resnet18_imagenet": "724fc812",
    "resnet50_imagenet": "62b84189",
}

QUICK = ("mlp", "cnn", "resnet18", "preact_resnet18", "vit", "npc_mnist", "npc_cifar")
NETWORKS = slow_except(MODELS, "linear", *QUICK)
WITH_A_WIDTH = slow_except([name for name in MODELS if name != "linear"], *QUICK)


@functools.cache
def traced(name, num_classes=10, image=None, **options):
    """The outputs and variables of a network in training mode, as shapes."""
    image = image or ((28, 28, 1) if name == "npc_mnist" else (32, 32, 3))
    model = MODELS[name](num_classes=num_classes, **options)

    def run(key):
        keys = {"params": key, "dropout": key}
        return model.init_with_output(keys, jnp.zeros((2, *image)), train=True)

    return jax.eval_shape(run, jax.random.key(0))


def narrow(name):
    return traced(name, width=4, dtype=jnp.bfloat16)


def num_parameters(variables):
    return sum(weights.size for weights in jax.tree.leaves(variables["params"]))


def initial_params(name, **options):
    model = MODELS[name](num_classes=100, **options)
    init = jax.jit(functools.partial(model.init, train=False))
    return jax.device_get(init(jax.random.key(0, impl="rbg"), jnp.zeros((1, 4, 4, 3)))["params"])


@pytest.mark.parametrize("name", NETWORKS)
def test_default_size(name):
    outputs, variables = traced(name)
    assert (num_parameters(variables), outputs.embedding.shape[1]) == SIZES[name]
    assert variables["params"]["head"]["kernel"].shape == (SIZES[name][1], 10)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("name", "num_classes", "count"),
    [
        ("resnet50", 100, 23_705_252),
        ("resnet110", 100, 46_048_932),
        ("wide_resnet26_10", 100, 36_539_124),
        ("densenet121", 100, 7_048_548),
        ("resnet18_imagenet", 1000, 11_689_512),
        ("resnet50_imagenet", 1000, 25_557_032),
    ],
)
def test_published_size_with_more_classes(name, num_classes, count):
    assert num_parameters(traced(name, num_classes)[1]) == count


@pytest.mark.parametrize("name", WITH_A_WIDTH)
def test_narrow_bfloat16_network_keeps_variables_and_outputs_in_float32(name):
    outputs, variables = narrow(name)
    assert outputs.logits.shape == (2, 10)
    assert {leaf.dtype.name for leaf in jax.tree.leaves((outputs, variables))} == {"float32"}
    assert num_parameters(variables) < SIZES[name][0] / 3


@pytest.mark.parametrize("name", NETWORKS)
def test_names_in_checkpoints_are_unchanged(name):
    paths = " ".join(sorted(traverse_util.flatten_dict(traced(name)[1], sep="/")))
    assert hashlib.sha256(paths.encode()).hexdigest()[:8] == NAME_DIGESTS[name]


@pytest.mark.parametrize("side", [8, 28, 64])
def test_vit_has_a_token_per_patch_at_any_width(side):
    params = traced("vit", image=(side, side, 1), width=6, depth=1)[1]["params"]
    assert params["position_embedding"].shape == (1 + (side // 4) ** 2, 6)
    assert "block2_query" not in params


def test_vit_reads_every_patch():
    model = MODELS["vit"](num_classes=3, width=8, depth=1)
    images = np.random.default_rng(0).standard_normal((1, 8, 8, 1), np.float32)

    def logit(images):
        return model.init_with_output(jax.random.key(0, impl="rbg"), images, train=False)[0].logits[
            0, 0
        ]

    assert np.all(jax.jit(jax.grad(logit))(images) != 0)


@pytest.mark.parametrize(
    ("name", "image", "message"),
    [
        ("cnn", (3, 8, 1), "at least 4×4 pixels, got 3×8"),
        ("densenet121", (7, 7, 1), "at least 8×8"),
        ("npc_cifar", (27, 27, 3), "at least 28×28"),
        ("vit", (2, 2, 1), "at least 4×4"),
        ("vit", (8, 10, 1), "multiples of 4, got 8×10"),
        ("resnet18", (8, 8), "rows, height, width, channels"),
    ],
)
def test_unsuitable_images_are_refused(name, image, message):
    with pytest.raises(ValueError, match=message):
        traced(name, image=image)


@pytest.mark.parametrize("size", [{"width": 0}, {"depth": -1}])
def test_impossible_sizes_are_refused(size):
    with pytest.raises(ValueError, match="must be at least"):
        MODELS["vit"](num_classes=10, **size)


def test_kernels_and_biases_start_as_in_pytorch():
    params = initial_params("npc_mnist", width=16)
    for layer in ("conv2", "dense1", "head"):
        kernel, bias = params[layer]["kernel"], params[layer]["bias"]
        bound = np.prod(kernel.shape[:-1]) ** -0.5
        np.testing.assert_allclose([kernel.min(), kernel.max()], [-bound, bound], rtol=0.01)
        np.testing.assert_allclose(kernel.std(), bound / 3**0.5, rtol=0.03)
        np.testing.assert_allclose([bias.min(), bias.max()], [-bound, bound], rtol=0.2)


def test_wide_resnet_convolutions_start_normal_by_fan_out():
    params = initial_params("wide_resnet26_10", width=64, blocks_per_stage=(1,))
    kernel = params["stage1_block1_conv1"]["kernel"]
    assert kernel.shape == (3, 3, 16, 64)
    np.testing.assert_allclose(kernel.std(), (2 / (9 * 64)) ** 0.5, rtol=0.03)
    assert np.abs(kernel).max() > 3 * kernel.std()


@pytest.mark.parametrize(
    ("name", "side"), [("npc_mnist", 4), pytest.param("npc_cifar", 28, marks=pytest.mark.slow)]
)
def test_dropout_and_batch_statistics_do_not_depend_on_the_number_of_devices(name, side):
    images = np.random.default_rng(0).standard_normal((8, side, side, 1), np.float32)
    model = MODELS[name](num_classes=3, width=2, axis_name="devices")
    variables = random_variables(model, images)

    def step(images):
        rngs = {"dropout": jax.random.key(1)}
        return model.apply(variables, images, train=True, rngs=rngs, mutable="batch_stats")

    def on_devices(count):
        # vmap gives a named axis the same meaning as pmap does, and needs only one device.
        mapped = jax.jit(jax.vmap(step, axis_name="devices"))
        with jax.default_matmul_precision("highest"):
            outputs, statistics = mapped(images.reshape(count, -1, side, side, 1))
        return [outputs.logits.reshape(8, 3), *(leaf[-1] for leaf in jax.tree.leaves(statistics))]

    for pair in zip(on_devices(4), on_devices(1), strict=True):
        np.testing.assert_allclose(*pair, rtol=1e-3, atol=1e-3)


def random_variables(model, images):
    """Drawn with NumPy, which saves compiling the initialisers."""
    rng = np.random.default_rng(0)
    shapes = jax.eval_shape(lambda: model.init(jax.random.key(0), images, train=False))
    return jax.tree.map(lambda leaf: rng.standard_normal(leaf.shape, np.float32), shapes)
