import json
from pathlib import Path

import numpy as np
import pytest
from scipy import special

import transts_jax as tj
from tests import reference
from transts_jax.core.files import replace_atomically

VERSION_1 = Path(__file__).parents[1] / "stored/calibrator_v1.json"


def test_save_and_load_lose_nothing(tmp_path):
    case = reference.plant(2000, 3)
    options = {"estimator_logits": case.estimator_logits, "class_names": ["é", '"', "<b>"]}
    saved = tj.fit(case.logits, case.labels, method="transts", **options)
    saved.save(tmp_path / "new/model.json")
    record = json.loads((tmp_path / "new/model.json").read_bytes(), parse_constant=pytest.fail)
    assert list(record) == list(json.loads(VERSION_1.read_bytes()))
    loaded = tj.load(tmp_path / "new/model.json")
    np.testing.assert_equal(vars(loaded), vars(saved))
    np.testing.assert_array_equal(
        loaded.predict_proba(case.logits), saved.predict_proba(case.logits)
    )


def test_version_1_loads():
    calibrator = tj.load(VERSION_1)
    assert (calibrator.temperature, calibrator.class_names) == (2.0, ("cat", "dog"))
    found = calibrator.predict_proba(probs=[[0.9, 0.1], [0.0, 1.0]])
    np.testing.assert_allclose(found[:, 0], [0.75, special.expit(-3)], rtol=1e-6)


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ('"format_version": 1', '"format_version": 99', "Upgrade"),
        ('"format_version": 1,', "", "no format_version"),
        ('"kind": "probs",', "", "lacks kind"),
        ("transts", "other", "Unknown method"),
        ("2.0}", "-2.0}", "positive"),
        ("2.0}", "NaN}", "not finite"),
        ('"temperature"', '"heat"', "do not suit"),
        ("[]}\n}", "", "JSON is bad"),
    ],
)
def test_a_damaged_file_is_refused_by_name(tmp_path, old, new, message):
    (tmp_path / "model.json").write_text(VERSION_1.read_text().replace(old, new))
    with pytest.raises(ValueError, match=f"model.json.*{message}"):
        tj.load(tmp_path / "model.json")


def test_a_failed_write_keeps_the_old_file(tmp_path):
    (tmp_path / "kept").write_text("old")
    with pytest.raises(TypeError), replace_atomically(tmp_path / "kept") as file:
        file.writelines([b"new", None])
    assert [path.read_text() for path in tmp_path.iterdir()] == ["old"]
