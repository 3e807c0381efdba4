"""Images from the web, whose training labels have real noise: ANIMAL-10N, Food-101, Clothing1M."""

from pathlib import Path

import numpy as np

from transts_jax.data import image_files, published, tfds
from transts_jax.data.dataset import Dataset, Source, Split
from transts_jax.data.image_files import DEFAULT_SIDE, ImageFiles

_ANIMALS = (
    *("cat", "lynx", "wolf", "coyote", "cheetah"),
    *("jaguar", "chimpanzee", "orangutan", "hamster", "guinea pig"),
)
_ANIMAL_SIDE = 64
_HEADER_BYTES = 8  # An id and a label, both big-endian.
_ANIMAL_ADVICE = (
    "Request ANIMAL-10N at https://dm.kaist.ac.kr/datasets/animal-10n, unpack it and pass its "
    "folder as --config.data.dir."
)


def load_animal10n(source: Source) -> Dataset:
    """Reads five pairs of animals that people confuse, from binary files or else from images."""
    source.refuse_unused("animal10n")
    folder = source.required_folder("animal10n", _ANIMAL_ADVICE)
    # Copies differ in what the unpacked folder is called.
    subfolders = [
        path.name
        for path in (image_files.subfolders(folder) if folder.is_dir() else ())
        if path.name.lower().startswith(("animal", "raw_image", "binary"))
    ]
    subfolders += [f"{name}/raw_image" for name in subfolders]
    first = published.find(folder, ("data_batch_1.bin", "training"), subfolders)
    if first is None:
        raise published.missing(folder, "data_batch_1.bin or training/", _ANIMAL_ADVICE)
    read, test_name = (
        (_read_animal_images, "testing")
        if first.is_dir()
        else (_read_animal_records, "test_batch.bin")
    )
    if not first.with_name(test_name).exists():
        raise published.missing(first.parent, test_name, _ANIMAL_ADVICE)
    return Dataset(read(first), read(first.with_name(test_name)), _ANIMALS, train_labels_noisy=True)


def _read_animal_records(path: Path) -> Split:
    records = published.split_records(path.read_bytes(), _HEADER_BYTES + 3 * _ANIMAL_SIDE**2, path)
    labels = records[:, :_HEADER_BYTES].copy().view(">u4")[:, 1]
    images = published.interleave_planes(records[:, _HEADER_BYTES:], _ANIMAL_SIDE)
    return Split(images, published.checked_labels(labels, len(_ANIMALS), path))


def _read_animal_images(folder: Path) -> Split:
    names = [name for name in image_files.files_under(folder) if image_files.is_image(name)]
    if not names:
        raise published.missing(folder, "images", _ANIMAL_ADVICE)
    prefixes = [name.partition("_")[0] for name in names]
    for name, prefix in zip(names, prefixes, strict=True):
        if not prefix.isdecimal() or int(prefix) >= len(_ANIMALS):
            raise ValueError(f"The name of {folder / name} does not start with a label, 0_ to 9_.")
    labels = published.checked_labels([int(prefix) for prefix in prefixes], len(_ANIMALS), folder)
    return Split(
        ImageFiles.from_names(folder, names, _ANIMAL_SIDE, _ANIMAL_SIDE).decoded_if_small(), labels
    )


_FOOD_ADVICE = (
    "Fetch food-101.tar.gz from https://data.vision.ee.ethz.ch/cvl/datasets_extra/food-101/, "
    "unpack it and pass its folder as --config.data.dir."
)


