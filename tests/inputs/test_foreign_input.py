"""PyTorch tensors and pandas objects give the results of plain arrays."""

import dataclasses

import jax.numpy as jnp
import numpy as np
import pandas as pd
import pytest
from scipy import special

import transts_jax as tj
from tests import reference

CASE = reference.plant(500, 3)
# Halves are exact in every float type.
LOGITS = np.round(2 * CASE.logits) / 2
PROBS = special.softmax(LOGITS.astype(float), axis=1)
NAMES = ["dog", "NA", "cat"]
TEXT = np.array(NAMES)[CASE.labels]
FRAME = pd.DataFrame(LOGITS, columns=NAMES)
METRICS = {"metrics": ["accuracy", "nll"]}


def fit(logits=LOGITS, labels=CASE.labels, transition=CASE.transition, **options):
    return tj.fit(logits, labels, method="temperature", transition=transition, **options)


@dataclasses.dataclass
class Tensor:
    """Refuses what a tensor refuses: NumPy with a gradient, on a GPU, or in bfloat16."""

    values: np.ndarray
    requires_grad: bool = True
    device: str = "cuda"

    def detach(self):
        return dataclasses.replace(self, requires_grad=False)

    def cpu(self):
        return dataclasses.replace(self, device="cpu")

    def to_dense(self):
        return self

    def float(self):
        return dataclasses.replace(self, values=self.values.astype("f4"))

    def is_floating_point(self):
        return self.values.dtype.kind not in "iub"

    def element_size(self):
        return self.values.itemsize

    def numpy(self, force=False):
        if self.requires_grad or self.device != "cpu" or self.values.dtype == jnp.bfloat16:
            raise RuntimeError("NumPy cannot hold this tensor.")
        return self.values


@pytest.fixture(params=["stand-in", "torch"])
def tensor(request):
    if request.param == "stand-in":
        return lambda values, dtype=None: Tensor(np.asarray(values, dtype and getattr(jnp, dtype)))
    torch = pytest.importorskip("torch")

    def make(values, dtype=None):
        result = torch.tensor(values, dtype=dtype and getattr(torch, dtype))
        return result.requires_grad_(result.is_floating_point())

    return make


@pytest.mark.parametrize("dtype", ["float32", "float16", "bfloat16"])
def test_tensors_fit_and_predict(tensor, dtype):
    logits, expected = tensor(LOGITS, dtype), fit()
    found = fit(logits, tensor(CASE.labels), tensor(CASE.transition))
    assert found.temperature == expected.temperature
    np.testing.assert_array_equal(found.predict_proba(logits), expected.predict_proba(LOGITS))
    rows = [tensor(row, dtype) for row in LOGITS[:3]]
    np.testing.assert_array_equal(found.predict_top(rows), expected.predict_top(LOGITS[:3]))


def test_every_other_function_takes_tensors(tensor):
    calibrator, weights = fit(), 1.0 + CASE.labels

    def results(given):
        logits, probs, labels = given(LOGITS), given(PROBS), given(CASE.labels)
        top = given(PROBS.argmax(axis=1)), given(PROBS.max(axis=1))
        accumulator = tj.MetricAccumulator(**METRICS)
        accumulator.update(probs, labels, given(weights), mask=given(weights < 3))
        scores = tj.Scores(
            val_logits=logits, val_labels=labels, test_logits=logits, test_labels=labels
        )
        return [
            tj.evaluate(probs, labels, weights=given(weights), **METRICS),
            tj.evaluate_top(*top, labels, metrics=["ece"]),
            accumulator.result(),
            tj.estimate_transition(logits, labels),
            tj.infer_classes(calibrator, logits, labels),
            tj.propose_checks(calibrator, logits, labels),
            scores.present(),
        ]

    np.testing.assert_equal(results(tensor), results(np.asarray))


@pytest.mark.parametrize(
    ("frame", "labels"),
    [
        (FRAME, pd.Series(TEXT)),
        (FRAME.astype("Float32"), pd.Series(TEXT, dtype="string")),
        (FRAME.astype("double[pyarrow]"), pd.Series(TEXT, dtype="category")),
        (FRAME.astype({"cat": "Float64"}), pd.Categorical(TEXT)),
        (FRAME.add_prefix("logit_"), pd.DataFrame({"label": TEXT})),
        (FRAME, pd.Series(CASE.labels, dtype="Int8", index=np.arange(500)[::-1])),
        (FRAME, pd.Series(CASE.labels, dtype="category")),
    ],
)
def test_a_frames_columns_name_the_classes(frame, labels):
    found, expected = fit(frame, labels), fit()
    assert (found.class_names, found.temperature) == (tuple(NAMES), expected.temperature)
    shuffled = frame.iloc[:, [2, 0, 1]].assign(id="a")
    np.testing.assert_array_equal(found.predict_proba(shuffled), expected.predict_proba(LOGITS))


