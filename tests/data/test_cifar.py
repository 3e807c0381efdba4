import pickle

import numpy as np
import pytest

from tests.data import formats
from tests.data.formats import COLOUR, LABELS, TRAIN, assert_holds, write_cifar
from transts_jax.data import DATASETS, Source
from transts_jax.data.published import unpickle_arrays

CLEAN = LABELS[TRAIN].astype(np.int64)
KEYS = ("aggre_label", "random_label1", "random_label2", "random_label3", "worse_label")
HUMAN = {"clean_label": CLEAN, **{key: (CLEAN + i + 1) % 10 for i, key in enumerate(KEYS)}}


@pytest.mark.parametrize("name", ["cifar10", "cifar100"])
@pytest.mark.parametrize("layout", ["binary", "python"])
def test_reads_the_folder_its_parent_or_the_archive(tmp_path, name, layout):
    folder = write_cifar(tmp_path / "unpacked", name, layout)
    archive = formats.pack(folder, tmp_path / f"cifar-{name[5:]}-{layout}.tar.gz")
    for place in (folder, folder.parent, tmp_path, archive):
        assert_holds(DATASETS[name](Source(place)), COLOUR)


def test_superclasses_match_the_publishers_numbering(tmp_path):
    dataset = DATASETS["cifar100"](Source(write_cifar(tmp_path, "cifar100")))
    superclasses = np.array(dataset.superclasses)
    assert np.bincount(superclasses).tolist() == [5] * 20
    assert np.flatnonzero(superclasses == 0).tolist() == [4, 30, 55, 72, 95]
    assert np.flatnonzero(superclasses == 19).tolist() == [41, 69, 81, 85, 89]
    assert dataset.class_names[::99] == ("apple", "worm")


@pytest.mark.parametrize(("layout", "lost"), [("binary", 99), ("binary", 3073), ("python", 99)])
def test_a_truncated_batch_is_named(tmp_path, layout, lost):
    formats.cut_short(*write_cifar(tmp_path, "cifar10", layout).glob("data_batch_3*"), lost)
    with pytest.raises(ValueError, match=r"data_batch_3.*Fetch it again"):
        DATASETS["cifar10"](Source(tmp_path))


@pytest.mark.parametrize("lost", [4, 5000])
def test_a_truncated_archive_is_named(tmp_path, lost):
    folder = write_cifar(tmp_path / "unpacked", "cifar10")
    formats.cut_short(formats.pack(folder, tmp_path / "cifar-10-binary.tar.gz"), lost)
    with pytest.raises(ValueError, match=r"binary\.tar\.gz is damaged"):
        DATASETS["cifar10"](Source(tmp_path))


def test_a_missing_batch_and_a_label_out_of_range_are_named(tmp_path):
    path = write_cifar(tmp_path, "cifar10") / "test_batch.bin"
    path.write_bytes(b"\x0a" + path.read_bytes()[1:])
    with pytest.raises(ValueError, match=r"test_batch\.bin has the label 10"):
        DATASETS["cifar10"](Source(tmp_path))
    path.unlink()
    with pytest.raises(FileNotFoundError, match=r"no test_batch\.bin"):
        DATASETS["cifar10"](Source(tmp_path))


@pytest.mark.parametrize("protocol", [2, 3, 4, 5])
def test_arrays_unpickle_from_every_protocol(protocol):
    content = pickle.dumps({b"data": COLOUR, "count": np.int64(3)}, protocol)
    loaded = unpickle_arrays(content, "batch")
    np.testing.assert_array_equal(loaded["data"], COLOUR)
    assert loaded["count"] == 3


def test_python_2_strings_unpickle_as_array_content():
    # Python 2 wrote bytes as its str, with the opcode U where Python 3 has C.
    content = pickle.dumps({"data": np.array([200, 7], np.uint8)}, 3)
    assert b"C\x02\xc8\x07" in content
    loaded = unpickle_arrays(content.replace(b"C\x02\xc8\x07", b"U\x02\xc8\x07"), "batch")
    assert loaded["data"].tolist() == [200, 7]


@pytest.mark.parametrize("name", ["cifar10", "cifar10n"])
def test_a_pickle_cannot_run_code(tmp_path, name):
    payload = {"data": formats.CreatesAFile(tmp_path / "ran")}
    folder = write_cifar(tmp_path, "cifar10", "python")
    (folder / "data_batch_1").write_bytes(pickle.dumps(payload))
    formats.write_torch_file(tmp_path / "CIFAR-10_human.pt", payload)
    with pytest.raises(ValueError, match=r"asks to run _?io\.open"):
        DATASETS[name](Source(tmp_path))
    assert not (tmp_path / "ran").exists()


@pytest.mark.parametrize(
    ("label_set", "key"),
    [
        (None, "worse_label"),
        ("worst", "worse_label"),
        ("aggregate", "aggre_label"),
        ("random2", "random_label2"),
        ("rand1", "random_label1"),
        ("random_label3", "random_label3"),
    ],
)
def test_cifar10n_gives_the_chosen_labels_and_the_clean_ones(tmp_path, label_set, key):
    write_cifar(tmp_path, "cifar10")
    formats.write_torch_file(tmp_path / "CIFAR-10_human.pt", HUMAN)
    dataset = DATASETS["cifar10n"](Source(tmp_path, label_set))
    np.testing.assert_array_equal(dataset.train.labels, HUMAN[key])
    np.testing.assert_array_equal(dataset.train_clean_labels, CLEAN)
    assert (dataset.train_labels_noisy, dataset.test_labels_noisy) == (True, False)


def test_cifar100n_keeps_the_superclasses(tmp_path):
    write_cifar(tmp_path, "cifar100", "python")
    path = tmp_path / "CIFAR-100_human.pt"
    formats.write_torch_file(path, {"clean_label": CLEAN, "noisy_label": CLEAN + 90})
    dataset = DATASETS["cifar100n"](Source(path))
    np.testing.assert_array_equal(dataset.train.labels, CLEAN + 90)
    assert len(dataset.superclasses) == 100
    with pytest.raises(ValueError, match=r"data\.label_set 'worst'.*Choose from: noisy"):
        DATASETS["cifar100n"](Source(path, "worst"))


def test_labels_in_another_order_are_refused(tmp_path):
    write_cifar(tmp_path, "cifar10")
    formats.write_torch_file(tmp_path / "CIFAR-10_human.pt", {**HUMAN, "clean_label": CLEAN[::-1]})
    with pytest.raises(ValueError, match="wrong images"):
        DATASETS["cifar10n"](Source(tmp_path))


def test_a_web_page_saved_as_the_label_file_is_named(tmp_path):
    (tmp_path / "CIFAR-10_human.pt").write_text("<!DOCTYPE html>")
    with pytest.raises(ValueError, match=r"human\.pt is damaged.*raw file"):
        DATASETS["cifar10n"](Source(tmp_path))
