"""CIFAR-10 and CIFAR-100, and CIFAR-10N and CIFAR-100N, which give them crowd workers' labels."""

import dataclasses
import tarfile
import zipfile
import zlib
from collections.abc import Mapping
from pathlib import Path, PurePosixPath
from typing import Any

import numpy as np

from transts_jax.data import published, tfds
from transts_jax.data.dataset import Dataset, Source, Split
from transts_jax.data.published import unpickle_arrays

# Copies of the data often lack the files of names.
CIFAR10_NAMES = (
    *("airplane", "automobile", "bird", "cat", "deer"),
    *("dog", "frog", "horse", "ship", "truck"),
)
CIFAR10_CLASS_MAP = {9: 1, 2: 0, 4: 7, 3: 5, 5: 3}

_MEMBERS_OF_SUPERCLASSES = (
    "beaver dolphin otter seal whale",
    "aquarium_fish flatfish ray shark trout",
    "orchid poppy rose sunflower tulip",
    "bottle bowl can cup plate",
    "apple mushroom orange pear sweet_pepper",
    "clock keyboard lamp telephone television",
    "bed chair couch table wardrobe",
    "bee beetle butterfly caterpillar cockroach",
    "bear leopard lion tiger wolf",
    "bridge castle house road skyscraper",
    "cloud forest mountain plain sea",
    "camel cattle chimpanzee elephant kangaroo",
    "fox porcupine possum raccoon skunk",
    "crab lobster snail spider worm",
    "baby boy girl man woman",
    "crocodile dinosaur lizard snake turtle",
    "hamster mouse rabbit shrew squirrel",
    "maple_tree oak_tree palm_tree pine_tree willow_tree",
    "bicycle bus motorcycle pickup_truck train",
    "lawn_mower rocket streetcar tank tractor",
)
_SUPERCLASS_OF = {
    name: superclass
    for superclass, members in enumerate(_MEMBERS_OF_SUPERCLASSES)
    for name in members.split()
}
CIFAR100_NAMES = tuple(sorted(_SUPERCLASS_OF))
CIFAR100_SUPERCLASSES = tuple(_SUPERCLASS_OF[name] for name in CIFAR100_NAMES)


_SIDE = 32
_IMAGE_BYTES = 3 * _SIDE * _SIDE


