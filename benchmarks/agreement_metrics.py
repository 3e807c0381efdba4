"""Proper scores and calibration errors."""

import numpy as np
import torch
from agreement_common import Cause, Check, bin_of, even_edges, log_loss, overconfident
from netcal.metrics import ACE, ECE, MCE
from probmetrics.metrics import Metrics
from scipy.optimize import brentq
from scipy.special import softmax
from scipy.stats import norm
from sklearn import metrics as sklearn_metrics
from sklearn.calibration import calibration_curve
from torchmetrics.functional import classification as torchmetrics

import transts_jax as tj

NUM_BINS = 15
# Both sides smooth on a grid. Sharing a row between points 1e-3 apart errs by about this much.
SMOOTHING = 1e-5


def from_probmetrics(name, probs, labels):
    metrics = Metrics.from_names([name])
    values = metrics.compute_all_from_labels_probs(torch.tensor(labels), torch.tensor(probs))
    return float(values[name])


def top_label(scores, hits, name, **options):
    """Our metric of bare confidences: every row predicts class 1, and its label is the hit."""
    return tj.evaluate_top(np.ones_like(hits), scores, hits, metrics=[name], **options)[name]


def binned_error(scores, hits, bins):
    return np.abs(np.bincount(bins, scores - hits)).sum() / len(scores)


