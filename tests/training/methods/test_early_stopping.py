import numpy as np
import pytest

from tests.runs import checkpoint_arrays, read_curves, short_config
from transts_jax.experiments import run
from transts_jax.training.loop import Loop

ACCURACIES = [0.2, 0.5, 0.4, 0.6, 0.6, 0.3, 0.9]


@pytest.fixture
def scripted(monkeypatch):
    """Makes the validation accuracy follow ACCURACIES, and returns each epoch's true logits."""
    seen, outputs = [], Loop._outputs

    def scripted_outputs(self, state, split, fields):
        seen.append(outputs(self, state, split, fields)["logits"])
        right = np.arange(len(split)) < ACCURACIES[len(seen) - 1] * len(split)
        return {"logits": np.eye(10, dtype="f4")[np.where(right, split.labels, split.labels - 1)]}

    def end_epoch(self, *arguments, original=Loop._end_epoch):
        with monkeypatch.context() as patch:
            patch.setattr(Loop, "_outputs", scripted_outputs)
            original(self, *arguments)

    monkeypatch.setattr(Loop, "_end_epoch", end_epoch)
    return seen


@pytest.mark.parametrize(
    ("patience", "keep", "epochs_run", "kept"),
    [(None, None, 7, 7), (2, "best", 6, 4), (1, "last", 3, 3)],
)
def test_a_scripted_accuracy_selects_the_epoch(
    scripted, tmp_path, patience, keep, epochs_run, kept
):
    config = short_config(
        train__method="early_stopping", train__epochs=7, estimator__separate=False
    )
    config.method.patience, config.method.keep = patience, keep
    scores = run.train(config, tmp_path)
    assert len(read_curves(tmp_path)) == epochs_run
    np.testing.assert_array_equal(scores.val_logits, scripted[kept - 1])

    stopped = checkpoint_arrays(tmp_path)
    (tmp_path / "scores.npz").unlink()
    np.testing.assert_array_equal(run.train(config, tmp_path).val_logits, scores.val_logits)
    np.testing.assert_equal(checkpoint_arrays(tmp_path), stopped)


@pytest.mark.parametrize(
    ("fields", "message"),
    [
        ({"data__val_fraction": 0.0}, "val_fraction above 0"),
        ({"method__patience": 0}, "patience must be a whole number from 1 up"),
        ({"method__patience": 1, "train__method": "standard"}, "no use for method.patience"),
    ],
)
def test_bad_settings_are_refused(fields, message, tmp_path):
    with pytest.raises(ValueError, match=message):
        run.train(short_config(**{"train__method": "early_stopping"} | fields), tmp_path)
