"""ANIMAL-10N, Food-101 and Clothing1M."""

import numpy as np
import pytest

from tests.data import formats
from tests.data.formats import LABELS, TEST, TRAIN, shades, write_plain_image
from transts_jax.data import DATASETS, ImageFiles, Source, fingerprint

ANIMALS = np.random.default_rng(2).integers(0, 256, (30, 64, 64, 3), np.uint8)


def write_clothing1m(home, lists=".", images="images"):
    contents = {
        "noisy_train_key_list.txt": ["images/1/20.jpg", "images/0/10.jpg"],
        "clean_test_key_list.txt": ["images/0/30.jpg"],
        "noisy_label_kv.txt": ["images/0/10.jpg 13", "images/0/30.jpg 5", "images/1/20.jpg 2"],
        "clean_label_kv.txt": ["images/0/10.jpg 1", "images/0/30.jpg 7"],
    }
    (home / lists).mkdir(parents=True, exist_ok=True)
    for name, lines in contents.items():
        (home / lists / name).write_text("\r\n".join(lines))
    for name in ("0/10", "1/20", "0/30"):
        write_plain_image(home / images / f"{name}.jpg", int(name[2:]))


def test_animal10n_binary_has_big_endian_headers(tmp_path):
    for name, rows in (("data_batch_1.bin", TRAIN), ("test_batch.bin", TEST)):
        headers = np.column_stack([np.arange(30)[rows], LABELS[rows]]).astype(">u4")
        np.hstack([headers.view(np.uint8), formats.planar(ANIMALS[rows])]).tofile(tmp_path / name)
    dataset = DATASETS["animal10n"](Source(tmp_path))
    formats.assert_holds(dataset, ANIMALS)
    assert dataset.train_labels_noisy
    formats.cut_short(tmp_path / "test_batch.bin")
    with pytest.raises(ValueError, match=r"test_batch\.bin is cut short"):
        DATASETS["animal10n"](Source(tmp_path))


def test_animal10n_raw_images_are_labelled_by_name(tmp_path):
    folder = tmp_path / "raw_image"
    for name, shade in (("training/9_a", 10), ("training/3_b_1", 20), ("testing/0_c", 30)):
        write_plain_image(folder / f"{name}.jpg", shade, (64, 64))
    dataset = DATASETS["animal10n"](Source(tmp_path))
    assert (dataset.train.labels.tolist(), shades(dataset.train)) == ([3, 9], [20, 10])
    assert dataset.test.images.shape == (1, 64, 64, 3)
    write_plain_image(folder / "testing" / "cat.jpg", 0)
    with pytest.raises(ValueError, match=r"cat\.jpg does not start with a label"):
        DATASETS["animal10n"](Source(folder))


def test_food101_follows_the_publishers_lists(tmp_path):
    folder = formats.write_food101(tmp_path)
    dataset = DATASETS["food101"](Source(folder, image_size=12))
    assert dataset.class_names == formats.FOOD_CLASSES
    assert (dataset.train.labels.tolist(), shades(dataset.train)) == ([0, 0, 1], [90, 30, 200])
    assert (dataset.test.images.shape, shades(dataset.test)) == ((2, 12, 12, 3), [60, 150])
    assert DATASETS["food101"](Source(tmp_path)).test.images.shape == (2, 256, 256, 3)


def test_food101_names_a_missing_image_and_an_unknown_class(tmp_path, always_lazy):
    folder = formats.write_food101(tmp_path)
    (folder / "images" / "cheesecake" / "60.jpg").unlink()
    with pytest.raises(FileNotFoundError, match=r"60\.jpg is listed but missing"):
        DATASETS["food101"](Source(folder))
    (folder / "meta" / "classes.txt").write_text("cheesecake\n")
    with pytest.raises(ValueError, match="'cheese_plate/200', whose class"):
        DATASETS["food101"](Source(folder))


def test_clothing1m_reads_alike_from_each_layout(tmp_path, always_lazy):
    fingerprints = set()
    for number, layout in enumerate([(".", "images"), (".", "."), ("annotations", "images")]):
        write_clothing1m(tmp_path / str(number) / "Clothing1M", *layout)
        dataset = DATASETS["clothing1m"](Source(tmp_path / str(number)))
        assert isinstance(dataset.train.images, ImageFiles)
        assert (dataset.train.labels.tolist(), shades(dataset.train)) == ([2, 13], [20, 10])
        assert (dataset.test.labels.tolist(), dataset.test.images.shape) == ([7], (1, 256, 256, 3))
        fingerprints.add(fingerprint(dataset.train))
    assert len(fingerprints) == 1


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("images/0/10.jpg 1", "no label for '0/30.jpg'"),
        ("images/0/30.j", "not a path and a label"),
        ("images/0/30.jpg 14", "the label 14"),
        ("", "is empty"),
    ],
)
def test_clothing1m_names_a_damaged_label_file(tmp_path, content, message):
    write_clothing1m(tmp_path)
    (tmp_path / "clean_label_kv.txt").write_text(content)
    with pytest.raises(ValueError, match=rf"clean_label_kv\.txt.*{message}"):
        DATASETS["clothing1m"](Source(tmp_path))