def load_food101(source: Source) -> Dataset:
    """Reads the publisher's folder, which TFDS downloads on first use if none is given.

    The training labels were left uncleaned on purpose.
    """
    source.refuse_unused("food101", image_size=True)
    folder = source.folder or tfds.unpack("food101", _FOOD_ADVICE)
    classes_path = published.find(folder, ["meta/classes.txt"], ["food-101"])
    if classes_path is None:
        raise published.missing(folder, "meta/classes.txt", _FOOD_ADVICE)
    meta = classes_path.parent
    class_names = tuple(published.read_lines(classes_path, _FOOD_ADVICE))
    label_of = {name: label for label, name in enumerate(class_names)}

    def read(path_list: str) -> Split:
        stems = published.read_lines(meta / path_list, _FOOD_ADVICE)
        labels = np.array([label_of.get(stem.partition("/")[0], -1) for stem in stems], np.int32)
        if labels.min() < 0:
            raise ValueError(
                f"{meta / path_list} lists {stems[labels.argmin()]!r}, whose class is not in "
                f"{classes_path}. Fetch them again."
            )
        names, side = [f"{stem}.jpg" for stem in stems], source.image_size or DEFAULT_SIDE
        return Split(
            published.listed_images(meta.parent / "images", names, side, _FOOD_ADVICE), labels
        )

    return Dataset(read("train.txt"), read("test.txt"), class_names, train_labels_noisy=True)


_GARMENTS = (
    *("T-shirt", "shirt", "knitwear", "chiffon", "sweater", "hoodie", "windbreaker"),
    *("jacket", "down coat", "suit", "shawl", "dress", "vest", "underwear"),
)
_CLOTHING_ADVICE = (
    "Request Clothing1M from its authors (https://github.com/Cysu/noisy_label), unpack the lists "
    "and all the images into one folder and pass it as --config.data.dir."
)
_CLOTHING_FOLDERS = ("clothing1m", "clothing1M", "Clothing1M")
_CLOTHING_SUBFOLDERS = (
    "annotations",
    *_CLOTHING_FOLDERS,
    *(f"{name}/annotations" for name in _CLOTHING_FOLDERS),
)


def load_clothing1m(source: Source) -> Dataset:
    """Reads a million shop images, labelled from the text around them.

    It returns the noisy training list and the clean test list. The other clean lists go unused.
    """
    source.refuse_unused("clothing1m", image_size=True)
    folder = source.required_folder("clothing1m", _CLOTHING_ADVICE)
    train_list = published.find(folder, ["noisy_train_key_list.txt"], _CLOTHING_SUBFOLDERS)
    if train_list is None:
        raise published.missing(folder, "noisy_train_key_list.txt", _CLOTHING_ADVICE)
    lists, side = train_list.parent, source.image_size or DEFAULT_SIDE
    train = _read_clothing_split(train_list, lists / "noisy_label_kv.txt", side)
    test = _read_clothing_split(
        lists / "clean_test_key_list.txt", lists / "clean_label_kv.txt", side
    )
    return Dataset(train, test, _GARMENTS, train_labels_noisy=True)


def _read_clothing_split(list_path: Path, labels_path: Path, side: int) -> Split:
    # Many copies drop this prefix on disk, and some in the lists.
    names = [
        line.removeprefix("images/") for line in published.read_lines(list_path, _CLOTHING_ADVICE)
    ]
    label_of = _read_clothing_labels(labels_path)
    try:
        listed = [label_of[name] for name in names]
    except KeyError as error:
        raise ValueError(
            f"{labels_path} has no label for {error}, which {list_path} lists. Fetch them again."
        ) from None
    labels = published.checked_labels(listed, len(_GARMENTS), labels_path)
    lists = list_path.parent
    home = lists.parent if lists.name == "annotations" else lists
    root = home if (home / names[0]).is_file() else home / "images"
    return Split(published.listed_images(root, names, side, _CLOTHING_ADVICE), labels)


def _read_clothing_labels(path: Path) -> dict[str, int]:
    label_of = {}
    for line in published.read_lines(path, _CLOTHING_ADVICE):
        try:
            name, label = line.rsplit(maxsplit=1)
            label_of[name.removeprefix("images/")] = int(label)
        except ValueError:
            raise ValueError(
                f"{path} has the line {line!r}, not a path and a label. Fetch it again."
            ) from None
    return label_of
