"""Methods that train through a transition matrix: forward correction, Dual-T, TVR, VolMinNet."""

import dataclasses
from typing import Annotated, Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array
from scipy.special import softmax

from transts_jax.inputs.checks import Floats
from transts_jax.training.losses.base import Labels, Logits, PerRow
from transts_jax.training.methods.standard import OneNetwork, first_look
from transts_jax.training.network import Evaluated, NetworkState, descend, start, whole_batch
from transts_jax.training.options import NonNegative, Positive
from transts_jax.training.stages import Stages, Trained, TrainingMethod
from transts_jax.training.trainer import Batch, EpochEnd
from transts_jax.transition import ESTIMATORS

_SMALLEST_ENTRY = 1e-12


def forward_loss(logits: Logits, labels: Labels, transition: Any) -> PerRow:
    """`-log (p T)[label]`: the cross-entropy of the noisy label that the prediction implies."""
    to_label = jnp.log(jnp.maximum(jnp.asarray(transition).T[labels], _SMALLEST_ENTRY))
    return -jax.nn.logsumexp(jax.nn.log_softmax(logits) + to_label, axis=1)


def normalised(rows: Array) -> Array:
    """Scales each row to a sum of 1."""
    return rows / rows.sum(axis=1, keepdims=True)


def estimate(estimator: str, logits: Floats, labels: Any, **options: Any) -> Floats:
    """The matrix that the named estimator reads from predictions on the training rows."""
    return np.asarray(ESTIMATORS[estimator](logits, labels, **options).transition)


@dataclasses.dataclass(frozen=True, eq=False)
class ThroughTransition(OneNetwork):
    """A stage whose network predicts the true class. Its epochs are scored through its matrix."""

    def learned_transition(self, state: Any) -> Any:
        return state.transition

    def score(self, state: Any, ended: EpochEnd) -> float:
        noisy = softmax(ended.val_logits, axis=1) @ np.asarray(self.learned_transition(state))
        return float(np.mean(noisy.argmax(axis=1) == ended.val_labels))


class FixedState(NamedTuple):
    network: NetworkState
    transition: Any


@dataclasses.dataclass(frozen=True, eq=False)
class FixedTransition(ThroughTransition):
    """Trains a new network through a given matrix."""

    transition: Any

    def init(self, key: Array, images: Array, labels: Any) -> FixedState:
        return FixedState(self.network.init(key, images), self.transition)

    def losses(self, logits: Array, labels: Array, transition: Array) -> Array:
        return forward_loss(logits, labels, transition)

    def step(
        self, state: FixedState, batch: Batch, key: Array
    ) -> tuple[FixedState, dict[str, Array]]:
        def loss(logits: Array) -> Array:
            return self.losses(logits, whole_batch(batch.labels), state.transition).mean()

        network, value, _ = self.network.update(state.network, batch.images, key, loss)
        return state._replace(network=network), {"loss": value}


def _reads_logits(name: str, estimator: str) -> str:
    ESTIMATORS.check(estimator)
    if estimator == "hoc":
        raise ValueError(f"{name} must be one that reads logits, unlike 'hoc'.")
    return estimator


@dataclasses.dataclass(frozen=True, eq=False)
class Forward(TrainingMethod):
    """Forward correction (Patrini et al., 2017).

    It estimates the matrix from a cross-entropy network, then trains a new one through it.

    Attributes:
        first_stage: That network's epochs, relative to the last stage's. Its best one is used.
        estimator: How the matrix is read from it.
    """

    first_stage: NonNegative = 20 / 200
    estimator: Annotated[str, _reads_logits] = "patrini"

    @property
    def needs_hold_out(self) -> bool:
        return True

    def estimate(self, stages: Stages) -> Any:
        """Runs the first stage, and returns the matrix."""
        logits = first_look(self.network, stages, self.first_stage).logits(stages.train)
        return estimate(self.estimator, logits, stages.train.labels)

    def fit(self, stages: Stages) -> Trained:
        return stages.run(FixedTransition(self.network, self.loss, self.estimate(stages)))


@dataclasses.dataclass(frozen=True, eq=False)
class DualT(Forward):
    """Forward correction through the matrix of Dual-T (Yao et al., 2020)."""

    estimator: Annotated[str, _reads_logits] = "dual_t"


