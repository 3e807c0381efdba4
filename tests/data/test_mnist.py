import pytest

from tests.data.formats import GREY, assert_holds, cut_short, write_idx_files
from transts_jax.data import DATASETS, Source


@pytest.mark.parametrize("name", ["mnist", "fashion_mnist"])
@pytest.mark.parametrize("compress", [True, False])
def test_reads_idx_files(tmp_path, name, compress):
    write_idx_files(tmp_path, compress)
    assert_holds(DATASETS[name](Source(tmp_path)), GREY)


def test_a_parent_folder_serves_only_the_set_that_its_subfolder_is_named_for(tmp_path):
    write_idx_files(tmp_path / "MNIST" / "raw")
    assert DATASETS["mnist"](Source(tmp_path)).class_map == {2: 7, 3: 8, 5: 6, 6: 5}
    with pytest.raises(FileNotFoundError, match=r"train-images.*zalandoresearch"):
        DATASETS["fashion_mnist"](Source(tmp_path))


@pytest.mark.parametrize("compress", [True, False])
def test_a_truncated_file_is_named(tmp_path, compress):
    write_idx_files(tmp_path, compress)
    cut_short(*tmp_path.glob("train-images*"))
    with pytest.raises(ValueError, match=r"train-images.*Fetch it again"):
        DATASETS["fashion_mnist"](Source(tmp_path))
