import numpy as np

from tests.correction.blobs import NOISE
from transts_jax import correction


def test_the_transition_comes_back_from_a_known_joint_law():
    class_shares = np.array([0.5, 0.3, 0.2])
    by_label = np.array([[0.8, 0.15, 0.05], [0.1, 0.7, 0.2], [0.0, 0.1, 0.9]])
    joint = np.einsum("j,ji,ik->kj", class_shares, NOISE, by_label)
    found = correction.transition_from_correction(joint, by_label, np.arange(3))
    np.testing.assert_allclose(found, NOISE, atol=1e-5)


def test_counting_takes_an_empty_class_as_clean():
    found = correction.transition_by_counting(np.eye(3)[[0, 0, 0, 0, 1]], np.array([0, 0, 0, 2, 1]))
    np.testing.assert_array_equal(found, [[0.75, 0, 0.25], [0, 1, 0], [0, 0, 1]])


def test_changes_are_counted_by_outcome():
    before, after = np.repeat([[1, 1, 0, 0], [2, 0, 1, 0]], [1, 2, 3, 4], axis=1)
    changes = correction.count_changes(before, after, np.zeros(10))
    assert changes._asdict() == {"still_wrong": 1, "fixed": 2, "broken": 3, "still_right": 4}


def test_suspects_are_the_contradicted_labels_in_order():
    corrected = np.array([[0.6, 0.4], [0.9, 0.1], [0.1, 0.9], [0.5, 0.5]])
    assert correction.rank_suspects(corrected, np.ones(4, int)).tolist() == [1, 0]
