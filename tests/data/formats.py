"""Writers of small data sets in the publishers' formats."""

import gzip
import pickle
import tarfile
import zipfile

import numpy as np
from PIL import Image

GREY = np.random.default_rng(0).integers(0, 256, (30, 28, 28, 1), np.uint8)
COLOUR = np.random.default_rng(1).integers(0, 256, (30, 32, 32, 3), np.uint8)
LABELS = (np.arange(30) * 7 % 10).astype(np.uint8)
TRAIN, TEST = slice(20), slice(20, 30)
FOOD_CLASSES = ("cheesecake", "cheese_plate")
FOOD_TRAIN = ("cheesecake/90", "cheesecake/30", "cheese_plate/200")
FOOD_TEST = ("cheesecake/60", "cheese_plate/150")


def assert_holds(dataset, images):
    for split, rows in ((dataset.train, TRAIN), (dataset.test, TEST)):
        np.testing.assert_array_equal(split.images, images[rows], strict=True)
        np.testing.assert_array_equal(split.labels, LABELS[rows].astype(np.int32), strict=True)


def write_idx_files(folder, compress=True):
    folder.mkdir(parents=True, exist_ok=True)
    for prefix, rows in (("train", TRAIN), ("t10k", TEST)):
        for name, array in (("images-idx3", GREY[rows, ..., 0]), ("labels-idx1", LABELS[rows])):
            header = np.array([0x800 + array.ndim, *array.shape], ">u4")
            content = header.tobytes() + array.tobytes()
            path = folder / f"{prefix}-{name}-ubyte{'.gz' * compress}"
            path.write_bytes(gzip.compress(content) if compress else content)


def planar(images):
    return images.transpose(0, 3, 1, 2).reshape(len(images), -1)


def write_cifar(parent, name, layout="binary"):
    """Returns the folder that the publisher's archive would unpack to."""
    if name == "cifar10":
        folder = parent / f"cifar-10-batches-{'bin' if layout == 'binary' else 'py'}"
        batches = {f"data_batch_{i + 1}": slice(4 * i, 4 * i + 4) for i in range(5)}
        batches["test_batch"] = TEST
        columns = {"labels": LABELS}
    else:
        folder = parent / f"cifar-100-{layout}"
        batches = {"train": TRAIN, "test": TEST}
        columns = {"coarse_labels": 19 - LABELS, "fine_labels": LABELS}
    folder.mkdir(parents=True)
    for batch, rows in batches.items():
        labels, pixels = {key: value[rows] for key, value in columns.items()}, planar(COLOUR[rows])
        if layout == "binary":
            np.column_stack([*labels.values(), pixels]).tofile(folder / f"{batch}.bin")
        else:
            lists = {key: value.tolist() for key, value in labels.items()}
            (folder / batch).write_bytes(numpy1_pickle({"data": pixels, **lists}))
    return folder


def numpy1_pickle(value):
    return pickle.dumps(value, protocol=2).replace(b"numpy._core.", b"numpy.core.")


def write_torch_file(path, value):
    path.parent.mkdir(parents=True, exist_ok=True)
    with zipfile.ZipFile(path, "w") as archive:
        archive.writestr("archive/data.pkl", numpy1_pickle(value))
        archive.writestr("archive/version", "3\n")


def pack(folder, path):
    with tarfile.open(path, "w:gz") as archive:
        archive.add(folder, folder.name)
    return path


def write_plain_image(path, shade, size=(8, 8)):
    """Writes an image of one shade of grey, by which a test can recognise it."""
    path.parent.mkdir(parents=True, exist_ok=True)
    Image.new("RGB", size, (shade,) * 3).save(path)


def shades(split):
    return split.images[:][:, 0, 0, 0].tolist()


def write_food101(parent):
    folder = parent / "food-101"
    (folder / "meta").mkdir(parents=True)
    for name, lines in (("classes", FOOD_CLASSES), ("train", FOOD_TRAIN), ("test", FOOD_TEST)):
        (folder / "meta" / f"{name}.txt").write_text("\n".join(lines) + "\n")
    for stem in FOOD_TRAIN + FOOD_TEST:
        write_plain_image(folder / "images" / f"{stem}.jpg", int(stem.split("/")[1]), (40, 30))
    return folder


def cut_short(path, by=99):
    path.write_bytes(path.read_bytes()[:-by])


class CreatesAFile:
    """Creates an empty file when it is unpickled without restriction."""

    def __init__(self, path):
        self.path = path

    def __reduce__(self):
        return open, (str(self.path), "w")
