import numpy as np
import pytest

from tests.data import formats
from tests.data.formats import COLOUR, GREY, LABELS, TEST, TRAIN, assert_holds
from transts_jax.data import DATASETS, Source

WORDS = np.array(["zèbre", "ant", "bee"])[np.arange(30) % 3]


@pytest.fixture
def load(tmp_path):
    def save_and_load(**arrays):
        np.savez(tmp_path / "data.npz", **arrays)
        return DATASETS["npz"](Source(tmp_path))

    return save_and_load


def in_splits(images=COLOUR, labels=LABELS):
    return {
        "train_images": images[TRAIN],
        "train_labels": labels[TRAIN],
        "test_images": images[TEST],
        "test_labels": labels[TEST],
    }


@pytest.mark.parametrize(
    ("saved", "expected"),
    [
        (COLOUR, COLOUR),
        (COLOUR.astype(np.int64), COLOUR),
        (COLOUR.astype(np.float32), COLOUR),
        ((COLOUR / 255).astype(np.float16), COLOUR),
        (COLOUR.transpose(0, 3, 1, 2) / 255, COLOUR),
        (COLOUR[:, :20].transpose(0, 3, 1, 2), COLOUR[:, :20]),
        (GREY[..., 0], GREY),
        (GREY[:, None, :, :, 0], GREY),
        (GREY > 99, np.uint8(255) * (GREY > 99)),
    ],
)
def test_images_in_the_usual_forms(load, saved, expected):
    assert_holds(load(**in_splits(saved)), expected)


@pytest.mark.parametrize("labels", [LABELS[:, None], LABELS * 1.0, np.eye(10)[LABELS], LABELS + 1])
def test_labels_in_the_usual_forms(load, labels):
    assert_holds(load(**in_splits(labels=labels)), COLOUR)


def test_keras_names_and_a_path_to_the_file(load, tmp_path):
    load(**dict(zip(["X_train", "y_train", "x_test", "y_test"], in_splits().values(), strict=True)))
    np.savez(tmp_path / "other.npz")
    dataset = DATASETS["npz"](Source(tmp_path / "data.npz"))
    assert_holds(dataset, COLOUR)
    assert (dataset.train_labels_noisy, dataset.test_labels_noisy) == (True, False)
    with pytest.raises(ValueError, match=r"several \.npz files \(data\.npz, other\.npz\)"):
        DATASETS["npz"](Source(tmp_path))


@pytest.mark.parametrize("labels", [WORDS, np.strings.encode(WORDS, "utf-8")])
@pytest.mark.parametrize("given", [{}, {"class_names": ["bee", "unseen", "zèbre", "ant"]}])
def test_text_labels(load, labels, given):
    dataset = load(**in_splits(labels=labels), **given)
    assert list(dataset.class_names) == given.get("class_names", ["ant", "bee", "zèbre"])
    np.testing.assert_array_equal(np.array(dataset.class_names)[dataset.test.labels], WORDS[TEST])


def test_the_held_out_tenth_spares_the_validation_split(load):
    dataset = load(
        images=COLOUR[TRAIN], labels=LABELS[TRAIN], val_images=COLOUR[TEST], val_labels=LABELS[TEST]
    )
    assert (len(dataset.train), len(dataset.test), dataset.test_labels_noisy) == (28, 2, True)
    np.testing.assert_array_equal(dataset.train.images[dataset.val_rows], COLOUR[TEST])


@pytest.mark.parametrize(
    ("arrays", "message"),
    [
        ({"arr_0": COLOUR}, "no train_images. Its arrays are: arr_0"),
        ({**in_splits(), "x_val": COLOUR}, "no val_labels"),
        ({**in_splits(), "images": COLOUR}, "both train_images and images"),
        ({**in_splits(), "test_labels": LABELS}, "10 test_images but 30 test_labels"),
        ({**in_splits(), "test_images": GREY[TEST]}, r"shape \(28, 28, 1\)"),
        ({**in_splits(), "test_labels": WORDS[TEST]}, "text labels in one split"),
        ({**in_splits(), "test_labels": LABELS[TEST] + 1}, "10 in .* not among the training"),
        ({**in_splits(), "class_names": ["a", "b"]}, "not an index into the 2 class_names"),
        ({**in_splits(), "class_names": ["a"] * 10}, "a name twice"),
        (in_splits(COLOUR.reshape(30, -1)), r"shape \(20, 3072\)"),
        (in_splits(COLOUR[:, :3]), "first or last"),
        (in_splits(COLOUR / 127.5 - 1), "scale is unclear"),
        (in_splits(COLOUR / 50), "scale is unclear"),
        (in_splits(COLOUR * np.uint16(16)), "scale is unclear"),
        (in_splits(COLOUR * np.nan), "NaN"),
        (in_splits(labels=LABELS / 4), "whole numbers or text"),
        (in_splits(labels=LABELS - 1.0), "unlabelled"),
        (in_splits(labels=np.ones((30, 3))), "one class for each image"),
    ],
)
def test_what_is_unclear_is_explained(load, arrays, message):
    with pytest.raises(ValueError, match=message):
        load(**arrays)


def test_object_arrays_are_never_unpickled(load, tmp_path):
    with pytest.raises(ValueError, match=r"labels in .* holds Python objects"):
        load(images=COLOUR, labels=np.array([formats.CreatesAFile(tmp_path / "ran")]))
    assert not (tmp_path / "ran").exists()


def test_a_truncated_file_is_named(load, tmp_path):
    load(**in_splits())
    formats.cut_short(tmp_path / "data.npz")
    with pytest.raises(ValueError, match=r"data\.npz is damaged"):
        DATASETS["npz"](Source(tmp_path))
