import jax.numpy as jnp
import numpy as np
import pandas as pd
import pytest

from tests.data.formats import COLOUR, LABELS
from transts_jax.data import (
    DATASETS,
    Dataset,
    Source,
    Split,
    Standardisation,
    features,
    from_arrays,
)

TABLE = np.random.default_rng(0).normal(size=(30, 5)) * 20
PLAIN = {"features": TABLE, "labels": LABELS}
WITH_TEST = PLAIN | {"test_features": TABLE[:10], "test_labels": LABELS[:10]}


@pytest.fixture
def load(tmp_path):
    def save_and_load(**arrays):
        np.savez(tmp_path / "data.npz", **arrays)
        return DATASETS["npz"](Source(tmp_path))

    return save_and_load


def with_value(value, row=7, column=3):
    table = TABLE.copy()
    table[row, column] = value
    return table


@pytest.mark.parametrize("dtype", ["f2", "f4", ">f8", "i1", "i8", "u1", "u8", "?"])
def test_values_of_any_type_are_read_unchanged(load, dtype):
    table = (np.abs(TABLE) if dtype[0] == "u" else TABLE).astype(dtype)
    dataset = load(x_train=table, y_train=LABELS, x_test=table[:10], y_test=LABELS[:10])
    assert dataset.train.holds_features
    np.testing.assert_array_equal(dataset.train.images, table)
    standardised = Standardisation.of(table)(table)
    assert standardised.dtype == np.float32
    if dtype != "?":
        exact = table.astype(float)
        np.testing.assert_allclose(standardised, (exact - exact.mean(0)) / exact.std(0), atol=1e-6)


@pytest.mark.parametrize(
    ("train", "test"),
    [
        ("train_features", "test_features"),
        ("embeddings", "embeddings_test"),
        ("X", "X_test"),
        ("train_images", "test_images"),
    ],
)
def test_the_usual_names(load, train, test):
    dataset = load(**{train: TABLE, test: TABLE[:10]}, y=LABELS, y_test=LABELS[:10])
    np.testing.assert_array_equal(dataset.test.images, TABLE[:10])


def test_beside_images_the_arrays_for_features_are_passed_over(load, capsys):
    extra = {"features": TABLE, "val_features": TABLE, "clean_labels": -LABELS, "class_map": [0]}
    dataset, alone = load(images=COLOUR, labels=LABELS, **extra), load(images=COLOUR, labels=LABELS)
    np.testing.assert_array_equal(dataset.train.images, alone.train.images)
    assert (dataset.train_clean_labels, dataset.class_map, dataset.val_rows) == (None,) * 3
    assert "Reading images, and not features" in capsys.readouterr().err


def test_true_classes_follow_their_rows_and_label_the_held_out_tenth(load):
    rows, truth = np.arange(40)[:, None], np.arange(40) % 3
    # No row is labelled 2.
    dataset = load(
        features=rows[:30],
        labels=truth[:30] % 2,
        clean_labels=truth[:30],
        val_features=rows[30:],
        val_labels=truth[30:] % 2,
        val_clean_labels=truth[30:],
    )
    np.testing.assert_array_equal(dataset.train_clean_labels, dataset.train.images[:, 0] % 3)
    np.testing.assert_array_equal(dataset.train.labels, dataset.train_clean_labels % 2)
    np.testing.assert_array_equal(dataset.test.labels, dataset.test.images[:, 0] % 3)
    assert (len(dataset.test), dataset.test_labels_noisy, dataset.num_classes) == (3, False, 3)


