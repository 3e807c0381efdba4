"""Temperature, vector, matrix and Dirichlet scaling."""

import numpy as np
import torch
import torchmin
from agreement_common import Cause, Check, log_loss, overconfident, sklearn_calibrator
from cleanlab.internal.multiannotator_utils import find_best_temp_scaler
from netcal.scaling import LogisticCalibration, TemperatureScaling
from probmetrics import calibrators as probmetrics
from probmetrics.distributions import CategoricalLogits
from scipy.optimize import brentq, minimize, root
from scipy.special import expit, log_softmax, softmax
from sklearn.linear_model import LogisticRegression

import transts_jax as tj

# A loss is flat at its minimum: one that is right to 1e-6 fixes the rest only to about its root.
FITTED_PROBS = 1e-3
TEMPERATURE = 1e-4
CLEANLAB_COARSE_GRID = (0.1, 0.2, 0.5, 0.8, 1, 2, 3, 5, 8)


def exact_temperature(logits, labels):
    """The NLL is convex in 1 / temperature, so its minimum is the one root of its slope."""
    of_label = logits[np.arange(len(labels)), labels]

    def slope(inverse):
        return np.mean(np.sum(softmax(inverse * logits, axis=1) * logits, axis=1) - of_label)

    return 1 / brentq(slope, 0.01, 10, xtol=1e-14)


def exact_sigmoid(scores, targets):
    """Returns the logistic fit's probabilities, from the root of its gradient."""
    design = np.c_[scores, np.ones_like(scores)]
    found = root(lambda params: design.T @ (expit(design @ params) - targets), np.zeros(2))
    return expit(design @ found.x)


def sklearn_temperature(scores, labels):
    fitted = sklearn_calibrator("temperature", scores, labels)
    return 1 / fitted.calibrated_classifiers_[0].calibrators[0].beta_


def netcal_temperature(probs, labels):
    return 1 / float(TemperatureScaling().fit(probs, labels).weights[0])


def temperature_checks():
    logits, labels = overconfident(0, 5)
    probs, exact = softmax(logits, axis=1), exact_temperature(logits, labels)
    ours = tj.fit(logits, labels, method="temperature").temperature
    for peer, theirs in {
        "scikit-learn": sklearn_temperature(logits, labels),
        "probmetrics": 1 / probmetrics.TemperatureScalingCalibrator().fit(probs, labels).invtemp_,
        "netcal": netcal_temperature(probs, labels),
    }.items():
        yield Check("temperature", peer, ours, theirs, TEMPERATURE)

    def loss(temperature):
        return log_loss(softmax(logits / temperature, axis=1), labels)

    # Quarter steps between the coarse points. The last of those is never returned.
    grid = np.interp(np.arange(32) / 4, np.arange(9), CLEANLAB_COARSE_GRID)
    on_grid = Cause("searches a grid", exact, min(grid, key=loss))
    theirs = find_best_temp_scaler(labels[:, None], probs)
    yield Check("temperature", "cleanlab", ours, theirs, TEMPERATURE, on_grid)
    all_zero = min(grid, key=lambda x: log_loss(softmax(logits / x, axis=1), 0 * labels))
    cause = Cause("reads every label as class 0", exact, all_zero)
    theirs = find_best_temp_scaler(labels[:, None].astype(float), probs)
    yield Check("temperature, float labels", "cleanlab", ours, theirs, TEMPERATURE, cause)

    # Only the parameter is rounded here, which shows that this alone stalls the search.
    search = minimize(lambda x: loss(1 / float(np.float32(x[0]))), [1.0], method="L-BFGS-B")
    stalled, theirs = 1 / search.x[0], netcal_temperature(probs.astype(np.float32), labels)
    name = "its finite difference rounds to 0"
    what = "temperature, float32 input"
    yield Check(what, "netcal", ours, theirs, TEMPERATURE, Cause(name, exact, stalled))
    cause = Cause(name, loss(exact), loss(stalled))
    yield Check(f"{what}: NLL", "netcal", loss(ours), loss(theirs), cause=cause)


