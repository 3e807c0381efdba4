"""Labels that may be missing: several annotators' columns, and the few verified rows."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from transts_jax.inputs import checks
from transts_jax.inputs.checks import Ints

MISSING = -1


class Crowd(NamedTuple):
    """Checked labels, packed to the left so that a wide, sparse table takes little room.

    Attributes:
        labels: Shape (N, the most votes of any row), with -1 after a row's last vote.
        annotators: The column that each label came from, or None if there was only one.
        num_annotators: The number of columns, or 0 if there was only one.
    """

    labels: Ints
    annotators: Ints | None
    num_annotators: int

    def take(self, rows: Any) -> "Crowd":
        """The votes of some rows."""
        annotators = None if self.annotators is None else self.annotators[rows]
        return Crowd(self.labels[rows], annotators, self.num_annotators)

    def majority(self) -> Ints:
        """Each row's most frequent label: the first of several, and -1 if it has none."""
        cast = self.labels != MISSING
        support = np.stack([((self.labels == x[:, None]) & cast).sum(1) for x in self.labels.T], 1)
        return self.labels[np.arange(len(support)), support.argmax(axis=1)]


def is_crowd(labels: Any) -> bool:
    """Whether the labels have a column for each of several annotators."""
    shape = checks.as_array(labels, "labels").shape
    return len(shape) == 2 and shape[1] > 1


def _is_missing(values: NDArray[Any], class_names: Sequence[str] | None) -> NDArray[np.bool_]:
    """Marks -1, NaN, None and empty text, unless a class has that name."""
    marks = {"-1", "-1.0", "", "nan", "None", "<NA>"} - set(class_names or ())
    if {"-1", "-1.0"} & set(class_names or ()):
        marks -= {"-1", "-1.0"}
    if values.dtype.kind in "iufb":
        # Numbers are indices, and so never a name, unless the names were given as numbers.
        is_a_class = "-1" not in marks and isinstance(class_names, checks.NumberedClasses)
        return (values != values) | ((values == MISSING) & (not is_a_class))
    is_text = np.frompyfunc(lambda value: isinstance(value, str), 1, 1)(values).astype(bool)
    text = values.astype(str)
    return np.isin(text, list(marks)) | (~is_text & np.isin(text, ["nan", "None", "<NA>"]))


def check_optional_labels(
    values: Any,
    name: str,
    num_rows: int,
    num_classes: int,
    *,
    scores_name: str,
    class_names: Sequence[str] | None,
    ignored: NDArray[np.bool_] | None = None,
) -> Ints:
    """Returns one column of class indices, with -1 where a label is missing or its row ignored."""
    column = checks.as_column(checks.as_array(values, name), name, num_rows, scores_name)
    missing = _is_missing(column, class_names) | (False if ignored is None else ignored)
    if missing.all():
        return np.full(num_rows, MISSING, np.int32)
    if column.dtype.kind == "O":
        column = np.where(missing, column[np.argmin(missing)], column)
    where: dict[str, Any] = {"name": name, "scores_name": scores_name, "class_names": class_names}
    labels = checks.check_labels(column, num_rows, num_classes, ignored=missing, **where)
    return np.where(missing, MISSING, labels).astype(np.int32)


def check_votes(labels: Any, num_rows: int, num_classes: int, **where: Any) -> Crowd:
    """Checks labels of shape (N,) or (N, annotators). `where` is as for `check_optional_labels`."""
    table = checks.as_array(labels, "labels")
    if not is_crowd(table):
        column = check_optional_labels(table, "labels", num_rows, num_classes, **where)
        return Crowd(column[:, None], None, 0)
    columns = [
        check_optional_labels(column, f"labels[:, {index}]", num_rows, num_classes, **where)
        for index, column in enumerate(table.T)
    ]
    dense = np.stack(columns, axis=1)
    cast = dense != MISSING
    if dense.shape[1] == num_classes and cast.all() and dense.max() == 1 == dense.sum(1).max():
        raise ValueError(
            "labels looks one-hot: each row has a single 1. Pass labels.argmax(axis=1). Columns "
            "are read as annotators, with -1 where one gave no label."
        )
    order = np.argsort(~cast, axis=1, kind="stable")[:, : max(cast.sum(axis=1).max(), 1)]
    return Crowd(np.take_along_axis(dense, order, axis=1), order.astype(np.int32), dense.shape[1])
