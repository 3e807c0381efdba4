"""Times a whole TransTS fit, anchors included, with the default solver and the paper's grid.

python benchmarks/solvers.py
"""

import statistics
import sys
import time

import jax
import numpy as np

import transts_jax as tj

NUM_ROWS, NUM_CLASSES, NOISE_RATE = 5000, 100, 0.4
REPEATS = 7
TARGET = 20


def planted_problem():
    """Returns over-confident logits, an estimator's logits and noisy labels."""
    rng = np.random.default_rng(0)
    true_logits = rng.normal(0, 6, (NUM_ROWS, NUM_CLASSES))
    probs = np.asarray(jax.nn.softmax(true_logits))
    noisy_logits = np.log((1 - NOISE_RATE) * probs + NOISE_RATE * (1 - probs) / (NUM_CLASSES - 1))
    labels = np.argmax(noisy_logits + rng.gumbel(size=probs.shape), axis=1)
    return (2 * true_logits).astype(np.float32), noisy_logits.astype(np.float32), labels


def main():
    logits, estimator_logits, labels = planted_problem()
    fits, warm = {}, {}
    print(f"{NUM_ROWS} × {NUM_CLASSES} logits on {jax.devices()[0].device_kind}")
    for solver in ("newton", "grid"):
        seconds = []
        for _ in range(1 + REPEATS):
            start = time.perf_counter()
            fits[solver] = tj.fit(
                logits, labels, method="transts", estimator_logits=estimator_logits, solver=solver
            )
            seconds.append(time.perf_counter() - start)
        warm[solver] = statistics.median(seconds[1:])
        print(
            f"{solver:7} temperature {fits[solver].temperature:.3f}, "
            f"first call {seconds[0]:.2f} s, warm {1000 * warm[solver]:.1f} ms"
        )
    speedup = warm["grid"] / warm["newton"]
    print(f"The default solver is {speedup:.0f} times faster (target: {TARGET}).")
    if fits["newton"].diagnostics["loss"] > fits["grid"].diagnostics["loss"] + 1e-5:
        sys.exit("The default solver's loss is worse than the grid's.")
    if speedup < TARGET:
        sys.exit("The target is missed.")


if __name__ == "__main__":
    main()
