"""A user's own images, in a folder for each class."""

from pathlib import Path

import numpy as np

from transts_jax.core.progress import say
from transts_jax.data import listing, own_data, published
from transts_jax.data.dataset import Dataset, Split
from transts_jax.data.image_files import DEFAULT_SIDE, ImageFiles
from transts_jax.data.source import Source

_ADVICE = (
    "Put the images in DIR/CLASS/, or in DIR/train/CLASS/ with optional DIR/val and DIR/test, "
    "and pass DIR as --config.data.dir."
)
_UNREADABLE_SUFFIXES = (".heic", ".heif", ".jxl", ".dng", ".dcm", ".svg")
# A camera's photographs agree in size too, but no network here could train on them whole.
_MAX_KEPT_PIXELS = 1024 * 1024
_SIZE_SAMPLE = 200


def load(source: Source) -> Dataset:
    """Reads DIR/CLASS/*, or DIR/train/CLASS/* with optional DIR/val and DIR/test."""
    source.refuse_unused("image_folders", image_size=True)
    root = source.required_folder("image_folders", _ADVICE)
    if not root.is_dir():
        raise published.missing(root, "images", _ADVICE)
    folders = _split_folders(root)
    listed = {split: _images_by_class(folder, root) for split, folder in folders.items()}
    class_names = tuple(listed["train"])
    if not class_names:
        raise published.missing(folders["train"], "folders of images", _ADVICE)
    if folders["train"] == root and all(map(_split_named, class_names)):
        raise ValueError(f"{root} has splits but no train/CLASS/ folders. {_ADVICE}")

    names, labels = {}, {}
    for split, by_class in listed.items():
        if unknown := [name for name in by_class if name not in class_names]:
            raise ValueError(
                f"{folders[split]} has the class {unknown[0]!r}, but {folders['train']} has no "
                "images of it. Class folders must be named alike in every split."
            )
        if by_class:
            names[split] = [name for members in by_class.values() for name in members]
            indices = np.array([class_names.index(name) for name in by_class], np.int32)
            labels[split] = np.repeat(indices, [len(members) for members in by_class.values()])

    if source.image_size is None:
        height, width = _default_size(root, [name for part in names.values() for name in part])
    else:
        height = width = source.image_size
    splits = {
        split: Split(ImageFiles.from_names(root, names[split], height, width), labels[split])
        for split in names
    }
    return own_data.assemble(splits, class_names, root)


def _split_named(name: str) -> str | None:
    spellings = own_data.SPLIT_SPELLINGS
    return next((split for split in spellings if name.lower() in spellings[split]), None)


def _split_folders(root: Path) -> dict[str, Path]:
    named = [(_split_named(folder.name), folder) for folder in listing.subfolders(root)]
    # Without folders inside it, "train" is a class, as among vehicles.
    if not any(split == "train" and listing.subfolders(folder) for split, folder in named):
        return {"train": root}
    folders: dict[str, Path] = {}
    for split, folder in named:
        if split is None:
            say(f"Skipping {folder}, which is not named train, val or test.")
        elif folders.setdefault(split, folder) != folder:
            raise ValueError(f"Both {folders[split]} and {folder} could be the {split} split.")
    return folders


def _images_by_class(folder: Path, root: Path) -> dict[str, list[str]]:
    """Returns each class's images, as paths relative to `root`."""
    prefix = "" if folder == root else f"{folder.name}/"
    by_class: dict[str, list[str]] = {}
    loose, unreadable = [], []
    for name in listing.files_under(folder):
        if name.lower().endswith(_UNREADABLE_SUFFIXES):
            unreadable.append(name)
        elif listing.is_image(name) and "/" in name:
            by_class.setdefault(name.partition("/")[0], []).append(prefix + name)
        elif listing.is_image(name):
            loose.append(name)
    for skipped, reason in (
        (unreadable, "in a format that must be converted to JPEG or PNG first"),
        (loose, "outside any class folder"),
    ):
        if skipped:
            say(f"Skipping {len(skipped):,} image(s) {reason}, such as {folder / skipped[0]}.")
    return by_class


def _default_size(root: Path, names: list[str]) -> tuple[int, int]:
    from transts_jax.data.decoding import upright_size

    sample = [upright_size(root / name) for name in names[:: 1 + len(names) // _SIZE_SAMPLE]]
    height, width = sample[0]
    if (
        height * width <= _MAX_KEPT_PIXELS
        and len(set(sample)) == 1
        and all(upright_size(root / name) == (height, width) for name in names)
    ):
        return height, width
    side = min(DEFAULT_SIDE, int(np.median([min(size) for size in sample])))
    say(f"Scaling the images to {side}×{side}. Set data.image_size for another size.")
    return side, side
