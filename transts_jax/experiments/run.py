"""The two jobs of a run: getting scores, and calibrating them."""

from pathlib import Path

from ml_collections import ConfigDict

from transts_jax import report
from transts_jax.core.problems import needs_extra
from transts_jax.core.progress import say
from transts_jax.experiments.compare import check_options, compare_methods
from transts_jax.experiments.workdir import Workdir
from transts_jax.scores import Scores
from transts_jax.training import hosts


def train(config: ConfigDict, workdir: Path) -> Scores:
    """Returns the scores in `workdir`, training first if they are missing."""
    # A mistyped option should cost a second, not a training run.
    check_options(config.calibrate)
    if scores := hosts.on_first(Workdir(workdir).finished_scores, config):
        say(f"Already trained: {Workdir(workdir).scores_file}")
        return scores
    with needs_extra("train", "Training"):
        from transts_jax.experiments.train import train_classifier
    return train_classifier(config, workdir)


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
