"""A sweep of `auto` over 4 kinds of noise, 5 rates and 5 seeds, beside a loop of `tj.fit`.

    python benchmarks/auto_sweep.py [SCORES.npz] [--memory-budget BYTES]

Without a file it plants 5,000 validation and 10,000 test rows of 10 classes. Use a quiet machine.
"""

import argparse

import jax
import numpy as np
from measuring import timed
from planted import planted

import transts_jax as tj
from transts_jax.core.problems import quietly
from transts_jax.noise import corrupt

AXES = {
    "noise_kind": ["symmetric", "pair_flip", "uneven", "block_cycle"],
    "noise_rate": [0.0, 0.1, 0.2, 0.3, 0.4],
    "seed": range(5),
}


def planted_scores():
    val, test = planted(5000, 10), planted(10_000, 10, seed=1)
    return tj.Scores(
        val_logits=val.logits,
        val_labels=val.labels,
        val_clean_labels=val.clean_labels,
        test_logits=test.logits,
        test_labels=test.clean_labels,
    )


def single_fit(scores, row):
    how = {"kind": row["noise_kind"], "rate": row["noise_rate"], "num_classes": scores.num_classes}
    noisy = corrupt(jax.random.key(row["seed"]), scores.val_clean_labels, **how)
    with quietly():
        probs = tj.fit(scores.val_logits, noisy.labels).predict_proba(scores.test_logits)
    return tj.evaluate(probs, scores.test_labels, metrics=["ece"])["ece"]


def main():
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("scores", nargs="?")
    parser.add_argument("--memory-budget", type=int)
    args = parser.parse_args()
    scores, events = tj.load_scores(args.scores) if args.scores else planted_scores(), []
    jax.monitoring.register_event_duration_secs_listener(lambda x, *_, **__: events.append(x))

    def sweep():
        budget = args.memory_budget
        return tj.sweep(scores, method="auto", **AXES, metrics=["ece"], memory_budget=budget)

    def loop():
        return np.array([single_fit(scores, row) for row in result.rows()])

    result, first = timed(sweep)
    programs = sum(event.endswith("backend_compile_duration") for event in events)
    print(f"Sweep: {programs} compiled, first {first:.1f} s, again {timed(sweep)[1]:.1f} s")
    singles, first = timed(loop)
    print(f"Loop of tj.fit: first {first:.1f} s, again {timed(loop)[1]:.1f} s")
    gaps = 100 * np.abs(result["ece"] - singles)
    print(
        f"ECE differs by {gaps.mean():.3f} points on average and {gaps.max():.3f} at most, and by "
        f"over 0.2 in {np.sum(gaps > 0.2)} of {len(gaps)} settings."
    )


if __name__ == "__main__":
    main()