def test_similar_classes_can_be_given(load):
    dataset = load(**PLAIN, class_map=[1, *range(1, 9), 0], superclasses=np.arange(10) // 5)
    assert dataset.class_map == {0: 1, 9: 0}
    assert dataset.superclasses == (0,) * 5 + (1,) * 5


@pytest.mark.parametrize(
    ("arrays", "message"),
    [
        (PLAIN | {"features": with_value(np.nan)}, "features in .* has nan in row 7, column 3"),
        (WITH_TEST | {"test_features": with_value(-np.inf)[:10]}, "test_features in .* -inf in"),
        (PLAIN | {"features": TABLE[:, 0]}, r"shape \(30,\). Give features as \(N, D\)"),
        (PLAIN | {"features": TABLE[:, :, None]}, r"shape \(30, 5, 1\)"),
        (PLAIN | {"features": TABLE[:, :0]}, r"shape \(30, 0\)"),
        (PLAIN | {"features": TABLE.astype(str)}, "not real numbers"),
        (PLAIN | {"features": TABLE * 1j}, "not real numbers"),
        (PLAIN | {"embeddings": TABLE}, "both features and embeddings"),
        (PLAIN | {"labels": LABELS[:9]}, "30 features but 9 labels"),
        (PLAIN | {"labels": LABELS * 0}, "Every training row"),
        (PLAIN | {"test_labels": LABELS}, "no test_features"),
        (WITH_TEST | {"test_features": TABLE[:10, :4]}, r"\(4,\), but each training row \(5,\)"),
        (PLAIN | {"clean_labels": LABELS[:9]}, "9 clean_labels but 30"),
        (
            PLAIN | {"clean_labels": LABELS, "val_features": TABLE, "val_labels": LABELS},
            "no val_clean_labels",
        ),
        (PLAIN | {"class_map": np.arange(1, 11)}, "from 0 to 9 for each of the 10 classes"),
        ({"table": TABLE, "labels": LABELS}, "under the name train_features"),
        ({"images": COLOUR.reshape(30, -1), "labels": LABELS}, "name them features"),
    ],
)
def test_what_is_unclear_is_explained(load, arrays, message):
    with pytest.raises(ValueError, match=message):
        load(**arrays)


def test_python_takes_data_frames_and_bfloat16():
    frame = pd.DataFrame({"size": TABLE[:, 0], "sold": TABLE[:, 1] > 0, "count": LABELS})
    dataset = from_arrays(
        features=frame,
        labels=pd.Series(["no", "yes"] * 15),
        test_features=jnp.full((2, 3), -1.5, jnp.bfloat16),
        test_labels=["yes", "no"],
    )
    np.testing.assert_array_equal(dataset.train.images, frame.to_numpy(float))
    np.testing.assert_array_equal(dataset.test.images, np.full((2, 3), -1.5))
    assert dataset.test.labels.tolist() == [1, 0]


def test_a_data_set_built_by_hand_is_checked_too():
    good, names = Split(TABLE, LABELS), tuple("0123456789")
    with pytest.raises(ValueError, match="test split has nan in row 7"):
        Dataset(good, Split(with_value(np.nan), LABELS), names)
    with pytest.raises(ValueError, match="5 features, but the test split 4"):
        Dataset(good, Split(TABLE[:, :4], LABELS), names)


@pytest.mark.parametrize(("scale", "offset"), [(1e-200, 0), (1e200, -1e201), (1, 1.7e9), (-1, 0)])
def test_scale_and_offset_make_no_difference(scale, offset, monkeypatch):
    monkeypatch.setattr(features, "_VALUES_AT_ONCE", 35)
    table = TABLE * scale + offset
    expected = np.sign(scale) * (TABLE - TABLE[:20].mean(axis=0)) / TABLE[:20].std(axis=0)
    np.testing.assert_allclose(Standardisation.of(table[:20])(table), expected, atol=1e-5)


def test_a_bad_row_is_counted_across_blocks(monkeypatch):
    monkeypatch.setattr(features, "_VALUES_AT_ONCE", 10)
    with pytest.raises(ValueError, match="inf in row 27, column 1"):
        Standardisation.of(with_value(np.inf, 27, 1))


def test_a_constant_column_is_zero_whatever_comes_later_and_outliers_stay():
    standardise = Standardisation.of(np.array([[0.1, 0, -1], [0.1, 0, 1], [0.1, 0, 0]]))
    np.testing.assert_allclose(standardise(np.array([[9e9, -5, 1e6]])), [[0, 0, 1e6 * 1.5**0.5]])
    with pytest.raises(ValueError, match=r"Column 2 of the table has the value 1e\+300"):
        standardise(np.array([[0, 0, 1e300]]))
    with pytest.raises(ValueError, match="1 features in the table, but 3"):
        standardise(np.ones((4, 1)))
