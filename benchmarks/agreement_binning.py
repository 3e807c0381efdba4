"""Isotonic regression, histogram binning and BBQ."""

import contextlib
import io
import math

import jax
import numpy as np
from agreement_common import Cause, Check, bin_of, even_edges, overconfident, sklearn_calibrator
from netcal.binning import BBQ, HistogramBinning, IsotonicRegression
from scipy.optimize import isotonic_regression
from scipy.special import betaln, softmax, xlogy

import transts_jax as tj

# netcal sums each histogram's log-likelihood in float32, which shifts the weights.
BBQ_TOLERANCE = 1e-5
# The relative error of a float32 softmax, in a score and in the knots around it.
SCORE_ERROR = 4 * float(np.finfo(np.float32).eps)


def float32_probs(logits):
    """A step in a map magnifies rounding, so the peers get float32 scores too."""
    return np.asarray(jax.nn.softmax(logits.astype(np.float32)), float)


def histogram(scores, targets, num_bins, *, fit_closed, apply_closed):
    """Returns the fitted histogram's output on its own scores."""
    edges = even_edges(num_bins)
    bins = bin_of(scores, edges, closed=fit_closed)
    rows, hits = (np.bincount(bins, weights, num_bins) for weights in (None, targets))
    values = np.where(rows > 0, hits / np.maximum(rows, 1), (np.arange(num_bins) + 0.5) / num_bins)
    return values[bin_of(scores, edges, closed=apply_closed)]


def both_edge_rules(scores, targets, num_bins):
    """Returns the histogram under our rule for edges, and under netcal's."""
    return [
        histogram(scores, targets, num_bins, fit_closed=side, apply_closed="right")
        for side in ("right", "left")
    ]


def isotonic_maps(probs, labels, new_probs):
    """Returns each class's map of `new_probs`, before the rows are normalised."""
    columns = []
    for index, (scores, new_scores) in enumerate(zip(probs.T, new_probs.T, strict=True)):
        knots, groups, counts = np.unique(scores, return_inverse=True, return_counts=True)
        means = np.bincount(groups, labels == index) / counts
        columns.append(np.interp(new_scores, knots, isotonic_regression(means, weights=counts).x))
    return np.stack(columns, axis=1)


def isotonic_bounds(probs, labels, new_probs):
    """The maps never fall, so an error in the scores confines each output between two values."""
    low, high = (
        isotonic_maps(probs, labels, new_probs * (1 + error))
        for error in (-SCORE_ERROR, SCORE_ERROR)
    )
    other_low, other_high = (x.sum(axis=1, keepdims=True) - x for x in (low, high))
    return low / (low + other_high), high / (high + other_low)


def bbq_bin_counts(num_rows):
    root = math.cbrt(num_rows)
    return range(max(1, int(root / 10)), math.ceil(min(num_rows / 5, 10 * root)) + 1)


def equal_mass_bbq(scores, targets):
    """Naeini et al.'s estimator on distinct scores, without histograms of weight under 1e-4."""
    ordered, outputs, evidence = np.sort(scores), [], []
    for num_bins in bbq_bin_counts(len(scores)):
        cuts = len(scores) // num_bins * np.arange(1, num_bins)
        edges = np.r_[0, (ordered[cuts - 1] + ordered[cuts]) / 2, 1]
        bins, middle = bin_of(scores, edges[1:-1], closed="right"), (edges[:-1] + edges[1:]) / 2
        rows, hits, hit_scores = (np.bincount(bins, x) for x in (None, targets, targets * scores))
        prior = 2 * np.clip(middle, 0.005, 0.995)
        posterior = betaln(hits + prior, rows - hits + 2 - prior)
        evidence.append(np.sum(posterior - betaln(prior, 2 - prior)))
        outputs.append(((hits + (middle + hit_scores) / (hits + 1)) / (rows + 1))[bins])
    weights = softmax(evidence)
    return np.average(outputs, axis=0, weights=weights * (weights >= 1e-4))


def equal_width_bbq(scores, targets):
    """Equal-width histograms weighted by BIC, down to where the sorted weights level off."""
    counts = np.array(bbq_bin_counts(len(scores)))
    outputs = np.array(
        [histogram(scores, targets, x, fit_closed="left", apply_closed="right") for x in counts]
    )
    fit = np.sum(xlogy(targets, outputs) + xlogy(1 - targets, 1 - outputs), axis=1)
    evidence = fit - counts * np.log(len(scores)) / 2
    weights = np.exp(evidence - evidence.max())
    order = np.argsort(-weights)
    kept = order[: 1 + np.argmax(-np.diff(weights[order]) <= 1e-3 * weights.var())]
    return np.average(outputs[kept], axis=0, weights=weights[kept])


