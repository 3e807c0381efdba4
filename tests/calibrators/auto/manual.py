"""The equations of docs/auto.md, in float64 and one row at a time."""

import itertools

import numpy as np
from scipy import special
from scipy.interpolate import CubicSpline
from scipy.optimize import minimize_scalar

KNOTS = [0, 0.3, 0.6, 1, 1.5, 2.5, np.inf]
NORMAL = {"level": 3, "bends": 0.5, "terms": 3, "pairs": 0.3, "difficulty": 0.08}
NORMAL |= {"learnt": 3, "instance_noise": 1.5}
STUDENT = {"steepness": (0.2, 4), "biases": (0.15, 1), "class_rates": (0.2, 4), "targets": (0.4, 1)}


def measures(logits):
    """Returns t, x, m, M and G."""
    top, gaps = logits.argmax(axis=1), logits.max(axis=1, keepdims=True) - logits
    raw, count = np.sort(gaps, axis=1)[:, 1], logits.shape[1]
    unit = np.sqrt(np.minimum(raw, 30 * np.exp(np.log(raw[raw > 0]).mean()))).mean() ** 2
    x = np.minimum(gaps / unit, 30)
    margin, class_margins, pair_gaps = (
        np.sort(x, axis=1)[:, 1],
        np.ones(count),
        np.ones((count,) * 2),
    )
    for i in range(count if count > 2 else 0):
        own, overall = top == i, np.log1p(x).sum(axis=1).mean() / (count - 1)
        class_margins[i] = (margin[own].sum() + 5 * margin.mean()) / (own.sum() + 5)
        pair_gaps[i] = np.expm1((np.log1p(x[own]).sum(axis=0) + 5 * overall) / (own.sum() + 5))
    return top, x, margin, class_margins, pair_gaps


def model(logits, labels, u, rate):
    """Returns P(true class) of shape (N, K), and P(label | true class) of shape (N, K, K)."""
    top, x, margin, class_margins, pair_gaps = measures(logits)
    (num_rows, count), slopes = x.shape, 2 * np.exp(u.level + np.cumsum([0, *u.bends]))
    log_odds = np.zeros_like(x)
    for n, j in np.argwhere(np.arange(count) != top[:, None]):
        t = top[n]
        r = x[n, j] / np.sqrt(pair_gaps[t, j])
        pieces = [np.clip(r, low, high) - low for low, high in itertools.pairwise(KNOTS)]
        log_odds[n, j] = np.exp(u.steepness[t]) * (slopes @ pieces) + u.biases[t] - u.biases[j]
        if count > 2:
            z = [1 + margin[n], x[n].mean() + 0.001, np.e, 1 + pair_gaps[j, t]]
            log_odds[n, j] += u.terms @ np.log([*z, *class_margins[[j, t]]]) + u.pairs[t, j]
    probs = special.softmax(-log_odds, axis=1)

    def label_loss(log_scale):
        return -special.log_softmax(-np.exp(log_scale) * x, axis=1)[range(num_rows), labels].sum()

    log_scale = minimize_scalar(label_loss, bounds=np.log([0.01, 100])).x
    q, others = special.softmax(-np.exp(log_scale) * x, axis=1), ~np.eye(count, dtype=bool)
    logs = np.log1p(pair_gaps)
    closeness = others * (logs.mean(axis=1, where=others, keepdims=True) - logs)
    closeness /= max(closeness.std(), 0.01)
    targets = special.softmax(np.where(others, u.learnt * closeness + u.targets, -np.inf), axis=1)
    difficulty = 1 - np.minimum(margin / class_margins[top], 2)
    rates = np.exp((0.1 + u.difficulty) * difficulty[:, None] + u.class_rates)
    rates *= rate / np.sum(probs * rates, axis=1).mean()
    share = special.expit(u.instance_noise - 2)
    followed = others * q[:, None, :]
    wrong = (1 - share) * targets + share * followed / followed.sum(axis=2, keepdims=True)
    return probs, np.where(others, rates[:, :, None] * wrong, 1 - rates[:, :, None])


def prior_cost(unknowns):
    u = unknowns._asdict()
    cost = sum(np.sum((u[name] / scale) ** 2) / 2 for name, scale in NORMAL.items())
    for name, (scale, freedom) in STUDENT.items():
        cost += (freedom + 1) / 2 * np.log1p((u[name] / scale) ** 2 / freedom).sum()
    return cost


def mean_rate(logits, labels, fits):
    """The weighted mean of the readings."""
    top, _, margin, class_margins, _ = measures(logits)
    (num_rows, count), margin = logits.shape, margin / class_margins[top]
    ties = (np.sum(margin < 0.3) + 1) / (0.3 * num_rows)
    ceiling = np.mean((labels != top)[np.argsort(-margin)[: num_rows // 10]])
    highest = min(np.mean(labels != top) + 0.02, 0.92 * (1 - 1 / count))
    fitted = highest * np.array([0, 0.15, 0.3, 0.45, 0.58, 0.7, 0.8, 0.9, 1])
    rates, unit = np.linspace(0, highest, 51), 3 + num_rows / 200
    spline = CubicSpline(fitted, np.log1p((fits.cost - fits.cost.min()) / unit))
    excess = unit * np.expm1(spline(rates))
    accuracy, bend = (np.interp(rates, fitted, x) for x in (fits.accuracy, fits.bend))
    if count == 2:
        limit = -3.05 + 6.9 * min(ties, 0.55) - 1.1 * 2 * (1 - np.bincount(top).max() / num_rows)
        trust, misfit, power, scatter, flat, clean, slope, pull = (
            1.6,
            2.7,
            2.4,
            0.17,
            0.65,
            0.5,
            2.9,
            9,
        )
    else:
        limit = -3.95 + 3.8 * min(ties, 0.8) - 0.4 * np.log(count / 10)
        misfit, scatter = 0.0007 * max(num_rows, 500), 0.6 * np.exp(1.3 * (min(ties, 0.8) - 0.5))
        trust, power, flat, clean, slope, pull = 0.85, 8.3, 1.7, -1, -7.5, 0
    scatter = max(scatter, (6.9 if count == 2 else 3.8) * np.sqrt(ties / (0.3 * num_rows)))
    surplus = np.maximum(np.log((1.005 - accuracy) / (accuracy + 0.005)) - limit, 0)
    scores = -trust * np.log1p((excess - excess.min()) / misfit) - flat * np.minimum(bend, 0) ** 2
    scores -= power * np.log1p((surplus / scatter) ** 2 / 3) + pull * np.abs(rates - ceiling)
    scores += slope * rates + np.where(rates == 0, clean, np.log(highest / 50))
    return special.softmax(scores) @ rates
