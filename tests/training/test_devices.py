import numpy as np

import transts_jax as tj
from tests.processes import DIGITS, script

NARROW_RESNET = [
    *(DIGITS, "--config.model.name=resnet18", "--config.model.width=4", "--config.train.epochs=1"),
    *("--config.train.optimizer=sgd", "--config.train.learning_rate=0.01"),
    "--config.train.batch_size=256",
]


def test_four_devices_train_the_same_network_as_one(tmp_path):
    for devices in (1, 4):
        script("train.py", *NARROW_RESNET, f"--workdir={tmp_path / str(devices)}", devices=devices)
    one, four = (tj.load_scores(tmp_path / name / "scores.npz") for name in "14")
    np.testing.assert_allclose(four.test_logits, one.test_logits, atol=1e-3)


def test_a_batch_that_does_not_divide_is_refused(tmp_path):
    result = script("train.py", DIGITS, cwd=tmp_path, devices=3, check=False)
    assert "batch size 64 does not divide among 3 devices" in result.stderr
