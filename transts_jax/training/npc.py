"""NPC as published: it fine-tunes a copy of the classifier as the trunk of its model."""

import dataclasses
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from jaxtyping import Array

from transts_jax.correction import model
from transts_jax.inputs.checks import Floats, Ints
from transts_jax.models import Outputs
from transts_jax.training.network import (
    Evaluated,
    Network,
    NetworkState,
    descend,
    start,
    whole_batch,
)
from transts_jax.training.trainer import Batch, Trainer

_HEADS = "npc_heads"


class NPCState(NamedTuple):
    """The trunk, whose parameters hold the encoder and decoder too, and what never changes.

    Attributes:
        predicted: The classifier's class for each training row.
        voted: The weight that each training row's neighbours give each class.
    """

    trunk: NetworkState
    classifier: Any
    predicted: Array
    voted: Array

    @property
    def heads(self) -> model.Heads:
        return self.trunk.params[_HEADS]


@dataclasses.dataclass(frozen=True, eq=False)
class NPC(Trainer):
    """Learns to correct a trained classifier. It reads no label.

    Its logits are those of the corrected classes, and its embedding is g(x).

    Attributes:
        network: The classifier's architecture, with NPC's optimiser.
        classifier: The trainer that made the classifier.
        trained: That trainer's final state.
        predicted, voted: As in `NPCState`.
        strength: The paper's ρ.
    """

    network: Network
    classifier: Trainer
    trained: Any
    predicted: Ints
    voted: Floats
    strength: float

    def init(self, key: Array, images: Array, labels: Any) -> NPCState:
        head_key, heads_key = jax.random.split(key)
        source = self.classifier.main_network(self.trained)
        params = source.params | {
            "head": self.network.init(head_key, images).params["head"],
            _HEADS: model.init_heads(heads_key, self.network.model.num_classes),
        }
        trunk = start(self.network.optimizer, params, source.batch_stats)
        frozen = _without_optimizers(self.trained)
        return NPCState(trunk, frozen, jnp.asarray(self.predicted), jnp.asarray(self.voted))

    def step(self, state: NPCState, batch: Batch, key: Array) -> tuple[NPCState, dict[str, Array]]:
        dropout_key, sample_key = jax.random.split(key)
        rows = whole_batch(batch.indices)
        prior = model.prior_concentration(state.voted[rows], self.strength)
        uniform = jax.random.uniform(sample_key, prior.shape, jnp.float32)

        def objective(trunk: NetworkState) -> Evaluated:
            outputs, batch_stats = self.network.forward(trunk, batch.images, dropout_key)
            features, heads = outputs.logits, trunk.params[_HEADS]
            losses = model.negative_elbo(heads, features, state.predicted[rows], prior, uniform)
            return Evaluated(losses.mean(), [batch_stats])

        (trunk,), found = descend([self.network.optimizer], [state.trunk], objective)
        return state._replace(trunk=trunk), {"loss": found.loss}

    def predict(self, state: NPCState, images: Array) -> Outputs:
        probs = jax.nn.softmax(self.classifier.predict(state.classifier, images).logits)
        features = self.network.predict(state.trunk, images).logits
        return Outputs(jnp.log(model.corrected_probs(state.heads, features, probs)), features)


def _without_optimizers(state: Any) -> Any:
    """Drops what a trainer's state needs only in order to learn."""

    def is_network(node: Any) -> bool:
        return isinstance(node, NetworkState)

    return jax.tree.map(
        lambda x: x._replace(optimizer_state=None) if is_network(x) else x,
        state,
        is_leaf=is_network,
    )
