import jax
import numpy as np
import pytest

from transts_jax.data import Preprocessing

IMAGE = np.arange(1, 5 * 7 * 3 + 1, dtype=np.uint8).reshape(5, 7, 3)
MEAN, STD = (0.1, 0.2, 0.4), (0.5, 0.25, 0.2)


def normalised(pixels):
    return (pixels / 255 - MEAN) / STD


@pytest.mark.parametrize(
    ("pad", "crop", "flip"), [(1, None, True), (0, 4, False), (1, 5, False), (0, None, True)]
)
def test_training_draws_every_window_about_equally_often(pad, crop, flip):
    height, width = (crop, crop) if crop else IMAGE.shape[:2]
    padded = np.pad(IMAGE, ((pad, pad), (pad, pad), (0, 0)))
    windows = np.lib.stride_tricks.sliding_window_view(padded, (height, width, 3))
    windows = windows.reshape(-1, height, width, 3)
    windows = np.concatenate([windows, windows[:, :, ::-1]]) if flip else windows
    augment = jax.jit(Preprocessing(MEAN, STD, pad, crop, flip).for_training)
    with jax.numpy_rank_promotion("raise"):
        drawn = augment(jax.random.key(0), np.stack([IMAGE] * 2000), np.arange(2000))
    matches = np.abs(np.asarray(drawn)[:, None] - normalised(windows)).max(axis=(2, 3, 4)) < 1e-5
    assert np.all(matches.sum(axis=1) == 1)
    np.testing.assert_allclose(matches.mean(axis=0), 1 / len(windows), rtol=0.35)


def test_a_rows_randomness_depends_only_on_the_key_and_its_index():
    augment = jax.jit(Preprocessing(MEAN, STD, pad=2, flip=True).for_training)
    key, pixels, indices = jax.random.key(0), np.stack([IMAGE] * 8), np.arange(8) * 1000
    whole = augment(key, pixels, indices)
    for shard in (np.array([7, 0, 2, 5]), np.array([1, 6, 3, 4])):
        np.testing.assert_array_equal(augment(key, pixels[shard], indices[shard]), whole[shard])
    assert not np.array_equal(augment(jax.random.key(1), pixels, indices), whole)


def test_evaluation_takes_the_centre_and_never_pads_or_flips():
    inputs = Preprocessing(MEAN, STD, pad=2, crop=3, flip=True).for_evaluation(IMAGE[None])
    assert inputs.dtype == np.float32
    np.testing.assert_allclose(inputs, normalised(IMAGE[None, 1:4, 2:5]), atol=1e-6)


def test_without_augmentation_training_only_normalises():
    plain = Preprocessing((0.5,), (0.25,))
    training = jax.make_jaxpr(plain.for_training)(jax.random.key(0), IMAGE[None], np.arange(1))
    assert [step.primitive.name for step in training.eqns] == ["convert_element_type", "sub", "mul"]


def test_lists_become_hashable():
    assert hash(Preprocessing(list(MEAN), 1)) == hash(Preprocessing(MEAN, (1.0,)))


@pytest.mark.parametrize(
    ("options", "pixels", "message"),
    [
        ({"mean": (0.5, 0.5)}, IMAGE[None], "mean has 2 entries, but the images have 3 channels"),
        ({"mean": (0.5,)}, IMAGE[None, ..., :1], r"std has 3 entries.* 1 channel\."),
        ({"mean": ()}, IMAGE[None], "mean needs one finite entry"),
        ({"std": (0,)}, IMAGE[None], "std must be positive"),
        ({"pad": -1}, IMAGE[None], "pad must be"),
        ({"crop": 0}, IMAGE[None], "crop must be"),
        ({"crop": 6, "pad": 4}, IMAGE[None], "crop of 6 is larger than the 5×7 images"),
        ({}, IMAGE, r"\(batch, height, width, channels\)"),
        ({}, IMAGE[None] / 255, "must be uint8"),
    ],
)
def test_bad_settings_are_explained(options, pixels, message):
    settings = {"mean": MEAN, "std": STD, **options}
    with pytest.raises(ValueError, match=message):
        Preprocessing(**settings).for_evaluation(pixels)
    with pytest.raises(ValueError, match=message):
        Preprocessing(**settings).for_training(jax.random.key(0), pixels, np.arange(1))
