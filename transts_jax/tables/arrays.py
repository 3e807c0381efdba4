"""Reading NumPy's files. An array of two axes is one column, with a list in each cell."""

import zipfile
from collections.abc import Callable, Iterator, Mapping
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from transts_jax.scores import FORMAT_VERSION
from transts_jax.tables import limits
from transts_jax.tables.layout import Layout
from transts_jax.tables.names import as_integer, listed
from transts_jax.tables.table import Batch, Table, refusing_damage, rows_per_batch

Arrays = Mapping[str, NDArray[Any]]

_UNREADABLE = (
    "It is cut short, is not a NumPy file, or holds Python objects, which are never unpickled. "
    "Save text with astype(str)."
)
_SPLITS = ("test_", "val_", "train_")


def open_npy(path: Path, layout: Layout) -> Table:
    """A plain array is all scores, unless a flag names one of its columns by number."""
    by_number = any(as_integer(name) is not None for name in layout.mentioned)

    # Mapping the file anew for each batch lets go of the pages that were read.
    def arrays() -> Arrays:
        with refusing_damage(_UNREADABLE):
            array = np.lib.format.open_memmap(path, mode="r")
        if array.ndim not in (1, 2):
            raise ValueError(f"Its shape is {array.shape}, not (rows, classes) or (rows,).")
        if array.dtype.names:
            return {name: array[name] for name in array.dtype.names}
        if array.ndim == 2:
            limits.check_num_classes(array.shape[1])
            if by_number:
                return {str(index): column for index, column in enumerate(array.T)}
        return {"scores": array}

    return _table(arrays)


def open_npz(path: Path, layout: Layout) -> Table:
    """The columns are the arrays that are as long as the one named, and of the same split."""
    with refusing_damage(_UNREADABLE), zipfile.ZipFile(path) as archive:
        sizes = {x.filename.removesuffix(".npy"): x.file_size for x in archive.infolist()}
    limits.check_limit(sum(sizes.values()), 4 * limits.MOST_VALUES, "bytes", "Save it as .npy.")
    named = [name for name in layout.mentioned if name in sizes]
    if layout.label and not named and layout.label[0].isidentifier():
        raise ValueError(f"It has no array {layout.label[0]!r}, only {listed(sizes)}.")
    splits = layout.split, *_SPLITS
    split = next((x for x in splits if any(name.startswith(x) for name in named or sizes)), None)
    others = tuple(set(_SPLITS) - {split}) if split else ()
    with refusing_damage(_UNREADABLE), np.load(path, allow_pickle=False) as stored:
        arrays = {name: np.asarray(stored[name]) for name in sizes if not name.startswith(others)}
    is_scores_file = {"val_logits", "test_logits"} <= set(sizes)
    if is_scores_file and arrays.get("format_version", 0) > FORMAT_VERSION:
        raise ValueError("Its format_version is newer than this release. Upgrade transts-jax.")
    class_names = np.ravel(arrays.pop("class_names", ())).astype(str).tolist()
    arrays = {x: array for x, array in arrays.items() if array.ndim in (1, 2)}
    arrays = {x: array for x, array in arrays.items() if not x.endswith("transition")}
    if not arrays:
        raise ValueError("It holds no array with a row for each example.")
    lengths = [len(arrays[name]) for name in named if name in arrays]
    if len(set(lengths)) > 1:
        raise ValueError(f"The arrays {listed(named)} differ in length.")
    length = lengths[0] if lengths else max(map(len, arrays.values()))
    skipped = [name for name, array in arrays.items() if len(array) != length]
    if len(arrays) - len(skipped) == 1 and layout.label and named and skipped:
        raise ValueError(f"{named[0]!r} has {length:,} rows, unlike {listed(skipped)}.")
    notes = [f"Skipped {listed(skipped)}, which do not have {length:,} rows."] if skipped else []
    if others:
        notes.append(f"Read the {split}* arrays.")
    return _table(
        lambda: {name: array for name, array in arrays.items() if len(array) == length},
        class_names=tuple(class_names),
        label_base=0 if is_scores_file else None,
        notes=notes,
    )


def _table(arrays: Callable[[], Arrays], **known: Any) -> Table:
    first = arrays()
    num_rows = len(next(iter(first.values())))
    height = rows_per_batch(sum(array[:1].size for array in first.values()))

    def batches() -> Iterator[Batch]:
        for start in range(0, num_rows, height):
            columns = [_column(array[start : start + height]) for array in arrays().values()]
            yield Batch(columns, start + 1 + np.arange(len(columns[0])))

    types = [_column(array[:1]).type for array in first.values()]
    return Table(
        names=list(first), types=types, batches=batches, num_rows=num_rows, place="row", **known
    )


def _column(array: NDArray[Any]) -> pa.Array:
    native = np.float32 if array.dtype == np.float16 else array.dtype.newbyteorder("=")
    values = pa.array(np.array(array, native, order="C").ravel())
    if array.ndim == 1 or array.shape[1] == 1:
        return values
    if not array.shape[1]:
        raise ValueError("It holds an array with no columns.")
    return pa.FixedSizeListArray.from_arrays(values, array.shape[1])
