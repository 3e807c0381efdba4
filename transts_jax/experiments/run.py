"""The two jobs of a run: getting scores, and calibrating them."""

from pathlib import Path

from ml_collections import ConfigDict

from transts_jax import report
from transts_jax.calibrators import METHODS
from transts_jax.core.problems import needs_extra
from transts_jax.core.progress import say
from transts_jax.experiments.compare import compare_methods
from transts_jax.experiments.workdir import SCORES, claim
from transts_jax.scores import Scores, load_scores


def train(config: ConfigDict, workdir: Path) -> Scores:
    """Returns the scores in `workdir`, training first if they are missing."""
    # A mistyped name should cost a second, not a training run.
    for method in config.calibrate.methods:
        METHODS[method]
    claim(workdir, config)
    if (workdir / SCORES).exists():
        say(f"Already trained: {workdir / SCORES}")
        return load_scores(workdir / SCORES)
    with needs_extra("train", "Training"):
        from transts_jax.experiments.train import train_classifier
    scores = train_classifier(config)
    scores.save(workdir / SCORES)
    say(f"Wrote {workdir / SCORES}")
    return scores


def calibrate(scores: Scores, config: ConfigDict, workdir: Path, title: str) -> list[report.Result]:
    """Compares the methods, prints the table, and writes it, the report and the calibrators."""
    results = compare_methods(scores, config.calibrate)
    report.print_table(results, title, test_labels_noisy=scores.test_labels_noisy)
    report.write_csv(results, workdir / "results.csv")
    for result in results:
        if result.calibrator:
            result.calibrator.save(workdir / "calibrators" / f"{result.method}.json")
    report.write_page(results, scores, title, workdir / "report.html")
    say(f"Wrote {workdir / 'results.csv'} and {workdir / 'report.html'}")
    return results
