"""CIFAR-10 and CIFAR-100, from the publisher's binary or python files, or through TFDS."""

import dataclasses
import tarfile
import zlib
from collections.abc import Mapping
from pathlib import Path, PurePosixPath

import numpy as np

from transts_jax.data import cifar_classes, published, tfds
from transts_jax.data.dataset import Dataset, Split
from transts_jax.data.pickles import unpickle_arrays
from transts_jax.data.source import Source

_SIDE = 32
_IMAGE_BYTES = 3 * _SIDE * _SIDE


@dataclasses.dataclass(frozen=True)
class Cifar:
    """One of the two sets.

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
        return (
            folder
            if folder.name in archives and folder.is_file()
            else (published.find(folder, archives))
        )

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
    class_names=cifar_classes.CIFAR10_NAMES,
    class_map=cifar_classes.CIFAR10_CLASS_MAP,
)
CIFAR100 = Cifar(
    name="cifar100",
    archive_prefix="cifar-100",
    subfolders=("cifar-100-binary", "cifar-100-python"),
    batches=("train", "test"),
    label_key="fine_labels",
    label_bytes=2,
    class_names=cifar_classes.CIFAR100_NAMES,
    superclasses=cifar_classes.CIFAR100_SUPERCLASSES,
)
