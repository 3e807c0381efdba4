"""The labelled rows that a comparison fits on or scores on, and the noise of their labels."""

import dataclasses
from typing import Any, NamedTuple

import numpy as np

from transts_jax import api
from transts_jax.api.auditing.evidence import Evidence
from transts_jax.calibrators import METHODS
from transts_jax.comparison.evaluator import Evaluator, VerifiedEvaluator
from transts_jax.core.problems import quietly
from transts_jax.inputs.checks import Floats, Ints, as_array, as_score_table
from transts_jax.inputs.conversion import Kind
from transts_jax.inputs.votes import check_rows


class Labelled(NamedTuple):
    """A checked table, without its rows of weight 0 or with no label.

    Attributes:
        votes: As given to `fit`: shape (N,) or (N, annotators).
        labels: Each row's majority vote, or -1 if it has only a verified label.
        places: Where each row lies in the caller's table.
    """

    kind: Kind
    scores: Floats
    votes: Ints
    labels: Ints
    verified: Ints
    weights: Floats | None
    places: Ints
    class_names: tuple[str, ...] | None
    embeddings: Floats | None = None

    def take(self, rows: Any) -> "Labelled":
        """Some of the rows."""
        fields = self._asdict().items()
        return self._replace(**{name: x[rows] for name, x in fields if isinstance(x, np.ndarray)})

    def fit(self, method: str, **arguments: Any) -> api.Calibrator:
        """Fits a method, without warning, on as much of the evidence as it can use."""
        evidence = METHODS[method].evidence
        rows = self if "verified_labels" in evidence else self.with_votes()
        arrays: dict[str, Any] = {
            self.kind: rows.scores,
            "labels": rows.votes if "votes" in evidence else rows.labels,
            "verified_labels": rows.verified if "verified_labels" in evidence else None,
            "weights": rows.weights,
        }
        with quietly():
            return api.fit(method=method, class_names=self.class_names, **(arrays | arguments))

    def with_votes(self) -> "Labelled":
        """The rows that have a label other than a verified one."""
        return self if self.labels.min() >= 0 else self.take(self.labels >= 0)

    def evaluator(self, noise: api.Calibrator | None) -> Evaluator:
        """Scores methods on these rows."""
        rows = self.with_votes()
        return Evaluator(
            {self.kind: rows.scores}, rows.labels, noise, rows.weights, rows.embeddings
        )

    def judged_by(self, evidence: Evidence) -> Evaluator:
        """Scores methods on these rows by an audit of the table that they are from."""
        rows = self.with_votes()
        judge = evidence.take(np.searchsorted(evidence.places, rows.places))
        scores = {self.kind: rows.scores}
        return VerifiedEvaluator(
            scores, rows.labels, None, rows.weights, rows.embeddings, judge=judge
        )

    def without_verified(self) -> "Labelled":
        """The rows that have a noisy label, with nothing else known of them."""
        rows = self.with_votes()
        return rows._replace(verified=np.full_like(rows.verified, -1))

    def noise_of_labels(self, auto: api.Calibrator) -> api.Calibrator:
        """Returns `auto`'s fit with the matrix of `labels`, which in a crowd is the majority's."""
        if self.votes.ndim == 1:
            return auto
        rows = self.with_votes()
        scores: dict[str, Any] = {self.kind: rows.scores}
        truth = api.infer_classes(auto, labels=rows.votes, **scores).astype(float)
        truth *= 1 if rows.weights is None else (rows.weights / rows.weights.mean())[:, None]
        # A class with no rows keeps clean labels.
        counts = 1e-3 * np.eye(auto.num_classes)
        np.add.at(counts.T, rows.labels, truth)
        matrix = (counts / counts.sum(axis=1, keepdims=True)).astype(np.float32)
        found = auto.findings
        assert found is not None
        rates = {"noise_rate": found.noise_rate}
        if found.range:
            rates |= {
                "noise_rate_low": found.range.noise_rate_low,
                "noise_rate_high": found.range.noise_rate_high,
            }
        scale = (1 - np.trace(counts) / counts.sum()) / max(found.noise_rate, 1e-9)
        scaled = auto.with_diagnostics(**{name: scale * rate for name, rate in rates.items()})
        return dataclasses.replace(scaled, params=auto.params | {"transition": matrix})


def check_labelled(
    kind: Kind,
    scores: Any,
    labels: Any,
    verified_labels: Any = None,
    weights: Any = None,
    class_names: Any = None,
) -> Labelled:
    """Checks the arguments as `fit` does."""
    table = as_score_table(scores, kind, convert=False)
    rows = check_rows(table, kind, labels, weights, class_names, verified_labels, allow_gaps=True)
    kept = slice(None) if rows.ignored is None else ~rows.ignored
    return Labelled(
        kind,
        table[kept],
        rows.crowd.by_annotator(),
        rows.crowd.majority(),
        rows.verified,
        rows.weights,
        np.arange(len(table), dtype=np.int32)[kept],
        rows.class_names and tuple(rows.class_names),
    )


def audit_table(
    arrays: dict[str, Any], checks: dict[str, Any], fit: api.Calibrator | None
) -> api.Audit:
    """Audits a caller's arrays without a warning."""
    # As a column, labels may have gaps in the rows that were verified instead.
    labels = as_array(arrays["labels"], "labels")
    arguments: dict[str, Any] = arrays | checks | {"labels": labels.reshape(len(labels), -1)}
    with quietly():
        return api.audit(**arguments, calibrator=fit)
