"""onnxruntime reproduces `predict_proba`."""

import dataclasses
import json
import sys

import numpy as np
import onnx
import onnxruntime
import pytest
from scipy import special

import transts_jax as tj
from tests.processes import PROJECT
from transts_jax import integrations
from transts_jax.core.problems import MissingExtraError

EXPORTED = ["auto", "temperature", "transts", "nts", "tva", "cpcs", "sctl"]
EXPORTED += ["cts", "ets", "vector", "matrix", "dirichlet"]


def stored(method, **changes):
    calibrator = tj.load(PROJECT / f"tests/stored/calibrators_v1/{method}.json")
    return dataclasses.replace(calibrator, **changes)


def drawn(method, num_classes, kind="logits"):
    """Random parameters reach every branch of a map, and need no fit to be compiled."""
    rng = np.random.default_rng(num_classes)
    params = {
        "temperature": {"temperature": 37.0},
        "vector": {"scale": rng.uniform(0.2, 1, num_classes), "bias": rng.normal(size=num_classes)},
        "auto": {
            "coefficients": np.r_[1.5, rng.normal(0, 0.7, 7)],
            "scale": 2.5,
            "class_margins": rng.uniform(0.5, 2, num_classes),
            "pair_gaps": rng.uniform(0.5, 6, (num_classes, num_classes)),
        },
    }[method] | ({"zero_gap": -9.0} if method == "vector" else {})
    params = {name: np.asarray(value, "f4") for name, value in params.items()}
    return stored(method, num_classes=num_classes, class_names=None, kind=kind, params=params)


def hard_logits(num_classes):
    plain = np.random.default_rng(0).normal(0, 4, (60, num_classes))
    ruled_out = np.where(plain < np.median(plain, axis=1, keepdims=True), -np.inf, plain)
    certain = np.where(plain < plain.max(axis=1, keepdims=True), -np.inf, plain)
    ties, flat = np.round(plain / 4), np.zeros((1, num_classes))
    parts = plain, ruled_out, certain, ties, flat, 1e-8 * plain, 10 * plain, 1e4 * plain
    return np.concatenate([*parts, 1e30 * plain]).astype("f4")


@pytest.fixture
def served(tmp_path):
    def run(calibrator, scores, **options):
        tj.export_onnx(calibrator, tmp_path / "map.onnx", **options)
        session = onnxruntime.InferenceSession(tmp_path / "map.onnx")
        return session.run(["calibrated_probs"], {calibrator.kind: scores})[0]

    return run


@pytest.mark.parametrize("keeps_top_class", [0, 1])
@pytest.mark.parametrize("num_classes", [2, 6])
def test_the_rising_curve_of_auto_is_reproduced(num_classes, keeps_top_class, served):
    rng, pairs = np.random.default_rng(0), (num_classes, num_classes)
    params = {
        "slopes": rng.uniform(0.3, 3, 6),
        "steepness": rng.uniform(0.5, 2, num_classes),
        "row_terms": rng.normal(0, 0.3, 2),
        "offsets": rng.normal(size=pairs),
        "scale": 2.5,
        "pair_gaps": rng.uniform(0.5, 6, pairs),
        "keeps_top_class": keeps_top_class,
    }
    params = {name: np.asarray(value, "f4") for name, value in params.items()}
    calibrator = stored("auto", num_classes=num_classes, class_names=None, params=params)
    logits = hard_logits(num_classes)
    found, expected = served(calibrator, logits), calibrator.predict_proba(logits)
    np.testing.assert_allclose(found, expected, atol=1e-5, rtol=0)
    assert np.array_equal(found.argmax(axis=1), logits.argmax(axis=1)) == keeps_top_class


@pytest.mark.parametrize("method", EXPORTED)
def test_a_fitted_map_is_reproduced(method, served):
    calibrator = stored(method)
    logits = hard_logits(calibrator.num_classes)
    expected = calibrator.predict_proba(logits)
    np.testing.assert_allclose(served(calibrator, logits), expected, atol=1e-5, rtol=0)
    np.testing.assert_allclose(served(calibrator, logits[:1]), expected[:1], atol=1e-5, rtol=0)


@pytest.mark.parametrize("kind", ["logits", "probs"])
@pytest.mark.parametrize("num_classes", [2, 100])
@pytest.mark.parametrize("method", ["auto", "temperature", "vector"])
def test_few_and_many_classes_of_either_kind(method, num_classes, kind, served):
    calibrator, scores = drawn(method, num_classes, kind), hard_logits(num_classes)
    if kind == "probs":
        scores = special.softmax(scores.astype(float), axis=1).astype("f4")
    found, expected = served(calibrator, scores), calibrator.predict_proba(**{kind: scores})
    np.testing.assert_allclose(found, expected, atol=1e-5, rtol=0)
    if method != "vector":
        np.testing.assert_array_equal(found.argmax(axis=1), expected.argmax(axis=1))


@pytest.mark.parametrize(
    ("kind", "scores"),
    [("logits", [-np.inf, -3e38, -2, 0, 5, 3e38, np.inf]), ("probs", [0, 1e-42, 0.3, 0.5, 1])],
)
@pytest.mark.parametrize("method", ["auto", "temperature"])
def test_one_binary_score(method, kind, scores, served):
    calibrator, scores = drawn(method, 2, kind), np.array(scores, "f4")[:, None]
    expected = calibrator.predict_proba(**{kind: scores})
    found = served(calibrator, scores, binary_score=True)
    np.testing.assert_allclose(found, expected, atol=1e-5, rtol=0)


def test_the_file_states_its_versions_and_classes(tmp_path):
    names = ("cat", "émeu", 'a,"b"')
    tj.export_onnx(stored("auto", class_names=names), tmp_path / "map.onnx")
    model = onnx.load(tmp_path / "map.onnx")
    assert (model.ir_version, [x.version for x in model.opset_import]) == (8, [17])
    metadata = {entry.key: entry.value for entry in model.metadata_props}
    assert json.loads(metadata.pop("class_names")) == list(names)
    assert metadata == {"method": "auto", "kind": "logits"}


def test_a_refusal_names_its_cause_and_leaves_the_file_alone(tmp_path):
    path = tmp_path / "map.onnx"
    path.write_text("earlier")
    with pytest.raises(ValueError, match=r"'isotonic' has no ONNX form\. These do: auto"):
        tj.export_onnx(stored("isotonic"), path)
    with pytest.raises(ValueError, match="binary_score needs 2 classes"):
        tj.export_onnx(stored("auto"), path, binary_score=True)
    with pytest.raises(TypeError, match="what fit or load returns, not str"):
        tj.export_onnx("model.json", path)
    assert [file.read_text() for file in tmp_path.iterdir()] == ["earlier"]


def test_a_missing_extra_is_named(monkeypatch, tmp_path):
    monkeypatch.setitem(sys.modules, "onnx", None)
    monkeypatch.delitem(sys.modules, "transts_jax.integrations.onnx_maps", raising=False)
    monkeypatch.delattr(integrations, "onnx_maps", raising=False)
    with pytest.raises(MissingExtraError, match="'onnx' extra"):
        tj.export_onnx(stored("auto"), tmp_path / "map.onnx")