def multiclass_checks():
    logits, labels = overconfident(0, 5)
    probs = softmax(logits, axis=1)
    confidence, correct = probs.max(axis=1), 1 * (probs.argmax(axis=1) == labels)
    ours = tj.evaluate(probs, labels)
    yield Check("NLL", "scikit-learn", ours["nll"], sklearn_metrics.log_loss(labels, probs))
    yield Check("NLL", "probmetrics", ours["nll"], from_probmetrics("logloss", probs, labels))
    theirs = sklearn_metrics.brier_score_loss(labels, probs)
    yield Check("Brier", "scikit-learn", ours["brier"], theirs)
    yield Check("Brier", "probmetrics", ours["brier"], from_probmetrics("brier", probs, labels))
    for name, torch_norm, netcal_metric in (("ece", "l1", ECE), ("mce", "max", MCE)):
        for peer, theirs in {
            "torchmetrics": torchmetrics.multiclass_calibration_error(
                torch.tensor(probs), torch.tensor(labels), 5, NUM_BINS, torch_norm
            ),
            "netcal": netcal_metric(NUM_BINS).measure(probs, labels),
            "probmetrics": from_probmetrics(f"{name}-{NUM_BINS}", probs, labels),
        }.items():
            yield Check(name.upper(), peer, ours[name], theirs)
    accuracy, mean_confidence = calibration_curve(correct, confidence, n_bins=NUM_BINS)
    yield Check("MCE", "scikit-learn", ours["mce"], np.abs(accuracy - mean_confidence).max())
    by_class = [ECE(NUM_BINS).measure(probs[:, k], 1 * (labels == k)) for k in range(5)]
    yield Check("classwise ECE", "netcal", ours["classwise_ece"], np.mean(by_class))

    # Where every gap has one sign, all binnings give one ECE. Calibrated scores tell them apart.
    probs = softmax(logits / 2.4, axis=1)
    confidence, ours = probs.max(axis=1), tj.evaluate(probs, labels)["adaptive_ece"]
    cuts = np.sort(confidence)[np.arange(1, NUM_BINS) * len(labels) // NUM_BINS]
    our_rule = binned_error(confidence, correct, bin_of(confidence, cuts, closed="right"))
    bins = bin_of(confidence, np.quantile(confidence, even_edges(NUM_BINS)), closed="left")
    cause = Cause("cuts one row earlier", our_rule, binned_error(confidence, correct, bins))
    theirs = ECE(NUM_BINS, equal_intervals=False).measure(probs, labels)
    yield Check("adaptive ECE", "netcal", ours, theirs, cause=cause)
    bins = bin_of(confidence, even_edges(NUM_BINS), closed="left")
    gaps = [abs(np.mean((confidence - correct)[bins == index])) for index in np.unique(bins)]
    cause = Cause("equal widths, unweighted", our_rule, np.mean(gaps))
    theirs = ACE(NUM_BINS).measure(probs, labels)
    yield Check("adaptive ECE against ACE", "netcal", ours, theirs, cause=cause)


def binary_checks():
    logits, labels = overconfident(1, 2)
    probs = softmax(logits, axis=1)
    positive, ours = probs[:, 1], tj.evaluate(probs, labels)
    for peer, theirs in {
        "torchmetrics": torchmetrics.binary_calibration_error(
            torch.tensor(positive), torch.tensor(labels), NUM_BINS
        ),
        "netcal": ECE(NUM_BINS).measure(positive, labels),
        "probmetrics": from_probmetrics(f"ece-{NUM_BINS}", probs, labels),
    }.items():
        yield Check("positive-class ECE", peer, ours["positive_class_ece"], theirs)
    one_column = np.mean(np.square(positive - labels))
    cause = Cause("one column of the two", 2 * one_column, one_column)
    theirs = sklearn_metrics.brier_score_loss(labels, positive)
    yield Check("binary Brier", "scikit-learn", ours["brier"], theirs, cause=cause)

    probs[0] = np.eye(2)[1 - labels[0]]
    what, ours = "NLL, a label of probability 0", tj.evaluate(probs, labels)["nll"]
    yield Check(what, "probmetrics", ours, from_probmetrics("logloss", probs, labels))
    floors = np.finfo(np.float32).tiny, np.finfo(float).eps
    cause = Cause("a higher floor", *(log_loss(np.maximum(probs, x), labels) for x in floors))
    yield Check(what, "scikit-learn", ours, sklearn_metrics.log_loss(labels, probs), cause=cause)


def edge_checks():
    """In each case two rows miss in opposite directions, which cancels only if they share a bin."""
    edges = even_edges(4)
    for what, scores, hits in (
        ("a score of 0", [0, 0.125], [1, 0]),
        ("a score of 1", [0.875, 1], [1, 0]),
        ("a score on an edge", [0.375, 0.5], [1, 0]),
    ):
        scores, hits = np.array(scores), np.array(hits)
        ours = top_label(scores, hits, "ece", num_bins=4)
        our_rule = binned_error(scores, hits, bin_of(scores, edges, closed="right"))
        bins = bin_of(scores, edges, closed="left")
        cause = Cause("closed on the left", our_rule, binned_error(scores, hits, bins))
        yield Check(f"ECE, {what}", "netcal", ours, ECE(4).measure(scores, hits), cause=cause)
        bins = bin_of(scores, np.r_[edges, 1], closed="left")
        cause = Cause("closed on the left, even at 1", our_rule, binned_error(scores, hits, bins))
        theirs = torchmetrics.binary_calibration_error(torch.tensor(scores), torch.tensor(hits), 4)
        yield Check(f"ECE, {what}", "torchmetrics", ours, theirs, cause=cause)
        accuracy, mean_score = calibration_curve(hits, scores, n_bins=4)
        ours = top_label(scores, hits, "mce", num_bins=4)
        yield Check(f"MCE, {what}", "scikit-learn", ours, np.abs(accuracy - mean_score).max())


def reflected_kernel(points, scores, bandwidth):
    return sum(norm.pdf(points[:, None], x, bandwidth) for x in (scores, -scores, 2 - scores))


def exact_smooth_ece(scores, hits):
    """Błasiok and Nakkiran's definition, by direct sums and the midpoint rule."""
    points = (np.arange(1000) + 0.5) / 1000

    def excess(bandwidth):
        smoothed = reflected_kernel(points, scores, bandwidth) @ (scores - hits) / len(scores)
        return np.abs(smoothed).mean() - bandwidth

    return brentq(excess, 0.005, 0.3, xtol=1e-9)


def coarse_smooth_ece(scores, hits):
    """A model of probmetrics' outputs: ten bisections, a coarse sum, and no image for 0 or 1."""
    shares = np.where((scores == 0) | (scores == 1), 0.5, 1)

    def error(bandwidth):
        points = np.linspace(0, 1, max(200, round(10 / bandwidth)))
        kernel = reflected_kernel(points, scores, bandwidth) * shares
        return np.abs(kernel @ (scores - hits)).sum() / kernel.sum()

    low, high = 0, 1
    for _ in range(10):
        middle = (low + high) / 2
        low, high = (middle, high) if error(middle) > middle else (low, middle)
    return error(high)


def smooth_checks():
    rng = np.random.default_rng(7)
    inner = rng.uniform(0.3, 0.7, 2000)
    hits = 1 * (rng.random(2000) < inner + 0.1 * np.sin(15 * inner) - 0.05)
    saturated = np.r_[inner, np.ones(500)], np.r_[hits, 1 * (rng.random(500) < 0.8)]
    for what, name, (scores, outcomes) in (
        ("SmoothECE", "bandwidth rounded up", (inner, hits)),
        ("SmoothECE, scores of 1", "a score of 1 counts half", saturated),
    ):
        ours = top_label(scores, outcomes, "smooth_ece")
        theirs = from_probmetrics("smece", np.c_[1 - scores, scores], outcomes)
        cause = Cause(name, exact_smooth_ece(scores, outcomes), coarse_smooth_ece(scores, outcomes))
        yield Check(what, "probmetrics", ours, theirs, SMOOTHING, cause)


def checks():
    yield from multiclass_checks()
    yield from binary_checks()
    yield from edge_checks()
    yield from smooth_checks()
