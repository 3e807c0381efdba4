from pathlib import Path

import numpy as np
import pytest

import transts_jax as tj

LOGITS = np.arange(12, dtype=np.float16).reshape(4, 3)
LABELS = np.array([0, 1, 2, 0], np.int16)
REQUIRED = {
    "val_logits": LOGITS,
    "val_labels": LABELS,
    "test_logits": LOGITS,
    "test_labels": LABELS,
}


def test_version_1_loads_whole_and_survives_saving(tmp_path):
    scores = tj.load_scores(Path(__file__).parent / "stored/scores_v1.npz")
    assert all(value is not None for value in vars(scores).values())
    assert (scores.class_names, scores.test_labels_noisy) == (("a", "b", "é"), True)
    np.testing.assert_array_equal(scores.val_logits, LOGITS)
    scores.save(tmp_path / "scores.npz")
    np.testing.assert_equal(vars(tj.load_scores(tmp_path / "scores.npz")), vars(scores))


def test_a_plain_savez_of_the_four_arrays_loads(tmp_path):
    np.savez(tmp_path / "scores.npz", ids=np.array([{}]), **REQUIRED)
    scores = tj.load_scores(tmp_path / "scores.npz")
    assert (scores.num_classes, scores.val_logits.dtype) == (3, np.float32)


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"test_labels": None}, "lacks test_labels"),
        ({"test_labels": LABELS + 1}, "test_labels must lie between 0 and 2.*row 2"),
        ({"test_logits": LOGITS[:, :2]}, "test_logits has 2 classes"),
        ({"val_estimator_logits": LOGITS[:2]}, "val_estimator_logits has 2 rows"),
        ({"true_transition": np.ones((3, 3))}, "true_transition must sum to 1"),
        ({"class_names": np.array(["a", "b", "c"], object)}, "allow_pickle"),
        ({"format_version": 99}, "Upgrade"),
    ],
)
def test_a_bad_file_is_refused_by_name(tmp_path, changes, message):
    arrays = {name: value for name, value in (REQUIRED | changes).items() if value is not None}
    np.savez(tmp_path / "bad.npz", **arrays)
    with pytest.raises(ValueError, match=f"bad.npz.*{message}"):
        tj.load_scores(tmp_path / "bad.npz")


def test_a_truncated_file_is_refused(tmp_path):
    path = tmp_path / "cut.npz"
    np.savez(path, **REQUIRED)
    path.write_bytes(path.read_bytes()[:-40])
    with pytest.raises(ValueError, match="not a complete"):
        tj.load_scores(path)
