"""The time and the memory of a plan and an audit, after the fit. Use a quiet machine.

python benchmarks/audit_speed.py
"""

import numpy as np
from measuring import measure
from planted import planted

import transts_jax as tj
from transts_jax.core.problems import quietly

SIZES = (100_000, 100), (100_000, 10), (300_000, 10), (1_000_000, 10)


def time_audit(case):
    fit = tj.fit(case.logits, case.labels)

    def loop():
        plan = tj.plan_checks(case.logits, case.labels, calibrator=fit)
        answers = np.full(len(case.labels), -1)
        answers[plan.rows] = case.clean_labels[plan.rows]
        audit = tj.audit(case.logits, case.labels, verified_labels=answers, plan=plan)
        return audit.accuracy(), audit.noise_rate(), audit.threshold(0.9), audit.sets(0.9)

    return measure(loop)


def main():
    for num_rows, num_classes in SIZES:
        with quietly():
            timing = time_audit(planted(num_rows, num_classes))
        print(
            f"{num_rows:,} x {num_classes}: first {timing.first:.1f} s, warm {timing.warm:.2f} s, "
            f"{timing.peak_bytes / 2**20:.0f} MiB more memory"
        )


if __name__ == "__main__":
    main()