@dataclasses.dataclass(frozen=True)
class Cifar:
    """CIFAR-10 or CIFAR-100, from the publisher's binary or python files, or through TFDS.

    Attributes:
        name: Its name here and in TFDS.
        archive_prefix: What the names of its archives start with.
        subfolders: What the binary and the python archive unpack to.
        batches: The python files, the test split last. The binary ones add ".bin".
        label_key: The labels' key in a python file.
        label_bytes: The bytes before the pixels in a binary record. The last is the class.
    """

    name: str
    archive_prefix: str
    subfolders: tuple[str, str]
    batches: tuple[str, ...]
    label_key: str
    label_bytes: int
    class_names: tuple[str, ...]
    class_map: Mapping[int, int] | None = None
    superclasses: tuple[int, ...] | None = None

    @property
    def advice(self) -> str:
        return (
            f"Fetch {self.archive_prefix}-binary.tar.gz from "
            "https://www.cs.toronto.edu/~kriz/cifar.html and pass its folder as --config.data.dir."
        )

    def load(self, source: Source) -> Dataset:
        """Reads the files in the source's folder, or downloads the set if there is no folder."""
        source.refuse_unused(self.name)
        if source.folder is None:
            train, test = tfds.load_splits(self.name, self.advice)
        else:
            train, test = self._read(source.folder)
        return Dataset(train, test, self.class_names, self.class_map, self.superclasses)

    def find(self, folder: Path) -> Path | None:
        """Returns the first batch if the set is unpacked, else its archive, else None."""
        first = self.batches[0]
        batch = published.find(folder, (f"{first}.bin", first), self.subfolders)
        if batch is not None and batch.is_file():
            return batch
        archives = [
            f"{self.archive_prefix}-{layout}{suffix}"
            for layout in ("binary", "python")
            for suffix in (".tar.gz", ".tar", ".tgz")
        ]
        is_archive = folder.name in archives and folder.is_file()
        return folder if is_archive else published.find(folder, archives)

    def _read(self, folder: Path) -> tuple[Split, Split]:
        found = self.find(folder)
        if found is None:
            raise published.missing(folder, f"{self.name} batches or archive", self.advice)
        unpacked = found.stem == self.batches[0]
        contents = self._read_unpacked(found) if unpacked else self._read_archive(found)
        batches = {origin: self._parse(content, origin) for origin, content in contents.items()}
        *train, test = batches.values()
        full_size = max(map(len, train))
        for origin, batch in zip(batches, train, strict=False):
            if len(batch) < full_size:
                raise ValueError(
                    f"{origin} is cut short: it has {len(batch):,} images and the other batches "
                    f"{full_size:,}. Fetch it again."
                )
        images = np.concatenate([batch.images[:] for batch in train])
        return Split(images, np.concatenate([batch.labels for batch in train])), test

    def _read_unpacked(self, first: Path) -> dict[str, bytes]:
        paths = [first.with_stem(batch) for batch in self.batches]
        for path in paths:
            if not path.is_file():
                raise published.missing(path.parent, path.name, self.advice)
        return {str(path): path.read_bytes() for path in paths}

    def _read_archive(self, path: Path) -> dict[str, bytes]:
        # Read in memory: the folder may be read-only, and no member's name becomes a path.
        found = {}
        try:
            with tarfile.open(path) as archive:
                for member in archive:
                    name = PurePosixPath(member.name)
                    wanted = member.isfile() and name.stem in self.batches
                    if wanted and (file := archive.extractfile(member)):
                        found[name.stem] = f"{path}:{name}", file.read()
                # gzip compares its checksum only once the end has been read.
                while archive.fileobj and archive.fileobj.read(2**20):
                    pass
        except PermissionError:
            raise
        except (tarfile.TarError, EOFError, OSError, zlib.error) as error:
            reason = str(error).partition("\n")[0].rstrip(":")
            raise ValueError(f"{path} is damaged ({reason}). Fetch it again.") from error
        for batch in self.batches:
            if batch not in found:
                raise ValueError(f"{path} has no {batch}. Fetch it again.")
        return dict(found[batch] for batch in self.batches)

    def _parse(self, content: bytes, origin: str) -> Split:
        if origin.endswith(".bin"):
            records = published.split_records(content, self.label_bytes + _IMAGE_BYTES, origin)
            planes, labels = records[:, self.label_bytes :], records[:, self.label_bytes - 1]
        else:
            batch = unpickle_arrays(content, origin)
            planes, labels = (np.asarray(batch.get(key, ())) for key in ("data", self.label_key))
            if planes.dtype != np.uint8 or planes.shape != (labels.size, _IMAGE_BYTES):
                raise ValueError(f"{origin} is not a batch of {self.name}. Fetch it again.")
        indices = published.checked_labels(labels, len(self.class_names), origin)
        return Split(published.interleave_planes(planes, _SIDE), indices)


CIFAR10 = Cifar(
    name="cifar10",
    archive_prefix="cifar-10",
    subfolders=("cifar-10-batches-bin", "cifar-10-batches-py"),
    batches=(*(f"data_batch_{number}" for number in range(1, 6)), "test_batch"),
    label_key="labels",
    label_bytes=1,
    class_names=CIFAR10_NAMES,
    class_map=CIFAR10_CLASS_MAP,
)
CIFAR100 = Cifar(
    name="cifar100",
    archive_prefix="cifar-100",
    subfolders=("cifar-100-binary", "cifar-100-python"),
    batches=("train", "test"),
    label_key="fine_labels",
    label_bytes=2,
    class_names=CIFAR100_NAMES,
    superclasses=CIFAR100_SUPERCLASSES,
)


# CIFAR-N's repository keeps the label files in data/.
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
    """CIFAR-10N or CIFAR-100N. `label_keys` maps our names, default first, to the publisher's."""

    name: str
    images: Cifar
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
    CIFAR10,
    "CIFAR-10_human.pt",
    {
        "worst": "worse_label",
        "aggregate": "aggre_label",
        **{f"random{number}": f"random_label{number}" for number in (1, 2, 3)},
    },
)
CIFAR100N = CifarN("cifar100n", CIFAR100, "CIFAR-100_human.pt", {"noisy": "noisy_label"})
