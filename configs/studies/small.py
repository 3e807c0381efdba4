"""A small study to copy: two trainers and two kinds of noise on the digits.

python study.py --config=configs/studies/small.py
"""

from pathlib import Path

from transts_jax.experiments.config_files import load_config
from transts_jax.studies import Study, Table, calibrators, vary


def get_config() -> Study:
    table = Table(
        "digits",
        "Calibration on the digits, with 40% of the labels wrong",
        rows=vary("train.method", "standard", "early_stopping", name="trainer")
        * calibrators("uncalibrated", "temperature", "transts"),
        columns=vary("noise.kind", "symmetric", "instance_dependent", name="noise"),
        settings={"config": load_config(str(Path(__file__).parents[1] / "digits.py"))},
        draw="bars",
    )
    return Study([table], seeds=(0, 1), setting="An MLP, which serves no table of a paper.")
