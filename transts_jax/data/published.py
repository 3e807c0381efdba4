"""Finding a publisher's files under `data.dir`, and reading them without trusting them."""

import io
import pickle
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from transts_jax.data.image_files import ImageFiles, Images

_SPOT_CHECKS = 200


def find(folder: Path, names: Sequence[str], subfolders: Sequence[str] = ()) -> Path | None:
    """Returns the first of `names` that is in `folder` or in one of its `subfolders`."""
    # Some archive tools unpack NAME.zip into NAME/NAME.
    places = (".", *subfolders, *(f"{name}/{name}" for name in subfolders))
    paths = (folder / place / name for place in places for name in names)
    return next((path for path in paths if path.exists()), None)


def missing(folder: Path, what: str, advice: str) -> FileNotFoundError:
    """Returns the error for a file that should be in `folder`."""
    if folder.is_dir():
        return FileNotFoundError(f"{folder} has no {what}. {advice}")
    problem = "is not a folder" if folder.exists() else "does not exist"
    return FileNotFoundError(f"data.dir is {folder}, which {problem}. {advice}")


def read_lines(path: Path, advice: str) -> list[str]:
    """Returns the lines of a listing that are not blank."""
    if not path.is_file():
        raise missing(path.parent, path.name, advice)
    try:
        lines = path.read_text("utf-8-sig").splitlines()
    except UnicodeDecodeError as error:
        raise ValueError(f"{path} is not a text file. Fetch it again.") from error
    lines = [stripped for line in lines if (stripped := line.strip())]
    if not lines:
        raise ValueError(f"{path} is empty. Fetch it again.")
    return lines


def checked_labels(labels: ArrayLike, num_classes: int, origin: str | Path) -> NDArray[np.int32]:
    """Returns class indices. JAX would not notice one out of range."""
    labels = np.asarray(labels)
    if labels.ndim != 1 or labels.dtype.kind not in "iu":
        raise ValueError(f"{origin} does not hold a list of class indices. Fetch it again.")
    outside = labels[(labels < 0) | (labels >= num_classes)]
    if len(outside):
        raise ValueError(
            f"{origin} has the label {outside[0]}, outside 0 to {num_classes - 1}. Fetch it again."
        )
    return labels.astype(np.int32)


def split_records(content: bytes, record_size: int, origin: str | Path) -> NDArray[np.uint8]:
    """Returns a row for each record of a file with no header."""
    if not content or len(content) % record_size:
        raise ValueError(
            f"{origin} is cut short or damaged: its {len(content):,} bytes are not whole records "
            f"of {record_size:,}. Fetch it again."
        )
    return np.frombuffer(content, np.uint8).reshape(-1, record_size)


def interleave_planes(planes: NDArray[np.uint8], side: int) -> NDArray[np.uint8]:
    """Turns rows that hold a red, a green and a blue plane into (N, side, side, 3)."""
    return np.stack(list(planes.reshape(-1, 3, side, side).swapaxes(0, 1)), axis=-1)


def listed_images(root: Path, names: Sequence[str], side: int, advice: str) -> Images:
    """Returns the images of a listing, after a spot check that notices a half-unpacked archive."""
    for name in (*names[:: 1 + len(names) // _SPOT_CHECKS], names[-1]):
        if not (root / name).is_file():
            raise FileNotFoundError(f"{root / name} is listed but missing. {advice}")
    return ImageFiles.from_names(root, names, side, side).decoded_if_small()


# Asking NumPy what it pickles with avoids importing its private modules.
_CONSTRUCTORS = {
    "multiarray._reconstruct": np.empty(0).__reduce__()[0],
    "multiarray.scalar": np.int64(0).__reduce__()[0],
    "numeric._frombuffer": np.empty(1).__reduce_ex__(5)[0],
}
_ALLOWED = {
    "numpy.ndarray": np.ndarray,
    "numpy.dtype": np.dtype,
    # Protocol 2 stores bytes as Latin-1 text. The real function would load any codec named.
    "_codecs.encode": lambda text, _: text.encode("latin1"),
    **{
        f"numpy.{core}.{name}": constructor
        for core in ("core", "_core")  # NumPy 1 and 2.
        for name, constructor in _CONSTRUCTORS.items()
    },
}


class _ForbiddenError(Exception):
    pass


class _ArrayUnpickler(pickle.Unpickler):
    def find_class(self, module: str, name: str) -> Any:
        if f"{module}.{name}" not in _ALLOWED:
            raise _ForbiddenError(f"{module}.{name}")
        return _ALLOWED[f"{module}.{name}"]


def unpickle_arrays(content: bytes, origin: str) -> dict[str, Any]:
    """Returns a pickled dict of arrays and plain values, and lets the file run no code."""
    try:
        # Latin-1 reads what Python 2 wrote.
        loaded = _ArrayUnpickler(io.BytesIO(content), encoding="latin1").load()
    except _ForbiddenError as error:
        raise ValueError(
            f"{origin} asks to run {error}, and only NumPy arrays are allowed. "
            "Fetch it again from its publisher."
        ) from None
    except Exception as error:  # A damaged pickle can raise nearly anything.
        raise ValueError(f"{origin} is damaged ({error}). Fetch it again.") from error
    if not isinstance(loaded, dict):
        raise ValueError(f"{origin} holds a {type(loaded).__name__}, not a dict. Fetch it again.")
    return {
        key.decode("latin1") if isinstance(key, bytes) else key: value
        for key, value in loaded.items()
    }
