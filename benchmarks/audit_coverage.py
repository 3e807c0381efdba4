"""How often an audit's promises hold on fresh rows, in simulations whose truth is known.

    python benchmarks/audit_coverage.py [--draws 500] [--only NAME]

Every draw has a new table, a new fit and a new plan. The level is 90% throughout.
"""

import argparse
import dataclasses
import warnings

import numpy as np
import pandas as pd
from planted import draw

import transts_jax as tj

NUM_ROWS, NUM_FRESH_ROWS, COVERAGE = 2000, 100_000, 0.9


@dataclasses.dataclass(frozen=True)
class Setting:
    """A source of rows, and how they are checked.

    Attributes:
        separation: How far apart the classes lie, which sets the accuracy.
        noise: The share of labels that are replaced by a random other class.
        shared: The share of rows that look like another class, to model and annotators alike.
        rounds: The checks of each round. A later one is drawn only if the interval is still wide.
        skipped: The share of the checks of wrong predictions that get no answer.
        precision: The threshold's target. None halves the error rate.
    """

    prior: tuple[float, ...] = (0.2,) * 5
    separation: float = 2.6
    noise: float = 0.25
    shared: float = 0.0
    rounds: tuple[int, ...] = (200,)
    is_planned: bool = True
    skipped: float = 0.0
    precision: float | None = None

    def rows(self, rng, num_rows):
        """Returns two models' logits, the noisy labels, the true classes and a slice."""
        count, in_slice = len(self.prior), rng.random(num_rows) < 0.2

        def replaced(classes, share):
            others = (classes + rng.integers(1, count, num_rows)) % count
            return np.where(rng.random(num_rows) < share, others, classes)

        looks = draw(rng, np.tile(self.prior, (num_rows, 1)))
        features = self.separation * np.eye(count)[looks] + rng.normal(size=(num_rows, count))
        logits = 1.5 * (self.separation * features + np.log(self.prior))
        rival = logits + self.separation * rng.normal(size=logits.shape)
        # The slice has three times the shared mistakes of the other rows.
        truth = replaced(looks, self.shared * np.where(in_slice, 3, 1) / 1.4)
        return logits, rival, replaced(looks, self.noise), truth, in_slice


SETTINGS = {
    "Random noise": Setting(),
    "Clean labels": Setting(noise=0),
    "Shared mistakes": Setting(shared=0.1, precision=0.85),
    "Shared mistakes, target just out of reach": Setting(
        separation=4, shared=0.055, precision=0.95
    ),
    "99% accuracy": Setting(separation=7, shared=0.01, precision=0.98),
    "2% positives": Setting(prior=(0.98, 0.02), noise=0.1, shared=0.005, precision=0.98),
    "30 checks": Setting(separation=3.5, shared=0.11, rounds=(30,), precision=0.9),
    "A second round": Setting(shared=0.05, rounds=(100, 150), precision=0.9),
    "A declared sample": Setting(shared=0.05, is_planned=False, precision=0.9),
    "Hard rows skipped": Setting(shared=0.05, skipped=0.5, precision=0.9),
    "30 classes": Setting(prior=(1 / 30,) * 30, separation=3.5, shared=0.05, precision=0.9),
}


def audit_of(setting, rng, logits, labels, truth):
    skips = (logits.argmax(axis=1) != truth) & (rng.random(len(truth)) < setting.skipped)

    def audit(rows, **design):
        answers = np.where(np.isin(np.arange(len(truth)), rows) & ~skips, truth, -1)
        return tj.audit(logits, labels, verified_labels=answers, **design)

    first, *later = setting.rounds
    if not setting.is_planned:
        return audit(rng.permutation(len(truth))[:first], random_sample=True)
    plan = tj.plan_checks(logits, labels, num_rows=first, seed=int(rng.integers(2**31)))
    found = audit(plan.rows, plan=plan)
    for more in later:
        if found.accuracy().low < 0.81:
            plan = plan.extend(more)
            found = audit(plan.rows, plan=plan)
    return found


def trial(setting, rng, fresh):
    logits, rival, labels, truth, in_slice = setting.rows(rng, NUM_ROWS)
    audit = audit_of(setting, rng, logits, labels, truth)
    new_logits, new_rival, new_labels, classes, new_in_slice = fresh
    probs, last = audit.calibrator.predict_proba(new_logits), len(setting.prior) - 1
    right, of_truth = probs.argmax(axis=1) == classes, probs[np.arange(len(probs)), classes]
    is_predicted = probs.argmax(axis=1) == last
    ece = tj.evaluate(probs, classes, metrics=["ece"])["ece"]
    pairs = {
        "accuracy": (audit.accuracy(), right.mean()),
        "noise": (audit.noise_rate(), np.mean(new_labels != classes)),
        "nll": (audit.nll(), -np.log(np.maximum(of_truth, np.finfo("f4").tiny)).mean()),
        "brier": (audit.brier(), np.mean(1 + np.square(probs).sum(axis=1) - 2 * of_truth)),
        "ece": (audit.ece(), ece),
        "recall": (audit.recall()[last], right[classes == last].mean()),
        "slice": (audit.by(in_slice)[True].accuracy(), right[new_in_slice].mean()),
        "gap": (audit.gap(rival), right.mean() - np.mean(new_rival.argmax(axis=1) == classes)),
    }
    if is_predicted.any():
        pairs["precision"] = audit.precision()[last], right[is_predicted].mean()
    held = {name: found.low <= value <= found.high for name, (found, value) in pairs.items()}

    target = setting.precision or (1 + right.mean()) / 2
    accepted = probs.max(axis=1) >= audit.threshold(target).least_confidence
    overall, by_class = (audit.sets(COVERAGE, per_class=x).cutoffs for x in (False, True))
    return held | {
        "threshold": not accepted.any() or right[accepted].mean() >= target,
        "its share": accepted.mean(),
        "sets": np.mean(of_truth >= overall[0]),
        "class's sets": np.mean(of_truth[classes == last] >= by_class[last]),
        "reach": (audit.accuracy().high - audit.accuracy().low) / 2,
        "bias": audit.accuracy().value - right.mean(),
    }


def main():
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("--draws", type=int, default=500)
    parser.add_argument("--only", default="", help="a part of the settings' names")
    arguments = parser.parse_args()
    warnings.simplefilter("ignore", tj.CalibrationWarning)
    for seed, (name, setting) in enumerate(SETTINGS.items()):
        if arguments.only in name:
            rng = np.random.default_rng(seed)
            fresh = setting.rows(rng, NUM_FRESH_ROWS)
            trials = pd.DataFrame(trial(setting, rng, fresh) for _ in range(arguments.draws))
            means = 100 * trials.astype(float).mean()
            print(f"{name}:", ", ".join(f"{k} {x:.1f}" for k, x in means.items()), flush=True)


if __name__ == "__main__":
    main()
