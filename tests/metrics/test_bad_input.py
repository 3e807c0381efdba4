import numpy as np
import pytest

import transts_jax as tj

PROBS = [[0.7, 0.2, 0.1]] * 2


@pytest.mark.parametrize("dtype", ["f4", "f8"])
@pytest.mark.parametrize(
    ("row", "message"),
    [
        ([0.5, np.nan, 0.5], "NaN in row 50000"),
        ([0.6, 0.5, -0.1], "between 0 and 1, but row 50000"),
        ([np.inf, -np.inf, 0], "between 0 and 1, but row 50000"),
        ([0.5, 0.2, 0.1], "row 50000 sums to 0.8"),
        ([0, 0, 0], "row 50000 sums to 0"),
    ],
)
def test_the_quick_check_misses_no_bad_row(dtype, row, message):
    probs = np.array(PROBS[:1] * 50_000 + [row], dtype)
    with pytest.raises(ValueError, match=message):
        tj.evaluate(probs, np.zeros(len(probs), int), metrics=["ece"])


@pytest.mark.parametrize("row", [[-0.0, 0.7, 0.3], [0.0, 0.7, 0.29]])
def test_unusual_but_valid_rows_pass_in_any_memory_order(row):
    probs = np.asfortranarray([row, row])
    assert tj.evaluate(probs, [1, 0], metrics=["ece"])["ece"] == pytest.approx(0.2)


@pytest.mark.parametrize(
    ("options", "error", "message"),
    [
        ({"metrics": "ece"}, TypeError, "metrics must be a list"),
        ({"metrics": []}, ValueError, "metrics is empty"),
        ({"metrics": ["ace"]}, ValueError, "Unknown metric 'ace'.*adaptive_ece"),
        ({"metrics": ["positive_class_ece"]}, ValueError, "needs two classes, not 3"),
        ({"num_bins": 0}, ValueError, "num_bins"),
        ({"num_resamples": 1}, ValueError, "num_resamples"),
        ({"level": 90}, ValueError, "level must lie between 0 and 1"),
        ({"seed": 0.5}, ValueError, "seed"),
        ({"weights": [0, 0]}, ValueError, "weights is 0 in every row"),
    ],
)
def test_bad_options(options, error, message):
    with pytest.raises(error, match=message):
        tj.evaluate(PROBS, [0, 1], **options)


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"confidence": [0.5, np.nan]}, "confidence .* row 1 is nan"),
        ({"confidence": [0.5, 80]}, "confidence .* row 1 is 80"),
        ({"confidence": PROBS}, "confidence must hold one value for each row"),
        ({"classes": [0.7, 0.7]}, "classes must be whole numbers, but row 0"),
        ({"classes": [0]}, "classes has 1 rows but confidence has 2"),
        ({"labels": [0, -1]}, "labels must be at least 0, but row 1"),
        ({"labels": [0, 2], "class_names": ["a", "b"]}, "labels .* row 1 is 2"),
        ({"metrics": ["nll"]}, "'nll', which needs the probability of every class"),
    ],
)
def test_bad_top_label_input(change, message):
    with pytest.raises(ValueError, match=message):
        tj.evaluate_top(**{"classes": [0, 1], "confidence": [0.5, 0.5], "labels": [0, 0], **change})
