"""The built-in example: the scores of `configs/fashion_mnist_sym.py`. `make example` remakes it."""

import sys
from importlib import resources
from pathlib import Path
from typing import Any

import numpy as np

from transts_jax import api
from transts_jax.core.files import write_text
from transts_jax.core.progress import say
from transts_jax.experiments.config import default_config
from transts_jax.experiments.run import calibrate
from transts_jax.experiments.workdir import Workdir
from transts_jax.inputs.checks import Floats, Ints
from transts_jax.report.decisions import in_cell
from transts_jax.report.table import print_cells
from transts_jax.scores import Scores, load_scores
from transts_jax.tables import Layout, read_labelled_table
from transts_jax.tables.check_sheets import plan_beside, write_sheet

TITLE = "Fashion-MNIST with 40% symmetric label noise"
WORKDIR = Path("runs/demo")
_FILE = "example_scores.npz"
_CHECKS_PER_ROUND, _PRECISION = 200, 0.9


def load_example() -> Scores:
    """Returns a small network's scores on Fashion-MNIST, trained with 40% wrong labels."""
    with resources.as_file(resources.files(__package__) / _FILE) as path:
        return load_scores(path)


def scores_without_training(workdir: Path) -> tuple[Scores, str]:
    """Returns the scores that `workdir` holds, or else the example, with a title."""
    file = Workdir(workdir).scores_file
    if not file.exists():
        return load_example(), TITLE
    say(f"Using {file}")
    return load_scores(file), workdir.resolve().name


def run_demo(workdir: Path | None = None) -> None:
    """Calibrates the example, and writes its results, its report, and its scores as tables."""
    scores, workdir = load_example(), workdir or WORKDIR
    calibrate(scores, default_config(), workdir, TITLE)
    labelled, unlabelled = workdir / "labelled.csv", workdir / "new.csv"
    _write_table(labelled, scores, scores.val_logits, scores.val_labels)
    _write_table(unlabelled, scores, scores.test_logits)
    _show_checks(scores, labelled)
    say(f"Wrote {labelled}, {unlabelled} and two sheets of answers, to try the other commands on")


def _show_checks(scores: Scores, labelled: Path) -> None:
    """Plans two rounds of checks, answers them from the example's true classes, and audits."""
    layout, truth = Layout(label=("label",)), scores.val_clean_labels
    assert truth is not None
    table = read_labelled_table(labelled, "logits", layout)
    arrays = table.scores, table.labels
    fit = api.fit(*arrays)
    first = api.plan_checks(*arrays, num_rows=_CHECKS_PER_ROUND, calibrator=fit)
    lines = [_line("Noisy labels alone", api.audit(*arrays, calibrator=fit))]
    for number, plan in enumerate((first, first.extend(_CHECKS_PER_ROUND)), start=1):
        answers = np.where(np.isin(np.arange(len(truth)), plan.rows), truth, -1)
        sheet = labelled.with_name(f"answers{number}.csv")
        write_sheet(labelled, layout, table, plan, sheet, answers=answers)
        plan.save(plan_beside(sheet))
        audit = api.audit(*arrays, verified_labels=answers, plan=plan)
        lines.append(_line(f"{len(plan.rows)} rows checked", audit))
    shares = np.mean(table.top_classes == truth), np.mean(table.labels != truth)
    lines.append(["The truth", "", *(f"{100 * share:.1f}" for share in shares), ""])
    headings = "Evidence", "Basis", "Accuracy %", "Wrong labels %", "Automated rows %"
    print()
    print_cells(headings, lines, f"What checks buy, with a precision of {_PRECISION:.0%} wanted")


def _line(title: str, audit: api.Audit) -> list[str]:
    estimates = audit.uncalibrated.accuracy(), audit.noise_rate()
    share = audit.threshold(_PRECISION).share
    return [title, audit.basis, *map(in_cell, estimates), f"{100 * share:.0f}"]


def _write_table(path: Path, scores: Scores, logits: Floats, labels: Ints | None = None) -> None:
    import pandas as pd

    names = scores.class_names or ()
    columns: dict[str, Any] = {"id": range(1, len(logits) + 1)}
    if labels is not None:
        columns["label"] = [names[label] for label in labels]
    columns |= {f"logit_{name}": x for name, x in zip(names, logits.T, strict=True)}
    write_text(path, pd.DataFrame(columns).to_csv(index=False, lineterminator="\n"))


if __name__ == "__main__":
    load_scores(sys.argv[1]).save(Path(__file__).with_name(_FILE), logits_dtype="float16")
