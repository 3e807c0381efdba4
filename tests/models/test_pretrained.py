import functools
import pickle

import huggingface_hub
import jax
import jax.numpy as jnp
import numpy as np
import pytest
from safetensors.numpy import save_file

from transts_jax.models import MODELS
from transts_jax.models.pretrained import load_pretrained

WIDTH, SOURCE_CLASSES = 2, 7


def pytorch_tensors(blocks_per_stage=(3, 4, 6, 3), width=WIDTH):
    """A narrow ResNet with bottlenecks, under PyTorch's names and in its layouts."""
    rng = np.random.default_rng(0)
    shapes = {"fc.weight": (SOURCE_CLASSES, 32 * width), "fc.bias": (SOURCE_CLASSES,)}

    def add(conv, norm, inputs, outputs, size):
        shapes[f"{conv}.weight"] = (outputs, inputs, size, size)
        for leaf in ("weight", "bias", "running_mean", "running_var"):
            shapes[f"{norm}.{leaf}"] = (outputs,)
        shapes[f"{norm}.num_batches_tracked"] = ()

    add("conv1", "bn1", 3, width, 7)
    inputs = width
    for stage, num_blocks in enumerate(blocks_per_stage):
        inner = width * 2**stage
        for block in range(num_blocks):
            name = f"layer{stage + 1}.{block}"
            add(f"{name}.conv1", f"{name}.bn1", inputs, inner, 1)
            add(f"{name}.conv2", f"{name}.bn2", inner, inner, 3)
            add(f"{name}.conv3", f"{name}.bn3", inner, 4 * inner, 1)
            if block == 0:
                add(f"{name}.downsample.0", f"{name}.downsample.1", inputs, 4 * inner, 1)
            inputs = 4 * inner
    return {name: rng.random(shape, np.float32) for name, shape in shapes.items()}


@functools.cache
def fresh(num_classes=SOURCE_CLASSES, name="resnet50_imagenet"):
    model = MODELS[name](num_classes=num_classes, width=WIDTH)
    images = jnp.zeros((1, 8, 8, 3))
    shapes = jax.eval_shape(lambda: model.init(jax.random.key(0), images, train=False))
    return jax.tree.map(lambda leaf: np.full(leaf.shape, -1, leaf.dtype), shapes)


def saved(tensors, folder):
    save_file(tensors, folder / "model.safetensors")
    return str(folder / "model.safetensors")


def test_every_variable_is_filled_from_its_own_tensor(tmp_path):
    tensors = pytorch_tensors()
    variables = load_pretrained(fresh(), saved(tensors, tmp_path))
    params, statistics = variables["params"], variables["batch_stats"]

    assert jax.tree.map(np.shape, variables) == jax.tree.map(np.shape, fresh())
    assert all((leaf >= 0).all() for leaf in jax.tree.leaves(variables))
    assert all((leaf == -1).all() for leaf in jax.tree.leaves(fresh()))
    assert params["stem_conv"]["kernel"][5, 6, 2, 1] == tensors["conv1.weight"][1, 2, 5, 6]
    for ours, name in [
        (params["head"]["kernel"].T, "fc.weight"),
        (params["stage3_block6_norm2"]["scale"], "layer3.5.bn2.weight"),
        (statistics["stage2_block1_shortcut_norm"]["var"], "layer2.0.downsample.1.running_var"),
        (statistics["stem_norm"]["mean"], "bn1.running_mean"),
    ]:
        np.testing.assert_array_equal(ours, tensors[name])


def test_the_fresh_head_stays_for_another_number_of_classes(tmp_path):
    saved(pytorch_tensors(), tmp_path)
    params = load_pretrained(jax.device_put(fresh(3)), str(tmp_path))["params"]
    np.testing.assert_array_equal(params["head"]["kernel"], np.full((32 * WIDTH, 3), -1))
    np.testing.assert_array_equal(params["head"]["bias"], [-1] * 3)
    assert (params["stem_conv"]["kernel"] >= 0).all()


@pytest.mark.parametrize("dtype", [np.float16, jnp.bfloat16])
def test_half_precision_weights_become_float32(dtype, tmp_path):
    tensors = {name: tensor.astype(dtype) for name, tensor in pytorch_tensors().items()}
    variables = load_pretrained(fresh(), saved(tensors, tmp_path))
    assert {leaf.dtype.name for leaf in jax.tree.leaves(variables)} == {"float32"}
    np.testing.assert_array_equal(
        variables["params"]["head"]["bias"], np.float32(tensors["fc.bias"])
    )


@pytest.mark.parametrize(
    ("architecture", "message"),
    [
        ({"width": 3}, "does not fit this ResNet-50: .* has shape"),
        ({"blocks_per_stage": (2, 2, 2, 2)}, "does not fit this ResNet-50: .* is missing"),
        ({"blocks_per_stage": (3, 4, 7, 3)}, "not a ResNet-50: it has extra tensors"),
    ],
)
def test_weights_of_another_architecture_are_refused(architecture, message, tmp_path):
    with pytest.raises(ValueError, match=message):
        load_pretrained(fresh(), saved(pytorch_tensors(**architecture), tmp_path))


def test_another_network_is_refused_before_any_file_is_read():
    with pytest.raises(ValueError, match="only the model 'resnet50_imagenet'"):
        load_pretrained(fresh(name="resnet18"), "absent.safetensors")


@pytest.mark.parametrize(
    "damage", [lambda data: data[:-100], lambda data: b"", lambda data: pickle.dumps({})]
)
def test_a_damaged_or_pickled_file_is_refused(damage, tmp_path):
    source = saved(pytorch_tensors(), tmp_path)
    path = tmp_path / "model.safetensors"
    path.write_bytes(damage(path.read_bytes()))
    with pytest.raises(ValueError, match="truncated or is not a safetensors file"):
        load_pretrained(fresh(), source)


@pytest.mark.parametrize("source", ["weights/absent.safetensors", "./a/b", "resnet50"])
def test_a_missing_file_is_not_taken_for_a_model_name(source, monkeypatch):
    monkeypatch.setattr(huggingface_hub, "hf_hub_download", None)
    with pytest.raises(FileNotFoundError, match="There is no file"):
        load_pretrained(fresh(), source)


def test_a_model_name_is_downloaded(tmp_path, monkeypatch):
    hub = {("owner/resnet50.a1", "model.safetensors"): saved(pytorch_tensors(), tmp_path)}
    monkeypatch.setattr(huggingface_hub, "hf_hub_download", lambda *request: hub[request])
    assert (load_pretrained(fresh(), "owner/resnet50.a1")["params"]["head"]["bias"] >= 0).all()


def test_a_failed_download_says_what_to_do_in_one_line(monkeypatch):
    def offline(*request):
        raise ConnectionError("several\nlines")

    monkeypatch.setattr(huggingface_hub, "hf_hub_download", offline)
    with pytest.raises(FileNotFoundError, match=r"\ACannot download .* give a file's path\.\Z"):
        load_pretrained(fresh(), "owner/resnet50")
