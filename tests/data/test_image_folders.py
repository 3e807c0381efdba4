import numpy as np
import pytest

from tests.data.formats import shades, write_plain_image
from transts_jax.data import DATASETS, ImageFiles, Source


def load(folder, names, sizes=((8, 8),), **options):
    """Writes each image with its position in `names` as its shade, then loads the folder."""
    for shade, name in enumerate(names):
        write_plain_image(folder / name, shade, sizes[shade % len(sizes)])
    return DATASETS["image_folders"](Source(folder, **options))


@pytest.mark.parametrize("lazy", [False, True])
def test_given_splits_are_kept(tmp_path, request, lazy):
    if lazy:
        request.getfixturevalue("always_lazy")
    names = ["Train/dog/a.PNG", "Train/cat/day 1/b.bmp", "valid/dog/c.png", "test/dog/d.JPG"]
    dataset = load(tmp_path, names)
    assert dataset.class_names == ("cat", "dog")
    assert isinstance(dataset.train.images, ImageFiles) == lazy
    assert (shades(dataset.train), dataset.train.labels.tolist()) == ([1, 0, 2], [0, 1, 1])
    assert (dataset.val_rows.tolist(), dataset.test.labels.tolist()) == ([2], [1])
    assert (dataset.train_labels_noisy, dataset.test_labels_noisy) == (True, False)


def test_without_a_test_split_a_fixed_tenth_is_held_out(tmp_path):
    names = [f"{name}/{number:02}.png" for name in ("bus", "train") for number in range(20)]
    dataset = load(tmp_path / "here", names)
    assert dataset.class_names == ("bus", "train")
    assert (dataset.test_labels_noisy, dataset.val_rows) == (True, None)
    assert dataset.test.labels.tolist() == [0, 0, 1, 1]
    assert sorted(shades(dataset.train) + shades(dataset.test)) == list(range(40))
    assert shades(load(tmp_path / "there", names).test) == shades(dataset.test)


def test_clutter_is_skipped(tmp_path, capsys):
    hidden = ["a/._1.png", ".cache/1.png", "__MACOSX/a/1.png", "a/.thumbnails/1.png", "cover.png"]
    (tmp_path / "notes").mkdir()
    for name in ("notes/readme.txt", "notes/photo.HEIC"):
        (tmp_path / name).touch()
    (tmp_path / "notes" / "up").symlink_to(tmp_path)
    dataset = load(tmp_path, ["a/1.png", "a/2.png", "b/1.png", *hidden])
    assert dataset.class_names == ("a", "b")
    assert (shades(dataset.train)[-1], len(dataset.train), len(dataset.test)) == (2, 2, 1)
    notices = capsys.readouterr().err
    assert "photo.HEIC" in notices
    assert "cover.png" in notices


@pytest.mark.parametrize(
    ("sizes", "image_size", "expected"),
    [
        ([(12, 9)], None, (9, 12)),
        ([(12, 9)], 5, (5, 5)),
        ([(12, 9), (20, 30), (40, 25)], None, (20, 20)),
        ([(400, 300), (300, 400)], None, (256, 256)),
        ([(1600, 1200)], None, (256, 256)),
    ],
)
def test_the_size_is_kept_given_or_chosen(tmp_path, sizes, image_size, expected):
    dataset = load(tmp_path, ["a/1.jpg", "a/2.jpg", "b/1.jpg"], sizes, image_size=image_size)
    assert dataset.train.images.shape == (2, *expected, 3)


def test_unlabelled_images_beside_the_splits_are_skipped_with_a_notice(tmp_path, capsys):
    labelled = ["train/a/1.png", "train/a/2.png", "train/b/1.png"]
    dataset = load(tmp_path, [*labelled, "test/1.png", "extra/1.png"])
    assert dataset.test_labels_noisy
    np.testing.assert_array_less(shades(dataset.test), 3)
    notices = capsys.readouterr().err
    assert "outside any class folder" in notices
    assert "extra, which is not named train" in notices


@pytest.mark.parametrize(
    ("names", "message"),
    [
        (["train/a/1.png", "train/b/1.png", "test/B/1.png"], "has the class 'B'"),
        (["a/1.png", "a/2.png"], "two classes"),
        (["a/1.png", "b/1.png"], "none to test on"),
        (["train/1.png", "test/1.png"], "no train/CLASS/ folders"),
        (["train/a/1.png", "val/a/1.png", "valid/a/1.png"], "could be the val split"),
    ],
)
def test_unusable_layouts_are_explained(tmp_path, names, message):
    with pytest.raises(ValueError, match=message):
        load(tmp_path, names)


def test_an_unreadable_image_is_named(tmp_path):
    (tmp_path / "b").mkdir()
    (tmp_path / "b" / "empty.jpg").touch()
    with pytest.raises(ValueError, match=r"Cannot read the image .*empty\.jpg"):
        load(tmp_path, ["a/1.png", "a/2.png"])
