import copy
import pickle

import jax
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import transts_jax as tj
from tests.metrics.formulas import NUM_ROWS, predictions
from transts_jax.metrics import batch_sums, summarise_sums

PROBS, LABELS = predictions(0)
WEIGHTS = np.random.default_rng(1).lognormal(size=NUM_ROWS)
ADDITIVE = ["accuracy", "ece", "classwise_ece", "nll", "brier", "mce", "smooth_ece"]


def accumulated(rows=slice(50), **options):
    accumulator = tj.MetricAccumulator(**options)
    accumulator.update(PROBS[rows], LABELS[rows], WEIGHTS[rows])
    return accumulator


def whole():
    found = tj.evaluate(PROBS, LABELS, weights=WEIGHTS)
    return pytest.approx({name: found[name] for name in ADDITIVE}, abs=1e-6)


@given(st.lists(st.integers(0, NUM_ROWS), max_size=5), st.sampled_from([1, 1e-50, 1e50]))
def test_any_batching_equals_evaluate(cuts, scale):
    accumulator = tj.MetricAccumulator()
    for rows in np.split(np.arange(NUM_ROWS), sorted([*cuts, *range(60, NUM_ROWS, 60)])):
        accumulator.update(PROBS[rows], LABELS[rows], scale * WEIGHTS[rows])
    assert list(accumulator.result()) == ADDITIVE
    assert accumulator.result() == whole()


def test_shards_merge_after_pickling_and_stay_apart():
    shards = [accumulated(slice(start, start + 60)) for start in range(0, NUM_ROWS, 60)]
    first = shards[0].result()
    total = tj.MetricAccumulator()
    for shard in [shards[0], tj.MetricAccumulator(), *pickle.loads(pickle.dumps(shards[1:]))]:
        total.merge(shard)
    assert total.result() == whole()
    assert shards[0].result() == first


def test_pure_sums_add_across_devices():
    mesh = jax.sharding.Mesh(jax.devices()[:2], ["rows"])

    @jax.jit
    @jax.shard_map(mesh=mesh, in_specs=jax.P("rows"), out_specs=jax.P())
    def summarise_shards(probs, labels, weights):
        return summarise_sums(jax.lax.psum(batch_sums(probs, labels, weights=weights), "rows"))

    assert dict(summarise_shards(PROBS, LABELS, WEIGHTS)) == whole()


def test_counts_go_on_beyond_float32():
    accumulator = tj.MetricAccumulator(metrics=["accuracy"])
    accumulator.update([0.9], [0])
    for _ in range(25):
        accumulator.merge(copy.deepcopy(accumulator))
    for _ in range(8):
        accumulator.update([0.9], [1])
    assert accumulator.result()["accuracy"] == pytest.approx(8 / (2**25 + 8), rel=1e-7, abs=0)


def test_empty_and_wholly_masked_batches_add_nothing():
    accumulator = tj.MetricAccumulator()
    accumulator.update([], [])
    accumulator.update(np.full((2, 4), np.nan), [-1, -1], [0, 0])
    with pytest.raises(ValueError, match="no row of positive weight"):
        accumulator.result()
    accumulator.merge(accumulated())
    accumulator.update(PROBS[:0], LABELS[:0], WEIGHTS[:0])
    assert accumulator.result() == accumulated().result()


@pytest.mark.parametrize(
    ("batch", "message"),
    [
        ((PROBS[:2], [0, 4]), "labels .* row 1 is 4"),
        ((PROBS[:2] * [[1], [np.nan]], [0, 0]), "probs has NaN in row 1"),
        ((PROBS[:2], [0, 0], [1, -1]), "weights .* row 1"),
        ((PROBS[:2], [0, 0], [0]), "weights has 1 rows"),
        ((PROBS[:0], [0]), "probs is empty"),
        (([[0.5, 0.5]], [0]), "probs has 2 classes, but earlier batches had 4"),
    ],
)
def test_a_bad_batch_raises_and_leaves_the_state(batch, message):
    accumulator = accumulated()
    with pytest.raises(ValueError, match=message):
        accumulator.update(*batch)
    assert accumulator.result() == accumulated().result()


def test_unlike_accumulators_and_sorting_metrics_are_refused():
    with pytest.raises(ValueError, match="other has num_bins=10"):
        accumulated().merge(tj.MetricAccumulator(num_bins=10))
    with pytest.raises(TypeError, match="other must be a MetricAccumulator"):
        accumulated().merge({})
    with pytest.raises(ValueError, match="'ks', which sorts all the rows"):
        tj.MetricAccumulator(metrics=["ks"])
