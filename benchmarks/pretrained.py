"""Checks that pretrained weights give the same logits here as in timm, on a photograph.

pip install -e '.[train,bench]'
python benchmarks/pretrained.py [HUGGING_FACE_NAME]
"""

import argparse
import sys
from unittest import mock

import jax
import numpy as np
import torch
from sklearn.datasets import load_sample_image

from transts_jax.models import MODELS
from transts_jax.models.pretrained import load_pretrained

TOLERANCE = 1e-3
IMAGENET_MEAN, IMAGENET_STD = (0.485, 0.456, 0.406), (0.229, 0.224, 0.225)

# timm imports these, but its ResNet uses none of them.
TORCHVISION_MODULES = (
    "torchvision",
    "torchvision.datasets",
    "torchvision.models",
    "torchvision.models.feature_extraction",
    "torchvision.ops",
    "torchvision.ops.misc",
    "torchvision.transforms",
    "torchvision.transforms.functional",
)


def photograph():
    """The middle 224×224 pixels of scikit-learn's flower, as a normalised batch of one."""
    pixels = load_sample_image("flower.jpg")[None, 101:325, 208:432]
    return ((pixels / 255 - IMAGENET_MEAN) / IMAGENET_STD).astype(np.float32)


def import_timm():
    """Imports timm even where torchvision is missing or was built for another PyTorch."""
    try:
        import torchvision  # noqa: F401
    except (ImportError, RuntimeError):
        placeholder = mock.MagicMock()
        placeholder.FrozenBatchNorm2d = type("FrozenBatchNorm2d", (torch.nn.Module,), {})
        sys.modules.update(dict.fromkeys(TORCHVISION_MODULES, placeholder))
    import timm

    return timm


def timm_logits(name, images):
    model = import_timm().create_model(f"hf-hub:{name}", pretrained=True).eval()
    with torch.no_grad():
        return model(torch.from_numpy(images).permute(0, 3, 1, 2)).numpy()


def our_logits(name, images, num_classes):
    model = MODELS["resnet50_imagenet"](num_classes=num_classes)
    fresh = jax.eval_shape(lambda: model.init(jax.random.key(0), images, train=False))
    predict = jax.jit(lambda variables: model.apply(variables, images, train=False).logits)
    with jax.default_matmul_precision("highest"):
        return np.asarray(predict(load_pretrained(fresh, name)))


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("name", nargs="?", default="timm/resnet50.a1_in1k")
    name = parser.parse_args().name
    images = photograph()
    expected = timm_logits(name, images)
    actual = our_logits(name, images, num_classes=expected.shape[1])
    difference = np.abs(actual - expected).max()
    print(f"{name}: class {actual.argmax()} here, class {expected.argmax()} in timm")
    print(f"The logits differ by at most {difference:.1e} (tolerance: {TOLERANCE}).")
    if not difference <= TOLERANCE:
        sys.exit("The logits disagree.")


if __name__ == "__main__":
    main()
