"""Runs TransTS inside a Flax training loop, on labels that are 30% wrong. Needs flax."""

import flax.linen as nn
import jax
import numpy as np
import optax
from sklearn.datasets import load_digits

import transts_jax as tj
from transts_jax.functional import anchor_transition, apply_temperature, fit_temperature

rng = np.random.default_rng(0)
images, digits = load_digits(return_X_y=True)
images = images.astype(np.float32) / 16
wrong = (digits + rng.integers(1, 10, len(digits))) % 10
noisy_labels = np.where(rng.random(len(digits)) < 0.3, wrong, digits)
train, val, test = np.split(rng.permutation(len(digits)), [800, 1300])

model = nn.Sequential([nn.Dense(64), nn.relu, nn.Dense(10)])
optimizer = optax.adam(0.01)


@jax.jit
def train_step(params, state, images, labels):
    def loss(params):
        logits = model.apply(params, images)
        return optax.softmax_cross_entropy_with_integer_labels(logits, labels).mean()

    updates, state = optimizer.update(jax.grad(loss)(params), state)
    return optax.apply_updates(params, updates), state


@jax.jit
def transts(params, images, labels):
    logits = model.apply(params, images)
    # Anchors read the noise off a network trained with cross-entropy, as this one is.
    return fit_temperature(logits, labels, anchor_transition(logits))


params = jax.jit(model.init)(jax.random.key(0), images[:1])
state = optimizer.init(params)
for step in range(1, 41):
    params, state = train_step(params, state, images[train], noisy_labels[train])
    if step % 10 == 0:
        fit = transts(params, images[val], noisy_labels[val])
        # A compiled function cannot warn, so its status comes back as data.
        trusted = bool(fit.converged and not fit.at_bound)
        print(f"step {step}: temperature {fit.temperature:.2f}, trusted: {trusted}")

# The test labels are clean here, so they show the true calibration error.
logits = model.apply(params, images[test])
for name, temperature in {"uncalibrated": 1.0, "calibrated": fit.temperature}.items():
    probs = apply_temperature(logits, temperature)
    print(f"ECE {name}: {tj.evaluate(probs, digits[test], metrics=['ece'])['ece']:.1%}")
