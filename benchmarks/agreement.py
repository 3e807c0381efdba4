"""Checks the public API against five other libraries, and fails on an unexplained difference.

python benchmarks/agreement.py
"""

import sys
from collections import Counter
from importlib.metadata import version

try:
    import agreement_binning
    import agreement_metrics
    import agreement_scaling
    import agreement_transition
except ModuleNotFoundError as error:
    sys.exit(f"{error.name} is missing. Install the peers with: pip install -e '.[bench]'")

from agreement_common import UNEXPLAINED

TOPICS = (agreement_scaling, agreement_binning, agreement_metrics, agreement_transition)
ROW = "{:46} {:19} {:>10} {:>10} {:>10} {:>9}  {}"


def main():
    print("For arrays, the entry that differs most is shown.")
    print(ROW.format("what", "peer", "ours", "theirs", "difference", "tolerance", "verdict"))
    verdicts = Counter()
    for topic in TOPICS:
        for check in topic.checks():
            verdicts[check.verdict] += 1
            verdict = check.verdict
            if check.cause and verdict != "agrees":
                verdict += f": {check.cause.name} (leaves {check.remainder:.0e})"
            print(
                ROW.format(
                    check.what,
                    f"{check.peer} {version(check.peer)}",
                    *(f"{value:.6f}" for value in check.furthest_pair),
                    f"{check.difference:.1e}",
                    f"{check.tolerance:.0e}",
                    verdict,
                ),
                flush=True,
            )
    print(", ".join(f"{verdict}: {count}" for verdict, count in verdicts.items()))
    if verdicts[UNEXPLAINED]:
        sys.exit("Some differences are unexplained.")


if __name__ == "__main__":
    main()
