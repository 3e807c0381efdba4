"""The example that embeds images, with the real weights of a small ResNet."""

import runpy
import sys

import numpy as np
import pytest
from PIL import Image

from tests.processes import PROJECT
from transts_jax.data import DATASETS, Source
from transts_jax.experiments import run
from transts_jax.experiments.config_files import load_config

pytestmark = pytest.mark.slow


@pytest.fixture
def embed(tmp_path, monkeypatch, optimised):
    def call(images, *flags):
        output = tmp_path / "embedded.npz"
        monkeypatch.setattr(sys, "argv", ["", str(images), str(output), "--side=32", *flags])
        try:
            runpy.run_path(str(PROJECT / "examples/embed_images.py"), run_name="__main__")
        except SystemExit as error:
            if "Cannot download" in str(error):
                pytest.skip("the Hugging Face hub cannot be reached")
            raise
        return output

    return call


def test_a_head_learns_the_digits_from_their_embeddings(embed, tmp_path):
    config = load_config(str(PROJECT / "configs/features.py"))
    config.data.dir = str(embed("digits", "--max-rows=256"))
    scores = run.train(config, tmp_path / "run")
    assert np.mean(scores.test_logits.argmax(axis=1) == scores.test_labels) > 0.75
    np.testing.assert_array_equal(scores.val_clean_labels, scores.val_labels)


def test_a_folder_keeps_its_classes_and_splits_and_gains_no_clean_labels(embed, tmp_path):
    for split, count in {"train": 10, "val": 2}.items():
        for colour in ("blue", "red"):
            (folder := tmp_path / "photos" / split / colour).mkdir(parents=True)
            for number in range(count):
                Image.new("RGB", (20 + number, 30), colour).save(folder / f"{number}.png")
    dataset = DATASETS["npz"](Source(embed(tmp_path / "photos")))
    assert dataset.class_names == ("blue", "red")
    assert (dataset.train.images.shape, len(dataset.val_rows)) == ((22, 512), 4)
    assert (dataset.test_labels_noisy, dataset.train_clean_labels) == (True, None)
    features, labels = dataset.train.images, dataset.train.labels
    alike = np.abs(features - features[0]).max(axis=1) < 1e-3
    np.testing.assert_array_equal(alike, labels == labels[0])


def test_an_unknown_source_lists_the_data_sets(embed):
    with pytest.raises(SystemExit, match="neither a folder nor one of digits"):
        embed("absent")
