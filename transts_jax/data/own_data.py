"""A user's own data: a `Dataset` of whichever splits they supplied, and their folders of images."""

import dataclasses
from collections.abc import Mapping
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from transts_jax.core.progress import say
from transts_jax.data import image_files, published
from transts_jax.data.dataset import Dataset, Source, Split
from transts_jax.data.image_files import DEFAULT_SIDE, ImageFiles

SPLIT_SPELLINGS = {
    "train": ("train", "training"),
    "val": ("val", "valid", "validation"),
    "test": ("test", "testing"),
}
_ADVICE = (
    "Put the images in DIR/CLASS/, or in DIR/train/CLASS/ with optional DIR/val and DIR/test, "
    "and pass DIR as --config.data.dir."
)
_UNREADABLE_SUFFIXES = (".heic", ".heif", ".jxl", ".dng", ".dcm", ".svg")
# A camera's photographs agree in size too, but no network here could train on them whole.
_MAX_KEPT_PIXELS = 1024 * 1024
_SIZE_SAMPLE = 200


def assemble(
    splits: Mapping[str, Split],
    class_names: tuple[str, ...],
    origin: Path | str,
    clean_labels: Mapping[str, NDArray[np.int32]] | None = None,
) -> Dataset:
    """Appends "val" to "train", and holds out a tenth of "train" if there is no "test".

    `clean_labels` are the true classes of "train", and of "val" if there is one.
    """
    train, test, val_rows = splits["train"], splits.get("test"), None
    clean = dict(clean_labels or {})
    row = "row" if train.holds_features else "image"
    if len(np.unique(train.labels)) < 2:
        raise ValueError(
            f"Every training {row} in {origin} is of the class {class_names[train.labels[0]]!r}. "
            "At least two classes are needed."
        )
    if test is None:
        held_out = _fixed_tenth(train.labels)
        if not held_out.any():
            raise ValueError(f"{origin} has one {row} of each class, which leaves none to test on.")
        train, test = train.take(np.flatnonzero(~held_out)), train.take(np.flatnonzero(held_out))
        if clean:
            test = Split(test.images, clean["train"][held_out])
            clean["train"] = clean["train"][~held_out]
    if "val" in splits:
        val_rows = len(train) + np.arange(len(splits["val"]))
        train = _joined(train, splits["val"])
    return Dataset(
        _decoded_if_small(train),
        _decoded_if_small(test),
        class_names,
        train_labels_noisy=True,
        train_clean_labels=np.concatenate([clean[x] for x in sorted(clean)]) if clean else None,
        test_labels_noisy="test" not in splits and not clean,
        val_rows=val_rows,
    )


def _fixed_tenth(labels: NDArray[np.int32]) -> NDArray[np.bool_]:
    """Marks about a tenth of each class, but never its only row."""
    # NumPy promises that RandomState, unlike Generator, gives the same draws in every release.
    shuffled = np.random.RandomState(0).permutation(len(labels))
    by_class = shuffled[np.argsort(labels[shuffled], kind="stable")]
    spare = by_class[1:][np.diff(labels[by_class]) == 0]
    count = min(max(len(labels) // 10, 1), len(spare))
    held_out = np.zeros(len(labels), bool)
    held_out[spare[(2 * np.arange(count) + 1) * len(spare) // (2 * count)]] = True
    return held_out


def _joined(first: Split, second: Split) -> Split:
    labels = np.concatenate([first.labels, second.labels])
    if isinstance(first.images, ImageFiles) and isinstance(second.images, ImageFiles):
        names = np.concatenate([first.images.names, second.images.names])
        return Split(dataclasses.replace(first.images, names=names), labels)
    return Split(np.concatenate([first.images[:], second.images[:]]), labels)


def _decoded_if_small(split: Split) -> Split:
    if isinstance(split.images, ImageFiles):
        return Split(split.images.decoded_if_small(), split.labels)
    return split


def load_image_folders(source: Source) -> Dataset:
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
    return assemble(splits, class_names, root)


def _split_named(name: str) -> str | None:
    spellings = SPLIT_SPELLINGS
    return next((split for split in spellings if name.lower() in spellings[split]), None)


def _split_folders(root: Path) -> dict[str, Path]:
    named = [(_split_named(folder.name), folder) for folder in image_files.subfolders(root)]
    # Without folders inside it, "train" is a class, as among vehicles.
    if not any(split == "train" and image_files.subfolders(folder) for split, folder in named):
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
    for name in image_files.files_under(folder):
        if name.lower().endswith(_UNREADABLE_SUFFIXES):
            unreadable.append(name)
        elif image_files.is_image(name) and "/" in name:
            by_class.setdefault(name.partition("/")[0], []).append(prefix + name)
        elif image_files.is_image(name):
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
