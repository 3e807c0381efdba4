import dataclasses
import subprocess
import sys
import threading

import numpy as np
import pytest
from PIL import ExifTags, Image

from tests.data.formats import COLOUR, LABELS, cut_short
from transts_jax.data import ImageFiles, Split, fingerprint, read_batches
from transts_jax.data.decoding import decode, upright_size

ROWS = np.random.default_rng(0).integers(0, 30, (25, 4))


@pytest.fixture
def files(tmp_path):
    for row, pixels in enumerate(COLOUR):
        Image.fromarray(pixels).save(tmp_path / f"é{row}.png")
    return ImageFiles.from_names(tmp_path, (f"é{row}.png" for row in range(30)), 32, 32)


@pytest.mark.parametrize("rows", [ROWS[0], ROWS[:2], slice(3, 20, 5), slice(0), -1])
def test_indexing_acts_as_on_an_array(files, rows):
    np.testing.assert_array_equal(files[rows], COLOUR[rows], strict=True)


def test_take_opens_no_file(tmp_path):
    absent = Split(ImageFiles.from_names(tmp_path, "abc", 4, 6), np.arange(3, dtype=np.int32))
    taken = absent.take(np.array([2, 0]))
    assert (taken.images.shape, taken.labels.tolist()) == ((2, 4, 6, 3), [2, 0])
    with pytest.raises(ValueError, match=r"Cannot read the image \S*c "):
        taken.images[:1]


def test_only_small_sets_are_decoded(files):
    rows = np.arange(150) % 30
    np.testing.assert_array_equal(files.take(rows).decoded_if_small(), COLOUR[rows], strict=True)
    large = dataclasses.replace(files, height=4000, width=4000)
    assert large.decoded_if_small() is large


@pytest.mark.parametrize(
    ("name", "mode", "colour", "expected"),
    [
        ("grey.png", "L", 77, (77, 77, 77)),
        ("bits.png", "1", 1, (255, 255, 255)),
        ("opaque.png", "RGBA", (1, 2, 3, 255), (1, 2, 3)),
        ("clear.png", "LA", (0, 0), (255, 255, 255)),
        ("palette.gif", "P", (200, 10, 30), (200, 10, 30)),
        ("deep.png", "I;16", 257 * 100, (100, 100, 100)),
        ("deep.pgm", "I", 257 * 100, (100, 100, 100)),
        ("float.tif", "F", 0.2, (51, 51, 51)),
        ("print.jpg", "CMYK", (0, 255, 255, 0), (255, 0, 0)),
    ],
)
def test_every_mode_becomes_rgb(tmp_path, name, mode, colour, expected):
    Image.new(mode, (9, 7), colour).save(tmp_path / name)
    np.testing.assert_array_equal(decode(tmp_path / name, 4, 4), np.full((4, 4, 3), expected))


@pytest.mark.parametrize("name", ["wide.png", "wide.jpg"])
def test_the_central_square_is_kept(tmp_path, name):
    pixels = np.zeros((128, 384, 3), np.uint8)
    pixels[:64, 96:288] = 200
    Image.fromarray(pixels).save(tmp_path / name)
    decoded = decode(tmp_path / name, 16, 16)
    np.testing.assert_allclose(decoded[:7], 200, atol=2)
    np.testing.assert_allclose(decoded[9:], 0, atol=2)


@pytest.mark.parametrize("name", ["turned.png", "turned.tif", "turned.jpg"])
def test_exif_orientation_is_applied(tmp_path, name):
    stored = np.zeros((16, 32, 3), np.uint8)
    stored[:8, :16] = 200
    exif = Image.Exif()
    exif[ExifTags.Base.Orientation] = 6
    Image.fromarray(stored).save(tmp_path / name, exif=exif)
    assert upright_size(tmp_path / name) == (32, 16)
    np.testing.assert_allclose(decode(tmp_path / name, 32, 16), np.rot90(stored, -1), atol=2)


def test_postscript_named_as_a_photograph_is_not_interpreted(tmp_path):
    Image.new("RGB", (4, 4)).save(tmp_path / "drawing.jpg", "EPS")
    with pytest.raises(ValueError, match=r"drawing\.jpg \(cannot identify"):
        decode(tmp_path / "drawing.jpg", 4, 4)


@pytest.mark.parametrize("lazy", [False, True])
@pytest.mark.parametrize("steps", [0, 1, 25])
def test_batches_come_in_order(files, lazy, steps):
    batches = list(read_batches(files if lazy else COLOUR, ROWS[:steps]))
    np.testing.assert_array_equal(np.reshape(batches, (steps, 4, 32, 32, 3)), COLOUR[ROWS[:steps]])


def test_rows_must_be_steps_by_batch():
    with pytest.raises(ValueError, match=r"\(steps, batch\)"):
        read_batches(COLOUR, ROWS[0])


def test_closing_stops_the_threads(files):
    before = set(threading.enumerate())
    batches = read_batches(files, ROWS)
    next(batches)
    started = {t for t in set(threading.enumerate()) - before if t.name.startswith("grain")}
    assert started
    batches.close()
    for thread in started:
        thread.join(timeout=60)
        assert not thread.is_alive()


def test_a_damaged_image_is_named_through_the_stream(files):
    cut_short(files.root / "é7.png")
    with pytest.raises(ValueError, match=r"Cannot read the image .*é7\.png"):
        list(read_batches(files, np.arange(30).reshape(-1, 3)))


@pytest.mark.slow
@pytest.mark.parametrize("parse", ["", "absl.flags.FLAGS(['program'])"])
def test_streaming_works_with_and_without_parsed_flags(files, parse):
    script = f"""
import pathlib, sys, absl.flags
from transts_jax.data import ImageFiles, read_batches
{parse}
files = ImageFiles.from_names(pathlib.Path(sys.argv[1]), ["é0.png"], 32, 32)
left_open = read_batches(files, [[0]] * 50)
print(next(left_open).sum())
"""
    output = subprocess.check_output([sys.executable, "-c", script, files.root], timeout=120)
    assert int(output) == COLOUR[0].sum()


def test_the_fingerprint_of_an_array_is_stable_and_sees_any_change():
    pinned = "b10157c0a6cde29b"
    images, labels = np.arange(24, dtype=np.uint8).reshape(2, 2, 2, 3), np.array([0, 1], np.int32)
    assert fingerprint(Split(images, labels)) == pinned
    assert fingerprint(Split(np.asfortranarray(images), labels.astype(int))) == pinned
    changed = images.copy()
    changed[-1, -1, -1, -1] = 0
    others = (changed, labels), (images, labels[::-1]), (images.reshape(2, 1, 4, 3), labels)
    assert pinned not in [fingerprint(Split(*other)) for other in others]


def test_the_fingerprint_of_files_ignores_where_they_lie(files):
    def of(**changes):
        return fingerprint(Split(dataclasses.replace(files, **changes), LABELS))

    assert of() == of(root=files.root / "moved") == of(names=files.names.astype("S99"))
    assert len({of(), of(height=16), of(names=files.names[::-1])}) == 3
