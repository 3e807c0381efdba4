import functools
import gzip
import http.server
import threading

import numpy as np
import pytest
from tensorflow_datasets.image_classification import mnist as tfds_mnist

from transts_jax.data import DATASETS, Source

IMAGES = np.random.default_rng(0).integers(0, 256, (30, 28, 28), np.uint8)
LABELS = (np.arange(30) % 10).astype(np.uint8)


def write_idx_files(folder, compress=True):
    for prefix, rows in (("train", slice(20)), ("t10k", slice(20, 30))):
        for name, array in (("images-idx3", IMAGES[rows]), ("labels-idx1", LABELS[rows])):
            content = (
                np.array([0x800 + array.ndim, *array.shape], ">u4").tobytes() + array.tobytes()
            )
            path = folder / f"{prefix}-{name}-ubyte{'.gz' * compress}"
            path.write_bytes(gzip.compress(content) if compress else content)


def assert_is_the_written_data(dataset):
    np.testing.assert_array_equal(dataset.train.images, IMAGES[:20, ..., None])
    np.testing.assert_array_equal(dataset.train.labels, LABELS[:20])
    np.testing.assert_array_equal(dataset.test.images, IMAGES[20:, ..., None])


@pytest.mark.parametrize("compress", [True, False])
def test_reads_idx_files(tmp_path, compress):
    write_idx_files(tmp_path, compress)
    assert_is_the_written_data(DATASETS["fashion_mnist"](Source(tmp_path)))


@pytest.mark.parametrize("compress", [True, False])
def test_a_truncated_file_is_named(tmp_path, compress):
    write_idx_files(tmp_path, compress)
    (path,) = tmp_path.glob("train-images*")
    path.write_bytes(path.read_bytes()[:-99])
    with pytest.raises(ValueError, match=r"train-images.*Fetch it again"):
        DATASETS["fashion_mnist"](Source(tmp_path))


def test_missing_files_say_what_to_fetch(tmp_path):
    with pytest.raises(FileNotFoundError, match=r"train-images.*zalandoresearch"):
        DATASETS["fashion_mnist"](Source(tmp_path))


def test_tfds_downloads_prepares_and_restores_the_publishers_order(tmp_path, monkeypatch):
    write_idx_files(tmp_path)
    handler = functools.partial(http.server.SimpleHTTPRequestHandler, directory=tmp_path)
    with http.server.ThreadingHTTPServer(("127.0.0.1", 0), handler) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        monkeypatch.setenv("TFDS_DATA_DIR", str(tmp_path / "tfds"))
        monkeypatch.setattr(
            tfds_mnist.FashionMNIST, "URL", f"http://127.0.0.1:{server.server_port}/"
        )
        monkeypatch.setattr(tfds_mnist, "_TRAIN_EXAMPLES", 20)
        monkeypatch.setattr(tfds_mnist, "_TEST_EXAMPLES", 10)
        try:
            assert_is_the_written_data(DATASETS["fashion_mnist"](Source()))
        finally:
            server.shutdown()
    assert_is_the_written_data(DATASETS["fashion_mnist"](Source()))
