"""Food-101, whose training labels were left uncleaned on purpose."""

import numpy as np

from transts_jax.data import published, tfds
from transts_jax.data.dataset import Dataset, Split
from transts_jax.data.image_files import DEFAULT_SIDE
from transts_jax.data.source import Source

_ADVICE = (
    "Fetch food-101.tar.gz from https://data.vision.ee.ethz.ch/cvl/datasets_extra/food-101/, "
    "unpack it and pass its folder as --config.data.dir."
)


def load(source: Source) -> Dataset:
    """Reads the publisher's folder, which TFDS downloads on first use if none is given."""
    source.refuse_unused("food101", image_size=True)
    folder = source.folder or tfds.unpack("food101", _ADVICE)
    classes_path = published.find(folder, ["meta/classes.txt"], ["food-101"])
    if classes_path is None:
        raise published.missing(folder, "meta/classes.txt", _ADVICE)
    meta = classes_path.parent
    class_names = tuple(published.read_lines(classes_path, _ADVICE))
    label_of = {name: label for label, name in enumerate(class_names)}

    def read(path_list: str) -> Split:
        stems = published.read_lines(meta / path_list, _ADVICE)
        labels = np.array([label_of.get(stem.partition("/")[0], -1) for stem in stems], np.int32)
        if labels.min() < 0:
            raise ValueError(
                f"{meta / path_list} lists {stems[labels.argmin()]!r}, whose class is not in "
                f"{classes_path}. Fetch them again."
            )
        names, side = [f"{stem}.jpg" for stem in stems], source.image_size or DEFAULT_SIDE
        return Split(published.listed_images(meta.parent / "images", names, side, _ADVICE), labels)

    return Dataset(read("train.txt"), read("test.txt"), class_names, train_labels_noisy=True)
