"""Optimisers and learning-rate schedules, measured in shares of the whole run."""

from collections.abc import Sequence

import jax.numpy as jnp
import optax
from jaxtyping import Array, ArrayLike

from transts_jax.core.names import NameTable


def create_schedule(
    kind: str,
    learning_rate: float,
    *,
    epochs: int,
    steps_per_epoch: int,
    milestones: Sequence[float] = (),
    warmup: float = 0.0,
) -> optax.Schedule:
    """Returns the learning rate as a function of the step.

    Args:
        kind: "constant", "cosine", or "steps", which divides the rate by 10 at each milestone.
        learning_rate: The peak rate.
        epochs: The length of the run.
        steps_per_epoch: The length of an epoch.
        milestones: Shares of the run, each rounded to the start of an epoch after the first.
        warmup: The share of the run over which the rate first rises linearly.
    """
    total = epochs * steps_per_epoch
    warmup_steps = round(warmup * total)
    drops = [max(1, round(share * epochs)) * steps_per_epoch for share in milestones]
    cosine = optax.cosine_decay_schedule(1.0, max(1, total - warmup_steps))
    decays = {
        "constant": lambda step: 1.0,
        "cosine": lambda step: cosine(jnp.maximum(step - warmup_steps, 0)),
        "steps": lambda step: 0.1 ** jnp.sum(step >= jnp.asarray(drops)),
    }
    decay = NameTable("schedule", decays)[kind]

    def schedule(step: ArrayLike) -> Array:
        return learning_rate * jnp.minimum((step + 1) / (warmup_steps + 1), 1.0) * decay(step)

    return schedule


def create_optimizer(
    kind: str,
    schedule: optax.Schedule,
    *,
    momentum: float = 0.9,
    weight_decay: float = 0.0,
    clip_norm: float | None = None,
    gradient_scale: float = 1.0,
) -> optax.GradientTransformation:
    """Scales and clips the gradient, adds weight decay, then applies "sgd", "adam" or "adamw".

    A scale equal to the batch size turns the gradient of a mean loss into that of the sum.
    Decay covers all parameters. It joins the gradient as in PyTorch, except under "adamw".
    """
    decay = optax.add_decayed_weights(weight_decay) if weight_decay else optax.identity()
    rules = {
        "sgd": optax.chain(decay, optax.sgd(schedule, momentum)),
        "adam": optax.chain(decay, optax.adam(schedule, b1=momentum)),
        "adamw": optax.adamw(schedule, b1=momentum, weight_decay=weight_decay),
    }
    clip = optax.clip_by_global_norm(clip_norm) if clip_norm else optax.identity()
    return optax.chain(optax.scale(gradient_scale), clip, NameTable("optimizer", rules)[kind])
