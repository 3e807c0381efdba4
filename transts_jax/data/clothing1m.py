"""Clothing1M: a million shop images, labelled from the text around them."""

from pathlib import Path

from transts_jax.data import published
from transts_jax.data.dataset import Dataset, Split
from transts_jax.data.image_files import DEFAULT_SIDE
from transts_jax.data.source import Source

_NAMES = (
    *("T-shirt", "shirt", "knitwear", "chiffon", "sweater", "hoodie", "windbreaker"),
    *("jacket", "down coat", "suit", "shawl", "dress", "vest", "underwear"),
)
_ADVICE = (
    "Request Clothing1M from its authors (https://github.com/Cysu/noisy_label), unpack the lists "
    "and all the images into one folder and pass it as --config.data.dir."
)
_FOLDER_NAMES = ("clothing1m", "clothing1M", "Clothing1M")
_SUBFOLDERS = ("annotations", *_FOLDER_NAMES, *(f"{name}/annotations" for name in _FOLDER_NAMES))


def load(source: Source) -> Dataset:
    """Returns the noisy training list and the clean test list. The other clean lists go unused."""
    source.refuse_unused("clothing1m", image_size=True)
    folder = source.required_folder("clothing1m", _ADVICE)
    train_list = published.find(folder, ["noisy_train_key_list.txt"], _SUBFOLDERS)
    if train_list is None:
        raise published.missing(folder, "noisy_train_key_list.txt", _ADVICE)
    lists, side = train_list.parent, source.image_size or DEFAULT_SIDE
    train = _read_split(train_list, lists / "noisy_label_kv.txt", side)
    test = _read_split(lists / "clean_test_key_list.txt", lists / "clean_label_kv.txt", side)
    return Dataset(train, test, _NAMES, train_labels_noisy=True)


def _read_split(list_path: Path, labels_path: Path, side: int) -> Split:
    # Many copies drop this prefix on disk, and some in the lists.
    names = [line.removeprefix("images/") for line in published.read_lines(list_path, _ADVICE)]
    label_of = _read_labels(labels_path)
    try:
        listed = [label_of[name] for name in names]
    except KeyError as error:
        raise ValueError(
            f"{labels_path} has no label for {error}, which {list_path} lists. Fetch them again."
        ) from None
    labels = published.checked_labels(listed, len(_NAMES), labels_path)
    lists = list_path.parent
    home = lists.parent if lists.name == "annotations" else lists
    root = home if (home / names[0]).is_file() else home / "images"
    return Split(published.listed_images(root, names, side, _ADVICE), labels)


def _read_labels(path: Path) -> dict[str, int]:
    label_of = {}
    for line in published.read_lines(path, _ADVICE):
        try:
            name, label = line.rsplit(maxsplit=1)
            label_of[name.removeprefix("images/")] = int(label)
        except ValueError:
            raise ValueError(
                f"{path} has the line {line!r}, not a path and a label. Fetch it again."
            ) from None
    return label_of
