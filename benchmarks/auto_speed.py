"""The time and the memory of a fit of `auto`. Use a quiet machine, and one process for each size.

python benchmarks/auto_speed.py 5000 100
"""

import argparse
import resource

from measuring import measure
from planted import planted

import transts_jax as tj
from transts_jax.core.problems import quietly


def main():
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("rows", type=int)
    parser.add_argument("classes", type=int)
    args = parser.parse_args()
    case = planted(args.rows, args.classes)
    with quietly():
        timing = measure(lambda: tj.fit(case.logits, case.labels), seconds=5)
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1024
    print(f"First fit {timing.first:.1f} s, warm {timing.warm:.2f} s, peak memory {peak:.0f} MiB")


if __name__ == "__main__":
    main()
