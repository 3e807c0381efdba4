"""Shows where the time of one fit goes, step by step.

python benchmarks/profile_fit.py [ROWS CLASSES]
"""

import statistics
import sys
import warnings

import jax
import numpy as np
from measuring import timed
from planted import planted

import transts_jax as tj
from transts_jax import functional
from transts_jax.api import doubts
from transts_jax.core.likelihood import label_rows, nll_probe
from transts_jax.inputs.checks import check_logits


def main(num_rows=5000, num_classes=100):
    warnings.simplefilter("ignore", tj.CalibrationWarning)
    case = planted(num_rows, num_classes)
    logits, estimator_logits, labels = jax.device_put(case[:3])
    matrix = functional.anchor_transition(estimator_logits)

    @jax.jit
    def scan(logits, labels, matrix):
        positions = np.log(np.geomspace(0.1, 100, 13), dtype=np.float32)
        return nll_probe(label_rows(logits, labels, matrix, None))(positions, 1)

    steps = {
        "temperature: the whole call": lambda: tj.fit(
            case.logits, case.labels, method="temperature"
        ),
        "  checking the logits": lambda: check_logits(case.logits),
        "  copying them to the device": lambda: jax.device_put(case.logits),
        "  the solver": lambda: functional.fit_temperature(logits, labels),
        "transts: the whole call": lambda: tj.fit(
            case.logits, case.labels, method="transts", estimator_logits=case.estimator_logits
        ),
        "  anchors": lambda: functional.anchor_transition(estimator_logits),
        "  the solver with a matrix": lambda: functional.fit_temperature(logits, labels, matrix),
        "    of which the scan": lambda: scan(logits, labels, matrix),
        "  checking the matrix": lambda: [*doubts.about_transition(np.asarray(matrix), None, None)],
    }
    for name, step in steps.items():
        times = [timed(lambda step=step: jax.block_until_ready(step()))[1] for _ in range(41)]
        print(f"{name:32}{1000 * statistics.median(times):8.2f} ms")


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))
