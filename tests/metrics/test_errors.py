"""The pure functions of a confidence and its outcome."""

import jax
import numpy as np
import pytest

from tests.metrics import formulas
from transts_jax import metrics
from transts_jax.core.binning import equal_width_bins

CONFIDENCE, CORRECT = np.array([0.25, 0.5, 0.625, 0.75, 1]), np.array([0.0, 1, 1, 1, 0])


@pytest.mark.parametrize(
    ("name", "options", "expected"),
    [
        ("ece", {"num_bins": 2}, 0.125),
        ("mce", {"num_bins": 4}, 1),
        ("ks", {}, 0.175),
        ("adaptive_ece", {"num_bins": 2}, 0.275),
    ],
)
def test_a_worked_example_with_scores_on_the_edges_and_a_masked_row(name, options, expected):
    rows = np.append(CONFIDENCE, np.nan), np.append(CORRECT, np.nan), np.append(np.full(5, 1e30), 0)
    error = jax.jit(lambda *rows: getattr(metrics, name)(*rows, **options))
    assert error(*rows) == pytest.approx(expected, abs=1e-6)


def test_bins_close_on_the_right_and_hold_0_and_1():
    edges = (np.arange(16) / 15).astype(np.float32)
    np.testing.assert_array_equal(equal_width_bins(edges, 15), [0, *range(15)])


def test_a_reliability_diagram_leaves_out_masked_rows():
    rows = np.append(CONFIDENCE, np.nan), np.append(CORRECT, np.nan), np.append(np.ones(5), 0)
    found = jax.jit(metrics.reliability, static_argnums=3)(*rows, 2)
    np.testing.assert_allclose(found, [[0.4, 0.6], [0.375, 2.375 / 3], [0.5, 2 / 3]], rtol=1e-6)


@pytest.mark.parametrize("confidence", [0, 0.3, 0.6, 1])
def test_smooth_ece_of_a_constant_confidence_is_its_gap(confidence):
    found = jax.jit(metrics.smooth_ece)(np.full(5, confidence, "f4"), CORRECT, np.ones(5))
    assert found == pytest.approx(abs(confidence - 0.6), abs=1e-6)


def test_real_valued_outcomes_count_linearly():
    residuals = np.array([0.5, -1.5, 0.25, 2, -0.5])
    error = jax.jit(metrics.ece)
    once, thrice = (error(CONFIDENCE, CONFIDENCE + k * residuals, np.ones(5)) for k in (1, 3))
    assert (once, thrice) == pytest.approx((0.95, 2.85))


def test_debiasing_shrinks_the_error_of_calibrated_predictions():
    rng = np.random.default_rng(0)
    confidence = rng.uniform(0.2, 1, (100, 300))
    rows = confidence, 1.0 * (rng.random(confidence.shape) < confidence), np.ones(confidence.shape)
    errors = jax.vmap(lambda *r: (metrics.debiased_ece(*r), metrics.debiased_rms_error(*r)))
    debiased, debiased_rms = np.array(jax.jit(errors)(*rows))
    groups = [np.array([*formulas.equal_mass_groups(*r)]).T for r in zip(*rows, strict=True)]
    plain = np.array([share @ np.abs(gap) for share, gap, *_ in groups])
    plain_rms = np.sqrt([share @ gap**2 for share, gap, *_ in groups])
    assert debiased.mean() < 0.7 * plain.mean()
    assert (debiased_rms <= plain_rms).all()
    # The sum under the root is centred on 0, so about half of them are clipped.
    assert 0.35 < (debiased_rms == 0).mean() < 0.7
