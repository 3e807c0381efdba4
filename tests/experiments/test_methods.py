import csv

import numpy as np
import pytest

from tests.runs import checkpoint_steps, read_curves, short_config
from transts_jax.experiments import run
from transts_jax.experiments.builders import create_method


def config_of(method, **fields):
    return short_config(train__method=method, estimator__separate=False, **fields)


@pytest.mark.slow
def test_stages_follow_the_epochs_and_their_matrix_reaches_calibration(tmp_path):
    options = {"calibrate__methods": ("temperature",), "calibrate__transition": "learned"}
    config = config_of("dual_t", train__epochs=6, method__first_stage=0.5, **options)
    scores = run.train(config, tmp_path)
    assert [len(read_curves(x)) for x in (tmp_path / "stages/cross_entropy", tmp_path)] == [3, 6]
    fitted = run.calibrate(scores, config, tmp_path, "")[-1]
    np.testing.assert_allclose(fitted.calibrator.transition, scores.learned_transition, atol=1e-6)
    config.train.epochs = 8
    with pytest.raises(ValueError, match=r"train\.epochs was 6"):
        run.train(config, tmp_path)


def test_each_stage_gets_a_schedule_of_its_own_length():
    network = create_method(
        short_config(train__schedule="cosine", train__optimizer="sgd", train__momentum=0.0), 10, 64
    ).network

    def second_step(optimizer):
        _, state = optimizer.update(1.0, optimizer.init(0.0), 0.0)
        return -optimizer.update(1.0, state, 0.0)[0]

    assert second_step(network.optimizer) == pytest.approx(0.5e-3)
    assert second_step(network.retuned(epochs=3).optimizer) == pytest.approx(0.75e-3)


@pytest.mark.slow
def test_an_unfinished_first_stage_is_protected_from_another_config(tmp_path):
    run.train(config_of("forward"), tmp_path)
    (tmp_path / "scores.npz").unlink()
    (tmp_path / "checkpoints").rename(tmp_path / "elsewhere")
    assert not checkpoint_steps(tmp_path)
    with pytest.raises(ValueError, match="another config"):
        run.train(config_of("forward", seed=1), tmp_path)


@pytest.mark.slow
def test_two_networks_estimate_the_rate_record_it_and_take_npc(tmp_path):
    config = config_of(
        "coteaching",
        train__epochs=20,
        train__learning_rate=0.01,
        calibrate__methods=("temperature",),
    )
    scores = run.train(config, tmp_path)
    rate = int(scores.training_note.removeprefix("Training estimated a noise rate of ")[:-2])
    assert 30 <= rate <= 50
    run.calibrate(scores, config, tmp_path, "")
    with (tmp_path / "results.csv").open() as file:
        assert next(csv.DictReader(file))["notes"] == scores.training_note
    config.npc.enabled, config.npc.epochs, config.npc.learning_rate = True, 20, 0.01
    corrected = run.train_npc(config, tmp_path, run.train(config, tmp_path))
    assert np.mean(corrected.test_probs.argmax(axis=1) == scores.test_labels) > 0.85


@pytest.mark.slow
def test_a_post_processor_shares_the_options_and_all_that_was_given_is_recorded(tmp_path):
    config = config_of(
        "rel", train__post_processor="mlc", method__noise_rate=0.4, method__clean_rows=9
    )
    note = run.train(config, tmp_path).training_note
    assert "a noise rate of 40.0%" in note
    assert "true classes of 9 rows" in note


@pytest.mark.parametrize(
    ("method", "fields", "message"),
    [
        ("coteaching", {"method__noise_rate": 40.0}, "noise_rate must be a number from 0 to 0.99"),
        ("dividemix", {"method__warmup": 10.0}, "warmup must be a number from 0 to 1"),
        ("tvr", {"method__variation_weight": float("nan")}, "variation_weight must be"),
        ("forward", {"method__estimator": "other"}, "Unknown transition estimator"),
        ("lrt", {"method__noise_rate": 0.2}, "no use for method.noise_rate"),
        ("standard", {"train__post_processor": "other"}, "Unknown training method"),
    ],
)
def test_a_bad_setting_is_named(method, fields, message):
    with pytest.raises(ValueError, match=message):
        create_method(config_of(method, **fields), 10, 1000)


@pytest.mark.parametrize(("method", "scale"), [("standard", 64), ("cores2", 1)])
def test_the_published_reduction_scales_only_the_loss_that_it_belongs_to(method, scale):
    config = config_of(method, train__loss="mmce", train__reduction="published")
    config.train.optimizer, config.train.learning_rate = "sgd", 1.0
    optimizer = create_method(config, 10, 640).network.retuned(epochs=3).optimizer
    one = np.ones(1, "f4")
    assert optimizer.update(one, optimizer.init(one), one)[0] == pytest.approx(-scale)


def test_missing_clean_labels_are_noticed_before_the_classifier_trains(tmp_path):
    images, labels = np.zeros((80, 4, 4), "u1"), np.arange(80) % 2
    np.savez(tmp_path / "own.npz", x_train=images, y_train=labels, x_test=images, y_test=labels)
    config = config_of("standard", train__post_processor="mlc", data__name="npz")
    config.data.dir = str(tmp_path / "own.npz")
    with pytest.raises(ValueError, match="mlc needs true classes"):
        run.train(config, tmp_path / "run")
    assert not (tmp_path / "run").exists()


def test_a_method_that_needs_a_hold_out_says_so(tmp_path):
    with pytest.raises(ValueError, match="val_fraction above 0"):
        run.train(config_of("coteaching", data__val_fraction=0.0), tmp_path)
