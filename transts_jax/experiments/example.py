"""The built-in example: the scores of `configs/fashion_mnist_sym.py`. `make example` remakes it."""

import sys
from importlib import resources
from pathlib import Path

from transts_jax.core.progress import say
from transts_jax.experiments.config import default_config
from transts_jax.experiments.run import calibrate
from transts_jax.experiments.workdir import Workdir
from transts_jax.scores import Scores, load_scores

TITLE = "Fashion-MNIST with 40% symmetric label noise"
WORKDIR = Path("runs/demo")
_FILE = "example_scores.npz"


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
    """Calibrates the example, and writes its table and report."""
    calibrate(load_example(), default_config(), workdir or WORKDIR, TITLE)


if __name__ == "__main__":
    load_scores(sys.argv[1]).save(Path(__file__).with_name(_FILE), logits_dtype="float16")
