"""Your own calibrator and trainer, added to a study from outside the package.

    python study.py --config=configs/studies/small.py
    python study.py --config=examples/own_methods.py --only trainer=standard,early_stopping
    python study.py --config=examples/own_methods.py

The second command scores the new calibrator on finished runs. Only the third trains anything new.
"""

import dataclasses
from pathlib import Path

import jax
import jax.numpy as jnp
import optax

from transts_jax import functional
from transts_jax.calibrators import METHODS, Fitted, Method
from transts_jax.studies import calibrators, load_study, vary
from transts_jax.training.methods import TRAINERS
from transts_jax.training.methods.standard import Standard
from transts_jax.training.network import whole_batch


def standardise(logits):
    return jax.nn.standardize(logits, axis=1)


def fit_normalised(logits, labels, transition=None, *, weights=None):
    """TransTS on logits that have the same spread in every row."""
    fit = functional.fit_temperature(standardise(logits), labels, transition, weights=weights)
    return Fitted({"scale": 1 / fit.temperature}, {"converged": fit.converged})


def apply_normalised(params, logits):
    return jax.nn.softmax(jnp.asarray(params["scale"]) * standardise(logits))


@dataclasses.dataclass(frozen=True, eq=False)
class Bootstrapping(Standard):
    """Mixes the network's own prediction into each label."""

    def step(self, state, batch, key):
        labels = jax.nn.one_hot(whole_batch(batch.labels), self.num_classes)

        def loss(logits):
            predicted = jax.nn.one_hot(logits.argmax(axis=1), self.num_classes)
            return optax.softmax_cross_entropy(logits, 0.8 * labels + 0.2 * predicted).mean()

        network, value, _ = self.network.update(state.network, batch.images, key, loss)
        return state._replace(network=network), {"loss": value}


METHODS.register(
    "normalised",
    Method(fit_normalised, apply_normalised, default_estimator="anchor", keeps_top_class=True),
)
TRAINERS.register("bootstrapping", Bootstrapping)


def get_config():
    study = load_study(str(Path(__file__).parents[1] / "configs/studies/small.py"))
    study = study.extended(calibrators("normalised"))
    return study.extended(vary("train.method", "bootstrapping", name="trainer"))
