"""Co-teaching (Han et al., 2018) and JoCoR (Wei et al., 2020), which drop the largest losses."""

import dataclasses
from collections.abc import Sequence

import jax
import jax.numpy as jnp
from jaxtyping import Array

from transts_jax.training.losses.classic import cross_entropy
from transts_jax.training.methods.noise_rate import NeedsNoiseRate
from transts_jax.training.methods.two_networks import PairState, TwoNetworks
from transts_jax.training.network import Evaluated, NetworkState, descend, whole_batch
from transts_jax.training.trainer import Batch


def smallest(losses: Array, dropped_share: Array) -> Array:
    """Weights that average over the rows of the smallest losses, of which at least one is left."""
    # The margin keeps rounding from losing a row, as in (1 - 0.3) · 10.
    count = jnp.maximum(jnp.floor((1 - dropped_share) * len(losses) + 1e-3), 1)
    return (jnp.argsort(jnp.argsort(losses)) < count) / count


@dataclasses.dataclass(frozen=True, eq=False)
class CoTeaching(NeedsNoiseRate, TwoNetworks):
    """Each network learns from the rows that the other finds easiest.

    Attributes:
        ramp: The share of the run over which the dropped share rises from 0 to the noise rate.
    """

    ramp: float = 9 / 200

    @property
    def plain_epochs(self) -> int:
        return int(self.ramp > 0)

    def dropped_share(self, epoch: Array) -> Array:
        return self.rate * jnp.minimum(
            (epoch + (self.ramp == 0)) / max(self.epochs_in(self.ramp), 1), 1
        )

    def objective(self, logits: Sequence[Array], labels: Array, dropped_share: Array) -> Array:
        """The sum of the two networks' losses."""
        first, second = (cross_entropy(x, labels) for x in logits)
        return jnp.sum(
            first * smallest(second, dropped_share) + second * smallest(first, dropped_share)
        )

    def step(
        self, state: PairState, batch: Batch, key: Array
    ) -> tuple[PairState, dict[str, Array]]:
        def evaluate(*networks: NetworkState) -> Evaluated:
            logits, batch_stats = self.forward(networks, batch.images, key)
            loss = self.objective(
                logits, whole_batch(batch.labels), self.dropped_share(batch.epoch)
            )
            return Evaluated(loss, batch_stats)

        networks, found = descend([self.network.optimizer] * 2, state.networks, evaluate)
        return PairState(networks), {"loss": found.loss}


@dataclasses.dataclass(frozen=True, eq=False)
class JoCoR(CoTeaching):
    """Both networks learn from the rows on which they fit the label and agree.

    Attributes:
        agreement_weight: The paper's λ: the share of the loss that is their KL divergence.
    """

    agreement_weight: float = 0.9

    @property
    def plain_epochs(self) -> int:
        return 0

    def objective(self, logits: Sequence[Array], labels: Array, dropped_share: Array) -> Array:
        first, second = map(jax.nn.log_softmax, logits)
        divergence = jnp.sum((jnp.exp(first) - jnp.exp(second)) * (first - second), axis=1)
        fit = sum(cross_entropy(x, labels) for x in logits)
        losses = (1 - self.agreement_weight) * fit + self.agreement_weight * divergence
        return jnp.sum(losses * smallest(losses, dropped_share))
