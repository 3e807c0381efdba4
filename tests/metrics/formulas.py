"""Float64 formulas for the metrics that `tests.reference` leaves out, and data to try them on."""

import numpy as np
from scipy import integrate, optimize, stats

from tests import reference

# One shape for most tests, since each new one compiles every metric again.
NUM_ROWS, NUM_CLASSES = 300, 4


def predictions(seed, num_rows=NUM_ROWS, concentration=0.3, num_classes=NUM_CLASSES):
    rng = np.random.default_rng(seed)
    probs = rng.dirichlet(np.full(num_classes, concentration), num_rows).astype(np.float32) + 1e-20
    labels = np.where(rng.random(num_rows) < 0.3, 0, reference.draw(rng, probs))
    return probs, labels


def _groups(confidence, edges):
    bins = np.digitize(confidence, edges, right=True)
    return [bins == index for index in np.unique(bins)]


def mce(confidence, correct, weights, num_bins=15):
    groups = _groups(confidence, np.arange(1, num_bins) / num_bins)
    return max(abs(np.average((confidence - correct)[g], weights=weights[g])) for g in groups)


def ks(confidence, correct, weights):
    residuals = weights * (confidence - correct) / weights.sum()
    return max(abs(residuals[confidence <= cut].sum()) for cut in confidence)


def smooth_ece(confidence, correct, weights):
    points = np.linspace(0, 1, 501)
    images = np.concatenate([sign * confidence + shift for sign in (1, -1) for shift in (-2, 0, 2)])
    residuals = np.tile(weights * (confidence - correct) / weights.sum(), 6)

    def excess(bandwidth):
        density = stats.norm.pdf(points[:, None], images, bandwidth) @ residuals
        return integrate.trapezoid(np.abs(density), points) - bandwidth

    return optimize.brentq(excess, 0.01, 0.5, xtol=1e-7)


def equal_mass_groups(confidence, correct, weights, num_bins=15):
    """Yields each bin's share, gap, accuracy and effective size."""
    order = np.argsort(confidence)
    shares = np.cumsum(weights[order]) / weights.sum()
    edges = [confidence[order][shares > cut / num_bins + 1e-12][0] for cut in range(1, num_bins)]
    for group in _groups(confidence, edges):
        w = weights[group]
        accuracy = np.average(correct[group], weights=w)
        gap = accuracy - np.average(confidence[group], weights=w)
        yield w.sum() / weights.sum(), gap, accuracy, w.sum() ** 2 / (w**2).sum()


def debiased_ece(*rows):
    normal = stats.norm.ppf((np.arange(100_000) + 0.5) / 100_000)
    return sum(
        share * (2 * abs(gap) - np.abs(gap + normal * np.sqrt(a * (1 - a) / size)).mean())
        for share, gap, a, size in equal_mass_groups(*rows)
    )


def debiased_rms_error(*rows):
    terms = [
        share * (gap**2 - a * (1 - a) / (size - 1))
        for share, gap, a, size in equal_mass_groups(*rows)
        if size >= 2
    ]
    return np.sqrt(max(sum(terms), 0))
