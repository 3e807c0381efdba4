"""ANIMAL-10N: five pairs of animals that people confuse, from binary files or raw images."""

from pathlib import Path

from transts_jax.data import listing, published
from transts_jax.data.dataset import Dataset, Split
from transts_jax.data.image_files import ImageFiles
from transts_jax.data.source import Source

_NAMES = (
    *("cat", "lynx", "wolf", "coyote", "cheetah"),
    *("jaguar", "chimpanzee", "orangutan", "hamster", "guinea pig"),
)
_SIDE = 64
_HEADER_BYTES = 8  # An id and a label, both big-endian.
_ADVICE = (
    "Request ANIMAL-10N at https://dm.kaist.ac.kr/datasets/animal-10n, unpack it and pass its "
    "folder as --config.data.dir."
)


def load(source: Source) -> Dataset:
    """Reads the binary files if they are there, else the folders of images."""
    source.refuse_unused("animal10n")
    folder = source.required_folder("animal10n", _ADVICE)
    # Copies differ in what the unpacked folder is called.
    subfolders = [
        path.name
        for path in (listing.subfolders(folder) if folder.is_dir() else ())
        if path.name.lower().startswith(("animal", "raw_image", "binary"))
    ]
    subfolders += [f"{name}/raw_image" for name in subfolders]
    first = published.find(folder, ("data_batch_1.bin", "training"), subfolders)
    if first is None:
        raise published.missing(folder, "data_batch_1.bin or training/", _ADVICE)
    read, test_name = (_read_raw, "testing") if first.is_dir() else (_read_binary, "test_batch.bin")
    if not first.with_name(test_name).exists():
        raise published.missing(first.parent, test_name, _ADVICE)
    return Dataset(read(first), read(first.with_name(test_name)), _NAMES, train_labels_noisy=True)


def _read_binary(path: Path) -> Split:
    records = published.split_records(path.read_bytes(), _HEADER_BYTES + 3 * _SIDE**2, path)
    labels = records[:, :_HEADER_BYTES].copy().view(">u4")[:, 1]
    images = published.interleave_planes(records[:, _HEADER_BYTES:], _SIDE)
    return Split(images, published.checked_labels(labels, len(_NAMES), path))


def _read_raw(folder: Path) -> Split:
    names = [name for name in listing.files_under(folder) if listing.is_image(name)]
    if not names:
        raise published.missing(folder, "images", _ADVICE)
    prefixes = [name.partition("_")[0] for name in names]
    for name, prefix in zip(names, prefixes, strict=True):
        if not prefix.isdecimal() or int(prefix) >= len(_NAMES):
            raise ValueError(f"The name of {folder / name} does not start with a label, 0_ to 9_.")
    labels = published.checked_labels([int(prefix) for prefix in prefixes], len(_NAMES), folder)
    return Split(ImageFiles.from_names(folder, names, _SIDE, _SIDE).decoded_if_small(), labels)
