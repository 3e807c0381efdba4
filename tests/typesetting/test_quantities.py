"""Units, digits and directions."""

import math

import pytest

from transts_jax.metrics.table import METRICS
from transts_jax.typesetting.quantities import best_places, format_value, heading


def test_a_value_stands_in_the_unit_of_its_heading():
    assert (heading("ece"), format_value("ece", 0.03126)) == ("ECE %", "3.13")
    assert (heading("mine"), format_value("mine", 0.5, signed=True)) == ("mine", "+0.500")
    assert format_value("nll", None) == ""


@pytest.mark.parametrize(
    ("name", "values", "places"),
    [
        ("ece", [0.02, 0.01004, 0.01001, 0.01006], [1, 2]),
        ("accuracy", [0.8, None, 0.9, math.nan], [2]),
        ("debiased_ece", [-1e-6, 1e-6, 0.1], [0, 1]),
        ("temperature", [1.0, 2.0], []),
        ("overconfidence", [-0.3, 0.0], []),
        ("ece", [0.1, None], []),
    ],
)
def test_the_best_is_judged_as_printed(name, values, places):
    assert best_places(name, values) == places


def test_every_metric_has_a_direction():
    best = {name: best_places(name, [0.1, 0.2]) for name in METRICS}
    assert best == {name: [int(name == "accuracy")] for name in METRICS}
