"""Listing the folders and images that a person would see in a folder."""

import os
from pathlib import Path

IMAGE_SUFFIXES = (
    *(".jpg", ".jpeg", ".jpe", ".jfif", ".png", ".bmp", ".gif", ".tif", ".tiff"),
    *(".webp", ".avif", ".jp2", ".ppm", ".pgm", ".pbm"),
)


def subfolders(folder: Path) -> list[Path]:
    """Returns the visible folders directly in `folder`, sorted by name."""
    return [Path(entry) for entry in _visible_entries(folder) if entry.is_dir()]


def files_under(folder: Path, _ancestors: tuple[Path, ...] = ()) -> list[str]:
    """Returns the visible files at any depth, sorted, as relative paths with forward slashes."""
    real = folder.resolve()
    if real in _ancestors:  # A link back to a folder above.
        return []
    names: list[str] = []
    for entry in _visible_entries(folder):
        if entry.is_dir():
            inside = files_under(Path(entry), (*_ancestors, real))
            names.extend(f"{entry.name}/{name}" for name in inside)
        else:
            names.append(entry.name)
    return names


def is_image(name: str) -> bool:
    """Judges by the extension, in either case."""
    return name.lower().endswith(IMAGE_SUFFIXES)


def _visible_entries(folder: Path) -> list[os.DirEntry[str]]:
    # macOS archives and Synology drives add these folders, full of files named like images.
    with os.scandir(folder) as entries:
        visible = [
            entry
            for entry in entries
            if not entry.name.startswith(".") and entry.name not in ("__MACOSX", "@eaDir")
        ]
    return sorted(visible, key=lambda entry: entry.name)
