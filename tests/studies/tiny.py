"""A study of two short runs, the second of which needs the first as its estimator."""

from tests.runs import short_config
from transts_jax.studies import Study, Table, calibrators, vary


def get_config():
    table = Table(
        "tiny",
        "Two losses",
        rows=calibrators("uncalibrated", "transts"),
        columns=vary("train.loss", "cross_entropy", "gce", name="loss"),
        settings={"config": short_config()},
        draw="bars",
    )
    return Study([table], seeds=(0,), setting="A test.")