# Of TVR's tally.
_DECAY, _STEP, _LEAST_COUNT = 0.999, 0.01, 1e-6


class TVRState(NamedTuple):
    """`counts` is a decaying tally of predicted classes against labels."""

    network: NetworkState
    counts: Array


def total_variation(first: Array, second: Array) -> Array:
    """The mean distance between pairs of distributions, from 0 to 1."""
    return jnp.abs(first - second).sum(axis=1).mean() / 2


@dataclasses.dataclass(frozen=True, eq=False)
class TVR(ThroughTransition):
    """Total variation regularisation (Zhang, Niu and Sugiyama, 2021), in its Dirichlet form.

    It trains through a matrix drawn from the tally, and pushes the predictions of a batch apart.

    Attributes:
        variation_weight: The paper's γ.
        concentration: The tally's first diagonal. The paper has this for MNIST, and 100 for CIFAR.
    """

    variation_weight: NonNegative = 0.1
    concentration: Positive = 10.0

    def init(self, key: Array, images: Array, labels: Any) -> TVRState:
        return TVRState(
            self.network.init(key, images), self.concentration * jnp.eye(self.num_classes)
        )

    def learned_transition(self, state: TVRState) -> Array:
        return normalised(state.counts + _LEAST_COUNT)

    def step(self, state: TVRState, batch: Batch, key: Array) -> tuple[TVRState, dict[str, Array]]:
        labels = whole_batch(batch.labels)
        dropout_key, matrix_key, pair_key, class_key = jax.random.split(key, 4)
        transition = jax.random.dirichlet(matrix_key, jnp.maximum(state.counts, _LEAST_COUNT))
        pairs = jax.random.randint(pair_key, (2, len(labels)), 0, len(labels))

        def loss(logits: Array) -> Array:
            apart = total_variation(*jax.nn.softmax(logits)[pairs])
            return forward_loss(logits, labels, transition).mean() - self.variation_weight * apart

        network, value, logits = self.network.update(state.network, batch.images, dropout_key, loss)
        classes = jax.random.categorical(class_key, logits)
        counts = (_DECAY * state.counts).at[classes, labels].add(_STEP)
        return TVRState(network, counts), {"loss": value}


class VolMinState(NamedTuple):
    network: NetworkState
    matrix: NetworkState


def dominant_diagonal(weights: Array) -> Array:
    """A transition matrix whose diagonal is the largest entry of each row, for any weights."""
    return normalised(jnp.where(jnp.eye(len(weights), dtype=bool), 1, jax.nn.sigmoid(weights)))


@dataclasses.dataclass(frozen=True, eq=False)
class VolMinNet(ThroughTransition):
    """VolMinNet (Li et al., 2021): learns the matrix of the least volume that explains the labels.

    The matrix follows the network's optimiser, without weight decay.

    Attributes:
        volume_weight: The paper's λ, on the logarithm of the determinant.
    """

    volume_weight: NonNegative = 1e-4

    @property
    def _matrix_optimizer(self) -> Any:
        return self.network.retuned(weight_decay=0.0).optimizer

    def init(self, key: Array, images: Array, labels: Any) -> VolMinState:
        # The paper's -2 for 10 classes and -4.5 for 100, which both start near 50% noise.
        first = -2 - 2.5 * jnp.log10(self.num_classes / 10)
        weights = jnp.full((self.num_classes,) * 2, jnp.minimum(first, -2), jnp.float32)
        return VolMinState(self.network.init(key, images), start(self._matrix_optimizer, weights))

    def learned_transition(self, state: VolMinState) -> Array:
        return dominant_diagonal(state.matrix.params)

    def step(
        self, state: VolMinState, batch: Batch, key: Array
    ) -> tuple[VolMinState, dict[str, Array]]:
        def evaluate(network: NetworkState, matrix: NetworkState) -> Evaluated:
            (logits, _), batch_stats = self.network.forward(network, batch.images, key)
            transition = dominant_diagonal(matrix.params)
            fit = forward_loss(logits, whole_batch(batch.labels), transition).mean()
            return Evaluated(
                fit + self.volume_weight * jnp.linalg.slogdet(transition)[1], [batch_stats, {}]
            )

        states, found = descend([self.network.optimizer, self._matrix_optimizer], state, evaluate)
        return VolMinState(*states), {"loss": found.loss}