def test_given_names_pick_the_columns_and_order_a_matrix():
    matrix = pd.DataFrame(CASE.transition, NAMES, NAMES).iloc[[1, 2, 0], [2, 1, 0]]
    found = fit(FRAME[["cat", "dog", "NA"]].assign(id=7), TEXT, matrix, class_names=NAMES)
    np.testing.assert_array_equal(found.transition, fit().transition)
    assert found.temperature == fit().temperature


@pytest.mark.parametrize("columns", [[2, 0, 1], ["1", "2", "3"]])
def test_numbered_columns_are_what_numeric_labels_mean(columns, tmp_path):
    frame, labels = pd.DataFrame(LOGITS, columns=columns), np.array(columns, int)[CASE.labels]
    fit(frame, labels).save(tmp_path / "model.json")
    np.testing.assert_array_equal(
        tj.infer_classes(tj.load(tmp_path / "model.json"), frame, labels),
        tj.infer_classes(fit(), LOGITS, CASE.labels),
    )


def test_boolean_labels_follow_columns_named_true_and_false():
    frame = pd.DataFrame({True: [0.9, 0.2], False: [0.1, 0.8]})
    assert tj.evaluate(frame, [True, False], metrics=["ece"])["ece"] == pytest.approx(0.15)


def test_columns_that_name_no_class_are_read_by_position():
    assert fit(pd.DataFrame(LOGITS)).class_names is None
    other = FRAME.set_axis(["a", "b", "c"], axis=1)
    calibrator = fit(other, TEXT, class_names=NAMES)
    np.testing.assert_array_equal(calibrator.predict_proba(other), fit().predict_proba(LOGITS))


def test_frames_are_evaluated_by_name_whole_or_in_batches():
    frame, expected = pd.DataFrame(PROBS, columns=NAMES), tj.evaluate(PROBS, CASE.labels, **METRICS)
    assert tj.evaluate(frame, pd.Series(TEXT), **METRICS) == pytest.approx(expected)
    shard, total = tj.MetricAccumulator(**METRICS), tj.MetricAccumulator(**METRICS)
    shard.update(frame[:250], TEXT[:250])
    total.merge(shard)
    total.update(frame.iloc[250:, ::-1], TEXT[250:])
    assert total.result() == pytest.approx(expected)


@pytest.mark.parametrize("dtype", ["string", "category", object])
def test_missing_votes_of_any_dtype_are_missing(dtype):
    votes = np.c_[CASE.labels, np.where(np.arange(500) % 2, CASE.clean_labels, -1)]
    calibrator, named = fit(FRAME), np.array([*NAMES, None])[votes]
    expected = tj.infer_classes(calibrator, LOGITS, votes)
    nullable = pd.DataFrame(votes, dtype="Int64").mask(votes < 0)
    for labels in (pd.DataFrame(named, dtype=dtype), nullable):
        np.testing.assert_array_equal(tj.infer_classes(calibrator, FRAME, labels), expected)


@pytest.mark.parametrize(
    ("frame", "message"),
    [
        (FRAME.rename(columns={"cat": "Cat"}), "no column for the class 'cat'"),
        (FRAME[["dog"]], "no column for the class 'NA'"),
        (FRAME.set_axis(["dog", "cat", "cat"], axis=1), "two columns named 'cat'"),
        (FRAME.join(FRAME.add_prefix("prob_")), "both 'dog' and 'prob_dog'"),
        (FRAME.astype("Float64").mask(np.arange(1500).reshape(-1, 3) == 22), "NaN in row 7"),
    ],
)
def test_a_bad_frame_is_explained(frame, message):
    with pytest.raises(ValueError, match=message):
        fit(FRAME).predict_proba(frame)


def test_labels_that_match_no_column_are_shown_the_columns():
    with pytest.raises(ValueError, match=r"frame's columns, name the classes: 'a', 'b', 'c'\."):
        fit(FRAME.set_axis(["a", "b", "c"], axis=1), TEXT)
