"""Times a whole TransTS fit, anchors included, with the default solver and the paper's grid.

python benchmarks/solvers.py
"""

import statistics
import sys
import time

import jax
from planted import planted

import transts_jax as tj

NUM_ROWS, NUM_CLASSES = 5000, 100
REPEATS = 7
TARGET = 20


def main():
    logits, estimator_logits, labels = planted(NUM_ROWS, NUM_CLASSES)[:3]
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
