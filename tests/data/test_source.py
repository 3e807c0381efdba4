import subprocess
import sys
from pathlib import Path

import pytest

from transts_jax.data import DATASETS, Source

FROM_FILES = [name for name in DATASETS if name != "digits"]


def test_importing_loads_no_heavy_library():
    script = "import sys, transts_jax.data; print(*sys.modules)"
    loaded = subprocess.check_output([sys.executable, "-c", script], text=True).split()
    assert "transts_jax.data" in loaded
    assert not {"sklearn", "tensorflow_datasets", "grain", "PIL", "flax"} & set(loaded)


def test_digits_need_no_files():
    digits = DATASETS["digits"](Source())
    assert (digits.train.images.shape, len(digits.test)) == ((1347, 8, 8, 1), 450)
    assert digits.train.images.max() == 255


@pytest.mark.parametrize("name", FROM_FILES)
@pytest.mark.parametrize("folder", [".", "absent"])
def test_missing_data_gets_one_line_of_advice(tmp_path, name, folder):
    with pytest.raises(FileNotFoundError, match=r"--config\.data\.dir") as caught:
        DATASETS[name](Source(tmp_path / folder))
    assert str(tmp_path) in str(caught.value)
    assert "\n" not in str(caught.value)


@pytest.mark.parametrize("name", ["cifar10n", "animal10n", "clothing1m", "image_folders", "npz"])
def test_sets_with_no_download_ask_for_a_folder(name):
    with pytest.raises(FileNotFoundError, match=rf"{name} needs data\.dir"):
        DATASETS[name](Source())


@pytest.mark.parametrize("name", list(DATASETS))
def test_an_option_with_no_use_is_refused(name):
    if name.startswith("cifar") and name.endswith("n"):
        source, field = Source(image_size=64), "image_size"
    else:
        source, field = Source(label_set="worst"), "label_set"
    with pytest.raises(ValueError, match=rf"{name} has no use for data\.{field}"):
        DATASETS[name](source)


def test_digits_refuse_a_folder(tmp_path):
    with pytest.raises(ValueError, match=r"no use for data\.dir"):
        DATASETS["digits"](Source(tmp_path))


@pytest.mark.parametrize("size", [0, -1, 2.5, True])
def test_image_size_must_be_a_positive_integer(size):
    with pytest.raises(ValueError, match=r"data\.image_size"):
        Source(image_size=size)


def test_a_tilde_is_expanded():
    assert Source(Path("~/data")).folder == Path.home() / "data"