def binary_checks():
    logits, labels = overconfident(1, 2)
    odds = logits[:, 1] - logits[:, 0]
    ours = tj.fit(odds, labels, method="temperature").temperature
    theirs = netcal_temperature(expit(odds), labels)
    yield Check("binary temperature", "netcal", ours, theirs, TEMPERATURE)
    exact = [exact_temperature(np.c_[other, odds], labels) for other in (0 * odds, -odds)]
    theirs, cause = sklearn_temperature(odds[:, None], labels), Cause("expands to (-x, x)", *exact)
    yield Check("binary temperature", "scikit-learn", ours, theirs, TEMPERATURE, cause)
    ours = tj.fit(odds, labels, method="temperature").predict_proba(odds)
    theirs = sklearn_calibrator("temperature", odds[:, None], labels).predict_proba(odds[:, None])
    yield from same_fit("binary temperature", "scikit-learn", ours, theirs, labels)

    ours = tj.fit(odds, labels, method="vector").predict_proba(odds)
    yield from same_fit("logistic", "scikit-learn", ours, regression(odds[:, None], labels), labels)
    theirs = LogisticCalibration().fit(expit(odds), labels).transform(expit(odds))
    yield from same_fit("logistic", "netcal", ours, np.c_[1 - theirs, theirs], labels)

    # Platt's targets move by 1 / rows, so only a small sample tells them from solver error.
    odds, labels = odds[:200], labels[:200]
    negatives, positives = np.bincount(labels)
    softened = np.where(labels, (positives + 1) / (positives + 2), 1 / (negatives + 2))
    yield Check(
        "logistic against method='sigmoid'",
        "scikit-learn",
        tj.fit(odds, labels, method="vector").predict_proba(odds)[:, 1],
        sklearn_calibrator("sigmoid", odds[:, None], labels).predict_proba(odds[:, None])[:, 1],
        FITTED_PROBS,
        Cause("softens the targets", exact_sigmoid(odds, labels), exact_sigmoid(odds, softened)),
    )


def regression(inputs, labels):
    model = LogisticRegression(C=np.inf, tol=1e-10, max_iter=2000)
    return model.fit(inputs, labels).predict_proba(inputs)


def bfgs_matrix_scaling(inputs, labels, **stopping):
    """Minimises the NLL in float64 from the identity, with the optimiser that probmetrics uses."""
    design, labels = torch.tensor(np.c_[inputs, np.ones(len(inputs))]), torch.tensor(labels)

    def loss(params):
        return torch.nn.functional.cross_entropy(design @ params, labels)

    start = torch.eye(design.shape[1], inputs.shape[1], dtype=torch.float64)
    found = torchmin.minimize(loss, start, method="bfgs", options=stopping)
    return softmax((design @ found.x).numpy(), axis=1)


def same_fit(what, peer, ours, theirs, labels, cause=None):
    yield Check(f"{what}: NLL", peer, log_loss(ours, labels), log_loss(theirs, labels))
    yield Check(f"{what}: probabilities", peer, ours, theirs, FITTED_PROBS, cause)


def affine_checks():
    logits, labels = overconfident(0, 5)
    probs, log_probs = softmax(logits, axis=1), log_softmax(logits, axis=1)

    def from_probmetrics(calibrator, inputs):
        scores = CategoricalLogits(torch.tensor(inputs))
        calibrator.fit_torch(scores, torch.tensor(labels))
        return calibrator.predict_proba_torch(scores).get_probs().numpy()

    # netcal takes only probabilities, so vector scaling is compared on their logarithms.
    ours = tj.fit(probs=probs, labels=labels, method="vector").predict_proba(probs=probs)
    theirs = LogisticCalibration().fit(probs, labels).transform(probs)
    yield from same_fit("vector", "netcal", ours, theirs, labels)
    theirs = from_probmetrics(probmetrics.VectorScalingCalibrator(), log_probs)
    yield from same_fit("vector", "probmetrics", ours, theirs, labels)
    for method, inputs in {"matrix": logits, "dirichlet": log_probs}.items():
        ours = tj.fit(logits, labels, method=method, penalty=0.0).predict_proba(logits)
        yield from same_fit(method, "scikit-learn", ours, regression(inputs, labels), labels)
        theirs = from_probmetrics(probmetrics.MatrixScalingCalibrator(), inputs)
        optimum = bfgs_matrix_scaling(inputs, labels, gtol=1e-9, gtd_tol=0, xtol=0)
        cause = Cause("stops short of the minimum", optimum, bfgs_matrix_scaling(inputs, labels))
        yield from same_fit(method, "probmetrics", ours, theirs, labels, cause)


def checks():
    yield from temperature_checks()
    yield from binary_checks()
    yield from affine_checks()
