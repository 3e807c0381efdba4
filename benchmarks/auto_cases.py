"""Scores `auto` and its rivals on folders of scores files, with clean and noisy labels apart.

    python benchmarks/auto_cases.py runs/auto_tables runs/auto_heads runs/auto

A method does harm where its ECE is over 2 points above that of the uncalibrated scores.
"""

import argparse
import warnings
from pathlib import Path

import numpy as np
import pandas as pd
from scipy.special import softmax

import transts_jax as tj

METHODS = ("temperature", "transts", "auto")
HARM = 0.02


def outcomes(scores):
    """Yields how each method does on the test rows of one case."""
    rate = np.mean(scores.val_labels != scores.val_clean_labels)
    labels = "noisy" if rate else "clean"

    def metrics(probs):
        return tj.evaluate(probs, scores.test_labels, metrics=["ece", "brier"])

    before = metrics(softmax(scores.test_logits, axis=1))
    yield {"labels": labels, "method": "uncalibrated", **before}
    for method in METHODS:
        extra = {"estimator_logits": scores.val_estimator_logits} if method == "transts" else {}
        calibrator = tj.fit(scores.val_logits, scores.val_labels, method=method, **extra)
        found, after = calibrator.diagnostics, metrics(calibrator.predict_proba(scores.test_logits))
        row = {"labels": labels, "method": method, **after, "warned": bool(found["warnings"])}
        row["harmed"] = after["ece"] > before["ece"] + HARM
        row["harmed_silently"] = row["harmed"] and not row["warned"]
        if method == "auto":
            low, high = found["noise_rate_low"], found["noise_rate_high"]
            row |= {"range_holds": low - 0.002 <= rate <= high, "range_width": high - low}
        yield row


def main():
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("folders", nargs="+", type=Path)
    warnings.simplefilter("ignore", tj.CalibrationWarning)
    for folder in parser.parse_args().folders:
        paths = sorted([*folder.glob("*.npz"), *folder.glob("*/scores.npz")])
        rows = pd.DataFrame(row for path in paths for row in outcomes(tj.load_scores(path)))
        groups = (100 * rows.set_index(["labels", "method"]).astype(float)).groupby(level=[0, 1])
        table = groups.mean().assign(worst_ece=groups["ece"].max(), cases=groups.size())
        print(f"{folder}, in %\n{table.round(1).to_string(na_rep='')}\n")


if __name__ == "__main__":
    main()
