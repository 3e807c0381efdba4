"""CIFAR-10N and CIFAR-100N: CIFAR's training images with the labels that crowd workers gave."""

import dataclasses
import zipfile
import zlib
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np

from transts_jax.data import cifar, published
from transts_jax.data.dataset import Dataset, Split
from transts_jax.data.pickles import unpickle_arrays
from transts_jax.data.source import Source

# The publisher's repository keeps the label files in data/.
_SUBFOLDERS = ("data", "cifar-10-100n/data", "cifar-10-100n-main/data")
# As TFDS and the publisher's training script call the label sets.
_OTHER_SPELLINGS = {
    "worst_label": "worse_label",
    "noise_label": "noisy_label",
    "noisy100": "noisy_label",
    "aggre": "aggre_label",
    **{f"rand{number}": f"random_label{number}" for number in (1, 2, 3)},
}


@dataclasses.dataclass(frozen=True)
class CifarN:
    """One of the two sets. `label_keys` maps our names, the default first, to the publisher's."""

    name: str
    images: cifar.Cifar
    file_name: str
    label_keys: Mapping[str, str]

    def load(self, source: Source) -> Dataset:
        """Reads the label file, with images from the same folder or else through TFDS."""
        source.refuse_unused(self.name, label_set=True)
        key = self._key(source.label_set)
        advice = (
            f"Fetch {self.file_name} from https://github.com/UCSC-REAL/cifar-10-100n (under "
            "data/) and pass its folder as --config.data.dir."
        )
        folder = source.required_folder(self.name, advice)
        path = folder if folder.is_file() else published.find(folder, [self.file_name], _SUBFOLDERS)
        if path is None:
            raise published.missing(folder, self.file_name, advice)
        stored = _read_torch_file(path)
        for needed in ("clean_label", key):
            if needed not in stored:
                raise ValueError(f"{path} has no {needed}. {advice}")
        clean, noisy = (
            published.checked_labels(stored[name], len(self.images.class_names), path)
            for name in ("clean_label", key)
        )

        with_images = (place for place in (folder, path.parent) if self.images.find(place))
        dataset = self.images.load(Source(next(with_images, None)))
        if len(noisy) != len(clean) or not np.array_equal(clean, dataset.train.labels):
            raise ValueError(
                f"The clean_label of {path} differs from the labels of the {self.images.name} "
                "images, so the noisy labels would land on the wrong images. Both must be "
                f"complete and in the publisher's order. {self.images.advice}"
            )
        train = Split(dataset.train.images, noisy)
        return dataclasses.replace(
            dataset, train=train, train_labels_noisy=True, train_clean_labels=clean
        )

    def _key(self, label_set: str | None) -> str:
        if label_set is None:
            return next(iter(self.label_keys.values()))
        key = {**_OTHER_SPELLINGS, **self.label_keys}.get(label_set, label_set)
        if key not in self.label_keys.values():
            raise ValueError(
                f"Unknown data.label_set {label_set!r} for {self.name}. "
                f"Choose from: {', '.join(self.label_keys)}."
            )
        return key


def _read_torch_file(path: Path) -> dict[str, Any]:
    """Reads what `torch.save` made of a dict of NumPy arrays: a zip file around one pickle."""
    try:
        with zipfile.ZipFile(path) as archive:
            pickles = [name for name in archive.namelist() if name.endswith("/data.pkl")]
            if not pickles:
                raise zipfile.BadZipFile("it has no data.pkl")
            return unpickle_arrays(archive.read(pickles[0]), str(path))
    except (zipfile.BadZipFile, EOFError, zlib.error) as error:
        raise ValueError(
            f"{path} is damaged ({error}). Fetch it again, as the raw file and not its web page."
        ) from error


CIFAR10N = CifarN(
    "cifar10n",
    cifar.CIFAR10,
    "CIFAR-10_human.pt",
    {
        "worst": "worse_label",
        "aggregate": "aggre_label",
        **{f"random{number}": f"random_label{number}" for number in (1, 2, 3)},
    },
)
CIFAR100N = CifarN("cifar100n", cifar.CIFAR100, "CIFAR-100_human.pt", {"noisy": "noisy_label"})
