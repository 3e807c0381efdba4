"""An audit beside MAPIE and ppi_py, where they answer the same question.

    pip install mapie ppi-python
    python benchmarks/audit_peers.py [--draws 30]

Each peer gets the audit's own probabilities, so that only the rules and the intervals differ.
"""

import argparse
import warnings

import numpy as np
import pandas as pd
from audit_coverage import NUM_FRESH_ROWS, Setting
from mapie.classification import SplitConformalClassifier
from mapie.risk_control import BinaryClassificationController
from ppi_py import ppi_mean_ci
from sklearn.base import BaseEstimator, ClassifierMixin

import transts_jax as tj

NUM_ROWS, NUM_CHECKS, LEVEL = 5000, 1000, 0.9
SETTINGS = {
    "Random noise": Setting(precision=0.95),
    "Shared mistakes": Setting(shared=0.1, precision=0.85),
    "Two classes": Setting(prior=(0.7, 0.3), separation=1.5, shared=0.02, precision=0.93),
}


class GivenProbs(ClassifierMixin, BaseEstimator):
    """A classifier whose features are its probabilities."""

    def fit(self, probs, labels):
        self.classes_ = np.arange(probs.shape[1])
        return self

    def predict_proba(self, probs):
        return probs

    def predict(self, probs):
        return probs.argmax(axis=1)


def mapie_cutoff(confidence, right, precision, method, cutoffs):
    controller = BinaryClassificationController(
        lambda x: np.column_stack([1 - x, x]),
        "precision",
        precision,
        LEVEL,
        list_predict_params=cutoffs,
        fwer_method=method,
    )
    return min(controller.calibrate(confidence, right).valid_predict_params, default=np.inf)


def with_every_row(setting, rows, fresh):
    logits, _, labels, truth, _ = rows
    audit = tj.audit(logits, labels, verified_labels=truth, random_sample=True)
    probs, new_probs = audit.probs, audit.calibrator.predict_proba(fresh[0])
    right, of_truth = (audit.classes == truth).astype(int), (np.arange(len(new_probs)), fresh[3])
    conformal = SplitConformalClassifier(GivenProbs().fit(probs, truth), LEVEL, "lac")
    their_sets = conformal.conformalize(probs, truth).predict_set(new_probs)[1][..., 0]
    # A sequence must start where enough rows are accepted for its first test to pass.
    sequence = np.quantile(audit.confidence, np.linspace(0, 0.8, 321))
    arguments = audit.confidence, right, setting.precision
    cutoffs = {
        "ours": audit.threshold(setting.precision, LEVEL).least_confidence,
        "MAPIE, in sequence": mapie_cutoff(*arguments, "fixed_sequence", sequence),
        "MAPIE, default": mapie_cutoff(*arguments, "bonferroni_holm", np.linspace(0, 0.99, 100)),
    }
    return {
        "coverage: ours": audit.sets(LEVEL).predict(fresh[0])[of_truth].mean(),
        "coverage: MAPIE": their_sets[of_truth].mean(),
        **{f"share: {name}": np.mean(new_probs.max(axis=1) >= x) for name, x in cutoffs.items()},
    }


def with_uniform_checks(rows, seed):
    logits, _, labels, truth, _ = rows
    fit = tj.fit(logits, labels)
    plan = tj.plan_checks(
        logits, labels, num_rows=NUM_CHECKS, seed=seed, uniform=True, calibrator=fit
    )
    checked = np.isin(np.arange(len(truth)), plan.rows)
    audit = tj.audit(logits, labels, verified_labels=np.where(checked, truth, -1), plan=plan)
    right, ours = (audit.classes == truth).astype(float), audit.accuracy(LEVEL)
    proxy = tj.infer_classes(fit, logits, labels)[np.arange(len(truth)), audit.classes]
    low, high = ppi_mean_ci(right[checked], proxy[checked], proxy[~checked], alpha=1 - LEVEL)
    return {"width: ours": ours.high - ours.low, "width: ppi_py": (high - low).item()}


def main():
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("--draws", type=int, default=30)
    num_draws, means = parser.parse_args().draws, {}
    warnings.simplefilter("ignore")
    for name, setting in SETTINGS.items():
        rng, trials = np.random.default_rng(len(means)), []
        fresh = setting.rows(rng, NUM_FRESH_ROWS)
        for seed in range(num_draws):
            rows = setting.rows(rng, NUM_ROWS)
            trials.append(with_every_row(setting, rows, fresh) | with_uniform_checks(rows, seed))
        means[name] = 100 * pd.DataFrame(trials).mean()
    print(pd.DataFrame(means).round(2).to_string())


if __name__ == "__main__":
    main()