def held_out_checks(form, num_classes):
    (logits, labels), (new_logits, _) = (overconfident(seed, num_classes) for seed in (2, 3))
    probs, new_probs = float32_probs(logits), float32_probs(new_logits)
    columns = slice(1, None) if num_classes == 2 else slice(None)

    def ours(method):
        return tj.fit(logits, labels, method=method).predict_proba(new_logits)[:, columns]

    def from_netcal(calibrator):
        calibrator.fit(probs[:, columns].squeeze(), labels)
        return calibrator.transform(new_probs[:, columns].squeeze()).reshape(len(new_probs), -1)

    isotonic, exact = ours("isotonic"), isotonic_maps(probs, labels, new_probs)[:, columns]
    cause = Cause(
        "our float32 scores, on a steep ramp",
        np.clip(isotonic, *(x[:, columns] for x in isotonic_bounds(probs, labels, new_probs))),
        exact if num_classes == 2 else exact / exact.sum(axis=1, keepdims=True),
    )
    fitted = sklearn_calibrator("isotonic", probs[:, columns], labels)
    for peer, theirs in {
        "scikit-learn": fitted.predict_proba(new_probs[:, columns])[:, columns],
        "netcal": from_netcal(IsotonicRegression()),
    }.items():
        yield Check(f"isotonic, {form}", peer, isotonic, theirs, cause=cause)
    theirs = from_netcal(HistogramBinning(15))
    yield Check(f"histogram, {form}", "netcal", ours("histogram"), theirs)


def top_label_checks():
    logits, labels = overconfident(4, 5, num_rows=1200)
    confidence, correct = float32_probs(logits).max(axis=1), 1 * (logits.argmax(axis=1) == labels)

    def both(method, calibrator):
        ours = tj.fit(logits, labels, method=method, top_label=True).predict_top(logits)[1]
        # netcal's BBQ draws a progress bar, which would break up the table.
        with contextlib.redirect_stderr(io.StringIO()):
            return ours, calibrator.fit(confidence, correct).transform(confidence)

    yield Check("isotonic, top label", "netcal", *both("isotonic", IsotonicRegression()))
    yield Check("histogram, top label", "netcal", *both("histogram", HistogramBinning(15)))
    estimates = (estimator(confidence, correct) for estimator in (equal_mass_bbq, equal_width_bbq))
    cause = Cause("equal widths, weighted by BIC", *estimates)
    yield Check("BBQ, top label", "netcal", *both("bbq", BBQ()), BBQ_TOLERANCE, cause)


def edge_checks():
    rng = np.random.default_rng(5)
    scores = rng.choice([0, 0.3, 0.5, 0.7, 1], 1000)
    labels = 1 * (rng.random(1000) < 0.2 + 0.6 * scores)
    fitted = tj.fit(probs=scores, labels=labels, method="histogram", num_bins=2)
    ours, theirs = both_edge_rules(scores, labels, 2)
    # Class 0 has a map of its own, whose bins close on the other side of class 1's score.
    other = histogram(1 - scores, 1 - labels, 2, fit_closed="right", apply_closed="right")
    yield Check(
        "histogram, scores of 0, 1 and on an edge",
        "netcal",
        fitted.predict_proba(probs=scores)[:, 1],
        HistogramBinning(2).fit(scores, labels).transform(scores),
        cause=Cause("fits [a, b), applies (a, b]", ours / (ours + other), theirs),
    )


def tie_checks():
    """Vote shares, as from a forest of 20 trees, where many rows have the same score."""
    logits, labels = overconfident(6, 5)
    rng, true_probs = np.random.default_rng(6), softmax(logits / 2.4, axis=1)
    for what, probs in {
        "tied probabilities": (1 + rng.multinomial(15, true_probs)) / 20,
        "ties and zeros": rng.multinomial(20, true_probs) / 20,
    }.items():
        ours = tj.fit(probs=probs, labels=labels, method="isotonic").predict_proba(probs=probs)
        theirs = sklearn_calibrator("isotonic", probs, labels).predict_proba(probs)
        yield Check(f"isotonic, {what}", "scikit-learn", ours, theirs)

        fitted = tj.fit(probs=probs, labels=labels, method="histogram", num_bins=4, top_label=True)
        confidence, correct = probs.max(axis=1), 1 * (probs.argmax(axis=1) == labels)
        yield Check(
            f"histogram, {what}",
            "netcal",
            fitted.predict_top(probs=probs)[1],
            HistogramBinning(4).fit(confidence, correct).transform(confidence),
            cause=Cause("fits [a, b), applies (a, b]", *both_edge_rules(confidence, correct, 4)),
        )


def checks():
    yield from held_out_checks("one-vs-rest", 5)
    yield from held_out_checks("binary", 2)
    yield from top_label_checks()
    yield from edge_checks()
    yield from tie_checks()
