"""Your own method against five baselines and an oracle, over a folder of scores files.

python examples/own_paper/make_scores.py
python study.py --config=examples/own_paper/paper.py
"""

import my_method  # noqa: F401

from transts_jax.studies import Study, Table, calibrators, metrics, scores_files


def get_config():
    files = scores_files("runs/digit_scores", pool="seed", name="Wrong labels")
    methods = calibrators(
        "uncalibrated", "temperature", "vector", "transts", "auto", "mine", "oracle_clean_labels"
    )
    table = Table(
        "main",
        "Calibration of a linear model on the digits",
        rows=methods.renamed({"mine": "Ours", "oracle_clean_labels": "Oracle"}),
        columns=files.renamed({"noise20": "20%", "noise40": "40%"}) * metrics("ece", "nll"),
        draw="points",
    )
    return Study([table])
