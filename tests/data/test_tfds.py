import hashlib
import os
import socket
from pathlib import Path

import numpy as np
import pytest
from tensorflow_datasets.core.download.checksums import UrlInfo
from tensorflow_datasets.image_classification import cifar, food101, mnist

from tests.data import formats
from tests.data.formats import COLOUR, GREY, LABELS, TRAIN, assert_holds
from transts_jax.data import DATASETS, ImageFiles, Source, fingerprint


@pytest.fixture
def served_idx_files(tmp_path, url, monkeypatch):
    formats.write_idx_files(tmp_path)
    for builder in (mnist.MNIST, mnist.FashionMNIST):
        monkeypatch.setattr(builder, "URL", url)
    monkeypatch.setattr(mnist, "_TRAIN_EXAMPLES", 20)
    monkeypatch.setattr(mnist, "_TEST_EXAMPLES", 10)


def serve_cifar(name, tmp_path, url, monkeypatch):
    builder = {"cifar10": cifar.Cifar10, "cifar100": cifar.Cifar100}[name]
    info = builder._cifar_info.fget(builder)._replace(url=f"{url}cifar.tar.gz")
    monkeypatch.setattr(builder, "_cifar_info", info)
    folder = formats.write_cifar(tmp_path / "unpacked", name)
    for file, count in zip(info.label_files, [10] if name == "cifar10" else [20, 100], strict=True):
        (folder / file).write_text("".join(f"class{number}\n" for number in range(count)))
    formats.pack(folder, tmp_path / "cifar.tar.gz")
    return folder


def serve_food101(tmp_path, url, monkeypatch):
    archive = formats.pack(formats.write_food101(tmp_path), tmp_path / "food-101.tar.gz")
    content = archive.read_bytes()
    info = UrlInfo(len(content), hashlib.sha256(content).hexdigest(), archive.name)
    monkeypatch.setattr(food101.Food101, "url_infos", {url + archive.name: info})
    return archive


@pytest.mark.parametrize("name", ["mnist", "fashion_mnist"])
def test_idx_files_are_downloaded_once_and_put_in_order(tmp_path, served_idx_files, name):
    assert_holds(DATASETS[name](Source()), GREY)
    for path in tmp_path.glob("*.gz"):
        path.unlink()
    assert_holds(DATASETS[name](Source()), GREY)


@pytest.mark.parametrize("name", ["cifar10", "cifar100"])
def test_cifar_is_the_same_as_from_the_publishers_files(tmp_path, url, monkeypatch, name):
    folder = serve_cifar(name, tmp_path, url, monkeypatch)
    downloaded = DATASETS[name](Source())
    assert_holds(downloaded, COLOUR)
    assert fingerprint(downloaded.train) == fingerprint(DATASETS[name](Source(folder)).train)


def test_cifar_n_downloads_the_images_that_its_folder_lacks(tmp_path, url, monkeypatch):
    serve_cifar("cifar10", tmp_path, url, monkeypatch)
    human = {"clean_label": LABELS[TRAIN], "worse_label": 9 - LABELS[TRAIN]}
    formats.write_torch_file(tmp_path / "labels" / "CIFAR-10_human.pt", human)
    train = DATASETS["cifar10n"](Source(tmp_path / "labels")).train
    np.testing.assert_array_equal(train.images, COLOUR[TRAIN])
    np.testing.assert_array_equal(train.labels, human["worse_label"])


def test_food101_is_downloaded_once_and_stays_lazy(tmp_path, url, monkeypatch, always_lazy):
    archive = serve_food101(tmp_path, url, monkeypatch)
    train = DATASETS["food101"](Source()).train
    assert isinstance(train.images, ImageFiles)
    assert formats.shades(train) == [90, 30, 200]
    archive.unlink()
    for source in (Source(), Source(tmp_path)):
        assert fingerprint(DATASETS["food101"](source).train) == fingerprint(train)


def test_a_users_tfrecord_copy_is_left_alone(served_idx_files):
    theirs = Path(os.environ["TFDS_DATA_DIR"], "mnist", str(mnist.MNIST.VERSION))
    theirs.mkdir(parents=True)
    (theirs / "dataset_info.json").write_text('{"fileFormat": "tfrecord"}')
    assert_holds(DATASETS["mnist"](Source()), GREY)
    assert [path.name for path in theirs.iterdir()] == ["dataset_info.json"]


def test_damaged_records_are_named(served_idx_files):
    DATASETS["mnist"](Source())
    (records,) = Path(os.environ["TFDS_DATA_DIR"]).glob("mnist/*/*train.array_record*")
    records.write_bytes(records.read_bytes()[:500])
    with pytest.raises(ValueError, match=r"mnist.*is damaged.*Delete it"):
        DATASETS["mnist"](Source())


def test_a_failed_download_gives_advice_and_can_be_retried(tmp_path, served_idx_files):
    (tmp_path / "t10k-labels-idx1-ubyte.gz").unlink()
    with pytest.raises(FileNotFoundError, match=r"Could not download mnist.*--config\.data\.dir"):
        DATASETS["mnist"](Source())
    formats.write_idx_files(tmp_path)
    assert_holds(DATASETS["mnist"](Source()), GREY)


def test_a_download_with_the_wrong_checksum_gives_advice(tmp_path, url, monkeypatch):
    formats.cut_short(serve_food101(tmp_path, url, monkeypatch))
    with pytest.raises(FileNotFoundError, match=r"Checksum.*Fetch food-101\.tar\.gz"):
        DATASETS["food101"](Source())


@pytest.mark.parametrize("accepts", [False, True])
def test_a_closed_or_silent_server_gives_advice(monkeypatch, accepts):
    monkeypatch.setattr("transts_jax.data.tfds._TIMEOUT_SECONDS", 0.05)
    with socket.socket() as server:
        server.bind(("127.0.0.1", 0))
        if accepts:
            server.listen()
        address = f"http://127.0.0.1:{server.getsockname()[1]}/"
        monkeypatch.setattr(mnist.FashionMNIST, "URL", address)
        with pytest.raises(FileNotFoundError, match=r"Could not download.*zalandoresearch"):
            DATASETS["fashion_mnist"](Source())
