"""Reasons to doubt a fit, each with its remedy."""

import warnings
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from transts_jax.core.problems import CalibrationWarning
from transts_jax.core.runtime import one_blas_thread
from transts_jax.inputs.checks import Floats
from transts_jax.inputs.conversion import Kind, Rows

# 80% symmetric noise over 10 classes has 0.11. Below this, labels barely tell some classes apart.
_SMALLEST_SINGULAR_VALUE = 0.02
_MOST_NAMES_SHOWN = 8


def warn(doubts: Iterable[str]) -> None:
    """Warns at the line that called the public function."""
    for doubt in doubts:
        warnings.warn(doubt, CalibrationWarning, stacklevel=3)


def _classes(marked: NDArray[np.bool_], class_names: Sequence[str] | None) -> str:
    names = [
        repr(class_names[i]) if class_names else str(i) for i in np.flatnonzero(marked).tolist()
    ]
    hidden = len(names) - _MOST_NAMES_SHOWN
    listed = ", ".join(names[:_MOST_NAMES_SHOWN]) + (f" and {hidden} more" if hidden > 0 else "")
    return f"class {listed}" if len(names) == 1 else f"classes {listed}"


def about_data(sample: Floats, kind: Kind, rows: Rows, all_predicted: bool) -> Iterator[str]:
    """Doubts that the scores and labels raise by themselves. `sample` is the first logits."""
    if kind == "logits" and sample.min() >= 0 and np.allclose(sample.sum(axis=1), 1, atol=1e-2):
        yield "The logits look like probabilities: their rows sum to 1. If they are, pass probs=."
    if (absent := np.bincount(rows.labels, minlength=rows.num_classes) == 0).any():
        yield (
            f"No row is labelled as {_classes(absent, rows.class_names)}. Check that the labels "
            "count from 0 and follow the columns, or add rows of every class."
        )
    if all_predicted:
        yield (
            "Every label equals the top prediction, so nothing limits the confidence. Pass the "
            "given labels rather than the predictions, on rows that the model was not trained on."
        )


def _smallest_singular_value_is_below(matrix: Floats, limit: float) -> bool:
    # Johnson's lower bound settles most cases without the cubic cost of a decomposition.
    bound = np.min(2 * np.diag(matrix) - (matrix.sum(axis=0) + matrix.sum(axis=1)) / 2)
    if bound >= limit:
        return False
    with one_blas_thread():
        return np.linalg.eigvalsh(matrix.T @ matrix)[0] < limit**2


def about_transition(
    transition: Floats, support: NDArray[Any] | None, class_names: Sequence[str] | None
) -> Iterator[str]:
    """Doubts about a matrix. `support` is None if the caller gave the matrix."""
    remedy = (
        "Check it, or mix in the identity with identity_mix=0.1."
        if support is None
        else "Raise percentile, use a better classifier as estimator_logits, mix in the identity "
        "with identity_mix=0.1, or pass a known matrix as transition=."
    )
    if _smallest_singular_value_is_below(transition, _SMALLEST_SINGULAR_VALUE):
        yield (
            "The transition matrix is near singular: by it, some classes get almost the same "
            f"labels, so the fit is poorly determined. {remedy}"
        )
    if support is None:
        return
    strayed = transition.argmax(axis=1) != np.arange(len(transition))
    if strayed.mean() > 0.1:
        yield (
            f"By the estimated matrix, {_classes(strayed, class_names)} would get a wrong label "
            f"more often than the right one; the estimate probably rests on other classes. {remedy}"
        )
    if (unsupported := support == 0).any():
        yield (
            f"Nothing shows the noise of {_classes(unsupported, class_names)}, so it is taken as "
            "none. Add rows that the model assigns there, or pass transition=."
        )


def about_solver(
    temperature: float | None, diagnostics: Mapping[str, Any], noise_aware: bool
) -> Iterator[str]:
    """Doubts that the solver's status raises."""
    if diagnostics.get("at_bound") and temperature is not None:
        if temperature > 1:
            cause = (
                "Check that the labels belong to these rows and that the model was in evaluation "
                "mode. If the logits are just very large, widen bounds=."
            )
        elif noise_aware:
            cause = (
                "The transition matrix probably assumes too much noise: raise percentile or pass "
                "a better transition=. If the logits are just very small, widen bounds=."
            )
        else:
            cause = "Add rows until some predictions are wrong, or widen bounds=."
        yield f"The fit ended on a bound, at temperature {temperature:.3g}. {cause}"
    if not diagnostics.get("converged", True):
        yield (
            "The solver stopped before it met its tolerance. Check the scores for extreme values, "
            "raise max_steps or penalty where the method has them, or choose a simpler method."
        )
