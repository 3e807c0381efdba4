"""Prints how often 90% intervals hold the true value: python -m tests.metrics.interval_coverage"""

import numpy as np
from scipy import stats

import transts_jax as tj
from transts_jax.metrics.summary import summarise_predictions
from transts_jax.metrics.sums import Predictions

NAMES = ("accuracy", "ece", "adaptive_ece", "mce", "ks", "smooth_ece", "debiased_rms_error")
NUM_ROWS, NUM_TRIALS, NUM_RESAMPLES = 1000, 200, 200
CONFIDENCE = stats.beta(5, 1.5)


def main():
    rng = np.random.default_rng(0)
    population = CONFIDENCE.ppf((np.arange(100_000) + 0.5) / 100_000).astype(np.float32)
    for true_ece in (0, 0.02, 0.05, 0.1):
        ratio = float(1 - true_ece / CONFIDENCE.mean())
        truth = summarise_predictions(Predictions(population, ratio * population), None, NAMES, 15)
        covered = dict.fromkeys(NAMES, 0)
        for seed in range(NUM_TRIALS):
            confidence = CONFIDENCE.rvs(NUM_ROWS, random_state=rng)
            rows = np.ones(NUM_ROWS), confidence, rng.random(NUM_ROWS) < ratio * confidence
            found = tj.evaluate_top(*rows, metrics=NAMES, num_resamples=NUM_RESAMPLES, seed=seed)
            for name in NAMES:
                covered[name] += found[f"{name}_low"] <= float(truth[name]) <= found[f"{name}_high"]
        shares = (f"{name} {count / NUM_TRIALS:.1%}" for name, count in covered.items())
        print(f"True ECE {true_ece}:", ", ".join(shares), flush=True)


if __name__ == "__main__":
    main()
