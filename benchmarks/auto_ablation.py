"""The test ECE of `auto`, with parts left out and with more given, on the runs of `auto_runs.py`.

python benchmarks/auto_ablation.py [--runs runs/auto]
"""

import argparse
import warnings
from pathlib import Path

import numpy as np

import transts_jax as tj
from transts_jax.calibrators.auto import Votes, calibrate, fit_jointly
from transts_jax.calibrators.auto.posterior import SCALES

NUM_VERIFIED = 200


def public(scores, labels=None, **options):
    labels = scores.val_labels if labels is None else labels
    return tj.fit(scores.val_logits, labels, **options).predict_proba(scores.test_logits)


def without(scores, *parts):
    votes, scales = Votes(scores.val_labels[:, None]), dict.fromkeys(parts, 1e-3)
    params, _ = fit_jointly(scores.val_logits, votes, scales=SCALES._replace(**scales))
    return calibrate(params, scores.test_logits)


def verified(scores, rows):
    is_checked = np.isin(np.arange(len(scores.val_labels)), rows)
    return public(scores, verified_labels=np.where(is_checked, scores.val_clean_labels, -1))


def proposed(scores):
    arrays = scores.val_logits, scores.val_labels
    return tj.propose_checks(tj.fit(*arrays), *arrays, num_rows=NUM_VERIFIED)


def likeliest(scores):
    found = tj.fit(scores.val_logits, scores.val_labels).findings
    return public(scores, noise_rate=found.range.noise_rate_without_assumptions)


def noise_rate(scores):
    return np.mean(scores.val_labels != scores.val_clean_labels)


VARIANTS = {
    "auto": public,
    "likeliest reading": likeliest,
    "straight curve": lambda s: without(s, "bends"),
    "no class terms": lambda s: without(s, "steepness", "biases", "pairs"),
    "one temperature": lambda s: public(s, method="temperature", transition="auto"),
    "transts": lambda s: public(s, method="transts", estimator_logits=s.val_estimator_logits),
    "temperature": lambda s: public(s, method="temperature"),
    "rate": lambda s: public(s, noise_rate=noise_rate(s)),
    "matrix": lambda s: public(s, transition=s.true_transition),
    "random checks": lambda s: verified(s, range(NUM_VERIFIED)),
    "proposed checks": lambda s: verified(s, proposed(s)),
    "clean labels": lambda s: public(s, s.val_clean_labels),
}


def main():
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("--runs", type=Path, default=Path("runs/auto"))
    warnings.simplefilter("ignore", tj.CalibrationWarning)

    def show(title, values, *more):
        print(f"| {title} |", " | ".join([*(f"{100 * x:.1f}" for x in values), *more]), "|")

    print("| Run |", " | ".join(VARIANTS), "| accuracy | noise | its range |")
    errors = []
    for path in sorted(parser.parse_args().runs.glob("*/scores.npz")):
        scores = tj.load_scores(path)
        results = [
            tj.evaluate(variant(scores), scores.test_labels, metrics=["ece", "accuracy"])
            for variant in VARIANTS.values()
        ]
        errors.append([result["ece"] for result in results])
        found = tj.fit(scores.val_logits, scores.val_labels).diagnostics
        ends = f"{100 * found['noise_rate_low']:.0f}–{100 * found['noise_rate_high']:.0f}"
        show(path.parent.name, [*errors[-1], results[0]["accuracy"], noise_rate(scores)], ends)
    show("Mean", np.mean(errors, axis=0))
    show("Worst", np.max(errors, axis=0))


if __name__ == "__main__":
    main()
