"""A scikit-learn estimator that calibrates any classifier on noisy labels."""

from collections.abc import Mapping
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike, NDArray
from sklearn.base import BaseEstimator, ClassifierMixin, MetaEstimatorMixin, clone
from sklearn.frozen import FrozenEstimator
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import check_cv
from sklearn.utils import Tags, assert_all_finite, get_tags, indexable
from sklearn.utils.multiclass import check_classification_targets
from sklearn.utils.validation import check_is_fitted, column_or_1d

from transts_jax import api
from transts_jax.calibrators import METHODS
from transts_jax.inputs import checks
from transts_jax.inputs.checks import Floats
from transts_jax.inputs.conversion import Kind
from transts_jax.inputs.votes import check_optional_labels
from transts_jax.integrations import held_out

_NUM_FOLDS = 5
# Repeating rows beyond this would cost much memory, and add nothing to so large a sample.
_MOST_REPEATED_SCORES = 2**23
_OPTIONS_WITH_ROWS = ("embeddings", "estimator_logits")


class NoisyCalibratedClassifier(ClassifierMixin, MetaEstimatorMixin, BaseEstimator):
    """Gives a classifier probabilities of the true class, though its labels are noisy.

    One calibrator is fitted on the held-out scores of all the folds, and the classifier is
    trained on all the rows. A classifier that is already fitted is only calibrated.

    Args:
        estimator: A classifier with `predict_proba`, or else `decision_function`. None is
            logistic regression.
        method, noise_rate, transition: As for `transts_jax.fit`. A matrix follows `classes_`.
        options: Any other options of `transts_jax.fit`, such as `{"percentile": 94}`.
        prefit: Whether `estimator` is already fitted, on other rows than `fit` gets. Wrapping it
            in `sklearn.frozen.FrozenEstimator` says the same.
        cv: A number of stratified folds, a splitter or a list of splits. None is 5 folds, or
            fewer if no class has 5 rows.
        n_jobs: How many folds to train at once.

    Attributes:
        classes_: The labels, in the order of the columns of `predict_proba`.
        estimator_: The fitted classifier.
        calibrator_: The `Calibrator`, with its `transition` and `diagnostics`.
    """

    def __init__(
        self,
        estimator: Any = None,
        *,
        method: str = "auto",
        noise_rate: float | None = None,
        transition: ArrayLike | str | None = None,
        options: Mapping[str, Any] | None = None,
        prefit: bool = False,
        cv: Any = None,
        n_jobs: int | None = None,
    ) -> None:
        self.estimator = estimator
        self.method = method
        self.noise_rate = noise_rate
        self.transition = transition
        self.options = options
        self.prefit = prefit
        self.cv = cv
        self.n_jobs = n_jobs

    def fit(
        self,
        X: Any,
        y: Any,
        sample_weight: ArrayLike | None = None,
        *,
        groups: ArrayLike | None = None,
        verified_labels: ArrayLike | None = None,
        **fit_params: Any,
    ) -> Self:
        """Fits the calibrator and, unless it is fitted already, the classifier.

        Args:
            X: Whatever the classifier takes.
            y: The noisy labels.
            sample_weight: Whole numbers count rows. Of other weights only the ratios matter.
            groups: For a splitter that needs them.
            verified_labels: For "auto": the true class where it is known, and None, NaN or -1
                elsewhere.
            **fit_params: For the classifier's `fit`.
        """
        METHODS.check(self.method)
        y = _check_targets(y)
        X, y = indexable(X, y)
        weights = _check_sample_weight(sample_weight, len(y))
        model = self._model()
        if isinstance(model, FrozenEstimator):
            check_is_fitted(model)
            fitted = model.estimator
        else:
            fit_params = held_out.weight_argument(model, weights) | fit_params
            fitted = clone(model).fit(X, y, **fit_params)
        kind, classes = held_out.kind_of(fitted), np.asarray(fitted.classes_)
        if len(classes) < 2:
            raise ValueError("There is only one class, and calibration needs at least two.")
        labels = held_out.class_indices(y, classes, "y")
        if isinstance(model, FrozenEstimator):
            rows, scores = np.arange(len(y)), held_out.scores_of(fitted, X, kind, classes)
        else:
            num_folds = int(np.clip(np.bincount(labels).max(), 2, _NUM_FOLDS))
            splitter = check_cv(num_folds if self.cv is None else self.cv, y, classifier=True)
            splits = splitter.split(X, y, groups)
            rows, scores = held_out.cross_fitted_scores(
                model, X, y, fit_params, splits, kind, classes, self.n_jobs
            )
        by_row = {"labels": labels, "weights": weights}
        by_row["verified_labels"] = _verified_indices(verified_labels, classes, len(y))
        self.calibrator_ = self._calibrate(kind, scores, rows, by_row, classes)
        self.estimator_, self.classes_ = fitted, classes
        return self

    def predict_proba(self, X: Any) -> NDArray[np.float64]:
        """Returns the calibrated probability of each true class, in the order of `classes_`."""
        scores = self._scores(X)
        probs = self.calibrator_.predict_proba(**scores).astype(np.float64)
        # scikit-learn's metrics expect the sums to hold to float64's precision.
        return probs / probs.sum(axis=1, keepdims=True)

    def predict_top(self, X: Any) -> tuple[NDArray[Any], Floats]:
        """Returns each row's predicted label and its calibrated confidence, for any method."""
        scores = self._scores(X)
        indices, confidence = self.calibrator_.predict_top(**scores)
        return self.classes_[indices], confidence

    def predict(self, X: Any) -> NDArray[Any]:
        """Returns each row's predicted label."""
        return self.predict_top(X)[0]

    @property
    def n_features_in_(self) -> int:
        return self.estimator_.n_features_in_

    @property
    def feature_names_in_(self) -> NDArray[Any]:
        return self.estimator_.feature_names_in_

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags = get_tags(self._model()).input_tags
        return tags

    def __sklearn_clone__(self) -> Self:
        # A search clones its candidates, which would discard a fitted classifier's training.
        copy = super().__sklearn_clone__()
        return copy.set_params(estimator=self._model()) if self.prefit else copy

    def _model(self) -> Any:
        model = LogisticRegression(max_iter=1000) if self.estimator is None else self.estimator
        is_frozen = isinstance(model, FrozenEstimator)
        return FrozenEstimator(model) if self.prefit and not is_frozen else model

    def _scores(self, X: Any) -> dict[str, Any]:
        check_is_fitted(self)
        kind = self.calibrator_.kind
        return {kind: held_out.scores_of(self.estimator_, X, kind, self.classes_)}

    def _calibrate(
        self,
        kind: Kind,
        scores: Floats,
        rows: NDArray[np.intp],
        by_row: dict[str, Any],
        classes: NDArray[Any],
    ) -> api.Calibrator:
        """`scores` belong to `rows`, and `by_row` has arrays with a row for each row of X."""
        options = dict(self.options or {})
        for name in _OPTIONS_WITH_ROWS:
            if options.get(name) is not None:
                by_row[name] = checks.as_array(options.pop(name), name)
                checks.check_num_rows(by_row[name], name, len(by_row["labels"]), "y")
        # In one order, whatever that of X, float32 sums round the same way.
        keys = scores.astype(np.float32)
        order = np.lexsort((by_row["labels"][rows], keys[:, 0], keys.max(axis=1)))
        if _are_counts(by_row["weights"], len(classes)):
            order = order.repeat(by_row.pop("weights")[rows[order]].astype(np.intp))
        rows = rows[order]
        arrays: dict[str, Any] = {
            name: values[rows] for name, values in by_row.items() if values is not None
        }
        arrays[kind] = scores[order]
        calibrator = api.fit(
            **arrays,
            method=self.method,
            noise_rate=self.noise_rate,
            transition=self.transition,
            class_names=[str(label) for label in classes],
            **options,
        )
        if calibrator.findings is None:
            return calibrator
        of_row = {int(rows[x.row]): x for x in calibrator.findings.likely_wrong_labels}
        suspects = [x._replace(row=row)._asdict() for row, x in of_row.items()]
        return calibrator.with_diagnostics(likely_wrong_labels=suspects)


