"""Draws the README's picture from the built-in example: python benchmarks/picture.py"""

from pathlib import Path

from matplotlib.figure import Figure
from scipy.special import softmax

import transts_jax as tj
from transts_jax import report
from transts_jax.experiments.example import load_example


def main():
    scores = load_example()
    panels = {"Uncalibrated": softmax(scores.test_logits, axis=1)}
    for title, method in {"Temperature scaling": "temperature", "auto": "auto"}.items():
        calibrator = tj.fit(scores.val_logits, scores.val_labels, method=method)
        panels[title] = calibrator.predict_proba(scores.test_logits)
    figure = Figure(figsize=(9, 3.3), layout="constrained")
    for ax, (title, probs) in zip(figure.subplots(1, 3), panels.items(), strict=True):
        curves = report.curves(probs.argmax(axis=1), probs.max(axis=1), scores.test_labels)
        report.plot_reliability(curves.reliability, ax=ax)
        ax.set_title(f"{title}: ECE {tj.evaluate(probs, scores.test_labels)['ece']:.1%}")
    figure.supxlabel("Fashion-MNIST, trained and calibrated with 40% of the labels wrong", size=10)
    figure.savefig(Path(__file__).parents[1] / "docs/reliability.png", dpi=100)


if __name__ == "__main__":
    main()
