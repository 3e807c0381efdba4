"""One label for each row to score on, and the noise of those labels."""

import dataclasses
from typing import Any, NamedTuple

import numpy as np

from transts_jax import api
from transts_jax.api.auto_fitting import check_evidence
from transts_jax.core.problems import quietly
from transts_jax.inputs.checks import Floats, Ints, as_score_table
from transts_jax.inputs.conversion import Kind
from transts_jax.inputs.votes import Crowd
from transts_jax.report.judge import Judge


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

    def fit(self, method: str, **options: Any) -> api.Calibrator:
        """Fits a method, without warning. All but `auto` get the majority's labels."""
        if method == "auto":
            rows = self
            options |= {"labels": self.votes, "verified_labels": self.verified}
        else:
            rows = self.with_votes()
            options["labels"] = rows.labels
        options[self.kind] = rows.scores
        with quietly():
            return api.fit(
                method=method, weights=rows.weights, class_names=self.class_names, **options
            )

    def with_votes(self) -> "Labelled":
        """The rows that have a label other than a verified one."""
        return self if self.labels.min() >= 0 else self.take(self.labels >= 0)

    def judge(self, noise: api.Calibrator | None) -> Judge:
        """Scores methods on these rows."""
        rows = self.with_votes()
        return Judge({self.kind: rows.scores}, rows.labels, noise, rows.weights, rows.embeddings)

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
        scale = (1 - np.trace(counts) / counts.sum()) / max(auto.diagnostics["noise_rate"], 1e-9)
        rates = {
            name: scale * auto.diagnostics[name]
            for name in ("noise_rate", "noise_rate_low", "noise_rate_high")
            if name in auto.diagnostics
        }
        params = auto.params | {"transition": matrix}
        return dataclasses.replace(auto, params=params, diagnostics=auto.diagnostics | rates)


def check_labelled(
    kind: Kind, scores: Any, labels: Any, verified_labels: Any, weights: Any, class_names: Any
) -> Labelled:
    """Checks the arguments as `fit` does."""
    table = as_score_table(scores, kind, convert=False)
    rows, crowd, verified = check_evidence(
        table, kind, labels, verified_labels, weights, class_names
    )
    kept = slice(None) if rows.ignored is None else ~rows.ignored
    return Labelled(
        kind,
        table[kept],
        _by_annotator(crowd),
        crowd.majority(),
        verified,
        rows.weights,
        np.arange(len(table), dtype=np.int32)[kept],
        rows.class_names and tuple(rows.class_names),
    )


def _by_annotator(crowd: Crowd) -> Ints:
    if crowd.annotators is None:
        return crowd.labels[:, 0]
    votes = np.full((len(crowd.labels), crowd.num_annotators), -1, np.int32)
    np.put_along_axis(votes, crowd.annotators, crowd.labels, axis=1)
    return votes
