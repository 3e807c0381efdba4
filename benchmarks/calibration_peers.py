"""The peers' side of `calibration.py`. Each starts from NumPy arrays and computes in float32."""

import math

import numpy as np
import torch
from agreement_common import sklearn_calibrator
from netcal.metrics import ECE
from probmetrics import calibrators
from probmetrics.distributions import CategoricalLogits
from scipy.special import log_softmax, softmax
from sklearn.linear_model import LogisticRegression
from torchmetrics.functional.classification import multiclass_calibration_error

GRID = np.arange(1, 1001) / 10


def _fit(calibrator, logits, labels):
    calibrator.fit_torch(CategoricalLogits(torch.from_numpy(logits)), torch.from_numpy(labels))
    return calibrator


def sklearn_temperature(logits, labels):
    fitted = sklearn_calibrator("temperature", logits, labels)
    return 1 / float(fitted.calibrated_classifiers_[0].calibrators[0].beta_)


def probmetrics_temperature(logits, labels):
    return 1 / _fit(calibrators.TemperatureScalingCalibrator(), logits, labels).invtemp_


@torch.inference_mode()
def pytorch_anchors(estimator_logits, percentile):
    probs = torch.from_numpy(estimator_logits).softmax(dim=1)
    skipped = len(probs) - math.ceil(percentile * (len(probs) - 1) / 100 - 1e-9)
    return probs[probs.topk(skipped + 10, dim=0).indices[skipped:]].mean(dim=0)


@torch.inference_mode()
def pytorch_grid(logits, labels, transition, grid=GRID):
    """The paper's search, as its equations are written."""
    logits, labels = torch.from_numpy(logits), torch.from_numpy(labels)
    losses = [
        torch.nn.functional.nll_loss(
            ((logits / x).softmax(dim=1) @ transition).log(), labels
        ).item()
        for x in grid
    ]
    return grid[np.argmin(losses)]


def probmetrics_vector(logits, labels):
    fitted = _fit(calibrators.VectorScalingCalibrator(), logits, labels)
    return lambda: softmax(logits / fitted.temp_.numpy() + fitted.bias_.numpy(), axis=1)


def _log_probs(logits):
    return np.maximum(log_softmax(logits, axis=1), np.float32(math.log(2.2e-16)))


def sklearn_dirichlet(logits, labels):
    model = LogisticRegression(C=np.inf, max_iter=1000).fit(_log_probs(logits), labels)
    return lambda: model.predict_proba(_log_probs(logits))


def probmetrics_dirichlet(logits, labels):
    fitted = _fit(calibrators.MatrixScalingCalibrator(), _log_probs(logits), labels)
    scores = CategoricalLogits(torch.from_numpy(_log_probs(logits)))
    return lambda: fitted.predict_proba_torch(scores).get_probs().numpy()


def torchmetrics_ece(probs, labels):
    tensors = torch.from_numpy(probs), torch.from_numpy(labels)
    return multiclass_calibration_error(*tensors, probs.shape[1], n_bins=15).item()


def netcal_ece(probs, labels):
    return ECE(15).measure(probs, labels)
