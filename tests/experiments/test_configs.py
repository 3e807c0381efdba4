import pytest

from tests.processes import PROJECT
from transts_jax.data import DATASETS
from transts_jax.experiments.builders import create_method
from transts_jax.experiments.compare import check_comparison
from transts_jax.experiments.config_files import load_config
from transts_jax.experiments.sweep import check_sweep
from transts_jax.experiments.workdir import (
    changes,
    estimator_config,
    needs_separate_estimator,
    requested_arrays,
)
from transts_jax.noise import NOISE_KINDS


def load(name):
    return load_config(f"{PROJECT}/configs/{name}")


@pytest.mark.parametrize("variant", ["", ":quick"])
@pytest.mark.parametrize("name", sorted(path.name for path in PROJECT.glob("configs/*.py")))
def test_every_config_builds(name, variant):
    config = load(name + variant)
    assert config.is_locked
    assert config.data.name in DATASETS
    assert config.noise.kind in NOISE_KINDS
    check_comparison(config)
    check_sweep(config)
    for network in (config, estimator_config(config)):
        create_method(network, num_classes=10, num_rows=1000)


def test_the_papers_setting():
    config = load("cifar100_idn.py")
    train = config.train
    assert (train.epochs, train.batch_size, train.optimizer, train.clip_norm) == (
        350,
        128,
        "sgd",
        2,
    )
    assert (config.calibrate.percentile, config.calibrate.solver) == (99.6, "grid")
    assert load("cifar10_idn.py").calibrate.percentile == 94
    assert needs_separate_estimator(config)
    config.train.loss = "cross_entropy"
    assert not needs_separate_estimator(config)


def test_every_network_shares_the_resnet50_estimator():
    resnet, vit, dense = map(load, ["cifar100_sym.py", "cifar100_vit_sym.py", "cifar100_sym.py"])
    dense.model.name, dense.train.loss, dense.loss.gamma = "densenet121", "dual_focal", 3.4
    expected = estimator_config(resnet)
    assert (expected.model.name, expected.train.loss) == ("resnet50", "cross_entropy")
    assert not changes(expected, estimator_config(vit))
    assert not changes(expected, estimator_config(dense))


def test_an_unknown_variant_is_refused():
    with pytest.raises(ValueError, match=":quick"):
        load("cifar100_idn.py:fast")


def test_a_method_that_is_fitted_through_hoc_has_the_embeddings_recorded():
    config = load("digits.py")
    assert "val_embeddings" not in requested_arrays(config)
    config.calibrate.methods = ("vector+hoc",)
    assert "val_embeddings" in requested_arrays(config)
