"""Downloading and reading data sets through tensorflow-datasets, without TensorFlow."""

import contextlib
import importlib
import os
from collections.abc import Iterator
from types import SimpleNamespace
from typing import Any

import numpy as np

from transts_jax.data.dataset import Split

# TFDS calls TensorFlow in these modules only to open files and decode their names.
_MODULES_THAT_OPEN_FILES = (
    "core.download.extractor",
    "image_classification.cifar",
    "image_classification.mnist",
)


def load_splits(name: str, source: str) -> tuple[Split, Split]:
    """Returns the training and test splits in the publisher's order, downloading on first use.

    Args:
        name: The name in TFDS, which keeps its files in `$TFDS_DATA_DIR` or its own default.
        source: Where else to get the data, for the message if the download fails.
    """
    import tensorflow_datasets as tfds

    builder = tfds.builder(name, file_format="array_record")
    if not builder.is_prepared():
        try:
            with _without_tensorflow():
                builder.download_and_prepare()
        except (OSError, tfds.download.DownloadError) as error:
            raise FileNotFoundError(
                f"Could not download {name} ({type(error).__name__}). {source}"
            ) from error
    return _read_split(builder, "train"), _read_split(builder, "test")


def _read_split(builder: Any, split: str) -> Split:
    from tensorflow_datasets.core.hashing import Hasher

    records = list(builder.as_data_source(split))
    images = np.stack([record["image"] for record in records])
    labels = np.array([record["label"] for record in records], np.int32)
    # TFDS sorts by a hash of each index. Undoing that gives a seed the same noise from any source.
    original_index = sorted(range(len(records)), key=Hasher(split).hash_key)
    return Split(images, labels).take(np.argsort(original_index))


@contextlib.contextmanager
def _without_tensorflow() -> Iterator[None]:
    from unittest import mock

    from PIL import Image

    stand_in = SimpleNamespace(
        io=SimpleNamespace(gfile=SimpleNamespace(GFile=open)),
        compat=SimpleNamespace(as_text=os.fsdecode),
    )

    def encode_with_pillow(encoder: Any, pixels: Any) -> bytes:
        grey = pixels.shape[-1] == 1
        return encoder._encode_pil_image(Image.fromarray(pixels[..., 0] if grey else pixels))

    features = importlib.import_module("tensorflow_datasets.core.features.image_feature")
    with contextlib.ExitStack() as stack:
        for name in _MODULES_THAT_OPEN_FILES:
            module = importlib.import_module(f"tensorflow_datasets.{name}")
            # Not mock.patch: its look at the lazy `tf` would import TensorFlow.
            stack.callback(setattr, module, "tf", vars(module)["tf"])
            vars(module)["tf"] = stand_in
        encoder = features._ImageEncoder
        stack.enter_context(mock.patch.object(encoder, "_encode_image", encode_with_pillow))
        yield
