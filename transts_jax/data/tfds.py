"""Downloading and reading data sets through tensorflow-datasets, without TensorFlow."""

import contextlib
import functools
import importlib
import json
import os
from collections.abc import Iterator
from pathlib import Path
from types import SimpleNamespace
from typing import Any

import numpy as np

from transts_jax.core.progress import progress_bar, say
from transts_jax.data.dataset import Split

# TFDS calls TensorFlow in these modules only to open files and decode their names.
_MODULES_THAT_OPEN_FILES = (
    "core.download.extractor",
    "image_classification.cifar",
    "image_classification.mnist",
)
# By itself TFDS tries eleven times, and never gives up on a silent server.
_RETRIES = 1
_TIMEOUT_SECONDS = 15
_RECORDS_AT_ONCE = 1000


def load_splits(name: str, advice: str) -> tuple[Split, Split]:
    """Returns the training and test splits in the publisher's order, downloading on first use.

    Args:
        name: The name in TFDS, which keeps its files in `$TFDS_DATA_DIR` or its own default.
        advice: Where else to get the data, for the message if the download fails.
    """
    builder = _builder(name)
    if not builder.is_prepared():
        with _downloading(name, advice):
            # Another process may have prepared it while this one waited for the lock.
            builder = _builder(name)
            builder.download_and_prepare(download_dir=_data_dir() / "downloads")
    return _read_split(builder, "train"), _read_split(builder, "test")


def unpack(name: str, advice: str) -> Path:
    """Returns the unpacked archive of a data set that has just one, downloading on first use.

    This suits large sets of image files. Records would be a third copy, in another order.
    """
    import tensorflow_datasets as tfds

    unpacked = _data_dir() / "unpacked" / name
    if not unpacked.is_dir():
        with _downloading(name, advice):
            if not unpacked.is_dir():
                checksums = tfds.builder_cls(name).url_infos
                (url,) = checksums
                manager = tfds.download.DownloadManager(
                    download_dir=_data_dir() / "downloads",
                    extract_dir=unpacked.parent,
                    url_infos=checksums,
                    dataset_name=name,
                )
                Path(manager.download_and_extract(url)).rename(unpacked)
    return unpacked


def _data_dir() -> Path:
    # TFDS reads the variable only once, on import, and would miss a later change.
    return Path(os.environ.get("TFDS_DATA_DIR") or "~/tensorflow_datasets").expanduser()


def _builder(name: str) -> Any:
    import tensorflow_datasets as tfds

    folder = _data_dir()
    for path in folder.glob(f"{name}/*/dataset_info.json"):
        if json.loads(path.read_bytes()).get("fileFormat") != "array_record":
            # The user's TFRecord copy needs TensorFlow, and TFDS allows no other beside it.
            folder = _data_dir() / "array_record"
    return tfds.builder_cls(name)(data_dir=folder, file_format="array_record")


def _read_split(builder: Any, split: str) -> Split:
    from tensorflow_datasets.core.hashing import Hasher

    count = builder.info.splits[split].num_examples
    images = np.empty((count, *builder.info.features["image"].shape), np.uint8)
    labels = np.empty(count, np.int32)
    # TFDS sorts by a hash of each index. Undoing that gives a seed the same noise from any source.
    original_index = sorted(range(count), key=Hasher(split).hash_key)
    starts = range(0, count, _RECORDS_AT_ONCE)
    try:
        records = builder.as_data_source(split)
        with progress_bar(f"Reading {builder.name}", len(starts)) as advance:
            for start in starts:
                positions = list(range(start, min(start + _RECORDS_AT_ONCE, count)))
                for position, record in zip(
                    positions, records.__getitems__(positions), strict=True
                ):
                    row = original_index[position]
                    images[row], labels[row] = record["image"], record["label"]
                advance(split)
    except (OSError, RuntimeError, ValueError, IndexError) as error:
        raise ValueError(
            f"{builder.data_dir} is damaged ({type(error).__name__}). Delete it and run again."
        ) from error
    return Split(images, labels)


@contextlib.contextmanager
def _downloading(name: str, advice: str) -> Iterator[None]:
    """Lets one process at a time download, and turns any failure into advice."""
    from filelock import FileLock
    from tensorflow_datasets.core.download import download_manager, extractor, util

    folder = _data_dir()
    say(f"Downloading {name} to {folder}.")
    try:
        folder.mkdir(parents=True, exist_ok=True)
        with FileLock(folder / f".{name}.lock"), _patched():
            yield
    except (
        OSError,
        util.DownloadError,
        extractor.ExtractError,
        download_manager.NonMatchingChecksumError,
    ) as error:
        reason = getattr(error, "strerror", None) or type(error).__name__
        raise FileNotFoundError(
            f"Could not download {name} to {folder} ({reason}). {advice}"
        ) from error


@contextlib.contextmanager
def _patched() -> Iterator[None]:
    """Replaces what needs TensorFlow, and what would wait too long for the network."""
    from PIL import Image
    from tensorflow_datasets.core.download import downloader
    from tensorflow_datasets.core.features import image_feature

    stand_in = SimpleNamespace(
        io=SimpleNamespace(gfile=SimpleNamespace(GFile=open)),
        compat=SimpleNamespace(as_text=os.fsdecode),
    )

    def encode_with_pillow(encoder: Any, pixels: Any) -> bytes:
        grey = pixels.shape[-1] == 1
        return encoder._encode_pil_image(Image.fromarray(pixels[..., 0] if grey else pixels))

    replacements: list[tuple[Any, str, Any]] = [
        (image_feature._ImageEncoder, "_encode_image", encode_with_pillow),
        (downloader, "MAX_RETRIES", _RETRIES),
        (
            downloader,
            "_open_url",
            functools.partial(downloader._open_url, timeout=_TIMEOUT_SECONDS),
        ),
        *(
            (importlib.import_module(f"tensorflow_datasets.{module}"), "tf", stand_in)
            for module in _MODULES_THAT_OPEN_FILES
        ),
    ]
    with contextlib.ExitStack() as stack:
        # Not mock.patch: its look at the lazy `tf` would import TensorFlow.
        for owner, attribute, replacement in replacements:
            stack.callback(setattr, owner, attribute, vars(owner)[attribute])
            setattr(owner, attribute, replacement)
        yield