def _check_targets(y: Any) -> NDArray[Any]:
    if y is None:
        raise ValueError("The classifier requires y to be passed, but the target y is None.")
    labels = column_or_1d(y, warn=True)
    assert_all_finite(labels, input_name="y")
    check_classification_targets(labels)
    return labels


def _check_sample_weight(sample_weight: Any, num_rows: int) -> Floats | None:
    if sample_weight is None:
        return None
    weights = checks.as_floats(sample_weight, "sample_weight").astype(np.float64)
    if weights.shape != (num_rows,):
        raise ValueError(f"sample_weight must have shape ({num_rows},), not {weights.shape}.")
    if not weights.any():
        raise ValueError("sample_weight is zero in every row, which leaves no data.")
    checks.check_weights(weights, num_rows, "y")
    return weights


def _are_counts(weights: Floats | None, num_classes: int) -> bool:
    """scikit-learn reads a weight of 2 as two rows, where `fit` reads only the ratios."""
    if weights is None or weights.sum() * num_classes > _MOST_REPEATED_SCORES:
        return False
    return bool((weights == np.round(weights)).all())


def _verified_indices(verified_labels: Any, classes: NDArray[Any], num_rows: int) -> Any:
    if verified_labels is None:
        return None
    names = checks.check_class_names(classes, len(classes))
    return check_optional_labels(
        verified_labels,
        "verified_labels",
        num_rows,
        len(classes),
        scores_name="y",
        class_names=names,
    )
